#include "primitives/gemm/runs.h"

#include <stdlib.h>
#include <string.h>

/* Of the weights of one column in a run: times -128, that still fits in 16 bits. */
enum { MOST_MAGNITUDE = INT16_MAX / -INT8_MIN };

/* Each column is scaled to fill the range, so the fewer its weights, the larger they are, and the
 * shorter the runs. Those of a narrow matrix are too little work to hide their setting up. Both
 * kinds are small, and are better widened beforehand. */
enum { LEAST_DEPTH = 64 };

static struct panels panels_of(const struct memory_desc *source, const struct panel_layout *layout)
{
    struct panels panels = {
        {.vector = (int)layout->vector, .panel = (int)layout->panel, .element_bytes = 1},
        .depth = 1,
        .columns = source->dims[source->rank - 1]};

    for (int64_t axis = layout->matrix_axes; axis < source->rank - 1; axis++)
        panels.depth *= source->dims[axis];
    return panels;
}

/* From the last row up, so that a column's longest run moves by a step or two at a time. */
static int32_t survey_column(const int8_t *weights, int64_t stride, int64_t depth, uint8_t *reaches)
{
    int32_t magnitude = 0;
    uint32_t sum = 0;

    for (int64_t row = depth - 1, last = row; row >= 0; row--) {
        sum += (uint32_t)weights[row * stride];
        magnitude += abs(weights[row * stride]);
        while (magnitude > MOST_MAGNITUDE)
            magnitude -= abs(weights[last-- * stride]);
        reaches[row] = (uint8_t)min_of(reaches[row], last - row);
    }
    return (int32_t)sum;
}

static void survey_matrix(const struct panels *panels, char *matrix)
{
    for (int64_t column = 0; column < panels->columns; column++) {
        uint8_t *reaches = (uint8_t *)matrix + reaches_offset(panels, 0, column);

        if (column % panels->geometry.panel == 0)
            memset(reaches, GEMM_LONGEST_RUN - 1, panels->depth);
        int32_t sum = survey_column((int8_t *)matrix + panels_offset(panels, 0, column),
                                    panels_row_bytes(panels, column), panels->depth, reaches);

        memcpy(matrix + column_sums_offset(panels, column), &sum, sizeof sum);
    }
}

static void pack(const struct packing *packing, const void *source, void *packed)
{
    struct panel_layout layout = panel_layout_of(packing);
    struct panels panels = panels_of(&packing->source, &layout);

    pack_panels(packing, source, packed);
    for (int64_t at = 0; at < packing->bytes; at += layout.matrix_bytes)
        survey_matrix(&panels, (char *)packed + at);
}

struct packing weights_packing(const struct target *target, struct gemm_types *types,
                               const struct memory_desc *source, int matrix_axes)
{
    static const struct packing_format format = {"panels_with_runs", FOR_COMPILING(pack),
                                                 FOR_COMPILING(list_panels)};
    struct packing packing = panels_packing(target, types->unit, source, matrix_axes);

    if (types->unit != GEMM_INT8 || types->has_b_zero || !target_has_rvv(target))
        return packing;
    struct panel_layout layout = panel_layout_of(&packing);
    struct panels panels = panels_of(source, &layout);

    types->b_is_widened = panels.depth < LEAST_DEPTH || 2 * panels.columns <= layout.panel;
    if (types->b_is_widened)
        return packing_in_panels(
            source, (struct panel_layout){layout.panel, layout.vector, 2, matrix_axes});
    types->sums_in_runs = !types->b_is_unsigned;
    if (!types->sums_in_runs)
        return packing;
    layout.matrix_bytes =
        round_up(reaches_offset(&panels, 0, round_up(panels.columns, layout.panel)), RVG_ALIGNMENT);
    packing = packing_in_panels(source, layout);
    packing.format = &format;
    return packing;
}
