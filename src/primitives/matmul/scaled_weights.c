#include "base/dtype.h"
#include "base/util.h"
#include "primitives/gemm/operands.h"
#include "primitives/matmul/batches.h"
#include "primitives/matmul/scaled.h"
#include "primitives/validate.h"

static bool is_quantized_type(rvg_dtype dtype)
{
    return is_integer_byte(dtype) || dtype == RVG_S4 || dtype == RVG_U4;
}

rvg_status validate_scaled_weights(const struct primitive_desc *desc)
{
    const struct memory_desc *weights = &desc->args[MATMUL_WEIGHTS].memory;
    const struct memory_desc *scale = &desc->args[MATMUL_WEIGHTS_SCALE].memory;
    const struct memory_desc *zero = &desc->args[MATMUL_WEIGHTS_ZERO].memory;
    struct memory_desc groups = *weights;
    int32_t only_zero = desc->params.matmul.weights_zero;

    REQUIRE(is_quantized_type(weights->dtype) && dtype_is_float(scale->dtype) &&
                !memory_is_present(&desc->args[MATMUL_SOURCE_ZERO].memory),
            "a scale is a float, and goes with integer weights and a source with no zero point");
    groups.dims[groups.rank - 2] = scale->dims[groups.rank - 2];
    REQUIRE(memory_same_dims(scale, &groups) &&
                (matrix_rows(scale) ? matrix_rows(weights) % matrix_rows(scale)
                                    : matrix_rows(weights)) == 0,
            "the scale does not cut the weights into equal groups");
    REQUIRE(!memory_is_present(zero) ||
                (is_integer_byte(zero->dtype) && memory_same_dims(zero, scale)),
            "the zero point is not bytes with the scale's dims");
    REQUIRE(memory_is_present(zero) ? only_zero == 0
                                    : only_zero >= INT8_MIN && only_zero <= UINT8_MAX,
            "the common zero point is not a byte, or is not the only one");
    return RVG_OK;
}

/* A slot of the weights is a word of successive integers. The scales and zeros have `rows` rows, so
 * a group of several chunks gives each of them its value. */
static rvg_status pack_slot(struct plan *plan, int slot, int64_t rows, int64_t slot_bits)
{
    const struct arg *arg = &plan->desc->args[slot];
    const struct memory_desc *memory = &arg->memory;
    int64_t panel = gemm_geometry(&plan->kernels.target, GEMM_F32).panel;
    int row = memory->rank - 2;

    if (!memory_is_present(memory))
        return RVG_OK;
    if (!(arg->flags & ARG_CONSTANT))
        return DECLINE("argument %d is not constant", slot);
    for (int axis = 0; axis < memory->rank; axis++)
        if (axis < row ? memory->strides[axis] != 0 : memory->strides[axis] < 0)
            return DECLINE("argument %d differs between batches, or runs backwards", slot);

    struct panel_layout layout = {panel, panel, slot_bits / rvg_dtype_bits(memory->dtype),
                                  .interleaves = slot == MATMUL_WEIGHTS};
    int64_t down = memory->strides[row], columns = matrix_columns(memory),
            across = memory->strides[row + 1];
    struct memory_desc integers = {
        memory->dtype, 3, {rows, layout.slot, columns}, {layout.slot * down, down, across}};
    struct memory_desc groups = {memory->dtype,
                                 3,
                                 {memory->dims[row], rows / max_of(memory->dims[row], 1), columns},
                                 {down, 0, across}};
    struct packing packing = packing_in_panels(layout.interleaves ? &integers : &groups, layout);

    packing.bytes += panel * slot_bits / 8; /* the kernels read one row ahead */
    return plan_packing(plan, slot, &packing);
}

int64_t whole_words_dividing(int64_t count, int bits, int64_t most)
{
    while (most > 0 && count % most != 0)
        most -= WEIGHT_WORD_BITS / bits;
    return most;
}

rvg_status scaled_weights_plan(struct plan *plan, struct scaled_weights *weights)
{
    const struct primitive_desc *desc = plan->desc;
    const struct memory_desc *integers = &desc->args[MATMUL_WEIGHTS].memory;
    const struct memory_desc *scale = &desc->args[MATMUL_WEIGHTS_SCALE].memory;
    int bits = rvg_dtype_bits(integers->dtype);
    int64_t depth = matrix_rows(integers);

    if (!memory_is_present(scale))
        return DECLINE("the weights have no scale");
    if (dtype_bytes(scale->dtype) == 1)
        return DECLINE("the scale is narrower than 16 bits");
    int64_t chunk = depth ? whole_words_dividing(depth / matrix_rows(scale), bits, MAX_CHUNK) : 0;

    if (chunk == 0)
        return DECLINE("a group is not a whole number of 16-bit words");
    *weights =
        (struct scaled_weights){{bits, (int32_t)chunk, (int16_t)desc->params.matmul.weights_zero,
                                 integers->dtype == RVG_S8 || integers->dtype == RVG_S4,
                                 memory_is_present(&desc->args[MATMUL_WEIGHTS_ZERO].memory)},
                                depth,
                                depth / chunk,
                                gemm_geometry(&plan->kernels.target, GEMM_F32).panel};
    RVG_TRY(pack_slot(plan, MATMUL_WEIGHTS, depth * bits / WEIGHT_WORD_BITS, WEIGHT_WORD_BITS));
    RVG_TRY(pack_slot(plan, MATMUL_WEIGHTS_SCALE, weights->chunks, 32));
    return pack_slot(plan, MATMUL_WEIGHTS_ZERO, weights->chunks, 16);
}

struct weight_panel scaled_weights_at(const struct scaled_weights *weights, char *const *args,
                                      int64_t column, int64_t chunk, int64_t chunks)
{
    const struct weight_format *format = &weights->format;
    int64_t at = column * weights->chunks + chunk * weights->panel;

    return (struct weight_panel){chunks,
                                 (const uint16_t *)args[MATMUL_WEIGHTS] +
                                     at * format->chunk * format->bits / WEIGHT_WORD_BITS,
                                 (const float *)args[MATMUL_WEIGHTS_SCALE] + at,
                                 format->has_zeros ? (const int16_t *)args[MATMUL_WEIGHTS_ZERO] + at
                                                   : NULL};
}

rvg_status scaled_product_plan(struct plan *plan, struct scaled_weights *weights,
                               struct batches *batches)
{
    const struct memory_desc *result = primitive_destination(plan->desc);

    RVG_TRY(scaled_weights_plan(plan, weights));
    RVG_TRY(require_f32_slots(plan->desc, MATMUL_SOURCE + 1));
    *batches = batches_of(plan->desc, MATMUL_SOURCE + 1);
    plan->alignment[result->rank - 1] = weights->panel;
    plan->flops = 2 * (double)memory_elements(result) * (double)weights->depth;
    return RVG_OK;
}
