/* One run of a fused node. */
#include <string.h>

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

/* The fused node's, or else the arena's. */
static rvg_status output_memory(const struct group *group, OrtKernelContext *kernel, size_t output,
                                const rvg_tensor_desc *desc, struct arena *arena, void **memory)
{
    size_t place = group->outputs[output].place;
    OrtValue *value;

    if (place == UNBOUND)
        return ALLOCATED(*memory = arena_allocate(arena, rvg_desc_bytes(desc), 1));
    ORT_TRY(KernelContext_GetOutput, kernel, place, desc->dims, desc->rank, &value);
    return ORT(GetTensorMutableData, value, memory);
}

rvg_status copy_to_output(const struct group *group, OrtKernelContext *kernel, size_t output,
                          const rvg_tensor_desc *desc, const void *data)
{
    void *memory;

    if (group->outputs[output].place == UNBOUND)
        return RVG_OK;
    RVG_TRY(output_memory(group, kernel, output, desc, NULL, &memory));
    if (rvg_desc_bytes(desc))
        memcpy(memory, data, rvg_desc_bytes(desc));
    return RVG_OK;
}

struct run {
    struct group *group;
    OrtKernelContext *kernel;
    struct arena arena;
    struct occasion occasion;
    struct variant *variant;
    void **outputs;
    rvg_outcome outcome; /* it has outputs only if the program computes dimensions */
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

/* ONNX Runtime gives memory only for a shape, so such an output is computed apart and copied. */
static bool has_computed_shape(const rvg_program_info *info, size_t output)
{
    const rvg_tensor_desc *desc = &info->outputs[output].desc;
    bool is_computed = false;

    for (int axis = 0; axis < desc->rank; axis++)
        is_computed |= rvg_dims_is_computed(info->dims, desc->dims[axis]);
    return is_computed;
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
        if (has_computed_shape(info, i)) {
            RVG_TRY(ALLOCATED(run->outputs[i] =
                                  arena_allocate(&run->arena, rvg_desc_bytes(&descs[i]), 1)));
            continue;
        }
        RVG_TRY(output_memory(group, run->kernel, i, &descs[i], &run->arena, &run->outputs[i]));
        RVG_TRY(note_sharing(run, i, &descs[i]));
    }
    run->outcome.outputs = rvg_dims_get_computed(info->dims, 0) ? descs : NULL;
    return RVG_OK;
}

static rvg_status deliver_computed_outputs(struct run *run, const rvg_program_info *info)
{
    for (size_t i = 0; i < info->output_count; i++)
        if (has_computed_shape(info, i))
            RVG_TRY(copy_to_output(run->group, run->kernel, i, &run->outcome.outputs[i],
                                   run->outputs[i]));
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
    rvg_status status = rvg_program_execute_for_shapes(program, extents, run->occasion.data,
                                                       run->outputs, NULL, NULL, &run->outcome);

    computing = NULL;
    RVG_TRY(status);
    return run->outcome.outputs ? deliver_computed_outputs(run, rvg_program_query(program))
                                : RVG_OK;
}

static rvg_status take_variant(struct run *run, enum states_wanted wanted)
{
    struct variant *variant;

    RVG_TRY(variant_take(run->group, run->group->settled, &run->occasion, wanted, &variant));
    variant_release(run->variant);
    run->variant = variant;
    return RVG_OK;
}

static bool makes_room(const struct run *run)
{
    const rvg_outcome *outcome = &run->outcome;

    return outcome->passed &&
           rvg_model_widen_computed(run->group->settled->model, outcome->passed->name,
                                    outcome->needed) == RVG_OK;
}

static rvg_status run_variant(struct run *run)
{
    run->outcome = (rvg_outcome){0};
    run->shared.count = run->occasion.states.count = 0;
    RVG_TRY(take_variant(run, ANY_STATES));
    if (run->variant->program) {
        RVG_TRY(find_outputs(run, run->variant->program));
        if (!same_pairs(run->variant->occasion.states, run->occasion.states))
            RVG_TRY(take_variant(run, THESE_STATES));
    }
    return run->variant->program ? execute(run, run->variant->program)
                                 : fall_back(run->group, run->kernel, &run->arena);
}

/* A program may refuse a computed size that the model allows, as a 1 that would be broadcast. */
static rvg_status compute(struct run *run)
{
    struct group *group = run->group;
    rvg_status status;

    RVG_TRY(read_inputs(run));
    if (group->loaded) {
        RVG_TRY(find_outputs(run, group->loaded));
        return execute(run, group->loaded);
    }
    RVG_TRY(settle_source(group, run->kernel));
    while ((status = run_variant(run)) != RVG_OK && makes_room(run))
        variants_forget(group);
    return status == RVG_INVALID && run->outcome.outputs && !run->shared.count
               ? fall_back(group, run->kernel, &run->arena)
               : status;
}

rvg_status group_compute(struct group *group, OrtKernelContext *kernel)
{
    struct run run = {group, kernel};
    rvg_status status = compute(&run);

    variant_release(run.variant);
    arena_free(&run.arena);
    return status;
}
