/* RoiAlign. The driver lists the pixels and weights of a bin's samples, and a kernel folds them for
 * all channels. A bin with more taps than the list holds is folded in turns, through scratch. */
#include <math.h>

#include "base/dtype.h"
#include "primitives/implementation.h"
#include "primitives/tiling.h"
#include "primitives/validate.h"

enum { LISTED_TAPS = 64, MOST_SAMPLES = 1 << 30 };
enum { PORT_PIXELS, PORT_WEIGHTS, PORT_EARLIER, PORT_PARTIAL, PORT_LEAST };

struct roi_align {
    struct chain chain;
    struct kernel turn, last_turn;
    float *identities; /* of the fold, for each channel */
};

static rvg_status create_kernel(struct plan *plan, struct roi_align *self, bool is_last)
{
    const struct primitive_desc *desc = plan->desc;
    struct chain_desc chain = chain_of_post_ops(desc, view_channels_last(4));
    enum expr_op fold = desc->params.roi_align.takes_maximum ? EXPR_MAX : EXPR_ADD;
    struct expr e = {.arena = plan->kernels.arena};

    expr_port(&e, (struct port){desc->args[ROI_SOURCE].memory.dtype, .taps = TAPS_LISTED});
    expr_port(&e, (struct port){RVG_F32, COLUMNS_BROADCAST, TAPS_STEPPED});
    expr_port(&e, (struct port){RVG_F32});
    expr_port(&e, (struct port){RVG_F32});
    expr_port(&e, (struct port){RVG_F32, COLUMNS_BROADCAST});

    expr_id weight = expr_load(&e, PORT_WEIGHTS, 0);
    expr_id y = expr_fold_taps(&e, fold, expr_mul(&e, expr_load(&e, PORT_PIXELS, 0), weight));

    y = expr_binary(&e, fold, y, expr_load(&e, PORT_EARLIER, 0));
    if (is_last) {
        RVG_TRY(chain_open(&self->chain, &chain, &e));
        chain_append(&self->chain, &e,
                     fold == EXPR_MAX ? expr_binary(&e, fold, y, expr_load(&e, PORT_LEAST, 0)) : y);
    } else {
        expr_store(&e, PORT_PARTIAL, 0, y);
    }
    return stream_create(&plan->kernels,
                         &(struct stream_desc){"roi_align", &e, ALONG_ROWS, 1, chain.dims->dims[1]},
                         is_last ? &self->last_turn : &self->turn);
}

static rvg_status prepare(struct plan *plan)
{
    const struct memory_desc *source = &plan->desc->args[ROI_SOURCE].memory;
    int64_t channels = source->dims[1];
    struct roi_align *self;

    if (!memory_is_contiguous(source, 1))
        return DECLINE("the channels are not innermost");
    if (plan->desc->args[ROI_BOXES].memory.dtype != RVG_F32)
        return DECLINE("the boxes are not f32");
    RVG_TRY(NEW(plan->kernels.arena, self, 1));
    RVG_TRY(NEW(plan->kernels.arena, self->identities, channels));
    for (int64_t i = 0; plan->desc->params.roi_align.takes_maximum && i < channels; i++)
        self->identities[i] = -INFINITY;
    plan->state = self;
    plan->items[0] = memory_elements(primitive_destination(plan->desc)) / channels;
    plan->thread_bytes = channels * sizeof(float);
    plan->followed_axes = 1U << 0 | 1U << 2 | 1U << 3;
    plan->flops = 2.0 * 16 * (double)(plan->items[0] * channels); /* as if with 2 x 2 samples */
    RVG_TRY(create_kernel(plan, self, false));
    return create_kernel(plan, self, true);
}

/* The samples of a bin along one axis. Those before `first` and from `end` on are outside. */
struct samples {
    float start, length;
    int64_t count, first, end, size, stride;
};

static int64_t bounded(float x)
{
    return x > 0 ? x < (float)MOST_SAMPLES ? (int64_t)x : MOST_SAMPLES : 0;
}

/* `box` is at that axis's start. */
static struct samples samples_of(const struct job *job, const float *box, int axis, int64_t bin)
{
    const struct roi_align_params *params = &job->desc->params.roi_align;
    const struct memory_desc *source = &job->desc->args[ROI_SOURCE].memory;
    float shift = params->is_half_pixel ? 0.5F : 0, start = box[0] * params->scale - shift;
    float end = box[2 * job->desc->args[ROI_BOXES].memory.strides[1]] * params->scale - shift;
    float length = (shift == 0 && end - start < 1 ? 1 : end - start) /
                   (float)primitive_destination(job->desc)->dims[axis];
    struct samples s = {start + (float)bin * length,
                        length,
                        params->samples,
                        0,
                        params->samples,
                        job_dim(job, ROI_SOURCE, axis),
                        source->strides[axis] * dtype_bytes(source->dtype)};

    if (s.count)
        return s;
    /* They are between half a pixel and one apart, so only so many can be inside, whatever the box.
     */
    s.count = bounded(length);
    s.count += (float)s.count < length;
    s.first = min_of(bounded((-3 - s.start) / length * (float)s.count), s.count);
    s.end = min_of(s.first + 2 * s.size + 12, s.count);
    return s;
}

/* The two pixels around a sample. */
struct neighbours {
    int64_t offsets[2];
    float weights[2];
};

static bool find_neighbours(const struct samples *s, int64_t i, struct neighbours *found)
{
    float position = s->start + ((float)i + 0.5F) * s->length / (float)s->count;

    if (!(position >= -1 && position <= (float)s->size && s->size))
        return false;
    int64_t low = min_of(bounded(position), s->size - 1), high = min_of(low + 1, s->size - 1);
    float fraction = position > 0 && low < high ? position - (float)low : 0;

    *found = (struct neighbours){{low * s->stride, high * s->stride}, {1 - fraction, fraction}};
    return true;
}

/* Lists the bin's taps, and folds those that do not fit the list. Returns how many samples are
 * inside. */
static int64_t list_taps(const struct job *job, const struct samples *rows,
                         const struct samples *columns, struct stream_args *stream)
{
    const struct roi_align *self = job->state;
    int64_t *offsets = (int64_t *)stream->ports[PORT_PIXELS].tap_offsets, inside = 0;
    float *weights = (float *)stream->ports[PORT_WEIGHTS].base;
    float share =
        job->desc->params.roi_align.takes_maximum ? 1 : 1 / (float)(rows->count * columns->count);
    struct neighbours y, x;

    for (int64_t i = rows->first; i < rows->end; i++) {
        if (!find_neighbours(rows, i, &y))
            continue;
        for (int64_t j = columns->first; j < columns->end; j++) {
            if (!find_neighbours(columns, j, &x))
                continue;
            if (stream->taps == LISTED_TAPS) {
                kernel_call(&self->turn, stream);
                stream->ports[PORT_EARLIER].base = job->scratch;
                stream->taps = 0;
            }
            for (int corner = 0; corner < 4; corner++) {
                offsets[stream->taps] = y.offsets[corner / 2] + x.offsets[corner % 2];
                weights[stream->taps++] = y.weights[corner / 2] * x.weights[corner % 2] * share;
            }
            inside++;
        }
    }
    return inside;
}

/* `tile` is one row: some channels of a bin. */
static void run_bin(const struct job *job, struct tile tile)
{
    const struct roi_align *self = job->state;
    const struct arg *args = job->desc->args;
    const struct memory_desc *source = &args[ROI_SOURCE].memory, *images = &args[ROI_IMAGES].memory;
    const int64_t *dims = primitive_destination(job->desc)->dims;
    int64_t line = tile.row / dims[3], index = line / dims[2], offsets[LISTED_TAPS];
    int64_t image =
        dtype_read_index(images->dtype, job->args[ROI_IMAGES], index * images->strides[0]);
    const float *box = (float *)job->args[ROI_BOXES] + index * args[ROI_BOXES].memory.strides[0];
    float weights[LISTED_TAPS], least;
    struct stream_args stream;

    if (image < 0 || image >= job_dim(job, ROI_SOURCE, 0)) {
        *job->fault = "the image of a box is out of range";
        return;
    }
    struct samples rows =
        samples_of(job, box + args[ROI_BOXES].memory.strides[1], 2, line % dims[2]);
    struct samples columns = samples_of(job, box, 3, tile.row % dims[3]);

    stream.rows = 1;
    stream.columns = tile.columns;
    stream.taps = 0;
    stream.ports[PORT_PIXELS].base =
        job->args[ROI_SOURCE] +
        (image * source->strides[0] + tile.column) * dtype_bytes(source->dtype);
    stream.ports[PORT_PIXELS].tap_offsets = offsets;
    stream.ports[PORT_WEIGHTS].base = weights;
    stream.ports[PORT_WEIGHTS].tap_stride = sizeof *weights;
    stream.ports[PORT_EARLIER].base = self->identities;
    stream.ports[PORT_PARTIAL].base = job->scratch;
    stream.ports[PORT_LEAST].base = &least;
    for (int port = 0; port <= PORT_LEAST; port++)
        stream.ports[port].row_stride = 0;

    int64_t inside = list_taps(job, &rows, &columns, &stream);

    least = inside && inside == rows.count * columns.count ? -INFINITY : 0;
    chain_run(&self->chain, &self->last_turn, job->args, tile, &stream);
}

static void run_tile(const struct job *job, struct tile tile)
{
    for (int64_t row = tile.row; row < tile.row + tile.rows; row++)
        run_bin(job, (struct tile){row, tile.column, 1, tile.columns});
}

static void run(const struct job *job)
{
    run_tile(job, (struct tile){job->first, 0, job->end - job->first,
                                primitive_destination(job->desc)->dims[1]});
}

static void run_region(const struct job *job, const struct region *region)
{
    struct matrix_view view = view_channels_last(4);

    region_run_tiles(job, region, primitive_destination(job->desc), &view, run_tile);
}

static rvg_status validate(const struct primitive_desc *desc, struct memory_desc *inner_dims)
{
    const struct memory_desc *source = &desc->args[ROI_SOURCE].memory;
    const struct memory_desc *boxes = &desc->args[ROI_BOXES].memory;
    const struct memory_desc *images = &desc->args[ROI_IMAGES].memory;
    const struct memory_desc *result = primitive_destination(desc);

    (void)inner_dims;
    REQUIRE(dtype_is_float(source->dtype) && source->rank == 4 && result->rank == 4 &&
                memory_dim(source, 1) == memory_dim(result, 1) && !result->open[2] &&
                !result->open[3] && dtype_is_float(boxes->dtype) && boxes->rank == 2 &&
                memory_dim(boxes, 1) == 4 && memory_dim(boxes, 0) == memory_dim(result, 0) &&
                dtype_is_index(images->dtype) && images->rank == 1 &&
                memory_dim(images, 0) == memory_dim(result, 0),
            "the arguments do not fit");
    return RVG_OK;
}

static const struct implementation by_bins = {"stream", prepare, run, run_region};

const struct primitive_class roi_align_class = {
    ROI_SLOTS, validate, (const struct implementation *const[]){&by_bins, NULL}};
