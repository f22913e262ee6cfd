/* The portable GEMM kernel: one body, which the compiler specialises for each shape of tile. */
#include "cpu/gemm.h"

#include <string.h>

#include "base/util.h"
#include "cpu/generic/clones.h"
#include "cpu/generic/gemm.h"

/* Unlike the rest of the library, this file may fuse a multiply with an add. */
#ifdef __clang__
#pragma clang fp contract(fast)
#else
#pragma GCC optimize("fp-contract=fast")
#endif

/* Sums are held in `floats` or `words`, a few rows at a time. Without vector registers, a vector
 * type would live in memory, and a whole tile of floats would only spill. */
#if HAS_VECTOR_REGISTERS
enum { FLOAT_ROWS = GEMM_MAX_ROWS, WORD_LANES = LANES };
typedef float floats __attribute__((vector_size(LANES * sizeof(float)), aligned(4), may_alias));
#else
enum { FLOAT_ROWS = 3, WORD_LANES = 1 };
typedef float floats;
#endif
enum { PARTS = LANES * sizeof(float) / sizeof(floats) }; /* of one vector */

#define UNROLLED _Pragma("GCC unroll 8")

typedef uint32_t words
    __attribute__((vector_size(WORD_LANES * sizeof(uint32_t)), aligned(4), may_alias));
typedef float tile_sums[GEMM_MAX_ROWS][PANEL];

struct gemm_geometry generic_gemm_geometry(enum gemm_unit unit)
{
    return (struct gemm_geometry){LANES, PANEL, (int)gemm_facts(unit)->operand_bytes};
}

/* Adds the products of some rows of a tile to their `sums`: `vectors` of `floats`, from `first` on.
 */
SPECIALISED void accumulate(const struct gemm_desc *desc, const struct gemm_args *at,
                            const int64_t *row_offsets, float sums[][PANEL], int rows, int first,
                            int vectors)
{
    floats held[GEMM_MAX_ROWS][MAX_VECTORS * PARTS];
    const char *segment = at->a, *b = at->b + first * sizeof(floats);

    UNROLLED for (int r = 0; r < rows; r++) UNROLLED for (int v = 0; v < vectors; v++) held[r][v] =
        desc->resumes || !HAS_VECTOR_REGISTERS ? ((const floats *)sums[r])[first + v] : (floats){0};
    for (int64_t s = 0; s < desc->segments; s++) {
        const float *a[GEMM_MAX_ROWS];

        segment += s ? at->segment_jumps[s - 1] : 0;
        UNROLLED for (int r = 0; r < rows; r++) a[r] = (const float *)(segment + row_offsets[r]);
        for (int64_t k = 0; k < desc->run;
             b += desc->lists_b_rows ? at->segment_jumps[k] : desc->b_row_stride, k++)
            UNROLLED for (int r = 0; r < rows; r++) UNROLLED for (int v = 0; v < vectors; v++)
                held[r][v] += a[r][k] * ((const floats *)b)[v];
    }
    UNROLLED for (int r = 0; r < rows; r++)
        UNROLLED for (int v = 0; v < vectors; v++)((floats *)sums[r])[first + v] = held[r][v];
}

SPECIALISED void accumulate_any_rows(const struct gemm_desc *desc, const struct gemm_args *at,
                                     tile_sums sums, int first, int vectors)
{
    for (int row = 0; row < desc->rows; row += FLOAT_ROWS) {
        const int64_t *offsets = at->row_offsets + row;

        switch (min_of(desc->rows - row, FLOAT_ROWS)) {
        case 1: accumulate(desc, at, offsets, sums + row, 1, first, vectors); break;
        case 2: accumulate(desc, at, offsets, sums + row, 2, first, vectors); break;
        case 3: accumulate(desc, at, offsets, sums + row, 3, first, vectors); break;
        case 4: accumulate(desc, at, offsets, sums + row, 4, first, vectors); break;
        case 5: accumulate(desc, at, offsets, sums + row, 5, first, vectors); break;
        default: accumulate(desc, at, offsets, sums + row, GEMM_MAX_ROWS, first, vectors); break;
        }
    }
}

/* It is large, so that both widths of tile share one copy. */
CLONED_FOR("fma")
static void accumulate_any_shape(const struct gemm_desc *desc, const struct gemm_args *at,
                                 tile_sums sums, int columns)
{
    if (HAS_VECTOR_REGISTERS && columns > LANES)
        accumulate_any_rows(desc, at, sums, 0, MAX_VECTORS);
    else
        for (int first = 0; first * LANES < columns; first++)
            accumulate_any_rows(desc, at, sums, first * PARTS, PARTS);
}

SPECIALISED void apply_epilogue(struct register_epilogue epilogue, float *restrict sums,
                                const float *bias, const float *residual, int columns)
{
    for (int n = 0; epilogue.scales && n < columns; n++)
        sums[n] *= epilogue.scale;
    for (int n = 0; epilogue.adds_bias && n < columns; n++)
        sums[n] += bias[n];
    for (int n = 0; epilogue.adds_residual && n < columns; n++)
        sums[n] += residual[n];
    for (int n = 0; epilogue.clamps && n < columns; n++) {
        float raised = sums[n] < epilogue.low ? epilogue.low : sums[n];

        sums[n] = raised > epilogue.high ? epilogue.high : raised;
    }
}

/* `at` is the call's arguments, moved to the tile's rows and panel; `row` and `column` place it. */
VECTORISED void compute_tile(const struct gemm_desc *desc, const struct gemm_args *at, int64_t row,
                             int64_t column, int columns)
{
    const struct register_epilogue *epilogue = &desc->epilogue;
    size_t row_bytes = columns * sizeof(float);
    tile_sums sums;

    if (desc->resumes || !HAS_VECTOR_REGISTERS) /* vectors can begin as zeros in registers */
        memset(sums, 0, desc->rows * sizeof *sums);
    for (int r = 0; desc->resumes && r < desc->rows; r++)
        memcpy(sums[r], at->sums + r * row_bytes, row_bytes);
    accumulate_any_shape(desc, at, sums, columns);
    for (int r = 0; desc->suspends && r < desc->rows; r++)
        memcpy(at->sums + r * row_bytes, sums[r], row_bytes);
    for (int r = 0; !desc->suspends && r < desc->rows; r++, row++) {
        const float *bias = epilogue->adds_bias ? (const float *)at->bias + column : NULL;
        const float *residual =
            epilogue->adds_residual
                ? (const float *)(at->residual + row * at->residual_stride) + column
                : NULL;

        apply_epilogue(*epilogue, sums[r], bias, residual, columns);
        memcpy((float *)(at->c + row * at->c_stride) + column, sums[r], row_bytes);
    }
}

typedef void tile_function(const struct gemm_desc *, const struct gemm_args *, int64_t, int64_t,
                           int);

VECTORISED void for_each_tile(const struct gemm_args *args, const struct gemm_desc *given,
                              tile_function *compute)
{
    struct gemm_desc desc = *given;
    struct gemm_args at = *args;
    int64_t offsets[GEMM_MAX_ROWS] = {0};

    at.row_offsets = offsets;
    if (desc.has_open_width)
        desc.columns = (int)args->width;
    if (desc.has_open_depth) {
        desc.run = args->steps;
        desc.resumes = args->resumes;
    }
    for (int64_t tile = 0; tile < args->tiles; tile++) {
        for (int64_t r = 0, row = tile * desc.rows; r < desc.rows; r++, row++)
            offsets[r] = desc.lists_rows ? args->row_offsets[row] : row * args->a_stride;
        for (int64_t panel = 0; panel < args->panels; panel++) {
            at.b = args->b + panel * desc.b_panel_stride;
            if (desc.types.has_b_zero)
                at.b_zero = args->b_zero + panel * desc.columns * desc.types.b_zero_stride;
            if (HAS_VECTOR_REGISTERS && desc.columns == PANEL)
                compute(&desc, &at, tile * desc.rows, panel * PANEL, PANEL);
            else
                compute(&desc, &at, tile * desc.rows, panel * desc.columns, desc.columns);
            if (desc.resumes || desc.suspends)
                at.sums += sizeof(float) * desc.rows * desc.columns;
        }
    }
}

SPECIALISED int byte_at(const char *address, bool is_unsigned)
{
    return is_unsigned ? *(const uint8_t *)address : *(const int8_t *)address;
}

/* Unsigned sums wrap as the vector unit's do. Flipping its sign makes a signed byte unsigned. */
SPECIALISED void accumulate_integers(const struct gemm_desc *desc, const struct gemm_args *at,
                                     int first, uint32_t sums[][PANEL], int columns)
{
    const struct gemm_types *types = &desc->types;
    uint8_t a_flip = types->a_is_unsigned ? 0 : 0x80, b_flip = types->b_is_unsigned ? 0 : 0x80;
    uint32_t a_zero = a_flip + (types->has_a_zero ? byte_at(at->a_zero, types->a_is_unsigned) : 0);
    const uint8_t *segment = (const uint8_t *)at->a, *b = (const uint8_t *)at->b + first;
    words held[GEMM_MAX_ROWS] = {0}, b_zeros = (words){0} + b_flip;
    int64_t offsets[GEMM_MAX_ROWS];

    for (int n = 0; types->has_b_zero && n < min_of(WORD_LANES, columns - first); n++)
        b_zeros[n] +=
            byte_at(at->b_zero + (first + n) * types->b_zero_stride, types->b_is_unsigned);
    for (int r = 0; r < GEMM_MAX_ROWS; r++)
        offsets[r] = at->row_offsets[r < desc->rows ? r : 0];
    for (int64_t s = 0; s < desc->segments; s++) {
        segment += s ? at->segment_jumps[s - 1] : 0;
        for (int64_t k = 0; k < desc->run; k++, b += desc->b_row_stride) {
            words row = {0};

            UNROLLED for (int n = 0; n < WORD_LANES; n++) row[n] = b[n];
            row = (row ^ b_flip) - b_zeros;
            UNROLLED for (int r = 0; r < GEMM_MAX_ROWS; r++) held[r] +=
                row * ((segment[offsets[r] + k] ^ a_flip) - a_zero);
        }
    }
    UNROLLED for (int r = 0; r < GEMM_MAX_ROWS; r++) * (words *)&sums[r][first] += held[r];
}

VECTORISED void compute_integer_tile(const struct gemm_desc *desc, const struct gemm_args *at,
                                     int64_t row, int64_t column, int columns)
{
    uint32_t sums[GEMM_MAX_ROWS][PANEL] = {0};
    size_t row_bytes = columns * sizeof **sums;

    for (int r = 0; desc->resumes && r < desc->rows; r++)
        memcpy(sums[r], at->sums + r * row_bytes, row_bytes);
    for (int first = 0; first < columns; first += WORD_LANES)
        accumulate_integers(desc, at, first, sums, columns);
    for (int r = 0; r < desc->rows; r++)
        memcpy(desc->suspends ? at->sums + r * row_bytes
                              : at->c + (row + r) * at->c_stride + column * sizeof **sums,
               sums[r], row_bytes);
}

CLONED_FOR("fma") static void multiply_floats(const void *args, const void *desc)
{
    for_each_tile(args, desc, compute_tile);
}

CLONED_FOR("avx2") static void multiply_integers(const void *args, const void *desc)
{
    for_each_tile(args, desc, compute_integer_tile);
}

rvg_status generic_gemm_create(struct kernel_set *set, const struct gemm_desc *desc,
                               struct kernel *kernel)
{
    kernel->entry = desc->types.unit == GEMM_INT8 ? multiply_integers : multiply_floats;
    return ALLOCATED(kernel->data = arena_copy(set->arena, desc, 1, sizeof *desc));
}
