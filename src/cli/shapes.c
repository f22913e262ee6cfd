/* What --shape, --input and --dim say of the inputs' shapes. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/arena.h"
#include "session.h"

static rvg_status check_size(const rvg_dims *dims, int64_t dim, int64_t size, bool *fits)
{
    rvg_dim_info bounds = rvg_dims_query(dims, dim);

    *fits = dim == RVG_UNKNOWN || (size >= bounds.low && size <= bounds.high);
    if (*fits || !rvg_dim_is_open(dim))
        return RVG_OK;
    return RVG_FAIL(RVG_INVALID,
                    "dimension '%s' is %" PRId64 ", outside its bounds of %" PRId64 " to %" PRId64,
                    rvg_dims_format(dims, dim).text, size, bounds.low, bounds.high);
}

static rvg_status narrow_shape(const rvg_dims *dims, rvg_port *input, const rvg_tensor_desc *shape,
                               const char *source)
{
    rvg_tensor_desc *desc = &input->desc, given = *shape;
    bool fits = desc->rank == RVG_UNKNOWN || desc->rank == given.rank;

    for (int axis = 0; fits && axis < desc->rank; axis++)
        RVG_TRY_AT(check_size(dims, desc->dims[axis], given.dims[axis], &fits),
                   "%s, for input '%s'", source, input->name);
    given.dtype = desc->dtype;
    given.layout = RVG_LAYOUT_DENSE;
    if (!fits)
        return RVG_FAIL(RVG_INVALID, "input '%s' is %s, but %s has the shape %s", input->name,
                        rvg_dims_format_desc(dims, desc).text, source,
                        strchr(rvg_desc_format(&given).text, '['));
    if (rvg_desc_elements(desc) == RVG_UNKNOWN)
        *desc = given;
    return RVG_OK;
}

rvg_status narrow_inputs(const struct session *session, const rvg_dims *dims, rvg_port *inputs,
                         size_t count)
{
    size_t i;

    FOR_EACH_SETTING (shape, session->options, OPTION_SHAPE) {
        RVG_TRY(find_port(inputs, count, "input", shape->name, &i));
        RVG_TRY(narrow_shape(dims, &inputs[i], &shape->shape, "--shape"));
    }
    FOR_EACH_SETTING (file, session->options, OPTION_INPUT) {
        RVG_TRY(find_port(inputs, count, "input", file->name, &i));
        RVG_TRY(narrow_shape(dims, &inputs[i], &file_of(session, file)->desc, file->value));
    }
    return RVG_OK;
}

/* Free `*narrowed` in any case. */
static rvg_status narrow_copy(const struct session *session, const rvg_dims *dims,
                              const rvg_port *ports, size_t count, rvg_port **narrowed)
{
    RVG_TRY(ALLOCATE(*narrowed, count));
    for (size_t i = 0; i < count; i++)
        (*narrowed)[i] = ports[i];
    return narrow_inputs(session, dims, *narrowed, count);
}

rvg_status check_inputs(const struct session *session, const rvg_dims *dims, const rvg_port *ports,
                        size_t count)
{
    rvg_port *narrowed;
    rvg_status status = narrow_copy(session, dims, ports, count, &narrowed);

    free(narrowed);
    return status;
}

rvg_status ask_for_input(const struct session *session, const rvg_dims *dims, const rvg_port *input,
                         const char *dim)
{
    rvg_dims_text type = rvg_dims_format_desc(dims, &input->desc);

    if (session->runs_on_files)
        return RVG_FAIL(RVG_INVALID, "input '%s' (%s) has no values; pass --input %s=FILE.npy",
                        input->name, type.text, input->name);
    rvg_set_error("input '%s' is %s; give its whole shape, as in --shape %s=1x128", input->name,
                  type.text, input->name);
    if (dim)
        rvg_set_error("%s, or each dimension, as in --dim %s=1", rvg_last_error(), dim);
    return RVG_INVALID;
}

/* The size that --dim NAME=N gives an axis that is still open, or RVG_UNKNOWN. */
static int64_t size_by_name(const struct session *session, int64_t dim)
{
    const char *name = rvg_dims_query(session->info->dims, dim).name;
    const struct setting *value = name ? find_dim(session->options, DIM_VALUE, name) : NULL;

    return value ? value->low : RVG_UNKNOWN;
}

static bool is_told(const struct session *session, const rvg_tensor_desc *shapes, int64_t dim)
{
    for (size_t i = 0; i < session->info->input_count; i++)
        for (int axis = 0; axis < shapes[i].rank; axis++)
            if (session->info->inputs[i].desc.dims[axis] == dim &&
                shapes[i].dims[axis] != RVG_UNKNOWN)
                return true;
    return false;
}

/* After a failure to find the extents: an input that lacks a size is the likelier cause. */
static rvg_status explain_failure(const struct session *session, const rvg_tensor_desc *shapes)
{
    const rvg_program_info *info = session->info;

    for (const rvg_port *input = info->inputs; input < info->inputs + info->input_count; input++)
        for (int axis = 0; axis < input->desc.rank; axis++) {
            rvg_dim_info dim = rvg_dims_query(info->dims, input->desc.dims[axis]);

            if (dim.name && !is_told(session, shapes, dim.dim))
                return ask_for_input(session, info->dims, input, dim.name);
        }
    return RVG_INVALID;
}

/* The value of an input that is a dimension, from its --input or else from --dim. */
static rvg_status find_value(const struct session *session, struct arena *arena,
                             const rvg_port *input, const void **value)
{
    const struct setting *file = find_setting(session->options, OPTION_INPUT, input->name);
    struct array to = {format_of_dtype(input->desc.dtype), {input->desc.dtype}};
    struct array from = {format_of_dtype(RVG_S64)};
    const char *name;

    RVG_TRY(ALLOCATED(name = arena_printf(arena, "%s" RVG_VALUE_SUFFIX, input->name)));
    const struct setting *size = find_dim(session->options, DIM_VALUE, name);

    if (rvg_desc_elements(&input->desc) != 1 || (!file && !size))
        return RVG_OK;
    from.format = file ? file_of(session, file)->format : from.format;
    from.data = file ? file_of(session, file)->data : (void *)&size->low;
    RVG_TRY(ALLOCATED(*value = to.data = arena_allocate(arena, 1, sizeof(int64_t))));
    RVG_TRY_AT(array_copy(&from, &to), "input '%s'", input->name);
    return RVG_OK;
}

static rvg_status solve(struct session *session, struct arena *arena, const rvg_port *inputs)
{
    rvg_tensor_desc *shapes;
    const void **values;

    RVG_TRY(NEW(arena, shapes, session->info->input_count));
    RVG_TRY(NEW(arena, values, session->info->input_count));
    for (size_t i = 0; i < session->info->input_count; i++) {
        shapes[i] = (rvg_tensor_desc){inputs[i].desc.dtype, inputs[i].desc.rank};
        for (int axis = 0; axis < shapes[i].rank; axis++) {
            int64_t dim = inputs[i].desc.dims[axis];

            shapes[i].dims[axis] = rvg_dim_is_open(dim) ? size_by_name(session, dim) : dim;
        }
        if (rvg_dims_count(session->info->dims))
            RVG_TRY(find_value(session, arena, &inputs[i], &values[i]));
    }
    rvg_status status =
        rvg_program_read_extents(session->program, shapes, values, session->extents);

    return status == RVG_INVALID ? explain_failure(session, shapes) : status;
}

static rvg_status check_named_values(const struct session *session)
{
    const rvg_dim_info *dim;

    for (size_t i = 0; (dim = rvg_dims_get(session->info->dims, i)); i++) {
        int64_t value = size_by_name(session, dim->dim);

        if (value != RVG_UNKNOWN && value != session->extents[i])
            return RVG_FAIL(RVG_INVALID,
                            "--dim gives '%s' the size %" PRId64
                            ", but the inputs give it %" PRId64,
                            dim->name, value, session->extents[i]);
    }
    return RVG_OK;
}

rvg_status session_find_extents(struct session *session)
{
    const rvg_program_info *info = session->info;
    struct arena arena = {0};
    rvg_port *inputs;
    rvg_status status = narrow_copy(session, info->dims, info->inputs, info->input_count, &inputs);

    if (status == RVG_OK)
        status = solve(session, &arena, inputs);
    arena_free(&arena);
    free(inputs);
    RVG_TRY(status);
    session->plan = rvg_program_query(rvg_program_plan(session->program, session->extents));
    return check_named_values(session);
}
