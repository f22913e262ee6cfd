/* Ops, as the caller builds them. */
#include "onednn/api.h"

/* The value of a list or a string lies in the arena. */
static rvg_status keep_value(struct arena *arena, rvg_attr *attr)
{
    switch (attr->type) {
    case RVG_ATTR_STRING:
        return ALLOCATED(attr->value.string = arena_printf(arena, "%s", attr->value.string));
    case RVG_ATTR_INTS:
        return ALLOCATED(attr->value.integers =
                             arena_copy(arena, attr->value.integers, attr->count, sizeof(int64_t)));
    case RVG_ATTR_FLOATS:
        return ALLOCATED(attr->value.reals =
                             arena_copy(arena, attr->value.reals, attr->count, sizeof(float)));
    default: return RVG_OK;
    }
}

static rvg_status keep_tensors(struct arena *arena, struct logical_tensors *list)
{
    list->capacity = list->count;
    return ALLOCATED(list->items =
                         arena_copy(arena, list->items, list->count, sizeof *list->items));
}

rvg_status op_copy(struct arena *arena, const struct op *op, struct op *copy)
{
    *copy = *op;
    RVG_TRY(ALLOCATED(copy->name = arena_printf(arena, "%s", op->name)));
    RVG_TRY(keep_tensors(arena, &copy->inputs));
    RVG_TRY(keep_tensors(arena, &copy->outputs));
    copy->attrs.count = copy->attrs.capacity = 0;
    for (size_t i = 0; i < op->attrs.count; i++) {
        RVG_TRY(PUSH(arena, copy->attrs, op->attrs.items[i]));
        RVG_TRY(keep_value(arena, &copy->attrs.items[i]));
    }
    return RVG_OK;
}

dnnl_status_t dnnl_graph_op_create(dnnl_graph_op_t *op, size_t id, dnnl_graph_op_kind_t kind,
                                   const char *verbose_name)
{
    REQUIRE(op && kind_name(kind));
    struct arena arena = {0};
    const char *name = arena_printf(&arena, "%s", verbose_name ? verbose_name : "");

    if (!name || NEW(&arena, *op, 1) != RVG_OK) {
        arena_free(&arena);
        return answer(RVG_OUT_OF_MEMORY);
    }
    **op = (struct dnnl_graph_op){arena, {id, kind, name}};
    return dnnl_success;
}

dnnl_status_t dnnl_graph_op_destroy(dnnl_graph_op_t op)
{
    if (op)
        arena_free(&op->arena);
    return dnnl_success;
}

dnnl_status_t dnnl_graph_op_add_input(dnnl_graph_op_t op, const dnnl_graph_logical_tensor_t *input)
{
    REQUIRE(op && input);
    return answer(PUSH(&op->arena, op->op.inputs, *input));
}

dnnl_status_t dnnl_graph_op_add_output(dnnl_graph_op_t op,
                                       const dnnl_graph_logical_tensor_t *output)
{
    REQUIRE(op && output);
    return answer(PUSH(&op->arena, op->op.outputs, *output));
}

static rvg_status set_attr(dnnl_graph_op_t owner, rvg_attr attr)
{
    struct op *op = &owner->op;

    RVG_TRY(keep_value(&owner->arena, &attr));
    FOR_EACH (rvg_attr, known, op->attrs) {
        if (known->name == attr.name) {
            *known = attr;
            return RVG_OK;
        }
    }
    return PUSH(&owner->arena, op->attrs, attr);
}

dnnl_status_t dnnl_graph_op_set_attr_f32(dnnl_graph_op_t op, dnnl_graph_op_attr_t name,
                                         const float *value, size_t value_len)
{
    struct attr_name known = attr_name(name);

    REQUIRE(op && known.name && (value || !value_len));
    if (known.type == RVG_ATTR_FLOATS)
        return answer(
            set_attr(op, (rvg_attr){known.name, known.type, value_len, {.reals = value}}));
    REQUIRE(known.type == RVG_ATTR_FLOAT && value && value_len <= 1);
    return answer(set_attr(op, RVG_FLOAT(known.name, *value)));
}

/* oneDNN fills a list that was never set with one value for each axis that a tensor could have. */
static bool is_unset(dnnl_graph_op_attr_t name, const int64_t *values, size_t count)
{
    bool unset = count == DNNL_MAX_NDIMS && name != dnnl_graph_op_attr_zps;

    for (size_t i = 0; unset && i < count; i++)
        unset = values[i] == (name == dnnl_graph_op_attr_dilations);
    return unset;
}

dnnl_status_t dnnl_graph_op_set_attr_s64(dnnl_graph_op_t op, dnnl_graph_op_attr_t name,
                                         const int64_t *value, size_t value_len)
{
    struct attr_name known = attr_name(name);

    REQUIRE(op && known.name && (value || !value_len));
    size_t count = is_unset(name, value, value_len) ? 0 : value_len;

    if (known.type == RVG_ATTR_INTS)
        return answer(set_attr(op, RVG_INT_ARRAY(known.name, value, count)));
    REQUIRE(known.type == RVG_ATTR_INT && value && value_len <= 1);
    return answer(set_attr(op, RVG_INT(known.name, *value)));
}

dnnl_status_t dnnl_graph_op_set_attr_bool(dnnl_graph_op_t op, dnnl_graph_op_attr_t name,
                                          const uint8_t *value, size_t value_len)
{
    REQUIRE(value && value_len <= 1);
    return dnnl_graph_op_set_attr_s64(op, name, &(int64_t){*value != 0}, 1);
}

dnnl_status_t dnnl_graph_op_set_attr_str(dnnl_graph_op_t op, dnnl_graph_op_attr_t name,
                                         const char *value, size_t value_len)
{
    struct attr_name known = attr_name(name);

    REQUIRE(op && known.type == RVG_ATTR_STRING && value && value_len <= INT_MAX);
    const char *text = arena_printf(&op->arena, "%.*s", value_len ? (int)value_len : -1, value);

    return answer(text ? set_attr(op, RVG_STRING(known.name, text)) : RVG_OUT_OF_MEMORY);
}

dnnl_status_t dnnl_graph_op_get_id(const_dnnl_graph_op_t op, size_t *id)
{
    REQUIRE(op && id);
    *id = op->op.id;
    return dnnl_success;
}

dnnl_status_t dnnl_graph_op_get_kind(const_dnnl_graph_op_t op, dnnl_graph_op_kind_t *kind)
{
    REQUIRE(op && kind);
    *kind = op->op.kind;
    return dnnl_success;
}
