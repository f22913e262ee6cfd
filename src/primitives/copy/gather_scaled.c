/* A gather of rows from a table of scaled integers. It reads the packing of a product, whose
 * columns are the table's rows, so a language model's embedding and its head can be one copy. */
#include "base/dtype.h"
#include "primitives/copy/copy.h"
#include "primitives/gemm/epilogue.h"
#include "primitives/matmul/batches.h"
#include "primitives/nest.h"

enum { PORT_WORDS, PORT_SCALES, PORT_ZEROS, PORT_VALUES };

struct gather {
    struct scaled_weights table;
    struct nest indices; /* in bytes */
    struct kernel decode;
    struct epilogue epilogue;
};

struct scaled_slots gather_scaled_slots(const struct primitive_desc *desc)
{
    return (struct scaled_slots){GATHER_DATA, GATHER_SCALE, GATHER_ZERO,
                                 desc->params.gather.data_zero, .is_transposed = true};
}

/* Integer `i` of a word. */
static expr_id load_integer(struct expr *e, const struct weight_format *format, int i)
{
    int bit = i * format->bits, sign = format->is_signed << (format->bits - 1);
    expr_id byte = expr_load(e, PORT_WORDS, bit / 8);
    expr_id integer = expr_with(e, EXPR_AND, expr_with(e, EXPR_SHIFT_RIGHT, byte, bit % 8),
                                (1 << format->bits) - 1);

    return expr_with(e, EXPR_SUB, expr_with(e, EXPR_XOR, integer, sign), sign + format->zero);
}

/* The kernel's rows are chunks, and its columns are their words. A zero is read from the low byte
 * of its 16 bits. */
static rvg_status create_decoder(struct plan *plan, struct gather *gather)
{
    const struct weight_format *format = &gather->table.format;
    int per_word = WEIGHT_WORD_BITS / format->bits;
    struct expr e = {.arena = plan->kernels.arena};
    rvg_dtype zeros = format->has_zeros ? plan->desc->args[GATHER_ZERO].memory.dtype : RVG_U8;

    expr_port(&e, (struct port){RVG_U8, COLUMNS_STRIDED});
    expr_port(&e, (struct port){RVG_F32, COLUMNS_BROADCAST});
    expr_port(&e, (struct port){zeros, COLUMNS_BROADCAST});
    expr_port(&e, (struct port){RVG_F32, COLUMNS_STRIDED});
    for (int i = 0; i < per_word; i++) {
        expr_id integer = load_integer(&e, format, i);

        if (format->has_zeros)
            integer = expr_sub(&e, integer, expr_load(&e, PORT_ZEROS, 0));
        expr_store(
            &e, PORT_VALUES, (int64_t)i * F32_BYTES,
            expr_mul(&e, expr_convert(&e, TYPE_F32, integer), expr_load(&e, PORT_SCALES, 0)));
    }
    return stream_create(&plan->kernels,
                         &(struct stream_desc){"decode_row", &e, ALONG_ROWS, gather->table.chunks,
                                               format->chunk / per_word, true},
                         &gather->decode);
}

static rvg_status prepare(struct plan *plan)
{
    const struct primitive_desc *desc = plan->desc;
    const struct memory_desc *indices = &desc->args[GATHER_INDICES].memory;
    struct epilogue_desc epilogue = {chain_of_post_ops(desc, view_row_major(indices->rank + 1)),
                                     NO_ARG, 1, .buffers = true};
    struct gather *gather;

    RVG_TRY(NEW(plan->kernels.arena, gather, 1));
    RVG_TRY(scaled_weights_plan(plan, gather_scaled_slots(desc), &gather->table));
    for (int axis = 0; axis < indices->rank; axis++)
        nest_add(&gather->indices,
                 (struct nest_loop){indices->dims[axis],
                                    {indices->strides[axis] * dtype_bytes(indices->dtype)}});
    plan->state = gather;
    plan->items[0] = memory_elements(indices);
    plan->alignment[indices->rank] = gather->table.depth;
    plan->thread_bytes = gather->table.depth * F32_BYTES;
    RVG_TRY(create_decoder(plan, gather));
    return epilogue_plan(&plan->kernels, &epilogue, &gather->epilogue);
}

static void decode_row(const struct job *job, int64_t index)
{
    const struct gather *gather = job->state;
    const struct scaled_weights *table = &gather->table;
    struct weight_panel row = scaled_weights_at(table, job->args, index, 0, table->chunks);
    int64_t per_word = WEIGHT_WORD_BITS / table->format.bits;
    int64_t word_stride = table->panel * (int64_t)sizeof *row.words;
    struct short_stream_args stream;

    stream.rows = row.chunks;
    stream.columns = table->format.chunk / per_word;
    stream.taps = 0;
    stream.ports[PORT_WORDS] =
        (struct port_binding){{row.words}, stream.columns * word_stride, word_stride};
    stream.ports[PORT_SCALES] = (struct port_binding){{row.scales}, table->panel * F32_BYTES};
    stream.ports[PORT_ZEROS] = (struct port_binding){{row.zeros}, word_stride};
    stream.ports[PORT_VALUES] = (struct port_binding){
        {job->scratch}, (int64_t)table->format.chunk * F32_BYTES, per_word * F32_BYTES};
    kernel_call(&gather->decode, &stream);
}

static void run_tile(const struct job *job, struct tile tile)
{
    const struct gather *gather = job->state;
    const struct arg *args = job->desc->args;
    struct nest_cursor cursor = nest_seek(&gather->indices, tile.row);

    for (int64_t i = 0, index; i < tile.rows; i++, nest_step(&gather->indices, &cursor)) {
        if (!gather_index(job, cursor.offsets[0], args[GATHER_INDICES].memory.dtype == RVG_S64,
                          args[GATHER_DATA].memory.dims[0], &index))
            return;
        decode_row(job, index);
        epilogue_run_stream(&gather->epilogue,
                            &(struct epilogue_call){job->args, {tile.row + i, 0, 1, tile.columns}},
                            job->scratch, 0);
    }
}

static void run(const struct job *job)
{
    const struct gather *gather = job->state;

    run_tile(job, (struct tile){job->first, 0, job->end - job->first, gather->table.depth});
}

static void run_region(const struct job *job, const struct region *region)
{
    run_matrix_region(job, region, run_tile);
}

const struct implementation scaled_gather = {"scaled", prepare, run, run_region};
