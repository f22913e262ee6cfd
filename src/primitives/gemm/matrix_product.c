/* Running a product on a matrix unit. */
#include "primitives/gemm/matrix_product.h"

/* One band of one group. */
struct band_pass {
    const struct matrix_product *product;
    const struct job *job;
    struct plane_band band;
    int64_t row, first_column; /* in the result: of the band's first pixel, and of the group */
    int64_t blocks;            /* of rows */
    int64_t first_position;    /* of the first tile */
    const char *a, *weights, *b_zero;
};

static void sum_rows(const struct band_pass *pass)
{
    const struct matrix_product *product = pass->product;
    char *sums = pass->job->scratch + product->row_sums_at;

    kernel_call(&product->ones, &(struct matrix_args){.blocks = pass->blocks,
                                                      .planes = product->planes.count,
                                                      .a = pass->a,
                                                      .b = pass->weights + product->weights.ones_at,
                                                      .suspends = true,
                                                      .sums = sums,
                                                      .row_sums = sums,
                                                      .c = sums});
}

/* `args` says where the result goes. */
static void multiply_panel(const struct band_pass *pass, int64_t column, struct matrix_args *args)
{
    const struct matrix_product *product = pass->product;
    const struct planes *planes = &product->planes;
    int64_t columns = product->grid.columns - column, panel = planes->unit->panel;
    int64_t padded = columns >= panel ? panel : round_up(columns, planes->unit->block);

    args->a = pass->a;
    args->b = pass->weights + column * product->weights.column_bytes;
    args->column_sums = pass->weights + product->weights.sums_at + column * sizeof(int32_t);
    if (product->types.has_b_zero)
        args->b_zero = pass->b_zero + column * product->types.b_zero_stride;
    for (int64_t plane = 0; plane < planes->count; plane += args->planes) {
        args->planes = min_of(product->block_planes, planes->count - plane);
        args->resumes = plane > 0;
        args->suspends = plane + args->planes < planes->count;
        args->next_a = args->suspends ? args->a + args->planes * planes->stride : pass->a;
        kernel_call(columns >= panel ? &product->full : &product->last, args);
        args->a = args->next_a;
        args->b += args->planes * planes->taps * planes->unit->depth * padded;
    }
}

/* Row by row, where positions that stand for no pixel lie between the rows. */
static void run_stream(const struct band_pass *pass, int64_t column, int64_t columns)
{
    const struct matrix_product *product = pass->product;
    const struct plane_band *band = &pass->band;
    int64_t stride = product->buffer_columns * (int64_t)sizeof(int32_t);
    int64_t gap = band->rows > 1 ? product->planes.pitch - band->columns : 0;
    const char *sums =
        pass->job->scratch + product->buffer_at + (band->skipped - pass->first_position) * stride;
    struct epilogue_call call = {pass->job->args,
                                 {pass->row, pass->first_column + column,
                                  gap ? band->columns - band->skipped : band->pixels, columns}};

    for (int64_t end = pass->row + band->pixels; call.tile.row < end;) {
        epilogue_run_stream(&product->epilogue, &call, sums, stride);
        sums += (call.tile.rows + gap) * stride;
        call.tile.row += call.tile.rows;
        call.tile.rows = min_of(band->columns, end - call.tile.row);
    }
}

static void multiply_to_sums(const struct band_pass *pass, struct range columns,
                             struct matrix_args *args)
{
    const struct matrix_product *product = pass->product;

    for (int64_t first = columns.first; first < columns.end; first += product->buffer_columns) {
        int64_t width = min_of(product->buffer_columns, columns.end - first);

        for (int64_t at = 0; at < width; at += product->grid.panel) {
            args->c = pass->job->scratch + product->buffer_at + at * sizeof(int32_t);
            multiply_panel(pass, first + at, args);
        }
        run_stream(pass, first, width);
    }
}

static bool suits_kernel(const char *first, int64_t stride, int64_t columns, int64_t block)
{
    return (((uintptr_t)first | stride | columns) & (block - 1)) == 0 && stride >= 0 &&
           stride <= UINT16_MAX;
}

static void copy_rows(char *to, int64_t to_stride, const char *from, int64_t from_stride,
                      int64_t rows, int64_t bytes)
{
    for (int64_t row = 0; row < rows; row++)
        memcpy(to + row * to_stride, from + row * from_stride, bytes);
}

/* A panel whose bytes are not whole, aligned words passes through the buffer. */
static void requantize_panel(const struct band_pass *pass, struct range columns,
                             const struct product_output *output, struct matrix_args *args)
{
    const struct matrix_unit *unit = pass->product->planes.unit;
    char *buffer = pass->job->scratch + pass->product->buffer_at;
    int64_t width = range_size(columns);
    bool stores_in_place = suits_kernel(output->c, output->c_stride, width, unit->block);

    args->scale = output->scale;
    args->bias = output->bias;
    args->c = stores_in_place ? output->c : buffer;
    args->c_stride = stores_in_place ? output->c_stride : unit->panel;
    args->residual = output->residual;
    args->residual_stride = output->residual_stride;
    if (output->residual &&
        !suits_kernel(output->residual, output->residual_stride, width, unit->block)) {
        copy_rows(buffer, unit->panel, output->residual, output->residual_stride, pass->band.pixels,
                  width);
        args->residual = buffer;
        args->residual_stride = unit->panel;
    }
    multiply_panel(pass, columns.first, args);
    if (!stores_in_place)
        copy_rows(output->c, output->c_stride, buffer, unit->panel, pass->band.pixels, width);
}

static void multiply_to_bytes(const struct band_pass *pass, struct range columns,
                              struct matrix_args *args)
{
    const struct matrix_product *product = pass->product;
    int64_t panel = product->grid.panel;
    struct epilogue_call call = {
        pass->job->args,
        {pass->row, pass->first_column + columns.first, pass->band.pixels, range_size(columns)}};
    int64_t first_block =
        has_gaps(&product->planes) ? pass->first_position / product->planes.unit->block : 0;
    struct product_output output = epilogue_begin(&product->epilogue, &call, NULL, 0);

    args->pixels = product->pixels + first_block * panel;
    args->first_pixel = has_gaps(&product->planes) ? pass->band.skipped : 0;
    args->pixel_count = pass->band.pixels;
    args->requantization = output.requantization;
    for (int64_t column = columns.first; column < columns.end; column += panel) {
        requantize_panel(pass, (struct range){column, min_of(column + panel, columns.end)}, &output,
                         args);
        output.c += panel;
        output.scale += panel * F32_BYTES;
        output.bias += panel * F32_BYTES;
        output.residual = output.residual ? output.residual + panel : NULL;
    }
}

static void multiply_band(const struct band_pass *pass, struct range columns)
{
    const struct matrix_product *product = pass->product;
    struct matrix_args args = {.blocks = pass->blocks,

                               .sums = pass->job->scratch + product->sums_at,
                               .a_zero = pass->job->args[MATMUL_SOURCE_ZERO],
                               .row_sums = pass->job->scratch + product->row_sums_at};

    if (product->types.has_b_zero)
        sum_rows(pass);
    (product->epilogue.has_stream ? multiply_to_sums : multiply_to_bytes)(pass, columns, &args);
}

static void begin_band(struct band_pass *pass, struct range pixels)
{
    const struct planes *planes = &pass->product->planes;
    const struct matrix_unit *unit = planes->unit;
    const struct plane_band *band = &pass->band;

    pass->band = planes_band(planes, pixels);
    pass->first_position = band->skipped - (has_gaps(planes) ? band->skipped % unit->block : 0);
    int64_t last = planes_position(planes, band, band->skipped + band->pixels - 1);

    pass->blocks = divide_up(last + 1 - pass->first_position, unit->block);
    pass->a = pass->job->scratch + pass->first_position * unit->depth;
}

void matrix_product_run(const struct matrix_product *product, const struct job *job,
                        const struct window_geometry *window, const char *source, struct tile tile)
{
    const struct image *image = &product->planes.source;
    const struct gemm_types *types = &product->types;
    int64_t first = tile.row % product->grid.rows, width = product->grid.columns;
    struct plane_source from = {.window = window,
                                .padding = types->has_a_zero ? *job->args[MATMUL_SOURCE_ZERO] : 0};
    struct band_pass pass = {product, job};

    for (int64_t done = 0; done < tile.rows; done += pass.band.pixels) {
        begin_band(&pass, (struct range){first + done, first + tile.rows});
        pass.row = tile.row + done;
        for (int64_t group = tile.column / width; group * width < tile.column + tile.columns;
             group++) {
            int64_t skipped = tile.column - group * width;

            pass.first_column = group * width;
            pass.weights = job->args[MATMUL_WEIGHTS] + group * product->weights.group_bytes;
            if (types->has_b_zero)
                pass.b_zero =
                    job->args[MATMUL_WEIGHTS_ZERO] + pass.first_column * types->b_zero_stride;
            from.first = source + group * image->channels * image->channel_stride;
            planes_pack(&product->planes, &pass.band, &from, job->scratch);
            multiply_band(
                &pass, (struct range){max_of(skipped, 0), min_of(skipped + tile.columns, width)});
        }
    }
}
