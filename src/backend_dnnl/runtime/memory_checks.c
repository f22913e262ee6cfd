#include "backend_dnnl/runtime/memory_checks.h"

#include "backend_dnnl/runtime/frame.h"
#include "base/dtype.h"
#include "base/tensor_desc.h"
#include "base/util.h"

static rvg_status check_size(struct executable *executable, int64_t dim)
{
    RVG_TRY(dims_check(&executable->dims, dim));
    if (rvg_dims_query(&executable->dims, dim).low >= 0)
        return RVG_OK;
    FOR_EACH (const int64_t, listed, executable->signed_dims)
        if (*listed == dim)
            return RVG_OK;
    return PUSH(&executable->arena, executable->signed_dims, dim);
}

rvg_status check_open_axes(struct executable *executable, const struct memory_desc *memory)
{
    for (int axis = 0; axis < memory->rank; axis++)
        if (memory->open[axis])
            RVG_TRY(check_size(executable, memory_dim(memory, axis)));
    return RVG_OK;
}

rvg_status check_port_dims(struct executable *executable)
{
    for (size_t port = 0; port < port_count(executable); port++)
        for (int axis = 0; axis < port_at(executable, port)->desc.rank; axis++)
            RVG_TRY(check_size(executable, port_at(executable, port)->desc.dims[axis]));
    return RVG_OK;
}

static bool is_port(const struct executable *e, struct location at)
{
    return (at.space == SPACE_INPUT && at.index < e->inputs.count) ||
           (at.space == SPACE_OUTPUT && at.index < e->outputs.count);
}

/* The size of the memory that a location is in, or -1 if there is no such memory. */
static int64_t space_bytes(const struct executable *e, struct location at)
{
    switch (at.space) {
    case SPACE_WEIGHTS:
        return at.index < e->weights.count ? (int64_t)rvg_data_size(e->weights.items[at.index].data)
                                           : -1;
    case SPACE_SCRATCH: return e->tensor_bytes;
    case SPACE_EXTENTS: return (int64_t)(extent_count(&e->dims) * sizeof(int64_t));
    default: return is_port(e, at) ? e->ports[port_of(e, at)].bytes : -1;
    }
}

/* Whether the caller may pass less memory there than the bounds need. */
static bool follows_extents(const struct executable *e, struct location at)
{
    return is_port(e, at) && !e->ports[port_of(e, at)].is_state &&
           desc_is_open(&port_at(e, port_of(e, at))->desc);
}

/* An argument of 4-bit elements begins on a byte, and runs forward. */
static bool fits_in(const struct memory_desc *memory, int64_t offset, int64_t room)
{
    struct memory_span span = memory_span(memory);
    int64_t size = dtype_bytes(memory->dtype);

    if (!size)
        return offset >= 0 && span.first == 0 && offset <= room - (span.last / 2 + 1);
    return offset % size == 0 && offset >= -span.first * size &&
           offset <= room - (span.last + 1) * size;
}

/* It is enough to look at the two turns that lie farthest apart. */
static bool fits_in_turns(const struct memory_desc *memory, struct location at, int64_t turns,
                          int64_t room)
{
    int64_t last = min_of(turns - 1, at.advance.alternates ? 1 : INT64_MAX), moved;

    return fits_in(memory, at.offset, room) &&
           at.advance.bytes % max_of(dtype_bytes(memory->dtype), 1) == 0 &&
           !__builtin_mul_overflow(at.advance.bytes, last, &moved) &&
           !__builtin_add_overflow(at.offset, moved, &moved) && fits_in(memory, moved, room);
}

static rvg_status refuse_arg(unsigned index)
{
    return RVG_FAIL(RVG_INVALID, "argument %u lies outside its memory", index);
}

rvg_status check_arg(const struct executable *executable, struct step *step, unsigned index,
                     int64_t turns)
{
    const struct arg *arg = &step->primitive->plan.desc->args[index];
    const struct packing *packing = primitive_packing(step->primitive, (int)index);
    struct location at = step->args[index];
    int64_t room = space_bytes(executable, at);
    bool is_at_start = !at.offset && !at.advance.bytes;

    if (arg->flags & ARG_WRITTEN && at.space == SPACE_EXTENTS) {
        step->sets_dim = at.index;
        step->is_condition = !at.index;
        return is_at_start && at.index <= executable->dims.open.count && !packing &&
                       fits_in(&arg->memory, 0, sizeof(int64_t))
                   ? RVG_OK
                   : refuse_arg(index);
    }
    if (arg->flags & ARG_WRITTEN && (at.space == SPACE_INPUT || at.space == SPACE_WEIGHTS))
        return RVG_FAIL(RVG_INVALID, "argument %u writes to memory that is read-only", index);
    if (packing)
        return at.space == SPACE_WEIGHTS && is_at_start && room == packing->bytes
                   ? RVG_OK
                   : refuse_arg(index);
    if (!memory_is_present(&arg->memory) || memory_elements(&arg->memory) == 0)
        return at.space == SPACE_NONE && is_at_start ? RVG_OK : refuse_arg(index);
    bool varies = dim_is_open(at.offset) || follows_extents(executable, at);

    if (!varies && fits_in_turns(&arg->memory, at, dim_bound(turns), room))
        return RVG_OK;
    if (room < 0 || !(varies || dim_is_open(turns) || memory_is_open(&arg->memory)))
        return refuse_arg(index);
    step->unchecked_args |= UINT64_C(1) << index;
    return dims_check(&executable->dims, at.offset);
}

/* A staged port has its planned strides, as has one that needs no staging. */
static int64_t room_at(const struct executable *e, struct location at, const int64_t *extents)
{
    if (!follows_extents(e, at))
        return space_bytes(e, at);
    rvg_tensor_desc planned = planned_desc_at(port_at(e, port_of(e, at)), extents);

    return (int64_t)rvg_desc_bytes(&planned);
}

rvg_status check_args_at(const struct executable *executable, const struct step *step,
                         const int64_t *extents, int64_t turns)
{
    for (uint64_t left = step->unchecked_args; left; left &= left - 1) {
        unsigned index = __builtin_ctzll(left);
        struct memory_desc memory = step->primitive->plan.desc->args[index].memory;
        struct location at = step->args[index];

        for (int axis = 0; axis < memory.rank; axis++)
            memory.dims[axis] = memory_extent(&memory, axis, extents);
        at.offset = dim_value(at.offset, extents);
        if (memory_elements(&memory) &&
            !fits_in_turns(&memory, at, turns, room_at(executable, at, extents)))
            return refuse_arg(index);
    }
    return RVG_OK;
}
