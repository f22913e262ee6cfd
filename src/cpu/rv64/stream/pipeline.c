#include "cpu/rv64/stream/pipeline.h"

#include "base/util.h"

enum {
    LATENCY = 4, /* of most instructions, until the first register of the result */
    QUEUE = 6,   /* cycles of work that wait at a unit without stalling later instructions */
    LOOP_OVERHEAD = 2,
    PAIRS_OVERHEAD = 4,
    SHORTENING = 2, /* for each instance that keeps to a shorter strip */
    MANY = 1024,
    USUAL_TAPS = 9,
};

struct timing {
    int64_t busy, latency;
    int64_t refill; /* more of both, for lines that come into L1 */
};

static struct timing timing_of(const struct loop_layout *layout, const struct machine_op *op)
{
    static const struct timing reductions[] = {{5, 12}, {6, 15}, {11, 21}, {17, 33}, {54, 57}};
    int64_t registers = layout->lmul_log2 > 0 ? 1 << layout->lmul_log2 : 1;

    switch (op->opcode) {
    case RV_VFDIV_VV:
    case RV_VFDIV_VF:
    case RV_VFRDIV_VF:
    case RV_VFSQRT_V: return (struct timing){32 * registers, 32};
    case RV_FDIV_S:
    case RV_FSQRT_S: return (struct timing){0, 15};
    case RV_VFREDUSUM_VS:
    case RV_VFREDMAX_VS:
    case RV_VFREDMIN_VS: return reductions[layout->lmul_log2 + 1];
    case RV_VLUXEI8_V:
    case RV_VLUXEI32_V:
    case RV_VLUXEI64_V:
    case RV_VLSE8_V:
    case RV_VLSE16_V:
    case RV_VLSE32_V:
    case RV_VLSE64_V:
    case RV_VSSE8_V:
    case RV_VSSE16_V:
    case RV_VSSE32_V:
    case RV_VSSE64_V: return (struct timing){layout->lanes, LATENCY + layout->lanes / registers};
    case RV_VFMV_S_F:
    case RV_VFMV_F_S: return (struct timing){1, LATENCY};
    case RV_FSW: return (struct timing){0, 0};
    default: break;
    }
    if (op_is_scalar(op))
        return (struct timing){0, LATENCY};
    if (op->form == FORM_ACCESS) {
        registers = max_of(1, op->bank ? registers_of(layout, op) : registers);
        return op->bank ? (struct timing){2 * registers, LATENCY - 1, 2 * registers}
                        : (struct timing){5 * registers / 2};
    }
    /* Moves and conversions run on half the pipes. */
    return (struct timing){op->inputs[1] && op->form != FORM_MERGE ? registers : 2 * registers,
                           LATENCY + (op->form == FORM_FMA)};
}

struct pipeline pipeline_begin(struct loop_layout *layout)
{
    FOR_EACH (struct instance, instance, layout->instances)
        instance->ready = 0;
    return (struct pipeline){layout};
}

static bool changes_vl(const struct pipeline *pipeline, const struct machine_op *op)
{
    return op->strip_length != EITHER_STRIP && op->strip_length != pipeline->length;
}

int64_t pipeline_start(const struct pipeline *pipeline, const struct instance *instance)
{
    const struct machine_op *op = instance->op;
    int64_t start = pipeline->issue + (changes_vl(pipeline, op) ? SHORTENING : 0);

    for (int i = 0; i < OP_INPUTS; i++)
        start = max_of(start, pipeline->layout->instances.items[instance->inputs[i]].ready);
    if (op->form == FORM_ACCESS || op->sew || !op_is_scalar(op))
        start = max_of(start, pipeline->free_at[op->form == FORM_ACCESS]);
    return start;
}

void pipeline_issue(struct pipeline *pipeline, struct instance *instance)
{
    struct timing timing = timing_of(pipeline->layout, instance->op);
    int64_t start = pipeline_start(pipeline, instance);
    int64_t end = start + timing.busy + timing.refill;

    if (changes_vl(pipeline, instance->op))
        pipeline->length = instance->op->strip_length;
    if (timing.busy)
        pipeline->free_at[instance->op->form == FORM_ACCESS] = end;
    instance->ready = start + timing.refill + timing.latency;
    if (instance->op->updates)
        pipeline->layout->instances.items[accumulator_of(instance)].ready = instance->ready;
    if (timing.busy <= QUEUE)
        end = start + (timing.busy ? timing.busy : QUEUE);
    pipeline->issue = max_of(pipeline->issue + 1, end - QUEUE);
}

/* Of one iteration that follows another. */
static double section_cycles(struct loop_layout *layout, enum section section,
                             double instruction_cost)
{
    struct instance *instances = layout->instances.items;
    int64_t before = 0;

    if (!section_size(layout, section))
        return 0;

    struct pipeline pipeline = pipeline_begin(layout);

    for (int round = 0; round < 2; round++) {
        before = pipeline.issue;
        for (int32_t i = section_begin(layout, section); i < layout->ends[section]; i++) {
            if (copies_addend(layout, &instances[i]))
                pipeline.free_at[0] += registers_of(layout, instances[i].op);
            pipeline_issue(&pipeline, &instances[i]);
        }
        pipeline.issue += LOOP_OVERHEAD;
    }
    return (double)(pipeline.issue - before) + instruction_cost * section_size(layout, section);
}

/* On a core like the model's this only settles near ties. With shorter registers, or out of order,
 * the number of instructions tells more than their order does. */
static double instruction_cost_on(const struct target *target)
{
    return target->vlen >= 256 && target_core(target)->in_order ? 0.3 : 2;
}

double estimate_cycles(struct loop_layout *layout, const struct stream_desc *desc,
                       const struct target *target)
{
    int64_t rows = desc->usual_rows ? desc->usual_rows : MANY;
    int64_t strips = divide_up(desc->usual_columns ? desc->usual_columns : MANY, layout->lanes);

    strips = layout->unrolled ? 1 : strips;
    int64_t inner = layout->down_rows ? rows : strips, outer = layout->down_rows ? strips : rows;
    int64_t pairs = section_size(layout, PAIR) ? inner / 2 : 0;
    double cycles[SECTION_COUNT];

    for (enum section section = 0; section < SECTION_COUNT; section++)
        cycles[section] = section_cycles(layout, section, instruction_cost_on(target));
    FOR_EACH (const struct instance, instance, layout->instances)
        cycles[END] += layout->ragged && needs_short_strip(instance) ? SHORTENING : 0;

    double single = cycles[BEFORE_TAPS] + USUAL_TAPS * cycles[TAPS] + cycles[BODY];

    return cycles[ENTRY] + (double)outer * (cycles[OUTER] + (double)pairs * cycles[PAIR] +
                                            (double)(inner - 2 * pairs) * single + cycles[END] +
                                            LOOP_OVERHEAD + (pairs ? PAIRS_OVERHEAD : 0));
}
