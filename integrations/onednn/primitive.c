/* Primitives, and executing them. A primitive is a reference to its descriptor. */
#include "onednn/primitives.h"

struct call {
    const dnnl_exec_arg_t *args;
    int count;
    struct arena arena; /* of what the program cannot read where it lies */
};

static dnnl_memory_t memory_of(const struct call *call, int id)
{
    for (int i = 0; i < call->count; i++)
        if (call->args[i].arg == id)
            return call->args[i].memory;
    return NULL;
}

static rvg_status find_data(const struct call *call, const struct argument *argument, void **data)
{
    const_dnnl_memory_t memory = memory_of(call, argument->id);

    *data = NULL;
    if (argument->first_byte == argument->end_byte)
        return RVG_OK;
    if (!memory || !memory->data)
        return RVG_FAIL(RVG_INVALID, "argument %d has no memory", argument->id);
    if (memory->bytes < argument->end_byte)
        return RVG_FAIL(RVG_INVALID, "argument %d needs %zu bytes, and its memory has %zu",
                        argument->id, argument->end_byte, memory->bytes);
    *data = (char *)memory->data + argument->first_byte;
    return RVG_OK;
}

/* Clears `fits` if one of them is out of the type's range. */
static rvg_status narrow_zero_points(struct call *call, const struct argument *argument,
                                     void **data, bool *fits)
{
    size_t count = (argument->end_byte - argument->first_byte) / sizeof(int32_t);
    int32_t lowest = argument->narrowed == RVG_S8 ? INT8_MIN : 0;
    const int32_t *wide = *data;
    uint8_t *narrow;

    RVG_TRY(NEW(&call->arena, narrow, count));
    for (size_t i = 0; i < count; i++) {
        *fits &= wide[i] >= lowest && wide[i] <= lowest + UINT8_MAX;
        narrow[i] = (uint8_t)wide[i];
    }
    *data = narrow;
    return RVG_OK;
}

static bool may_overwrite(const rvg_program *program, size_t input)
{
    const rvg_program_info *info = rvg_program_query(program);
    bool may = false;

    for (size_t i = 0; i < info->in_place_count; i++)
        may |= info->in_place[i].input == input;
    for (size_t i = 0; i < info->state_count; i++)
        may |= info->states[i].input == input;
    return may;
}

/* oneDNN computes in place in more cases than a program does. */
static rvg_status copy_input(struct call *call, const struct argument *argument, void **data)
{
    rvg_data *copy;

    RVG_TRY(arena_data(&call->arena, *data, argument->end_byte - argument->first_byte, &copy));
    *data = rvg_data_bytes(copy);
    return RVG_OK;
}

/* It runs nothing, and clears `fits`, if the zero points cannot be narrowed. */
static rvg_status run(const_dnnl_primitive_desc_t desc, struct call *call, bool *fits)
{
    const_dnnl_memory_t room = memory_of(call, DNNL_ARG_SCRATCHPAD);
    void *inputs[MOST_INPUTS(MAX_PARAMETERS, RVG_MAX_POST_OPS)], *output;

    RVG_TRY(find_data(call, &desc->output, &output));
    for (size_t i = 0; i < desc->input_count; i++) {
        const struct argument *argument = &desc->inputs[i];

        RVG_TRY(find_data(call, argument, &inputs[i]));
        if (inputs[i] && argument->narrowed)
            RVG_TRY(narrow_zero_points(call, argument, &inputs[i], fits));
        if (output && inputs[i] == output && !may_overwrite(desc->program, i))
            RVG_TRY(copy_input(call, argument, &inputs[i]));
    }
    if (!*fits)
        return RVG_OK;
    if (output && desc->output.desc.is_opaque)
        stamp_memory((char *)output - desc->output.first_byte);
    return rvg_program_execute(desc->program, (const void *const *)inputs, &output,
                               room ? scratchpad_in(room->data, room->bytes, desc->program) : NULL);
}

static dnnl_status_t execute(const_dnnl_primitive_desc_t desc, struct call *call);

/* With a descriptor that is made for this call, whose program the cache is likely to have. */
static dnnl_status_t execute_variant(const_dnnl_primitive_desc_t desc, struct call *call,
                                     bool keeps_wide_zero_points)
{
    struct operation operation = desc->operation;
    const_dnnl_memory_desc_t tensors[SLOT_COUNT];
    dnnl_primitive_desc_t variant;

    operation.keeps_wide_zero_points = keeps_wide_zero_points;
    for (int slot = 0; slot < SLOT_COUNT; slot++) {
        const_dnnl_memory_t memory = memory_of(call, slot_ids[slot]);

        tensors[slot] = &desc->tensors[slot];
        if (has_runtime_values(tensors[slot])) {
            REQUIRE(memory && memory->desc.logical.ndims == tensors[slot]->logical.ndims);
            tensors[slot] = &memory->desc;
        }
    }
    dnnl_status_t status = primitive_desc_create(&variant, &operation, tensors, &desc->attr);

    if (status != dnnl_success)
        return status;
    status = execute(variant, call);
    dnnl_primitive_desc_destroy(variant);
    return status;
}

static dnnl_status_t execute(const_dnnl_primitive_desc_t desc, struct call *call)
{
    dnnl_primitive_desc_t special = NULL;
    dnnl_status_t status = dnnl_success;
    bool fits = true;

    if (!desc->program)
        return execute_variant(desc, call, false);
    if (desc->tensors[WEIGHTS].is_opaque && !desc->operation.constant_weights)
        status = build_weights_in(desc, memory_of(call, DNNL_ARG_WEIGHTS), &special);
    desc = special ? special : desc;
    if (status == dnnl_success)
        status = answer(run(desc, call, &fits));
    if (status == dnnl_success && !fits)
        status = execute_variant(desc, call, true);
    dnnl_primitive_desc_destroy(special);
    return status;
}

dnnl_status_t dnnl_primitive_execute(const_dnnl_primitive_t primitive, dnnl_stream_t stream,
                                     int nargs, const dnnl_exec_arg_t *args)
{
    REQUIRE(primitive && stream && nargs >= 0 && (args || !nargs));
    struct call call = {args, nargs};
    dnnl_status_t status = execute((const_dnnl_primitive_desc_t)primitive, &call);

    arena_free(&call.arena);
    return status;
}

dnnl_status_t dnnl_primitive_create(dnnl_primitive_t *primitive,
                                    const_dnnl_primitive_desc_t primitive_desc)
{
    dnnl_primitive_desc_t reference;

    REQUIRE(primitive && dnnl_primitive_desc_clone(&reference, primitive_desc) == dnnl_success);
    *primitive = (dnnl_primitive_t)reference;
    return dnnl_success;
}

dnnl_status_t dnnl_primitive_get_primitive_desc(const_dnnl_primitive_t primitive,
                                                const_dnnl_primitive_desc_t *primitive_desc)
{
    REQUIRE(primitive && primitive_desc);
    *primitive_desc = (const_dnnl_primitive_desc_t)primitive;
    return dnnl_success;
}

dnnl_status_t dnnl_primitive_destroy(dnnl_primitive_t primitive)
{
    return dnnl_primitive_desc_destroy((dnnl_primitive_desc_t)primitive);
}
