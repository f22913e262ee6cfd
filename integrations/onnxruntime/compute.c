/* One run of a fused node. */
#include "onnxruntime/group.h"

static _Thread_local const OrtKernelContext *computing;

void run_on_session_threads(void *user, void (*task)(void *argument, size_t index), void *argument,
                            size_t count)
{
    (void)user;
    if (computing && ORT(KernelContext_ParallelFor, computing, task, count, 0, argument) == RVG_OK)
        return;
    for (size_t i = 0; i < count; i++)
        task(argument, i);
}

rvg_status output_memory(const struct group *group, OrtKernelContext *kernel, size_t output,
                         const rvg_tensor_desc *desc, struct arena *arena, void **memory)
{
    size_t place = group->outputs[output].place;
    OrtValue *value;

    if (place == UNBOUND)
        return ALLOCATED(*memory = arena_allocate(arena, rvg_desc_bytes(desc), 1));
    ORT_TRY(KernelContext_GetOutput, kernel, place, desc->dims, desc->rank, &value);
    return ORT(GetTensorMutableData, value, memory);
}

static rvg_status execute(const struct group *group, OrtKernelContext *kernel, struct arena *arena,
                          const rvg_program *program, const rvg_tensor *inputs)
{
    const rvg_program_info *info = rvg_program_query(program);
    const void **sources;
    void **outputs;

    if (info->input_count != group->input_count || info->output_count != group->output_count)
        return RVG_FAIL(RVG_INVALID, "%s: its ports are not those of its node", group->name);
    RVG_TRY(NEW(arena, sources, info->input_count));
    RVG_TRY(NEW(arena, outputs, info->output_count));
    for (size_t i = 0; i < info->input_count; i++) {
        if (!same_type_and_shape(&inputs[i].desc, &info->inputs[i].desc))
            return RVG_FAIL(RVG_INVALID, "'%s' is %s, but was compiled as %s", info->inputs[i].name,
                            rvg_desc_format(&inputs[i].desc).text,
                            rvg_desc_format(&info->inputs[i].desc).text);
        sources[i] = inputs[i].data;
    }
    for (size_t i = 0; i < info->output_count; i++)
        RVG_TRY(output_memory(group, kernel, i, &info->outputs[i].desc, arena, &outputs[i]));
    computing = kernel;
    rvg_status status = rvg_program_execute(program, sources, outputs, NULL);

    computing = NULL;
    return status;
}

static rvg_status compute_in(struct group *group, OrtKernelContext *kernel, struct arena *arena)
{
    struct variant *variant;
    rvg_tensor *inputs;

    RVG_TRY(NEW(arena, inputs, group->input_count));
    for (size_t i = 0; i < group->input_count; i++) {
        struct tensor_type type;
        const OrtValue *value;
        const void *data;

        ORT_TRY(KernelContext_GetInput, kernel, group->inputs[i].place, &value);
        RVG_TRY(read_tensor(value, &type, &data));
        inputs[i] = (rvg_tensor){type.desc, (void *)data};
    }
    if (group->loaded)
        return execute(group, kernel, arena, group->loaded, inputs);
    RVG_TRY(settle_source(group, kernel));
    RVG_TRY(variant_take(group, group->settled, inputs, &variant));
    rvg_status status = variant->program ? execute(group, kernel, arena, variant->program, inputs)
                                         : fall_back(group, kernel, arena);

    variant_release(variant);
    return status;
}

rvg_status group_compute(struct group *group, OrtKernelContext *kernel)
{
    struct arena arena = {0};
    rvg_status status = compute_in(group, kernel, &arena);

    arena_free(&arena);
    return status;
}
