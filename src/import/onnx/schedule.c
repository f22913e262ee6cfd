/* Resolves names, inlines functions, and orders the nodes that the outputs depend on. The nodes of
 * a subgraph join the same list, ahead of the node that holds it. */
#include <string.h>

#include "import/onnx/scope.h"

struct visit {
    enum { UNSEEN, OPEN, DONE } state;
    size_t next_input;
    struct visit *reader; /* the node whose visit this one interrupts */
    struct scope *scope;
    struct scope *subscopes; /* one for each subgraph */
};

struct scheduler {
    struct onnx_model *model;
    struct arena scratch;
    struct functions functions;
    VEC(struct symbol *) symbols;
    size_t node_count;
    struct scheduled_node *nodes; /* in the file's order, as are the visits */
    struct visit *visits;
};

static rvg_status define(struct scheduler *scheduler, struct scope *scope, struct symbol symbol,
                         struct symbol **defined)
{
    struct arena *arena = scheduler->model->arena;

    symbol.index = scheduler->symbols.count;
    RVG_TRY(ALLOCATED(*defined = arena_copy(arena, &symbol, 1, sizeof symbol)));
    RVG_TRY(PUSH(arena, scheduler->symbols, *defined));
    return scope_define(&scheduler->scratch, scope, symbol.name, (struct meaning){*defined});
}

/* The attributes that hold the node's subgraphs; they end with null. */
static const char *const *subgraph_names(const Onnx__NodeProto *node)
{
    static const char *const none[] = {NULL}, *const body[] = {"body", NULL};
    static const char *const branches[] = {"then_branch", "else_branch", NULL};

    if (!onnx_is_default_domain(node->domain))
        return none;
    if (!strcmp(node->op_type, "If"))
        return branches;
    return !strcmp(node->op_type, "Loop") || !strcmp(node->op_type, "Scan") ? body : none;
}

static const Onnx__GraphProto *subgraph_of(const Onnx__NodeProto *node, const char *name)
{
    for (size_t i = 0; i < node->n_attribute; i++)
        if (node->attribute[i]->name && !strcmp(node->attribute[i]->name, name))
            return node->attribute[i]->g;
    return NULL;
}

static rvg_status define_graph(struct scheduler *scheduler, struct scope *scope);
static rvg_status define_nodes(struct scheduler *scheduler, struct scope *scope,
                               Onnx__NodeProto *const *nodes, size_t count);

/* It also makes room for all that the node reads. */
static rvg_status define_subgraphs(struct scheduler *scheduler, struct scheduled_node *node,
                                   struct visit *visit)
{
    const char *const *names = subgraph_names(node->proto);
    size_t count = 0, first = node->input_count;

    while (names[count])
        count++;
    if (count) {
        RVG_TRY(NEW(scheduler->model->arena, node->subgraphs, count));
        RVG_TRY(NEW(&scheduler->scratch, visit->subscopes, count));
    }
    for (size_t i = 0; i < count; i++) {
        if (!(node->subgraphs[i].proto = subgraph_of(node->proto, names[i])))
            return RVG_FAIL(RVG_INVALID, "%s node '%s' has no %s", node->proto->op_type, node->name,
                            names[i]);
        node->read_count += node->subgraphs[i].proto->n_output;
    }
    RVG_TRY(NEW(scheduler->model->arena, node->inputs, node->read_count));
    for (size_t i = 0; i < count; first += node->subgraphs[i++].output_count) {
        struct scope *outer = visit->scope;

        node->subgraphs[i].outputs = node->inputs + first;
        visit->subscopes[i] =
            (struct scope){&node->subgraphs[i], outer, outer->call, outer->opset, outer->depth + 1};
        RVG_TRY(define_graph(scheduler, &visit->subscopes[i]));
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
    struct arena *arena = scheduler->model->arena;
    size_t index = scheduler->node_count++;
    struct scheduled_node *node = &scheduler->nodes[index];

    if (!proto->op_type || !proto->n_output)
        return RVG_FAIL(RVG_INVALID, "node %zu has no operator or no output", index);
    *node = (struct scheduled_node){proto,
                                    name_of(proto),
                                    .opset = scope->opset,
                                    .input_count = proto->n_input,
                                    .read_count = proto->n_input,
                                    .graph = scope->graph};
    scheduler->visits[index] = (struct visit){UNSEEN, .scope = scope};
    if (scope->call)
        RVG_TRY(ALLOCATED(node->name = arena_printf(arena, "%.80s/%.80s",
                                                    name_of(scope->call->node), node->name)));
    RVG_TRY(NEW(arena, node->outputs, proto->n_output));
    for (size_t i = 0; i < proto->n_output; i++)
        if (*proto->output[i])
            RVG_TRY(define(scheduler, scope, (struct symbol){proto->output[i], .producer = node},
                           &node->outputs[i]));
    return define_subgraphs(scheduler, node, &scheduler->visits[index]);
}

/* The function's nodes join the caller's graph, under names of their own. */
static rvg_status inline_call(struct scheduler *scheduler, struct scope *caller, struct call call)
{
    struct arena *scratch = &scheduler->scratch;
    const Onnx__FunctionProto *function = call.function->proto;
    const Onnx__NodeProto *node = call.node;
    int64_t opset = onnx_default_opset(function->opset_import, function->n_opset_import);
    struct scope *scope;

    if (node->n_input > function->n_input || node->n_output > function->n_output)
        return RVG_FAIL(RVG_INVALID, "node '%s' has more inputs or outputs than function '%s'",
                        name_of(node), call.function->name);
    RVG_TRY(NEW(scratch, scope, 1));
    *scope = (struct scope){caller->graph, NULL, arena_copy(scratch, &call, 1, sizeof call),
                            opset ? opset : caller->opset, caller->depth + 1};
    RVG_TRY(ALLOCATED(scope->call));
    for (size_t i = 0; i < function->n_input; i++)
        RVG_TRY(
            scope_define(scratch, scope, function->input[i],
                         (struct meaning){NULL, caller, i < node->n_input ? node->input[i] : ""}));
    for (size_t i = 0; i < node->n_output; i++)
        if (*node->output[i])
            RVG_TRY(scope_define(scratch, caller, node->output[i],
                                 (struct meaning){NULL, scope, function->output[i]}));
    return define_nodes(scheduler, scope, function->node, function->n_node);
}

static rvg_status define_nodes(struct scheduler *scheduler, struct scope *scope,
                               Onnx__NodeProto *const *nodes, size_t count)
{
    RVG_TRY(onnx_check_nesting(scope->depth));
    for (size_t i = 0; i < count; i++) {
        const Onnx__NodeProto *node = nodes[i];
        struct function *function;

        if (scope->call)
            RVG_TRY(onnx_bind_attributes(scheduler->model->arena, scope->call, &node));
        RVG_TRY(onnx_find_function(&scheduler->functions, node, &function));
        RVG_TRY(function ? inline_call(scheduler, scope, (struct call){function, node})
                         : define_node(scheduler, scope, node));
    }
    return RVG_OK;
}

static rvg_status define_initializers(struct scheduler *scheduler, struct scope *scope)
{
    const Onnx__GraphProto *graph = scope->graph->proto;
    struct symbol *symbol;

    for (size_t i = 0; i < graph->n_initializer; i++) {
        const Onnx__TensorProto *tensor = graph->initializer[i];

        RVG_TRY(define(scheduler, scope, (struct symbol){tensor->name, .initializer = tensor},
                       &symbol));
    }
    for (size_t i = 0; i < graph->n_sparse_initializer; i++) {
        const Onnx__SparseTensorProto *tensor = graph->sparse_initializer[i];
        const char *name = tensor->values ? tensor->values->name : NULL;

        RVG_TRY(
            define(scheduler, scope, (struct symbol){name, .sparse_initializer = tensor}, &symbol));
    }
    return RVG_OK;
}

static rvg_status define_graph(struct scheduler *scheduler, struct scope *scope)
{
    struct onnx_model *model = scheduler->model;
    struct scheduled_graph *graph = scope->graph;
    bool is_main = graph == &model->graph;

    graph->output_count = graph->proto->n_output;
    RVG_TRY(define_initializers(scheduler, scope));
    RVG_TRY(NEW(model->arena, graph->inputs, graph->proto->n_input));
    for (size_t i = 0; i < graph->proto->n_input; i++) {
        const Onnx__ValueInfoProto *input = graph->proto->input[i];
        const struct symbol *known = scope_own_symbol(scope, input->name);

        if (!known || !(known->initializer || known->sparse_initializer))
            RVG_TRY(define(scheduler, scope,
                           (struct symbol){input->name, .input = is_main ? input : NULL},
                           &graph->inputs[graph->input_count++]));
        else if (is_main)
            RVG_TRY(PUSH(model->arena, model->defaults, (struct default_input){known, input}));
    }
    return define_nodes(scheduler, scope, graph->proto->node, graph->proto->n_node);
}

static rvg_status resolve_output(struct scope *scope, size_t index)
{
    struct scheduled_graph *graph = scope->graph;

    RVG_TRY_AT(scope_look_up(scope, graph->proto->output[index]->name, &graph->outputs[index]),
               "output %zu", index);
    return graph->outputs[index] ? RVG_OK : RVG_FAIL(RVG_INVALID, "output %zu is left out", index);
}

static rvg_status resolve_input(struct scheduled_node *node, const struct visit *visit, size_t i)
{
    struct scope *subscope = visit->subscopes;

    if (i < node->input_count)
        return scope_look_up(visit->scope, node->proto->input[i], &node->inputs[i]);
    for (i -= node->input_count; i >= subscope->graph->output_count; subscope++)
        i -= subscope->graph->output_count;
    return resolve_output(subscope, i);
}

/* Appends a node after those it reads from. The stack is a list through the visits, since a chain
 * of nodes may be far deeper than the C stack. */
static rvg_status append_with_sources(struct scheduler *scheduler, struct visit *visit)
{
    while (visit) {
        struct scheduled_node *node = &scheduler->nodes[visit - scheduler->visits];
        size_t i = visit->next_input++;

        visit->state = i < node->read_count ? OPEN : DONE;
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
        for (size_t i = 0; i < node->read_count; i++)
            if (node->inputs[i])
                node->inputs[i]->used = true;
        model->nodes[--first_kept] = node;
    }
    model->nodes += first_kept;
    model->node_count -= first_kept;
}

static rvg_status allocate_tables(struct scheduler *scheduler)
{
    struct onnx_model *model = scheduler->model;
    struct code_size size;

    RVG_TRY(onnx_list_functions(model->proto, &scheduler->functions));
    RVG_TRY(onnx_measure_graph(&scheduler->functions, model->graph.proto, &size));
    RVG_TRY(NEW(model->arena, model->graph.outputs, model->graph.proto->n_output));
    RVG_TRY(NEW(model->arena, model->nodes, size.nodes));
    RVG_TRY(NEW(model->arena, scheduler->nodes, size.nodes));
    return NEW(&scheduler->scratch, scheduler->visits, size.nodes);
}

static rvg_status schedule(struct scheduler *scheduler)
{
    struct onnx_model *model = scheduler->model;
    struct scheduled_graph *graph = &model->graph;
    struct scope scope = {graph, .opset = onnx_default_opset(model->proto->opset_import,
                                                             model->proto->n_opset_import)};

    graph->proto = model->proto->graph;
    if (!graph->proto->n_output)
        return RVG_FAIL(RVG_INVALID, "the graph has no output");
    RVG_TRY(allocate_tables(scheduler));
    RVG_TRY(define_graph(scheduler, &scope));
    model->symbols = scheduler->symbols.items;
    model->symbol_count = scheduler->symbols.count;
    for (size_t i = 0; i < scheduler->node_count; i++)
        if (scheduler->visits[i].state == UNSEEN && scheduler->nodes[i].graph == graph)
            RVG_TRY(append_with_sources(scheduler, &scheduler->visits[i]));
    for (size_t i = 0; i < graph->output_count; i++) {
        RVG_TRY(resolve_output(&scope, i));
        graph->outputs[i]->used = true;
    }
    drop_unused_nodes(model);
    for (size_t i = 0; i < model->node_count; i++)
        RVG_TRY(PUSH(model->arena, model->nodes[i]->graph->nodes, model->nodes[i]));
    return RVG_OK;
}

rvg_status onnx_schedule(struct onnx_model *model)
{
    struct scheduler scheduler = {model, {model->arena->allocator}, {model->arena}};
    rvg_status status = schedule(&scheduler);

    arena_free(&scheduler.scratch);
    return status;
}
