#include "primitives/window/rows.h"

#include "base/dtype.h"

struct input_rows rows_in_tensor(const struct window_geometry *geometry, const struct arg *arg,
                                 const char *data, int64_t plane, int64_t channel)
{
    const struct window_axis *depth = &geometry->axes[AXIS_DEPTH];
    struct image image = image_of_arg(arg);
    int64_t bytes = dtype_bytes(arg->memory.dtype);
    int64_t origin = plane / depth->output * image.batch_stride + channel * image.channel_stride +
                     window_input(depth, plane % depth->output, 0) * image.stride[AXIS_DEPTH];

    return (struct input_rows){data,
                               origin * bytes,
                               depth->dilation * image.stride[AXIS_DEPTH] * bytes,
                               image.stride[AXIS_HEIGHT] * bytes,
                               image.stride[AXIS_WIDTH] * bytes,
                               image.ring};
}
