#include "cpu/rv64/requantize.h"

#include <stddef.h>

static int take_number(struct assembler *as, enum opcode load, int numbers, size_t offset)
{
    int reg = load == RV_FLW ? asm_take_f(as) : asm_take_x(as);

    EMIT(as, load, reg, offset, numbers);
    return reg;
}

void requantizer_begin(struct requantizer *r, int numbers)
{
#define TAKE(load, field) take_number(r->as, load, numbers, offsetof(struct requantization, field))
    if (r->form.looks_up)
        r->table = TAKE(RV_LD, table);
    if (r->form.clamps) {
        r->low = TAKE(RV_LW, low);
        r->high = TAKE(RV_LW, high);
    }
    if (!r->adds_residual)
        return;
    r->zeros[0] = TAKE(RV_LW, sum.zeros[0]);
    r->zeros[1] = TAKE(RV_LW, sum.zeros[1]);
    r->least = TAKE(RV_LW, sum.least);
    r->scales[0] = TAKE(RV_FLW, sum.scales[0]);
    r->scales[1] = TAKE(RV_FLW, sum.scales[1]);
    r->divisor = TAKE(RV_FLW, sum.scale);
    r->inverse = TAKE(RV_FLW, sum.inverse);
    r->before = TAKE(RV_FLW, sum.before);
    r->after = TAKE(RV_FLW, sum.after);
#undef TAKE
}

static void set_element_bytes(const struct requantizer *r, int bytes)
{
    EMIT(r->as, RV_VSETVLI, ZERO, ZERO, rv_vtype(8 * bytes, __builtin_ctz(r->group * bytes) - 2));
}

void requantize_to_halves(const struct requantizer *r, int halves, int floats)
{
    EMIT(r->as, r->form.is_unsigned ? RV_VFNCVT_XU_F_W : RV_VFNCVT_X_F_W, halves, floats);
}

/* Nothing is shifted out, so vxrm does not matter. */
static void saturate(const struct requantizer *r, int bytes, int halves)
{
    EMIT(r->as, r->form.is_unsigned ? RV_VNCLIPU_WI : RV_VNCLIP_WI, bytes, halves, 0);
}

static void raise_to(const struct requantizer *r, int bytes, int bound)
{
    EMIT(r->as, r->form.is_unsigned ? RV_VMAXU_VX : RV_VMAX_VX, bytes, bytes, bound);
}

/* Each instruction goes through all groups, so that none waits for the one before it. */
void requantize_scale(const struct requantizer *r, const int *sums, int count)
{
    set_element_bytes(r, 4);
    for (int i = 0; i < count; i++)
        EMIT(r->as, RV_VFCVT_F_X_V, sums[i], sums[i]);
    for (int i = 0; i < count; i++)
        EMIT(r->as, RV_VFMADD_VV, sums[i], r->scale, r->bias);
    set_element_bytes(r, 2);
    requantize_round(r, sums, count);
}

void requantize_round(const struct requantizer *r, const int *sums, int count)
{
    for (int i = 0; i < count; i++)
        requantize_to_halves(r, sums[i], sums[i]);
    set_element_bytes(r, 1);
}

void requantize_into(const struct requantizer *r, int bytes, int halves)
{
    saturate(r, bytes, halves);
    if (r->form.clamps) {
        raise_to(r, bytes, r->low);
        EMIT(r->as, r->form.is_unsigned ? RV_VMINU_VX : RV_VMIN_VX, bytes, bytes, r->high);
    }
    if (r->form.looks_up)
        EMIT(r->as, RV_VLUXEI8_V, bytes, r->table, bytes);
}

/* An instruction on the first groups of the spares, and then on each next pair. */
static void emit_for_each(const struct requantizer *r, int count, enum opcode opcode, int first,
                          int second, int third)
{
    for (int offset = 0; offset < count * r->group; offset += r->group)
        EMIT(r->as, opcode, first + offset, second + (second >= V0 ? offset : 0),
             third + (third >= V0 ? offset : 0));
}

/* The arithmetic is that of the post-ops, in every bit: see `unscaled` in functions/rounding.c. */
void requantize_add_each(const struct requantizer *r, const int *sums, int count)
{
    enum opcode subtract = r->form.is_unsigned ? RV_VWSUBU_VX : RV_VWSUB_VX;
    int x = r->spare[1], y = r->spare[0];

    for (int i = 0; i < count; i++) {
        EMIT(r->as, subtract, y + i * r->group, sums[i], r->zeros[0]);
        EMIT(r->as, subtract, sums[i], x + i * r->group, r->zeros[1]);
    }
    set_element_bytes(r, 2);
    emit_for_each(r, count, RV_VFWCVT_F_X_V, x, y, 0);
    for (int i = 0; i < count; i++)
        EMIT(r->as, RV_VFWCVT_F_X_V, y + i * r->group, sums[i]);
    set_element_bytes(r, 4);
    emit_for_each(r, count, RV_VFMUL_VF, x, x, r->scales[0]);
    emit_for_each(r, count, RV_VFMUL_VF, y, y, r->scales[1]);
    emit_for_each(r, count, RV_VFADD_VV, x, x, y);
    emit_for_each(r, count, RV_VFMUL_VF, y, x, r->inverse);
    emit_for_each(r, count, RV_VFNMSAC_VF, x, r->divisor, y);
    emit_for_each(r, count, RV_VFMACC_VF, y, r->inverse, x);
    emit_for_each(r, count, RV_VFADD_VF, y, y, r->before);
    emit_for_each(r, count, RV_VFSUB_VF, y, y, r->after);
    set_element_bytes(r, 2);
    for (int i = 0; i < count; i++)
        requantize_to_halves(r, sums[i], y + i * r->group);
    set_element_bytes(r, 1);
    for (int i = 0; i < count; i++)
        saturate(r, sums[i], sums[i]);
    for (int i = 0; i < count; i++)
        raise_to(r, sums[i], r->least);
}
