/* An ONNX or JSON file as MODEL: the graph that the options ask for. */
#include <inttypes.h>
#include <string.h>

#include "base/arena.h"
#include "base/spelling.h"
#include "output.h"
#include "overwrite.h"
#include "session.h"

struct import {
    struct session *session;
    rvg_model *model;
    graph_use *use;
    void *user;
    struct arena arena;
    size_t input_count;
    rvg_port *ports;
    rvg_tensor *inputs; /* the same, with the values that decide shapes */
    rvg_bounds *bounds;
    bool has_wrong_options;
};

static bool find_model_dim(const rvg_model *model, const char *name, size_t *dim)
{
    for (*dim = 0; *dim < rvg_model_dim_count(model); ++*dim)
        if (strcmp(rvg_model_dim_name(model, *dim), name) == 0)
            return true;
    return false;
}

/* Only a graph tells the names of the computed dimensions. */
static rvg_status check_dim_name(const struct import *import, const char *name)
{
    const rvg_dims *dims = rvg_graph_dims(import->session->graph);
    struct spelling spelling = {name};
    const rvg_dim_info *computed;
    size_t dim;

    if (find_model_dim(import->model, name, &dim))
        return RVG_OK;
    for (dim = 0; dim < rvg_model_dim_count(import->model); dim++)
        spelling_offer(&spelling, rvg_model_dim_name(import->model, dim));
    for (size_t i = 0; (computed = rvg_dims_get_computed(dims, i)); i++) {
        if (strcmp(computed->name, name) == 0)
            return RVG_OK;
        spelling_offer(&spelling, computed->name);
    }
    return spelling_fail(&spelling, "dimension");
}

static rvg_status read_bounds(struct import *import)
{
    const struct options *options = import->session->options;
    size_t dim;

    RVG_TRY(NEW(&import->arena, import->bounds, rvg_model_dim_count(import->model)));
    FOR_EACH_SETTING (given, options, OPTION_DIM) {
        const struct setting *range = find_dim(options, DIM_RANGE, given->name);

        if (!find_model_dim(import->model, given->name, &dim)) {
            RVG_TRY(rvg_model_bound_computed(import->model, given->name, range ? range->low : 0,
                                             (range ? range : given)->high));
            continue;
        }
        range = range ? range : given;
        import->bounds[dim] = (rvg_bounds){RVG_BOUNDS_GIVEN, range->low, range->high};
    }
    return RVG_OK;
}

/* Null unless the axis has a named dimension, and no size yet. */
static const char *unsized_dim(const struct import *import, size_t input, int axis)
{
    if (import->ports[input].desc.dims[axis] != RVG_UNKNOWN)
        return NULL;
    return rvg_model_dim_name(import->model, rvg_model_input_dim(import->model, input, axis));
}

static void apply_named_sizes(const struct import *import, size_t input)
{
    rvg_tensor_desc *desc = &import->ports[input].desc;

    for (int axis = 0; axis < desc->rank; axis++) {
        const char *name = unsized_dim(import, input, axis);
        const struct setting *size =
            name ? find_dim(import->session->options, DIM_VALUE, name) : NULL;

        if (size)
            desc->dims[axis] = size->low;
    }
}

/* Gives an input whose values decide shapes those of its --input. */
static rvg_status read_values(struct import *import, const char *name, rvg_tensor *input)
{
    const struct setting *file = find_setting(import->session->options, OPTION_INPUT, name);
    struct array values = {format_of_dtype(input->desc.dtype), input->desc};

    if (!file)
        return RVG_OK;
    set_dense_strides(&values.desc, false);
    values.data = input->data = arena_allocate(&import->arena, array_bytes(&values) + 1, 1);
    RVG_TRY(ALLOCATED(values.data));
    RVG_TRY_AT(array_copy(file_of(import->session, file), &values), "%s, for input '%s'",
               file->value, name);
    return RVG_OK;
}

static rvg_status read_inputs(struct import *import)
{
    const rvg_model *model = import->model;

    RVG_TRY(NEW(&import->arena, import->ports, import->input_count));
    RVG_TRY(NEW(&import->arena, import->inputs, import->input_count));
    for (size_t i = 0; i < import->input_count; i++)
        import->ports[i] =
            (rvg_port){rvg_model_input_name(model, i), i, *rvg_model_input_desc(model, i)};
    RVG_TRY(narrow_inputs(import->session, NULL, import->ports, import->input_count));
    for (size_t i = 0; i < import->input_count; i++) {
        apply_named_sizes(import, i);
        import->inputs[i].desc = import->ports[i].desc;
        if (rvg_model_input_decides_shapes(model, i))
            RVG_TRY(read_values(import, import->ports[i].name, &import->inputs[i]));
    }
    return RVG_OK;
}

/* Refuses the first input whose shape is not whole. Named dimensions may be excused. */
static rvg_status check_shapes_are_whole(const struct import *import, bool excuses_named)
{
    for (size_t i = 0; i < import->input_count; i++) {
        const rvg_port *input = &import->ports[i];

        if (input->desc.rank == RVG_UNKNOWN)
            return ask_for_input(import->session, NULL, input, NULL);
        for (int axis = 0; axis < input->desc.rank && !excuses_named; axis++)
            if (unsized_dim(import, i, axis))
                return ask_for_input(import->session, NULL, input, unsized_dim(import, i, axis));
    }
    return RVG_OK;
}

/* Follows the message with what the user can do about a shape that is not whole. */
static rvg_status advise(struct import *import, rvg_status status)
{
    const char *cause = arena_printf(&import->arena, "%s", rvg_last_error());

    RVG_TRY(ALLOCATED(cause));
    if (check_shapes_are_whole(import, false) != RVG_OK)
        rvg_set_error("%s (%s)", cause, rvg_last_error());
    return status;
}

/* Without `bounds`, a dimension that has no size stays unknown. */
static rvg_status try_graph(struct import *import, const rvg_bounds *bounds)
{
    struct session *session = import->session;

    rvg_graph_destroy(session->graph);
    session->graph = NULL;
    RVG_TRY(bounds
                ? rvg_model_graph_for_bounds(import->model, import->inputs, bounds, &session->graph)
                : rvg_model_graph_for_values(import->model, import->inputs, &session->graph));
    import->has_wrong_options = true;
    FOR_EACH_SETTING (given, session->options, OPTION_DIM)
        RVG_TRY_AT(check_dim_name(import, given->name), "--dim");
    FOR_EACH_SETTING (state, session->options, OPTION_STATE)
        RVG_TRY_AT(rvg_graph_add_named_states(session->graph, state->name, state->value),
                   "--state");
    import->has_wrong_options = false;
    return import->use(session, import->user);
}

static bool may_try_again(const struct import *import, rvg_status status)
{
    return (status == RVG_UNSUPPORTED || status == RVG_INVALID) && !import->has_wrong_options;
}

/* If this fails too, the earlier refusal tells more. */
static rvg_status try_unknown_sizes(struct import *import, rvg_status refusal)
{
    const char *cause = arena_printf(&import->arena, "%s", rvg_last_error());

    RVG_TRY(ALLOCATED(cause));
    if (check_shapes_are_whole(import, false) != RVG_OK && try_graph(import, NULL) == RVG_OK)
        return RVG_OK;
    return RVG_FAIL(refusal, "%s", cause);
}

static rvg_status try_graphs(struct import *import, enum unsized unsized)
{
    rvg_status status = try_graph(import, import->bounds);
    const char *why_not_open = status ? arena_printf(&import->arena, "%s", rvg_last_error()) : "";

    RVG_TRY(ALLOCATED(why_not_open));
    while (may_try_again(import, status) &&
           rvg_model_narrow_bounds(import->model, import->inputs, import->bounds))
        status = try_graph(import, import->bounds);
    if (may_try_again(import, status) && unsized == UNSIZED_MAY_BE_UNKNOWN)
        status = try_unknown_sizes(import, status);
    if (status == RVG_OK && *why_not_open)
        print_note(import->session->notes, "not every dimension can be open: ", why_not_open);
    return may_try_again(import, status) ? advise(import, status) : status;
}

static const char *with_range(struct import *import, const char *text, const rvg_dim_info *dim)
{
    return arena_printf(&import->arena, "%s --dim %s=%" PRId64 "..%" PRId64, text, dim->name,
                        dim->low, dim->high);
}

/* Tells the bounds that the user did not choose, in the form of the option that would. */
static rvg_status note_default_bounds(struct import *import)
{
    const rvg_dims *dims = rvg_graph_dims(import->session->graph);
    const char *text = "";
    const rvg_dim_info *open;
    size_t dim;

    for (size_t i = 0; (open = rvg_dims_get(dims, i)); i++)
        if (find_model_dim(import->model, open->name, &dim) &&
            import->bounds[dim].origin != RVG_BOUNDS_GIVEN)
            RVG_TRY(ALLOCATED(text = with_range(import, text, open)));
    for (size_t i = 0; (open = rvg_dims_get_computed(dims, i)); i++)
        if (open->high == RVG_USUAL_COMPUTED_BOUND &&
            !find_setting(import->session->options, OPTION_DIM, open->name))
            RVG_TRY(ALLOCATED(text = with_range(import, text, open)));
    for (dim = 0; dim < rvg_model_dim_count(import->model); dim++) {
        const rvg_bounds *bounds = &import->bounds[dim];

        if (bounds->origin == RVG_BOUNDS_DEFAULT && bounds->low == bounds->high)
            RVG_TRY(ALLOCATED(text = arena_printf(&import->arena, "%s --dim %s=%" PRId64, text,
                                                  rvg_model_dim_name(import->model, dim),
                                                  bounds->low)));
    }
    if (*text)
        print_note(import->session->notes, "compiled with the defaults", text);
    return RVG_OK;
}

static rvg_status import_and_use(struct import *import, enum unsized unsized)
{
    bool excuses_named =
        unsized != UNSIZED_IS_REFUSED || has_setting(import->session->options, OPTION_DIM);

    RVG_TRY(read_bounds(import));
    RVG_TRY(read_inputs(import));
    rvg_status status = check_shapes_are_whole(import, excuses_named);

    if (status != RVG_OK)
        return unsized == UNSIZED_MAY_BE_UNKNOWN ? try_graph(import, NULL) : status;
    if (unsized != UNSIZED_IS_REFUSED)
        RVG_TRY(rvg_model_default_bounds(import->model, import->inputs, import->bounds));
    RVG_TRY(try_graphs(import, unsized));
    return unsized == UNSIZED_IS_OPEN ? note_default_bounds(import) : RVG_OK;
}

rvg_status session_use_model(struct session *session, rvg_model *model, enum unsized unsized,
                             graph_use *use, void *user)
{
    struct import import = {session, model, use, user, .input_count = rvg_model_input_count(model)};
    rvg_status status = import_and_use(&import, unsized);

    arena_free(&import.arena);
    return status;
}

/* An input that has a default becomes a port if an option gives its values or its shape. */
static rvg_status override_defaults(const struct options *options, struct arena *arena,
                                    rvg_model *declared, rvg_model **model)
{
    VEC(const char *) names = {0};

    FOR_EACH_SETTING (file, options, OPTION_INPUT)
        RVG_TRY(PUSH(arena, names, file->name));
    FOR_EACH_SETTING (shape, options, OPTION_SHAPE)
        RVG_TRY(PUSH(arena, names, shape->name));
    return rvg_model_override_defaults(declared, names.items, names.count, model);
}

rvg_status session_open_model(const struct session *session, rvg_model **model)
{
    struct arena arena = {0};
    rvg_model *declared;

    RVG_TRY(rvg_model_open(NULL, session->options->operand, &declared));
    rvg_status status = override_defaults(session->options, &arena, declared, model);

    rvg_model_close(declared);
    arena_free(&arena);
    RVG_TRY(status);
    return check_outputs_spare_data(session->options, *model);
}

rvg_status session_import(struct session *session, enum unsized unsized, graph_use *use)
{
    rvg_model *model = NULL;
    rvg_status status = session_open_model(session, &model);

    if (status == RVG_OK)
        status = session_use_model(session, model, unsized, use, NULL);
    if (status == RVG_OK && rvg_dims_get_computed(rvg_graph_dims(session->graph), 0))
        session->model = model;
    else
        rvg_model_close(model);
    return status;
}
