/* Stream kernels: an expression, evaluated over rows x columns, vectorised along the columns. */
#ifndef CPU_STREAM_H
#define CPU_STREAM_H

#include "cpu/expr.h"
#include "cpu/kernel.h"

/* A fold into a port overrides this. */
enum stream_order {
    ALONG_ROWS, /* row after row; on RVV a row may load what the rows before it stored */
    DOWN_ROWS,  /* a strip of columns runs down all rows, with what they share in registers */
    ANY_ORDER,  /* down the rows if a usual row is one strip, so memory is read in order */
    ROW_BY_ROW, /* as ALONG_ROWS on RVV, for any target */
};

struct stream_desc {
    const char *name; /* lives as long as the set */
    const struct expr *expr;
    enum stream_order order;
    /* The extents of a usual call, which guide the choice of strip width; 0 stands for many. Any
     * extents give right results. */
    int64_t usual_rows, usual_columns;
    /* Every call has just `usual_columns`, so a short row needs no loop. */
    bool has_fixed_columns;
    /* If not 0, the width of a strip on RVV. Kernels of one width fold a row in the same order. */
    int64_t lanes;
};

/* Element [row, column] at a tap lies at base + row * row_stride + column * column_stride, plus
 * tap * tap_stride or tap_offsets[tap]. All are in bytes, and may be negative. A field that the
 * port's description makes needless is not read. */
struct port_binding {
    union {
        const void *base;
        int64_t first_index;
    };
    int64_t row_stride, column_stride;
    union {
        int64_t tap_stride;
        const int64_t *tap_offsets;
    };
};

/* The stride that a port's description implies, or else its binding's. */
int64_t stream_column_stride(const struct port *port, const struct port_binding *binding);

/* What kernel_call takes. A kernel leaves it unchanged. It is large, so set the ports in use
 * rather than clear it. */
struct stream_args {
    int64_t rows, columns; /* at least 1 */
    int64_t taps;          /* may be 0 */
    struct port_binding ports[MAX_PORTS];
};

/* The same, for a kernel with few ports, such as one that has no chain. RISC-V takes several
 * instructions for each access to a frame of more than 2 KiB. */
enum { FEW_PORTS = 12 };
struct short_stream_args {
    int64_t rows, columns, taps;
    struct port_binding ports[FEW_PORTS];
};

/* Returns the expression's status if that is a failure, and RVG_UNSUPPORTED if it keeps more values
 * alive than there are registers. The expression is not needed afterwards. */
rvg_status stream_create(struct kernel_set *set, const struct stream_desc *desc,
                         struct kernel *kernel);

/* The same, for a description that ends after the usual extents. */
rvg_status stream_create_for(struct kernel_set *set, const char *name, const struct expr *e,
                             enum stream_order order, int64_t usual_rows, int64_t usual_columns,
                             struct kernel *kernel);

/* A stream kernel, only on RVV, that stores the greatest of the listed taps of one port to another.
 * Both have contiguous bytes. */
struct byte_maximum_desc {
    int from, to;
    bool is_signed;
    int64_t usual_columns;
};

rvg_status rvv_byte_maximum_create(struct kernel_set *set, const struct byte_maximum_desc *desc,
                                   struct kernel *kernel);

#endif
