#include "primitives/gemm/panels.h"

#include "base/runtime_size.h"

struct packing panels_packing(const struct target *target, enum gemm_unit unit,
                              const struct memory_desc *source, int matrix_axes)
{
    struct gemm_geometry geometry = gemm_geometry(target, unit);

    return packing_in_panels(
        source, (struct panel_layout){geometry.panel, geometry.vector, 1, matrix_axes});
}

AT_LOAD rvg_status panel_packer_create(struct kernel_set *set, const struct panels *panels,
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
    if (panels->has_open_columns) {
        last.destination.row = width * bytes;
        last.usual_columns = width;
    }
    return last.usual_columns ? pack_create(set, &last, &packer->last) : RVG_OK;
}

void panel_packer_run(const struct panel_packer *packer, const char *source, char *packed,
                      struct tile part)
{
    const struct panels *panels = &packer->panels;
    int64_t width = panels->geometry.panel, step = packer->source.column;
    int64_t full = part.columns & -width;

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
