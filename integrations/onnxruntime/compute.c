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

static rvg_status output_memory(const struct group *group, OrtKernelContext *kernel, size_t output,
                                const rvg_tensor_desc *desc, void **memory)
{
    OrtValue *value;

    ORT_TRY(KernelContext_GetOutput, kernel, group->outputs[output].place, desc->dims, desc->rank,
            &value);
    return ORT(GetTensorMutableData, value, memory);
}

rvg_status copy_to_output(const struct group *group, OrtKernelContext *kernel, size_t output,
                          const rvg_tensor_desc *desc, const void *data)
{
    void *memory;

    if (group->outputs[output].place == UNBOUND)
        return RVG_OK;
    RVG_TRY(output_memory(group, kernel, output, desc, &memory));
    if (rvg_desc_bytes(desc))
        memcpy(memory, data, rvg_desc_bytes(desc));
    return RVG_OK;
}

/* A program writes straight into ONNX Runtime's memory where it can. Any other output is computed
 * apart, and copied when all has gone well. */
struct output {
    void *memory; /* ONNX Runtime's; null if it has none yet, or the program cannot write there */
    bool is_on_input; /* so the program can write there only if it has the two as a state */
};

struct run {
    struct group *group;
    OrtKernelContext *kernel;
    struct arena arena;
    struct occasion occasion;
    size_t *input_bytes;
    struct variant *variant;
    int64_t extents[RVG_MAX_NAMED_DIMS];
    struct output *outputs;
    rvg_outcome outcome;
};

static rvg_status read_inputs(struct run *run)
{
    RVG_TRY(occasion_create(&run->arena, run->group, NULL, &run->occasion));
    RVG_TRY(NEW(&run->arena, run->input_bytes, run->group->input_count));
    for (size_t i = 0; i < run->group->input_count; i++) {
        struct tensor_type type;
        const OrtValue *value;
        const void *data;

        ORT_TRY(KernelContext_GetInput, run->kernel, run->group->inputs[i].place, &value);
        RVG_TRY(read_tensor(value, &type, &data));
        run->input_bytes[i] = rvg_desc_bytes(&type.desc);
        if (!is_aligned(data, type.desc.dtype))
            RVG_TRY(ALLOCATED(data = arena_copy(&run->arena, data, run->input_bytes[i], 1)));
        run->occasion.inputs[i] = (rvg_tensor){type.desc, (void *)data};
        run->occasion.descs[i] = type.desc;
        run->occasion.data[i] = data;
    }
    return RVG_OK;
}

/* Gives how many inputs lie in this memory, wholly or in part, and the last of them. */
static size_t count_inputs_in(const struct run *run, const void *memory, size_t bytes, size_t *last)
{
    size_t count = 0;

    for (size_t i = 0; bytes && i < run->group->input_count; i++) {
        uintptr_t input = (uintptr_t)run->occasion.data[i], start = (uintptr_t)memory;

        if (run->input_bytes[i] && input < start + bytes && start < input + run->input_bytes[i]) {
            *last = i;
            count++;
        }
    }
    return count;
}

/* ONNX Runtime's tensors are dense, so only two of one shape can be a state. A program that
 * computes dimensions has none, since it may have to start again. */
static rvg_status find_memory(struct run *run, const rvg_program_info *info, size_t index)
{
    const rvg_tensor_desc *desc = &run->outcome.outputs[index];
    size_t input = 0;
    void *memory;

    RVG_TRY(output_memory(run->group, run->kernel, index, desc, &memory));
    size_t sharers = count_inputs_in(run, memory, rvg_desc_bytes(desc), &input);
    bool may_be_state = sharers == 1 && run->occasion.data[input] == memory &&
                        same_type_and_shape(&run->occasion.descs[input], desc) &&
                        !rvg_dims_get_computed(info->dims, 0);

    if (is_aligned(memory, desc->dtype))
        run->outputs[index] = (struct output){memory, sharers > 0};
    return may_be_state ? PUSH(&run->arena, run->occasion.states, (rvg_in_place_pair){input, index})
                        : RVG_OK;
}

/* ONNX Runtime gives memory only for a shape that is known. */
static bool has_computed_shape(const rvg_program_info *info, size_t output)
{
    const rvg_tensor_desc *desc = &info->outputs[output].desc;
    bool is_computed = false;

    for (int axis = 0; axis < desc->rank; axis++)
        is_computed |= rvg_dims_is_computed(info->dims, desc->dims[axis]);
    return is_computed;
}

/* Also lists in the occasion the ports that could be states. */
static rvg_status find_outputs(struct run *run, const rvg_program *program)
{
    const rvg_program_info *info = rvg_program_query(program);
    const struct group *group = run->group;

    if (info->input_count != group->input_count || info->output_count != group->output_count)
        return RVG_FAIL(RVG_INVALID, "%s: its ports are not those of its node", group->name);
    run->occasion.states.count = 0;
    RVG_TRY(NEW(&run->arena, run->outcome.outputs, info->output_count));
    RVG_TRY(NEW(&run->arena, run->outputs, info->output_count));
    RVG_TRY(
        rvg_program_read_extents(program, run->occasion.descs, run->occasion.data, run->extents));
    RVG_TRY(rvg_program_port_descs(program, run->extents, NULL, run->outcome.outputs));
    for (size_t i = 0; i < info->output_count; i++)
        if (group->outputs[i].place != UNBOUND && !has_computed_shape(info, i))
            RVG_TRY(find_memory(run, info, i));
    return RVG_OK;
}

static rvg_status choose_destinations(struct run *run, const rvg_program_info *info,
                                      void **destinations)
{
    for (size_t i = 0; i < info->state_count; i++)
        run->outputs[info->states[i].output].is_on_input = false;
    for (size_t i = 0; i < info->output_count; i++) {
        size_t bytes = rvg_desc_bytes(&run->outcome.outputs[i]);

        destinations[i] = run->outputs[i].memory;
        if (!destinations[i] || run->outputs[i].is_on_input)
            RVG_TRY(ALLOCATED(destinations[i] = arena_allocate(&run->arena, bytes, 1)));
    }
    return RVG_OK;
}

static rvg_status execute(struct run *run, const rvg_program *program)
{
    const rvg_program_info *info = rvg_program_query(program);
    void **destinations;

    RVG_TRY(NEW(&run->arena, destinations, info->output_count));
    RVG_TRY(choose_destinations(run, info, destinations));
    computing = run->kernel;
    rvg_status status = rvg_program_execute_for_shapes(program, run->extents, run->occasion.data,
                                                       destinations, NULL, NULL, &run->outcome);

    computing = NULL;
    RVG_TRY(status);
    for (size_t i = 0; i < info->output_count; i++)
        if (destinations[i] != run->outputs[i].memory)
            RVG_TRY(copy_to_output(run->group, run->kernel, i, &run->outcome.outputs[i],
                                   destinations[i]));
    return RVG_OK;
}

static rvg_status take_variant(struct run *run, enum states_wanted wanted)
{
    struct variant *variant;

    RVG_TRY(variant_take(run->group, run->group->settled, &run->occasion, wanted, &variant));
    variant_release(run->variant);
    run->variant = variant;
    return variant->program ? find_outputs(run, variant->program) : RVG_OK;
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
    RVG_TRY(take_variant(run, ANY_STATES));
    if (run->variant->program && !same_pairs(run->variant->occasion.states, run->occasion.states))
        RVG_TRY(take_variant(run, THESE_STATES));
    return run->variant->program ? execute(run, run->variant->program)
                                 : fall_back(run->group, run->kernel, &run->arena);
}

/* A program may refuse a computed size that the model allows, as a 1 that would be broadcast. And
 * it may meet a bad index in a branch that is not taken. Without states, the inputs are intact. */
static bool may_run_in_onnx_runtime(const struct variant *variant)
{
    const rvg_program_info *info = variant ? rvg_program_query(variant->program) : NULL;
    bool has_control_flow = false;

    if (!info || info->state_count)
        return false;
    for (size_t i = 0; i < info->step_count; i++)
        has_control_flow |= info->steps[i].scan.step_count > 0;
    return has_control_flow || rvg_dims_get_computed(info->dims, 0);
}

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
    return status == RVG_INVALID && may_run_in_onnx_runtime(run->variant)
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
