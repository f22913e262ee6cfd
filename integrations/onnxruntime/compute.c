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

struct run {
    struct group *group;
    OrtKernelContext *kernel;
    struct arena arena;
    struct occasion occasion;
    struct variant *variant;
    void **outputs;
    struct pairs shared; /* all ports that share a buffer; the occasion's states are among them */
};

static rvg_status read_inputs(struct run *run)
{
    RVG_TRY(occasion_create(&run->arena, run->group, NULL, &run->occasion));
    for (size_t i = 0; i < run->group->input_count; i++) {
        struct tensor_type type;
        const OrtValue *value;
        const void *data;

        ORT_TRY(KernelContext_GetInput, run->kernel, run->group->inputs[i].place, &value);
        RVG_TRY(read_tensor(value, &type, &data));
        run->occasion.inputs[i] = (rvg_tensor){type.desc, (void *)data};
        run->occasion.descs[i] = type.desc;
        run->occasion.data[i] = data;
    }
    return RVG_OK;
}

/* ONNX Runtime's tensors are dense, so only two of one shape can be a state. */
static rvg_status note_sharing(struct run *run, size_t output, const rvg_tensor_desc *desc)
{
    bool may_be_state = true;

    for (size_t i = 0; i < run->group->input_count; i++) {
        const rvg_tensor *input = &run->occasion.inputs[i];

        if (input->data != run->outputs[output] || !rvg_desc_bytes(desc) ||
            !rvg_desc_bytes(&input->desc))
            continue;
        RVG_TRY(PUSH(&run->arena, run->shared, (rvg_in_place_pair){i, output}));
        if (may_be_state && same_type_and_shape(&input->desc, desc)) {
            RVG_TRY(PUSH(&run->arena, run->occasion.states, (rvg_in_place_pair){i, output}));
            may_be_state = false;
        }
    }
    return RVG_OK;
}

static rvg_status find_outputs(struct run *run, const rvg_program *program)
{
    const rvg_program_info *info = rvg_program_query(program);
    const struct group *group = run->group;
    int64_t extents[RVG_MAX_NAMED_DIMS];
    rvg_tensor_desc *descs;

    if (info->input_count != group->input_count || info->output_count != group->output_count)
        return RVG_FAIL(RVG_INVALID, "%s: its ports are not those of its node", group->name);
    RVG_TRY(NEW(&run->arena, descs, info->output_count));
    RVG_TRY(NEW(&run->arena, run->outputs, info->output_count));
    RVG_TRY(rvg_program_read_extents(program, run->occasion.descs, run->occasion.data, extents));
    RVG_TRY(rvg_program_port_descs(program, extents, NULL, descs));
    for (size_t i = 0; i < info->output_count; i++) {
        RVG_TRY(output_memory(group, run->kernel, i, &descs[i], &run->arena, &run->outputs[i]));
        RVG_TRY(note_sharing(run, i, &descs[i]));
    }
    return RVG_OK;
}

static bool is_state(const rvg_program_info *info, size_t input)
{
    for (size_t i = 0; i < info->state_count; i++)
        if (info->states[i].input == input)
            return true;
    return false;
}

/* An input that an output would overwrite, and that is no state, is read from a copy. */
static rvg_status copy_shared_inputs(struct run *run, const rvg_program *program)
{
    FOR_EACH (const rvg_in_place_pair, pair, run->shared) {
        const rvg_tensor *input = &run->occasion.inputs[pair->input];

        if (!is_state(rvg_program_query(program), pair->input))
            RVG_TRY(ALLOCATED(run->occasion.data[pair->input] = arena_copy(
                                  &run->arena, input->data, rvg_desc_bytes(&input->desc), 1)));
    }
    return RVG_OK;
}

static rvg_status execute(struct run *run, const rvg_program *program)
{
    int64_t extents[RVG_MAX_NAMED_DIMS];

    RVG_TRY(copy_shared_inputs(run, program));
    RVG_TRY(rvg_program_read_extents(program, run->occasion.descs, run->occasion.data, extents));
    computing = run->kernel;
    rvg_status status =
        rvg_program_execute_at(program, extents, run->occasion.data, run->outputs, NULL, NULL);

    computing = NULL;
    return status;
}

static rvg_status take_variant(struct run *run, enum states_wanted wanted)
{
    struct variant *variant;

    RVG_TRY(variant_take(run->group, run->group->settled, &run->occasion, wanted, &variant));
    variant_release(run->variant);
    run->variant = variant;
    return RVG_OK;
}

static rvg_status compute(struct run *run)
{
    struct group *group = run->group;

    RVG_TRY(read_inputs(run));
    if (group->loaded) {
        RVG_TRY(find_outputs(run, group->loaded));
        return execute(run, group->loaded);
    }
    RVG_TRY(settle_source(group, run->kernel));
    RVG_TRY(take_variant(run, ANY_STATES));
    if (run->variant->program) {
        RVG_TRY(find_outputs(run, run->variant->program));
        if (!same_pairs(run->variant->occasion.states, run->occasion.states))
            RVG_TRY(take_variant(run, THESE_STATES));
    }
    return run->variant->program ? execute(run, run->variant->program)
                                 : fall_back(group, run->kernel, &run->arena);
}

rvg_status group_compute(struct group *group, OrtKernelContext *kernel)
{
    struct run run = {group, kernel};
    rvg_status status = compute(&run);

    variant_release(run.variant);
    arena_free(&run.arena);
    return status;
}
