#include "cpu/rv64/stream/stream.h"

#include <math.h>

#include "base/util.h"
#include "cpu/kernel_memo.h"
#include "cpu/rv64/stream/code.h"

enum { LEAST_LMUL_LOG2 = -1, MOST_LMUL_LOG2 = 3, LONGEST_PAIRED = 64 };

/* Registers that an unrolled row leaves unused, if its schedule does not fit without. */
enum { SPARE_STEP = 2, MOST_SPARE = 6 };

/* An unrolled row could fill every register with what rows share, and leave none to schedule in. */
enum { UNROLLED_HOISTED = 8 };

enum { FEW_ROWS = 16, LINE_CYCLES = 14 };

static int64_t lanes_at(const struct code *code, const struct target *target, int lmul_log2)
{
    return (target->vlen << (lmul_log2 + 1)) / 16 / code->usual_bytes;
}

/* Once a strip holds a usual row, a wider one only takes longer. */
static int highest_lmul(const struct code *code, const struct stream_desc *desc,
                        const struct target *target)
{
    int lmul_log2 = MOST_LMUL_LOG2;

    FOR_EACH (const struct machine_op, op, code->ops)
        if (op->bank == BANK_VECTOR && op->bytes > WORD)
            lmul_log2 = MOST_LMUL_LOG2 - 1;
    while (!desc->lanes && desc->usual_columns && lmul_log2 > 0 &&
           lanes_at(code, target, lmul_log2 - 1) >= desc->usual_columns)
        lmul_log2--;
    return lmul_log2;
}

static bool goes_down(const struct code *code, const struct stream_desc *desc, int64_t lanes)
{
    bool one_strip = desc->usual_columns && desc->usual_columns <= lanes;

    if (code->folds_along || code->folds_down)
        return code->folds_down;
    return desc->order == DOWN_ROWS || (desc->order == ANY_ORDER && one_strip);
}

/* What try_layout was given, without instances. No lanes stand for no attempt. */
struct attempt {
    struct loop_layout start;
    int32_t lag;
};

struct search {
    const struct code *code;
    const struct stream_desc *desc;
    struct assembler *as;
    struct attempt latest, winner;
    struct loop_layout best;
    double least_cycles;
};

/* For a layout that has its registers. */
static double consider(struct search *s, struct loop_layout *layout)
{
    double cycles = estimate_cycles(layout, s->desc, &s->as->set->target);

    /* Each strip of a fold down many rows is another pass over their cache lines. */
    if (s->code->folds_down && s->desc->usual_rows > FEW_ROWS)
        cycles += (double)(LINE_CYCLES * s->desc->usual_rows *
                           divide_up(s->desc->usual_columns, layout->lanes));
    if (cycles < s->least_cycles) {
        s->least_cycles = cycles;
        s->best = *layout;
        s->winner = s->latest;
    }
    return cycles;
}

/* Hoists as much as leaves room for the rest. `lag` is 0 for no pairs. Gives infinite cycles if
 * nothing fits. */
static rvg_status try_layout(struct search *s, struct loop_layout *layout, int32_t lag,
                             double *cycles)
{
    struct arena *arena = &s->as->arena;
    struct code code = *s->code;

    s->latest = (struct attempt){{layout->lmul_log2, layout->lanes, layout->down_rows,
                                  layout->ragged, layout->unrolled, layout->hoisted},
                                 lag};
    layout->usual_bytes = code.usual_bytes;
    if (layout->unrolled) {
        RVG_TRY(unroll_row(s->code, s->desc->usual_columns, layout->lanes, arena, &code));
        layout->last_lanes = s->desc->usual_columns % layout->lanes;
    }
    for (*cycles = INFINITY; layout->hoisted >= 0; layout->hoisted--) {
        RVG_TRY(place_instances(&code, arena, layout));
        if (lag)
            RVG_TRY(pair_instances(arena, lag, layout));
        if (allocate_registers(layout))
            break;
    }
    if (layout->hoisted < 0)
        return RVG_OK;
    *cycles = consider(s, layout);

    /* The scheduler counts registers, but does not see the gaps between aligned groups. */
    for (int spare = 0; spare <= (layout->unrolled ? MOST_SPARE : 0); spare += SPARE_STEP) {
        struct loop_layout scheduled = *layout;

        RVG_TRY(schedule_instances(arena, VECTOR_REGISTERS - spare, &scheduled));
        if (allocate_registers(&scheduled)) {
            *cycles = fmin(*cycles, consider(s, &scheduled));
            break;
        }
    }
    return RVG_OK;
}

/* Strict turns hide latencies best, and one copy after the other needs the fewest registers.
 * Unrolled rows take no turns, which would lead the prefetcher astray. */
static rvg_status try_pairs(struct search *s, const struct loop_layout *single)
{
    int32_t size = section_size(single, BODY), lags[] = {1, size};
    int64_t usual = single->down_rows ? s->desc->usual_rows : s->desc->usual_columns;
    int64_t unit = single->down_rows ? 1 : single->lanes;
    double cycles;

    if (section_size(single, TAPS) || size > LONGEST_PAIRED || (usual && usual <= unit))
        return RVG_OK;
    for (size_t i = single->unrolled; i < COUNT_OF(lags); i++) {
        struct loop_layout paired = *single;

        paired.ragged = usual % (2 * unit) > unit;
        RVG_TRY(try_layout(s, &paired, lags[i], &cycles));
    }
    return RVG_OK;
}

/* Rows go in pairs only where their order is free. */
static rvg_status try_unrolled(struct search *s, const struct loop_layout *looped)
{
    struct loop_layout layout = {looped->lmul_log2, looped->lanes, .down_rows = true,
                                 .unrolled = true, .hoisted = UNROLLED_HOISTED};
    double cycles;

    if (!s->desc->has_fixed_columns || !can_unroll(s->code, s->desc->usual_columns, layout.lanes))
        return RVG_OK;
    RVG_TRY(try_layout(s, &layout, 0, &cycles));
    return isinf(cycles) || s->desc->order == ALONG_ROWS || s->desc->order == ROW_BY_ROW
               ? RVG_OK
               : try_pairs(s, &layout);
}

static rvg_status choose_layout(struct search *s)
{
    const struct target *target = &s->as->set->target;

    for (int lmul_log2 = highest_lmul(s->code, s->desc, target); lmul_log2 >= LEAST_LMUL_LOG2;
         lmul_log2--) {
        struct loop_layout layout = {lmul_log2, lanes_at(s->code, target, lmul_log2),
                                     .hoisted = VECTOR_REGISTERS - 1};
        double cycles;

        if (s->desc->lanes && s->desc->lanes != layout.lanes)
            continue;
        layout.down_rows = goes_down(s->code, s->desc, layout.lanes);
        RVG_TRY(try_layout(s, &layout, 0, &cycles));
        if (isinf(cycles))
            continue;
        if (cycles > 2 * s->least_cycles && !s->best.unrolled)
            break;
        if (target_core(target)->in_order) {
            RVG_TRY(try_pairs(s, &layout));
            RVG_TRY(try_unrolled(s, &layout));
        }
    }
    if (isinf(s->least_cycles))
        return RVG_FAIL(RVG_UNSUPPORTED, "more than %d values are alive at once", VECTOR_REGISTERS);
    return RVG_OK;
}

static rvg_status find_winner(const struct search *s, void **record)
{
    const struct kernel_set *set = s->as->set;
    const int64_t loops[] = {
        s->desc->order, s->desc->usual_rows,  s->desc->usual_columns, s->desc->has_fixed_columns,
        s->desc->lanes, s->code->folds_along, s->code->folds_down};
    struct encoder *key = memo_begin_key(set->memo, "layout", &set->target);

    put_bytes(key, loops, sizeof loops);
    FOR_EACH (const struct machine_op, op, s->code->ops)
        put_bytes(key, op, OP_SHAPE_BYTES);
    return memo_record(set->memo, sizeof(struct attempt), record);
}

/* Kernels that differ only in their numbers, as quantised layers' do, share one search. */
static rvg_status choose_or_recall_layout(struct search *s)
{
    void *record;
    double cycles;

    if (!s->as->set->memo)
        return choose_layout(s);
    RVG_TRY(find_winner(s, &record));
    struct attempt *kept = record, again = *kept;

    if (again.start.lanes)
        return try_layout(s, &again.start, again.lag, &cycles);
    RVG_TRY(choose_layout(s));
    *kept = s->winner;
    return RVG_OK;
}

static rvg_status generate(const struct stream_desc *desc, struct assembler *as)
{
    struct code code;
    struct search search = {&code, desc, as, .least_cycles = INFINITY};

    RVG_TRY(as->status);
    RVG_TRY(select_ops(desc, &as->arena, &code));
    RVG_TRY(choose_or_recall_layout(&search));
    return emit_loops(&code, &search.best, as);
}

rvg_status rvv_stream_create(struct kernel_set *set, const struct stream_desc *desc,
                             struct kernel *kernel)
{
    struct assembler as = asm_begin(set);

    asm_check(&as, generate(desc, &as));
    return asm_finish(&as, desc->name, kernel);
}
