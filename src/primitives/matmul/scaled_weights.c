#include "base/dtype.h"
#include "base/util.h"
#include "primitives/gemm/operands.h"
#include "primitives/matmul/batches.h"
#include "primitives/matmul/scaled.h"
#include "primitives/validate.h"

enum { PARAM_PANEL, PARAM_ROWS }; /* the rows of a packed panel */

static bool is_level(rvg_dtype dtype)
{
    return is_integer_byte(dtype) || dtype == RVG_S4 || dtype == RVG_U4;
}

rvg_status validate_scaled_weights(const struct primitive_desc *desc)
{
    const struct memory_desc *weights = &desc->args[MATMUL_WEIGHTS].memory;
    const struct memory_desc *scale = &desc->args[MATMUL_WEIGHTS_SCALE].memory;
    const struct memory_desc *zero = &desc->args[MATMUL_WEIGHTS_ZERO].memory;
    struct memory_desc groups = *weights;

    REQUIRE(is_level(weights->dtype) && dtype_is_float(scale->dtype) &&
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

/* The bits of a level. Of two in a byte, the first is in the low half. */
static unsigned level_at(const struct memory_desc *weights, const uint8_t *source, int64_t k,
                         int64_t n)
{
    int64_t index = k * weights->strides[0] + n * weights->strides[1];

    return dtype_bytes(weights->dtype) ? source[index] : source[index / 2] >> index % 2 * 4 & 0xf;
}

static void pack_word(const struct packing *packing, const void *source, int64_t row,
                      int64_t column, void *packed, int64_t index)
{
    int bits = rvg_dtype_bits(packing->source.dtype), levels = LEVEL_WORD_BITS / bits;

    for (int i = 0; i < levels; i++)
        ((uint16_t *)packed)[index] |= level_at(&packing->source, source, row * levels + i, column)
                                       << i * bits;
}

/* A group of several chunks gives each of them its value. */
static float group_value(const struct packing *packing, const char *source, int64_t chunk,
                         int64_t column)
{
    const struct memory_desc *groups = &packing->source;
    int64_t group = chunk / (packing->params[PARAM_ROWS] / groups->dims[0]);
    float value = 0;

    dtype_read_float(groups->dtype,
                     source + (group * groups->strides[0] + column * groups->strides[1]) *
                                  dtype_bytes(groups->dtype),
                     &value);
    return value;
}

static void pack_scale(const struct packing *packing, const void *source, int64_t row,
                       int64_t column, void *packed, int64_t index)
{
    ((float *)packed)[index] = group_value(packing, source, row, column);
}

static void pack_zero(const struct packing *packing, const void *source, int64_t row,
                      int64_t column, void *packed, int64_t index)
{
    ((int16_t *)packed)[index] = (int16_t)group_value(packing, source, row, column);
}

static inline void pack_panels(const struct packing *packing, const void *source, void *packed,
                               void (*pack)(const struct packing *, const void *, int64_t, int64_t,
                                            void *, int64_t))
{
    int64_t panel = packing->params[PARAM_PANEL], rows = packing->params[PARAM_ROWS];
    int64_t columns = packing->source.dims[1];

    for (int64_t first = 0; first < columns; first += panel)
        for (int64_t row = 0; row < rows; row++)
            for (int64_t n = 0; n < min_of(panel, columns - first); n++)
                pack(packing, source, row, first + n, packed, first * rows + row * panel + n);
}

static void pack_words(const struct packing *packing, const void *source, void *packed)
{
    pack_panels(packing, source, packed, pack_word);
}

static void pack_scales(const struct packing *packing, const void *source, void *packed)
{
    pack_panels(packing, source, packed, pack_scale);
}

static void pack_zeros(const struct packing *packing, const void *source, void *packed)
{
    pack_panels(packing, source, packed, pack_zero);
}

static rvg_status pack_slot(struct plan *plan, int slot, const struct packing_format *format,
                            int64_t rows, int64_t element_bytes)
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

    struct packing packing = {format,
                              {memory->dtype,
                               2,
                               {memory->dims[row], memory->dims[row + 1]},
                               {memory->strides[row], memory->strides[row + 1]}},
                              {panel, rows},
                              (rows * round_up(matrix_columns(memory), panel) + panel) *
                                  element_bytes};

    return plan_packing(plan, slot, &packing);
}

rvg_status pack_scaled_weights(struct plan *plan, int64_t chunk)
{
    static const struct packing_format words = {"level_words", pack_words},
                                       scales = {"level_scales", pack_scales},
                                       zeros = {"level_zeros", pack_zeros};
    const struct memory_desc *weights = &plan->desc->args[MATMUL_WEIGHTS].memory;
    int64_t depth = matrix_rows(weights);

    if (dtype_bytes(plan->desc->args[MATMUL_WEIGHTS_SCALE].memory.dtype) == 1)
        return DECLINE("the scale is narrower than 16 bits");
    RVG_TRY(pack_slot(plan, MATMUL_WEIGHTS, &words,
                      depth * rvg_dtype_bits(weights->dtype) / LEVEL_WORD_BITS, sizeof(uint16_t)));
    RVG_TRY(pack_slot(plan, MATMUL_WEIGHTS_SCALE, &scales, depth / chunk, sizeof(float)));
    return pack_slot(plan, MATMUL_WEIGHTS_ZERO, &zeros, depth / chunk, sizeof(int16_t));
}
