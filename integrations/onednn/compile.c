/* Compiling a partition, and the questions about the result. */
#include "onednn/compiled.h"

struct builder {
    dnnl_graph_compiled_partition_t compiled;
    struct arena arena;
    rvg_graph *graph;
    rvg_id *ids;
    const logical_tensor **ports; /* by the network's tensors; null for the others */
};

static rvg_status add_input(struct builder *b, const logical_tensor *port, const void *constant)
{
    rvg_id *id = &b->ids[network_index(&b->compiled->network, port->id)];
    const char *name = arena_printf(&b->arena, "%zu", port->id);
    rvg_tensor_desc desc;
    rvg_data *data;

    RVG_TRY(ALLOCATED(name));
    RVG_TRY(desc_of(port, &desc));
    if (!constant)
        return rvg_graph_add_input(b->graph, name, &desc, id);
    RVG_TRY(rvg_data_wrap(NULL, constant, rvg_desc_bytes(&desc), NULL, NULL, &data));
    rvg_status status = rvg_graph_add_constant(b->graph, name, &desc, data, id);

    rvg_data_release(data);
    return status;
}

/* The shapes that were declared inside the partition hold only for the inputs declared with them.
 */
static rvg_status describe_output(const struct builder *b, const logical_tensor *declared,
                                  rvg_tensor_desc *desc)
{
    const logical_tensor *port = b->ports[network_index(&b->compiled->network, declared->id)];
    rvg_tensor_desc given = {.rank = RVG_UNKNOWN};

    RVG_TRY(shape_of(declared, desc));
    if (!b->compiled->keeps_shapes)
        desc->rank = RVG_UNKNOWN;
    if (port)
        RVG_TRY(shape_of(port, &given));
    given.dtype = given.dtype ? given.dtype : desc->dtype;
    if (rvg_desc_elements(&given) != RVG_UNKNOWN)
        *desc = given;
    desc->dtype = given.dtype;
    return RVG_OK;
}

static rvg_status add_op(struct builder *b, const struct op *op)
{
    rvg_tensor_desc *descs;

    RVG_TRY(NEW(&b->arena, descs, op->outputs.count));
    for (size_t i = 0; i < op->outputs.count; i++)
        RVG_TRY(describe_output(b, &op->outputs.items[i], &descs[i]));
    return network_add_op(&b->arena, &b->compiled->network, op, kind_name(op->kind), descs, b->ids,
                          b->graph);
}

static rvg_status build_and_compile(struct builder *b, void *const *constants,
                                    rvg_program **program)
{
    const struct network *network = &b->compiled->network;
    const struct part *part = b->compiled->part;
    const logical_tensor *outputs = b->compiled->ports + part->inputs.count;
    rvg_tensor_desc *descs;
    rvg_context *context;

    RVG_TRY(NEW(&b->arena, b->ids, network->tensor_count));
    RVG_TRY(NEW(&b->arena, b->ports, network->tensor_count));
    RVG_TRY(NEW(&b->arena, descs, part->outputs.count));
    RVG_TRY(rvg_graph_create(NULL, &b->graph));
    for (size_t i = 0; i < part->outputs.count; i++)
        b->ports[network_index(network, outputs[i].id)] = &outputs[i];
    for (size_t i = 0; i < part->inputs.count; i++)
        RVG_TRY(add_input(b, &b->compiled->ports[i], constants ? constants[i] : NULL));
    for (size_t i = 0; i < network->op_count; i++)
        RVG_TRY(add_op(b, network->ops[i]));
    for (size_t i = 0; i < part->outputs.count; i++) {
        const char *name = arena_printf(&b->arena, "%zu", outputs[i].id);

        RVG_TRY(ALLOCATED(name));
        RVG_TRY(desc_of(&outputs[i], &descs[i]));
        RVG_TRY(
            rvg_graph_add_output(b->graph, name, b->ids[network_index(network, outputs[i].id)]));
    }
    RVG_TRY(shared_context(b->compiled->graph->precision, &context));
    return rvg_graph_compile(context, b->graph, NULL, descs, program);
}

rvg_status compile_part(dnnl_graph_compiled_partition_t compiled, void *const *constants,
                        rvg_program **program)
{
    struct builder b = {compiled};
    rvg_status status = build_and_compile(&b, constants, program);

    rvg_graph_destroy(b.graph);
    arena_free(&b.arena);
    return status;
}

static rvg_status match_ports(struct logical_tensors wanted, const logical_tensor **given,
                              size_t count, logical_tensor *ports, size_t *positions)
{
    for (size_t i = 0; i < wanted.count; i++) {
        size_t found = 0;

        while (found < count && (!given[found] || given[found]->id != wanted.items[i].id))
            found++;
        if (found == count)
            return RVG_FAIL(RVG_INVALID, "no logical tensor %zu was given", wanted.items[i].id);
        ports[i] = *given[found];
        positions[i] = found;
    }
    return RVG_OK;
}

static bool keeps_shapes(struct logical_tensors declared, const logical_tensor *ports)
{
    bool same = true;

    for (size_t i = 0; i < declared.count; i++)
        for (int axis = 0; axis < declared.items[i].ndims && axis < DNNL_MAX_NDIMS; axis++)
            same &= declared.items[i].ndims == ports[i].ndims &&
                    (declared.items[i].dims[axis] < 0 ||
                     declared.items[i].dims[axis] == ports[i].dims[axis]);
    return same;
}

static rvg_status compile(dnnl_graph_compiled_partition_t compiled)
{
    const struct part *part = compiled->part;
    logical_tensor *inputs = compiled->ports, *outputs = inputs + part->inputs.count;

    compiled->keeps_shapes = keeps_shapes(part->inputs, inputs);
    RVG_TRY(network_connect(&compiled->arena, part->ops, part->op_count, &compiled->network));
    RVG_TRY(compile_part(compiled, NULL, &compiled->program));
    const rvg_program_info *info = rvg_program_query(compiled->program);

    RVG_TRY(NEW(&compiled->arena, compiled->in_place, info->in_place_count));
    for (size_t i = 0; i < info->input_count; i++)
        describe_port(&inputs[i], &info->inputs[i]);
    for (size_t i = 0; i < info->output_count; i++)
        describe_port(&outputs[i], &info->outputs[i]);
    compiled->in_place_count = 0;
    for (const rvg_in_place_pair *pair = info->in_place;
         pair != info->in_place + info->in_place_count; pair++)
        if (inputs[pair->input].property != dnnl_graph_tensor_property_constant)
            compiled->in_place[compiled->in_place_count++] =
                (dnnl_graph_inplace_pair_t){inputs[pair->input].id, outputs[pair->output].id};
    return RVG_OK;
}

static void forget_programs(dnnl_graph_compiled_partition_t compiled)
{
    rvg_program_destroy(compiled->program);
    specialisation_release(compiled->latest);
    compiled->program = NULL;
    compiled->latest = NULL;
}

dnnl_status_t dnnl_graph_partition_compile(dnnl_graph_partition_t partition,
                                           dnnl_graph_compiled_partition_t compiled, size_t in_num,
                                           const dnnl_graph_logical_tensor_t **inputs,
                                           size_t out_num,
                                           const dnnl_graph_logical_tensor_t **outputs,
                                           dnnl_engine_t engine)
{
    REQUIRE(partition && compiled && engine && compiled->part == partition->part);
    REQUIRE(partition->part->is_supported && (inputs || !in_num) && outputs);
    const struct part *part = partition->part;
    size_t in = part->inputs.count, count = in + part->outputs.count;
    rvg_status status = NEW(&compiled->arena, compiled->ports, count);

    forget_programs(compiled);
    if (status == RVG_OK)
        status = NEW(&compiled->arena, compiled->positions, count);
    if (status == RVG_OK)
        status = match_ports(part->inputs, inputs, in_num, compiled->ports, compiled->positions);
    if (status == RVG_OK)
        status = match_ports(part->outputs, outputs, out_num, compiled->ports + in,
                             compiled->positions + in);
    if (status == RVG_OK)
        status = compile(compiled);
    if (status != RVG_OK)
        forget_programs(compiled);
    return answer(status);
}

dnnl_status_t dnnl_graph_compiled_partition_create(dnnl_graph_compiled_partition_t *compiled,
                                                   dnnl_graph_partition_t partition)
{
    REQUIRE(compiled && partition);
    struct arena arena = {0};

    if (NEW(&arena, *compiled, 1) != RVG_OK)
        return answer(RVG_OUT_OF_MEMORY);
    **compiled = (struct dnnl_graph_compiled_partition){arena, partition->graph, partition->part};
    partition->graph->references++;
    return dnnl_success;
}

dnnl_status_t dnnl_graph_compiled_partition_destroy(dnnl_graph_compiled_partition_t compiled)
{
    if (!compiled)
        return dnnl_success;
    forget_programs(compiled);
    dnnl_graph_graph_destroy(compiled->graph);
    arena_free(&compiled->arena);
    return dnnl_success;
}

/* As in oneDNN, an id that is no port's gives an empty logical tensor. */
dnnl_status_t
dnnl_graph_compiled_partition_query_logical_tensor(const_dnnl_graph_compiled_partition_t compiled,
                                                   size_t tid, dnnl_graph_logical_tensor_t *lt)
{
    REQUIRE(compiled && compiled->program && lt);
    for (size_t i = 0; i < compiled->part->inputs.count + compiled->part->outputs.count; i++)
        if (compiled->ports[i].id == tid) {
            *lt = compiled->ports[i];
            return dnnl_success;
        }
    return dnnl_graph_logical_tensor_init(lt, SIZE_MAX, dnnl_data_type_undef,
                                          DNNL_GRAPH_UNKNOWN_NDIMS, dnnl_graph_layout_type_undef,
                                          dnnl_graph_tensor_property_undef);
}

dnnl_status_t
dnnl_graph_compiled_partition_get_inplace_ports(const_dnnl_graph_compiled_partition_t compiled,
                                                size_t *num_inplace_pairs,
                                                const dnnl_graph_inplace_pair_t **inplace_pairs)
{
    REQUIRE(compiled && compiled->program && num_inplace_pairs && inplace_pairs);
    *num_inplace_pairs = compiled->in_place_count;
    *inplace_pairs = compiled->in_place;
    return dnnl_success;
}

dnnl_status_t dnnl_graph_compiled_partition_get_scratchpad_logical_tensor(
    const_dnnl_graph_compiled_partition_t compiled, dnnl_graph_logical_tensor_t *lt)
{
    REQUIRE(compiled && compiled->program);
    dnnl_dims_t dims = {(int64_t)room_for_scratchpad(compiled->program)};

    return dnnl_graph_logical_tensor_init_with_dims(lt, SIZE_MAX, dnnl_u8, 1, dims,
                                                    dnnl_graph_layout_type_strided,
                                                    dnnl_graph_tensor_property_undef);
}
