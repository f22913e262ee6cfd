/* The geometry of Resize: how long each axis becomes, and where its results lie in the source. */
#ifndef IMPORT_ONNX_RESIZING_H
#define IMPORT_ONNX_RESIZING_H

#include "import/onnx/node.h"

enum coordinates { HALF_PIXEL, SYMMETRIC, PYTORCH, ALIGN_CORNERS, ASYMMETRIC, TENSORFLOW, CROP };
enum rounding { HALF_DOWN, HALF_UP, DOWN, UP, BY_DIRECTION };

struct resized_axis {
    int64_t from, to; /* either may be open */
    /* The scale, as a fraction so that the sizes that follow from it are exact. It is 0 / 1 where
     * it is a ratio of open sizes that varies. */
    double numerator, denominator;
    float start, end; /* of the part that is cropped, from 0 to 1 */
    enum coordinates coordinates;
    enum rounding rounding;
};

/* Fills in one entry for each axis of x. */
void onnx_read_resized_axes(struct node *node, const struct value *x, struct resized_axis *axes);

static inline float axis_scale(const struct resized_axis *axis)
{
    return (float)(axis->numerator / axis->denominator);
}

static inline bool axis_is_open(const struct resized_axis *axis)
{
    return rvg_dim_is_open(axis->from) || rvg_dim_is_open(axis->to);
}

static inline bool axis_is_unchanged(const struct resized_axis *axis)
{
    return axis->from == axis->to && axis->numerator == axis->denominator && axis->start == 0 &&
           axis->end == 1;
}

/* The f32 vector of the results' positions. */
struct value *onnx_source_positions(struct node *node, const struct resized_axis *axis);

/* The element that is nearest to a result of an axis that is not open. */
int64_t onnx_nearest_index(const struct resized_axis *axis, int64_t result);

/* The s32 vector of those, for any axis. */
struct value *onnx_nearest_indices(struct node *node, const struct resized_axis *axis);

/* Whether those are all the elements in order, each as often as the scale says. */
bool onnx_repeats_elements(const struct node *node, const struct resized_axis *axis);

#endif
