/* Compiling a group with as many open dimensions as it can have. */
#include <unistd.h>

#include "common/lock.h"
#include "onnxruntime/group.h"

struct compilation {
    struct group *group;
    const rvg_model *model;
    const struct occasion *occasion;
    struct pairs states;
    rvg_tensor *inputs; /* the occasion's, with no data where the program must not rely on it */
    struct arena arena;
    rvg_bounds *bounds;
    rvg_bounds *sizes; /* bounds that end at the occasion's own sizes */
};

static bool is_refusal(rvg_status status)
{
    return status == RVG_INVALID || status == RVG_UNSUPPORTED;
}

static rvg_status widen_bounds(struct compilation *c)
{
    size_t count = rvg_model_dim_count(c->model);

    RVG_TRY(NEW(&c->arena, c->bounds, count));
    RVG_TRY(NEW(&c->arena, c->sizes, count));
    RVG_TRY(rvg_model_widen_bounds(c->model, c->inputs, c->sizes));
    lock_shared();
    rvg_status status = rvg_model_widen_bounds(c->model, c->inputs, c->group->bounds);

    for (size_t dim = 0; dim < count; dim++)
        c->bounds[dim] = c->group->bounds[dim];
    unlock_shared();
    for (size_t i = 0; i < c->group->input_count; i++) {
        int dim = rvg_model_input_value_dim(c->model, i);

        if (dim != RVG_UNKNOWN && !c->inputs[i].data)
            c->bounds[dim] = (rvg_bounds){RVG_BOUNDS_NONE};
    }
    return status;
}

/* A state has the strides of its bounds, and the session's buffer is dense, so its dimensions are
 * fixed. A length that grows, as a mask's does, will then end at the buffer's capacity. */
static void fit_bounds_to_states(const struct compilation *c)
{
    int64_t capacity = 0;

    FOR_EACH (const rvg_in_place_pair, state, c->states) {
        const rvg_tensor_desc *desc = &c->occasion->descs[state->input];

        for (int axis = 0; axis < desc->rank; axis++) {
            int dim = rvg_model_input_dim(c->model, state->input, axis);

            if (dim != RVG_UNKNOWN)
                c->bounds[dim] = (rvg_bounds){RVG_BOUNDS_GIVEN, desc->dims[axis], desc->dims[axis]};
            if (axis == desc->rank - 2) /* as in [batch, head, token, channel] */
                capacity = max_of(capacity, desc->dims[axis]);
        }
    }
    for (size_t dim = 0; dim < rvg_model_dim_count(c->model); dim++) {
        rvg_bounds *bounds = &c->bounds[dim];

        if (bounds->origin == RVG_BOUNDS_GROWN && c->sizes[dim].high <= capacity &&
            bounds->low < capacity)
            bounds->high = capacity;
    }
}

static rvg_status check_states_keep_their_shapes(const rvg_program *program)
{
    const rvg_program_info *info = rvg_program_query(program);

    for (size_t i = 0; i < info->state_count; i++) {
        const rvg_in_place_pair *state = &info->states[i];
        const rvg_port *output = &info->outputs[state->output];

        if (!same_type_and_shape(&info->inputs[state->input].desc, &output->desc))
            return RVG_FAIL(RVG_UNSUPPORTED, "'%s' is %s, which may outgrow its buffer",
                            output->name, rvg_dims_format_desc(info->dims, &output->desc).text);
    }
    return RVG_OK;
}

/* Bounds grow one by one, so together they may need far more memory than any call did. And within
 * them, a program may still need a slice to fit that the model would clamp. */
static rvg_status check_occasion_is_served(const struct compilation *c, const rvg_program *program)
{
    const rvg_program_info *info = rvg_program_query(program);
    size_t memory = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
    int64_t extents[RVG_MAX_NAMED_DIMS];

    if (!rvg_dims_count(info->dims))
        return RVG_OK;
    if (info->scratchpad_bytes > memory)
        return RVG_FAIL(RVG_UNSUPPORTED, "the upper bounds need more memory than the machine has");
    return rvg_program_read_extents(program, c->occasion->descs, c->occasion->data, extents);
}

static rvg_status compile_graph(const struct compilation *c, rvg_graph *graph,
                                rvg_program **program)
{
    const struct group *group = c->group;

    FOR_EACH (const rvg_in_place_pair, state, c->states)
        RVG_TRY(rvg_graph_add_named_states(graph, rvg_model_output_name(c->model, state->output),
                                           rvg_model_input_name(c->model, state->input)));
    RVG_TRY(rvg_graph_compile(group->provider->context, graph, NULL, NULL, program));
    RVG_TRY(check_states_keep_their_shapes(*program));
    return check_occasion_is_served(c, *program);
}

static rvg_status try_bounds(const struct compilation *c, const rvg_bounds *bounds,
                             rvg_program **program)
{
    rvg_graph *graph;

    RVG_TRY(rvg_model_graph_for_bounds(c->model, c->inputs, bounds, &graph));
    rvg_status status = compile_graph(c, graph, program);

    rvg_graph_destroy(graph);
    if (status != RVG_OK) {
        rvg_program_destroy(*program);
        *program = NULL;
    }
    return status;
}

/* A refusal may hold for all shapes or only for these, so such a try is repeated, but ever more
 * rarely. */
static rvg_status try_open_bounds(const struct compilation *c, const rvg_bounds *bounds,
                                  atomic_size_t *refusals, rvg_program **program)
{
    size_t count = (*refusals)++;

    if (count & (count - 1))
        return RVG_UNSUPPORTED;
    rvg_status status = try_bounds(c, bounds, program);

    if (status == RVG_OK)
        *refusals = 0;
    else if (is_refusal(status))
        say(c->group->provider->logger, ORT_LOGGING_LEVEL_INFO,
            "not every dimension can be open: %s", rvg_last_error());
    return status;
}

static rvg_status try_ever_narrower(struct compilation *c, rvg_program **program)
{
    RVG_TRY(widen_bounds(c));
    fit_bounds_to_states(c);
    for (size_t place = 0; place < MAX_NARROWINGS; place++) {
        const rvg_bounds *wider =
            arena_copy(&c->arena, c->bounds, rvg_model_dim_count(c->model), sizeof *wider);

        RVG_TRY(ALLOCATED(wider));
        if (!rvg_model_narrow_bounds(c->model, c->inputs, c->bounds))
            break;
        rvg_status status = try_open_bounds(c, wider, &c->group->refusals[place], program);

        if (!is_refusal(status))
            return status;
    }
    return try_bounds(c, c->bounds, program);
}

static rvg_status compile(struct compilation *c, rvg_program **program)
{
    const OrtLogger *logger = c->group->provider->logger;
    const char *name = c->group->name;
    rvg_status status = try_ever_narrower(c, program);

    if (is_refusal(status) && c->states.count) {
        say(logger, ORT_LOGGING_LEVEL_INFO, "%s has no state: %s", name, rvg_last_error());
        c->states.count = 0;
        status = try_ever_narrower(c, program);
    }
    arena_free(&c->arena);
    if (status == RVG_OK)
        say(logger, ORT_LOGGING_LEVEL_INFO, "compiled %s with %zu open dimensions and %zu states",
            name, rvg_dims_count(rvg_program_query(*program)->dims), c->states.count);
    return status;
}

rvg_status compile_for(struct group *group, const rvg_model *model, const struct occasion *occasion,
                       rvg_program **program)
{
    struct compilation c = {group, model, occasion, occasion->states, occasion->inputs};
    rvg_status status = compile(&c, program);

    if (!is_refusal(status))
        return status;
    say(group->provider->logger, ORT_LOGGING_LEVEL_WARNING,
        "ONNX Runtime's own kernels run %s for these shapes: %s", group->name, rvg_last_error());
    return RVG_OK;
}

rvg_status compile_for_any_values(struct group *group, const rvg_model *model,
                                  const struct occasion *occasion, const bool *hidden,
                                  rvg_program **program)
{
    struct compilation c = {group, model, occasion, occasion->states};

    RVG_TRY(NEW(&c.arena, c.inputs, group->input_count));
    for (size_t i = 0; i < group->input_count; i++)
        c.inputs[i] = (rvg_tensor){occasion->descs[i], hidden[i] ? NULL : occasion->inputs[i].data};
    rvg_status status = compile(&c, program);

    if (!is_refusal(status))
        return status;
    say(group->provider->logger, ORT_LOGGING_LEVEL_INFO, "%s needs a program for each value: %s",
        group->name, rvg_last_error());
    return RVG_OK;
}
