#include "primitives/scaled_weights.h"

#include "base/dtype.h"
#include "base/util.h"
#include "primitives/gemm/operands.h"
#include "primitives/validate.h"

static bool is_quantized_type(rvg_dtype dtype)
{
    return is_integer_byte(dtype) || dtype == RVG_S4 || dtype == RVG_U4;
}

static int depth_axis(const struct memory_desc *memory, struct scaled_slots slots)
{
    return memory->rank - (slots.is_transposed ? 1 : 2);
}

rvg_status validate_scaled_weights(const struct primitive_desc *desc, struct scaled_slots slots)
{
    const struct memory_desc *integers = &desc->args[slots.integers].memory;
    const struct memory_desc *scale = &desc->args[slots.scale].memory;
    const struct memory_desc *zero = &desc->args[slots.zero].memory;
    struct memory_desc grouped = *integers;
    int axis = depth_axis(integers, slots);
    int64_t depth = integers->dims[axis], groups = scale->dims[axis];

    REQUIRE(is_quantized_type(integers->dtype) && dtype_is_float(scale->dtype),
            "a scale is a float, and goes with integer weights");
    grouped.dims[axis] = groups;
    REQUIRE(memory_same_dims(scale, &grouped) && (groups ? depth % groups : depth) == 0,
            "the scale does not cut the weights into equal groups");
    REQUIRE(!memory_is_present(zero) ||
                (is_integer_byte(zero->dtype) && memory_same_dims(zero, scale)),
            "the zero point is not bytes with the scale's dims");
    REQUIRE(memory_is_present(zero)
                ? slots.common_zero == 0
                : slots.common_zero >= INT8_MIN && slots.common_zero <= UINT8_MAX,
            "the common zero point is not a byte, or is not the only one");
    return RVG_OK;
}

/* A slot of the weights is a word of successive integers. The scales and zeros have `rows` rows, so
 * a group of several chunks gives each of them its value. */
static rvg_status pack_slot(struct plan *plan, const struct scaled_weights *weights, int slot,
                            int64_t rows, int64_t slot_bits)
{
    const struct arg *arg = &plan->desc->args[slot];
    const struct memory_desc *memory = &arg->memory;
    int row = depth_axis(memory, weights->slots), column = 2 * memory->rank - 3 - row;

    if (!memory_is_present(memory))
        return RVG_OK;
    if (!(arg->flags & ARG_CONSTANT))
        return DECLINE("argument %d is not constant", slot);
    for (int axis = 0; axis < memory->rank; axis++)
        if (axis < memory->rank - 2 ? memory->strides[axis] != 0 : memory->strides[axis] < 0)
            return DECLINE("argument %d differs between batches, or runs backwards", slot);

    struct panel_layout layout = {weights->panel, weights->panel,
                                  slot_bits / rvg_dtype_bits(memory->dtype),
                                  .interleaves = slot == weights->slots.integers};
    int64_t down = memory->strides[row], columns = memory->dims[column],
            across = memory->strides[column];
    struct memory_desc integers = {
        memory->dtype, 3, {rows, layout.slot, columns}, {layout.slot * down, down, across}};
    struct memory_desc groups = {memory->dtype,
                                 3,
                                 {memory->dims[row], rows / max_of(memory->dims[row], 1), columns},
                                 {down, 0, across}};
    struct packing packing = packing_in_panels(layout.interleaves ? &integers : &groups, layout);

    packing.bytes += weights->panel * slot_bits / 8; /* the kernels read one row ahead */
    return plan_packing(plan, slot, &packing);
}

int64_t whole_words_dividing(int64_t count, int bits, int64_t most)
{
    while (most > 0 && count % most != 0)
        most -= WEIGHT_WORD_BITS / bits;
    return most;
}

rvg_status scaled_weights_plan(struct plan *plan, struct scaled_slots slots,
                               struct scaled_weights *weights)
{
    const struct arg *args = plan->desc->args;
    const struct memory_desc *integers = &args[slots.integers].memory;
    const struct memory_desc *scale = &args[slots.scale].memory;

    if (!memory_is_present(scale))
        return DECLINE("the weights have no scale");
    if (dtype_bytes(scale->dtype) == 1)
        return DECLINE("the scale is narrower than 16 bits");
    int bits = rvg_dtype_bits(integers->dtype), axis = depth_axis(integers, slots);
    int64_t depth = integers->dims[axis];
    int64_t chunk = depth ? whole_words_dividing(depth / scale->dims[axis], bits, MAX_CHUNK) : 0;
    struct weight_format format = {bits, (int32_t)chunk, (int16_t)slots.common_zero,
                                   integers->dtype == RVG_S8 || integers->dtype == RVG_S4,
                                   memory_is_present(&args[slots.zero].memory)};

    if (chunk == 0)
        return DECLINE("a group is not a whole number of 16-bit words");
    *weights = (struct scaled_weights){slots, format, depth, depth / chunk,
                                       gemm_geometry(&plan->kernels.target, GEMM_F32).panel};
    RVG_TRY(pack_slot(plan, weights, slots.integers, depth * bits / WEIGHT_WORD_BITS,
                      WEIGHT_WORD_BITS));
    RVG_TRY(pack_slot(plan, weights, slots.scale, weights->chunks, 32));
    return pack_slot(plan, weights, slots.zero, weights->chunks, 16);
}

struct weight_panel scaled_weights_at(const struct scaled_weights *weights, char *const *args,
                                      int64_t column, int64_t chunk, int64_t chunks)
{
    const struct weight_format *format = &weights->format;
    int64_t lane = column & (weights->panel - 1);
    int64_t row = (column - lane) * weights->chunks + chunk * weights->panel;

    return (struct weight_panel){
        chunks,
        (const uint16_t *)args[weights->slots.integers] + lane +
            row * format->chunk * format->bits / WEIGHT_WORD_BITS,
        (const float *)args[weights->slots.scale] + lane + row,
        format->has_zeros ? (const int16_t *)args[weights->slots.zero] + lane + row : NULL};
}
