/* The caller's handle on an executable: querying and running it. */
#include <time.h>

#include "backend_dnnl/runtime/executable.h"
#include "base/dtype.h"
#include "base/util.h"

/* `index` counts the steps as callers see them. */
static const struct step *first_step(const struct executable *executable, size_t index)
{
    return &executable->steps.items[executable->first_steps[index]];
}

/* What runs a step, or the loop that begins with it. Null for a step that moves no data. */
static const struct primitive *runner_of(const struct step *step)
{
    return step->loop ? &step->loop->primitive : step->primitive;
}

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
                             .live_bytes = executable->live_bytes};

    FOR_EACH (const struct weights, weights, executable->weights)
        info.weight_bytes += rvg_data_size(weights->data);
    for (size_t i = 0; i < info.step_count; i++) {
        const struct primitive *runner = runner_of(first_step(executable, i));

        if (runner)
            info.tile_bytes = max_of(info.tile_bytes, primitive_scratch_bytes(runner, threads));
    }

    info.scratchpad_bytes = executable->tensor_bytes + info.tile_bytes;
    return info;
}

rvg_status program_create(rvg_context *context, struct executable *executable,
                          rvg_program **program)
{
    RVG_TRY(ALLOCATED(*program = rvg_allocate(&context->allocator, sizeof **program)));
    **program = (rvg_program){shared_retain(context), shared_retain(executable),
                              target_format(&executable->target),
                              describe(executable, context->workers.count)};
    (*program)->info.target = (*program)->target.text;
    return RVG_OK;
}

void rvg_program_destroy(rvg_program *program)
{
    if (!program)
        return;
    rvg_context *context = program->context;

    shared_release(program->executable);
    rvg_deallocate(&context->allocator, program);
    rvg_context_release(context);
}

const rvg_program_info *rvg_program_query(const rvg_program *program)
{
    return program ? &program->info : NULL;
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

/* The memory of one execution. */
struct execution {
    const rvg_program *program;
    const void *const *inputs;
    void *const *outputs;
    char *scratchpad;
};

/* A vector access that is not aligned to its element faults on real cores. */
static rvg_status check_pointers(const char *side, const rvg_port *ports, size_t count,
                                 const void *const *pointers)
{
    for (size_t i = 0; i < count; i++) {
        const rvg_tensor_desc *desc = &ports[i].desc;

        if (!pointers || (!pointers[i] && rvg_desc_bytes(desc)))
            return RVG_FAIL(RVG_INVALID, "%s %zu ('%s') has no memory", side, i, ports[i].name);
        if ((uintptr_t)pointers[i] % max_of(dtype_bytes(desc->dtype), 1))
            return RVG_FAIL(RVG_INVALID, "%s %zu ('%s') is not aligned to its %s elements", side, i,
                            ports[i].name, rvg_dtype_name(desc->dtype));
    }
    return RVG_OK;
}

static bool is_in_place_pair(const rvg_program_info *info, size_t input, size_t output)
{
    for (size_t i = 0; i < info->in_place_count; i++)
        if (info->in_place[i].input == input && info->in_place[i].output == output)
            return true;
    return false;
}

/* Catches the common slip of computing in place where the program does not offer that. Strided
 * ports may interleave, so only equal addresses are refused, and only among the first ports. */
static rvg_status check_aliases(const struct execution *execution)
{
    enum { CHECKED_PORTS = 32 };
    const rvg_program_info *info = &execution->program->info;

    for (size_t output = 0; output < (size_t)min_of(info->output_count, CHECKED_PORTS); output++)
        for (size_t input = 0; input < (size_t)min_of(info->input_count, CHECKED_PORTS); input++)
            if (execution->inputs[input] == execution->outputs[output] &&
                rvg_desc_bytes(&info->inputs[input].desc) &&
                rvg_desc_bytes(&info->outputs[output].desc) &&
                !is_in_place_pair(info, input, output))
                return RVG_FAIL(
                    RVG_INVALID,
                    "input '%s' and output '%s' share memory, but are not an in-place pair",
                    info->inputs[input].name, info->outputs[output].name);
    return RVG_OK;
}

static rvg_status check_execution(const struct execution *execution)
{
    const rvg_program *program = execution->program;

    if (!program)
        return RVG_FAIL(RVG_INVALID, "the program to execute is null");
    if (!target_runs_on(&program->executable->target, &program->context->host))
        return RVG_FAIL(RVG_UNSUPPORTED, "the program was compiled for %s, and this machine is %s",
                        program->info.target, target_format(&program->context->host).text);
    if ((uintptr_t)execution->scratchpad % RVG_ALIGNMENT)
        return RVG_FAIL(RVG_INVALID, "the scratchpad is not aligned to %d bytes", RVG_ALIGNMENT);
    RVG_TRY(check_pointers("input", program->info.inputs, program->info.input_count,
                           execution->inputs));
    RVG_TRY(check_pointers("output", program->info.outputs, program->info.output_count,
                           (const void *const *)execution->outputs));
    return check_aliases(execution);
}

static char *address_of(const struct execution *execution, struct location at)
{
    switch (at.space) {
    case SPACE_INPUT: return (char *)execution->inputs[at.index] + at.offset;
    case SPACE_OUTPUT: return (char *)execution->outputs[at.index] + at.offset;
    case SPACE_WEIGHTS:
        return (char *)rvg_data_bytes(
                   execution->program->executable->weights.items[at.index].data) +
               at.offset;
    case SPACE_SCRATCH: return execution->scratchpad + at.offset;
    default: return execution->scratchpad; /* never read, but drivers may add 0 to it */
    }
}

static rvg_status run_step(const struct execution *execution, const struct step *step)
{
    const rvg_program *program = execution->program;
    char *args[MAX_LOOP_STEPS * MAX_ARGS], **arg = args;

    for (const struct step *member = step; member < step + step_span(step); member++)
        for (unsigned i = 0; i < member->primitive->plan.desc->arg_count; i++)
            *arg++ = address_of(execution, member->args[i]);
    return primitive_execute(runner_of(step), args, NULL,
                             execution->scratchpad + program->executable->tensor_bytes,
                             &program->context->workers);
}

static double now_us(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec * 1e-3;
}

static rvg_status run_steps(const struct execution *execution, double *step_us)
{
    const struct executable *executable = execution->program->executable;
    double started = step_us ? now_us() : 0;

    for (size_t i = 0; i < executable->step_infos.count; i++) {
        const struct step *step = first_step(executable, i);

        if (step->primitive)
            RVG_TRY_AT(run_step(execution, step), "step %zu (%s)", i,
                       executable->step_infos.items[i].primitive);
        if (step_us) {
            double ended = step->primitive ? now_us() : started;

            step_us[i] = ended - started;
            started = ended;
        }
    }
    return RVG_OK;
}

rvg_status rvg_program_profile(const rvg_program *program, const void *const *inputs,
                               void *const *outputs, void *scratchpad, double *step_us)
{
    struct execution execution = {program, inputs, outputs, scratchpad};

    RVG_TRY(check_execution(&execution));
    if (scratchpad)
        return run_steps(&execution, step_us);
    size_t bytes = program->info.scratchpad_bytes;

    RVG_TRY(ALLOCATED(execution.scratchpad = context_lend_scratchpad(program->context, bytes)));
    rvg_status status = run_steps(&execution, step_us);

    context_return_scratchpad(program->context, execution.scratchpad);
    return status;
}

rvg_status rvg_program_execute(const rvg_program *program, const void *const *inputs,
                               void *const *outputs, void *scratchpad)
{
    return rvg_program_profile(program, inputs, outputs, scratchpad, NULL);
}
