/* Running sums and products. Each row of a matrix is the row before it, combined with a row of the
 * source, so the order is that of a plain loop. An item is a strip of one matrix's columns. */
#include "base/dtype.h"
#include "cpu/stream.h"
#include "primitives/copy/copy.h"
#include "primitives/outer_axes.h"
#include "primitives/validate.h"

enum { RESULT = SOURCE_SLOTS, ARGS, PREVIOUS = ARGS }; /* the ports */
enum { MATRIX_RANK = 2 };

/* Columns that lie apart each need a line of the cache. */
enum { CONTIGUOUS_STRIP = 1024, STRIDED_STRIP = 16 };

struct cumulation {
    struct kernel first_row, later_rows;
    int64_t strip, strips;
    int64_t rows_per_call; /* a portable kernel may not read what the same call has written */
    struct port_binding ports[ARGS];
};

static void cumulate_strip(const struct job *job, int64_t item)
{
    const struct cumulation *c = job->state;
    int last = job->desc->args[SOURCE].memory.rank - 1;
    int64_t rows = job_dim(job, SOURCE, last - 1), column = item % c->strips * c->strip;
    struct stream_args args;
    char *at[ARGS];

    outer_seek(job, MATRIX_RANK, item / c->strips, at, ARGS);
    args.columns = min_of(c->strip, job_dim(job, SOURCE, last) - column);
    args.taps = 0;
    for (int64_t row = 0; row < rows && args.columns > 0; row += args.rows) {
        for (int port = 0; port <= PREVIOUS; port++) {
            int arg = port != SOURCE;
            struct port_binding *binding = &args.ports[port];

            *binding = c->ports[arg];
            binding->base = at[arg] + (row - (row && port == PREVIOUS)) * binding->row_stride +
                            column * binding->column_stride;
        }
        args.rows = row ? min_of(c->rows_per_call, rows - row) : 1;
        kernel_call(row ? &c->later_rows : &c->first_row, &args);
    }
}

static void run(const struct job *job)
{
    for (int64_t item = job->first; item < job->end; item++)
        cumulate_strip(job, item);
}

static int64_t count_items(const struct job *job)
{
    const struct cumulation *c = job->state;

    return outer_positions(job->desc, MATRIX_RANK, job->extents) * c->strips;
}

static rvg_status create_kernel(struct plan *plan, struct cumulation *c, struct kernel *kernel)
{
    const struct primitive_desc *desc = plan->desc;
    struct expr e = {.arena = plan->kernels.arena};

    for (int port = 0; port <= PREVIOUS; port++) {
        const struct memory_desc *memory = &desc->args[port != SOURCE].memory;

        expr_port(&e, (struct port){memory->dtype, memory_is_contiguous(memory, memory->rank - 1)
                                                       ? COLUMNS_CONTIGUOUS
                                                       : COLUMNS_STRIDED});
    }
    expr_id value = expr_load(&e, SOURCE, 0);

    if (kernel == &c->later_rows)
        value =
            expr_binary(&e, desc->params.reduction.algorithm == REDUCE_SUM ? EXPR_ADD : EXPR_MUL,
                        expr_load(&e, PREVIOUS, 0), value);
    expr_store(&e, RESULT, 0, value);
    return stream_create(&plan->kernels,
                         &(struct stream_desc){"cumulation", &e, ALONG_ROWS, 0, c->strip}, kernel);
}

static rvg_status prepare(struct plan *plan)
{
    const struct primitive_desc *desc = plan->desc;
    const struct memory_desc *source = &desc->args[SOURCE].memory;
    int last = source->rank - 1;
    struct cumulation *c;

    if (!stores_unchanged(desc, dtype_is_float(source->dtype) ? RVG_F32 : source->dtype))
        return DECLINE("it has no post-ops");
    RVG_TRY(NEW(plan->kernels.arena, c, 1));
    c->strip = min_of(memory_is_contiguous(source, last) ? CONTIGUOUS_STRIP : STRIDED_STRIP,
                      source->dims[last]);
    c->strips = divide_up(source->dims[last], c->strip);
    c->rows_per_call = target_has_rvv(&plan->kernels.target) ? INT64_MAX : 1;
    for (int arg = 0; arg < ARGS; arg++) {
        const struct memory_desc *memory = &desc->args[arg].memory;
        int64_t bytes = dtype_bytes(memory->dtype);

        c->ports[arg].row_stride = memory->strides[last - 1] * bytes;
        c->ports[arg].column_stride = memory->strides[last] * bytes;
    }
    plan->state = c;
    plan->items[0] = outer_positions(desc, MATRIX_RANK, NULL) * c->strips;
    RVG_TRY(create_kernel(plan, c, &c->first_row));
    return create_kernel(plan, c, &c->later_rows);
}

static rvg_status validate(const struct primitive_desc *desc, struct memory_desc *inner_dims)
{
    const struct memory_desc *source = &desc->args[SOURCE].memory;
    const struct memory_desc *result = primitive_destination(desc);

    (void)inner_dims;
    REQUIRE(result == &desc->args[RESULT].memory && source->rank >= MATRIX_RANK &&
                dtype_bytes(source->dtype) && memory_same_dims(source, result),
            "its arguments do not fit together");
    return RVG_OK;
}

static const struct implementation by_rows = {"rows", prepare, run, .count_items = count_items};

const struct primitive_class cumulation_class = {
    SOURCE_SLOTS, validate, (const struct implementation *const[]){&by_rows, NULL}};
