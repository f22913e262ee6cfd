/* One op of a dump, in the spellings of old and new versions of oneDNN. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "import/json/dump.h"

enum { DNNL_MAX_NDIMS = 12 };

static const char *const old_names[][2] = {
    {"BatchNormBackward", "BatchNormTrainingBackward"},
    {"ConvolutionBackwardFilters", "ConvolutionBackwardWeights"},
    {"ConvTransposeBackwardFilters", "ConvTransposeBackwardWeights"},
    {"HardTanh", "Clamp"},
    {"HardTanhBackward", "ClampBackward"},
    {"filter_format", "weights_format"},
    {"filter_shape", "weights_shape"},
    {"input_shape", "src_shape"},
    {"output_shape", "dst_shape"},
};

static rvg_status keep_text(struct arena *arena, const char *text, char **copy)
{
    return ALLOCATED(*copy = arena_copy(arena, text, strlen(text) + 1, 1));
}

/* Of a kind or an attribute. */
static rvg_status keep_name(struct arena *arena, const char *text, const char **name)
{
    static const char old_word[] = "Backprop", new_word[sizeof old_word] = "Backward";
    char *copy;

    RVG_TRY(keep_text(arena, text, &copy));
    char *word = strstr(copy, old_word);

    if (word)
        memcpy(word, new_word, sizeof new_word - 1);
    *name = copy;
    for (size_t i = 0; i < LENGTH(old_names); i++)
        if (strcmp(old_names[i][0], copy) == 0)
            *name = old_names[i][1];
    return RVG_OK;
}

static rvg_status read_dtype(const struct json *json, rvg_dtype *dtype)
{
    for (*dtype = RVG_DTYPE_COUNT - 1; *dtype > RVG_DTYPE_UNKNOWN; --*dtype)
        if (strcmp(rvg_dtype_name(*dtype), json->text) == 0)
            return RVG_OK;
    return strcmp(json->text, "undef") == 0 ? RVG_OK
                                            : JSON_FAIL(json, "unknown type '%.40s'", json->text);
}

/* A lone INT64_MIN stands for an unknown rank. */
static rvg_status read_shape(const struct json *shape, rvg_tensor_desc *desc)
{
    if (shape->count > RVG_MAX_RANK)
        return RVG_FAIL(RVG_UNSUPPORTED, "line %u: rank %u is past the limit of %d", shape->line,
                        shape->count, RVG_MAX_RANK);
    FOR_EACH_JSON(item, shape)
    {
        int64_t dim;

        RVG_TRY(json_integer(item, &dim));
        desc->dims[desc->rank++] = dim < 0 ? RVG_UNKNOWN : dim;
        if (dim == INT64_MIN && shape->count == 1)
            desc->rank = RVG_UNKNOWN;
    }
    return RVG_OK;
}

/* Strides that are unknown, or not one for each axis, mean a dense tensor. */
static rvg_status read_strides(const struct json *strides, rvg_tensor_desc *desc)
{
    bool is_known = true, is_dense = true;
    uint64_t dense = 1;
    int axis = 0;

    if (!strides || (int)strides->count != desc->rank)
        return RVG_OK;
    FOR_EACH_JSON(item, strides)
    RVG_TRY(json_integer(item, &desc->strides[axis++]));
    for (; axis-- > 0; dense *= desc->dims[axis]) {
        is_known = is_known && desc->strides[axis] >= 0 && desc->dims[axis] != RVG_UNKNOWN;
        is_dense = is_dense && (desc->dims[axis] == 1 || (uint64_t)desc->strides[axis] == dense);
    }
    desc->layout = is_known && !is_dense ? RVG_LAYOUT_STRIDED : RVG_LAYOUT_DENSE;
    return RVG_OK;
}

static rvg_status read_port(const struct json *json, struct dump_port *port)
{
    const struct json *id, *dtype, *shape;

    RVG_TRY(json_member(json, "id", JSON_SCALAR, &id));
    RVG_TRY(json_member(json, "dtype", JSON_SCALAR, &dtype));
    RVG_TRY(json_member(json, "shape", JSON_ARRAY, &shape));
    RVG_TRY(json_unsigned(id, &port->id));
    snprintf(port->name, sizeof port->name, "%" PRIu64, port->id);
    RVG_TRY(read_dtype(dtype, &port->desc.dtype));
    RVG_TRY(read_shape(shape, &port->desc));
    return read_strides(json_find(json, "stride"), &port->desc);
}

static rvg_status read_ports(const struct json *json, const char *key, struct dump_op *op,
                             struct dump_port **ports, size_t *count)
{
    const struct json *list;

    RVG_TRY(json_member(json, key, JSON_ARRAY, &list));
    *count = list->count;
    FOR_EACH_JSON(item, list)
    {
        **ports = (struct dump_port){.op = op};
        RVG_TRY(read_port(item, (*ports)++));
    }
    return RVG_OK;
}

/* oneDNN fills a list that was never set with one value for each axis that a tensor could have. */
static rvg_status read_integers(struct arena *arena, const struct json *list, rvg_attr *attr)
{
    bool is_unset = list->count == DNNL_MAX_NDIMS && strcmp(attr->name, "zps") != 0;
    int64_t *items;

    RVG_TRY(NEW(arena, items, list->count));
    FOR_EACH_JSON(item, list)
    {
        RVG_TRY(json_integer(item, &items[attr->count]));
        is_unset = is_unset && items[attr->count] == (strcmp(attr->name, "dilations") == 0);
        attr->count++;
    }
    *attr = RVG_INT_ARRAY(attr->name, items, is_unset ? 0 : attr->count);
    return RVG_OK;
}

static rvg_status read_reals(struct arena *arena, const struct json *list, rvg_attr *attr)
{
    float *items;

    RVG_TRY(NEW(arena, items, list->count));
    *attr = (rvg_attr){attr->name, RVG_ATTR_FLOATS, .value.reals = items};
    FOR_EACH_JSON(item, list)
    RVG_TRY(json_real(item, &items[attr->count++]));
    return RVG_OK;
}

static rvg_status read_attr(struct arena *arena, const struct json *json, rvg_attr *attr)
{
    const struct json *type, *value;
    char *text;

    *attr = (rvg_attr){0};
    RVG_TRY(keep_name(arena, json->key, &attr->name));
    RVG_TRY(json_member(json, "type", JSON_SCALAR, &type));
    RVG_TRY(json_member(json, "value", strchr(type->text, '[') ? JSON_ARRAY : JSON_SCALAR, &value));
    if (strcmp(type->text, "s64[]") == 0)
        return read_integers(arena, value, attr);
    if (strcmp(type->text, "f32[]") == 0)
        return read_reals(arena, value, attr);
    if (strcmp(type->text, "s64") == 0 || strcmp(type->text, "bool") == 0)
        return json_integer(value, &attr->value.integer);
    attr->type = RVG_ATTR_FLOAT;
    if (strcmp(type->text, "f32") == 0)
        return json_real(value, &attr->value.real);
    if (strcmp(type->text, "string") != 0)
        return JSON_FAIL(type, "unknown type of attribute '%.40s'", type->text);
    RVG_TRY(keep_text(arena, value->text, &text));
    *attr = RVG_STRING(attr->name, text);
    return RVG_OK;
}

static rvg_status read_attrs(struct arena *arena, const struct json *json, rvg_op_desc *desc)
{
    const struct json *object = json_find(json, "attrs");
    rvg_attr *attrs;

    if (!object || object->is_null)
        return RVG_OK;
    RVG_TRY(json_member(json, "attrs", JSON_OBJECT, &object));
    RVG_TRY(NEW(arena, attrs, object->count));
    desc->attrs = attrs;
    FOR_EACH_JSON(member, object)
    RVG_TRY(read_attr(arena, member, &attrs[desc->attr_count++]));
    return RVG_OK;
}

rvg_status read_dump_op(struct arena *arena, const struct json *json, struct dump_port **ports,
                        struct dump_op *op)
{
    const struct json *kind, *name = json_find(json, "name");
    char *text;

    *op = (struct dump_op){.line = json->line};
    RVG_TRY(json_member(json, "kind", JSON_SCALAR, &kind));
    RVG_TRY(keep_name(arena, kind->text, &op->desc.kind));
    RVG_TRY(keep_text(arena, name && !name->is_null ? name->text : "", &text));
    op->desc.name = text;
    RVG_TRY(read_attrs(arena, json, &op->desc));
    op->inputs = *ports;
    RVG_TRY(read_ports(json, "inputs", op, ports, &op->desc.input_count));
    op->outputs = *ports;
    return read_ports(json, "outputs", op, ports, &op->desc.output_count);
}
