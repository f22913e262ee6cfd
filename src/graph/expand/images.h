/* Terms over images, which are [N, C, spatial...] whatever the op's data_format. */
#ifndef GRAPH_EXPAND_IMAGES_H
#define GRAPH_EXPAND_IMAGES_H

#include "graph/expand/expansion.h"

enum { FIRST_SPATIAL = 2 };

/* To and from the op's data_format. */
struct tensor *term_image(struct expansion *e, struct tensor *x);
struct tensor *term_unimage(struct expansion *e, struct tensor *image);

/* The shape of the op's result as an image. */
rvg_tensor_desc image_result(const struct op *op);

/* Axis i of the result is axis order[i] of x; term_unpermute undoes that. */
struct tensor *term_permute(struct expansion *e, struct tensor *x, const int8_t *order);
struct tensor *term_unpermute(struct expansion *e, struct tensor *x, const int8_t *order);

/* Moves one axis to place `to`, and keeps the order of the others. */
struct tensor *term_move_axis(struct expansion *e, struct tensor *x, int from, int to);

/* Parts a fixed axis in two, of which the first has size `outer`. */
struct tensor *term_part_axis(struct expansion *e, struct tensor *x, int axis, int64_t outer);

/* Makes one axis of `first` and the next. */
struct tensor *term_join_axes(struct expansion *e, struct tensor *x, int first);

/* Positions along one axis. */
struct stretch {
    int64_t first, count, step;
};
struct tensor *term_slice(struct expansion *e, struct tensor *x, int axis, struct stretch stretch);

/* Positions first to first + count, which are `fill` where x has none. */
struct tensor *term_padded(struct expansion *e, struct tensor *x, int axis, struct stretch stretch,
                           double fill);

struct tensor *term_broadcast(struct expansion *e, struct tensor *x, const rvg_tensor_desc *shape);

/* Concatenates part(e, context, i) for each i below `count`. */
typedef struct tensor *part_function(struct expansion *e, void *context, int64_t index);
struct tensor *term_concat(struct expansion *e, int axis, int64_t count, part_function *part,
                           void *context);

/* A constant that the caller fills through `*elements`, which is null after a failure. */
struct tensor *term_table(struct expansion *e, rvg_tensor_desc desc, void **elements);

/* Fails unless the op has at most as many of `what` as an expansion may take ops for. */
bool expansion_allows(struct expansion *e, int64_t count, const char *what);

/* resampling.c: where result `output` lies among the inputs of one axis. */
double resampled_position(int64_t inputs, int64_t outputs, bool aligns_corners, int64_t output);

/* resampling.c: the spatial axes of an Interpolate's or its gradient's source, in the order in
 * which they are best resampled. */
void resampling_order(const struct op *op, int *axes);

/* nearest.c: the result of an Interpolate in that mode. */
struct tensor *term_nearest(struct expansion *e);

/* phases.c: a window that is spread rather than gathered, as in a transposed convolution.
 *
 * The results whose positions agree modulo the strides are a phase. Each phase reads some of the
 * taps at a stride of 1, so no work is spent on the zeros between inputs. Neighbouring phases that
 * read the same inputs may be merged: they are then computed as one, with more channels. */

struct phase_axis {
    int64_t count;       /* of its results, which may be open */
    int64_t merged;      /* how many phases it stands for; each one's taps follow the last one's */
    struct stretch taps; /* those that reach them */
    /* Result j reads input first_input + j + t * dilation through the tap at place t. */
    int64_t first_input, dilation;
};

/* Its channels run over groups, the merged phases of each axis from the last, and a group's own. */
struct phase {
    struct phase_axis axes[MAX_WINDOW_RANK];
    rvg_tensor_desc shape;
    bool has_taps;
};

static inline struct stretch phase_inputs(const struct phase_axis *axis)
{
    return (struct stretch){axis->first_input,
                            axis->count + (axis->taps.count - 1) * axis->dilation, 1};
}

typedef struct tensor *phase_function(struct expansion *e, const void *context,
                                      const struct phase *phase);

/* The op's result as an image, woven from each phase's. With 0 groups, no phases are merged. */
struct tensor *term_phases(struct expansion *e, const struct tensor *input, int64_t groups,
                           phase_function *compute, const void *context);

/* spread.c: the transposed convolution of an image. Weights are [inputs, outputs of a group,
 * spatial...], and the bias may be null. */
struct tensor *term_spread(struct expansion *e, struct tensor *image, struct tensor *weights,
                           struct tensor *bias, int64_t groups);

#endif
