/* Exporters write grouped-query attention by repeating the heads of the keys and the values: a
 * Broadcast, and a reshape that no index map can follow. If the other operand is split into groups
 * instead, the product itself broadcasts, and nothing is copied. */
#include <string.h>

#include "backend_dnnl/backend.h"
#include "backend_dnnl/lower/lowering.h"
#include "base/tensor_desc.h"
#include "graph/edit.h"
#include "graph/expand/expansion.h"
#include "graph/literal.h"

enum { MAX_PATH = 8 };

/* The ops from a product's second operand back to a Broadcast, which is the last. */
struct path {
    struct op *ops[MAX_PATH];
    size_t count;
    const struct op *scaling; /* a Multiply among them, by a literal */
    bool transposes;          /* the matrices, all in all */
};

static bool is_scaling(const struct op *op)
{
    double value;

    return op->kind == OP_Multiply && literal_value(op->inputs[1], &value) &&
           op->inputs[1]->desc.rank <= 1;
}

static bool find_broadcast(const struct tensor *operand, struct path *path)
{
    for (struct op *op = operand->producer; op && path->count < MAX_PATH;
         op = op->inputs[0]->producer) {
        path->ops[path->count++] = op;
        if (op->kind == OP_Broadcast)
            return path->count > 1 && desc_is_known(&op->inputs[0]->desc);
        if (!path->scaling && is_scaling(op))
            path->scaling = op;
        else if (op->kind != OP_StaticReshape && op->kind != OP_StaticTranspose)
            return false;
    }
    return false;
}

/* Whether `memory` is a row-major batch of the matrices of `shape`, or of their transposes. */
static bool holds_matrices(struct memory_desc memory, const rvg_tensor_desc *shape, bool transposed)
{
    int order[RVG_MAX_RANK] = {0}, last = memory.rank - 1;

    for (int axis = 0; axis <= last; axis++)
        order[axis] = transposed && axis >= last - 1 ? 2 * last - 1 - axis : axis;
    memory = map_permute(&memory, order);
    struct memory_desc dense = memory_dense(memory.dtype, memory.rank, memory.dims, NULL);

    return memory_equal(&memory, &dense) && memory.dims[last] == shape->dims[shape->rank - 1] &&
           memory.dims[last - 1] == shape->dims[shape->rank - 2];
}

/* Whether the path repeats whole matrices, and then only merges axes of the batch. */
static bool repeats_matrices(struct path *path)
{
    const struct op *broadcast = path->ops[path->count - 1];
    const rvg_tensor_desc *from = &broadcast->inputs[0]->desc, *to = &broadcast->outputs[0]->desc;
    struct memory_desc memory = row_major(broadcast->outputs[0]);

    for (int back = 1; back <= 2; back++)
        if (from->rank < 2 || from->dims[from->rank - back] != to->dims[to->rank - back])
            return false;
    for (size_t i = path->count - 1; i-- > 0;)
        if (path->ops[i] != path->scaling && !map_forward(path->ops[i], &memory, &memory))
            return false;
    path->transposes = !holds_matrices(memory, to, false);
    return memory.rank < to->rank && holds_matrices(memory, to, path->transposes);
}

static bool has_equal_batches(const struct op *product)
{
    const rvg_tensor_desc *a = &product->inputs[0]->desc, *b = &product->inputs[1]->desc;

    return rvg_desc_elements(a) > 0 && rvg_desc_elements(b) > 0 && a->rank > 2 &&
           a->rank == b->rank && memcmp(a->dims, b->dims, (a->rank - 2) * sizeof *a->dims) == 0;
}

static struct tensor *scale(struct expansion *e, struct tensor *x, const struct op *scaling)
{
    return term_of(e, (rvg_op_desc){"Multiply", RVG_INPUTS(x->id, scaling->inputs[1]->id),
                                    .name = scaling->name});
}

static struct tensor *multiply_groups(struct expansion *e, const struct path *path)
{
    const struct op *product = e->op, *broadcast = path->ops[path->count - 1];
    const rvg_tensor_desc *left = &product->inputs[0]->desc;
    const rvg_tensor_desc typed = {product->outputs[0]->desc.dtype, RVG_UNKNOWN};
    struct tensor *right = broadcast->inputs[0];
    rvg_tensor_desc groups = broadcast->outputs[0]->desc;
    rvg_attr transposed =
        RVG_INT("transpose_b", op_int(product, "transpose_b") != path->transposes);

    if (path->scaling)
        right = scale(e, right, path->scaling);
    memcpy(&groups.dims[groups.rank - 2], &left->dims[left->rank - 2], 2 * sizeof *left->dims);
    struct tensor *split = term_reshape(e, product->inputs[0], &groups);

    return term_of(e, (rvg_op_desc){"MatMul", RVG_INPUTS(split->id, right->id),
                                    RVG_ATTRS(transposed, *op_attr(product, "transpose_a"),
                                              *op_attr(product, "accumulation_mode")),
                                    .output_descs = &typed});
}

static rvg_status regroup(rvg_graph *graph, struct op *product, const struct path *path)
{
    struct expansion e = {graph, product};
    struct tensor *groups = multiply_groups(&e, path);
    struct tensor *result = term_reshape(&e, groups, &product->outputs[0]->desc);
    struct op *heir = groups->producer;

    RVG_TRY(e.status);
    graph_swap_producers(product->outputs[0], result);
    graph_remove_op(graph, product, heir);
    for (size_t i = 0; i < path->count && !op_is_read(path->ops[i]); i++)
        graph_remove_op(graph, path->ops[i], heir);
    return RVG_OK;
}

rvg_status group_queries(struct partitioning *state)
{
    FOR_EACH_OP (op, state->graph) {
        struct path path = {0};

        if (state->rules && op->kind == OP_MatMul && op->input_count == 2 &&
            has_equal_batches(op) && find_broadcast(op->inputs[1], &path) &&
            repeats_matrices(&path) && backend_takes(state, op))
            RVG_TRY_AT(regroup(state->graph, op, &path), "%s", op_label(op).text);
    }
    return RVG_OK;
}
