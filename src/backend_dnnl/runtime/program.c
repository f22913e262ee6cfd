/* The caller's handle on an executable, and the questions about it. */
#include <string.h>

#include "backend_dnnl/runtime/frame.h"
#include "backend_dnnl/runtime/match_ports.h"
#include "base/dtype.h"
#include "base/util.h"

static rvg_program_info describe(const struct executable *executable, int threads)
{
    rvg_program_info info = {.inputs = executable->inputs.items,
                             .input_count = executable->inputs.count,
                             .outputs = executable->outputs.items,
                             .output_count = executable->outputs.count,
                             .in_place = executable->in_place.items,
                             .in_place_count = executable->in_place.count,
                             .steps = executable->step_infos.items,
                             .step_count = executable->step_infos.count,
                             .live_bytes = executable->live_bytes,
                             .dims = &executable->dims,
                             .states = executable->states.items,
                             .state_count = executable->states.count};

    FOR_EACH (const struct weights, weights, executable->weights)
        info.weight_bytes += rvg_data_size(weights->data);
    for (size_t i = 0; i < info.step_count; i++) {
        const struct primitive *runner = runner_of(first_step(executable, i));

        if (runner)
            info.tile_bytes = max_of(info.tile_bytes, primitive_scratch_bytes(runner, threads));
    }

    info.scratchpad_bytes = executable->tensor_bytes + executable->frame_bytes + info.tile_bytes;
    return info;
}

static bool has_weights(const struct executable *executable, const rvg_data *data)
{
    FOR_EACH (const struct weights, weights, executable->weights)
        if (rvg_data_bytes(weights->data) == rvg_data_bytes(data))
            return true;
    return false;
}

static rvg_status add_one_row_plan(rvg_program *program)
{
    rvg_program_info *info = &program->info;

    RVG_TRY(program_create(program->context, program->executable->one_row, &program->one_row));
    info->scratchpad_bytes =
        max_of(info->scratchpad_bytes, program->one_row->info.scratchpad_bytes);
    FOR_EACH (const struct weights, weights, program->executable->one_row->weights)
        if (!has_weights(program->executable, weights->data))
            info->weight_bytes += rvg_data_size(weights->data);
    return RVG_OK;
}

rvg_status program_create(rvg_context *context, struct executable *executable,
                          rvg_program **program)
{
    RVG_TRY(ALLOCATED(*program = rvg_allocate(&context->allocator, sizeof **program)));
    **program = (rvg_program){shared_retain(context), shared_retain(executable),
                              target_format(&executable->target),
                              describe(executable, context->workers.count)};
    (*program)->info.target = (*program)->target.text;
    rvg_status status = executable->one_row ? add_one_row_plan(*program) : RVG_OK;

    if (status != RVG_OK) {
        rvg_program_destroy(*program);
        *program = NULL;
    }
    return status;
}

void rvg_program_destroy(rvg_program *program)
{
    if (!program)
        return;
    rvg_context *context = program->context;

    rvg_program_destroy(program->one_row);
    shared_release(program->executable);
    rvg_deallocate(&context->allocator, program);
    rvg_context_release(context);
}

const rvg_program_info *rvg_program_query(const rvg_program *program)
{
    return program ? &program->info : NULL;
}

const rvg_program *rvg_program_plan(const rvg_program *program, const int64_t *extents)
{
    if (!program || !program->one_row || !extents)
        return program;
    for (size_t i = 0; i < program->executable->dims.named.count; i++)
        if (program->executable->row_dims >> i & 1 && extents[i] != 1)
            return program;
    return program->one_row;
}

static bool is_value_of(const char *dim, const rvg_port *input)
{
    size_t length = strlen(input->name);

    return strncmp(dim, input->name, length) == 0 && strcmp(dim + length, RVG_VALUE_SUFFIX) == 0;
}

/* An input of another type or size is left for match_ports to refuse. */
static void read_values(const rvg_program_info *info, const rvg_tensor_desc *descs,
                        const void *const *inputs, struct dim_values *named)
{
    for (size_t i = 0; i < info->input_count; i++) {
        rvg_dtype dtype = info->inputs[i].desc.dtype;
        const rvg_dim_info *dim;

        if (!inputs[i] || (dtype != RVG_S32 && dtype != RVG_S64) ||
            (descs[i].dtype && descs[i].dtype != dtype) || rvg_desc_elements(&descs[i]) != 1)
            continue;
        for (size_t position = 0; (dim = rvg_dims_get(info->dims, position)); position++)
            if (is_value_of(dim->name, &info->inputs[i])) {
                named->known |= UINT64_C(1) << position;
                named->values[position] = dtype_read_index(dtype, inputs[i], 0);
            }
    }
}

rvg_status rvg_program_find_extents(const rvg_program *program, const rvg_tensor_desc *inputs,
                                    int64_t *extents)
{
    return rvg_program_read_extents(program, inputs, NULL, extents);
}

rvg_status rvg_program_read_extents(const rvg_program *program, const rvg_tensor_desc *descs,
                                    const void *const *inputs, int64_t *extents)
{
    if (!program || (!descs && program->info.input_count) ||
        (!extents && executable_is_open(program->executable)))
        return RVG_FAIL(RVG_INVALID, "finding a program's extents: a pointer is null");
    const rvg_dims *dims = program->info.dims;
    struct dim_values named = {0};

    if (inputs)
        read_values(&program->info, descs, inputs, &named);
    RVG_TRY(match_ports(dims, program->info.inputs, program->info.input_count, descs, &named));
    for (size_t i = 0; extents && i < dims->named.count; i++) {
        if (!(named.known >> i & 1))
            return RVG_FAIL(RVG_INVALID, "no input tells dimension '%s'",
                            rvg_dims_get(dims, i)->name);
        extents[i] = named.values[i];
    }
    return rvg_program_port_descs(program, extents, NULL, NULL);
}

rvg_status rvg_program_port_descs(const rvg_program *program, const int64_t *extents,
                                  rvg_tensor_desc *inputs, rvg_tensor_desc *outputs)
{
    int64_t all[MAX_FORMULAS + 1];

    if (!program)
        return RVG_FAIL(RVG_INVALID, "rvg_program_port_descs: the program is null");
    RVG_TRY(evaluate_extents(program->executable, extents, all));
    for (size_t i = 0; inputs && i < program->info.input_count; i++)
        inputs[i] = callers_desc_at(&program->info.inputs[i], all);
    for (size_t i = 0; outputs && i < program->info.output_count; i++)
        outputs[i] = callers_desc_at(&program->info.outputs[i], all);
    return RVG_OK;
}

rvg_status rvg_program_list_code(const rvg_program *program, size_t step, FILE *out)
{
    if (!program || !out || step >= program->info.step_count)
        return RVG_FAIL(RVG_INVALID,
                        "rvg_program_list_code: there is no step %zu, or a pointer is null", step);
    const struct step *first = first_step(program->executable, step);

    for (size_t i = 0; first->primitive && i < step_span(first); i++)
        kernel_set_list(&first[i].primitive->plan.kernels, out);

    return ferror(out) ? RVG_FAIL(RVG_SYSTEM_ERROR, "cannot write the listing") : RVG_OK;
}
