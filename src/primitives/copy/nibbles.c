/* Between 4-bit elements, two to a byte with the first in the low half, and a byte for each. */
#include "base/dtype.h"
#include "base/util.h"
#include "cpu/stream.h"
#include "primitives/copy/copy.h"
#include "primitives/nest.h"

enum { FROM, TO };
enum { ITEM_ELEMENTS = 1 << 14 };

static rvg_status check_types(const struct primitive_desc *desc)
{
    rvg_dtype from = desc->args[SOURCE].memory.dtype, to = primitive_destination(desc)->dtype;

    if (!stores_unchanged(desc, to) || from == to || storage_type(from) != storage_type(to))
        return DECLINE("it only widens and narrows 4-bit elements");
    return RVG_OK;
}

static bool widens(const struct primitive_desc *desc)
{
    return dtype_bytes(primitive_destination(desc)->dtype) != 0;
}

static bool is_one_run_of_pairs(const struct memory_desc *from, const struct memory_desc *to)
{
    int64_t elements = memory_elements(to);

    for (int axis = 0; axis < to->rank; axis++)
        if (from->strides[axis] != to->strides[axis] || to->strides[axis] < 0)
            return false;
    return elements % 2 == 0 && memory_span(to).last == elements - 1;
}

/* A column is one packed byte, and two wide ones. */
enum { PORT_PACKED, PORT_WIDE };

static void split_pairs(struct expr *e, bool is_signed)
{
    expr_id pair = expr_load(e, PORT_PACKED, 0);
    expr_id halves[] = {expr_with(e, EXPR_AND, pair, 15), expr_with(e, EXPR_SHIFT_RIGHT, pair, 4)};

    for (int half = 0; half < 2; half++)
        expr_store(e, PORT_WIDE, half,
                   is_signed ? expr_with(e, EXPR_SUB, expr_with(e, EXPR_XOR, halves[half], 8), 8)
                             : halves[half]);
}

static void join_pairs(struct expr *e)
{
    expr_id low = expr_with(e, EXPR_AND, expr_load(e, PORT_WIDE, 0), 15);
    expr_id high = expr_with(e, EXPR_AND, expr_load(e, PORT_WIDE, 1), 15);

    expr_store(e, PORT_PACKED, 0,
               expr_binary(e, EXPR_OR, low, expr_with(e, EXPR_SHIFT_LEFT, high, 4)));
}

static rvg_status prepare_pairs(struct plan *plan)
{
    const struct memory_desc *from = &plan->desc->args[SOURCE].memory;
    struct expr e = {.arena = plan->kernels.arena};
    struct kernel *kernel;

    RVG_TRY(check_types(plan->desc));
    if (!is_one_run_of_pairs(from, primitive_destination(plan->desc)))
        return DECLINE("it needs one dense layout on both sides, and no half byte");
    expr_port(&e, (struct port){RVG_U8});
    expr_port(&e, (struct port){storage_type(from->dtype), COLUMNS_STRIDED});
    if (widens(plan->desc))
        split_pairs(&e, from->dtype == RVG_S4);
    else
        join_pairs(&e);
    RVG_TRY(NEW(plan->kernels.arena, kernel, 1));
    plan->state = kernel;
    plan->items[0] = divide_up(memory_elements(from), ITEM_ELEMENTS);
    return stream_create(&plan->kernels, &(struct stream_desc){"nibble_pairs", &e}, kernel);
}

static void run_pairs(const struct job *job)
{
    const char *from = job->args[SOURCE], *to = job->args[job->desc->attributes.post.stores[0].arg];
    int64_t first = job->first * ITEM_ELEMENTS;
    int64_t end =
        min_of(job->end * ITEM_ELEMENTS, memory_elements(&job->desc->args[SOURCE].memory));
    struct short_stream_args stream = {1, (end - first) / 2};

    stream.ports[PORT_PACKED].base = (widens(job->desc) ? from : to) + first / 2;
    stream.ports[PORT_WIDE].base = (widens(job->desc) ? to : from) + first;
    stream.ports[PORT_WIDE].column_stride = 2;
    kernel_call(job->state, &stream);
}

const struct implementation nibble_pair_copy = {"nibble_pairs", prepare_pairs, run_pairs};

/* Any strides. Neighbours share a byte, so only widening is shared among threads. */
static rvg_status prepare(struct plan *plan)
{
    const struct memory_desc *from = &plan->desc->args[SOURCE].memory,
                             *to = primitive_destination(plan->desc);
    struct nest *nest;

    RVG_TRY(check_types(plan->desc));
    RVG_TRY(NEW(plan->kernels.arena, nest, 1));
    for (int axis = 0; axis < to->rank; axis++)
        nest_add(nest,
                 (struct nest_loop){to->dims[axis], {from->strides[axis], to->strides[axis]}});
    plan->state = nest;
    plan->items[0] = widens(plan->desc) ? divide_up(memory_elements(to), ITEM_ELEMENTS) : 1;
    plan->computes_in_c = true;
    return RVG_OK;
}

static void widen(const struct job *job, const uint8_t *from, uint8_t *to)
{
    const struct nest *nest = job->state;
    struct nest_cursor cursor = nest_seek(nest, job->first * ITEM_ELEMENTS);
    int64_t end = min_of(job->end * ITEM_ELEMENTS, nest_positions(nest));
    int sign = job->desc->args[SOURCE].memory.dtype == RVG_S4 ? 8 : 0;

    for (int64_t i = job->first * ITEM_ELEMENTS; i < end; i++, nest_step(nest, &cursor)) {
        int64_t at = cursor.offsets[FROM];

        to[cursor.offsets[TO]] = (uint8_t)(((from[at >> 1] >> (at & 1) * 4 & 15) ^ sign) - sign);
    }
}

/* The last byte's spare half is cleared, so that equal tensors have equal bytes. */
static void narrow(const struct job *job, const uint8_t *from, uint8_t *to)
{
    const struct nest *nest = job->state;
    struct nest_cursor cursor = nest_seek(nest, 0);

    to[memory_span(primitive_destination(job->desc)).last >> 1] = 0;
    for (int64_t left = nest_positions(nest); left > 0; left--, nest_step(nest, &cursor)) {
        int64_t at = cursor.offsets[TO], shift = (at & 1) * 4;

        to[at >> 1] =
            (uint8_t)((to[at >> 1] & 0xf0 >> shift) | (from[cursor.offsets[FROM]] & 15) << shift);
    }
}

static void run(const struct job *job)
{
    (widens(job->desc) ? widen
                       : narrow)(job, (const uint8_t *)job->args[SOURCE],
                                 (uint8_t *)job->args[job->desc->attributes.post.stores[0].arg]);
}

const struct implementation nibble_copy = {"nibbles", prepare, run};
