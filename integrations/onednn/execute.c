/* Executing a compiled partition. */
#include "common/lock.h"
#include "onednn/compiled.h"

struct call {
    dnnl_graph_compiled_partition_t compiled;
    dnnl_stream_t stream;
    const_dnnl_graph_tensor_t scratchpad;
    void **inputs, **outputs; /* in the order of the ports */
    void **constants;         /* likewise, but null for inputs that vary */
    void **variables;         /* those that vary, alone */
};

static rvg_status match_tensors(const size_t *positions, size_t port_count,
                                const_dnnl_graph_tensor_t *tensors, size_t count, void **data)
{
    for (size_t i = 0; i < port_count; i++) {
        if (positions[i] >= count || !tensors[positions[i]])
            return RVG_FAIL(RVG_INVALID, "fewer tensors were given than were compiled for");
        data[i] = tensors[positions[i]]->data;
    }
    return RVG_OK;
}

static void *callers_scratchpad(const_dnnl_graph_tensor_t tensor, const rvg_program *program)
{
    size_t bytes;

    if (!tensor || !tensor->data ||
        dnnl_graph_logical_tensor_get_mem_size(&tensor->logical, &bytes) != dnnl_success)
        return NULL;
    return scratchpad_in(tensor->data, bytes, program);
}

static rvg_status run(const struct call *call, const rvg_program *program, void *const *inputs)
{
    size_t bytes = room_for_scratchpad(program);
    rvg_allocator allocator = allocator_of(&call->stream->allocator);
    void *scratchpad = callers_scratchpad(call->scratchpad, program), *owned = NULL;

    if (!scratchpad && bytes && allocator.allocate) {
        RVG_TRY(ALLOCATED(owned = rvg_allocate(&allocator, bytes)));
        scratchpad = scratchpad_in(owned, bytes, program);
    }
    rvg_status status =
        rvg_program_execute(program, (const void *const *)inputs, call->outputs, scratchpad);

    rvg_deallocate(&allocator, owned);
    return status;
}

/* Whether any input is constant. */
static bool split_inputs(struct call *call)
{
    size_t count = call->compiled->part->inputs.count, variables = 0;

    for (size_t i = 0; i < count; i++)
        if (call->compiled->ports[i].property == dnnl_graph_tensor_property_constant &&
            call->inputs[i])
            call->constants[i] = call->inputs[i];
        else
            call->variables[variables++] = call->inputs[i];
    return variables < count;
}

static bool suits(const struct specialisation *made, const struct call *call, unsigned generation)
{
    bool same = made && made->generation == generation;

    for (size_t i = 0; same && i < call->compiled->part->inputs.count; i++)
        same = made->constants[i] == call->constants[i];
    return same;
}

/* The caller was promised the first program's in-place pairs, and may be using one. */
static bool allows_aliases(const struct call *call, const rvg_program *program)
{
    const rvg_program_info *info = rvg_program_query(program);
    size_t aliases = 0;

    for (size_t input = 0; input < info->input_count; input++)
        for (size_t output = 0; output < info->output_count; output++)
            aliases += call->variables[input] == call->outputs[output];
    for (size_t i = 0; i < info->in_place_count; i++)
        aliases -=
            call->variables[info->in_place[i].input] == call->outputs[info->in_place[i].output];
    return aliases == 0;
}

void specialisation_release(struct specialisation *specialisation)
{
    if (specialisation && --specialisation->references == 0) {
        rvg_program_destroy(specialisation->program);
        arena_free(&specialisation->arena);
    }
}

/* Null when memory runs out. It becomes the partition's latest, and the caller has a reference. */
static struct specialisation *specialise(const struct call *call, unsigned generation)
{
    dnnl_graph_compiled_partition_t compiled = call->compiled;
    struct specialisation *made, *replaced;
    struct arena arena = {0};
    void **constants =
        arena_copy(&arena, call->constants, compiled->part->inputs.count, sizeof *constants);

    if (!constants || NEW(&arena, made, 1) != RVG_OK) {
        arena_free(&arena);
        return NULL;
    }
    *made = (struct specialisation){arena, 2, .constants = constants, .generation = generation};
    answer(compile_part(compiled, constants, &made->program));
    lock_shared();
    replaced = compiled->latest;
    compiled->latest = made;
    unlock_shared();
    specialisation_release(replaced);
    return made;
}

static rvg_status run_with_constants(const struct call *call, unsigned generation)
{
    dnnl_graph_compiled_partition_t compiled = call->compiled;

    lock_shared();
    struct specialisation *used =
        suits(compiled->latest, call, generation) ? compiled->latest : NULL;

    if (used)
        used->references++;
    unlock_shared();
    if (!used)
        RVG_TRY(ALLOCATED(used = specialise(call, generation)));
    rvg_status status = used->program && allows_aliases(call, used->program)
                            ? run(call, used->program, call->variables)
                            : run(call, compiled->program, call->inputs);

    specialisation_release(used);
    return status;
}

static rvg_status dispatch(struct call *call)
{
    unsigned generation;

    return caches_constants(&generation) && split_inputs(call)
               ? run_with_constants(call, generation)
               : run(call, call->compiled->program, call->inputs);
}

dnnl_status_t dnnl_graph_compiled_partition_execute_v2(
    const_dnnl_graph_compiled_partition_t compiled, dnnl_stream_t stream, size_t num_inputs,
    const_dnnl_graph_tensor_t *inputs, size_t num_outputs, const_dnnl_graph_tensor_t *outputs,
    const_dnnl_graph_tensor_t scratchpad)
{
    REQUIRE(compiled && compiled->program && stream && (inputs || !num_inputs) && outputs);
    size_t in = compiled->part->inputs.count, out = compiled->part->outputs.count;
    struct arena arena = {0};
    void **pointers;

    if (NEW(&arena, pointers, 3 * in + out) != RVG_OK)
        return answer(RVG_OUT_OF_MEMORY);
    struct call call = {(dnnl_graph_compiled_partition_t)compiled,
                        stream,
                        scratchpad,
                        .inputs = pointers,
                        .constants = pointers + in,
                        .variables = pointers + 2 * in,
                        .outputs = pointers + 3 * in};
    rvg_status status = match_tensors(compiled->positions, in, inputs, num_inputs, call.inputs);

    if (status == RVG_OK)
        status = match_tensors(compiled->positions + in, out, outputs, num_outputs, call.outputs);
    if (status == RVG_OK)
        status = dispatch(&call);
    arena_free(&arena);
    return answer(status);
}

dnnl_status_t dnnl_graph_compiled_partition_execute(const_dnnl_graph_compiled_partition_t compiled,
                                                    dnnl_stream_t stream, size_t num_inputs,
                                                    const_dnnl_graph_tensor_t *inputs,
                                                    size_t num_outputs,
                                                    const_dnnl_graph_tensor_t *outputs)
{
    return dnnl_graph_compiled_partition_execute_v2(compiled, stream, num_inputs, inputs,
                                                    num_outputs, outputs, NULL);
}
