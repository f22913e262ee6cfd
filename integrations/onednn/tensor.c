/* Data types, logical tensors, and tensors. */
#include <oneapi/dnnl/dnnl.h>
#include <oneapi/dnnl/dnnl_debug.h>
#include <stdlib.h>
#include <string.h>

#include "onednn/api.h"

#define TYPE(name, bits, ours) [dnnl_##name] = {#name, bits, RVG_##ours}
static const struct type {
    const char *name;
    int bits;
    rvg_dtype ours;
} types[] = {[dnnl_data_type_undef] = {"undef"},
             TYPE(f16, 16, F16),
             TYPE(bf16, 16, BF16),
             TYPE(f32, 32, F32),
             TYPE(s32, 32, S32),
             TYPE(s8, 8, S8),
             TYPE(u8, 8, U8),
             TYPE(f64, 64, DTYPE_UNKNOWN),
             TYPE(boolean, 8, BOOLEAN),
             TYPE(f8_e5m2, 8, F8_E5M2),
             TYPE(f8_e4m3, 8, F8_E4M3),
             TYPE(s4, 4, S4),
             TYPE(u4, 4, U4),
             TYPE(e8m0, 8, DTYPE_UNKNOWN),
             TYPE(f4_e2m1, 4, DTYPE_UNKNOWN),
             TYPE(f4_e3m0, 4, DTYPE_UNKNOWN),
             TYPE(s64, 64, S64)};

static struct type type_named(dnnl_data_type_t type)
{
    return (size_t)type < COUNT_OF(types) ? types[type] : (struct type){"unknown dt"};
}

static struct type type_of(const logical_tensor *logical)
{
    return type_named(logical->data_type);
}

const char *dnnl_dt2str(dnnl_data_type_t v)
{
    return type_named(v).name;
}

size_t dnnl_data_type_size(dnnl_data_type_t data_type)
{
    return divide_up(type_named(data_type).bits, 8);
}

static bool are_known(const int64_t *values, int count)
{
    bool known = count >= 0 && count <= DNNL_MAX_NDIMS;

    for (int i = 0; known && i < count; i++)
        known = values[i] >= 0;
    return known;
}

static bool has_strides(const logical_tensor *logical)
{
    return logical->layout_type == dnnl_graph_layout_type_strided &&
           are_known(logical->layout.strides, logical->ndims);
}

rvg_status shape_of(const logical_tensor *logical, rvg_tensor_desc *desc)
{
    *desc = (rvg_tensor_desc){type_of(logical).ours, RVG_UNKNOWN};
    if (!desc->dtype && logical->data_type != dnnl_data_type_undef)
        return RVG_FAIL(RVG_UNSUPPORTED, "tensor %zu has data type %s", logical->id,
                        type_of(logical).name);
    if (logical->ndims > RVG_MAX_RANK)
        return RVG_FAIL(RVG_UNSUPPORTED, "tensor %zu has more than %d dimensions", logical->id,
                        RVG_MAX_RANK);
    if (logical->ndims >= 0)
        desc->rank = logical->ndims;
    for (int axis = 0; axis < desc->rank; axis++)
        desc->dims[axis] = logical->dims[axis] < 0 ? RVG_UNKNOWN : logical->dims[axis];
    return RVG_OK;
}

rvg_status desc_of(const logical_tensor *logical, rvg_tensor_desc *desc)
{
    RVG_TRY(shape_of(logical, desc));
    if (logical->layout_type == dnnl_graph_layout_type_opaque)
        return RVG_FAIL(RVG_INVALID, "tensor %zu has an opaque layout, and rvgraph gives none",
                        logical->id);
    if (logical->layout_type == dnnl_graph_layout_type_any)
        desc->layout = RVG_LAYOUT_ANY;
    if (has_strides(logical)) {
        desc->layout = RVG_LAYOUT_STRIDED;
        memcpy(desc->strides, logical->layout.strides, desc->rank * sizeof *desc->strides);
    }
    return RVG_OK;
}

void describe_port(logical_tensor *logical, const rvg_port *port)
{
    dnnl_dims_t dims = {0}, strides = {0};
    size_t type = 0;

    while (types[type].ours != port->desc.dtype)
        type++;
    memcpy(dims, port->desc.dims, sizeof port->desc.dims);
    memcpy(strides, port->desc.strides, sizeof port->desc.strides);
    dnnl_graph_logical_tensor_init_with_strides(logical, logical->id, type, port->desc.rank, dims,
                                                strides, logical->property);
}

dnnl_status_t dnnl_graph_logical_tensor_init(dnnl_graph_logical_tensor_t *logical, size_t tid,
                                             dnnl_data_type_t dtype, int32_t ndims,
                                             dnnl_graph_layout_type_t ltype,
                                             dnnl_graph_tensor_property_t ptype)
{
    REQUIRE(logical && ndims >= DNNL_GRAPH_UNKNOWN_NDIMS && ndims <= DNNL_MAX_NDIMS);
    *logical = (logical_tensor){tid, ndims, .data_type = dtype, ptype, ltype};
    for (int axis = 0; axis < DNNL_MAX_NDIMS; axis++)
        logical->dims[axis] = logical->layout.strides[axis] = DNNL_GRAPH_UNKNOWN_DIM;
    return dnnl_success;
}

dnnl_status_t dnnl_graph_logical_tensor_init_with_dims(dnnl_graph_logical_tensor_t *logical,
                                                       size_t tid, dnnl_data_type_t dtype,
                                                       int32_t ndims, const dnnl_dims_t dims,
                                                       dnnl_graph_layout_type_t ltype,
                                                       dnnl_graph_tensor_property_t ptype)
{
    REQUIRE(logical && ndims >= 0 && ndims <= DNNL_MAX_NDIMS && (dims || !ndims));
    bool is_dense = ltype == dnnl_graph_layout_type_strided && are_known(dims, ndims);
    uint64_t stride = 1;

    dnnl_graph_logical_tensor_init(logical, tid, dtype, ndims, ltype, ptype);
    for (int axis = ndims - 1; axis >= 0; axis--) {
        logical->dims[axis] = dims[axis];
        if (is_dense)
            logical->layout.strides[axis] = (int64_t)stride;
        stride *= dims[axis] > 1 ? dims[axis] : 1;
    }
    return dnnl_success;
}

dnnl_status_t dnnl_graph_logical_tensor_init_with_strides(dnnl_graph_logical_tensor_t *logical,
                                                          size_t tid, dnnl_data_type_t dtype,
                                                          int32_t ndims, const dnnl_dims_t dims,
                                                          const dnnl_dims_t strides,
                                                          dnnl_graph_tensor_property_t ptype)
{
    REQUIRE(strides || !ndims);
    dnnl_status_t status = dnnl_graph_logical_tensor_init_with_dims(
        logical, tid, dtype, ndims, dims, dnnl_graph_layout_type_strided, ptype);

    for (int axis = 0; status == dnnl_success && axis < ndims; axis++)
        logical->layout.strides[axis] = strides[axis];
    return status;
}

/* As oneDNN counts: each axis takes its size times its stride, the last one's padding included. */
dnnl_status_t dnnl_graph_logical_tensor_get_mem_size(const dnnl_graph_logical_tensor_t *logical,
                                                     size_t *size)
{
    REQUIRE(logical && size && has_strides(logical) && are_known(logical->dims, logical->ndims));
    size_t span = 1, padded = 1, bits;
    bool overflows = false, is_empty = false;

    for (int axis = 0; axis < logical->ndims; axis++) {
        size_t dim = logical->dims[axis], stride = logical->layout.strides[axis], extent;

        is_empty |= dim == 0;
        overflows |= __builtin_mul_overflow(dim, stride, &extent) ||
                     (dim && __builtin_add_overflow(span, extent - stride, &span));
        padded = dim > 1 && extent > padded ? extent : padded;
    }
    overflows |=
        __builtin_mul_overflow(span > padded ? span : padded, type_of(logical).bits, &bits);
    REQUIRE(!overflows);
    *size = is_empty ? 0 : bits / 8 + (bits % 8 != 0);
    return dnnl_success;
}

static bool are_equal(const logical_tensor *a, const logical_tensor *b)
{
    bool is_strided = a->layout_type == dnnl_graph_layout_type_strided;
    bool equal = a->id == b->id && a->ndims == b->ndims && a->data_type == b->data_type &&
                 a->layout_type == b->layout_type && a->property == b->property;

    for (int axis = 0; equal && axis < a->ndims && axis < DNNL_MAX_NDIMS; axis++)
        equal = a->dims[axis] == b->dims[axis] &&
                (!is_strided || a->layout.strides[axis] == b->layout.strides[axis]);
    return equal;
}

dnnl_status_t dnnl_graph_logical_tensor_is_equal(const dnnl_graph_logical_tensor_t *lt1,
                                                 const dnnl_graph_logical_tensor_t *lt2,
                                                 uint8_t *is_equal)
{
    REQUIRE(lt1 && lt2 && is_equal);
    *is_equal = are_equal(lt1, lt2);
    return dnnl_success;
}

static dnnl_status_t create_tensor(dnnl_graph_tensor_t *tensor, struct dnnl_graph_tensor content)
{
    size_t bytes = 0;

    if (content.data == DNNL_MEMORY_ALLOCATE) { /* NOLINT(performance-no-int-to-ptr) */
        rvg_allocator allocator = allocator_of(&content.allocator);

        REQUIRE(dnnl_graph_logical_tensor_get_mem_size(&content.logical, &bytes) == dnnl_success);
        if (!(content.data = content.owned = rvg_allocate(&allocator, bytes)))
            return answer(RVG_OUT_OF_MEMORY);
    }
    if (!(*tensor = malloc(sizeof **tensor))) {
        rvg_allocator allocator = allocator_of(&content.allocator);

        rvg_deallocate(&allocator, content.owned);
        return dnnl_out_of_memory;
    }
    **tensor = content;
    return dnnl_success;
}

dnnl_status_t dnnl_graph_tensor_create(dnnl_graph_tensor_t *tensor,
                                       const dnnl_graph_logical_tensor_t *logical,
                                       dnnl_engine_t engine, void *handle)
{
    REQUIRE(tensor && logical && engine);
    return create_tensor(
        tensor, (struct dnnl_graph_tensor){*logical, engine, handle, NULL, engine->allocator});
}

/* The value is copied, as oneDNN copies it. */
dnnl_status_t dnnl_graph_tensor_create_scalar(dnnl_graph_tensor_t *tensor,
                                              const dnnl_graph_logical_tensor_t *logical,
                                              void *handle)
{
    REQUIRE(tensor && logical && logical->property == dnnl_graph_tensor_property_host_scalar);
    dnnl_status_t status = create_tensor(tensor, (struct dnnl_graph_tensor){*logical});

    return status == dnnl_success ? dnnl_graph_tensor_set_data_handle(*tensor, handle) : status;
}

dnnl_status_t dnnl_graph_tensor_set_data_handle(dnnl_graph_tensor_t tensor, void *handle)
{
    REQUIRE(tensor);
    if (tensor->engine || !handle)
        tensor->data = handle;
    else
        tensor->data = memmove(&tensor->scalar, handle, type_of(&tensor->logical).bits / 8);
    return dnnl_success;
}

dnnl_status_t dnnl_graph_tensor_destroy(dnnl_graph_tensor_t tensor)
{
    if (!tensor)
        return dnnl_success;
    rvg_allocator allocator = allocator_of(&tensor->allocator);

    rvg_deallocate(&allocator, tensor->owned);
    free(tensor);
    return dnnl_success;
}

dnnl_status_t dnnl_graph_tensor_get_data_handle(const_dnnl_graph_tensor_t tensor, void **handle)
{
    REQUIRE(tensor && handle);
    *handle = tensor->data;
    return dnnl_success;
}

dnnl_status_t dnnl_graph_tensor_get_engine(const_dnnl_graph_tensor_t tensor, dnnl_engine_t *engine)
{
    REQUIRE(tensor && engine);
    *engine = tensor->engine;
    return dnnl_success;
}

dnnl_status_t dnnl_graph_tensor_get_logical_tensor(const_dnnl_graph_tensor_t tensor,
                                                   dnnl_graph_logical_tensor_t *logical)
{
    REQUIRE(tensor && logical);
    *logical = tensor->logical;
    return dnnl_success;
}
