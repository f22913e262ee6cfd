/* Running a product: its loops, from the blocks down to the kernels. */
#include "primitives/gemm/product.h"

#include "primitives/gemm/runs.h"

/* One depth block of one block of the result. Its rows count from the call's first. */
struct depth_pass {
    const struct product *product;
    const struct product_call *call;
    struct tile block;
    int kind;
    int64_t depth;         /* of the call */
    int64_t k;             /* its first step */
    struct gemm_args args; /* A is that of the block's first row */
};

static const char *b_at(const struct depth_pass *pass, int64_t column)
{
    const struct product *product = pass->product;

    switch (product->b_form) {
    case B_PACKED: return pass->call->b + panels_offset(&product->panels, pass->k, column);
    case B_IN_PLACE:
        return pass->call->b + pass->k * product->desc.b.row + column * product->operand_bytes;
    default:
        return pass->call->scratch + panels_offset(&product->panels, 0, column) -
               pass->block.column * product->block_depth * product->operand_bytes;
    }
}

/* Rows of equal tiles, and where the first of them goes. */
struct tiles {
    int64_t row, height, count;
    int64_t output_row, output_column; /* what `output.c` is */
};

/* The room that a row of the block has among the suspended sums. */
static int64_t sums_in_row(const struct depth_pass *pass)
{
    const struct product *product = pass->product;

    return product->desc.has_open_columns
               ? (pass->block.columns + product->panels.geometry.panel - 1) &
                     -product->panels.geometry.panel
               : pass->block.columns;
}

static void multiply_tiles(const struct depth_pass *pass, const struct tiles *tiles)
{
    const struct product *product = pass->product;
    const struct product_output *output = &pass->call->output;
    struct gemm_args args = pass->args;
    int64_t row_in_block = tiles->row - pass->block.row;
    int64_t end = pass->block.column + pass->block.columns;
    int64_t result_bytes = result_bytes_of(&product->desc.epilogue, product->sum_bytes);

    args.tiles = tiles->count;
    args.a += row_in_block * args.a_stride;
    args.row_offsets = args.row_offsets ? args.row_offsets + tiles->row : NULL;
    args.sums += row_in_block * sums_in_row(pass) * product->sum_bytes;
    for (int64_t column = pass->block.column, columns; column < end; column += columns) {
        const struct column_strip *strip =
            &product->strips[end - column <= product->strips[1].width];
        int64_t across = column - pass->call->column;

        args.width = min_of(end - column, strip->width);
        args.panels = end - column > args.width ? (int32_t)(end - column) / (int32_t)args.width : 1;
        columns = args.panels * args.width;
        args.b = b_at(pass, column);
        if (product->desc.types.has_b_zero)
            args.b_zero = pass->call->b_zero + column * product->desc.types.b_zero_stride;
        if (product->desc.types.sums_in_runs) {
            args.column_sums = pass->call->b + column_sums_offset(&product->panels, column);
            args.reaches = pass->call->b + reaches_offset(&product->panels, pass->k, column);
        }
        args.c = output->c + (tiles->row - tiles->output_row) * output->c_stride +
                 (column - tiles->output_column) * result_bytes;
        args.bias = output->bias ? output->bias + across * product->sum_bytes : NULL;
        args.scale = output->scale ? output->scale + across * product->sum_bytes : NULL;
        args.residual = output->residual ? output->residual + tiles->row * output->residual_stride +
                                               across * result_bytes
                                         : NULL;
        kernel_call(&strip->kernels[pass->kind][tiles->height - 1], &args);
        args.sums += tiles->count * tiles->height * columns * product->sum_bytes;
    }
}

/* Tiles come in two heights that differ by one, since a very low one would wait for B. A block of
 * several strips goes a few rows at a time, so that the later strips find A in L1; so does one with
 * a stream epilogue. All passes cut alike, so each finds the sums where the one before left them.
 */
static void multiply_block(const struct depth_pass *pass)
{
    const struct product *product = pass->product;
    const struct product_call *call = pass->call;
    int64_t count = divide_up(pass->block.rows, product->tile_rows);
    int64_t low = pass->block.rows / count, tall = pass->block.rows - low * count;
    int64_t most = call->stream_epilogue || product->strip_count > 1
                       ? product->buffer_rows / product->tile_rows
                       : count;
    struct tiles tiles = {.row = pass->block.row, .output_column = call->column};

    for (int64_t done = 0; done < count; done += tiles.count) {
        tiles.height = low + (done < tall);
        tiles.count = min_of(most, (done < tall ? tall : count) - done);
        if (call->stream_epilogue) {
            tiles.output_row = tiles.row;
            tiles.output_column = pass->block.column;
        }
        multiply_tiles(pass, &tiles);
        if (call->stream_epilogue && pass->kind == PASS_LAST)
            call->stream_epilogue(call->context,
                                  (struct tile){tiles.row, pass->block.column - call->column,
                                                tiles.count * tiles.height, pass->block.columns});
        tiles.row += tiles.count * tiles.height;
    }
}

static void prepare_a(struct depth_pass *pass, int64_t depth)
{
    const struct product *product = pass->product;
    const struct product_desc *desc = &product->desc;
    struct gemm_args *args = &pass->args;

    args->a = pass->call->a;
    if (desc->segments) {
        int64_t segment = product->run && pass->k ? pass->k / product->run : 0;

        args->a += desc->segment_offsets[segment] +
                   (pass->k - segment * product->run) * product->operand_bytes;
        args->segment_jumps = product->segment_jumps + segment;
        return;
    }
    args->a += pass->block.row * desc->a.row + pass->k * desc->a.column;
    args->a_stride = desc->a.row;
    if (product->keeps_a) {
        args->a_stride = product->gathered_stride;
        args->a = pass->call->scratch + product->gathered_at + pass->k * product->operand_bytes;
    } else if (product->gathers_a && depth > 0) {
        char *gathered = pass->call->scratch + product->gathered_at;

        pack_call(&product->gather, args->a, gathered, pass->block.rows, depth);
        args->a = gathered;
        args->a_stride = product->gathered_stride;
    }
}

static void prepare_b(const struct depth_pass *pass, int64_t depth)
{
    const struct product_desc *desc = &pass->product->desc;
    const struct product_call *call = pass->call;
    const struct tile *block = &pass->block;

    if (desc->b_made_in)
        call->make_b(call->b, (struct tile){pass->k, block->column, depth, block->columns},
                     call->scratch);
    else
        panel_packer_run(&pass->product->packer,
                         call->b + pass->k * desc->b.row + block->column * desc->b.column,
                         call->scratch, (struct tile){0, block->column, depth, block->columns});
}

static void run_pass(struct depth_pass *pass, int64_t depth, bool keeps_b)
{
    pass->args.steps = depth;
    pass->args.resumes = pass->k > 0;
    if (pass->product->b_form == B_PACKED_BY_BLOCK && !keeps_b && depth > 0)
        prepare_b(pass, depth);
    prepare_a(pass, depth);
    multiply_block(pass);
    pass->k += depth;
}

static void run_passes(struct depth_pass *pass)
{
    const struct product *product = pass->product;
    bool keeps_b = pass->block.row > 0 && product->block_depth >= pass->depth;

    pass->k = 0;
    do {
        int64_t depth = min_of(product->block_depth, pass->depth - pass->k);

        pass->kind = pass->k ? PASS_MIDDLE : PASS_FIRST;
        if (pass->k + depth == pass->depth)
            pass->kind = PASS_LAST;
        run_pass(pass, depth, keeps_b);
    } while (pass->kind != PASS_LAST);
}

static void run_span(struct depth_pass *pass, int64_t end)
{
    const struct product *product = pass->product;

    while (pass->k < end) {
        int64_t depth = min_of(product->block_depth, end - pass->k);

        pass->kind = depth < product->block_depth ? PASS_SHORT : PASS_MIDDLE;
        if (pass->k == 0)
            pass->kind = PASS_FIRST;
        run_pass(pass, depth, false);
    }
}

static void run_spans(struct depth_pass *pass)
{
    const struct product *product = pass->product;
    struct long_sums sums = {&product->carrier, pass->call->scratch + product->carrier_at,
                             pass->args.sums, pass->block.rows * sums_in_row(pass)};

    long_sums_begin(&sums);
    for (pass->k = 0; pass->k < pass->depth;) {
        if (pass->k > 0)
            long_sums_carry(&sums);
        int64_t end = min_of(pass->k + product->span, round_up(pass->k + 1, product->stretch));

        run_span(pass, min_of(end, pass->depth));
    }
    long_sums_end(&sums);
    pass->k = pass->args.steps = 0;
    pass->kind = PASS_LAST;
    multiply_block(pass);
}

void product_run(const struct product *product, const struct product_call *call)
{
    int64_t end = call->column + call->columns;
    struct depth_pass pass = {
        product, call, .depth = product->desc.has_open_depth ? call->depth : product->desc.depth,
        .args = {.row_offsets = call->row_offsets,
                 .sums = call->scratch + product->sums_at,
                 .a_zero = call->a_zero,
                 .c_stride = call->output.c_stride,
                 .residual_stride = call->output.residual_stride,
                 .requantization = call->output.requantization}};
    struct tile *block = &pass.block;

    for (int64_t first = 0; first < call->rows; first += product->band_rows) {
        int64_t last = min_of(first + product->band_rows, call->rows);

        if (product->keeps_a && pass.depth > 0)
            pack_call(&product->gather, call->a + first * product->desc.a.row,
                      call->scratch + product->gathered_at, last - first, pass.depth);
        for (block->column = call->column; block->column < end; block->column += block->columns) {
            block->columns = min_of(product->block_columns, end - block->column);
            for (block->row = first; block->row < last; block->row += block->rows) {
                block->rows = min_of(product->block_rows, last - block->row);
                (product->span && is_long_sum(pass.depth) ? run_spans : run_passes)(&pass);
            }
        }
    }
}

static bool takes_one_kernel(const struct product *product, const struct product_call *call,
                             int64_t tiles)
{
    return !product->gathers_a && product->block_depth >= product->desc.depth &&
           product->strip_count == 1 && call->columns <= product->block_columns &&
           call->rows % tiles == 0;
}

/* A kernel pushes the loops' state out of L1, so going through them costs a dozen misses. */
void product_run_series(const struct product *product, const struct product_call *first,
                        struct product_series series)
{
    int64_t tiles = divide_up(first->rows, GEMM_MAX_ROWS);

    if (!takes_one_kernel(product, first, tiles)) {
        for (struct product_call call = *first; series.count-- > 0; call.a += series.a_step) {
            product_run(product, &call);
            call.b += series.b_step;
            call.output.c += series.c_step;
        }
        return;
    }
    struct kernel kernel = product->strips[0].kernels[PASS_LAST][first->rows / tiles - 1];
    struct gemm_args args = {tiles,
                             first->columns / product->strips[0].width,
                             first->a,
                             .b = first->b + panels_offset(&product->panels, 0, first->column),
                             .c = first->output.c,
                             .a_stride = product->desc.a.row,
                             .c_stride = first->output.c_stride};

    for (; series.count-- > 0; args.a += series.a_step) {
        kernel_call(&kernel, &args);
        args.b += series.b_step;
        args.c += series.c_step;
    }
}
