/* Operators on an image's patches, laid out as [batch, channels * taps, windows]. */
#include "import/onnx/mappings.h"

enum { BATCH, CHANNELS, FIRST_SPATIAL, MAX_SPATIAL = RVG_MAX_RANK - FIRST_SPATIAL };

/* Along one axis. */
struct window {
    int64_t taps, stride, dilation, before, padded, count;
};

static int64_t entry_of(struct node *node, const char *name, size_t index, size_t count,
                        int64_t least)
{
    struct ints list = onnx_ints(node, name);

    onnx_require(node,
                 !list.given || (list.count == count && list.items[index] >= least &&
                                 list.items[index] <= INT32_MAX),
                 "'%s' does not suit the image", name);
    return list.given && node->status == RVG_OK ? list.items[index] : least;
}

static struct window read_window(struct node *node, struct ints image, struct ints kernel,
                                 size_t axis)
{
    const struct window harmless = {1, 1, 1, 0, 1, 1};
    struct window w = {kernel.items[axis], entry_of(node, "strides", axis, image.count, 1),
                       entry_of(node, "dilations", axis, image.count, 1),
                       entry_of(node, "pads", axis, 2 * image.count, 0)};
    int64_t size = image.items[axis],
            after = entry_of(node, "pads", image.count + axis, 2 * image.count, 0);

    if (!onnx_require(node, size > 0 && size <= INT32_MAX && w.taps > 0 && w.taps <= INT32_MAX,
                      "the size of its image or its window is out of range"))
        return harmless;
    w.padded = w.before + size + after;
    int64_t slack = w.padded - (w.taps - 1) * w.dilation - 1;

    w.count = slack / w.stride + 1;
    return onnx_require(node, slack >= 0, "its window is larger than the image") ? w : harmless;
}

/* [taps, windows]: where each tap of each window lies in the padded image. */
static struct value *patch_places(struct node *node, const struct window *windows, size_t rank)
{
    int64_t taps = 1, count = 1;

    for (size_t axis = 0; axis < rank; axis++) {
        taps = onnx_derive(node, RVG_DIM_MULTIPLY, taps, windows[axis].taps);
        count = onnx_derive(node, RVG_DIM_MULTIPLY, count, windows[axis].count);
    }
    struct value *places = onnx_constant(node, RVG_S64, INTS(taps, count));

    for (int64_t i = 0; places->data && i < taps * count; i++) {
        int64_t tap = i / count, window = i % count, place = 0, spacing = 1;

        for (const struct window *w = windows + rank; w-- > windows; spacing *= w->padded) {
            place += (tap % w->taps * w->dilation + window % w->count * w->stride) * spacing;
            tap /= w->taps;
            window /= w->count;
        }
        onnx_store(places, i, (struct number){place});
    }
    return places;
}

void onnx_map_col2im(struct node *node)
{
    struct value *x = onnx_input(node, 0);
    struct ints image = onnx_elements(node, onnx_input(node, 1));
    struct ints kernel = onnx_elements(node, onnx_input(node, 2));
    struct window windows[MAX_SPATIAL];
    rvg_tensor_desc padded = {.rank = FIRST_SPATIAL + (int)image.count};
    int64_t pixels = 1;

    if (!onnx_has_shape(node, x) ||
        !onnx_require(node,
                      x->desc.rank == 3 && image.count && image.count == kernel.count &&
                          image.count <= MAX_SPATIAL,
                      "its input must have rank 3, and its two shapes one rank"))
        return;
    for (size_t axis = 0; axis < image.count; axis++) {
        windows[axis] = read_window(node, image, kernel, axis);
        padded.dims[FIRST_SPATIAL + axis] = windows[axis].padded;
        pixels = onnx_derive(node, RVG_DIM_MULTIPLY, pixels, windows[axis].padded);
    }
    struct value *places = patch_places(node, windows, image.count);
    int64_t taps = places->desc.dims[0], count = places->desc.dims[1];

    if (!taps || !onnx_require(node, x->desc.dims[1] % taps == 0 && x->desc.dims[2] == count,
                               "its input does not hold the patches of that image"))
        return;
    padded.dims[BATCH] = x->desc.dims[0];
    padded.dims[CHANNELS] = x->desc.dims[1] / taps;
    int64_t planes = padded.dims[BATCH] * padded.dims[CHANNELS];
    struct ints rows = INTS(planes, taps * count);
    struct op_call add = {
        "ScatterElements",
        OPERANDS(onnx_broadcast(node, onnx_scalar(node, x, 0), INTS(planes, pixels)),
                 onnx_broadcast(node, onnx_reshape(node, places, INTS(taps * count)), rows),
                 onnx_reshape(node, x, rows)),
        RVG_ATTRS(RVG_INT("axis", 1), RVG_STRING("reduction", "add"))};
    struct value *y = onnx_reshape(node, onnx_apply(node, add), DIMS(padded));

    for (size_t axis = 0; axis < image.count; axis++)
        y = onnx_slice(node, y, FIRST_SPATIAL + (int)axis, windows[axis].before, image.items[axis]);
    onnx_give(node, y);
}
