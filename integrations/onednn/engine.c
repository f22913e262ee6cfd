/* Allocators, engines and streams. There is one CPU engine, and execution is synchronous. */
#include <stdlib.h>

#include "onednn/api.h"

dnnl_status_t dnnl_graph_allocator_create(dnnl_graph_allocator_t *allocator,
                                          dnnl_graph_host_allocate_f host_malloc,
                                          dnnl_graph_host_deallocate_f host_free)
{
    REQUIRE(allocator);
    if (!(*allocator = calloc(1, sizeof **allocator)))
        return dnnl_out_of_memory;
    if (host_malloc && host_free)
        **allocator = (struct dnnl_graph_allocator){host_malloc, host_free};
    return dnnl_success;
}

dnnl_status_t dnnl_graph_allocator_destroy(dnnl_graph_allocator_t allocator)
{
    free(allocator);
    return dnnl_success;
}

static void *allocate(void *allocator, size_t bytes, size_t alignment)
{
    return ((dnnl_graph_allocator_t)allocator)->allocate(bytes, alignment);
}

static void deallocate(void *allocator, void *memory)
{
    ((dnnl_graph_allocator_t)allocator)->deallocate(memory);
}

rvg_allocator allocator_of(struct dnnl_graph_allocator *allocator)
{
    return allocator->allocate ? (rvg_allocator){allocate, deallocate, allocator}
                               : (rvg_allocator){0};
}

size_t room_for_scratchpad(const rvg_program *program)
{
    size_t bytes = rvg_program_query(program)->scratchpad_bytes;

    return bytes ? bytes + RVG_ALIGNMENT : 0;
}

void *scratchpad_in(void *memory, size_t bytes, const rvg_program *program)
{
    size_t skipped = -(uintptr_t)memory % RVG_ALIGNMENT;

    return memory && bytes >= skipped + rvg_program_query(program)->scratchpad_bytes
               ? (char *)memory + skipped
               : NULL;
}

size_t dnnl_engine_get_count(dnnl_engine_kind_t kind)
{
    return kind == dnnl_cpu;
}

dnnl_status_t dnnl_engine_create(dnnl_engine_t *engine, dnnl_engine_kind_t kind, size_t index)
{
    REQUIRE(engine && kind == dnnl_cpu && index == 0);
    *engine = calloc(1, sizeof **engine);
    return *engine ? dnnl_success : dnnl_out_of_memory;
}

dnnl_status_t dnnl_graph_make_engine_with_allocator(dnnl_engine_t *engine, dnnl_engine_kind_t kind,
                                                    size_t index,
                                                    const_dnnl_graph_allocator_t alloc)
{
    REQUIRE(alloc);
    dnnl_status_t status = dnnl_engine_create(engine, kind, index);

    if (status == dnnl_success)
        (*engine)->allocator = *alloc;
    return status;
}

dnnl_status_t dnnl_engine_get_kind(dnnl_engine_t engine, dnnl_engine_kind_t *kind)
{
    REQUIRE(engine && kind);
    *kind = dnnl_cpu;
    return dnnl_success;
}

dnnl_status_t dnnl_engine_destroy(dnnl_engine_t engine)
{
    free(engine);
    return dnnl_success;
}

dnnl_status_t dnnl_stream_create(dnnl_stream_t *stream, dnnl_engine_t engine, unsigned flags)
{
    (void)flags;
    REQUIRE(stream && engine);
    if (!(*stream = malloc(sizeof **stream)))
        return dnnl_out_of_memory;
    **stream = (struct dnnl_stream){engine, engine->allocator};
    return dnnl_success;
}

dnnl_status_t dnnl_stream_get_engine(const_dnnl_stream_t stream, dnnl_engine_t *engine)
{
    REQUIRE(stream && engine);
    *engine = stream->engine;
    return dnnl_success;
}

dnnl_status_t dnnl_stream_wait(dnnl_stream_t stream)
{
    REQUIRE(stream);
    return dnnl_success;
}

dnnl_status_t dnnl_stream_destroy(dnnl_stream_t stream)
{
    free(stream);
    return dnnl_success;
}
