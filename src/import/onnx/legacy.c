/* What the operators of opsets 1 to 6 say in other ways than later ones. */
#include <string.h>

#include "import/onnx/node.h"

enum { FIRST_CURRENT_OPSET = 7 };

/* Gives input 1 trailing axes of 1, so that numpy's rule lines it up with `axis` of input 0. */
static void align_second_input(struct node *node, int64_t axis)
{
    int rank = node->inputs[0]->desc.rank;
    struct value *operand = node->inputs[1];
    rvg_tensor_desc aligned = operand->desc;

    if (rvg_desc_elements(&aligned) == 1)
        return;
    aligned.rank = rank - onnx_axis(node, axis, rank);
    for (int i = operand->desc.rank; i < aligned.rank; i++)
        aligned.dims[i] = 1;
    if (onnx_require(node, aligned.rank >= operand->desc.rank, "input 1 has too many axes"))
        node->inputs[1] = onnx_reshape(node, operand, DIMS(aligned));
}

static void upgrade_broadcast(struct node *node)
{
    bool has_axis = onnx_attribute(node, "axis");

    if (onnx_int(node, "broadcast", 0) && has_axis)
        align_second_input(node, onnx_int(node, "axis", 0));
}

/* A vector of slopes has one for each channel. */
static void upgrade_slope(struct node *node)
{
    if (node->inputs[1]->desc.rank == 1 && node->inputs[0]->desc.rank > 2)
        align_second_input(node, 1);
}

static void upgrade_test_mode(struct node *node)
{
    onnx_supports(node, onnx_int(node, "is_test", 0), "training mode");
}

static void add_second_input(struct node *node, struct value *value)
{
    struct value **inputs = onnx_allocate(node, 2, sizeof *inputs);

    if (!inputs)
        return;
    inputs[0] = node->inputs[0];
    inputs[1] = value;
    node->inputs = inputs;
    node->input_count = 2;
}

static void upgrade_reshape(struct node *node)
{
    struct ints shape = onnx_ints(node, "shape");

    if (shape.given)
        add_second_input(node, onnx_vector(node, shape));
}

static void upgrade_upsample(struct node *node)
{
    if (!onnx_attribute(node, "height_scale"))
        return;
    float factors[] = {1, 1, onnx_float(node, "height_scale", 1),
                       onnx_float(node, "width_scale", 1)};
    struct value *scales = onnx_constant(node, RVG_F32, INTS(LENGTH(factors)));

    if (scales->data)
        memcpy(rvg_data_bytes(scales->data), factors, sizeof factors);
    add_second_input(node, scales);
}

static const struct {
    const char *name;
    size_t inputs; /* that it reads */
    onnx_mapping *upgrade;
} upgrades[] = {
    {"Add", 2, upgrade_broadcast},
    {"And", 2, upgrade_broadcast},
    {"BatchNormalization", 0, upgrade_test_mode},
    {"Div", 2, upgrade_broadcast},
    {"Dropout", 0, upgrade_test_mode},
    {"Equal", 2, upgrade_broadcast},
    {"Greater", 2, upgrade_broadcast},
    {"Less", 2, upgrade_broadcast},
    {"Mul", 2, upgrade_broadcast},
    {"Or", 2, upgrade_broadcast},
    {"PRelu", 2, upgrade_slope},
    {"Pow", 2, upgrade_broadcast},
    {"Reshape", 1, upgrade_reshape},
    {"Sub", 2, upgrade_broadcast},
    {"Upsample", 1, upgrade_upsample},
    {"Xor", 2, upgrade_broadcast},
};

/* The mapping itself refuses a node that lacks them. */
static bool has_inputs(const struct node *node, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (i >= node->input_count || !node->inputs[i])
            return false;
    return true;
}

void onnx_upgrade(struct node *node)
{
    if (node->opset >= FIRST_CURRENT_OPSET || !onnx_is_default_domain(node->source->proto->domain))
        return;
    /* These change no result. Gemm's `broadcast` only allows what is now always allowed. */
    onnx_attribute(node, "consumed_inputs");
    onnx_attribute(node, "output_sequence");
    onnx_attribute(node, "broadcast");
    for (size_t i = 0; i < LENGTH(upgrades); i++)
        if (!strcmp(upgrades[i].name, node->source->row->name) &&
            has_inputs(node, upgrades[i].inputs))
            upgrades[i].upgrade(node);
}
