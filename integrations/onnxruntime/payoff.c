/* Whether a group in a split model is worth a program. Time is counted in elements: what rvgraph
 * gains over ONNX Runtime's kernels on one that is read or written. */
#include <math.h>
#include <string.h>

#include "onnxruntime/verdict.h"

enum {
    CALL_COST = 16384,      /* finding the program, and the fusions that are lost at its borders */
    PORT_COST = 1024,       /* each tensor that comes in or goes out */
    NODE_GAIN = 2048,       /* ONNX Runtime's own cost for each node */
    MACS_PER_ELEMENT = 8,   /* multiply-adds that gain as much as one element */
    PORTABLE_DISCOUNT = 16, /* portable kernels gain only where fusion spares the cache */
    UNKNOWN_PIXELS = 1024,  /* of an image whose size is not known */
};

/* Two unknown axes may be a batch and a length, which are 1 while a decoder generates. More are
 * those of an image. */
static double elements_of(const OrtValueInfo *value)
{
    struct tensor_type type;
    double elements = 1;
    int unknown = 0;

    if (!value || type_of_value(value, &type) != RVG_OK)
        return 0;
    for (int axis = 0; axis < type.desc.rank; axis++)
        if (type.desc.dims[axis] < 0)
            unknown++;
        else
            elements *= (double)type.desc.dims[axis];
    return unknown > 2 ? elements * UNKNOWN_PIXELS : elements;
}

static bool has_any(const char *type, const char *const *words)
{
    while (*words && !strstr(type, *words))
        words++;
    return *words;
}

#define TYPE_HAS(v, ...) has_any((v)->type, (const char *const[]){__VA_ARGS__, NULL})

/* ONNX Runtime runs these without touching the elements. */
static bool only_reshapes(const struct verdict *v)
{
    return TYPE_HAS(v, "Reshape", "Squeeze", "Unsqueeze", "Flatten", "Identity", "Dropout");
}

static double work_of(const struct verdict *v, double per_element)
{
    double read = 0, written = 0, largest = 0, second = 0;

    if (v->has_subgraphs)
        return INFINITY;
    if (only_reshapes(v))
        return 0;
    FOR_EACH (const OrtValueInfo *, output, v->outputs)
        written += elements_of(*output);
    if (TYPE_HAS(v, "Gather", "Slice")) /* they read no more than they write */
        return 2 * written * per_element;
    FOR_EACH (const OrtValueInfo *, input, v->inputs) {
        double elements = elements_of(*input);

        read += elements;
        second = fmax(second, fmin(largest, elements));
        largest = fmax(largest, elements);
    }
    /* Of a matrix product, the three sizes multiply to the square of its multiply-adds. */
    double macs = TYPE_HAS(v, "MatMul", "Gemm", "Conv") ? sqrt(largest * second * written) : 0;

    return (read + written) * per_element + macs / MACS_PER_ELEMENT;
}

static bool is_inside(const struct verdict *producer, const struct verdict *reader)
{
    return producer && producer->is_claimed && producer->level == reader->level;
}

static double cost_of_ports(const struct choice *c, struct verdict *v)
{
    double cost = v->is_exported ? PORT_COST : 0;

    FOR_EACH (const OrtValueInfo *, input, v->inputs)
        if (origin_of(c, *input) != FROM_CONSTANTS && !is_inside(producer_of(c, *input), v))
            cost += PORT_COST;
    if (!only_reshapes(v) || !v->inputs.count)
        return cost;
    const struct verdict *source = producer_of(c, v->inputs.items[0]);

    v->is_alias = !is_inside(source, v) || source->is_alias;
    return v->is_alias && v->is_exported ? cost + 2 * elements_of(v->inputs.items[0]) : cost;
}

bool pays_off(const struct choice *c, struct verdicts group)
{
    bool is_portable = strcmp(rvg_context_target(c->provider->context), "generic") == 0;
    double gain = -CALL_COST, per_element = is_portable ? 1.0 / PORTABLE_DISCOUNT : 1;

    FOR_EACH (struct verdict *, v, group) {
        gain -= cost_of_ports(c, *v);
        if ((*v)->origin != FROM_CONSTANTS)
            gain += NODE_GAIN + ((*v)->origin == FROM_DATA ? work_of(*v, per_element) : 0);
    }
    return gain > 0;
}
