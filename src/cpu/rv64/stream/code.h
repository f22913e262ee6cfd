/* The stages of the stream generator, and what they pass on.
 *
 * Selection turns an expression into ops, which are instructions with no registers and no LMUL.
 * For each LMUL, a layout then places the ops in the loop nest as instances, orders them, gives
 * them vector registers and estimates their time. The quickest layout that fits is emitted. Nothing
 * spills. */
#ifndef CPU_RV64_STREAM_CODE_H
#define CPU_RV64_STREAM_CODE_H

#include "cpu/rv64/asm/assembler.h"
#include "cpu/stream.h"

enum { VECTOR_REGISTERS = 32, OP_INPUTS = 3, WORD = 4, HALF = 2 };

/* A mask, or the one element that a reduction reads or writes, takes a single vector register. */
enum bank { BANK_NONE, BANK_VECTOR, BANK_SINGLE, BANK_X, BANK_F, BANK_COUNT };

enum form {
    FORM_PLAIN,      /* result, inputs */
    FORM_IMMEDIATE,  /* result, inputs, immediate */
    FORM_FMA,        /* factor, vector factor, addend; it overwrites a vector that dies */
    FORM_MERGE,      /* if clear, if set, mask */
    FORM_HUGE_ANGLE, /* reduced angles, which it overwrites; the angles; a mask of the huge ones */
    FORM_CONSTANT,
    FORM_ACCESS,   /* a load, or a store of its input, at `immediate` bytes from a port */
    FORM_POSITION, /* a port's address, plus `immediate` */
    FORM_STRIDE,   /* a port's column stride */
};

enum { FMA_ADDEND = 2, MERGE_MASK = 2 };

/* A position among the ops, which also names the op's result. 0 stands for none. */
typedef int32_t op_id;

/* Beside those of enum variation: it reads an accumulator after the inner loop. */
enum { VARIES_AT_END = VARIES_AFTER_TAPS << 1 };

/* In an unrolled row whose last strip is shorter: the `vl` that an op needs. */
enum strip_length { WHOLE_STRIP, EITHER_STRIP, SHORT_STRIP };

struct machine_op {
    int opcode;
    op_id inputs[OP_INPUTS];
    uint8_t bank;  /* of the result */
    uint8_t bytes; /* of the result's elements */
    uint8_t sew;   /* the element bytes that vtype must have; 0 for any */
    uint8_t form, port;
    bool is_accumulator; /* other ops update its result */
    uint16_t variation;
    op_id updates; /* the accumulator that it overwrites, which is also an input */
    uint8_t strip_length;
    bool keeps_tail; /* it overwrites the accumulator that it reads, since its strip is short */
    int64_t immediate;
};

/* The start of an op, which has no padding and is all that a layout depends on. */
enum { OP_SHAPE_BYTES = offsetof(struct machine_op, updates) + sizeof(op_id) };

struct code {
    VEC(struct machine_op) ops; /* inputs come before their users */
    const struct port *ports;
    int port_count;
    bool folds_along, folds_down;
    int usual_bytes; /* of an element: HALF if the kernel is all in f16, and else WORD */
};

rvg_status select_ops(const struct stream_desc *desc, struct arena *arena, struct code *code);

/* Whether rows of `columns` in strips of `lanes` are few enough ops to be unrolled. */
bool can_unroll(const struct code *code, int64_t columns, int64_t lanes);

/* The ops of such a row, one strip after another, as if they were those of a single strip. */
rvg_status unroll_row(const struct code *code, int64_t columns, int64_t lanes, struct arena *arena,
                      struct code *unrolled);

static inline bool op_has_effect(const struct machine_op *op)
{
    return op->updates || (op->form == FORM_ACCESS && op->bank == BANK_NONE);
}

static inline bool op_is_scalar(const struct machine_op *op)
{
    return op->bank == BANK_X || op->bank == BANK_F;
}

/* The loop nest. Rows and strips of columns are the outer and the inner loop, in either order.
 *
 *     ENTRY  outer { OUTER  pairs { PAIR }  inner { BEFORE_TAPS  taps { TAPS }  BODY }  END }
 *
 * PAIR, if there is one, is two iterations of the inner loop at once, and leaves it the rest. */
enum section { ENTRY, OUTER, PAIR, BEFORE_TAPS, TAPS, BODY, END, SECTION_COUNT };

/* One execution of an op. Instance 0 stands for none. */
struct instance {
    const struct machine_op *op;
    int32_t inputs[OP_INPUTS];
    enum section section;
    bool is_second; /* of a pair */
    int32_t death;  /* the last moment at which its result is needed */
    int64_t ready;  /* the pipeline model's cycle for its result */
    int reg;
    int overwritten; /* which input an FMA overwrites, in place or as a copy */
};

struct loop_layout {
    int lmul_log2;      /* of elements of `usual_bytes` */
    int64_t lanes;      /* of a whole strip */
    bool down_rows;     /* the strips are the outer loop */
    bool ragged;        /* PAIR also serves for a whole strip and a shorter one that ends the row */
    bool unrolled;      /* the ops are those of unroll_row, so the outer loop runs once */
    int hoisted;        /* vector registers that hold a value across a loop; a limit on entry */
    int64_t last_lanes; /* of an unrolled row's last strip, if that is shorter than its others */
    int usual_bytes;    /* as the code's */
    VEC(struct instance) instances;
    int32_t ends[SECTION_COUNT]; /* the instance after each section's last */
    int most_x;                  /* how many x registers the instances hold at once */
};

/* Time has two moments for each instance: the instance itself, and the gap after it. */
static inline int32_t moment_of(int32_t instance)
{
    return 2 * instance;
}

static inline int32_t moment_after(int32_t instance)
{
    return 2 * instance + 1;
}

static inline int32_t section_begin(const struct loop_layout *layout, enum section section)
{
    return section == ENTRY ? 1 : layout->ends[section - 1];
}

static inline int lmul_for(const struct loop_layout *layout, int bytes)
{
    return layout->lmul_log2 + log2_of_size(bytes) - log2_of_size(layout->usual_bytes);
}

int32_t section_size(const struct loop_layout *layout, enum section section);

/* The vector registers of an op's result. */
int registers_of(const struct loop_layout *layout, const struct machine_op *op);

/* Whether an instance of a ragged pair must keep to the shorter strip. Arithmetic need not. */
static inline bool needs_short_strip(const struct instance *instance)
{
    return instance->is_second && !op_is_scalar(instance->op) &&
           (instance->op->form == FORM_ACCESS || instance->op->updates);
}

static inline int32_t accumulator_of(const struct instance *update)
{
    return update->inputs[update->op->form == FORM_FMA ? FMA_ADDEND : 0];
}

/* Whether an FMA that has its registers found no input to overwrite. */
static inline bool copies_addend(const struct loop_layout *layout, const struct instance *instance)
{
    return instance->op->form == FORM_FMA && instance->overwritten == FMA_ADDEND &&
           instance->reg != layout->instances.items[instance->inputs[FMA_ADDEND]].reg;
}

/* Fills in the instances. Values that do not change in a loop are hoisted out of it while the limit
 * allows, and else computed again in it. */
rvg_status place_instances(const struct code *code, struct arena *arena,
                           struct loop_layout *layout);

/* Fills PAIR with two copies of BODY, whose instances take turns with the second `lag` behind. An
 * in-order core then computes for one while it loads, stores or waits for the other. */
rvg_status pair_instances(struct arena *arena, int32_t lag, struct loop_layout *layout);

/* Reorders the instances of each section, into a new array, so that they hold no more than so many
 * vector registers. The layout has its registers. */
rvg_status schedule_instances(struct arena *arena, int registers, struct loop_layout *layout);

/* False if the registers run out. */
bool allocate_registers(struct loop_layout *layout);

/* Rough cycles for a usual call. */
double estimate_cycles(struct loop_layout *layout, const struct stream_desc *desc,
                       const struct target *target);

/* EXPR_HUGE_ANGLE on vector registers, in place. */
void emit_huge_angles(struct assembler *as, int reduced, int x, int quarter_turns);

rvg_status emit_loops(const struct code *code, struct loop_layout *layout, struct assembler *as);

#endif
