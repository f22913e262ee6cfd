/* What the parts of the IME generator share.
 *
 * A block of sums is two registers, each with two rows of four columns. What belongs to a column is
 * therefore used as a pattern: one register for each block of columns, with its four values twice.
 */
#ifndef CPU_RV64_IME_GENERATOR_H
#define CPU_RV64_IME_GENERATOR_H

#include "base/util.h"
#include "cpu/matrix_unit.h"
#include "cpu/rv64/requantize.h"

enum { IME_BLOCK = 4, IME_DEPTH = 8, IME_DOWN = 3, IME_ACROSS = 4, IME_BYTES = IME_VLEN / 8 };
enum { IME_LANES = IME_BYTES / sizeof(int32_t), IME_LINE_BYTES = 64 };
enum { IME_ROW_BYTES = 2 * IME_ACROSS * IME_BYTES }; /* of a row of blocks of sums */
enum { IME_A = V0, IME_B = V0 + 4, IME_SUMS = V0 + 8 };

/* What a kernel works out once, and keeps on its stack. Each has the room of four registers,
 * and all but the last are patterns. */
enum ime_slot { SLOT_START, SLOT_B_ZERO, SLOT_SCALE, SLOT_BIAS, SLOT_OFFSETS, SLOT_COUNT };

struct ime_byte_epilogue {
    struct requantizer requantizer;
    int pixels, first, count, c_stride, float_start, upcoming;
};

struct ime_generator {
    struct assembler as;
    const struct matrix_kernel_desc *desc;
    const int64_t *tap_offsets;
    int down, across; /* the tile's blocks */
    int64_t slots_at;
    int blocks, a, b, last_plane, sums, row_sums, c;
    int lanes, spare; /* the first holds IME_BYTES */
    struct ime_byte_epilogue bytes;
};

static inline int ime_sums(int down, int across)
{
    return IME_SUMS + 2 * (down * IME_ACROSS + across);
}

#define TAKE_ARGUMENT(as, wanted, field) \
    ((wanted) ? asm_take_argument(as, offsetof(struct matrix_args, field)) : 0)

static inline int64_t ime_slot_at(const struct ime_generator *g, enum ime_slot slot)
{
    return g->slots_at + slot * IME_ACROSS * IME_BYTES;
}

/* Points `spare` at a slot, and returns it. */
static inline int ime_slot(struct ime_generator *g, enum ime_slot slot)
{
    asm_add_immediate(&g->as, g->spare, SP, ime_slot_at(g, slot));
    return g->spare;
}

/* Sums of few products begin at this float, 1.5 * 2^23. They then are floats, but for a
 * subtraction, which takes half as long as a conversion. */
enum { IME_FLOAT_START = 0x4b400000 };

static inline bool ime_sums_are_floats(const struct matrix_kernel_desc *desc)
{
    int64_t most =
        UINT8_MAX * (desc->types.has_b_zero || desc->types.b_is_unsigned ? UINT8_MAX : -INT8_MIN);

    return desc->epilogue.requantization.applies && desc->depth * most < 1 << 22;
}

static inline bool ime_has_start(const struct matrix_kernel_desc *desc)
{
    return desc->types.has_a_zero || ime_sums_are_floats(desc);
}

void ime_emit_slots(struct ime_generator *g);

/* A reduction begins with both pairs of registers of each operand loaded for its first step. */
void ime_emit_first_a(struct ime_generator *g, int pair);
void ime_emit_first_b(struct ime_generator *g, int pair);
void ime_emit_reduction(struct ime_generator *g);

void ime_emit_epilogue(struct ime_generator *g);

/* The parts of those that only a requantising kernel has. */
void ime_begin_bytes(struct ime_generator *g);
void ime_emit_bytes(struct ime_generator *g);

/* The first fills v0 and v1 for the second, and sets the vtype that it needs. That makes `blocks`
 * registers of pattern from words that lie side by side. */
void ime_emit_pattern_indices(struct assembler *as);
void ime_emit_pattern(struct assembler *as, int pattern, int values, int blocks);

/* Stores where each pair of sums of a row of blocks lies in a matrix, as 16-bit offsets. It takes
 * x registers, and overwrites v0 to v5. */
void ime_emit_pair_offsets(struct assembler *as, int half_stride, int address);

/* A block of expanded weights is its steps, the pattern of its scales, and perhaps that of its
 * zeros. */
enum {
    IME_STEP_BYTES = IME_ACROSS * IME_BYTES,
    IME_SCALES_AT = MAX_BLOCK / IME_DEPTH * IME_STEP_BYTES,
    IME_ZEROS_AT = IME_SCALES_AT + IME_STEP_BYTES,
};

static inline int64_t expanded_block_bytes(const struct weight_format *format)
{
    return IME_ZEROS_AT + (format->has_zeros ? IME_STEP_BYTES : 0);
}

rvg_status ime_expander_create(struct kernel_set *set, const struct weight_format *format,
                               struct kernel *kernel);
rvg_status ime_scaled_product_create(struct kernel_set *set, const struct weight_format *format,
                                     struct kernel *kernel);
rvg_status ime_packer_create(struct kernel_set *set, const struct plane_packer_desc *desc,
                             struct kernel *kernel);

#endif
