/* The instructions of each action, in every type.
 *
 * Where sums are wider than weights, a group is two registers. An input of 16 bits lies in the
 * upper one, which a widening instruction may both read and write. Such a sum begins at zero, and
 * meets its bias in the epilogue. */
#include <math.h>

#include "cpu/rv64/depthwise/generator.h"

static int vector(const struct depthwise_generator *g, int group)
{
    return V0 + (group << g->lmul_log2);
}

static int vtype_of(const struct depthwise_generator *g, int64_t bytes)
{
    return rv_vtype(8 * (int)bytes,
                    g->lmul_log2 + log2_of_size(bytes) - log2_of_size(g->facts->sum_bytes));
}

static void set_element_bytes(struct depthwise_generator *g, int64_t bytes)
{
    if (depthwise_widens(g->facts) && bytes != g->element_bytes)
        EMIT(&g->as, RV_VSETVLI, ZERO, ZERO, vtype_of(g, bytes));
    g->element_bytes = bytes;
}

/* Preparing */

static void add_stage(struct depthwise_generator *g, enum action_kind kind)
{
    g->shape.stages[g->shape.stage_count++] = kind;
}

static int take_bound(struct depthwise_generator *g, float bound)
{
    int reg = asm_take_x(&g->as);

    asm_load_immediate(&g->as, reg, asm_float_bits(g->desc->output_bytes, bound));
    return reg;
}

/* An upper bound is a lower bound on the negated sum. Rounding keeps order, so bounds may follow
 * it.
 */
static void prepare_floats(struct depthwise_generator *g)
{
    const struct depthwise_desc *desc = g->desc;
    bool has_high = desc->high < INFINITY, widens = depthwise_widens(g->facts);

    g->negated = has_high && !widens;
    g->sign = asm_take_f(&g->as);
    asm_load_float_bits(&g->as, g->sign, asm_float_bits(desc->output_bytes, has_high ? -1 : 1));
    if (widens && desc->adds_bias)
        add_stage(g, ADD_BIAS);
    if (desc->output_bytes < g->facts->sum_bytes)
        add_stage(g, NARROW);
    if (has_high) {
        g->minus_high = take_bound(g, -desc->high);
        if (!g->negated)
            add_stage(g, NEGATE);
        add_stage(g, APPLY_HIGH);
        add_stage(g, NEGATE);
    }
    if (desc->low > -INFINITY) {
        g->low = take_bound(g, desc->low);
        add_stage(g, APPLY_LOW);
    }
}

static void prepare_integers(struct depthwise_generator *g)
{
    struct assembler *as = &g->as;

    g->zero = ZERO;
    if (g->desc->has_zero) {
        g->zero = asm_take_argument(as, ARGUMENT(zero));
        EMIT(as, g->desc->op == DEPTHWISE_S8 ? RV_LB : RV_LBU, g->zero, 0, g->zero);
    }
    if (!g->desc->requantization.applies)
        return;
    int numbers = asm_take_argument(as, ARGUMENT(requantization));

    g->requantizer = (struct requantizer){as, g->desc->requantization, .group = 1 << g->lmul_log2};
    requantizer_begin(&g->requantizer, numbers);
    asm_release(as, numbers);
    add_stage(g, TO_FLOAT);
    add_stage(g, SCALE);
    add_stage(g, REQUANTIZE);
}

void depthwise_begin_actions(struct depthwise_generator *g)
{
    int channels = asm_take_x(&g->as);

    asm_load_immediate(&g->as, channels, g->desc->channels);
    EMIT(&g->as, RV_VSETVLI, ZERO, channels, vtype_of(g, g->facts->sum_bytes));
    asm_release(&g->as, channels);
    (depthwise_takes_bytes(g->desc->op) ? prepare_integers : prepare_floats)(g);
}

void depthwise_load_constants(struct depthwise_generator *g, int group)
{
    struct assembler *as = &g->as;
    bool widens_bias = g->facts->bias_bytes < g->facts->sum_bytes;
    int bias = g->bias_vector = vector(g, group);

    if (!g->desc->adds_bias) {
        if (!depthwise_widens(g->facts))
            EMIT(as, RV_VMV_V_I, bias, 0);
        return;
    }
    EMIT(as, rv_sized(RV_VLE8_V, g->facts->bias_bytes), bias + widens_bias, g->bias);
    if (widens_bias) {
        EMIT(as, RV_VSETVLI, ZERO, ZERO, vtype_of(g, g->facts->bias_bytes));
        EMIT(as, RV_VFWCVT_F_F_V, bias, bias + 1);
    }
    if (g->desc->requantization.applies)
        EMIT(as, RV_VLE32_V, vector(g, group + 1), g->scale);
}

/* Emitting */

/* Bytes are yet to be widened into the upper register. */
static void load_input(struct depthwise_generator *g, const struct action *action)
{
    int address = seek(g, &g->inputs[action->row], action->position * g->desc->input_pixel);
    bool is_upper = depthwise_widens(g->facts) && !depthwise_takes_bytes(g->desc->op);

    depthwise_touch_ahead(g, address, action);
    EMIT(&g->as, rv_sized(RV_VLE8_V, g->facts->input_bytes), vector(g, action->group) + is_upper,
         address);
}

static void load_weight(struct depthwise_generator *g, const struct action *action)
{
    if (!g->facts->is_maximum)
        EMIT(&g->as, rv_sized(RV_VLE8_V, g->facts->weight_bytes), V0 + action->weight,
             seek(g, &g->weight, action->position * g->strip * g->facts->weight_bytes));
}

/* For the maximum, see raise_to. */
static void multiply(struct depthwise_generator *g, const struct action *action)
{
    struct assembler *as = &g->as;
    bool begins = action->kind == BEGIN_PRODUCT, on_bytes = depthwise_takes_bytes(g->desc->op);
    int sum = vector(g, action->group), weight = V0 + action->weight;
    int other = begins ? g->bias_vector : vector(g, action->input);

    if (g->facts->is_maximum)
        EMIT(as, RV_VMAX_VV, sum, sum, other);
    else if (depthwise_widens(g->facts) && begins)
        EMIT(as, on_bytes ? RV_VWMUL_VV : RV_VFWMUL_VV, sum, sum + 1, weight);
    else if (depthwise_widens(g->facts))
        EMIT(as, on_bytes ? RV_VWMACC_VV : RV_VFWMACC_VV, sum, other + 1, weight);
    else if (begins)
        EMIT(as, g->negated ? RV_VFNMADD_VV : RV_VFMADD_VV, sum, weight, other);
    else
        EMIT(as, g->negated ? RV_VFNMSAC_VV : RV_VFMACC_VV, sum, weight, other);
}

/* vfmax would drop a NaN. Arithmetic gives only the positive one, which as an integer lies above
 * every positive float, and if unsigned below every negative one. */
static void raise_to(struct depthwise_generator *g, int sum, int reg, float bound)
{
    EMIT(&g->as, signbit(bound) ? RV_VMINU_VX : RV_VMAX_VX, sum, sum, reg);
}

static void emit_action(struct depthwise_generator *g, const struct action *action)
{
    struct assembler *as = &g->as;
    const struct depthwise_desc *desc = g->desc;
    int to = vector(g, action->group);

    if (action->element_bytes)
        set_element_bytes(g, action->element_bytes);
    switch (action->kind) {
    case LOAD_INPUT: load_input(g, action); break;
    case WIDEN: /* this is so much quicker than an extension that it repays a change of width */
        EMIT(as, desc->op == DEPTHWISE_S8 ? RV_VWSUB_VX : RV_VWSUBU_VX, to + 1, to, g->zero);
        break;
    case LOAD_WEIGHT: load_weight(g, action); break;
    case BEGIN:
        if (depthwise_widens(g->facts))
            EMIT(as, RV_VWMUL_VX, to, to + 1, ZERO);
        else
            EMIT(as, RV_VFMUL_VF, to, g->bias_vector, g->sign);
        break;
    case BEGIN_PRODUCT:
    case ACCUMULATE: multiply(g, action); break;
    case TO_FLOAT: EMIT(as, RV_VFCVT_F_X_V, to, to); break;
    case SCALE:
        EMIT(as, RV_VFMADD_VV, to, g->bias_vector + (1 << g->lmul_log2), g->bias_vector);
        break;
    case REQUANTIZE:
        requantize_round(&g->requantizer, &to, 1);
        requantize_to_bytes(&g->requantizer, to);
        g->element_bytes = 1;
        break;
    case ADD_BIAS: EMIT(as, RV_VFADD_VV, to, to, g->bias_vector); break;
    case NARROW: EMIT(as, RV_VFNCVT_F_F_W, to, to); break;
    case NEGATE: EMIT(as, RV_VFMUL_VF, to, to, g->sign); break;
    case APPLY_HIGH: raise_to(g, to, g->minus_high, -desc->high); break;
    case APPLY_LOW: raise_to(g, to, g->low, desc->low); break;
    case STORE:
        EMIT(as, rv_sized(RV_VSE8_V, desc->output_bytes), to,
             seek(g, &g->store, action->position * desc->output_pixel));
    }
}

void depthwise_emit_actions(struct depthwise_generator *g, const struct action *actions,
                            size_t count)
{
    g->element_bytes = 0;
    for (size_t i = 0; i < count; i++)
        emit_action(g, &actions[i]);
}
