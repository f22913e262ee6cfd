/* The packing in panels, which follows from its two pieces: the full panels, and the last one. */
#include "primitives/packing.h"

#include <string.h>

#include "base/dtype.h"
#include "base/util.h"

_Static_assert(sizeof(struct panel_layout) <= sizeof(int64_t[MAX_PACKING_PARAMS]),
               "it is kept there");

struct panel_layout panel_layout_of(const struct packing *packing)
{
    struct panel_layout layout;

    memcpy(&layout, packing->params, sizeof layout);
    return layout;
}

static int64_t product_of_dims(const struct memory_desc *memory, int64_t first, int64_t end)
{
    int64_t product = 1;

    while (first < end)
        product *= memory->dims[first++];
    return product;
}

/* One past the last axis that counts a panel's rows. */
static int row_axes_end(const struct memory_desc *source, const struct panel_layout *layout)
{
    return source->rank - (layout->interleaves ? 2 : 1);
}

/* Adds an outer axis, and returns the distance that it spans in the packed form. */
static int64_t add_axis(struct piece *piece, int64_t count, int64_t source, int64_t packed)
{
    if (count != 1)
        piece->axes[piece->rank++] = (struct piece_axis){count, {source, packed}};
    return count * packed;
}

/* `count` panels of `columns` each, from the column `first` on. */
static struct piece panels_from(const struct packing *packing, int64_t first, int64_t columns,
                                int64_t count)
{
    const struct memory_desc *source = &packing->source;
    struct panel_layout layout = panel_layout_of(packing);
    struct piece piece = {rvg_dtype_bits(source->dtype)};
    int axis = row_axes_end(source, &layout);
    int64_t column_step = source->strides[source->rank - 1];
    int64_t step = round_up(columns, layout.vector) * layout.slot;

    piece.start.source = first * column_step;
    piece.start.packed = layout.start_bytes * 8 / piece.bits +
                         first * product_of_dims(source, layout.matrix_axes, axis) * layout.slot;
    if (layout.interleaves)
        add_axis(&piece, layout.slot, source->strides[axis], 1);
    else if (source->dtype == RVG_BF16)
        piece.start.packed += layout.slot - 1; /* it is the high half of an f32 */
    add_axis(&piece, columns, column_step, layout.slot);
    while (axis-- > layout.matrix_axes)
        step = add_axis(&piece, source->dims[axis], source->strides[axis], step);
    add_axis(&piece, count, layout.panel * column_step, step);
    for (step = layout.matrix_bytes * 8 / piece.bits; axis >= 0; axis--)
        step = add_axis(&piece, source->dims[axis], source->strides[axis], step);
    return piece;
}

int list_panels(const struct packing *packing, struct piece *pieces)
{
    int64_t columns = packing->source.dims[packing->source.rank - 1];
    int64_t panel = panel_layout_of(packing).panel, rest = columns % panel;
    int count = 0;

    if (!memory_elements(&packing->source))
        return 0;
    if (columns >= panel)
        pieces[count++] = panels_from(packing, 0, panel, columns / panel);
    if (rest)
        pieces[count++] = panels_from(packing, columns - rest, rest, 1);
    return count;
}

/* Each element lies in the low half of its slot. A u8 or a bf16 is wide as it lies. */
static void widen(rvg_dtype dtype, char *slots, int64_t bytes)
{
    for (int64_t i = 1; dtype == RVG_S8 && i < bytes; i += 2)
        slots[i] = (char)(slots[i - 1] & 0x80 ? 0xff : 0);
    for (int64_t i = 0; dtype == RVG_F16 && i < bytes; i += sizeof(float))
        if (slots[i] || slots[i + 1])
            dtype_read_float(dtype, slots + i, (float *)(slots + i));
}

void pack_panels(const struct packing *packing, const void *source, void *packed)
{
    struct panel_layout layout = panel_layout_of(packing);
    struct piece pieces[MAX_PIECES];

    for (int i = 0, count = list_panels(packing, pieces); i < count; i++)
        piece_pack(&pieces[i], source, packed);
    if (layout.slot > 1 && !layout.interleaves)
        widen(packing->source.dtype, packed, packing->bytes);
}

struct packing packing_in_panels(const struct memory_desc *source, struct panel_layout layout)
{
    static const struct packing_format format = {"panels", FOR_COMPILING(pack_panels),
                                                 FOR_COMPILING(list_panels)};
    struct packing packing = {&format, *source};
    int64_t rows = product_of_dims(source, layout.matrix_axes, row_axes_end(source, &layout));

    if (!layout.matrix_bytes)
        layout.matrix_bytes = rows * round_up(source->dims[source->rank - 1], layout.vector) *
                              layout.slot * rvg_dtype_bits(source->dtype) / 8;
    memory_normalise(&packing.source);
    memcpy(packing.params, &layout, sizeof layout);
    packing.bytes = product_of_dims(source, 0, layout.matrix_axes) * layout.matrix_bytes;
    return packing;
}
