/* Compiling partitions and whole graphs, through the context's cache of programs. */
#include "backend_dnnl/compile.h"

#include <string.h>

#include "graph/copy.h"
#include "graph/edit.h"

rvg_status compilation_begin(struct compilation *c, rvg_context *context, const void *subject,
                             rvg_program **program)
{
    if (!context || !subject || !program)
        return RVG_FAIL(RVG_INVALID, "cannot compile: a pointer is null");
    *program = NULL;
    *c = (struct compilation){context, arena_make(&context->allocator), .key = {&c->arena}};
    return RVG_OK;
}

void compilation_free(struct compilation *c)
{
    shared_release(c->executable);
    rvg_partitions_destroy(c->partitions);
    rvg_graph_destroy(c->graph);
    arena_free(&c->arena);
}

static rvg_status bind(struct compilation *c, const rvg_tensor_desc *inputs)
{
    RVG_TRY(graph_settle_outputs(c->graph));
    return inputs ? graph_bind_inputs(c->graph, inputs) : RVG_OK;
}

bool find_executable(struct compilation *c)
{
    c->executable =
        lru_find(&c->context->caches[RVG_CACHE_PROGRAMS], c->key.out.items, c->key.out.count);
    log_line(&c->context->log, LOG_DECISIONS, "program: cache %s", c->executable ? "hit" : "miss");
    return c->executable;
}

/* The key is the graph, the outputs' descriptions, and `variant`: whatever else makes a difference.
 */
static rvg_status look_up(struct compilation *c, const rvg_tensor_desc *outputs, rvg_ids variant)
{
    if (!c->key.arena)
        return RVG_OK;
    RVG_TRY(graph_key_append(&c->key, c->graph, outputs));
    put_bytes(&c->key, variant.items, variant.count * sizeof *variant.items);
    put_number(&c->key, (outputs != NULL) | (variant.count > 0) << 1);
    RVG_TRY(c->key.status);
    find_executable(c);
    return RVG_OK;
}

/* All that a cached program keeps alive, but for its weights, which have their own limit. */
static size_t cost_of(const struct executable *executable)
{
    size_t bytes =
        executable->arena.bytes + (executable->one_row ? cost_of(executable->one_row) : 0);

    FOR_EACH (const struct step, step, executable->steps)
        bytes += step->primitive ? primitive_bytes(step->primitive) : 0;
    return bytes;
}

/* Cached programs keep their weights alive, so they are dropped when the weights pass their limit.
 * Weights that are in use may exceed the limit by themselves. So that the programs are not then
 * dropped at each compilation, the weights must also have grown by a quarter of the limit. */
static void unpin_weights(rvg_context *context)
{
    struct lru *weights = &context->caches[RVG_CACHE_WEIGHTS];
    rvg_cache_stats stats = lru_stats(weights);

    if (stats.bytes <= stats.limit_bytes ||
        stats.bytes <= context->weights_in_use + stats.limit_bytes / 4)
        return;
    lru_trim(&context->caches[RVG_CACHE_PROGRAMS], 0);
    lru_trim(weights, stats.limit_bytes);
    context->weights_in_use = lru_stats(weights).bytes;
}

rvg_status lower_through_store(const struct lowering_request *request,
                               struct executable **executable)
{
    struct program_store *store = request->context->store;

    return store ? store->lower(store, request, executable) : lower(request, executable);
}

rvg_status keep_executable(struct compilation *c)
{
    struct lru *programs = &c->context->caches[RVG_CACHE_PROGRAMS];

    unpin_weights(c->context);
    return c->key.out.count ? lru_insert(programs, c->key.out.items, c->key.out.count,
                                         c->executable, cost_of(c->executable))
                            : RVG_OK;
}

static rvg_status lower_and_keep(struct compilation *c)
{
    struct executable *lowered;

    RVG_TRY(lower_through_store(&c->request, &lowered));
    c->executable = lowered;
    return keep_executable(c);
}

rvg_status compilation_end(struct compilation *c, rvg_status status, rvg_program **program)
{
    if (status == RVG_OK && !c->executable)
        status = lower_and_keep(c);
    if (status == RVG_OK)
        status = program_create(c->context, c->executable, program);
    compilation_free(c);
    return status;
}

static rvg_status check_supported(const rvg_partitions *partitions, size_t index)
{
    const struct partition *partition = &partitions->state.partitions.items[index];

    if (partition->info.supported)
        return RVG_OK;
    return RVG_FAIL(RVG_UNSUPPORTED, "%s: %s",
                    op_label(partitions->state.graph->ops.items[partition->live_ops.items[0]]).text,
                    partition->info.reason);
}

/* `graph` has the ids of the partitions' own. */
static rvg_status request_all(struct compilation *c, const rvg_partitions *partitions,
                              const rvg_graph *graph, const rvg_tensor_desc *outputs)
{
    size_t count = rvg_partitions_count(partitions);
    rvg_ids *ops;
    int64_t(*tiles)[2];

    RVG_TRY(NEW(&c->arena, ops, count));
    RVG_TRY(NEW(&c->arena, tiles, count));
    for (size_t i = 0; i < count; i++) {
        RVG_TRY(check_supported(partitions, i));
        ops[i] = partitions->state.partitions.items[i].live_ops;
        memcpy(tiles[i], partitions->state.partitions.items[i].tile, sizeof tiles[i]);
    }
    c->request = (struct lowering_request){c->context,
                                           c->context->target,
                                           graph,
                                           ops,
                                           count,
                                           outputs,
                                           .tiles = (const int64_t(*)[2])tiles};
    return RVG_OK;
}

rvg_status request_graph(struct compilation *c, const rvg_graph *graph,
                         const rvg_tensor_desc *inputs, const rvg_tensor_desc *outputs)
{
    RVG_TRY(graph_clone(&c->context->allocator, graph, &c->graph));
    RVG_TRY(bind(c, inputs));
    RVG_TRY(look_up(c, outputs, (rvg_ids){0}));
    if (c->executable)
        return RVG_OK;
    RVG_TRY(rvg_graph_partition(c->context, c->graph, &c->partitions));
    return request_all(c, c->partitions, c->partitions->state.graph, outputs);
}

rvg_status rvg_graph_compile(rvg_context *context, const rvg_graph *graph,
                             const rvg_tensor_desc *inputs, const rvg_tensor_desc *outputs,
                             rvg_program **program)
{
    struct compilation c;

    RVG_TRY(compilation_begin(&c, context, graph, program));
    return compilation_end(&c, request_graph(&c, graph, inputs, outputs), program);
}

rvg_status request_partitions(struct compilation *c, const rvg_partitions *partitions,
                              const rvg_tensor_desc *inputs, const rvg_tensor_desc *outputs)
{
    if (!inputs)
        return request_all(c, partitions, partitions->state.graph, outputs);
    RVG_TRY(graph_clone(&c->context->allocator, partitions->state.graph, &c->graph));
    RVG_TRY(bind(c, inputs));
    return request_all(c, partitions, c->graph, outputs);
}

rvg_status rvg_partitions_compile(const rvg_partitions *partitions, const rvg_tensor_desc *inputs,
                                  const rvg_tensor_desc *outputs, rvg_program **program)
{
    struct compilation c;

    RVG_TRY(compilation_begin(&c, partitions ? partitions->context : NULL, partitions, program));
    return compilation_end(&c, request_partitions(&c, partitions, inputs, outputs), program);
}

/* A partition's own graph numbers tensors afresh. These are its index, its ports' real ids, and its
 * tile. */
static rvg_status identify(struct compilation *c, const struct partition *partition, size_t index,
                           rvg_ids *identity)
{
    const rvg_partition_info *info = &partition->info;
    rvg_id *ids;
    size_t count = 0;

    RVG_TRY(NEW(&c->arena, ids, 3 + info->inputs.count + info->outputs.count));
    ids[count++] = index;
    FOR_EACH (const rvg_id, id, info->inputs)
        ids[count++] = *id;
    FOR_EACH (const rvg_id, id, info->outputs)
        ids[count++] = *id;
    ids[count++] = partition->tile[0];
    ids[count++] = partition->tile[1];
    *identity = (rvg_ids){ids, count};
    return RVG_OK;
}

rvg_status request_partition(struct compilation *c, const rvg_partitions *partitions, size_t index,
                             const rvg_tensor_desc *inputs, const rvg_tensor_desc *outputs)
{
    if (index >= rvg_partitions_count(partitions))
        return RVG_FAIL(RVG_INVALID, "there is no partition %zu", index);
    const struct partition *partition = &partitions->state.partitions.items[index];
    rvg_ids identity, *whole;
    rvg_id *ops;

    RVG_TRY(check_supported(partitions, index));
    RVG_TRY(graph_extract(&c->context->allocator, partitions->state.graph, partition->live_ops,
                          partition->info.inputs, partition->info.outputs, &c->graph));
    RVG_TRY(bind(c, inputs));
    RVG_TRY(identify(c, partition, index, &identity));
    RVG_TRY(look_up(c, outputs, identity));
    if (c->executable)
        return RVG_OK;
    RVG_TRY(NEW(&c->arena, ops, partition->live_ops.count));
    for (size_t i = 0; i < partition->live_ops.count; i++)
        ops[i] = i;
    RVG_TRY(NEW(&c->arena, whole, 1));
    *whole = (rvg_ids){ops, partition->live_ops.count};
    c->request = (struct lowering_request){
        c->context,         c->context->target,       c->graph, whole, 1, outputs, index,
        identity.items + 1, .tiles = &partition->tile};
    return RVG_OK;
}

rvg_status rvg_partition_compile(const rvg_partitions *partitions, size_t index,
                                 const rvg_tensor_desc *inputs, const rvg_tensor_desc *outputs,
                                 rvg_program **program)
{
    struct compilation c;

    RVG_TRY(compilation_begin(&c, partitions ? partitions->context : NULL, partitions, program));
    return compilation_end(&c, request_partition(&c, partitions, index, inputs, outputs), program);
}
