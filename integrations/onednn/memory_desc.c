/* Memory descriptors. */
#include <stdlib.h>
#include <string.h>

#include "onednn/primitives.h"

#define TAG(order) {dnnl_##order, #order}
/* The tags of plain layouts. Names such as nchw are the same enumerators. */
/* clang-format off */
static const struct { dnnl_format_tag_t tag; const char *order; } tags[] = {
    TAG(a), TAG(ab), TAG(ba),
    TAG(abc), TAG(acb), TAG(bac), TAG(bca), TAG(cab), TAG(cba),
    TAG(abcd), TAG(abdc), TAG(acbd), TAG(acdb), TAG(adbc), TAG(adcb), TAG(bacd), TAG(bcad),
    TAG(bcda), TAG(cabd), TAG(cdab), TAG(cdba), TAG(dabc), TAG(dcab),
    TAG(abcde), TAG(abced), TAG(abdec), TAG(acbde), TAG(acdeb), TAG(adecb), TAG(bacde), TAG(bcdea),
    TAG(cdeab), TAG(cdeba), TAG(decab),
    TAG(abcdef), TAG(abcdfe), TAG(abdefc), TAG(abdfce), TAG(acbdef), TAG(adefcb), TAG(defcab),
    TAG(abcdefg), TAG(abcdegf), TAG(abcdefgh), TAG(abcdefhg), TAG(abcdefghi), TAG(abcdefgih),
    TAG(abcdefghij), TAG(abcdefghji), TAG(abcdefghijk), TAG(abcdefghikj), TAG(abcdefghijkl),
    TAG(abcdefghijlk)};
/* clang-format on */

static bool is_strided(const tensor_desc *desc)
{
    return desc->logical.layout_type == dnnl_graph_layout_type_strided;
}

tensor_desc memory_desc_any(dnnl_data_type_t type, int rank, const int64_t *dims)
{
    tensor_desc desc = {
        {.ndims = rank, .data_type = type, .layout_type = dnnl_graph_layout_type_any}};

    for (int axis = 0; axis < rank; axis++)
        desc.logical.dims[axis] = dims[axis];
    return desc;
}

void lay_out(tensor_desc *desc, const char *order)
{
    logical_tensor *logical = &desc->logical;
    int64_t stride = 1;

    if (logical->layout_type != dnnl_graph_layout_type_any)
        return;
    logical->layout_type = dnnl_graph_layout_type_strided;
    for (size_t place = strlen(order); place-- > 0;) {
        int axis = order[place] - 'a';

        if (axis >= logical->ndims)
            continue;
        logical->layout.strides[axis] = stride;
        if (stride < 0 || logical->dims[axis] < 0 ||
            __builtin_mul_overflow(stride, max_of(logical->dims[axis], 1), &stride))
            stride = DNNL_RUNTIME_DIM_VAL;
    }
}

void lay_out_like(tensor_desc *desc, const tensor_desc *model)
{
    const int64_t *strides = model->logical.layout.strides;
    char order[] = ROW_MAJOR;

    for (int axis = 1; axis < model->logical.ndims; axis++) /* a stable insertion sort */
        for (int i = axis; i > 0 && strides[order[i - 1] - 'a'] < strides[axis]; i--) {
            order[i] = order[i - 1];
            order[i - 1] = (char)('a' + axis);
        }
    lay_out(desc, order);
}

bool has_runtime_values(const tensor_desc *desc)
{
    bool has = false;

    for (int axis = 0; axis < desc->logical.ndims; axis++)
        has |= desc->logical.dims[axis] < 0 || desc->logical.layout.strides[axis] < 0;
    return has;
}

static bool are_sizes(const int64_t *values, int count)
{
    bool are = count >= 0 && count <= DNNL_MAX_NDIMS && (values || !count);

    for (int i = 0; are && i < count; i++)
        are = values[i] >= 0 || values[i] == DNNL_RUNTIME_DIM_VAL;
    return are;
}

/* Negative if a dim is, or if the product overflows. */
static int64_t product_of(const int64_t *dims, int rank)
{
    int64_t product = 1;

    for (int axis = 0; axis < rank; axis++)
        if (dims[axis] < 0 || __builtin_mul_overflow(product, dims[axis], &product))
            return -1;
    return product;
}

/* Each new axis, from the last, takes its elements from a run of evenly spaced old ones. */
bool reshape(const tensor_desc *desc, int rank, const int64_t *dims, tensor_desc *reshaped)
{
    const logical_tensor *old = &desc->logical;
    int64_t elements = product_of(dims, rank), left = 1, stride = 1; /* of the run */
    tensor_desc made = memory_desc_any(old->data_type, rank, dims);
    int next = old->ndims;

    if (elements < 0 || elements != product_of(old->dims, old->ndims) || has_runtime_values(desc))
        return false;
    if (is_strided(desc))
        lay_out(&made, ROW_MAJOR);
    for (int axis = rank - 1; is_strided(desc) && elements && axis >= 0; axis--) {
        while (left % dims[axis]) {
            if (old->dims[--next] == 1)
                continue;
            if (left > 1 && old->layout.strides[next] != stride * left)
                return false;
            stride = left > 1 ? stride : old->layout.strides[next];
            left *= old->dims[next];
        }
        made.logical.layout.strides[axis] = stride;
        stride *= dims[axis];
        left /= dims[axis];
    }
    made.offset = desc->offset;
    made.is_opaque = desc->is_opaque;
    *reshaped = made;
    return true;
}

dnnl_status_t dnnl_memory_desc_clone(dnnl_memory_desc_t *memory_desc,
                                     const_dnnl_memory_desc_t existing_memory_desc)
{
    REQUIRE(memory_desc && existing_memory_desc);
    if (!(*memory_desc = malloc(sizeof **memory_desc)))
        return dnnl_out_of_memory;
    **memory_desc = *existing_memory_desc;
    return dnnl_success;
}

dnnl_status_t dnnl_memory_desc_destroy(dnnl_memory_desc_t memory_desc)
{
    free(memory_desc);
    return dnnl_success;
}

/* A descriptor with no axes is the empty one, whatever else is said of it. */
static dnnl_status_t create(dnnl_memory_desc_t *created, const tensor_desc *desc)
{
    static const tensor_desc empty;
    size_t bytes;

    if (!desc->logical.ndims)
        return dnnl_memory_desc_clone(created, &empty);
    REQUIRE(dnnl_data_type_size(desc->logical.data_type));
    if (is_strided(desc) && !has_runtime_values(desc))
        REQUIRE(dnnl_graph_logical_tensor_get_mem_size(&desc->logical, &bytes) == dnnl_success);
    return dnnl_memory_desc_clone(created, desc);
}

dnnl_status_t dnnl_memory_desc_create_with_strides(dnnl_memory_desc_t *memory_desc, int ndims,
                                                   const dnnl_dims_t dims,
                                                   dnnl_data_type_t data_type,
                                                   const dnnl_dims_t strides)
{
    REQUIRE(are_sizes(dims, ndims) && (!strides || are_sizes(strides, ndims)));
    tensor_desc desc = memory_desc_any(data_type, ndims, dims);

    lay_out(&desc, ROW_MAJOR);
    if (strides)
        memcpy(desc.logical.layout.strides, strides, ndims * sizeof *strides);
    return create(memory_desc, &desc);
}

dnnl_status_t dnnl_memory_desc_create_with_tag(dnnl_memory_desc_t *memory_desc, int ndims,
                                               const dnnl_dims_t dims, dnnl_data_type_t data_type,
                                               dnnl_format_tag_t tag)
{
    if (!ndims || tag == dnnl_format_tag_undef)
        return create(memory_desc, &(tensor_desc){0});
    REQUIRE(are_sizes(dims, ndims));
    tensor_desc desc = memory_desc_any(data_type, ndims, dims);
    size_t row = 0;

    if (tag == dnnl_format_tag_any)
        return create(memory_desc, &desc);
    while (row < COUNT_OF(tags) && tags[row].tag != tag)
        row++;
    if (row == COUNT_OF(tags))
        return answer(RVG_FAIL(RVG_UNSUPPORTED, "format tag %d is not a plain layout", (int)tag));
    REQUIRE(strlen(tags[row].order) == (size_t)ndims);
    lay_out(&desc, tags[row].order);
    return create(memory_desc, &desc);
}

dnnl_status_t dnnl_memory_desc_create_host_scalar(dnnl_memory_desc_t *memory_desc,
                                                  dnnl_data_type_t data_type)
{
    tensor_desc desc = memory_desc_any(data_type, 1, (int64_t[]){1});

    lay_out(&desc, ROW_MAJOR);
    desc.logical.property = dnnl_graph_tensor_property_host_scalar;
    return create(memory_desc, &desc);
}

dnnl_status_t dnnl_memory_desc_create_submemory(dnnl_memory_desc_t *memory_desc,
                                                const_dnnl_memory_desc_t parent_memory_desc,
                                                const dnnl_dims_t dims, const dnnl_dims_t offsets)
{
    REQUIRE(parent_memory_desc && dims && offsets);
    tensor_desc desc = *parent_memory_desc;

    REQUIRE(is_strided(&desc) && !desc.is_opaque && !has_runtime_values(&desc));
    for (int axis = 0; axis < desc.logical.ndims; axis++) {
        REQUIRE(dims[axis] >= 0 && offsets[axis] >= 0 &&
                offsets[axis] <= desc.logical.dims[axis] - dims[axis]);
        desc.logical.dims[axis] = dims[axis];
        desc.offset += offsets[axis] * desc.logical.layout.strides[axis];
    }
    return create(memory_desc, &desc);
}

dnnl_status_t dnnl_memory_desc_reshape(dnnl_memory_desc_t *out_memory_desc,
                                       const_dnnl_memory_desc_t in_memory_desc, int ndims,
                                       const dnnl_dims_t dims)
{
    tensor_desc desc;

    REQUIRE(in_memory_desc && are_sizes(dims, ndims) &&
            reshape(in_memory_desc, ndims, dims, &desc));
    return create(out_memory_desc, &desc);
}

dnnl_status_t dnnl_memory_desc_permute_axes(dnnl_memory_desc_t *out_memory_desc,
                                            const_dnnl_memory_desc_t in_memory_desc,
                                            const int *permutation)
{
    REQUIRE(in_memory_desc && permutation);
    const logical_tensor *old = &in_memory_desc->logical;
    tensor_desc desc = *in_memory_desc;
    unsigned taken = 0;

    for (int axis = 0; axis < old->ndims; axis++) {
        int place = permutation[axis];

        REQUIRE(place >= 0 && place < old->ndims && !(taken >> place & 1));
        taken |= 1U << place;
        desc.logical.dims[place] = old->dims[axis];
        desc.logical.layout.strides[place] = old->layout.strides[axis];
    }
    return create(out_memory_desc, &desc);
}

dnnl_status_t dnnl_memory_desc_get_blob(uint8_t *blob, size_t *size,
                                        const_dnnl_memory_desc_t memory_desc)
{
    REQUIRE(memory_desc && (blob || size));
    if (blob)
        memcpy(blob, memory_desc, sizeof *memory_desc);
    else
        *size = sizeof *memory_desc;
    return dnnl_success;
}

dnnl_status_t dnnl_memory_desc_create_with_blob(dnnl_memory_desc_t *memory_desc,
                                                const uint8_t *blob)
{
    tensor_desc desc;

    REQUIRE(blob);
    memcpy(&desc, blob, sizeof desc);
    REQUIRE(are_sizes(desc.logical.dims, desc.logical.ndims) &&
            are_sizes(desc.logical.layout.strides, desc.logical.ndims) && desc.offset >= 0);
    return create(memory_desc, &desc);
}

static dnnl_format_kind_t format_kind_of(const tensor_desc *desc)
{
    if (desc->logical.property == dnnl_graph_tensor_property_host_scalar)
        return dnnl_format_kind_host_scalar;
    if (desc->logical.layout_type == dnnl_graph_layout_type_any)
        return dnnl_format_kind_any;
    if (desc->is_opaque)
        return dnnl_format_kind_opaque;
    return is_strided(desc) ? dnnl_blocked : dnnl_format_kind_undef;
}

dnnl_status_t dnnl_memory_desc_query(const_dnnl_memory_desc_t memory_desc, dnnl_query_t what,
                                     void *result)
{
    static const dnnl_dims_t zeros;

    REQUIRE(memory_desc && result);
    const logical_tensor *logical = &memory_desc->logical;

    switch (what) {
    case dnnl_query_ndims_s32: return ANSWER(int32_t, logical->ndims);
    case dnnl_query_dims:
    case dnnl_query_padded_dims: return ANSWER(const int64_t *, logical->dims);
    case dnnl_query_data_type: return ANSWER(dnnl_data_type_t, logical->data_type);
    case dnnl_query_submemory_offset_s64: return ANSWER(int64_t, memory_desc->offset);
    case dnnl_query_format_kind: return ANSWER(dnnl_format_kind_t, format_kind_of(memory_desc));
    case dnnl_query_strides:
        return is_strided(memory_desc) && !memory_desc->is_opaque
                   ? ANSWER(const int64_t *, logical->layout.strides)
                   : dnnl_invalid_arguments;
    case dnnl_query_inner_nblks_s32: return ANSWER(int32_t, 0);
    case dnnl_query_padded_offsets:
    case dnnl_query_inner_blks:
    case dnnl_query_inner_idxs: return ANSWER(const int64_t *, zeros);
    case dnnl_query_num_handles_s32: return ANSWER(int32_t, 1);
    default: return dnnl_unimplemented;
    }
}

dnnl_status_t dnnl_memory_desc_query_v2(const_dnnl_memory_desc_t memory_desc, dnnl_query_t what,
                                        int index, void *result)
{
    REQUIRE(index == 0);
    return dnnl_memory_desc_query(memory_desc, what, result);
}

/* The stride of an axis with one element makes no difference. */
int dnnl_memory_desc_equal(const_dnnl_memory_desc_t lhs, const_dnnl_memory_desc_t rhs)
{
    if (!lhs || !rhs)
        return lhs == rhs;
    const logical_tensor *a = &lhs->logical, *b = &rhs->logical;
    bool equal = a->ndims == b->ndims && a->data_type == b->data_type &&
                 format_kind_of(lhs) == format_kind_of(rhs) && lhs->offset == rhs->offset;

    for (int axis = 0; equal && axis < a->ndims; axis++)
        equal = a->dims[axis] == b->dims[axis] &&
                (a->dims[axis] == 1 || a->layout.strides[axis] == b->layout.strides[axis]);
    return equal;
}

size_t dnnl_memory_desc_get_size(const_dnnl_memory_desc_t memory_desc)
{
    size_t bytes = 0;

    if (!memory_desc || !is_strided(memory_desc))
        return 0;
    if (has_runtime_values(memory_desc))
        return DNNL_RUNTIME_SIZE_VAL;
    dnnl_graph_logical_tensor_get_mem_size(&memory_desc->logical, &bytes);
    return bytes && memory_desc->is_opaque ? STAMP_BYTES + bytes : bytes;
}

size_t dnnl_memory_desc_get_size_v2(const_dnnl_memory_desc_t memory_desc, int index)
{
    return index ? 0 : dnnl_memory_desc_get_size(memory_desc);
}
