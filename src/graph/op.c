/* Questions about one op. */
#include <stdio.h>
#include <string.h>

#include "base/tensor_desc.h"
#include "graph/ir.h"

bool op_is_read(const struct op *op)
{
    for (size_t i = 0; i < op->output_count; i++)
        if (op->outputs[i]->readers)
            return true;
    return false;
}

struct integers attr_integers(const rvg_attr *attr)
{
    if (attr->type == RVG_ATTR_INT)
        return (struct integers){(int64_t *)&attr->value.integer, 1};
    return (struct integers){(int64_t *)attr->value.integers,
                             attr->type == RVG_ATTR_INTS ? attr->count : 0};
}

bool op_is_open(const struct op *op)
{
    bool is_open = false;

    if (!op->dims->open.count)
        return false;
    for (size_t i = 0; i < op->input_count; i++)
        is_open |= desc_is_open(&op->inputs[i]->desc);
    for (size_t i = 0; i < op->output_count; i++)
        is_open |= desc_is_open(&op->outputs[i]->desc);
    for (size_t i = 0; i < op->attr_count; i++)
        FOR_EACH (const int64_t, value, attr_integers(&op->attrs[i]))
            is_open |= dim_is_open(*value);
    return is_open;
}

rvg_status op_copy_attrs(struct arena *arena, struct op *op, const rvg_attr *attrs)
{
    RVG_TRY(ALLOCATED(op->attrs = arena_copy(arena, attrs, op->attr_count, sizeof *attrs)));
    for (rvg_attr *attr = op->attrs; attr < op->attrs + op->attr_count; attr++)
        if (attr_list_bytes(attr))
            RVG_TRY(ALLOCATED(attr->value.integers = arena_copy(arena, attr->value.integers,
                                                                attr_list_bytes(attr), 1)));
    return RVG_OK;
}

const rvg_attr *op_attr(const struct op *op, const char *name)
{
    for (size_t i = 0; i < op->attr_count; i++)
        if (strcmp(op->attrs[i].name, name) == 0)
            return &op->attrs[i];
    return NULL;
}

int64_t op_int(const struct op *op, const char *name)
{
    const rvg_attr *attr = op_attr(op, name);

    return attr ? attr->value.integer : 0;
}

float op_float(const struct op *op, const char *name)
{
    const rvg_attr *attr = op_attr(op, name);

    return attr ? attr->value.real : 0;
}

const char *op_string(const struct op *op, const char *name)
{
    const rvg_attr *attr = op_attr(op, name);

    return attr ? attr->value.string : "";
}

bool op_string_is(const struct op *op, const char *name, const char *value)
{
    return strcmp(op_string(op, name), value) == 0;
}

int64_t op_list_item(const struct op *op, const char *name, size_t index, int64_t fallback)
{
    const rvg_attr *attr = op_attr(op, name);

    return attr && index < attr->count ? attr->value.integers[index] : fallback;
}

size_t op_floats(const struct op *op, float values[MAX_OP_ATTRS])
{
    size_t count = 0;

    for (size_t i = 0; i < op->attr_count; i++)
        if (op->attrs[i].type == RVG_ATTR_FLOAT)
            values[count++] = op->attrs[i].value.real;
    return count;
}

struct op_label op_label(const struct op *op)
{
    struct op_label label;

    if (*op->name)
        snprintf(label.text, sizeof label.text, "%s '%.120s'", op_kind_name(op), op->name);
    else
        snprintf(label.text, sizeof label.text, "%s #%u", op_kind_name(op), op->id);
    return label;
}
