/* Instruction selection. */
#include <float.h>
#include <math.h>
#include <string.h>

#include "cpu/elementary.h"
#include "cpu/huge_angle.h"
#include "cpu/rv64/stream/builder.h"

/* What a node became. */
struct selection {
    op_id value;
    bool canonical; /* if it is NaN, then the positive one that arithmetic gives */
    /* vfmax and vfmin drop NaN. So a maximum or a minimum also keeps the sum of its inputs'
     * squares, which is NaN just when one of them is, and a chain of them looks at that only once.
     */
    op_id number, squares;
};

struct selector {
    struct code_builder b;
    const struct expr *e;
    struct expr_usage *usage;
    struct selection *selected;
    bool has_long_rows; /* so that a few scalar instructions for each row cost little */
};

static op_id float_op(struct code_builder *b, enum expr_op op, op_id left, op_id right)
{
    return build_binary(b, op, TYPE_F32, left, right);
}

static op_id times(struct code_builder *b, op_id x, float factor)
{
    return float_op(b, EXPR_MUL, x, build_float_like(b, x, factor));
}

/* As a signed integer the canonical NaN is above every float, and as an unsigned one it is below
 * every negative float. So one integer instruction keeps it. */
static op_id at_least(struct code_builder *b, op_id canonical, float bound)
{
    int64_t bits = op_at(b, build_float_like(b, canonical, bound))->immediate;

    return build_vector(b, signbit(bound) ? RV_VMINU_VX : RV_VMAX_VX, op_at(b, canonical)->bytes,
                        build_splat(b, canonical), build_constant(b, TYPE_S32, bits));
}

static op_id bounded(struct code_builder *b, enum expr_op op, const struct selection *x,
                     float bound)
{
    if (op == EXPR_MAX)
        return at_least(b, x->canonical ? x->value : times(b, x->value, 1), bound);
    return times(b, at_least(b, times(b, x->value, -1), -bound), -1);
}

static op_id nan_or_zero(struct code_builder *b, op_id squares)
{
    return at_least(b, times(b, squares, -1), 0);
}

static enum expr_op without_nan(enum expr_op op)
{
    if (op == EXPR_MAX || op == EXPR_MIN)
        return op == EXPR_MAX ? EXPR_MAX_NUMBER : EXPR_MIN_NUMBER;
    return op;
}

static op_id add_squares(struct code_builder *b, op_id sum, const struct selection *x)
{
    if (x->squares)
        return sum ? float_op(b, EXPR_ADD, sum, x->squares) : x->squares;
    return sum ? build_fma(b, EXPR_FMA, x->value, x->value, sum)
               : float_op(b, EXPR_MUL, x->value, x->value);
}

static op_id number_of(const struct selection *x)
{
    return x->squares ? x->number : x->value;
}

static struct selection with_nan(struct code_builder *b, op_id number, op_id squares)
{
    return (struct selection){float_op(b, EXPR_ADD, number, nan_or_zero(b, squares)), true, number,
                              squares};
}

static struct selection select_extreme(struct selector *s, const struct expr_node *node)
{
    const struct selection *x[] = {&s->selected[node->inputs[0]], &s->selected[node->inputs[1]]};
    struct code_builder *b = &s->b;
    float bound;

    for (int i = 0; i < 2; i++)
        if (expr_is_float(s->e, node->inputs[i], &bound) && !isnan(bound))
            return (struct selection){bounded(b, node->op, x[1 - i], bound), true};

    int first = x[1]->squares != 0;
    op_id squares = add_squares(b, add_squares(b, 0, x[first]), x[1 - first]);

    return with_nan(b, float_op(b, without_nan(node->op), number_of(x[0]), number_of(x[1])),
                    squares);
}

/* A 7-bit reciprocal, one step of Newton's method on it, and one on the quotient. */
static op_id select_quotient(struct code_builder *b, op_id dividend, op_id divisor)
{
    op_id inverse = build_vector(b, RV_VFREC7_V, WORD, build_splat(b, divisor), 0);
    op_id product = float_op(b, EXPR_MUL, divisor, inverse);

    inverse = float_op(b, EXPR_MUL, inverse, float_op(b, EXPR_SUB, build_float(b, 2), product));

    op_id quotient = float_op(b, EXPR_MUL, dividend, inverse);
    op_id remainder = build_fma(b, EXPR_FNMA, quotient, divisor, dividend);

    return build_fma(b, EXPR_FMA, remainder, inverse, quotient);
}

static op_id with_integer(struct code_builder *b, enum expr_op op, op_id x, int32_t constant)
{
    return build_binary(b, op, TYPE_S32, x, build_constant(b, TYPE_S32, constant));
}

/* Clears the bits below the point, or leaves at most 1/2, so that rounding then truncates. The
 * conversions that truncate by themselves crash QEMU 7.2. */
static op_id without_fraction(struct code_builder *b, op_id x)
{
    op_id field =
        with_integer(b, EXPR_AND, with_integer(b, EXPR_SHIFT_RIGHT, x, MANTISSA_BITS), 0xff);
    op_id places = build_binary(b, EXPR_SUB, TYPE_S32,
                                build_constant(b, TYPE_S32, EXPONENT_BIAS + MANTISSA_BITS), field);

    places = with_integer(b, EXPR_MIN, with_integer(b, EXPR_MAX, places, 0), 31);
    return build_binary(b, EXPR_SHIFT_LEFT, TYPE_S32,
                        build_binary(b, EXPR_SHIFT_RIGHT, TYPE_S32, x, places), places);
}

static op_id select_conversion(struct code_builder *b, enum expr_type from, enum expr_type to,
                               op_id x)
{
    static const struct conversion {
        uint16_t opcode;
        uint8_t bytes, sew, form;
    } conversions[TYPE_COUNT][TYPE_COUNT] = {
        [TYPE_F32][TYPE_S32] = {RV_VFCVT_X_F_V, .bytes = 4, .sew = 4},
        [TYPE_F32][TYPE_S64] = {RV_VFWCVT_X_F_V, .bytes = 8, .sew = 4},
        [TYPE_F32][TYPE_F16] = {RV_VFNCVT_F_F_W, .bytes = 2, .sew = 2},
        [TYPE_F16][TYPE_F32] = {RV_VFWCVT_F_F_V, .bytes = 4, .sew = 2},
        [TYPE_S32][TYPE_F32] = {RV_VFCVT_F_X_V, .bytes = 4, .sew = 4},
        [TYPE_S32][TYPE_S64] = {RV_VSEXT_VF2, .bytes = 8, .sew = 8},
        [TYPE_S64][TYPE_F32] = {RV_VFNCVT_F_X_W, .bytes = 4, .sew = 4},
        [TYPE_S64][TYPE_S32] = {RV_VNSRL_WI, .bytes = 4, .sew = 4, .form = FORM_IMMEDIATE},
    };
    struct conversion c = conversions[from][to];
    struct machine_op op = {c.opcode, .bank = BANK_VECTOR, .bytes = c.bytes, .sew = c.sew,
                            .form = c.form};

    if (op_at(b, x)->bank == BANK_X && to == TYPE_F32)
        return build_op(b, (struct machine_op){
                               from == TYPE_S64 ? RV_FCVT_S_L : RV_FCVT_S_W, {x}, BANK_F, WORD});
    x = build_splat(b, x);
    op.inputs[0] = from == TYPE_F32 && to != TYPE_F16 ? without_fraction(b, x) : x;
    return build_op(b, op);
}

static op_id select_bitcast(struct code_builder *b, enum expr_type to, op_id x)
{
    enum bank bank = to == TYPE_F32 ? BANK_F : BANK_X;

    if (!op_is_scalar(op_at(b, x)) || op_at(b, x)->bank == bank)
        return x;
    return build_op(b,
                    (struct machine_op){bank == BANK_F ? RV_FMV_W_X : RV_FMV_X_W, {x}, bank, WORD});
}

/* A float op with one vector form and one scalar form. */
static op_id either_form(struct code_builder *b, int vector, int scalar, op_id first, op_id second)
{
    int bytes = op_at(b, first)->bytes;

    if (op_is_scalar(op_at(b, first)) && bytes == WORD)
        return build_op(b, (struct machine_op){scalar, {first, second}, BANK_F, WORD});
    return build_vector(b, vector, bytes, build_splat(b, first), build_splat(b, second));
}

static op_id between(struct code_builder *b, op_id x, float low, float high)
{
    return float_op(b, EXPR_MIN_NUMBER, float_op(b, EXPR_MAX_NUMBER, x, build_float(b, low)),
                    build_float(b, high));
}

/* A power of two that brings a scalar's magnitude to between 1/2 and 2, unless that is extreme, and
 * leaves it on its side of 1. */
static op_id normalising_power(struct code_builder *b, op_id magnitude)
{
    enum { EXPONENT_MASK = 0x7f800000, TWICE_THE_BIAS = 0x7f000000 };
    op_id bits = select_bitcast(b, TYPE_S32, between(b, magnitude, 0x1p-126f, 0x1p126f));
    op_id power = select_bitcast(b, TYPE_F32,
                                 build_binary(b, EXPR_SUB, TYPE_S32,
                                              build_constant(b, TYPE_S32, TWICE_THE_BIAS),
                                              with_integer(b, EXPR_AND, bits, EXPONENT_MASK)));

    return float_op(b, EXPR_MAX_NUMBER, float_op(b, EXPR_MIN_NUMBER, power, build_float(b, 1)),
                    times(b, power, 0.5f));
}

/* A vector divide takes as long as 28 multiplies. The product with a scalar's reciprocal, corrected
 * once by its remainder, is the same correctly rounded quotient. Both sides are first scaled, so
 * that only a quotient near underflow loses anything. The guess is kept finite, and the remainder
 * negated, so that infinities and zeros come out as a division gives them. */
static op_id select_division_by_scalar(struct code_builder *b, op_id x, op_id y)
{
    op_id magnitude = float_op(b, EXPR_COPY_SIGN, y, build_float(b, 1));
    op_id power = normalising_power(b, magnitude),
          divisor = float_op(b, EXPR_MUL, magnitude, power);
    op_id reciprocal = float_op(b, EXPR_DIV, build_float(b, 1), divisor);
    op_id negated = float_op(b, EXPR_MUL, x, times(b, float_op(b, EXPR_COPY_SIGN, power, y), -1));
    op_id guess =
        between(b, float_op(b, EXPR_MUL, negated, times(b, reciprocal, -1)), -FLT_MAX, FLT_MAX);
    op_id excess =
        build_fma(b, EXPR_FMA, guess,
                  float_op(b, EXPR_MIN_NUMBER, divisor, build_float(b, FLT_MAX)), negated);

    return build_fma(b, EXPR_FNMA, excess, reciprocal, guess);
}

static op_id select_division(struct selector *s, enum expr_type type, op_id x, op_id y)
{
    const struct machine_op *divisor = op_at(&s->b, y);

    if (type == TYPE_F32 && op_is_scalar(divisor) && !op_is_scalar(op_at(&s->b, x)) &&
        (s->has_long_rows || !divisor->variation))
        return select_division_by_scalar(&s->b, x, y);
    return build_binary(&s->b, EXPR_DIV, type, x, y);
}

/* A square costs less than a magnitude. */
static op_id select_huge_angle(struct code_builder *b, op_id reduced, op_id x, op_id quarter_turns)
{
    op_id is_huge =
        float_op(b, EXPR_LESS_EQUAL, build_float(b, LEAST_HUGE_ANGLE * LEAST_HUGE_ANGLE),
                 float_op(b, EXPR_MUL, x, x));

    reduced = build_splat(b, reduced);
    return build_op(b, (struct machine_op){RV_VCPOP_M,
                                           {reduced, build_splat(b, x), is_huge},
                                           BANK_VECTOR,
                                           WORD,
                                           WORD,
                                           FORM_HUGE_ANGLE,
                                           .immediate = op_at(b, quarter_turns)->immediate != 0});
}

static op_id select_constant(struct code_builder *b, const struct expr_node *node)
{
    float value;

    memcpy(&value, &(int32_t){(int32_t)node->immediate}, sizeof value);
    if (node->type == TYPE_F16)
        return build_sized_float(b, HALF, value);
    op_id constant = build_constant(b, node->type, node->immediate);

    if (node->type != TYPE_MASK)
        return constant;
    return build_binary(b, EXPR_NOT_EQUAL, TYPE_S32, constant, build_constant(b, TYPE_S32, 0));
}

/* Makes an op that was just built run later than its inputs would have it. */
static op_id varying(struct code_builder *b, op_id id, uint32_t variation)
{
    if (b->status == RVG_OK)
        b->code->ops.items[id].variation |= variation;
    return id;
}

/* A fold, by what varies around its loop and what varies in it. */
struct fold {
    enum expr_op op;
    uint32_t around, within;
    op_id start;
};

/* Folds `x`, or else the product of `x` and `factor`, and returns the accumulator. */
static op_id accumulate(struct code_builder *b, struct fold fold, op_id x, op_id factor)
{
    bool splats = op_is_scalar(op_at(b, fold.start));
    int bytes = op_at(b, fold.start)->bytes;
    op_id accumulator = build_op(b, (struct machine_op){splats ? RV_VFMV_V_F : RV_VMV_V_V,
                                                        {fold.start},
                                                        BANK_VECTOR,
                                                        bytes,
                                                        bytes,
                                                        .variation = fold.around,
                                                        .is_accumulator = true});
    op_id update = factor ? build_fma(b, EXPR_FMA, x, factor, accumulator)
                          : float_op(b, fold.op, accumulator, x);

    if (b->status == RVG_OK)
        b->code->ops.items[varying(b, update, fold.within)].updates = accumulator;
    return accumulator;
}

/* The result is in the accumulators: `number`, and `squares` where NaN needs them. */
static struct selection select_fold(struct selector *s, const struct expr_node *node,
                                    struct fold fold)
{
    const struct expr_node *input = &s->e->nodes.items[node->inputs[0]];
    op_id x = s->selected[node->inputs[0]].value, factor = 0, start = fold.start;
    struct code_builder *b = &s->b;

    fold.op = without_nan(node->fold);
    if (fold.op == EXPR_ADD && input->op == EXPR_MUL && s->usage[node->inputs[0]].uses == 1) {
        x = s->selected[input->inputs[0]].value;
        factor = s->selected[input->inputs[1]].value;
    }
    fold.start = start ? start : build_float_like(b, x, expr_fold_identity(fold.op));

    struct selection result = {.number = accumulate(b, fold, x, factor)};

    if (fold.op != node->fold) {
        fold.start = start ? float_op(b, EXPR_MUL, start, start) : build_float_like(b, x, 0);
        result.squares = accumulate(b, fold, x, x);
    }
    return result;
}

static struct selection select_tap_fold(struct selector *s, const struct expr_node *node)
{
    struct selection folded = select_fold(
        s, node, (struct fold){.around = VARIES_BY_COLUMN | VARIES_BY_ROW, VARIES_BY_TAP});

    return folded.squares ? with_nan(&s->b, folded.number, folded.squares)
                          : (struct selection){folded.number, true};
}

/* `start` is a scalar, or 0 for none. */
static op_id across_lanes(struct code_builder *b, enum expr_op fold, op_id lanes, op_id start)
{
    static const int opcodes[EXPR_OP_COUNT] = {[EXPR_ADD] = RV_VFREDUSUM_VS,
                                               [EXPR_MAX_NUMBER] = RV_VFREDMAX_VS,
                                               [EXPR_MIN_NUMBER] = RV_VFREDMIN_VS};
    op_id first =
        start ? build_op(b, (struct machine_op){RV_VFMV_S_F, {start}, BANK_SINGLE, WORD, WORD})
              : lanes;
    op_id folded =
        build_op(b, (struct machine_op){opcodes[fold], {lanes, first}, BANK_SINGLE, WORD, WORD});

    return build_op(b, (struct machine_op){
                           RV_VFMV_F_S, {varying(b, folded, VARIES_AT_END)}, BANK_F, WORD, WORD});
}

/* A sum or a product meets the port's value last, which keeps rounding errors small. An extreme
 * starts from it. */
static void select_fold_into(struct selector *s, const struct expr_node *node)
{
    struct code_builder *b = &s->b;
    enum expr_op op = without_nan(node->fold);
    bool along = b->code->ports[node->port].columns == COLUMNS_BROADCAST;
    bool is_extreme = op != EXPR_ADD && op != EXPR_MUL;
    struct fold fold = {op, along ? VARIES_BY_ROW : VARIES_BY_COLUMN,
                        VARIES_BY_ROW | VARIES_BY_COLUMN};
    op_id old = varying(b, build_load(b, TYPE_F32, node->port, 0),
                        fold.around | (is_extreme || along ? 0 : VARIES_AT_END));

    fold.start = is_extreme ? old : 0;

    struct selection folded = select_fold(s, node, fold);
    op_id result = along ? across_lanes(b, op, folded.number, is_extreme ? 0 : old) : folded.number;

    if (!along && !is_extreme)
        result = float_op(b, op, result, old);
    if (folded.squares) {
        op_id nan = at_least(b, varying(b, times(b, folded.squares, -1), VARIES_AT_END), 0);

        result =
            along ? across_lanes(b, EXPR_ADD, nan, result) : float_op(b, EXPR_ADD, result, nan);
    }
    build_op(b, (struct machine_op){along ? RV_FSW : RV_VSE32_V,
                                    {result},
                                    .form = FORM_ACCESS,
                                    .port = node->port,
                                    .variation = VARIES_AT_END});
    *(along ? &b->code->folds_along : &b->code->folds_down) = true;
}

/* A byte as an f32, perhaps less a zero point; 0 for any other node. */
static op_id select_from_bytes(struct selector *s, const struct expr_node *node)
{
    float zero = 0;

    if (node->op == EXPR_SUB && expr_is_float(s->e, node->inputs[1], &zero))
        node = &s->e->nodes.items[node->inputs[0]];
    if (node->op != EXPR_CONVERT || node->type != TYPE_F32)
        return 0;
    return build_float_of_byte(&s->b, s->selected[node->inputs[0]].value, zero);
}

static struct selection select_node(struct selector *s, const struct expr_node *node)
{
    struct code_builder *b = &s->b;
    enum expr_type from = expr_type_of(s->e, node->inputs[0]);
    op_id x = s->selected[node->inputs[0]].value, y = s->selected[node->inputs[1]].value;
    op_id z = s->selected[node->inputs[2]].value;
    op_id from_bytes = select_from_bytes(s, node);

    if (from_bytes)
        return (struct selection){from_bytes, true};
    switch (node->op) {
    case EXPR_CONSTANT: return (struct selection){select_constant(b, node)};
    case EXPR_LOAD:
        return (struct selection){build_load(b, node->type, node->port, node->immediate)};
    case EXPR_LOAD_AT: return (struct selection){build_load_at(b, node->type, node->port, x)};
    case EXPR_STORE:
        build_store(b, node->type, node->port, node->immediate, x);
        return (struct selection){0};
    case EXPR_LOOK_UP:
        return (struct selection){build_look_up(b, node->port, from, node->immediate, x)};
    case EXPR_FOLD_INTO: select_fold_into(s, node); return (struct selection){0};
    case EXPR_FOLD_TAPS: return select_tap_fold(s, node);
    case EXPR_FMA:
    case EXPR_FNMA: return (struct selection){build_fma(b, node->op, x, y, z), true};
    case EXPR_DIV: return (struct selection){select_division(s, from, x, y), true};
    case EXPR_QUOTIENT: return (struct selection){select_quotient(b, x, y), true};
    case EXPR_HUGE_ANGLE: return (struct selection){select_huge_angle(b, x, y, z)};
    case EXPR_ABS: return (struct selection){either_form(b, RV_VFSGNJX_VV, RV_FSGNJX_S, x, x)};
    case EXPR_SQRT: return (struct selection){either_form(b, RV_VFSQRT_V, RV_FSQRT_S, x, 0), true};
    case EXPR_SELECT: return (struct selection){build_select(b, x, y, z)};
    case EXPR_CONVERT: return (struct selection){select_conversion(b, from, node->type, x), true};
    case EXPR_BITCAST: return (struct selection){select_bitcast(b, node->type, x)};
    default:
        if (type_is_float(from) && without_nan(node->op) != node->op)
            return select_extreme(s, node);
        return (struct selection){build_binary(b, node->op, from, x, y),
                                  node->op != EXPR_COPY_SIGN};
    }
}

static int usual_bytes_of(const struct selector *s)
{
    for (size_t id = 0; id < s->e->nodes.count; id++) {
        const struct expr_node *node = &s->e->nodes.items[id];

        if (s->usage[id].uses && node->type != TYPE_F16 &&
            !(node->op == EXPR_LESS && expr_type_of(s->e, node->inputs[0]) == TYPE_F16))
            return WORD;
    }
    return HALF;
}

rvg_status select_ops(const struct stream_desc *desc, struct arena *arena, struct code *code)
{
    enum { SHORT_ROW = 16 };
    const struct expr *e = desc->expr;
    struct selector s = {
        {code, arena}, e, .has_long_rows = !desc->usual_columns || desc->usual_columns > SHORT_ROW};

    *code = (struct code){.ports = e->ports.items, .port_count = e->ports.count};
    RVG_TRY(expr_analyse(e, arena, &s.usage));
    code->usual_bytes = usual_bytes_of(&s);
    RVG_TRY(NEW(arena, s.selected, e->nodes.count));
    RVG_TRY(PUSH(arena, code->ops, (struct machine_op){0}));
    for (size_t id = 0; id < e->nodes.count && s.b.status == RVG_OK; id++)
        if (s.usage[id].uses)
            s.selected[id] = select_node(&s, &e->nodes.items[id]);
    return s.b.status;
}
