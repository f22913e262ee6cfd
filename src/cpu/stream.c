#include "cpu/stream.h"

#include <string.h>

#include "base/dtype.h"
#include "base/runtime_size.h"
#include "cpu/generic/stream.h"
#include "cpu/kernel_memo.h"
#include "cpu/narrow.h"
#include "cpu/rv64/stream/stream.h"

int64_t stream_column_stride(const struct port *port, const struct port_binding *binding)
{
    if (port->columns == COLUMNS_CONTIGUOUS)
        return port->is_index ? 1 : dtype_bytes(port->dtype);
    return port->columns == COLUMNS_STRIDED ? binding->column_stride : 0;
}

static rvg_status generate(struct kernel_set *set, const void *desc, struct kernel *kernel)
{
    return rvv_stream_create(set, desc, kernel);
}

static rvg_status generate_or_recall(struct kernel_set *set, const struct stream_desc *desc,
                                     struct kernel *kernel)
{
    const struct expr *e = desc->expr;
    const int64_t loops[] = {desc->order, desc->usual_rows, desc->usual_columns,
                             desc->has_fixed_columns, desc->lanes};
    const struct kernel_request request = {
        generate,
        desc,
        {{desc->name, strlen(desc->name)},
         {loops, sizeof loops},
         {e->nodes.items, e->nodes.count * sizeof *e->nodes.items},
         {e->ports.items, e->ports.count * sizeof *e->ports.items}},
    };

    return generate_once(set, &request, kernel);
}

rvg_status stream_create(struct kernel_set *set, const struct stream_desc *desc,
                         struct kernel *kernel)
{
    struct arena scratch = arena_make(&set->arena->allocator);
    struct expr e = expr_make(&scratch);
    struct stream_desc plain = *desc;
    rvg_status status = narrow_expand(desc->expr, set->target.extensions & EXTENSION_ZVFH, &e);

    plain.expr = &e;
    if (status == RVG_OK)
        status = target_has_rvv(&set->target) ? generate_or_recall(set, &plain, kernel)
                                              : generic_stream_create(set, &plain, kernel);
    arena_free(&scratch);
    return status;
}

OUT_OF_LINE rvg_status stream_create_for(struct kernel_set *set, const char *name,
                                         const struct expr *e, enum stream_order order,
                                         int64_t usual_rows, int64_t usual_columns,
                                         struct kernel *kernel)
{
    return stream_create(set, &(struct stream_desc){name, e, order, usual_rows, usual_columns},
                         kernel);
}
