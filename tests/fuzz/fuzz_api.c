/* Sequences of API calls. Each byte is one choice, and leans towards arguments that are valid. */
#include <math.h>
#include <string.h>

#include "base/util.h"
#include "exercise.h"
#include "graph/op_table.h"

enum { MAX_CALLS = 24, MAX_OPERANDS = 6, MAX_LIST = 5, MAX_CONSTANT_BYTES = 1 << 14, RARELY = 16 };

struct script {
    const uint8_t *bytes, *end;
    rvg_graph *graph;
    rvg_id tensor_count;
    int64_t dims[MAX_CALLS];
    size_t dim_count;
};

static unsigned choose(struct script *s, size_t count)
{
    return s->bytes < s->end && count ? *s->bytes++ % count : 0;
}

static bool rarely(struct script *s)
{
    return choose(s, RARELY) == RARELY - 1;
}

static int64_t choose_integer(struct script *s)
{
    static const int64_t odd[] = {-1, -2, -9, 17, 67, 1 << 20, INT32_MAX, INT64_MAX, INT64_MIN};

    if (s->dim_count && choose(s, 4) == 3)
        return s->dims[choose(s, s->dim_count)];
    return rarely(s) ? odd[choose(s, COUNT_OF(odd))] : (1 + choose(s, 5)) % 5;
}

static float choose_real(struct script *s)
{
    static const float values[] = {1, 0.5F, 2, 0, -1, 6, 1e-30F, 1e30F, INFINITY, NAN};

    return values[choose(s, COUNT_OF(values))];
}

/* Mostly one of the newest. */
static rvg_id choose_tensor(struct script *s)
{
    return s->tensor_count - 1 - choose(s, s->tensor_count) + rarely(s);
}

static rvg_tensor_desc choose_desc(struct script *s)
{
    rvg_tensor_desc desc = {.dtype = choose(s, 2) ? choose(s, RVG_DTYPE_COUNT + 1) : RVG_F32};

    desc.rank = rarely(s) ? (int)choose(s, RVG_MAX_RANK + 3) - 1 : (int)choose(s, 5);
    desc.layout = rarely(s) ? choose(s, 4) : RVG_LAYOUT_DENSE;
    for (int axis = 0; axis < desc.rank && axis < RVG_MAX_RANK; axis++) {
        desc.dims[axis] = choose_integer(s);
        desc.strides[axis] = desc.layout == RVG_LAYOUT_STRIDED ? choose_integer(s) : 0;
    }
    return desc;
}

static void add_input(struct script *s)
{
    rvg_tensor_desc desc = choose_desc(s);
    rvg_id id;

    s->tensor_count += rvg_graph_add_input(s->graph, NULL, &desc, &id) == RVG_OK;
}

static void add_constant(struct script *s)
{
    rvg_tensor_desc desc = choose_desc(s);
    size_t bytes = rvg_desc_bytes(&desc) % MAX_CONSTANT_BYTES;
    rvg_data *data;
    rvg_id id;

    if (rvg_data_create(&modest_allocator, NULL, bytes, &data) != RVG_OK)
        return;
    memset(rvg_data_bytes(data), (int)choose(s, 256), bytes);
    s->tensor_count += rvg_graph_add_constant(s->graph, NULL, &desc, data, &id) == RVG_OK;
    rvg_data_release(data);
}

struct lists {
    int64_t integers[MAX_LIST];
    float reals[MAX_LIST];
};

static rvg_attr choose_attr(struct script *s, const struct attr_schema *schema, struct lists *lists)
{
    rvg_attr attr = schema->fallback;
    size_t count = 0;

    switch (attr.type) {
    case RVG_ATTR_INT:
        return RVG_INT(attr.name, schema->boolean ? choose(s, 2) : choose_integer(s));
    case RVG_ATTR_FLOAT: return RVG_FLOAT(attr.name, choose_real(s));
    case RVG_ATTR_STRING:
        while (schema->choices[count])
            count++;
        return RVG_STRING(attr.name, schema->choices[choose(s, count)]);
    default: attr.count = choose(s, MAX_LIST + 1);
    }
    for (size_t i = 0; i < attr.count; i++)
        if (attr.type == RVG_ATTR_INTS)
            lists->integers[i] = choose_integer(s);
        else
            lists->reals[i] = choose_real(s);
    if (attr.type == RVG_ATTR_INTS)
        attr.value.integers = lists->integers;
    else
        attr.value.reals = lists->reals;
    return attr;
}

static void add_op(struct script *s)
{
    const struct op_schema *schema = op_schema(choose(s, OP_KIND_COUNT));
    rvg_id inputs[MAX_OPERANDS + 2], outputs[MAX_OPERANDS];
    rvg_tensor_desc descs[MAX_OPERANDS];
    rvg_attr attrs[MAX_OP_ATTRS];
    struct lists lists[MAX_OP_ATTRS];
    rvg_op_desc op = {schema->name, .inputs = inputs, .attrs = attrs};

    op.input_count = schema->inputs.fewest + choose(s, 3);
    op.output_count = 1 + (rarely(s) ? choose(s, MAX_OPERANDS) : 0);
    for (size_t i = 0; i < op.input_count; i++)
        inputs[i] = choose_tensor(s);
    for (size_t i = 0; i < schema_attr_count(schema); i++)
        if (schema->attrs[i].required || choose(s, 2))
            attrs[op.attr_count++] = choose_attr(s, &schema->attrs[i], &lists[i]);
    op.output_descs = choose(s, 4) == 3 ? descs : NULL;
    for (size_t i = 0; i < op.output_count && op.output_descs; i++)
        descs[i] = choose(s, 2) ? choose_desc(s)
                                : (rvg_tensor_desc){choose(s, RVG_DTYPE_COUNT), RVG_UNKNOWN};
    if (rvg_graph_add_op(s->graph, &op, outputs) == RVG_OK)
        s->tensor_count += op.output_count;
}

static void add_output(struct script *s)
{
    rvg_graph_add_output(s->graph, "y", choose_tensor(s));
}

static void add_dim(struct script *s)
{
    rvg_dims *dims = rvg_graph_dims(s->graph);
    const char name[] = {(char)('a' + s->dim_count), '\0'};
    int64_t a = choose_integer(s), b = choose_integer(s), *dim = &s->dims[s->dim_count];
    unsigned op = choose(s, 2 * RVG_DIM_MAX + 2);

    s->dim_count += (op > RVG_DIM_MAX ? rvg_dims_add(dims, name, a, b, dim)
                                      : rvg_dims_derive(dims, op, a, b, dim)) == RVG_OK;
}

static void add_state(struct script *s)
{
    size_t output = choose(s, 3);

    rvg_graph_add_state(s->graph, output, choose_tensor(s));
}

/* As a framework would, with ports of its own; the graph goes on growing afterwards. */
static void compile_partition(struct script *s)
{
    rvg_partitions *partitions;
    rvg_program *program = NULL;
    rvg_tensor_desc ports[MAX_OPERANDS];

    if (rvg_graph_partition(native_context(), s->graph, &partitions) != RVG_OK)
        return;
    size_t index = choose(s, rvg_partitions_count(partitions) + 1);
    const rvg_partition_info *info = rvg_partitions_get(partitions, index);
    bool has_ports = info && info->inputs.count <= MAX_OPERANDS && choose(s, 2);

    for (size_t i = 0; has_ports && i < info->inputs.count; i++)
        ports[i] = choose_desc(s);
    rvg_partition_compile(partitions, index, has_ports ? ports : NULL, NULL, &program);
    rvg_partitions_destroy(partitions);
    if (program)
        run_if_quick(program);
    rvg_program_destroy(program);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    static void (*const calls[])(struct script *s) = {
        add_op,    add_op,       add_op,     add_op,  add_input,
        add_input, add_constant, add_output, add_dim, add_state,
    };
    struct script s = {bytes, bytes + size};

    if (rvg_graph_create(&modest_allocator, &s.graph) != RVG_OK)
        return 0;
    add_input(&s);
    for (int call = 0; call < MAX_CALLS && s.bytes < s.end; call++)
        (rarely(&s) ? compile_partition : calls[choose(&s, COUNT_OF(calls))])(&s);
    exercise_graph(native_context(), s.graph, RVG_FORMAT_TEXT);
    exercise_graph(rvv_context(), s.graph, RVG_FORMAT_JSON);
    rvg_graph_destroy(s.graph);
    return 0;
}
