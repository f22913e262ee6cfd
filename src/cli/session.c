#include "session.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "npy.h"
#include "overwrite.h"

void *allocate_array(size_t count, size_t size)
{
    void *memory = calloc(count + 1, size);

    if (!memory)
        rvg_set_error("out of memory");
    return memory;
}

static struct array *file_of(const struct session *session, const struct setting *input)
{
    return &session->files[input - session->options->settings];
}

static rvg_status read_file(const char *path, struct array *array)
{
    FILE *file = fopen(path, "rb");

    if (!file)
        return RVG_FAIL(RVG_SYSTEM_ERROR, "%s", strerror(errno));
    rvg_status status = npy_read(file, array);

    fclose(file);
    return status;
}

static rvg_status begin(struct session *session)
{
    const struct options *options = session->options;

    RVG_TRY(check_outputs(options));
    RVG_TRY(rvg_context_create(&options->context, &session->context));
    if (options->cache)
        RVG_TRY(rvg_context_use_cache_folder(session->context, options->cache, 0));
    FOR_EACH_SETTING (file, options, OPTION_PATTERNS)
        RVG_TRY(rvg_context_add_patterns(session->context, file->value));
    FOR_EACH_SETTING (rule, options, OPTION_DISABLE_RULE)
        RVG_TRY(rvg_context_enable_rule(session->context, rule->value, false));
    RVG_TRY(ALLOCATE(session->files, options->setting_count));
    FOR_EACH_SETTING (input, options, OPTION_INPUT)
        RVG_TRY_AT(read_file(input->value, file_of(session, input)), "%s", input->value);
    return RVG_OK;
}

static void free_arrays(struct array *arrays, size_t count)
{
    for (size_t i = 0; arrays && i < count; i++)
        array_free(&arrays[i]);
    free(arrays);
}

rvg_status with_session(const struct options *options, rvg_status (*work)(struct session *session))
{
    struct session session = {options};
    rvg_status status = begin(&session);

    if (status == RVG_OK)
        status = work(&session);
    if (session.info)
        free_arrays(session.ports, session.info->input_count + session.info->output_count);
    free_arrays(session.files, options->setting_count);
    free(session.pointers);
    rvg_program_destroy(session.program);
    rvg_archive_close(session.archive);
    rvg_graph_destroy(session.graph);
    rvg_context_release(session.context);
    return status;
}

rvg_status find_port(const rvg_port *ports, size_t count, const char *side, const char *name,
                     size_t *index)
{
    enum { LISTED = 20 };

    for (*index = 0; *index < count; (*index)++)
        if (strcmp(ports[*index].name, name) == 0)
            return RVG_OK;
    rvg_set_error("the model has no %s '%s'; it has%s", side, name, count ? "" : " none");
    for (size_t i = 0; i < count && i < LISTED; i++)
        rvg_set_error("%s%s '%s'", rvg_last_error(), i ? "," : "", ports[i].name);
    return RVG_FAIL(RVG_INVALID, "%s%s", rvg_last_error(), count > LISTED ? ", ..." : "");
}

static rvg_status narrow_shape(rvg_port *input, const rvg_tensor_desc *shape, const char *source)
{
    rvg_tensor_desc *desc = &input->desc, given = *shape;
    bool fits = desc->rank == RVG_UNKNOWN || desc->rank == given.rank;

    for (int axis = 0; fits && axis < desc->rank; axis++)
        fits = desc->dims[axis] == RVG_UNKNOWN || desc->dims[axis] == given.dims[axis];
    given.dtype = desc->dtype;
    given.layout = RVG_LAYOUT_DENSE;
    if (!fits)
        return RVG_FAIL(RVG_INVALID, "input '%s' is %s, but %s has the shape %s", input->name,
                        rvg_desc_format(desc).text, source,
                        strchr(rvg_desc_format(&given).text, '['));
    if (rvg_desc_elements(desc) == RVG_UNKNOWN)
        *desc = given;
    return RVG_OK;
}

/* Settles unknown dimensions by --shape and --input, and holds those to the known ones. */
static rvg_status narrow_inputs(const struct session *session, rvg_port *inputs, size_t count)
{
    size_t i;

    FOR_EACH_SETTING (shape, session->options, OPTION_SHAPE) {
        RVG_TRY(find_port(inputs, count, "input", shape->name, &i));
        RVG_TRY(narrow_shape(&inputs[i], &shape->shape, "--shape"));
    }
    FOR_EACH_SETTING (file, session->options, OPTION_INPUT) {
        RVG_TRY(find_port(inputs, count, "input", file->name, &i));
        RVG_TRY(narrow_shape(&inputs[i], &file_of(session, file)->desc, file->value));
    }
    return RVG_OK;
}

/* A shape that is too large to count is whole, and importing refuses it for its size. */
static bool is_whole(const rvg_tensor_desc *desc)
{
    for (int axis = 0; axis < desc->rank && axis < RVG_MAX_RANK; axis++)
        if (desc->dims[axis] == RVG_UNKNOWN)
            return false;
    return desc->rank != RVG_UNKNOWN;
}

static rvg_status advise(const struct session *session, const rvg_port *input)
{
    if (session->runs_on_files)
        return RVG_FAIL(RVG_INVALID, "input '%s' (%s) has no values; pass --input %s=FILE.npy",
                        input->name, rvg_desc_format(&input->desc).text, input->name);
    return RVG_FAIL(RVG_INVALID, "input '%s' is %s; give its whole shape, as in --shape %s=1x128",
                    input->name, rvg_desc_format(&input->desc).text, input->name);
}

/* Gives an input whose values decide shapes those of its --input, in memory for the caller to free.
 */
static rvg_status read_values(const struct session *session, const char *name, rvg_tensor *input)
{
    const struct setting *file = find_setting(session->options, OPTION_INPUT, name);
    struct array values = {format_of_dtype(input->desc.dtype), input->desc};

    if (!file)
        return RVG_OK;
    set_dense_strides(&values.desc, false);
    RVG_TRY(array_allocate(&values));
    input->data = values.data;
    RVG_TRY_AT(array_copy(file_of(session, file), &values), "%s, for input '%s'", file->value,
               name);
    return RVG_OK;
}

static rvg_status build_graph(struct session *session, const rvg_model *model, bool needs_shapes,
                              rvg_port *inputs, rvg_tensor *tensors)
{
    size_t count = rvg_model_input_count(model);
    const rvg_port *unsettled = NULL;

    for (size_t i = 0; i < count; i++)
        inputs[i] = (rvg_port){rvg_model_input_name(model, i), i, *rvg_model_input_desc(model, i)};
    RVG_TRY(narrow_inputs(session, inputs, count));
    for (size_t i = count; i-- > 0;) {
        tensors[i].desc = inputs[i].desc;
        if (!is_whole(&inputs[i].desc))
            unsettled = &inputs[i];
        if (rvg_model_input_decides_shapes(model, i))
            RVG_TRY(read_values(session, inputs[i].name, &tensors[i]));
    }
    if (unsettled && needs_shapes)
        return advise(session, unsettled);
    rvg_status status = rvg_model_graph_for_values(model, tensors, &session->graph);

    if (status != RVG_OK && unsettled)
        rvg_set_error("%s (input '%s' is %s; --shape gives its whole shape)", rvg_last_error(),
                      unsettled->name, rvg_desc_format(&unsettled->desc).text);
    return status;
}

rvg_status session_build_graph(struct session *session, const rvg_model *model, bool needs_shapes)
{
    rvg_port *inputs = NULL;
    rvg_tensor *tensors = NULL;
    rvg_status status = ALLOCATE(inputs, rvg_model_input_count(model));

    if (status == RVG_OK)
        status = ALLOCATE(tensors, rvg_model_input_count(model));
    if (status == RVG_OK)
        status = build_graph(session, model, needs_shapes, inputs, tensors);
    for (size_t i = 0; tensors && i < rvg_model_input_count(model); i++)
        array_free(&(struct array){.data = tensors[i].data});
    free(tensors);
    free(inputs);
    return status;
}

rvg_status session_open_model(const struct session *session, rvg_model **model)
{
    RVG_TRY(rvg_model_open(NULL, session->options->operand, model));
    return check_outputs_spare_data(session->options, *model);
}

rvg_status session_import(struct session *session, bool needs_shapes)
{
    rvg_model *model = NULL;
    rvg_status status = session_open_model(session, &model);

    if (status == RVG_OK)
        status = session_build_graph(session, model, needs_shapes);
    rvg_model_close(model);
    return status;
}

rvg_status session_compile(struct session *session)
{
    RVG_TRY(is_compiled(session->options->operand) ? session_load(session)
                                                   : session_import(session, true));
    if (!session->program)
        RVG_TRY(rvg_graph_compile(session->context, session->graph, NULL, NULL, &session->program));
    session->info = rvg_program_query(session->program);
    return RVG_OK;
}

rvg_status session_check_inputs(const struct session *session, const rvg_port *ports, size_t count)
{
    rvg_port *inputs;

    RVG_TRY(ALLOCATE(inputs, count));
    for (size_t i = 0; i < count; i++)
        inputs[i] = ports[i];
    rvg_status status = narrow_inputs(session, inputs, count);

    free(inputs);
    return status;
}

static rvg_status fill_input(struct session *session, size_t index)
{
    const rvg_port *port = &session->info->inputs[index];
    const struct setting *file = find_setting(session->options, OPTION_INPUT, port->name);

    if (!file && session->runs_on_files)
        return advise(session, port);
    if (!file) {
        array_make_up(&session->ports[index], index);
        return RVG_OK;
    }
    RVG_TRY_AT(array_copy(file_of(session, file), &session->ports[index]), "%s, for input '%s'",
               file->value, port->name);
    array_free(file_of(session, file));
    return RVG_OK;
}

rvg_status session_bind(struct session *session)
{
    const rvg_program_info *info = session->info;
    size_t count = info->input_count + info->output_count;

    RVG_TRY(session_check_inputs(session, info->inputs, info->input_count));
    RVG_TRY(ALLOCATE(session->ports, count));
    RVG_TRY(ALLOCATE(session->pointers, count));
    for (size_t i = 0; i < count; i++) {
        bool is_input = i < info->input_count;
        const rvg_port *port = is_input ? &info->inputs[i] : &info->outputs[i - info->input_count];

        session->ports[i] = (struct array){format_of_dtype(port->desc.dtype), port->desc};
        RVG_TRY(array_allocate(&session->ports[i]));
        session->pointers[i] = session->ports[i].data;
        if (is_input)
            RVG_TRY(fill_input(session, i));
    }
    return RVG_OK;
}

rvg_status session_execute(const struct session *session, double *step_us)
{
    return rvg_program_profile(session->program, (const void *const *)session->pointers,
                               session->pointers + session->info->input_count, NULL, step_us);
}
