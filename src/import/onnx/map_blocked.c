/* The domain com.microsoft.nchwc, which ONNX Runtime writes at its highest level of optimisation.
 *
 * Its images have their channels in blocks, of a size that the writer's CPU chose and the file does
 * not tell. A convolution's weights are shuffled by that size, so they cannot be read. Pooling
 * treats all channels alike, so between the two reorders its images may as well stay as they are.
 */
#include <string.h>

#include "import/onnx/mappings.h"

const char onnx_blocked_advice[] =
    "com.microsoft.nchwc is laid out for the CPU that optimised the model, in a way that the file "
    "does not record; use the original, or save it with ORT_ENABLE_EXTENDED";

bool onnx_is_blocked_domain(const char *domain)
{
    return domain && !strcmp(domain, "com.microsoft.nchwc");
}

/* Any other operator on the way might depend on the blocks. */
static struct value *blocked_input(struct node *node)
{
    onnx_accept_open(node);
    struct value *x = onnx_input(node, 0);
    const struct scheduled_node *producer =
        node->status == RVG_OK ? node->source->inputs[0]->producer : NULL;

    if (node->status == RVG_OK && !(producer && onnx_is_blocked_domain(producer->proto->domain)))
        onnx_check(node, RVG_FAIL(RVG_UNSUPPORTED, "%s", onnx_blocked_advice));
    onnx_require(node, x->desc.rank == 4, "its input must have rank 4");
    return x;
}

void onnx_map_blocked_input(struct node *node)
{
    onnx_accept_open(node);
    struct value *x = onnx_input(node, 0);

    onnx_give(node, onnx_int(node, "channels_last", 0) ? onnx_move_axis(node, x, -1, 1) : x);
}

void onnx_map_blocked_pool(struct node *node)
{
    const char *name = strrchr(node->source->row->name, '.') + 1;
    struct delegation plain = {name, OPERANDS(blocked_input(node))};

    onnx_give(node, onnx_delegate(node, plain));
}

void onnx_map_blocked_output(struct node *node)
{
    struct value *x = blocked_input(node);

    onnx_equate(node, onnx_int(node, "channels", 0), x->desc.dims[1],
                "its attribute and its input's channels");
    onnx_give(node, onnx_int(node, "channels_last", 0) ? onnx_move_axis(node, x, 1, -1) : x);
}
