/* Resolves names, and orders the nodes that the outputs depend on. The branches of an If join the
 * same list, after its condition. */
#include <string.h>

#include "import/onnx/model.h"

#define HASH_NONFATAL_OOM 1
#define uthash_malloc(bytes) arena_allocate(&scheduler->scratch, 1, bytes)
#define uthash_free(memory, bytes) (void)(memory)
#include <uthash.h>

struct name {
    struct symbol *symbol;
    UT_hash_handle hh;
};

/* The main graph, or a branch. */
struct scope {
    const Onnx__GraphProto *graph;
    const struct scope *outer;
    const struct scheduled_node *guard;
    bool runs_when;
    struct name *names;
};

struct visit {
    enum { UNSEEN, OPEN, DONE } state;
    size_t next_input;
    struct visit *reader; /* the node whose visit this one interrupts */
    const struct scope *scope;
    struct scope *branches; /* of an If: then, else */
};

struct scheduler {
    struct onnx_model *model;
    struct arena scratch;
    size_t node_count;
    struct scheduled_node *nodes; /* in the file's order, as are the visits */
    struct visit *visits;
};

static struct symbol *find_here(const struct scope *scope, const char *text)
{
    struct name *name = NULL;

    if (text)
        HASH_FIND_STR(scope->names, text, name);
    return name ? name->symbol : NULL;
}

static rvg_status look_up(const struct scope *scope, const char *name, struct symbol **symbol)
{
    for (; scope; scope = scope->outer)
        if ((*symbol = find_here(scope, name)))
            return RVG_OK;
    return RVG_FAIL(RVG_INVALID, "nothing defines tensor '%s'", name ? name : "");
}

static rvg_status define(struct scheduler *scheduler, struct scope *scope, struct symbol symbol,
                         struct symbol **defined)
{
    struct onnx_model *model = scheduler->model;

    if (!symbol.name || !*symbol.name)
        return RVG_FAIL(RVG_INVALID, "an input or initializer has no name");
    if (find_here(scope, symbol.name))
        return RVG_FAIL(RVG_INVALID, "tensor '%s' is defined twice", symbol.name);

    struct name *name = arena_allocate(&scheduler->scratch, 1, sizeof *name);

    if (!name || !(name->symbol = arena_allocate(model->arena, 1, sizeof symbol)))
        return RVG_OUT_OF_MEMORY;
    symbol.index = model->symbol_count++;
    *name->symbol = symbol;
    *defined = model->symbols[symbol.index] = name->symbol;
    HASH_ADD_KEYPTR(hh, scope->names, symbol.name, strlen(symbol.name), name);
    return name->hh.tbl ? RVG_OK : RVG_OUT_OF_MEMORY;
}

static bool is_if(const Onnx__NodeProto *node)
{
    return node->op_type && !strcmp(node->op_type, "If") && onnx_is_default_domain(node->domain);
}

/* Null unless the node is an If that has it. */
static const Onnx__GraphProto *branch_of(const Onnx__NodeProto *node, int branch)
{
    for (size_t i = 0; is_if(node) && i < node->n_attribute; i++)
        if (node->attribute[i]->name &&
            !strcmp(node->attribute[i]->name, branch ? "else_branch" : "then_branch"))
            return node->attribute[i]->g;
    return NULL;
}

static rvg_status define_graph(struct scheduler *scheduler, struct scope *scope);

static rvg_status define_branches(struct scheduler *scheduler, const struct scheduled_node *node,
                                  struct visit *visit)
{
    if (!(visit->branches = arena_allocate(&scheduler->scratch, 2, sizeof *visit->branches)))
        return RVG_OUT_OF_MEMORY;
    for (int branch = 0; branch < 2; branch++) {
        const Onnx__GraphProto *graph = branch_of(node->proto, branch);

        if (!graph || graph->n_input || graph->n_output != node->proto->n_output ||
            node->proto->n_input != 1 || !*node->proto->input[0])
            return RVG_FAIL(
                RVG_INVALID,
                "If node '%s' needs a condition, and two branches that give its outputs",
                node->name);
        visit->branches[branch] = (struct scope){graph, visit->scope, node, !branch};
        RVG_TRY(define_graph(scheduler, &visit->branches[branch]));
    }
    return RVG_OK;
}

/* Its own, or else that of its first output. */
static const char *name_of(const Onnx__NodeProto *node)
{
    const char *name = node->name ? node->name : "";

    for (size_t i = 0; !*name && i < node->n_output; i++)
        name = node->output[i];
    return name;
}

static rvg_status define_node(struct scheduler *scheduler, struct scope *scope,
                              const Onnx__NodeProto *proto)
{
    size_t index = scheduler->node_count++;
    size_t inputs = proto->n_input + (is_if(proto) ? 2 * proto->n_output : 0);
    struct scheduled_node *node = &scheduler->nodes[index];
    struct symbol **ports =
        arena_allocate(scheduler->model->arena, inputs + proto->n_output, sizeof *ports);

    if (!ports)
        return RVG_OUT_OF_MEMORY;
    if (!proto->op_type || !proto->n_output)
        return RVG_FAIL(RVG_INVALID, "node %zu has no operator or no output", index);
    *node = (struct scheduled_node){.proto = proto,
                                    .name = name_of(proto),
                                    .input_count = inputs,
                                    .inputs = ports,
                                    .outputs = ports + inputs,
                                    .guard = scope->guard,
                                    .runs_when = scope->runs_when};
    scheduler->visits[index] = (struct visit){UNSEEN, .scope = scope};
    for (size_t i = 0; i < proto->n_output; i++) {
        node->outputs[i] = NULL;
        if (*proto->output[i])
            RVG_TRY(define(scheduler, scope, (struct symbol){proto->output[i], .producer = node},
                           &node->outputs[i]));
    }
    return is_if(proto) ? define_branches(scheduler, node, &scheduler->visits[index]) : RVG_OK;
}

static rvg_status define_graph(struct scheduler *scheduler, struct scope *scope)
{
    const Onnx__GraphProto *graph = scope->graph;
    struct onnx_model *model = scheduler->model;
    struct symbol *symbol;

    if (graph->n_sparse_initializer)
        return RVG_FAIL(RVG_UNSUPPORTED, "sparse initializers are not supported");
    for (size_t i = 0; i < graph->n_initializer; i++) {
        const Onnx__TensorProto *tensor = graph->initializer[i];

        RVG_TRY(define(scheduler, scope, (struct symbol){tensor->name, .initializer = tensor},
                       &symbol));
    }
    for (size_t i = 0; i < graph->n_input; i++) {
        const Onnx__ValueInfoProto *input = graph->input[i];

        symbol = find_here(scope, input->name);
        if (!symbol || !symbol->initializer)
            RVG_TRY(define(scheduler, scope, (struct symbol){input->name, .input = input},
                           &model->inputs[model->input_count++]));
    }
    for (size_t i = 0; i < graph->n_node; i++)
        RVG_TRY(define_node(scheduler, scope, graph->node[i]));
    return RVG_OK;
}

static rvg_status resolve_input(struct scheduled_node *node, const struct visit *visit, size_t i)
{
    const Onnx__NodeProto *proto = node->proto;

    node->inputs[i] = NULL;
    if (i < proto->n_input)
        return *proto->input[i] ? look_up(visit->scope, proto->input[i], &node->inputs[i]) : RVG_OK;

    const struct scope *branch = &visit->branches[i > proto->n_output];

    return look_up(branch, branch->graph->output[(i - 1) % proto->n_output]->name,
                   &node->inputs[i]);
}

/* Appends a node after those it reads from. The stack is a list through the visits, since a chain
 * of nodes may be far deeper than the C stack. */
static rvg_status append_with_sources(struct scheduler *scheduler, struct visit *visit)
{
    while (visit) {
        struct scheduled_node *node = &scheduler->nodes[visit - scheduler->visits];
        size_t i = visit->next_input++;

        visit->state = i < node->input_count ? OPEN : DONE;
        if (visit->state == DONE) {
            scheduler->model->nodes[scheduler->model->node_count++] = node;
            visit = visit->reader;
            continue;
        }
        RVG_TRY_AT(resolve_input(node, visit, i), "node '%s'", node->name);
        if (!node->inputs[i] || !node->inputs[i]->producer)
            continue;

        struct visit *source = &scheduler->visits[node->inputs[i]->producer - scheduler->nodes];

        if (source->state == OPEN)
            return RVG_FAIL(RVG_INVALID, "node '%s' is part of a cycle", node->name);
        if (source->state == UNSEEN) {
            source->reader = visit;
            visit = source;
        }
    }
    return RVG_OK;
}

static void drop_unused_nodes(struct onnx_model *model)
{
    size_t first_kept = model->node_count;

    for (size_t n = model->node_count; n-- > 0;) {
        struct scheduled_node *node = model->nodes[n];
        bool used = false;

        for (size_t i = 0; i < node->proto->n_output; i++)
            used |= node->outputs[i] && node->outputs[i]->used;
        if (!used)
            continue;
        for (size_t i = 0; i < node->input_count; i++)
            if (node->inputs[i])
                node->inputs[i]->used = true;
        model->nodes[--first_kept] = node;
    }
    model->nodes += first_kept;
    model->node_count -= first_kept;
}

static void count_parts(const Onnx__GraphProto *graph, size_t *symbols, size_t *nodes)
{
    *symbols += graph->n_initializer + graph->n_input;
    *nodes += graph->n_node;
    for (size_t i = 0; i < graph->n_node; i++) {
        *symbols += graph->node[i]->n_output;
        for (int branch = 0; branch < 2; branch++)
            if (branch_of(graph->node[i], branch))
                count_parts(branch_of(graph->node[i], branch), symbols, nodes);
    }
}

static rvg_status allocate_tables(struct scheduler *scheduler, const Onnx__GraphProto *graph)
{
    struct onnx_model *model = scheduler->model;
    struct arena *arena = model->arena;
    size_t symbols = 0, nodes = 0;

    count_parts(graph, &symbols, &nodes);
    if (nodes > RVG_MAX_OPS)
        return RVG_FAIL(RVG_UNSUPPORTED, "%zu nodes are past the limit of %d", nodes, RVG_MAX_OPS);
    model->symbols = arena_allocate(arena, symbols, sizeof *model->symbols);
    model->inputs = arena_allocate(arena, graph->n_input, sizeof *model->inputs);
    model->outputs = arena_allocate(arena, graph->n_output, sizeof *model->outputs);
    model->nodes = arena_allocate(arena, nodes, sizeof *model->nodes);
    scheduler->nodes = arena_allocate(arena, nodes, sizeof *scheduler->nodes);
    scheduler->visits = arena_allocate(&scheduler->scratch, nodes, sizeof *scheduler->visits);
    return model->symbols && model->inputs && model->outputs && model->nodes && scheduler->nodes &&
                   scheduler->visits
               ? RVG_OK
               : RVG_OUT_OF_MEMORY;
}

static rvg_status schedule(struct scheduler *scheduler)
{
    struct onnx_model *model = scheduler->model;
    const Onnx__GraphProto *graph = model->proto->graph;
    struct scope scope = {graph};

    if (!graph->n_output)
        return RVG_FAIL(RVG_INVALID, "the graph has no output");
    RVG_TRY(allocate_tables(scheduler, graph));
    RVG_TRY(define_graph(scheduler, &scope));
    for (size_t i = 0; i < scheduler->node_count; i++)
        if (scheduler->visits[i].state == UNSEEN && !scheduler->nodes[i].guard)
            RVG_TRY(append_with_sources(scheduler, &scheduler->visits[i]));
    for (size_t i = 0; i < graph->n_output; i++) {
        RVG_TRY_AT(look_up(&scope, graph->output[i]->name, &model->outputs[i]), "output %zu", i);
        model->outputs[model->output_count++]->used = true;
    }
    drop_unused_nodes(model);
    return RVG_OK;
}

rvg_status onnx_schedule(struct onnx_model *model)
{
    struct scheduler scheduler = {model, {model->arena->allocator}};
    rvg_status status = schedule(&scheduler);

    arena_free(&scheduler.scratch);
    return status;
}
