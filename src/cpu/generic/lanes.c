/* Each loop is written once, and inlined with its op as a constant so that it vectorises. */
#include "cpu/generic/lanes.h"

#include <math.h>
#include <string.h>

#include "cpu/generic/clones.h"
#include "cpu/huge_angle.h"

#ifdef __clang__
#pragma clang diagnostic ignored "-Wpass-failed" /* instrumented builds do not vectorise */
#endif

#define CLONED CLONED_FOR("arch=x86-64-v3")

union lane {
    float f32;
    int32_t s32;
};

SPECIALISED float pick(bool first, float a, float b)
{
    return first ? a : b;
}

SPECIALISED float float_arithmetic(enum expr_op op, float a, float b, float c)
{
    switch (op) {
    case EXPR_ADD: return a + b;
    case EXPR_SUB: return a - b;
    case EXPR_MUL: return a * b;
    case EXPR_DIV:
    case EXPR_QUOTIENT: return a / b;
    case EXPR_FMA: return fmaf(a, b, c);
    case EXPR_FNMA: return fmaf(-a, b, c);
    case EXPR_MAX: return pick(a != a, a, pick(a > b, a, b));
    case EXPR_MIN: return pick(a != a, a, pick(a < b, a, b));
    case EXPR_MAX_NUMBER: return pick(b != b, a, pick(a > b, a, b));
    case EXPR_MIN_NUMBER: return pick(b != b, a, pick(a < b, a, b));
    case EXPR_ABS: return fabsf(a);
    case EXPR_COPY_SIGN: return copysignf(a, b);
    case EXPR_SQRT: return sqrtf(a);
    case EXPR_HUGE_ANGLE:
        return fabsf(b) >= LEAST_HUGE_ANGLE && isfinite(b) ? reduce_huge_angle(b, (int)c) : a;
    default: return a;
    }
}

SPECIALISED union lane float_lane(enum expr_op op, union lane a, union lane b, union lane c)
{
    switch (op) {
    case EXPR_EQUAL: return (union lane){.s32 = a.f32 == b.f32};
    case EXPR_NOT_EQUAL: return (union lane){.s32 = a.f32 != b.f32};
    case EXPR_LESS: return (union lane){.s32 = a.f32 < b.f32};
    case EXPR_LESS_EQUAL: return (union lane){.s32 = a.f32 <= b.f32};
    case EXPR_SELECT: return (union lane){.s32 = a.s32 ? b.s32 : c.s32};
    case EXPR_CONVERT: return (union lane){.s32 = (int32_t)expr_truncate(TYPE_S32, a.f32)};
    default: return (union lane){.f32 = float_arithmetic(op, a.f32, b.f32, c.f32)};
    }
}

SPECIALISED int64_t integer_quotient(int64_t a, int64_t b)
{
    if (b == -1)
        return (int64_t)(0 - (uint64_t)a);
    return b ? a / b : -1;
}

SPECIALISED int64_t integer_arithmetic(enum expr_op op, int64_t a, int64_t b, int64_t c)
{
    switch (op) {
    case EXPR_ADD: return (int64_t)((uint64_t)a + (uint64_t)b);
    case EXPR_SUB: return (int64_t)((uint64_t)a - (uint64_t)b);
    case EXPR_MUL: return (int64_t)((uint64_t)a * (uint64_t)b);
    case EXPR_DIV: return integer_quotient(a, b);
    case EXPR_MAX: return a > b ? a : b;
    case EXPR_MIN: return a < b ? a : b;
    case EXPR_AND: return a & b;
    case EXPR_OR: return a | b;
    case EXPR_XOR: return a ^ b;
    case EXPR_SHIFT_LEFT: return (int64_t)((uint64_t)a << (b & 63));
    case EXPR_SHIFT_RIGHT: return (int64_t)((uint64_t)a >> (b & 63));
    case EXPR_EQUAL: return a == b;
    case EXPR_NOT_EQUAL: return a != b;
    case EXPR_LESS: return a < b;
    case EXPR_LESS_EQUAL: return a <= b;
    case EXPR_SELECT: return a ? b : c;
    default: return a;
    }
}

SPECIALISED union lane integer_lane(enum expr_op op, union lane a, union lane b, union lane c)
{
    switch (op) {
    case EXPR_SHIFT_LEFT: return (union lane){.s32 = (int32_t)((uint32_t)a.s32 << (b.s32 & 31))};
    case EXPR_SHIFT_RIGHT: return (union lane){.s32 = (int32_t)((uint32_t)a.s32 >> (b.s32 & 31))};
    case EXPR_CONVERT: return (union lane){.f32 = (float)a.s32};
    default: return (union lane){.s32 = (int32_t)integer_arithmetic(op, a.s32, b.s32, c.s32)};
    }
}

/* Compilers for RISC-V would otherwise move a lane a byte at a time. */
#define ALIGNED(lanes) __builtin_assume_aligned(lanes, sizeof(union lane))

SPECIALISED union lane lane_at(const char *lanes, int64_t i)
{
    union lane lane;

    memcpy(&lane.s32, ALIGNED(lanes + i * sizeof lane), sizeof lane);
    return lane;
}

/* A loop takes so many lanes in a turn, and its inputs' steps are those of a turn. */
enum { TURN = HAS_VECTOR_REGISTERS ? CHUNK : 1, TURNS_IN_CHUNK = CHUNK / TURN };

SPECIALISED void narrow_loop(enum expr_op op, bool floats, const struct lanes *inputs, char *result,
                             const char *end)
{
    struct lanes a = inputs[0], b = inputs[1], c = inputs[2];

    do {
/* A lane of the result can overlap only the same lane of an input. */
#ifdef __clang__
#pragma clang loop vectorize(assume_safety)
#else
#pragma GCC ivdep
#endif
        for (int i = 0; i < TURN; i++) {
            union lane x = lane_at(a.data, i), y = lane_at(b.data, i), z = lane_at(c.data, i);
            int32_t bits = floats ? float_lane(op, x, y, z).s32 : integer_lane(op, x, y, z).s32;

            memcpy(ALIGNED(result + i * sizeof bits), &bits, sizeof bits);
        }
        a.data += a.step;
        b.data += b.step;
        c.data += c.step;
        result += TURN * sizeof(union lane);
    } while (result < end);
}

#define AS_CASE(OP, count, types)                                 \
    case EXPR_##OP:                                               \
        if ((count) && (types) & (floats ? FOR_FLOAT : FOR_BITS)) \
            narrow_loop(EXPR_##OP, floats, inputs, result, end);  \
        break;

SPECIALISED void narrow_dispatch(enum expr_op op, bool floats, const struct lanes *inputs,
                                 char *result, const char *end)
{
    switch (op) {
        EXPR_OPS(AS_CASE)
    default: break;
    }
}

CLONED static void compute_narrow(struct lane_op op, const struct lanes *inputs, char *result,
                                  int64_t chunks)
{
    struct lanes by_turns[MAX_EXPR_INPUTS];
    const char *end = result + chunks * CHUNK * sizeof(union lane);

#pragma GCC unroll 3
    for (int i = 0; i < MAX_EXPR_INPUTS; i++)
        by_turns[i] = (struct lanes){inputs[i].data, (size_t)inputs[i].step / TURNS_IN_CHUNK};
    if (op.input_type == TYPE_F32)
        narrow_dispatch(op.op, true, by_turns, result, end);
    else
        narrow_dispatch(op.op, false, by_turns, result, end);
}

static int64_t wide_input(struct lanes lanes, enum expr_type type, int64_t i)
{
    const char *chunk = lanes.data + i / CHUNK * lanes.step;
    int64_t value;

    if (type == TYPE_F32)
        return expr_truncate(TYPE_S64, lane_at(chunk, i % CHUNK).f32);
    if (type != TYPE_S64)
        return lane_at(chunk, i % CHUNK).s32;
    memcpy(&value, ALIGNED(chunk + i % CHUNK * sizeof value), sizeof value);
    return value;
}

/* An op with an s64 input or result. These are rare, so there is one loop for all. */
static void compute_wide(struct lane_op op, const struct lanes *inputs, char *result,
                         int64_t chunks)
{
    enum expr_type first_type = op.op == EXPR_SELECT ? TYPE_MASK : op.input_type;

    for (int64_t i = 0; i < chunks * CHUNK; i++) {
        int64_t value = integer_arithmetic(op.op, wide_input(inputs[0], first_type, i),
                                           wide_input(inputs[1], op.input_type, i),
                                           wide_input(inputs[2], op.input_type, i));
        union lane lane = {.s32 = (int32_t)value};

        if (op.type == TYPE_F32)
            lane.f32 = (float)value;
        if (op.type == TYPE_S64)
            memcpy(ALIGNED(result + i * sizeof value), &value, sizeof value);
        else
            memcpy(ALIGNED(result + i * sizeof lane), &lane, sizeof lane);
    }
}

void lanes_compute(struct lane_op op, const struct lanes *inputs, char *result, int64_t chunks)
{
    if (op.type == TYPE_S64 || op.input_type == TYPE_S64)
        compute_wide(op, inputs, result, chunks);
    else
        compute_narrow(op, inputs, result, chunks);
}

/* A row is folded in so many parts side by side, which are then folded in pairs. */
enum { PARTS = 16 };

SPECIALISED void fold_loop(enum expr_op op, const char *restrict lanes, int64_t rows,
                           int64_t columns, float *restrict into)
{
    for (; rows > 0; rows--)
#pragma GCC unroll 1
        for (int64_t i = 0; i < columns; i++, lanes += sizeof(float))
            into[i] = float_arithmetic(op, into[i], lane_at(lanes, 0).f32, 0);
}

/* Folds each column of a dense matrix into its own float. */
VECTORISED void fold_down(enum expr_op op, const char *lanes, int64_t rows, int64_t columns,
                          float *into)
{
    switch (op) {
    case EXPR_ADD: fold_loop(EXPR_ADD, lanes, rows, columns, into); break;
    case EXPR_MUL: fold_loop(EXPR_MUL, lanes, rows, columns, into); break;
    case EXPR_MAX: fold_loop(EXPR_MAX, lanes, rows, columns, into); break;
    case EXPR_MIN: fold_loop(EXPR_MIN, lanes, rows, columns, into); break;
    case EXPR_MAX_NUMBER: fold_loop(EXPR_MAX_NUMBER, lanes, rows, columns, into); break;
    default: fold_loop(EXPR_MIN_NUMBER, lanes, rows, columns, into); break;
    }
}

CLONED static void fold(enum expr_op op, const char *lanes, int64_t count, float *into, bool each)
{
    float parts[PARTS];
    int64_t rest = count % PARTS;

    if (each) {
        fold_down(op, lanes, 1, count, into);
        return;
    }
    if (count >= PARTS) {
        memcpy(parts, lanes, sizeof parts);
        fold_down(op, lanes + sizeof parts, count / PARTS - 1, PARTS, parts);
        for (int half = PARTS / 2; half > 0; half /= 2)
            fold_down(op, (const char *)(parts + half), 1, half, parts);
        fold_down(op, (const char *)parts, 1, 1, into);
    }
    fold_down(op, lanes + (count - rest) * sizeof(float), rest, 1, into);
}

/* Not cloned itself, since compilers export a cloned function whatever its visibility. */
void lanes_fold(enum expr_op op, const char *lanes, int64_t count, float *into, bool each)
{
    fold(op, lanes, count, into, each);
}
