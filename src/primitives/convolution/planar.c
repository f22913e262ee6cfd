/* Convolution for groups with too few outputs to fill a vector. Here the lanes run along the
 * pixels.
 *
 * A block of the source is copied to padded planes, one for each channel and each phase of the
 * strides. A tap is then a shift of a plane, and a group is a product of its weights with a list of
 * such shifts. The planes' rows are longer than the result's, and the surplus sums are dropped. */
#include <math.h>

#include "cpu/pack.h"
#include "primitives/convolution/convolution.h"
#include "primitives/gemm/epilogue.h"

enum { CHANNELS_IN_LINE = 16, MOST_COLUMNS = 64, LEAST_ROWS = 2 };

struct planar_axis {
    struct window_axis window;
    int64_t block, blocks; /* outputs in one, and their number */
    int64_t phases;
    int64_t length; /* of a plane */
};

/* An item is one block of pixels of one bundle of groups. */
struct planar {
    struct convolution convolution;
    struct planar_axis down, across;
    int64_t bundle, bundles;
    int64_t depth, panel;
    int64_t span; /* the steps of the sum that one call of a kernel adds */
    int64_t phase_bytes, channel_bytes, sums_stride;
    int64_t planes_at, sums_at, row_at, carrier_at; /* in the scratch */
    int64_t *jumps;
    struct kernel clear, spread, gather;
    struct kernel tiles[2][2]; /* by whether they have the steps, and the rows, that remain */
    struct carrier carrier;
    struct epilogue epilogue;
};

/* Planning */

static void cut_axis(struct planar_axis *axis, const struct window_axis *window, int64_t most)
{
    *axis = (struct planar_axis){*window, block_size(window->output, most, 1)};
    axis->blocks = divide_up(window->output, axis->block);
    axis->phases = min_of(window->stride, window_extent(window));
    axis->length = axis->block + (window_extent(window) - 1) / window->stride;
}

static int64_t panels_in(const struct planar *self, int64_t rows)
{
    return divide_up((rows - 1) * self->across.length + self->across.block, self->panel);
}

/* Those of one bundle, with every phase. */
static double row_of_planes_bytes(const struct planar *self)
{
    return (double)self->across.length * (double)self->across.phases * (double)self->down.phases *
           (double)(self->bundle * self->convolution.inputs * F32_BYTES);
}

/* A bundle uses whole cache lines of each pixel, and its planes take most of L1. */
static void choose_blocks(const struct target *target, struct planar *self)
{
    const struct convolution *c = &self->convolution;
    const struct window_axis *height = &c->window.axes[AXIS_HEIGHT];

    self->bundle = min_of(divide_up(CHANNELS_IN_LINE, c->inputs), c->groups);
    self->bundles = divide_up(c->groups, self->bundle);
    cut_axis(&self->across, &c->window.axes[AXIS_WIDTH], MOST_COLUMNS);
    cut_axis(&self->down, height, 1);
    int64_t room =
        (int64_t)(0.75 * (double)target_core(target)->l1_bytes / row_of_planes_bytes(self));

    cut_axis(&self->down, height, max_of(room - (self->down.length - 1), LEAST_ROWS));
}

/* In cycles for one pixel of one group. */
static bool beats_direct(const struct target *target, const struct planar *self)
{
    const double to_spread = 3, to_gather = 4, to_load = 3, to_copy_a_group = 24;
    const struct convolution *c = &self->convolution;
    double lanes = gemm_geometry(target, GEMM_F32).vector;
    double narrow_tile = (double)c->outputs <= lanes ? 1.3 : 1; /* a load for each multiply */
    double pixels = (double)self->down.block * (double)self->across.block;
    double copied = (double)self->down.length * (double)self->across.length *
                    (double)self->down.phases * (double)self->across.phases / pixels;
    double summed = (double)panels_in(self, self->down.block) * (double)self->panel / pixels;
    double planar = to_spread * copied * (double)c->inputs + to_gather * (double)c->outputs +
                    summed * (double)self->depth * fmax((double)c->outputs, to_load) / lanes;
    double direct = narrow_tile * product_cycles(target, GEMM_MAX_ROWS, self->depth, c->outputs) /
                        GEMM_MAX_ROWS +
                    (c->groups > 1 && c->window.taps > 1 ? to_copy_a_group * copied : 0);

    return planar < direct;
}

static rvg_status choose_form(const struct plan *plan, struct planar *self)
{
    const struct convolution *c = &self->convolution;
    const struct window_axis *depth = &c->window.axes[AXIS_DEPTH];
    const struct target *target = &plan->kernels.target;

    RVG_TRY(require_f32_slots(plan->desc, CONV_WEIGHTS + 1));
    if (!(plan->desc->args[CONV_WEIGHTS].flags & ARG_CONSTANT))
        return DECLINE("the weights are not constant");
    if (depth->input != 1 || depth->output != 1 || depth->pad_begin || depth->size > 1 ||
        !c->inputs)
        return DECLINE("the source is empty, or has a depth");
    self->depth = c->inputs * c->window.taps;
    self->span = is_long_sum(self->depth) ? SUM_SPAN : self->depth;
    self->panel = gemm_geometry(target, GEMM_F32).panel;
    choose_blocks(target, self);
    if (4 * (double)self->down.length * row_of_planes_bytes(self) >
        (double)target_core(target)->l2_bytes)
        return DECLINE("a block's planes do not fit the cache");
    return RVG_OK;
}

/* Step `k` of the sum counts the inputs, then the window's rows, then its columns. */
static int64_t shift_of(const struct planar *self, int64_t k)
{
    const struct window_axis *height = &self->down.window, *width = &self->across.window;
    int64_t x = k % width->size * width->dilation;
    int64_t y = k / width->size % height->size * height->dilation;

    return k / width->size / height->size * self->channel_bytes +
           (y % height->stride * self->across.phases + x % width->stride) * self->phase_bytes +
           (y / height->stride * self->across.length + x / width->stride) * F32_BYTES;
}

static rvg_status plan_scratch(struct plan *plan, struct planar *self)
{
    const struct convolution *c = &self->convolution;
    int64_t panel_bytes = self->panel * F32_BYTES;

    self->phase_bytes = self->down.length * self->across.length * F32_BYTES;
    self->channel_bytes = odd_lines(self->down.phases * self->across.phases * self->phase_bytes);
    self->sums_stride = odd_lines(panels_in(self, self->down.block) * panel_bytes);
    self->planes_at =
        plan_reserve(plan, self->bundle * c->inputs * self->channel_bytes + panel_bytes);
    self->sums_at = plan_reserve(plan, self->bundle * c->outputs * self->sums_stride);
    self->row_at = plan_reserve(plan, self->across.block * self->bundle * c->outputs * F32_BYTES);
    RVG_TRY(NEW(plan->kernels.arena, self->jumps, self->depth));
    for (int64_t k = 0; k < self->depth; k++) {
        bool ends_span = (k + 1) % self->span == 0 || k + 1 == self->depth;

        self->jumps[k] = shift_of(self, ends_span ? k - k % self->span : k + 1) - shift_of(self, k);
    }
    if (self->span < self->depth)
        RVG_TRY(carrier_create(&plan->kernels, c->outputs * self->sums_stride / F32_BYTES,
                               &self->carrier));
    self->carrier_at = plan_reserve(plan, self->carrier.scratch_bytes);
    return RVG_OK;
}

static rvg_status create_tiles(struct kernel_set *set, const struct planar *self, int64_t steps,
                               struct kernel tiles[2])
{
    int64_t outputs = self->convolution.outputs;
    struct gemm_desc tile = {.rows = (int)block_size(outputs, GEMM_MAX_ROWS, 1),
                             .columns = (int)self->panel,
                             .segments = 1,
                             .run = steps,
                             .lists_b_rows = true,
                             .b_panel_stride = self->panel * F32_BYTES};

    RVG_TRY(gemm_create(set, &tile, &tiles[0]));
    tile.rows = (int)(outputs % tile.rows);
    return tile.rows ? gemm_create(set, &tile, &tiles[1]) : RVG_OK;
}

static rvg_status create_kernels(struct kernel_set *set, struct planar *self)
{
    const struct convolution *c = &self->convolution;
    int64_t inputs = self->bundle * c->inputs, outputs = self->bundle * c->outputs;
    int64_t pixel_step = self->across.window.stride * c->source.stride[AXIS_WIDTH];
    int64_t last_steps = self->depth % self->span;
    struct pack_desc clear = {
        F32_BYTES, {0}, {0, F32_BYTES}, 1, inputs * self->channel_bytes / F32_BYTES};
    struct pack_desc spread = {F32_BYTES,
                               {pixel_step * F32_BYTES, c->source.channel_stride * F32_BYTES},
                               {F32_BYTES, self->channel_bytes},
                               self->across.length,
                               inputs};
    struct pack_desc gather = {F32_BYTES,
                               {F32_BYTES, self->sums_stride},
                               {outputs * F32_BYTES, F32_BYTES},
                               self->across.block,
                               outputs};

    RVG_TRY(pack_create(set, &clear, &self->clear));
    RVG_TRY(pack_create(set, &spread, &self->spread));
    RVG_TRY(pack_create(set, &gather, &self->gather));
    RVG_TRY(create_tiles(set, self, self->span, self->tiles[0]));
    return last_steps ? create_tiles(set, self, last_steps, self->tiles[1]) : RVG_OK;
}

static rvg_status prepare(struct plan *plan)
{
    const struct memory_desc *weights = &plan->desc->args[CONV_WEIGHTS].memory;
    struct planar form = {convolution_of(plan->desc)}, *self;
    const struct convolution *c = &form.convolution;

    RVG_TRY(choose_form(plan, &form));
    if (!beats_direct(&plan->kernels.target, &form))
        return DECLINE("the output channels fill enough lanes");
    RVG_TRY(ALLOCATED(self = arena_copy(plan->kernels.arena, &form, 1, sizeof form)));
    RVG_TRY(plan_scratch(plan, self));
    RVG_TRY(create_kernels(&plan->kernels, self));
    int64_t width = weights->dims[weights->rank - 1];
    struct packing row_major = packing_in_panels(weights, (struct panel_layout){width, width, 1});

    RVG_TRY(plan_packing(plan, CONV_WEIGHTS, &row_major));
    plan->state = self;
    plan->items[0] = c->source.batch * self->down.blocks * self->across.blocks * self->bundles;
    plan->flops = convolution_flops(c);
    convolution_align(plan, 1, self->down.block, self->across.block);
    plan->alignment[1] = self->bundle * c->outputs;
    return epilogue_plan(
        &plan->kernels,
        &(struct epilogue_desc){chain_of_post_ops(plan->desc, view_channels_last(c->result.rank)),
                                CONV_BIAS, .buffers = true,
                                .usual_columns = self->bundle * c->outputs},
        &self->epilogue);
}

/* Running */

struct planar_block {
    const struct job *job;
    const struct planar *self;
    int64_t image, group, groups;
    int64_t y, rows, x, columns; /* of the result */
};

/* A plane's elements are a window's outputs, for the tap that has the plane's phase. */
static struct window_axis plane_axis(const struct planar_axis *axis, int64_t first_output)
{
    const struct window_axis *window = &axis->window;

    return (struct window_axis){window->input,
                                axis->length,
                                axis->phases,
                                window->stride,
                                1,
                                window->pad_begin - first_output * window->stride};
}

/* The elements of a plane that the block's windows read. With a stride, a plane can be longer. */
static struct range read_from_plane(const struct planar_axis *axis, int64_t first_output,
                                    int64_t tap)
{
    struct window_axis plane = plane_axis(axis, first_output);
    int64_t last =
        window_input(&axis->window, first_output + axis->block - 1, axis->window.size - 1);

    plane.input = max_of(min_of(plane.input, last + 1), 0);
    return window_outputs(&plane, tap);
}

static bool reads_padding(const struct window_axis *plane)
{
    return range_size(window_interior(plane)) < plane->output;
}

static void fill_planes(const struct planar_block *block)
{
    static const float zero;
    const struct planar *self = block->self;
    const struct image *source = &self->convolution.source;
    struct window_axis down = plane_axis(&self->down, block->y),
                       across = plane_axis(&self->across, block->x);
    int64_t inputs = self->convolution.inputs, channels = block->groups * inputs;
    char *plane = block->job->scratch + self->planes_at;
    const float *image = (const float *)block->job->args[CONV_SOURCE] +
                         block->image * source->batch_stride +
                         block->group * inputs * source->channel_stride;

    if (reads_padding(&down) || reads_padding(&across))
        pack_call(&self->clear, &zero, plane, 1, channels * self->channel_bytes / F32_BYTES);
    for (int64_t phase = 0; phase < down.size * across.size; phase++, plane += self->phase_bytes) {
        int64_t tap_y = phase / across.size, tap_x = phase % across.size;
        struct range rows = read_from_plane(&self->down, block->y, tap_y),
                     columns = read_from_plane(&self->across, block->x, tap_x);

        for (int64_t y = rows.first; y < rows.end && range_size(columns); y++)
            pack_call(&self->spread,
                      image + image_row(source, window_input(&down, y, tap_y)) +
                          window_input(&across, columns.first, tap_x) * source->stride[AXIS_WIDTH],
                      plane + (y * across.output + columns.first) * F32_BYTES, range_size(columns),
                      channels);
    }
}

/* The span that begins with step `k`. */
static void multiply_span(const struct planar_block *block, int64_t group, int64_t k, void *sums)
{
    const struct planar *self = block->self;
    const struct kernel *tiles = self->tiles[k + self->span > self->depth];
    const struct convolution *c = &self->convolution;
    int64_t height = block_size(c->outputs, GEMM_MAX_ROWS, 1), row_bytes = self->depth * F32_BYTES;
    struct gemm_args args = {.tiles = c->outputs / height,
                             .panels = panels_in(self, block->rows),
                             .a = block->job->args[CONV_WEIGHTS] +
                                  (block->group + group) * c->outputs * row_bytes + k * F32_BYTES,
                             .segment_jumps = self->jumps + k,
                             .b = block->job->scratch + self->planes_at +
                                  group * c->inputs * self->channel_bytes +
                                  (k ? shift_of(self, k) : 0),
                             .c = sums,
                             .a_stride = row_bytes,
                             .c_stride = self->sums_stride};

    kernel_call(&tiles[0], &args);
    if (c->outputs % height == 0)
        return;
    args.a += args.tiles * height * args.a_stride;
    args.c += args.tiles * height * args.c_stride;
    args.tiles = 1;
    kernel_call(&tiles[1], &args);
}

static void multiply_group(const struct planar_block *block, int64_t group)
{
    const struct planar *self = block->self;
    int64_t bytes = self->convolution.outputs * self->sums_stride;
    struct long_sums sums = {&self->carrier, block->job->scratch + self->carrier_at,
                             block->job->scratch + self->sums_at + group * bytes,
                             bytes / F32_BYTES};

    long_sums_begin(&sums);
    for (int64_t k = 0; k < self->depth; k += self->span) {
        if (k > 0)
            long_sums_carry(&sums);
        multiply_span(block, group, k, sums.sums);
    }
    long_sums_end(&sums);
}

static void run_stream_epilogue(const struct planar_block *block)
{
    const struct planar *self = block->self;
    int64_t outputs = self->convolution.outputs, width = self->across.window.output;
    char *scratch = block->job->scratch;
    struct epilogue_call where = {
        block->job->args,
        {block->image * self->convolution.pixels + block->y * width + block->x,
         block->group * outputs, block->columns, block->groups * outputs}};

    for (int64_t y = 0; y < block->rows; y++, where.tile.row += width) {
        pack_call(&self->gather, scratch + self->sums_at + y * self->across.length * F32_BYTES,
                  scratch + self->row_at, where.tile.rows, where.tile.columns);
        epilogue_run_stream(&self->epilogue, &where, scratch + self->row_at,
                            self->bundle * outputs * F32_BYTES);
    }
}

static struct planar_block block_at(const struct job *job, int64_t item)
{
    const struct planar *self = job->state;
    int64_t place = item / self->bundles, band = place / self->across.blocks;
    struct planar_block block = {job,
                                 self,
                                 band / self->down.blocks,
                                 item % self->bundles * self->bundle,
                                 .y = band % self->down.blocks * self->down.block,
                                 .x = place % self->across.blocks * self->across.block};

    block.groups = min_of(self->bundle, self->convolution.groups - block.group);
    block.rows = min_of(self->down.block, self->down.window.output - block.y);
    block.columns = min_of(self->across.block, self->across.window.output - block.x);
    return block;
}

static void run_items(const struct job *job, int64_t first, int64_t end)
{
    for (int64_t item = first; item < end; item++) {
        struct planar_block block = block_at(job, item);

        fill_planes(&block);
        for (int64_t group = 0; group < block.groups; group++)
            multiply_group(&block, group);
        run_stream_epilogue(&block);
    }
}

static void run(const struct job *job)
{
    run_items(job, job->first, job->end);
}

/* The tile's rows are blocks of pixels, and its columns are bundles. */
static void run_tile(const struct job *job, struct tile tile)
{
    const struct planar *self = job->state;

    for (int64_t place = tile.row; place < tile.row + tile.rows; place++) {
        int64_t first = place * self->bundles + tile.column;

        run_items(job, first, first + tile.columns);
    }
}

static void run_region(const struct job *job, const struct region *region)
{
    const struct planar *self = job->state;
    const struct convolution *c = &self->convolution;
    const int64_t units[] = {1, self->bundle * c->outputs, 1, self->down.block, self->across.block};
    struct memory_desc dims = {
        .rank = IMAGE_RANK,
        .dims = {c->source.batch, self->bundles, 1, self->down.blocks, self->across.blocks}};
    struct matrix_view view = view_channels_last(IMAGE_RANK);
    struct region blocks = image_region(region, c->result.rank);

    for (int axis = 0; axis < IMAGE_RANK; axis++)
        blocks.axes[axis] = (struct range){blocks.axes[axis].first / units[axis],
                                           divide_up(blocks.axes[axis].end, units[axis])};
    region_run_tiles(job, &blocks, &dims, &view, run_tile);
}

const struct implementation planar_convolution = {"planar", prepare, run, run_region};
