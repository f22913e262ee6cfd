#include "backend_dnnl/runtime/frame.h"

#include <inttypes.h>
#include <string.h>

#include "base/dtype.h"
#include "base/tensor_desc.h"
#include "base/util.h"

static bool can_need_staging(const rvg_tensor_desc *desc)
{
    bool has_outer_axis = false;

    for (int axis = 0; desc->layout == RVG_LAYOUT_DENSE && axis < desc->rank; axis++) {
        if (has_outer_axis && dim_is_open(desc->dims[axis]))
            return true;
        has_outer_axis |= dim_bound(desc->dims[axis]) > 1;
    }
    return false;
}

static rvg_status plan_port(struct executable *e, size_t port)
{
    const rvg_tensor_desc *desc = &port_at(e, port)->desc;
    struct port_memory *memory = &e->ports[port];

    if (desc_is_open(desc) && !dtype_bytes(desc->dtype))
        return RVG_FAIL(RVG_UNSUPPORTED, "it cannot be open and have 4-bit elements");
    *memory =
        (struct port_memory){(int64_t)rvg_desc_bytes(desc), .is_staged = can_need_staging(desc),
                             .is_computed = desc_is_computed(&e->dims, desc),
                             .staging_at = e->tensor_bytes + e->frame_bytes};
    e->frame_bytes += memory->is_staged ? round_up(memory->bytes, RVG_ALIGNMENT) : 0;
    return e->frame_bytes < MAX_SCRATCH_BYTES
               ? RVG_OK
               : RVG_FAIL(RVG_UNSUPPORTED, "the ports are too large at their upper bounds");
}

static rvg_status plan_state(struct executable *e, rvg_in_place_pair state)
{
    struct port_memory *input = &e->ports[state.input];
    struct port_memory *output = &e->ports[e->inputs.count + state.output];

    if (input->is_state || output->is_state || input->is_staged || output->is_staged)
        return RVG_FAIL(RVG_INVALID, "a port is in two states, or a state has no fixed strides");
    input->is_state = output->is_state = true;
    input->bytes = output->bytes = max_of(input->bytes, output->bytes);
    return RVG_OK;
}

rvg_status plan_frame(struct executable *executable)
{
    executable->frame_bytes =
        round_up((int64_t)(extent_count(&executable->dims) * sizeof(int64_t)), RVG_ALIGNMENT);
    RVG_TRY(NEW(&executable->arena, executable->ports, port_count(executable)));
    for (size_t port = 0; port < port_count(executable); port++)
        RVG_TRY_AT(plan_port(executable, port), "port '%s'", port_at(executable, port)->name);
    FOR_EACH (const rvg_in_place_pair, state, executable->states)
        RVG_TRY(plan_state(executable, *state));
    FOR_EACH (const struct requirement, requirement, executable->requirements) {
        RVG_TRY(dims_check(&executable->dims, requirement->smaller));
        RVG_TRY(dims_check(&executable->dims, requirement->larger));
    }
    return RVG_OK;
}

static void tell_extent(const rvg_dims *dims, int64_t dim, const int64_t *extents, bool is_first)
{
    rvg_set_error("%s%s '%s' is %" PRId64, rvg_last_error(), is_first ? "" : ",",
                  rvg_dims_format(dims, dim).text, dim_value(dim, extents));
}

/* One that follows a stage after `known` must wait. */
static rvg_status check_requirement(const rvg_dims *dims, const struct requirement *requirement,
                                    size_t known, const int64_t *extents)
{
    if (dim_value(requirement->smaller, extents) <= dim_value(requirement->larger, extents))
        return RVG_OK;
    size_t stage =
        max_of(dim_stage(dims, requirement->smaller), dim_stage(dims, requirement->larger));

    if (stage > known)
        return RVG_OK;
    rvg_set_error("%s needs %s <= %s, but", requirement->op,
                  rvg_dims_format(dims, requirement->smaller).text,
                  rvg_dims_format(dims, requirement->larger).text);
    for (size_t i = 0; i < dims->named.count; i++)
        tell_extent(dims, dims->named.items[i], extents, i == 0);
    if (stage)
        tell_extent(dims, dims->open.items[stage - 1].info.dim, extents, !dims->named.count);
    return RVG_INVALID;
}

static rvg_status check_requirements(const struct executable *executable, size_t known,
                                     const int64_t *extents)
{
    const rvg_dims *dims = &executable->dims;

    FOR_EACH (const struct requirement, requirement, executable->requirements)
        RVG_TRY(check_requirement(dims, requirement, known, extents));
    FOR_EACH (const int64_t, dim, executable->signed_dims)
        RVG_TRY(
            check_requirement(dims, &(struct requirement){0, *dim, "a tensor"}, known, extents));
    return RVG_OK;
}

rvg_status evaluate_extents(const struct executable *executable, const int64_t *named,
                            int64_t *extents)
{
    const rvg_dims *dims = &executable->dims;

    if (!named && dims->named.count)
        return RVG_FAIL(RVG_INVALID,
                        "dimension '%s' is open, so the program needs extents: see "
                        "rvg_program_execute_at",
                        rvg_dims_get(dims, 0)->name);
    RVG_TRY(dims_evaluate(dims, named, extents));
    return check_requirements(executable, 0, extents);
}

rvg_status take_extent(const struct executable *executable, size_t index, size_t *stage,
                       int64_t *extents)
{
    const struct open_dim *open = &executable->dims.open.items[index - 1];

    if (open->formula.kind == FORMULA_COMPUTED && index > *stage) {
        RVG_TRY(dims_admit(&open->info, extents[0]));
        extents[index] = extents[0];
        dims_evaluate_stages(&executable->dims, (struct stages){*stage + 1, index}, extents);
        *stage = index;
        return check_requirements(executable, index, extents);
    }
    if (extents[index] == extents[0])
        return RVG_OK;
    rvg_set_error("two sizes must be equal, but one is %" PRId64 " and", extents[0]);
    tell_extent(&executable->dims, open->info.dim, extents, true);
    return RVG_INVALID;
}

rvg_tensor_desc planned_desc_at(const rvg_port *port, const int64_t *extents)
{
    rvg_tensor_desc desc = port->desc;

    desc.layout = RVG_LAYOUT_STRIDED;
    for (int axis = 0; axis < desc.rank; axis++)
        desc.dims[axis] = dim_value(desc.dims[axis], extents);
    return desc;
}

rvg_tensor_desc callers_desc_at(const rvg_port *port, const int64_t *extents)
{
    rvg_tensor_desc desc = planned_desc_at(port, extents);

    desc.layout = port->desc.layout;
    desc_strides(&desc, desc.strides);
    return desc;
}

bool needs_staging(const rvg_port *port, const int64_t *extents)
{
    bool differs = false;
    int64_t dense = 1;

    for (int axis = port->desc.rank - 1; axis >= 0; axis--) {
        int64_t size = dim_value(port->desc.dims[axis], extents);

        differs |= size > 1 && port->desc.strides[axis] != dense;
        dense *= size;
    }
    return differs && dense;
}

/* The axes from the innermost open one on are contiguous in both, and so are one run. */
void stage_port(const rvg_port *port, const int64_t *extents, enum staging direction, char *callers,
                char *staged)
{
    rvg_tensor_desc desc = planned_desc_at(port, extents);
    int64_t size = dtype_bytes(desc.dtype);
    int inner = desc.rank - 1;

    while (!dim_is_open(port->desc.dims[inner]))
        inner--;
    int64_t run = desc.dims[inner] * desc.strides[inner] * size;

    for (int64_t i = 0, count = rvg_desc_elements(&desc) * size / max_of(run, 1); i < count; i++) {
        char *planned = staged, *dense = callers + i * run;
        int64_t rest = i;

        for (int axis = inner - 1; axis >= 0; rest /= desc.dims[axis--])
            planned += rest % desc.dims[axis] * desc.strides[axis] * size;
        memcpy(direction == INTO_FRAME ? planned : dense, direction == INTO_FRAME ? dense : planned,
               run);
    }
}
