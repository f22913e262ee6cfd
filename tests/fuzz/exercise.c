#include "exercise.h"

#include <stdlib.h>

enum { MAX_BLOCK_BYTES = 4 << 20, CACHE_BYTES = 1 << 20, MAX_PORTS = 64, FORMATS = 4 };

static void *allocate(void *user, size_t bytes, size_t alignment)
{
    void *memory = NULL;

    (void)user;
    if (bytes > MAX_BLOCK_BYTES)
        return NULL;
    return posix_memalign(&memory, alignment < 16 ? 16 : alignment, bytes) == 0 ? memory : NULL;
}

static void deallocate(void *user, void *memory)
{
    (void)user;
    free(memory);
}

const rvg_allocator modest_allocator = {allocate, deallocate};

rvg_context *modest_context(const char *target)
{
    rvg_context_options options = {target, modest_allocator, .threads = 1,
                                   .cache_bytes = {CACHE_BYTES, CACHE_BYTES, CACHE_BYTES}};
    rvg_context *context;

    return rvg_context_create(&options, &context) == RVG_OK ? context : NULL;
}

rvg_context *native_context(void)
{
    static rvg_context *context;

    return context ? context : (context = modest_context("native"));
}

rvg_context *rvv_context(void)
{
    static rvg_context *context;

    return context ? context : (context = modest_context("rv64gcv_zvfh_zvl256b"));
}

FILE *nowhere(void)
{
    static FILE *file;

    return file ? file : (file = fopen("/dev/null", "w"));
}

void exercise_graph(rvg_context *context, const rvg_graph *graph, rvg_format format)
{
    rvg_partitions *partitions = NULL;
    rvg_program *program = NULL;

    if (rvg_graph_partition(context, graph, &partitions) != RVG_OK)
        return;
    if (context == rvv_context())
        rvg_explain(partitions, format, nowhere());
    else if (rvg_partitions_compile(partitions, NULL, NULL, &program) == RVG_OK)
        run_if_quick(program);
    rvg_program_destroy(program);
    rvg_partitions_destroy(partitions);
}

static void exercise_open_model(const rvg_model *model)
{
    rvg_bounds bounds[RVG_MAX_NAMED_DIMS];
    size_t count = rvg_model_dim_count(model);
    rvg_graph *graph = NULL;

    if (!count || count > RVG_MAX_NAMED_DIMS)
        return;
    for (size_t i = 0; i < count; i++)
        bounds[i] = (rvg_bounds){RVG_BOUNDS_GIVEN, i % 2 == 0, 5};
    if (rvg_model_graph_for_bounds(model, NULL, bounds, &graph) == RVG_OK)
        exercise_graph(native_context(), graph, RVG_FORMAT_TEXT);
    rvg_graph_destroy(graph);
}

void exercise_model(rvg_model *model, size_t choice)
{
    rvg_tensor_desc inputs[MAX_PORTS];
    size_t count = rvg_model_input_count(model);
    rvg_graph *graph = NULL;

    for (size_t i = 0; i < count && i < MAX_PORTS; i++) {
        inputs[i] = *rvg_model_input_desc(model, i);
        for (int axis = 0; axis < inputs[i].rank; axis++)
            if (inputs[i].dims[axis] == RVG_UNKNOWN)
                inputs[i].dims[axis] = 2;
    }
    if (rvg_model_graph(model, count <= MAX_PORTS ? inputs : NULL, &graph) == RVG_OK) {
        rvg_graph_write_json(graph, nowhere());
        exercise_graph(native_context(), graph, RVG_FORMAT_TEXT);
        exercise_graph(rvv_context(), graph, choice % FORMATS);
    }
    rvg_graph_destroy(graph);
    exercise_open_model(model);
    rvg_model_close(model);
}
