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

rvg_status pack_scaled_weights(struct plan *plan, int64_t chunk)
{
    const struct memory_desc *weights = &plan->desc->args[MATMUL_WEIGHTS].memory;
    int64_t depth = matrix_rows(weights);

    if (dtype_bytes(plan->desc->args[MATMUL_WEIGHTS_SCALE].memory.dtype) == 1)
        return DECLINE("the scale is narrower than 16 bits");
    RVG_TRY(pack_slot(plan, MATMUL_WEIGHTS,
                      depth * rvg_dtype_bits(weights->dtype) / WEIGHT_WORD_BITS, WEIGHT_WORD_BITS));
    RVG_TRY(pack_slot(plan, MATMUL_WEIGHTS_SCALE, depth / chunk, 32));
    return pack_slot(plan, MATMUL_WEIGHTS_ZERO, depth / chunk, 16);
}
