/* Primitive descriptors: making them, and the questions about them. */
#include <stdlib.h>

#include "onednn/primitives.h"

const int slot_ids[SLOT_COUNT] = {DNNL_ARG_SRC,     DNNL_ARG_SRC_1, DNNL_ARG_SRC_2,
                                  DNNL_ARG_WEIGHTS, DNNL_ARG_BIAS,  DNNL_ARG_DST};

/* Whether weights whose layout is left to the library are likely to serve many executions. Those of
 * training change, as do a batch of matrices; and a float product packs no integers whose scales
 * come later. */
static bool packs_weights(const_dnnl_primitive_desc_t desc)
{
    const tensor_desc *weights = &desc->tensors[WEIGHTS];
    const logical_tensor *logical = &weights->logical;
    bool packs =
        logical->layout_type == dnnl_graph_layout_type_any && !has_runtime_values(weights) &&
        desc->operation.propagation != dnnl_forward_training &&
        (logical->data_type == desc->tensors[SOURCE].logical.data_type || is_integer_product(desc));

    for (int axis = 0; desc->operation.kind == dnnl_matmul && axis < logical->ndims - 2; axis++)
        packs &= logical->dims[axis] == 1;
    return packs;
}

/* A convolution gets the layouts that it needs no copy for. Other results follow their source. */
static void choose_layouts(dnnl_primitive_kind_t kind, tensor_desc *tensors)
{
    tensor_desc *source = &tensors[SOURCE], *weights = &tensors[WEIGHTS];
    bool is_grouped = weights->logical.ndims > source->logical.ndims;

    if (kind == dnnl_convolution) {
        lay_out(source, CHANNELS_LAST);
        lay_out(weights, is_grouped ? GROUPED_CHANNELS_LAST : CHANNELS_LAST);
        lay_out(&tensors[DESTINATION], CHANNELS_LAST);
    }
    for (tensor_desc *tensor = tensors; tensor < tensors + SLOT_COUNT; tensor++)
        if (kind == dnnl_matmul || tensor == source)
            lay_out(tensor, ROW_MAJOR);
        else
            lay_out_like(tensor, source);
}

static rvg_status complete(dnnl_primitive_desc_t desc)
{
    dnnl_primitive_kind_t kind = desc->operation.kind;
    bool is_deferred = false;

    desc->tensors[WEIGHTS].is_opaque |= packs_weights(desc);
    choose_layouts(kind, desc->tensors);
    for (int slot = 0; slot < SLOT_COUNT; slot++)
        is_deferred |= has_runtime_values(&desc->tensors[slot]);
    if (is_deferred)
        return kind == dnnl_matmul || kind == dnnl_reorder
                   ? RVG_OK
                   : RVG_FAIL(RVG_UNSUPPORTED, "only matmul and reorder take runtime dims");
    RVG_TRY(compile_primitive(desc));
    int64_t bytes = (int64_t)room_for_scratchpad(desc->program);

    if (bytes && desc->attr.scratchpad == dnnl_scratchpad_mode_user) {
        desc->scratchpad = memory_desc_any(dnnl_u8, 1, &bytes);
        lay_out(&desc->scratchpad, ROW_MAJOR);
    }
    return RVG_OK;
}

dnnl_status_t primitive_desc_create(dnnl_primitive_desc_t *created,
                                    const struct operation *operation,
                                    const const_dnnl_memory_desc_t tensors[SLOT_COUNT],
                                    const_dnnl_primitive_attr_t attr)
{
    REQUIRE(created && operation->engine && tensors[SOURCE] && tensors[DESTINATION]);
    REQUIRE(tensors[SOURCE]->logical.ndims &&
            tensors[SOURCE]->logical.ndims == tensors[DESTINATION]->logical.ndims);
    size_t inputs =
        attr ? MOST_INPUTS(attr->parameter_count, attr->post_ops.count) : MOST_INPUTS(0, 0);
    dnnl_primitive_desc_t desc = malloc(sizeof *desc + inputs * sizeof *desc->inputs);

    *created = NULL;
    if (!desc)
        return dnnl_out_of_memory;
    *desc =
        (struct dnnl_primitive_desc){.references = 1, *operation, attr ? *attr : default_attr()};
    desc->attr.post_ops = (struct dnnl_post_ops){0};
    if (operation->constant_weights)
        rvg_data_retain(operation->constant_weights);
    for (int slot = 0; slot < SLOT_COUNT; slot++)
        if (tensors[slot])
            desc->tensors[slot] = *tensors[slot];
    dnnl_status_t status =
        attr ? post_ops_assign(&desc->attr.post_ops, &attr->post_ops) : dnnl_success;

    if (status == dnnl_success)
        status = answer(complete(desc));
    if (status == dnnl_success)
        *created = desc;
    else
        dnnl_primitive_desc_destroy(desc);
    return status;
}

dnnl_status_t dnnl_primitive_desc_clone(dnnl_primitive_desc_t *primitive_desc,
                                        const_dnnl_primitive_desc_t existing_primitive_desc)
{
    REQUIRE(primitive_desc && existing_primitive_desc);
    *primitive_desc = (dnnl_primitive_desc_t)existing_primitive_desc;
    (*primitive_desc)->references++;
    return dnnl_success;
}

dnnl_status_t dnnl_primitive_desc_destroy(dnnl_primitive_desc_t primitive_desc)
{
    if (!primitive_desc || --primitive_desc->references)
        return dnnl_success;
    rvg_program_destroy(primitive_desc->program);
    rvg_data_release(primitive_desc->operation.constant_weights);
    free(primitive_desc->attr.post_ops.items);
    free(primitive_desc);
    return dnnl_success;
}

dnnl_status_t dnnl_primitive_desc_next_impl(dnnl_primitive_desc_t primitive_desc)
{
    REQUIRE(primitive_desc);
    return dnnl_last_impl_reached;
}

dnnl_status_t dnnl_primitive_desc_get_attr(const_dnnl_primitive_desc_t primitive_desc,
                                           const_dnnl_primitive_attr_t *attr)
{
    REQUIRE(primitive_desc && attr);
    *attr = &primitive_desc->attr;
    return dnnl_success;
}

static const tensor_desc *argument_desc(const_dnnl_primitive_desc_t desc, int id)
{
    static const tensor_desc empty;

    if (id == DNNL_ARG_SCRATCHPAD)
        return &desc->scratchpad;
    if (id == desc->output.id) /* a depthwise post-op changes its shape */
        return &desc->output.desc;
    for (int slot = 0; slot < SLOT_COUNT; slot++)
        if (slot_ids[slot] == id)
            return &desc->tensors[slot];
    for (const struct argument *input = desc->inputs; input < desc->inputs + desc->input_count;
         input++)
        if (input->id == id)
            return &input->desc;
    return &empty;
}

/* DNNL_ARG_UNDEF where a forward primitive has no such tensor. */
static int argument_id(dnnl_query_t what, int index)
{
    static const struct {
        dnnl_query_t what;
        int index, id;
    } rows[] = {{dnnl_query_src_md, 0, DNNL_ARG_SRC},
                {dnnl_query_src_md, 1, DNNL_ARG_SRC_1},
                {dnnl_query_src_md, 2, DNNL_ARG_SRC_2},
                {dnnl_query_weights_md, 0, DNNL_ARG_WEIGHTS},
                {dnnl_query_weights_md, 1, DNNL_ARG_BIAS},
                {dnnl_query_dst_md, 0, DNNL_ARG_DST},
                {dnnl_query_scratchpad_md, 0, DNNL_ARG_SCRATCHPAD}};

    for (size_t i = 0; i < COUNT_OF(rows); i++)
        if (rows[i].what == what && rows[i].index == index)
            return rows[i].id;
    return what == dnnl_query_exec_arg_md ? index : DNNL_ARG_UNDEF;
}

const_dnnl_memory_desc_t dnnl_primitive_desc_query_md(const_dnnl_primitive_desc_t primitive_desc,
                                                      dnnl_query_t what, int index)
{
    return primitive_desc && what > dnnl_query_some_md && what <= dnnl_query_exec_arg_md
               ? argument_desc(primitive_desc, argument_id(what, index))
               : NULL;
}

static int input_count_of(const_dnnl_primitive_desc_t desc)
{
    int count = 0;

    for (int slot = 0; slot < DESTINATION; slot++)
        count += desc->tensors[slot].logical.ndims > 0;
    for (const struct argument *input = desc->inputs; input < desc->inputs + desc->input_count;
         input++)
        count += input->id >= DNNL_ARG_ATTR_POST_OP_DW && !(input->id & DNNL_ARG_ATTR_SCALES);
    return count;
}

static dnnl_status_t query_operation(const struct operation *o, dnnl_query_t what, void *result)
{
    if (what == dnnl_query_prop_kind && o->propagation)
        return ANSWER(dnnl_prop_kind_t, o->propagation);
    if (what == dnnl_query_alg_kind && o->algorithm)
        return ANSWER(dnnl_alg_kind_t, o->algorithm);
    if (what == dnnl_query_axis_s32 && o->kind == dnnl_softmax)
        return ANSWER(int32_t, o->axis);
    if ((what == dnnl_query_alpha_f32 || what == dnnl_query_beta_f32) && o->kind == dnnl_eltwise)
        return ANSWER(float, what == dnnl_query_alpha_f32 ? o->alpha : o->beta);
    switch (o->kind == dnnl_convolution ? what : dnnl_query_undef) {
    case dnnl_query_strides: return ANSWER(const int64_t *, o->strides);
    case dnnl_query_dilations: return ANSWER(const int64_t *, o->dilations);
    case dnnl_query_padding_l: return ANSWER(const int64_t *, o->pads_begin);
    case dnnl_query_padding_r: return ANSWER(const int64_t *, o->pads_end);
    default: return dnnl_unimplemented;
    }
}

dnnl_status_t dnnl_primitive_desc_query(const_dnnl_primitive_desc_t primitive_desc,
                                        dnnl_query_t what, int index, void *result)
{
    REQUIRE(primitive_desc && result);
    const struct operation *operation = &primitive_desc->operation;
    const tensor_desc *tensor = dnnl_primitive_desc_query_md(primitive_desc, what, index);

    switch (what) {
    case dnnl_query_engine:
    case dnnl_query_scratchpad_engine:
    case dnnl_query_reorder_src_engine:
    case dnnl_query_reorder_dst_engine: return ANSWER(dnnl_engine_t, operation->engine);
    case dnnl_query_primitive_kind: return ANSWER(dnnl_primitive_kind_t, operation->kind);
    case dnnl_query_num_of_inputs_s32: return ANSWER(int32_t, input_count_of(primitive_desc));
    case dnnl_query_num_of_outputs_s32: return ANSWER(int32_t, 1);
    case dnnl_query_impl_info_str: return ANSWER(const char *, "rvgraph");
    case dnnl_query_cache_blob_id_size_s64: return ANSWER(int64_t, 0);
    case dnnl_query_cache_blob_id: return ANSWER(const uint8_t *, NULL);
    default:
        return tensor ? ANSWER(const tensor_desc *, tensor)
                      : query_operation(operation, what, result);
    }
}

int dnnl_primitive_desc_query_s32(const_dnnl_primitive_desc_t primitive_desc, dnnl_query_t what,
                                  int index)
{
    int32_t result = 0;

    if (what == dnnl_query_num_of_inputs_s32 || what == dnnl_query_num_of_outputs_s32 ||
        what == dnnl_query_axis_s32)
        dnnl_primitive_desc_query(primitive_desc, what, index, &result);
    return result;
}
