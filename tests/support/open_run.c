#include "base/tensor_desc.h"
#include "support/guarded.h"
#include "support/open_graph.h"

void draw_extents(struct random *random, const rvg_dims *dims, int64_t *extents)
{
    for (size_t i = 0; i < rvg_dims_count(dims); i++) {
        const rvg_dim_info *dim = rvg_dims_get(dims, i);
        int64_t between = random_between(random, dim->low, dim->high);
        int64_t choices[] = {dim->low, dim->high, dim->low > 1 ? between : 1, between, between};

        extents[i] = choices[random_between(random, 0, 4)];
    }
}

static int64_t offset_of(const rvg_tensor_desc *desc, int64_t index)
{
    int64_t offset = 0;

    for (int axis = desc->rank - 1; axis >= 0; index /= desc->dims[axis--])
        offset += index % desc->dims[axis] * desc->strides[axis];
    return offset;
}

float *run_element(const struct guarded_run *run, size_t port, int64_t index)
{
    return (float *)run->memory[port] + offset_of(&run->descs[port], index);
}

static void fill_input(const struct guarded_run *run, size_t port)
{
    const rvg_tensor_desc *desc = &run->descs[port];
    struct random random = {port};

    for (int64_t i = 0, count = rvg_desc_elements(desc); i < count; i++)
        if (desc->dtype == RVG_F32)
            *run_element(run, port, i) = random_float(&random, -1, 1);
        else if (desc->dtype == RVG_S32)
            ((int32_t *)run->memory[port])[offset_of(desc, i)] = random_one_in(&random, 2);
}

static bool is_state_output(const struct guarded_run *run, size_t port)
{
    const rvg_program_info *info = rvg_program_query(run->program);

    for (size_t i = 0; i < info->state_count; i++)
        if (run->input_count + info->states[i].output == port)
            return true;
    return false;
}

rvg_status run_begin(struct guarded_run *run, const rvg_program *program, const int64_t *extents)
{
    const rvg_program_info *info = rvg_program_query(program);

    *run = (struct guarded_run){program, extents, info->input_count,
                                info->input_count + info->output_count};
    ASSERT(run->count <= MAX_OPEN_PORTS, "%zu ports", run->count);
    RVG_TRY(rvg_program_port_descs(program, extents, run->descs, run->descs + run->input_count));
    for (size_t port = 0; port < run->count; port++)
        run->bytes[port] = rvg_desc_bytes(&run->descs[port]);
    for (size_t i = 0; i < info->state_count; i++) {
        const rvg_in_place_pair *s = &info->states[i];
        size_t in = rvg_desc_bytes(&info->inputs[s->input].desc);
        size_t out = rvg_desc_bytes(&info->outputs[s->output].desc);

        run->bytes[s->input] = in > out ? in : out;
    }
    for (size_t port = 0; port < run->count; port++)
        if (!is_state_output(run, port))
            run->memory[port] = guarded_allocate(run->bytes[port], GUARD_AFTER);
    for (size_t i = 0; i < info->state_count; i++)
        run->memory[run->input_count + info->states[i].output] = run->memory[info->states[i].input];
    for (size_t port = 0; port < run->input_count; port++)
        fill_input(run, port);
    run->scratchpad = guarded_allocate(info->scratchpad_bytes, GUARD_AFTER);
    return RVG_OK;
}

rvg_status run_execute(struct guarded_run *run)
{
    return rvg_program_execute_for_shapes(run->program, run->extents,
                                          (const void *const *)run->memory,
                                          run->memory + run->input_count, run->scratchpad, NULL,
                                          &(rvg_outcome){run->descs + run->input_count});
}

void run_end(struct guarded_run *run)
{
    for (size_t port = 0; port < run->count; port++)
        if (!is_state_output(run, port))
            guarded_free(run->memory[port], run->bytes[port]);
    guarded_free(run->scratchpad, rvg_program_query(run->program)->scratchpad_bytes);
}

static double size_of(const rvg_port *ports, size_t count)
{
    double size = 0;

    for (size_t i = 0; i < count; i++)
        size += (double)rvg_desc_bytes(&ports[i].desc) + (double)desc_most_elements(&ports[i].desc);
    return size;
}

static bool is_quick(const rvg_program_info *info)
{
    const double most_flops = 1e7, most_bytes = 1 << 20;
    double flops = 0, bytes = (double)info->scratchpad_bytes;

    for (size_t i = 0; i < info->step_count; i++)
        flops += info->steps[i].flops + (double)info->steps[i].bytes;
    bytes += size_of(info->inputs, info->input_count) + size_of(info->outputs, info->output_count);
    return flops < most_flops && bytes < most_bytes &&
           info->input_count + info->output_count <= MAX_OPEN_PORTS;
}

void run_if_quick(const rvg_program *program)
{
    const rvg_dims *dims = rvg_program_query(program)->dims;
    struct random random = {0};

    for (int draw = 0; draw < (rvg_dims_count(dims) ? 6 : 1); draw++) {
        int64_t extents[RVG_MAX_NAMED_DIMS];
        struct guarded_run run;

        draw_extents(&random, dims, extents);
        if (is_quick(rvg_program_query(program)) &&
            is_quick(rvg_program_query(rvg_program_plan(program, extents))) &&
            run_begin(&run, program, extents) == RVG_OK) {
            run_execute(&run);
            run_end(&run);
        }
    }
}
