/* The experimental operators on images that ONNX dropped, and that ONNX Runtime still runs. */
#include "import/onnx/mappings.h"

enum { CHANNELS = 1, HEIGHT, IMAGE_RANK = 4 };

static struct value *images(struct node *node)
{
    onnx_accept_open(node);
    struct value *x = onnx_input(node, 0);

    onnx_has_dims(node, x);
    onnx_require(node, x->desc.rank == IMAGE_RANK, "its input must have rank 4");
    return x;
}

void onnx_map_image_scaler(struct node *node)
{
    onnx_round_once(node);

    struct value *y = onnx_with(node, "Multiply", images(node), onnx_float(node, "scale", 1));
    struct floats numbers = onnx_float_list(node, "bias", NULL);
    struct value *bias = onnx_constant(node, RVG_F32, INTS((int64_t)numbers.count, 1, 1));

    for (size_t i = 0; bias->data && i < numbers.count; i++)
        onnx_store(bias, (int64_t)i, (struct number){.real = numbers.items[i]});
    if (numbers.count && onnx_equate(node, y->desc.dims[CHANNELS], (int64_t)numbers.count,
                                     "the channels and the length of bias"))
        y = APPLY(node, "Add", y, bias);
    onnx_give(node, y);
}

/* The borders are the left, top, right and bottom ones. `scale` is the result's height and width.
 */
void onnx_map_crop(struct node *node)
{
    struct value *x = images(node);
    struct ints borders = onnx_ints(node, "border"), sizes = onnx_ints(node, "scale");

    if (!onnx_require(node, borders.count == 4 && (!sizes.count || sizes.count == 2),
                      "it needs 4 borders, and a scale of 2 sizes or none"))
        return;
    for (int i = 0; i < 2; i++) {
        int64_t before = borders.items[1 - i], after = borders.items[3 - i];
        int64_t size = sizes.count ? sizes.items[i] : 0;

        if (!onnx_require(node, (uint64_t)(before | after | size) <= INT32_MAX,
                          "a border or a size is out of range"))
            return;
        if (!sizes.count)
            size = onnx_derive(node, RVG_DIM_SUBTRACT, x->desc.dims[HEIGHT + i], before + after);
        onnx_check_size(node, size);
        x = onnx_slice(node, x, HEIGHT + i, before, size);
    }
    onnx_give(node, x);
}
