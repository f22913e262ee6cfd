/* Depthwise convolution, and the max pooling that its kernel can do. The filter reads the source
 * where it lies if that suits the cache. Else rows are first copied to a ring, which also widens
 * floats that the kernel cannot take, and repeats each channel as often as its group has outputs.
 */
#include "cpu/depthwise.h"

#include <string.h>

#include "base/dtype.h"
#include "primitives/convolution/convolution.h"
#include "primitives/gemm/operands.h"
#include "primitives/long_sum.h"
#include "primitives/window/depthwise.h"
#include "primitives/window/filter.h"

enum { PORT_SOURCE, PORT_RING };

/* From this many outputs in a group, a broadcast beats strided stores. */
enum { WIDE_GROUP = 6 };

/* With fewer, threads need narrow blocks of channels to have items. */
enum { ROWS_TO_SHARE = 7 };

enum { CACHE_LINE = 64, FEW_LINES = 4 * CACHE_LINE, LONGEST_STRIDE = 16 * CACHE_LINE };

struct depthwise {
    struct image source;
    int64_t element_bytes, ring_element; /* in the source and in the ring */
    int64_t multiplier;
    struct pack_desc run;
    struct kernel copy; /* a pack kernel, or a stream kernel where it widens */
    struct sweep sweep;
    struct filter filter;
};

/* Pixels that are evenly spaced in the source, and a run of channels that one call copies. */
static void copy_run(const struct depthwise *self, const char *from, char *to, int64_t pixels,
                     int64_t channels)
{
    struct short_stream_args stream;

    if (self->element_bytes == self->ring_element) {
        pack_call(&self->copy, from, to, pixels, channels);
        return;
    }
    stream.rows = pixels;
    stream.columns = channels;
    stream.taps = 0;
    stream.ports[PORT_SOURCE] =
        (struct port_binding){{from}, self->run.source.row, self->run.source.column};
    stream.ports[PORT_RING] =
        (struct port_binding){{to}, self->run.destination.row, self->run.destination.column};
    kernel_call(&self->copy, &stream);
}

/* A run is all of one wide group's outputs, or else one output of every group. */
static void copy_pixels(const struct depthwise *self, const char *from, char *to, int64_t pixels,
                        struct range channels)
{
    int64_t multiplier = self->multiplier, count;
    bool by_groups = multiplier >= WIDE_GROUP;
    int64_t end = by_groups ? channels.end : min_of(channels.end, channels.first + multiplier);

    for (int64_t c = channels.first; c < end; c += by_groups ? count : 1) {
        int64_t group = c / multiplier;

        count = by_groups ? min_of((group + 1) * multiplier, channels.end) - c
                          : divide_up(channels.end - c, multiplier);
        copy_run(self, from + group * self->source.channel_stride * self->element_bytes,
                 to + (c - channels.first) * self->ring_element, pixels, count);
    }
}

/* In elements. */
static int64_t plane_offset(const struct image *image, int64_t plane)
{
    return plane / image->size[AXIS_DEPTH] * image->batch_stride +
           plane % image->size[AXIS_DEPTH] * image->stride[AXIS_DEPTH];
}

static void copy_rows(const struct job *job, const struct slab *slab, struct tile tile, char *to)
{
    const struct depthwise *self = job->state;
    const struct image *source = &self->source;
    int64_t width = source->size[AXIS_WIDTH], row = tile.row / width;
    int64_t offset = plane_offset(source, row / source->size[AXIS_HEIGHT]);
    bool is_one_run = source->stride[AXIS_HEIGHT] == width * source->stride[AXIS_WIDTH] &&
                      source->ring >= source->size[AXIS_HEIGHT];
    int64_t pixels = is_one_run ? tile.rows : width, y = row % source->size[AXIS_HEIGHT];

    for (int64_t done = 0; done < tile.rows; done += pixels, y++)
        copy_pixels(self,
                    job->args[CONV_SOURCE] + (offset + image_row(source, y)) * self->element_bytes,
                    to + done * self->sweep.pixel_bytes, pixels, slab->channels);
}

/* All that lies past the source's extents is padding. */
static void copy_pieces(const struct job *job, const struct slab *slab, struct tile tile, char *to)
{
    const struct depthwise *self = job->state;
    const struct sweep *sweep = &self->sweep;
    const struct image *source = &self->source;
    const char *zero = job->args[CONV_SOURCE_ZERO];
    struct window_geometry present =
        present_window(sweep->geometry, &job->desc->args[CONV_SOURCE].memory, job->extents);
    int64_t width = sweep->geometry.axes[AXIS_WIDTH].input, row = tile.row / width;
    int64_t plane = row / source->size[AXIS_HEIGHT], y = row % source->size[AXIS_HEIGHT];
    int64_t start = window_input(&sweep->row, slab->pixels.first, 0);
    int64_t first = min_of(max_of(-start, 0), width);
    int64_t end = max_of(min_of(present.axes[AXIS_WIDTH].input - start, width), first);
    int padding = memory_is_present(&job->desc->args[CONV_SOURCE_ZERO].memory) ? (uint8_t)*zero : 0;

    for (int64_t done = 0; done < tile.rows; done += width, y++, to += width * sweep->pixel_bytes) {
        if (y >= present.axes[AXIS_HEIGHT].input ||
            plane % source->size[AXIS_DEPTH] >= present.axes[AXIS_DEPTH].input)
            end = first;
        int64_t offset = plane_offset(source, plane) + image_row(source, y) +
                         (start + first) * source->stride[AXIS_WIDTH];

        memset(to, padding, first * sweep->pixel_bytes);
        if (first < end)
            copy_pixels(self, job->args[CONV_SOURCE] + offset * self->element_bytes,
                        to + first * sweep->pixel_bytes, end - first, slab->channels);
        memset(to + end * sweep->pixel_bytes, padding, (width - end) * sweep->pixel_bytes);
    }
}

static void filter_slab(const struct job *job, const struct slab *slab,
                        const struct input_rows *ring)
{
    const struct depthwise *self = job->state;
    struct input_rows input =
        ring ? *ring
             : rows_in_tensor(&self->sweep.geometry, &job->desc->args[CONV_SOURCE],
                              job->args[CONV_SOURCE], slab->plane, slab->channels.first);

    filter_run(&self->filter, job, slab, &input, job->scratch + self->sweep.ring_bytes);
}

static enum port_columns columns_for(int64_t stride, int64_t element_bytes)
{
    if (stride == 0)
        return COLUMNS_BROADCAST;
    return stride == element_bytes ? COLUMNS_CONTIGUOUS : COLUMNS_STRIDED;
}

static rvg_status plan_copy(struct plan *plan, struct depthwise *self)
{
    const struct image *source = &self->source;
    struct pack_desc *run = &self->run;
    bool by_groups = self->multiplier >= WIDE_GROUP;
    struct expr e = expr_make(plan->kernels.arena);

    self->sweep.fill = self->sweep.takes_pieces ? copy_pieces : copy_rows;
    *run = (struct pack_desc){
        self->element_bytes,
        {source->stride[AXIS_WIDTH] * self->element_bytes,
         by_groups ? 0 : source->channel_stride * self->element_bytes},
        {self->sweep.pixel_bytes, (by_groups ? 1 : self->multiplier) * self->ring_element},
        self->sweep.geometry.axes[AXIS_WIDTH].input,
        by_groups ? min_of(self->multiplier, self->sweep.block)
                  : divide_up(self->sweep.block, self->multiplier)};
    if (self->element_bytes == self->ring_element)
        return pack_create(&plan->kernels, run, &self->copy);
    expr_port(&e, (struct port){plan->desc->args[CONV_SOURCE].memory.dtype,
                                columns_for(run->source.column, self->element_bytes)});
    expr_port(&e, (struct port){RVG_F32, columns_for(run->destination.column, self->ring_element)});
    expr_store(&e, PORT_RING, 0, expr_load(&e, PORT_SOURCE, 0));
    return stream_create_for(&plan->kernels, "depthwise_rows", &e, ANY_ORDER, 0, run->usual_columns,
                             &self->copy);
}

/* A strip of channels is read pixel after pixel, and a prefetcher follows that only at a short
 * stride of whole cache lines, or from each line to the next. A loop's tile is in L2 already, where
 * the kernel's own touches suffice. */
static bool suits_the_cache(const struct depthwise *self, const struct primitive_desc *desc,
                            const struct core_facts *core)
{
    const struct memory_desc *source = &desc->args[CONV_SOURCE].memory;
    int64_t pixel_bytes = self->source.stride[AXIS_WIDTH] * self->element_bytes;

    return memory_elements(source) * self->element_bytes <= core->l1_bytes ||
           pixel_bytes < CACHE_LINE ||
           ((pixel_bytes % CACHE_LINE == 0 || desc->attributes.in_loop) &&
            pixel_bytes <= LONGEST_STRIDE);
}

/* A copy reads memory in order if it takes all channels. Where that makes the ring's own stride too
 * long, it takes a few lines of each pixel. Narrow strips take as many channels even in place,
 * since they go a few rows at a time. */
static rvg_status plan_sweep(struct plan *plan, struct depthwise *self, int64_t strip)
{
    const struct memory_desc *source = &plan->desc->args[CONV_SOURCE].memory;
    const struct core_facts *core = target_core(&plan->kernels.target);
    struct sweep *sweep = &self->sweep;
    bool is_contiguous = memory_is_contiguous(source, 1);
    bool in_place = self->element_bytes == self->ring_element && is_contiguous &&
                    self->multiplier == 1 && !sweep->takes_pieces &&
                    suits_the_cache(self, plan->desc, core);
    int64_t rows = memory_elements(primitive_destination(plan->desc)) / sweep->channels /
                   sweep->geometry.axes[AXIS_WIDTH].output;
    bool has_narrow_strips = strip * self->ring_element < CACHE_LINE;
    bool is_wide = (!in_place || has_narrow_strips) && is_contiguous && rows >= ROWS_TO_SHARE;
    int64_t bytes = is_wide ? FEW_LINES : CACHE_LINE;

    sweep->block = min_of(round_up(bytes / self->ring_element, strip), sweep->channels);
    if ((is_wide && sweep->channels * self->ring_element <= LONGEST_STRIDE) ||
        (in_place && plan->desc->attributes.in_loop))
        sweep->block = sweep->channels;
    sweep->pixel_bytes = odd_lines(sweep->block * self->ring_element);
    sweep_fit_ring(sweep, &plan->kernels.target);
    if (in_place && plan->desc->attributes.in_loop) /* whose regions already suit the cache */
        sweep->step = sweep->geometry.axes[AXIS_HEIGHT].output;
    if (!in_place)
        return plan_copy(plan, self);
    sweep->pixel_bytes = self->source.stride[AXIS_WIDTH] * self->element_bytes;
    sweep->ring_bytes = 0;
    return RVG_OK;
}

/* `given` has all but the sweep's blocks and the filter. */
static rvg_status plan_filter(struct plan *plan, struct depthwise given, enum depthwise_op op,
                              int weights)
{
    const struct memory_desc *result = primitive_destination(plan->desc);
    int64_t strip = depthwise_strip(&plan->kernels.target, op);
    struct depthwise *self = arena_copy(plan->kernels.arena, &given, 1, sizeof given);

    RVG_TRY(ALLOCATED(self));
    self->sweep.compute = filter_slab;
    RVG_TRY(plan_sweep(plan, self, strip));
    RVG_TRY(filter_plan(plan, &self->sweep, op, weights, &self->filter));
    plan->state = self;
    plan->items[self->filter.weights.phases] = sweep_items(&self->sweep);
    plan->grain[self->filter.weights.phases] = self->sweep.geometry.axes[AXIS_HEIGHT].output;
    plan->thread_bytes = self->sweep.ring_bytes + self->filter.scratch_bytes;
    plan->alignment[1] = strip;
    plan->alignment[result->rank - 1] = self->sweep.geometry.axes[AXIS_WIDTH].output;
    plan->followed_axes = self->sweep.takes_pieces ? SPATIAL_AXES : 0;
    return RVG_OK;
}

static bool computes_on_f16(const struct plan *plan, int slot)
{
    return plan->desc->args[slot].memory.dtype == RVG_F16 &&
           target_has_rvv(&plan->kernels.target) && gemm_has_unit(&plan->kernels.target, GEMM_F16);
}

static enum depthwise_op op_on_floats(const struct plan *plan)
{
    if (!computes_on_f16(plan, CONV_SOURCE) || !computes_on_f16(plan, CONV_WEIGHTS))
        return DEPTHWISE_F32;
    return plan->desc->attributes.accumulation == RVG_ACCUMULATE_F16 ? DEPTHWISE_F16_SUMS
                                                                     : DEPTHWISE_F16;
}

static rvg_status prepare_convolution(struct plan *plan)
{
    const struct memory_desc *source = &plan->desc->args[CONV_SOURCE].memory;
    struct convolution c = convolution_of(plan->desc);
    bool is_integer = is_integer_byte(source->dtype) &&
                      is_integer_byte(plan->desc->args[CONV_WEIGHTS].memory.dtype) &&
                      !memory_is_present(&plan->desc->args[CONV_BIAS].memory);
    enum depthwise_op on_bytes = source->dtype == RVG_S8 ? DEPTHWISE_S8 : DEPTHWISE_U8;
    enum depthwise_op op = is_integer ? on_bytes : op_on_floats(plan);

    if (c.inputs != 1 || (c.groups == 1 && c.outputs > 1))
        return DECLINE("the convolution is not depthwise");
    if (!is_integer && !dtype_is_float(source->dtype))
        return DECLINE("it takes floats, or bytes with no bias");
    if (!is_integer && is_long_sum(c.window.taps))
        return DECLINE("a sum over so many taps would drift");
    struct depthwise given = {c.source, dtype_bytes(source->dtype),
                              depthwise_facts(op)->input_bytes, c.outputs,
                              .sweep = {c.window, c.source.batch, c.groups * c.outputs}};

    if (c.has_open_window)
        sweep_take_pieces(&given.sweep);
    return plan_filter(plan, given, op, CONV_WEIGHTS);
}

/* After a ReLU, a maximum that keeps NaN is one instruction for each tap. */
static rvg_status prepare_pooling(struct plan *plan)
{
    const struct pooling_params *params = &plan->desc->params.pooling;
    const struct arg *source = &plan->desc->args[SOURCE];
    struct image image = image_of_arg(source);
    struct window_geometry geometry =
        window_geometry(&params->window, &source->memory, primitive_destination(plan->desc));
    int64_t bytes = dtype_bytes(source->memory.dtype);
    bool on_f16 = computes_on_f16(plan, SOURCE);

    if (params->algorithm != POOL_MAX || !(source->flags & ARG_RECTIFIED) ||
        (source->memory.dtype != RVG_F32 && !on_f16) || !every_window_has_input(&geometry))
        return DECLINE("it is not a maximum of rectified f32 or f16 values");
    return plan_filter(plan,
                       (struct depthwise){image, bytes, bytes, 1,
                                          .sweep = {geometry, image.batch, image.channels}},
                       on_f16 ? DEPTHWISE_F16_MAX : DEPTHWISE_MAX, NO_ARG);
}

static void run(const struct job *job)
{
    const struct depthwise *self = job->state;

    if (job->phase < self->filter.weights.phases)
        strips_pack(&self->filter.weights, job);
    else
        sweep_run(&self->sweep, job);
}

/* The weights of other channels may be a tile that does not exist now. */
static void pack_region(const struct depthwise *self, const struct job *job, struct range channels)
{
    struct job packing = *job;

    packing.first = channels.first / self->filter.weights.channels;
    packing.end = divide_up(channels.end, self->filter.weights.channels);
    int64_t name = packing.first * self->sweep.channels + packing.end; /* never 0 */

    if (*job->shared_holds != name)
        strips_pack(&self->filter.weights, &packing);
    *job->shared_holds = name;
}

static void run_region(const struct job *job, const struct region *region)
{
    const struct depthwise *self = job->state;
    struct region image = image_region(region, job->desc->args[SOURCE].memory.rank);

    if (self->filter.weights.phases)
        pack_region(self, job, region->axes[1]);
    sweep_run_region(&self->sweep, job, &image);
}

const struct implementation depthwise_convolution = {"depthwise", prepare_convolution, run,
                                                     run_region};
const struct implementation rectified_max_pooling = {"rectified", prepare_pooling, run, run_region};
