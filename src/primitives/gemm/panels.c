#include "primitives/gemm/panels.h"

#include "base/dtype.h"

enum { PARAM_VECTOR, PARAM_PANEL, PARAM_MATRIX_AXES };

static int64_t product_of_dims(const struct memory_desc *memory, int first, int end)
{
    int64_t product = 1;

    while (first < end)
        product *= memory->dims[first++];
    return product;
}

static struct panels panels_of(const struct packing *packing)
{
    const struct memory_desc *source = &packing->source;

    return (struct panels){
        {(int)packing->params[PARAM_VECTOR], (int)packing->params[PARAM_PANEL],
         (int)dtype_bytes(source->dtype)},
        product_of_dims(source, (int)packing->params[PARAM_MATRIX_AXES], source->rank - 1),
        source->dims[source->rank - 1]};
}

/* In bytes. Rows are counted through all matrices. */
static int64_t source_row_offset(const struct memory_desc *source, int64_t row)
{
    int64_t offset = 0;

    for (int axis = source->rank - 2; axis >= 0; row /= source->dims[axis--])
        offset += row % source->dims[axis] * source->strides[axis];
    return offset * dtype_bytes(source->dtype);
}

static void copy_row(const char *from, int64_t step, char *to, int64_t bytes, int64_t count)
{
    for (; count > 0; count--, from += step, to += bytes) {
        if (bytes == sizeof(uint32_t))
            *(uint32_t *)to = *(const uint32_t *)from;
        else if (bytes == sizeof(uint16_t))
            *(uint16_t *)to = *(const uint16_t *)from;
        else
            *to = *from;
    }
}

/* Panel by panel, so that the source's lines are used again whichever way it is laid out. */
static void pack(const struct packing *packing, const void *from, void *to)
{
    const struct memory_desc *source = &packing->source;
    struct panels panels = panels_of(packing);
    int64_t rows = product_of_dims(source, 0, source->rank - 1);
    int64_t bytes = panels.geometry.element_bytes, step = source->strides[source->rank - 1] * bytes;

    for (int64_t column = 0; column < panels.columns; column += panels.geometry.panel) {
        int64_t width = min_of(panels.geometry.panel, panels.columns - column);

        for (int64_t row = 0; row < rows; row++) {
            int64_t plain = source_row_offset(source, row) + column * step;
            int64_t packed = row / panels.depth * panels_bytes(&panels) +
                             panels_offset(&panels, row % panels.depth, column);

            copy_row((const char *)from + plain, step, (char *)to + packed, bytes, width);
        }
    }
}

struct packing panels_packing(const struct target *target, enum gemm_unit unit,
                              const struct memory_desc *source, int matrix_axes)
{
    static const struct packing_format format = {"panels", pack};
    struct gemm_geometry geometry = gemm_geometry(target, unit);
    struct packing packing = {&format, *source, {geometry.vector, geometry.panel, matrix_axes}};
    struct panels panels = panels_of(&packing);

    memory_normalise(&packing.source);
    packing.bytes = product_of_dims(source, 0, matrix_axes) * panels_bytes(&panels);
    return packing;
}

rvg_status panel_packer_create(struct kernel_set *set, const struct panels *panels,
                               struct pack_strides source, struct panel_packer *packer)
{
    int64_t width = panels->geometry.panel, full = panels_full_columns(panels);
    int64_t bytes = panels->geometry.element_bytes;
    struct pack_desc desc = {bytes, source, {width * bytes, bytes}, panels->depth, width};
    struct pack_desc last = desc;

    /* Wide rows are read in the order in which they lie, since a load that misses costs far more
     * than a store that does. */
    *packer = (struct panel_packer){*panels, source, source.column == bytes && full > 2 * width};
    if (packer->by_rows) {
        desc.source.row = width * bytes;
        desc.destination.row = panels_offset(panels, 0, width);
        desc.usual_rows = full / width;
    }
    if (full > 0)
        RVG_TRY(pack_create(set, &desc, &packer->full));
    last.destination.row = panels_row_bytes(panels, full);
    last.usual_columns = panels->columns - full;
    return last.usual_columns ? pack_create(set, &last, &packer->last) : RVG_OK;
}

void panel_packer_run(const struct panel_packer *packer, const char *source, char *packed,
                      struct tile part)
{
    const struct panels *panels = &packer->panels;
    int64_t width = panels->geometry.panel, step = packer->source.column;
    int64_t full = min_of(part.columns, panels_full_columns(panels) - part.column);

    for (int64_t r = 0; packer->by_rows && full > 0 && r < part.rows; r++)
        pack_call(&packer->full, source + r * packer->source.row,
                  packed + panels_offset(panels, part.row + r, 0), full / width, width);
    for (int64_t n = 0; !packer->by_rows && n < full; n += width)
        pack_call(&packer->full, source + n * step, packed + panels_offset(panels, part.row, n),
                  part.rows, width);
    if (full < part.columns)
        pack_call(&packer->last, source + full * step,
                  packed + panels_offset(panels, part.row, part.column + full) -
                      panels_offset(panels, 0, part.column),
                  part.rows, part.columns - full);
}
