/* Builds a model's graph for given shapes and bounds, as often as its dimensions are revised. */
#include <inttypes.h>
#include <string.h>

#include "base/util.h"
#include "import/model.h"

struct request {
    const rvg_model *model;
    const rvg_bounds *bounds; /* may be null */
    struct arena arena;
    rvg_tensor *inputs;
    int64_t *sizes; /* of each of the model's dimensions, by `inputs` */
    int64_t *dims;  /* of each, in the graph; RVG_UNKNOWN leaves its axes as they are given */
    rvg_graph *graph;
    struct relations relations;
};

static bool has_bounds(const struct request *request, size_t dim)
{
    return request->bounds && request->bounds[dim].origin != RVG_BOUNDS_NONE &&
           request->sizes[dim] != SIZES_DIFFER;
}

static rvg_status add_bounded(struct request *request, size_t dim)
{
    const rvg_bounds *bounds = &request->bounds[dim];
    const char *name = request->model->dim_names[dim];
    int64_t size = request->sizes[dim];

    RVG_TRY(rvg_dims_add(rvg_graph_dims(request->graph), name, bounds->low, bounds->high,
                         &request->dims[dim]));
    if (size == RVG_UNKNOWN || (size >= bounds->low && size <= bounds->high))
        return RVG_OK;
    return RVG_FAIL(RVG_INVALID,
                    "dimension '%s' is %" PRId64 ", outside its bounds of %" PRId64 " to %" PRId64,
                    name, size, bounds->low, bounds->high);
}

/* A dimension of which nothing is known may follow from the others. It gets provisional bounds,
 * wide enough for a sum of those, and stands last, so that it is the first to be defined. */
static rvg_status add_dims(struct request *request)
{
    enum { LEAST_PROVISIONAL_BOUND = 1 << 12 };
    const rvg_model *model = request->model;
    int64_t sum = LEAST_PROVISIONAL_BOUND;
    bool is_any_bounded = false;

    for (size_t dim = 0; dim < model->dim_count; dim++) {
        request->dims[dim] =
            request->bounds ? max_of(request->sizes[dim], RVG_UNKNOWN) : RVG_UNKNOWN;
        if (!has_bounds(request, dim))
            continue;
        RVG_TRY(add_bounded(request, dim));
        sum = min_of(sum + request->bounds[dim].high, INT32_MAX);
        is_any_bounded = true;
    }
    for (size_t dim = 0; is_any_bounded && dim < model->dim_count; dim++)
        if (!has_bounds(request, dim) && request->sizes[dim] == RVG_UNKNOWN)
            RVG_TRY(rvg_dims_add(rvg_graph_dims(request->graph), model->dim_names[dim], 1, sum,
                                 &request->dims[dim]));
    return RVG_OK;
}

static bool has_all_sizes(const struct request *request)
{
    for (size_t dim = 0; dim < request->model->dim_count; dim++)
        if (request->sizes[dim] == RVG_UNKNOWN)
            return false;
    return rvg_dims_count(rvg_graph_dims(request->graph)) > 0;
}

static rvg_status build_once(struct request *request)
{
    const rvg_model *model = request->model;
    rvg_tensor *inputs =
        arena_copy(&request->arena, request->inputs, model->input_count, sizeof *inputs);

    RVG_TRY(ALLOCATED(inputs));
    for (size_t i = 0; i < model->input_count; i++)
        for (int axis = 0; axis < RVG_MAX_RANK; axis++) {
            int dim = model->inputs[i].dims[axis];

            if (dim != RVG_UNKNOWN && request->dims[dim] != RVG_UNKNOWN)
                inputs[i].desc.dims[axis] = request->dims[dim];
        }
    request->relations = (struct relations){rvg_graph_dims(request->graph),
                                            request->dims,
                                            model->computed,
                                            .slices_fit = request->relations.slices_fit,
                                            .declined = request->relations.declined,
                                            .can_fix_dims = has_all_sizes(request)};
    return model->build(model, inputs, request->graph, &request->relations);
}

/* Fills the table of a new graph from that of the last one. */
static rvg_status revise_dims(struct request *request, const rvg_dims *old, rvg_dims *dims)
{
    const struct revision *revision = &request->relations.revision;
    int64_t named[RVG_MAX_NAMED_DIMS] = {0};

    for (size_t i = 0; i < rvg_dims_count(old); i++) {
        const rvg_dim_info *info = rvg_dims_get(old, i);

        if (!revision->kind || i != revision->position)
            RVG_TRY(rvg_dims_add(dims, info->name, info->low, info->high, &named[i]));
        else if (revision->kind == REVISE_BOUNDS)
            RVG_TRY(rvg_dims_add(dims, info->name, revision->low, revision->high, &named[i]));
    }
    if (revision->kind == REVISE_DEFINITION)
        RVG_TRY(rvg_dims_substitute(dims, old, revision->definition, named,
                                    &named[revision->position]));
    for (size_t dim = 0; dim < request->model->dim_count; dim++)
        if (rvg_dim_is_open(request->dims[dim]))
            RVG_TRY(rvg_dims_substitute(dims, old, request->dims[dim], named, &request->dims[dim]));
    return RVG_OK;
}

static rvg_status start_again(struct request *request)
{
    rvg_graph *old = request->graph, *graph;

    RVG_TRY(rvg_graph_create(&request->arena.allocator, &graph));
    rvg_status status = revise_dims(request, rvg_graph_dims(old), rvg_graph_dims(graph));

    request->graph = graph;
    rvg_graph_destroy(old);
    return status;
}

/* It ends, since each revision removes a name or narrows its bounds, and a scan is declined once.
 */
static rvg_status build_and_revise(struct request *request)
{
    struct relations *relations = &request->relations;

    for (;;) {
        rvg_status status = build_once(request);

        if (status != RVG_UNSUPPORTED)
            return status;
        if (!relations->revision.kind && !relations->has_declined) {
            if (!relations->has_clamped_slice || relations->slices_fit)
                return status;
            relations->slices_fit = true;
        }
        RVG_TRY(start_again(request));
    }
}

/* The model's dimension that a name in the graph's table stands for. */
static size_t dim_named(const struct request *request, const rvg_dim_info *name)
{
    size_t dim = 0;

    while (strcmp(request->model->dim_names[dim], name->name) != 0)
        dim++;
    return dim;
}

static const char *find_unbounded(const struct request *request)
{
    const rvg_dims *dims = rvg_graph_dims(request->graph);

    for (size_t i = 0; i < rvg_dims_count(dims); i++) {
        size_t dim = dim_named(request, rvg_dims_get(dims, i));

        if (!has_bounds(request, dim))
            return request->model->dim_names[dim];
    }
    return NULL;
}

/* Revisions may exclude shapes that the model takes: one of two sizes that were made equal may be
 * a 1 that is broadcast. */
static rvg_status check_sizes_are_served(struct request *request)
{
    rvg_dims *dims = rvg_graph_dims(request->graph);
    int64_t named[RVG_MAX_NAMED_DIMS];
    bool is_whole = true;

    for (size_t i = 0; i < rvg_dims_count(dims); i++) {
        named[i] = request->sizes[dim_named(request, rvg_dims_get(dims, i))];
        is_whole &= named[i] >= 0;
    }
    for (size_t dim = 0; dim < request->model->dim_count; dim++) {
        int64_t size = request->sizes[dim], value = size;
        rvg_dim_info info = rvg_dims_query(dims, request->dims[dim]);

        if (size < 0 || request->dims[dim] == RVG_UNKNOWN)
            continue;
        if (is_whole)
            RVG_TRY(rvg_dims_substitute(dims, dims, info.dim, named, &value));
        if (value != size || size < info.low || size > info.high)
            return RVG_FAIL(RVG_UNSUPPORTED,
                            "dimension '%s' is %" PRId64 ", but with open dimensions the model "
                            "needs it to be %s, from %" PRId64 " to %" PRId64,
                            request->model->dim_names[dim], size,
                            rvg_dims_format(dims, info.dim).text, info.low, info.high);
    }
    return RVG_OK;
}

static rvg_status build(struct request *request)
{
    const rvg_model *model = request->model;

    RVG_TRY(model_find_sizes(model, request->inputs, &request->arena, &request->sizes));
    RVG_TRY(NEW(&request->arena, request->dims, model->dim_count));
    RVG_TRY(rvg_graph_create(&model->arena.allocator, &request->graph));
    RVG_TRY(add_dims(request));
    rvg_status status = build_and_revise(request);
    const char *unbounded = status == RVG_OUT_OF_MEMORY ? NULL : find_unbounded(request);

    if (unbounded && status == RVG_OK)
        return RVG_FAIL(RVG_INVALID, "dimension '%s' has neither bounds nor a size", unbounded);
    if (unbounded)
        rvg_set_error("%s (dimension '%s' has neither bounds nor a size)", rvg_last_error(),
                      unbounded);
    RVG_TRY(status);
    return check_sizes_are_served(request);
}

/* What the caller knows of the inputs; each may be null. */
struct given {
    const rvg_tensor_desc *descs;
    const rvg_tensor *tensors;
    const rvg_bounds *bounds;
};

static rvg_status list_inputs(struct request *request, struct given given)
{
    const rvg_model *model = request->model;

    RVG_TRY(NEW(&request->arena, request->inputs, model->input_count));
    for (size_t i = 0; i < model->input_count; i++)
        request->inputs[i] =
            given.tensors ? given.tensors[i]
                          : (rvg_tensor){given.descs ? given.descs[i] : *model->inputs[i].desc};
    return RVG_OK;
}

static rvg_status make_graph(const rvg_model *model, struct given given, rvg_graph **graph)
{
    if (!model || !graph)
        return RVG_FAIL(RVG_INVALID, "building a model's graph: a null pointer was passed");
    struct request request = {model, given.bounds, {model->arena.allocator}};
    rvg_status status = list_inputs(&request, given);

    if (status == RVG_OK)
        status = build(&request);
    arena_free(&request.arena);
    *graph = status == RVG_OK ? request.graph : NULL;
    if (status != RVG_OK) {
        rvg_locate_error("%s", model->path);
        rvg_graph_destroy(request.graph);
    }
    return status;
}

rvg_status rvg_model_graph(const rvg_model *model, const rvg_tensor_desc *inputs, rvg_graph **graph)
{
    return make_graph(model, (struct given){.descs = inputs}, graph);
}

rvg_status rvg_model_graph_for_values(const rvg_model *model, const rvg_tensor *inputs,
                                      rvg_graph **graph)
{
    return make_graph(model, (struct given){.tensors = inputs}, graph);
}

rvg_status rvg_model_graph_for_bounds(const rvg_model *model, const rvg_tensor *inputs,
                                      const rvg_bounds *bounds, rvg_graph **graph)
{
    return make_graph(model, (struct given){.tensors = inputs, .bounds = bounds}, graph);
}
