/* Memory objects. Each has one buffer, which the host can always reach. */
#include <stdlib.h>
#include <string.h>

#include "onednn/primitives.h"

static bool is_host_scalar(const tensor_desc *desc)
{
    return desc->logical.property == dnnl_graph_tensor_property_host_scalar;
}

static dnnl_status_t create(dnnl_memory_t *memory, const tensor_desc *desc, dnnl_engine_t engine)
{
    REQUIRE(memory && desc->logical.layout_type != dnnl_graph_layout_type_any &&
            !has_runtime_values(desc));
    if (!(*memory = malloc(sizeof **memory)))
        return dnnl_out_of_memory;
    size_t skipped = desc->offset * dnnl_data_type_size(desc->logical.data_type);

    **memory = (struct dnnl_memory){*desc, skipped + dnnl_memory_desc_get_size(desc), engine};
    return dnnl_success;
}

dnnl_status_t dnnl_memory_create(dnnl_memory_t *memory, const_dnnl_memory_desc_t memory_desc,
                                 dnnl_engine_t engine, void *handle)
{
    REQUIRE(memory_desc && engine && !is_host_scalar(memory_desc));
    dnnl_status_t status = create(memory, memory_desc, engine);

    if (status != dnnl_success)
        return status;
    dnnl_memory_t made = *memory;

    if (handle != DNNL_MEMORY_ALLOCATE) { /* NOLINT(performance-no-int-to-ptr) */
        made->data = handle;
    } else if (made->bytes && !(made->data = made->owned = rvg_allocate(NULL, made->bytes))) {
        free(made);
        *memory = NULL;
        return answer(RVG_OUT_OF_MEMORY);
    }
    return dnnl_success;
}

dnnl_status_t dnnl_memory_create_v2(dnnl_memory_t *memory, const_dnnl_memory_desc_t memory_desc,
                                    dnnl_engine_t engine, int nhandles, void **handles)
{
    REQUIRE(nhandles == 1 && handles);
    return dnnl_memory_create(memory, memory_desc, engine, handles[0]);
}

dnnl_status_t dnnl_memory_create_host_scalar(dnnl_memory_t *memory,
                                             const_dnnl_memory_desc_t memory_desc, void *scalar_ptr)
{
    REQUIRE(memory_desc && is_host_scalar(memory_desc) && scalar_ptr);
    dnnl_status_t status = create(memory, memory_desc, NULL);

    if (status == dnnl_success)
        (*memory)->data = memcpy(&(*memory)->scalar, scalar_ptr, (*memory)->bytes);
    return status;
}

dnnl_status_t dnnl_memory_destroy(dnnl_memory_t memory)
{
    if (!memory)
        return dnnl_success;
    packed_weights_release(&memory->packed);
    rvg_deallocate(NULL, memory->owned);
    free(memory);
    return dnnl_success;
}

dnnl_status_t dnnl_memory_get_host_scalar_value(const_dnnl_memory_t memory, void *value)
{
    REQUIRE(memory && is_host_scalar(&memory->desc) && value);
    memcpy(value, &memory->scalar, memory->bytes);
    return dnnl_success;
}

dnnl_status_t dnnl_memory_set_host_scalar_value(dnnl_memory_t memory, const void *value)
{
    REQUIRE(memory && is_host_scalar(&memory->desc) && value);
    memcpy(&memory->scalar, value, memory->bytes);
    return dnnl_success;
}

dnnl_status_t dnnl_memory_get_memory_desc(const_dnnl_memory_t memory,
                                          const_dnnl_memory_desc_t *memory_desc)
{
    REQUIRE(memory && memory_desc);
    *memory_desc = &memory->desc;
    return dnnl_success;
}

dnnl_status_t dnnl_memory_get_engine(const_dnnl_memory_t memory, dnnl_engine_t *engine)
{
    REQUIRE(memory && engine);
    *engine = memory->engine;
    return dnnl_success;
}

dnnl_status_t dnnl_memory_get_data_handle_v2(const_dnnl_memory_t memory, void **handle, int index)
{
    REQUIRE(handle && index == 0);
    *handle = memory ? memory->data : NULL;
    return dnnl_success;
}

dnnl_status_t dnnl_memory_get_data_handle(const_dnnl_memory_t memory, void **handle)
{
    return dnnl_memory_get_data_handle_v2(memory, handle, 0);
}

dnnl_status_t dnnl_memory_set_data_handle_v2(dnnl_memory_t memory, void *handle, int index)
{
    REQUIRE(memory && !is_host_scalar(&memory->desc) && index == 0);
    memory->data = handle;
    return dnnl_success;
}

dnnl_status_t dnnl_memory_set_data_handle(dnnl_memory_t memory, void *handle)
{
    return dnnl_memory_set_data_handle_v2(memory, handle, 0);
}

dnnl_status_t dnnl_memory_map_data_v2(const_dnnl_memory_t memory, void **mapped_ptr, int index)
{
    return dnnl_memory_get_data_handle_v2(memory, mapped_ptr, index);
}

dnnl_status_t dnnl_memory_map_data(const_dnnl_memory_t memory, void **mapped_ptr)
{
    return dnnl_memory_map_data_v2(memory, mapped_ptr, 0);
}

dnnl_status_t dnnl_memory_unmap_data_v2(const_dnnl_memory_t memory, void *mapped_ptr, int index)
{
    (void)mapped_ptr;
    REQUIRE(memory && index == 0);
    return dnnl_success;
}

dnnl_status_t dnnl_memory_unmap_data(const_dnnl_memory_t memory, void *mapped_ptr)
{
    return dnnl_memory_unmap_data_v2(memory, mapped_ptr, 0);
}
