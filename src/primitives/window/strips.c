#include "primitives/window/strips.h"

#include "base/dtype.h"
#include "cpu/stream.h"
#include "primitives/window/geometry.h"

enum { PORT_GIVEN, PORT_PACKED, PORT_ZERO };

static int64_t window_rows(const struct image *weights)
{
    return weights->size[AXIS_DEPTH] * weights->size[AXIS_HEIGHT];
}

static int64_t row_offset(const struct image *weights, int64_t row)
{
    return row / weights->size[AXIS_HEIGHT] * weights->stride[AXIS_DEPTH] +
           row % weights->size[AXIS_HEIGHT] * weights->stride[AXIS_HEIGHT];
}

/* A strip is a panel of channels, with a row for each tap. Bytes are widened. */
static rvg_status pack_constant(struct plan *plan, int slot, int64_t strip, int64_t weight_bytes)
{
    const struct memory_desc *weights = &plan->desc->args[slot].memory;
    struct image w = image_of(weights);
    struct memory_desc taps = {weights->dtype,
                               MAX_SPATIAL + 1,
                               {w.size[0], w.size[1], w.size[2], w.batch},
                               {w.stride[0], w.stride[1], w.stride[2], w.batch_stride}};
    struct packing packing = packing_in_panels(
        &taps, (struct panel_layout){strip, strip, weight_bytes / dtype_bytes(weights->dtype)});

    return plan_packing(plan, slot, &packing);
}

/* Ports have no 16-bit integer type, so each half is stored on its own. */
static void store_integers(struct expr *e, expr_id weight, const struct memory_desc *zero)
{
    expr_port(e, (struct port){RVG_U8, COLUMNS_STRIDED});
    if (memory_is_present(zero)) {
        expr_port(e, (struct port){zero->dtype, COLUMNS_STRIDED, .same_every_row = true});
        weight = expr_sub(e, weight, expr_load(e, PORT_ZERO, 0));
    }
    for (int half = 0; half < 2; half++)
        expr_store(
            e, PORT_PACKED, half,
            expr_with(e, EXPR_AND, expr_with(e, EXPR_SHIFT_RIGHT, weight, 8 * half), UINT8_MAX));
}

static rvg_dtype float_type(enum depthwise_op op)
{
    return op == DEPTHWISE_F32 ? RVG_F32 : RVG_F16;
}

static rvg_status plan_phase(struct plan *plan, enum depthwise_op op, struct strips *strips)
{
    struct expr e = expr_make(plan->kernels.arena);

    expr_port(&e, (struct port){plan->desc->args[strips->slot].memory.dtype, COLUMNS_STRIDED});
    expr_id weight = expr_load(&e, PORT_GIVEN, 0);

    if (depthwise_takes_bytes(op))
        store_integers(&e, weight, &plan->desc->args[CONV_WEIGHTS_ZERO].memory);
    else
        expr_store(&e, expr_port(&e, (struct port){float_type(op)}), 0, weight);
    return stream_create_for(&plan->kernels, "depthwise_weights", &e, ANY_ORDER, 0,
                             strips->channels, &strips->pack);
}

rvg_status strips_plan(struct plan *plan, int slot, enum depthwise_op op, struct strips *strips)
{
    const struct arg *weights = &plan->desc->args[slot];
    struct image w = image_of(&weights->memory);
    int64_t strip = depthwise_strip(&plan->kernels.target, op), count = divide_up(w.batch, strip);
    int64_t weight_bytes = depthwise_facts(op)->weight_bytes;
    int64_t row_bytes = w.size[AXIS_WIDTH] * strip * weight_bytes;
    bool is_ready = depthwise_takes_bytes(op)
                        ? !memory_is_present(&plan->desc->args[CONV_WEIGHTS_ZERO].memory)
                        : weights->memory.dtype == float_type(op);

    if (depthwise_takes_bytes(op) == dtype_is_float(weights->memory.dtype))
        return DECLINE("one of the source and the weights is of a float type, and one is not");
    *strips = (struct strips){slot, 0, strip, row_bytes, window_rows(&w) * row_bytes};
    if (is_ready && weights->flags & ARG_CONSTANT)
        return pack_constant(plan, slot, strip, weight_bytes);
    plan->items[strips->phases++] = count;
    plan->shared_bytes = count * strips->bytes;
    return plan_phase(plan, op, strips);
}

void strips_pack(const struct strips *strips, const struct job *job)
{
    const struct memory_desc *memory = &job->desc->args[strips->slot].memory;
    struct image w = image_of(memory);
    int64_t bytes = dtype_bytes(memory->dtype), tap_bytes = strips->row_bytes / w.size[AXIS_WIDTH];
    int64_t zero_stride = job->desc->args[CONV_WEIGHTS_ZERO].memory.strides[0];
    const char *zero = job->args[CONV_WEIGHTS_ZERO];
    struct short_stream_args stream;

    stream.taps = 0;
    stream.rows = w.size[AXIS_WIDTH];
    for (int64_t strip = job->first; strip < job->end; strip++) {
        int64_t first = strip * strips->channels;

        stream.columns = min_of(strips->channels, w.batch - first);
        stream.ports[PORT_ZERO] = (struct port_binding){
            {zero_stride ? zero + first * zero_stride : zero}, 0, zero_stride};
        for (int64_t row = 0; row < window_rows(&w); row++) {
            stream.ports[PORT_GIVEN] = (struct port_binding){
                {job->args[strips->slot] + (first * w.batch_stride + row_offset(&w, row)) * bytes},
                w.stride[AXIS_WIDTH] * bytes,
                w.batch_stride * bytes};
            stream.ports[PORT_PACKED] = (struct port_binding){
                {job->shared + strip * strips->bytes + row * strips->row_bytes},
                tap_bytes,
                tap_bytes / strips->channels};
            kernel_call(&strips->pack, &stream);
        }
    }
}
