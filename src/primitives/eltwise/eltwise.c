/* Eltwise and binary: a chain alone, as one stream kernel. */
#include "primitives/eltwise/eltwise.h"

#include <string.h>

#include "base/runtime_size.h"
#include "base/util.h"
#include "primitives/primitive.h"
#include "primitives/tiling.h"

enum {
    JOINED_WIDTH = 1024, /* of short rows that run as one, at most */
    STRIDED_WIDTH = 128, /* columns whose cache lines stay in L1 until the next row */
};

struct eltwise {
    struct matrix_view view;
    struct chain chain;
    struct kernel kernel;
    struct tiling tiling;
    bool keeps_tiles;    /* their shape matters to the cache; others are joined */
    int64_t joined_rows; /* that the kernel takes for one, with what they share repeated */
};

static bool has_source(const struct primitive_desc *desc)
{
    return primitive_class_of(desc->kind)->slot_count > 0;
}

static struct chain_desc chain_for(const struct primitive_desc *desc, struct matrix_view view)
{
    struct chain_desc chain = chain_of_post_ops(desc, view);

    chain.slots = has_source(desc) ? 1 << SOURCE : 0;
    chain.tabulates = true;
    return chain;
}

/* Whether a port has the same short vector for every row, as a bias for each channel does. */
static bool is_periodic(const struct chain_port *port)
{
    return !port->merged[0].row && port->merged[0].column;
}

/* Rows that fill vectors badly can be joined if all ports are dense or periodic. */
static int64_t rows_to_join(const struct chain *chain, const struct expr *e)
{
    int64_t columns = chain->columns.extent, lanes = SHORT_RUN;

    while (lanes < columns)
        lanes *= 2;
    if (columns >= COLUMN_UNIT || 4 * columns >= 3 * lanes || chain->rows.count > 1 ||
        chain->rows.extent * columns < ITEM_ELEMENTS)
        return 1;
    FOR_EACH (const struct chain_port, port, chain->ports) {
        const struct port *described = &e->ports.items[port->port];

        if (is_periodic(port) ? described->is_index || described->columns != COLUMNS_CONTIGUOUS
                              : port->merged[0].row != columns * port->merged[0].column)
            return 1;
    }
    return min_of(COLUMN_UNIT, JOINED_WIDTH / columns);
}

static rvg_status reopen(struct eltwise *self, struct chain_desc desc, struct expr *e)
{
    *e = (struct expr){.arena = e->arena};
    self->view = desc.view;
    return chain_open(&self->chain, &desc, e);
}

/* The columns are the innermost axes along which every argument has one stride. If those are very
 * short and cannot be joined, strided access along the next such axes is cheaper. */
static rvg_status open_best_view(const struct primitive_desc *desc, struct eltwise *self,
                                 struct expr *e)
{
    const struct memory_desc *result = primitive_destination(desc);

    RVG_TRY(reopen(self, chain_for(desc, view_of_run(result, 1, INT64_MAX)), e));

    int64_t first = self->chain.columns.dims[0], second = self->chain.columns.dims[1];

    RVG_TRY(reopen(self, chain_for(desc, view_of_run(result, 1, first)), e));
    self->joined_rows = rows_to_join(&self->chain, e);
    if (self->joined_rows == 1 && prefers_next_run(first, second))
        return reopen(self, chain_for(desc, view_of_run(result, first, first * second)), e);
    return RVG_OK;
}

static bool revisits_lines(const struct expr *e, const struct chain *chain)
{
    FOR_EACH (const struct port, port, e->ports)
        if (port->columns == COLUMNS_STRIDED && chain->rows.extent > 1)
            return true;
    return false;
}

static int64_t widest_tile(const struct eltwise *self, int64_t rows)
{
    return self->keeps_tiles ? max_of(STRIDED_WIDTH, ITEM_ELEMENTS / 4 / rows) : ITEM_ELEMENTS;
}

static int64_t repeated_bytes(const struct eltwise *self, const struct chain_port *port)
{
    return round_up(self->joined_rows * self->chain.columns.extent * port->merged[0].column,
                    RVG_ALIGNMENT);
}

static rvg_status prepare(struct plan *plan)
{
    struct expr e = {.arena = plan->kernels.arena};
    struct eltwise *self;

    RVG_TRY(NEW(e.arena, self, 1));
    RVG_TRY(open_best_view(plan->desc, self, &e));

    struct chain *chain = &self->chain;
    expr_id source = has_source(plan->desc) ? expr_load(&e, chain_port_of(chain, SOURCE), 0) : 0;

    chain_append(chain, &e, source);
    self->keeps_tiles = revisits_lines(&e, chain);
    self->tiling = tiling_make(chain->rows.extent, chain->columns.extent,
                               widest_tile(self, chain->rows.extent), ITEM_ELEMENTS);
    plan->state = self;
    plan->items[0] = tiling_count(&self->tiling);
    plan->flops = (double)(chain->rows.extent * chain->columns.extent) * chain->ops->count;
    FOR_EACH (const struct chain_port, port, chain->ports)
        if (self->joined_rows > 1 && is_periodic(port))
            plan->thread_bytes += repeated_bytes(self, port);

    struct tile usual = tiling_largest(&self->tiling);
    struct stream_desc stream = {
        "eltwise", &e, ANY_ORDER,
        divide_up(min_of(usual.rows, chain->rows.dims[0]), self->joined_rows),
        usual.columns * self->joined_rows};

    return stream_create(&plan->kernels, &stream, &self->kernel);
}

/* Doubles what it has until there is enough. */
static void repeat(char *copies, const void *original, int64_t bytes, int64_t count)
{
    memcpy(copies, original, bytes);
    for (int64_t done = 1; done < count; done *= 2)
        memcpy(copies + done * bytes, copies, min_of(done, count - done) * bytes);
}

OUT_OF_LINE static void run_joined(const struct job *job, struct tile tile,
                                   struct stream_args *stream)
{
    const struct eltwise *self = job->state;
    char *copies = job->scratch;

    chain_bind(&self->chain, job->args, tile, stream->ports);
    FOR_EACH (const struct chain_port, port, self->chain.ports) {
        struct port_binding *binding = &stream->ports[port->port];

        binding->row_stride *= self->joined_rows;
        if (is_periodic(port)) {
            repeat(copies, binding->base, tile.columns * binding->column_stride, self->joined_rows);
            binding->base = copies;
            copies += repeated_bytes(self, port);
        }
    }
    stream->rows = tile.rows / self->joined_rows;
    stream->columns = tile.columns * self->joined_rows;
    if (stream->rows)
        kernel_call(&self->kernel, stream);
    FOR_EACH (const struct chain_port, port, self->chain.ports)
        stream->ports[port->port].first_index +=
            stream->rows * stream->ports[port->port].row_stride;
    stream->rows = 1;
    stream->columns = tile.columns * (tile.rows % self->joined_rows);
    if (stream->columns)
        kernel_call(&self->kernel, stream);
}

static void run_tile(const struct job *job, struct tile tile)
{
    const struct eltwise *self = job->state;
    struct stream_args stream;

    if (self->joined_rows > 1 && tile.columns == self->chain.columns.extent)
        run_joined(job, tile, &stream);
    else
        chain_run(&self->chain, &self->kernel, job->args, tile, &stream);
}

static void run(const struct job *job)
{
    const struct eltwise *self = job->state;

    for (int64_t item = job->first; item < job->end;)
        run_tile(job, tiling_take(&self->tiling, &item, self->keeps_tiles ? item + 1 : job->end));
}

static void run_in_bands(const struct job *job, struct tile tile)
{
    int64_t width = widest_tile(job->state, tile.rows);

    for (int64_t end = tile.column + tile.columns; tile.column < end; tile.column += width) {
        tile.columns = min_of(width, end - tile.column);
        run_tile(job, tile);
    }
}

static void run_region(const struct job *job, const struct region *region)
{
    const struct eltwise *self = job->state;

    region_run_tiles(job, region, primitive_destination(job->desc), &self->view,
                     self->keeps_tiles ? run_in_bands : run_tile);
}

/* There are no slots and no params, and chains are checked elsewhere. */
static rvg_status validate(const struct primitive_desc *desc, struct memory_desc *inner_dims)
{
    (void)desc;
    (void)inner_dims;
    return RVG_OK;
}

const struct implementation eltwise_stream = {"stream", prepare, run, run_region};
static const struct implementation *const implementations[] = {&eltwise_stream, NULL};

const struct primitive_class eltwise_class = {0, validate, implementations};
const struct primitive_class binary_class = {0, validate, implementations};
