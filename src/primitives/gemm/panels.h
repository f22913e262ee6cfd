/* The right-hand operand of a product, as the kernels read it: panels of columns one after another,
 * each row-major, so that a reduction is one sequential read. The last panel is narrower, and
 * padded to whole vectors. Nothing here depends on the left-hand operand or on blocking. */
#ifndef PRIMITIVES_GEMM_PANELS_H
#define PRIMITIVES_GEMM_PANELS_H

#include "base/util.h"
#include "cpu/gemm.h"
#include "cpu/pack.h"
#include "primitives/chain.h"
#include "primitives/packing.h"

enum { F32_BYTES = sizeof(float) };

struct panels {
    struct gemm_geometry geometry;
    int64_t depth, columns;
    bool has_open_columns; /* all panels have the full width, but any may be the last */
};

static inline struct panels panels_for(const struct target *target, enum gemm_unit unit,
                                       int64_t depth, int64_t columns)
{
    return (struct panels){gemm_geometry(target, unit), depth, columns};
}

static inline int64_t panels_bytes(const struct panels *panels)
{
    return panels->depth * round_up(panels->columns, panels->geometry.vector) *
           panels->geometry.element_bytes;
}

/* The columns that lie in panels of full width. */
static inline int64_t panels_full_columns(const struct panels *panels)
{
    return panels->columns & -panels->geometry.panel;
}

/* The stride of the rows in this column's panel. */
static inline int64_t panels_row_bytes(const struct panels *panels, int64_t column)
{
    int64_t full = panels_full_columns(panels);

    return panels->geometry.element_bytes *
           (column < full ? panels->geometry.panel
                          : round_up(panels->columns - full, panels->geometry.vector));
}

/* In bytes. */
static inline int64_t panels_offset(const struct panels *panels, int64_t row, int64_t column)
{
    int64_t within = column & (panels->geometry.panel - 1);

    return ((column - within) * panels->depth + within) * panels->geometry.element_bytes +
           row * panels_row_bytes(panels, column);
}

/* Packs a constant at compile time. `source` is [matrix..., depth..., columns], with `matrix_axes`
 * leading axes; the matrices follow one another in row-major order. */
struct packing panels_packing(const struct target *target, enum gemm_unit unit,
                              const struct memory_desc *source, int matrix_axes);

/* Packs at run time, from any strides. */
struct panel_packer {
    struct panels panels;
    struct pack_strides source;
    bool by_rows; /* `full` spreads one row over the panels, rather than fill one panel */
    struct kernel full, last;
};

rvg_status panel_packer_create(struct kernel_set *set, const struct panels *panels,
                               struct pack_strides source, struct panel_packer *packer);

/* Copies a part whose columns are whole panels, or end where B does. `source` is the part's first
 * element, and `packed` is the top of its first panel. */
void panel_packer_run(const struct panel_packer *packer, const char *source, char *packed,
                      struct tile part);

#endif
