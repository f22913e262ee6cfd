/* Graphs and their partitions. */
#include <stdlib.h>

#include "onednn/api.h"

dnnl_status_t dnnl_graph_graph_create_with_fpmath_mode(dnnl_graph_graph_t *graph,
                                                       dnnl_engine_kind_t engine_kind,
                                                       dnnl_fpmath_mode_t mode)
{
    REQUIRE(graph && engine_kind == dnnl_cpu && is_fpmath_mode(mode));
    struct arena arena = {0};

    if (NEW(&arena, *graph, 1) != RVG_OK)
        return answer(RVG_OUT_OF_MEMORY);
    **graph = (struct dnnl_graph_graph){arena, 1, {mode}};
    return dnnl_success;
}

dnnl_status_t dnnl_graph_graph_create(dnnl_graph_graph_t *graph, dnnl_engine_kind_t engine_kind)
{
    dnnl_fpmath_mode_t mode;

    dnnl_get_default_fpmath_mode(&mode);
    return dnnl_graph_graph_create_with_fpmath_mode(graph, engine_kind, mode);
}

dnnl_status_t dnnl_graph_graph_destroy(dnnl_graph_graph_t graph)
{
    if (graph && --graph->references == 0)
        arena_free(&graph->arena);
    return dnnl_success;
}

dnnl_status_t dnnl_graph_graph_set_fpmath_mode(dnnl_graph_graph_t graph, dnnl_fpmath_mode_t mode,
                                               int apply_to_int)
{
    REQUIRE(graph && is_fpmath_mode(mode));
    if (graph->is_finalized)
        return dnnl_invalid_graph;
    graph->precision = (struct precision){mode, apply_to_int != 0};
    return dnnl_success;
}

dnnl_status_t dnnl_graph_graph_get_fpmath_mode(dnnl_graph_graph_t graph, dnnl_fpmath_mode_t *mode,
                                               int *apply_to_int)
{
    REQUIRE(graph);
    if (mode)
        *mode = graph->precision.fpmath;
    if (apply_to_int)
        *apply_to_int = graph->precision.applies_to_integers;
    return dnnl_success;
}

dnnl_status_t dnnl_graph_add_op(dnnl_graph_graph_t graph, dnnl_graph_op_t op)
{
    REQUIRE(graph && op);
    if (graph->is_finalized)
        return dnnl_invalid_graph;
    struct op copy;
    rvg_status status = op_copy(&graph->arena, &op->op, &copy);

    return answer(status == RVG_OK ? PUSH(&graph->arena, graph->ops, copy) : status);
}

dnnl_status_t dnnl_graph_graph_finalize(dnnl_graph_graph_t graph)
{
    REQUIRE(graph);
    if (graph->is_finalized)
        return dnnl_success;
    dnnl_status_t status =
        answer(network_connect(&graph->arena, graph->ops.items, graph->ops.count, &graph->network));

    graph->is_finalized = status == dnnl_success;
    return status == dnnl_invalid_arguments ? dnnl_invalid_graph : status;
}

dnnl_status_t dnnl_graph_graph_is_finalized(dnnl_graph_graph_t graph, uint8_t *finalized)
{
    REQUIRE(graph && finalized);
    *finalized = graph->is_finalized;
    return dnnl_success;
}

dnnl_status_t dnnl_graph_graph_filter(dnnl_graph_graph_t graph,
                                      dnnl_graph_partition_policy_t policy)
{
    REQUIRE(graph);
    if (!graph->is_finalized)
        return dnnl_invalid_graph;
    return answer(cut_graph(graph, policy != dnnl_graph_partition_policy_debug));
}

dnnl_status_t dnnl_graph_graph_get_partition_num(const_dnnl_graph_graph_t graph, size_t *num)
{
    REQUIRE(graph && num);
    *num = graph->part_count;
    return dnnl_success;
}

dnnl_status_t dnnl_graph_graph_get_partitions(dnnl_graph_graph_t graph, size_t num,
                                              dnnl_graph_partition_t *partitions)
{
    REQUIRE(graph && num == graph->part_count && (partitions || !num));
    for (size_t i = 0; i < num; i++) {
        if (!(partitions[i] = malloc(sizeof **partitions))) {
            while (i)
                dnnl_graph_partition_destroy(partitions[--i]);
            return dnnl_out_of_memory;
        }
        *partitions[i] = (struct dnnl_graph_partition){graph, &graph->parts[i]};
        graph->references++;
    }
    return dnnl_success;
}

dnnl_status_t dnnl_graph_partition_create_with_op(dnnl_graph_partition_t *partition,
                                                  const_dnnl_graph_op_t op,
                                                  dnnl_engine_kind_t ekind)
{
    dnnl_graph_graph_t graph = NULL;
    dnnl_status_t status = dnnl_graph_graph_create(&graph, ekind);

    if (status == dnnl_success)
        status = dnnl_graph_add_op(graph, (dnnl_graph_op_t)op);
    if (status == dnnl_success)
        status = dnnl_graph_graph_finalize(graph);
    if (status == dnnl_success)
        status = dnnl_graph_graph_filter(graph, dnnl_graph_partition_policy_fusion);
    if (status == dnnl_success)
        status = dnnl_graph_graph_get_partitions(graph, 1, partition);
    dnnl_graph_graph_destroy(graph);
    return status;
}

dnnl_status_t dnnl_graph_partition_destroy(dnnl_graph_partition_t partition)
{
    if (partition)
        dnnl_graph_graph_destroy(partition->graph);
    free(partition);
    return dnnl_success;
}

dnnl_status_t dnnl_graph_partition_get_op_num(const_dnnl_graph_partition_t partition, size_t *num)
{
    REQUIRE(partition && num);
    *num = partition->part->op_count;
    return dnnl_success;
}

dnnl_status_t dnnl_graph_partition_get_ops(dnnl_graph_partition_t partition, size_t num,
                                           size_t *ids)
{
    REQUIRE(partition && ids && num == partition->part->op_count);
    for (size_t i = 0; i < num; i++)
        ids[i] = partition->part->ops[i].id;
    return dnnl_success;
}

dnnl_status_t dnnl_graph_partition_get_id(const_dnnl_graph_partition_t partition, size_t *id)
{
    REQUIRE(partition && id);
    *id = partition->part->id;
    return dnnl_success;
}

dnnl_status_t dnnl_graph_partition_is_supported(const_dnnl_graph_partition_t partition,
                                                uint8_t *is_supported)
{
    REQUIRE(partition && is_supported);
    *is_supported = partition->part->is_supported;
    return dnnl_success;
}

dnnl_status_t dnnl_graph_partition_get_engine_kind(const_dnnl_graph_partition_t partition,
                                                   dnnl_engine_kind_t *kind)
{
    REQUIRE(partition && kind);
    *kind = dnnl_cpu;
    return dnnl_success;
}

static dnnl_status_t copy_ports(struct logical_tensors ports, size_t num, logical_tensor *copies)
{
    REQUIRE(num == ports.count && (copies || !num));
    for (size_t i = 0; i < num; i++)
        copies[i] = ports.items[i];
    return dnnl_success;
}

dnnl_status_t dnnl_graph_partition_get_input_ports_num(const_dnnl_graph_partition_t partition,
                                                       size_t *num)
{
    REQUIRE(partition && num);
    *num = partition->part->inputs.count;
    return dnnl_success;
}

dnnl_status_t dnnl_graph_partition_get_input_ports(const_dnnl_graph_partition_t partition,
                                                   size_t num, dnnl_graph_logical_tensor_t *inputs)
{
    REQUIRE(partition);
    return copy_ports(partition->part->inputs, num, inputs);
}

dnnl_status_t dnnl_graph_partition_get_output_ports_num(const_dnnl_graph_partition_t partition,
                                                        size_t *num)
{
    REQUIRE(partition && num);
    *num = partition->part->outputs.count;
    return dnnl_success;
}

dnnl_status_t dnnl_graph_partition_get_output_ports(const_dnnl_graph_partition_t partition,
                                                    size_t num,
                                                    dnnl_graph_logical_tensor_t *outputs)
{
    REQUIRE(partition);
    return copy_ports(partition->part->outputs, num, outputs);
}
