/* Running a program. */
#include <time.h>

#include "backend_dnnl/runtime/frame.h"
#include "backend_dnnl/runtime/memory_checks.h"
#include "base/dtype.h"
#include "base/util.h"

/* The memory of one execution. */
struct execution {
    const rvg_program *program;
    const void *const *inputs;
    void *const *outputs;
    char *scratchpad;
    int64_t *extents; /* in the scratchpad's frame */
    size_t stage;     /* that they are known for; see dim_stage */
    rvg_outcome *outcome;
    int64_t turn, turns; /* of the scan that runs; elsewhere turn 0 of 1 */
    int64_t only_extent; /* element 0, for a program that has no others and so no frame */
};

static char *callers_memory(const struct execution *execution, size_t port)
{
    size_t input_count = execution->program->info.input_count;

    return port < input_count ? (char *)execution->inputs[port]
                              : execution->outputs[port - input_count];
}

/* Null unless the port is staged in this execution. */
static char *staging_memory(const struct execution *execution, size_t port)
{
    const struct executable *executable = execution->program->executable;
    const struct port_memory *memory = &executable->ports[port];

    return memory->is_staged && (memory->is_computed ||
                                 needs_staging(port_at(executable, port), execution->extents))
               ? execution->scratchpad + memory->staging_at
               : NULL;
}

static bool has_elements(const struct execution *execution, const rvg_port *port)
{
    rvg_tensor_desc desc = planned_desc_at(port, execution->extents);

    return rvg_desc_elements(&desc) > 0;
}

/* A vector access that is not aligned to its element faults on real cores. */
static rvg_status check_pointer(const struct execution *execution, size_t index)
{
    const struct executable *executable = execution->program->executable;
    const rvg_port *port = port_at(executable, index);
    bool is_input = index < executable->inputs.count;
    bool has_list = is_input ? execution->inputs != NULL : execution->outputs != NULL;
    const char *side = is_input ? "input" : "output";
    const char *memory = has_list ? callers_memory(execution, index) : NULL;
    bool is_state = executable->ports[index].is_state && executable->ports[index].bytes;

    index -= is_input ? 0 : executable->inputs.count;
    if (!has_list || (!memory && (is_state || has_elements(execution, port))))
        return RVG_FAIL(RVG_INVALID, "%s %zu ('%s') has no memory", side, index, port->name);
    if ((uintptr_t)memory & (max_of(dtype_bytes(port->desc.dtype), 1) - 1))
        return RVG_FAIL(RVG_INVALID, "%s %zu ('%s') is not aligned to its %s elements", side, index,
                        port->name, rvg_dtype_name(port->desc.dtype));
    return RVG_OK;
}

static rvg_status check_states(const struct execution *execution)
{
    const rvg_program_info *info = &execution->program->info;

    FOR_EACH (const rvg_in_place_pair, state, execution->program->executable->states)
        if (execution->inputs[state->input] != execution->outputs[state->output])
            return RVG_FAIL(RVG_INVALID,
                            "input '%s' and output '%s' are a state, but have different memory",
                            info->inputs[state->input].name, info->outputs[state->output].name);
    return RVG_OK;
}

static bool may_share_memory(const struct executable *executable, size_t input, size_t output)
{
    FOR_EACH (const rvg_in_place_pair, pair, executable->states)
        if (pair->input == input && pair->output == output)
            return true;
    FOR_EACH (const rvg_in_place_pair, pair, executable->in_place)
        if (pair->input == input && pair->output == output)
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
                !may_share_memory(execution->program->executable, input, output) &&
                has_elements(execution, &info->inputs[input]) &&
                has_elements(execution, &info->outputs[output]))
                return RVG_FAIL(
                    RVG_INVALID,
                    "input '%s' and output '%s' share memory, but are not an in-place pair",
                    info->inputs[input].name, info->outputs[output].name);
    return RVG_OK;
}

static rvg_status check_ports(const struct execution *execution)
{
    for (size_t port = 0; port < port_count(execution->program->executable); port++)
        RVG_TRY(check_pointer(execution, port));
    RVG_TRY(check_states(execution));
    return check_aliases(execution);
}

static char *start_of(const struct execution *execution, struct location at)
{
    const struct executable *executable = execution->program->executable;

    switch (at.space) {
    case SPACE_INPUT:
    case SPACE_OUTPUT: {
        char *staged = staging_memory(execution, port_of(executable, at));

        return staged ? staged : callers_memory(execution, port_of(executable, at));
    }
    case SPACE_WEIGHTS: return rvg_data_bytes(executable->weights.items[at.index].data);
    case SPACE_EXTENTS: return (char *)execution->extents;
    default: return NULL;
    }
}

/* What is absent or empty is never read, but drivers may compute addresses from it. */
static char *address_of(const struct execution *execution, struct location at)
{
    int64_t offset = dim_value(at.offset, execution->extents);
    char *start = start_of(execution, at);

    return (start ? start : execution->scratchpad) + offset +
           (at.advance.alternates ? execution->turn & 1 : execution->turn) * at.advance.bytes;
}

static rvg_status set_dim(struct execution *execution, size_t index)
{
    const struct executable *executable = execution->program->executable;
    const struct open_dim *open = &executable->dims.open.items[index - 1];

    if (open->stage > execution->stage && execution->extents[0] > open->info.high) {
        execution->outcome->passed = &open->info;
        execution->outcome->needed = execution->extents[0];
    }
    return take_extent(executable, index, &execution->stage, execution->extents);
}

static rvg_status run_step(struct execution *execution, const struct step *step)
{
    const rvg_program *program = execution->program;
    const struct executable *executable = program->executable;
    char *args[MAX_LOOP_STEPS * MAX_ARGS], **arg = args;

    for (const struct step *member = step; member < step + step_span(step); member++) {
        if (member->unchecked_args && !execution->turn)
            RVG_TRY(check_args_at(executable, member, execution->extents, execution->turns));
        for (unsigned i = 0; i < member->primitive->plan.desc->arg_count; i++)
            *arg++ = address_of(execution, member->args[i]);
    }
    RVG_TRY(primitive_execute(runner_of(step), args, execution->extents,
                              execution->scratchpad + executable->tensor_bytes +
                                  executable->frame_bytes,
                              &program->context->workers));
    if (step->is_condition && !execution->extents[0])
        execution->turns = 0;
    return step->sets_dim ? set_dim(execution, step->sets_dim) : RVG_OK;
}

static double now_us(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec * 1e-3;
}

/* Adds each step's time to `step_us`. */
static rvg_status run_range(struct execution *execution, size_t first, size_t end, double *step_us)
{
    const struct executable *executable = execution->program->executable;
    double started = step_us ? now_us() : 0;

    for (size_t i = first; i < end && execution->turns; i++) {
        const struct step *step = first_step(executable, i);

        if (step->primitive)
            RVG_TRY_AT(run_step(execution, step), "step %zu (%s)", i,
                       executable->step_infos.items[i].primitive);
        if (step_us) {
            double ended = step->primitive ? now_us() : started;

            step_us[i] += ended - started;
            started = ended;
        }
    }
    return RVG_OK;
}

static rvg_status run_steps(struct execution *execution, double *step_us)
{
    const rvg_program_info *info = &execution->program->info;

    for (size_t i = 0; step_us && i < info->step_count; i++)
        step_us[i] = 0;
    for (size_t first = 0, end; first < info->step_count; first = end) {
        rvg_scan_info scan = info->steps[first].scan;

        end = first + max_of(scan.step_count, 1);
        while (!scan.step_count && end < info->step_count && !info->steps[end].scan.step_count)
            end++;
        execution->turns = scan.step_count ? dim_value(scan.turns, execution->extents) : 1;
        for (execution->turn = 0; execution->turn < execution->turns; execution->turn++)
            RVG_TRY(run_range(execution, first, end, step_us));
    }
    return RVG_OK;
}

static void stage_ports(const struct execution *execution, enum staging direction)
{
    const struct executable *executable = execution->program->executable;
    size_t end = direction == INTO_FRAME ? executable->inputs.count : port_count(executable);

    for (size_t port = direction == INTO_FRAME ? 0 : executable->inputs.count; port < end; port++) {
        char *staged = staging_memory(execution, port);

        if (staged)
            stage_port(port_at(executable, port), execution->extents, direction,
                       callers_memory(execution, port), staged);
    }
}

static rvg_status execute(struct execution *execution, const int64_t *named, double *step_us)
{
    const struct executable *executable = execution->program->executable;
    /* Cold code would cost a short program microseconds. */
    bool is_open = executable_is_open(executable);

    execution->extents = is_open ? (int64_t *)(execution->scratchpad + executable->tensor_bytes)
                                 : &execution->only_extent;
    if (is_open)
        RVG_TRY(evaluate_extents(executable, named, execution->extents));
    RVG_TRY(check_ports(execution));
    if (is_open)
        stage_ports(execution, INTO_FRAME);
    RVG_TRY(run_steps(execution, step_us));
    if (is_open)
        stage_ports(execution, OUT_OF_FRAME);
    for (size_t i = 0; execution->outcome->outputs && i < executable->outputs.count; i++)
        execution->outcome->outputs[i] =
            callers_desc_at(&executable->outputs.items[i], execution->extents);
    return RVG_OK;
}

rvg_status rvg_program_execute_for_shapes(const rvg_program *program, const int64_t *extents,
                                          const void *const *inputs, void *const *outputs,
                                          void *scratchpad, double *step_us, rvg_outcome *outcome)
{
    struct execution execution = {extents ? rvg_program_plan(program, extents) : program, inputs,
                                  outputs, scratchpad,
                                  .outcome = outcome ? outcome : &(rvg_outcome){0}};

    execution.outcome->passed = NULL;
    if (!program)
        return RVG_FAIL(RVG_INVALID, "the program to execute is null");
    if (!target_runs_on(&program->executable->target, &program->context->host))
        return RVG_FAIL(RVG_UNSUPPORTED, "the program was compiled for %s, and this machine is %s",
                        program->info.target, target_format(&program->context->host).text);
    if ((uintptr_t)scratchpad % RVG_ALIGNMENT)
        return RVG_FAIL(RVG_INVALID, "the scratchpad is not aligned to %d bytes", RVG_ALIGNMENT);
    if (scratchpad)
        return execute(&execution, extents, step_us);
    size_t bytes = program->info.scratchpad_bytes;

    RVG_TRY_AT(ALLOCATED(execution.scratchpad = context_lend_scratchpad(program->context, bytes)),
               "the scratchpad%s", executable_is_open(program->executable) ? " at the bounds" : "");
    rvg_status status = execute(&execution, extents, step_us);

    context_return_scratchpad(program->context, execution.scratchpad);
    return status;
}

rvg_status rvg_program_execute_at(const rvg_program *program, const int64_t *extents,
                                  const void *const *inputs, void *const *outputs, void *scratchpad,
                                  double *step_us)
{
    return rvg_program_execute_for_shapes(program, extents, inputs, outputs, scratchpad, step_us,
                                          NULL);
}

rvg_status rvg_program_profile(const rvg_program *program, const void *const *inputs,
                               void *const *outputs, void *scratchpad, double *step_us)
{
    return rvg_program_execute_at(program, NULL, inputs, outputs, scratchpad, step_us);
}

rvg_status rvg_program_execute(const rvg_program *program, const void *const *inputs,
                               void *const *outputs, void *scratchpad)
{
    return rvg_program_execute_at(program, NULL, inputs, outputs, scratchpad, NULL);
}
