#include "import/onnx/node.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

bool onnx_check(struct node *node, rvg_status status)
{
    if (node->status == RVG_OK)
        node->status = status;
    return node->status == RVG_OK;
}

bool onnx_require(struct node *node, bool condition, const char *format, ...)
{
    char text[512];
    va_list arguments;

    if (condition || node->status != RVG_OK)
        return node->status == RVG_OK;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    return onnx_check(node, RVG_FAIL(RVG_INVALID, "%s", text));
}

bool onnx_supports(struct node *node, bool condition, const char *what)
{
    if (!condition && node->status == RVG_OK)
        node->status = RVG_FAIL(RVG_UNSUPPORTED, "%s is not supported", what);
    return node->status == RVG_OK;
}

static bool needs_shape(struct node *node, bool is_met, const char *what, const struct value *value)
{
    if (!is_met && node->status == RVG_OK)
        node->status =
            RVG_FAIL(RVG_UNSUPPORTED, "it needs %s shape of '%s', which is %s", what, value->name,
                     rvg_dims_format_desc(node->import->relations->dims, &value->desc).text);
    return node->status == RVG_OK;
}

bool onnx_has_dims(struct node *node, const struct value *value)
{
    return needs_shape(node, onnx_knows_dims(value), "the whole", value);
}

bool onnx_has_shape(struct node *node, const struct value *value)
{
    return onnx_has_dims(node, value) &&
           needs_shape(node, rvg_desc_elements(&value->desc) != RVG_UNKNOWN, "a fixed", value);
}

void *onnx_allocate(struct node *node, size_t count, size_t size)
{
    void *memory =
        node->status == RVG_OK ? arena_allocate(&node->import->arena, count, size) : NULL;

    onnx_check(node, memory ? RVG_OK : RVG_OUT_OF_MEMORY);
    return memory;
}

void onnx_accept_open(struct node *node)
{
    node->accepts_open = true;
}

rvg_status onnx_check_tensor(const struct value *value)
{
    if (value->emulated)
        return RVG_FAIL(RVG_UNSUPPORTED,
                        "'%s': data type %s is supported only in constants and shape arithmetic",
                        value->name, onnx_type_name(value->emulated));
    if (value->sequence || value->is_absent)
        return RVG_FAIL(RVG_UNSUPPORTED, "'%s' is %s, where only a tensor is supported",
                        value->name, value->sequence ? "a sequence" : "an empty optional");
    return RVG_OK;
}

struct value *onnx_operand(struct node *node, size_t index)
{
    struct value *value = index < node->input_count ? node->inputs[index] : NULL;

    onnx_require(node, value, "input %zu is missing", index);
    return value ? value : &node->nothing;
}

struct value *onnx_optional(struct node *node, size_t index)
{
    struct value *value = index < node->input_count ? node->inputs[index] : NULL;

    if (value && node->status == RVG_OK && !(value->emulated && node->accepts_emulated))
        node->status = onnx_check_tensor(value);
    if (value && (value->sequence || value->is_absent))
        return &node->nothing;
    if (!value || node->accepts_open || !onnx_has_open_dims(value))
        return value;
    needs_shape(node, false, "a fixed", value);
    return &node->nothing;
}

struct value *onnx_input(struct node *node, size_t index)
{
    struct value *value = onnx_optional(node, index);

    onnx_require(node, value, "input %zu is missing", index);
    return value ? value : &node->nothing;
}

bool onnx_wants(const struct node *node, size_t output)
{
    return output < node->output_count && node->source->outputs[output] &&
           node->source->outputs[output]->used;
}

static void set_output(struct node *node, struct value *value)
{
    if (node->delegation && node->outputs_given == 0)
        node->result = value;
    else if (onnx_wants(node, node->outputs_given))
        node->import->values[node->source->outputs[node->outputs_given]->index] = value;
    node->outputs_given++;
}

void onnx_give(struct node *node, struct value *value)
{
    set_output(node, onnx_wants(node, node->outputs_given) ? onnx_rounded(node, value) : NULL);
}

void onnx_give_as(struct node *node, struct value *value, rvg_dtype dtype)
{
    set_output(node, onnx_wants(node, node->outputs_given) ? onnx_cast(node, value, dtype) : NULL);
}

struct value *onnx_delegate(struct node *node, struct delegation to)
{
    struct scheduled_node source = *node->source;
    struct value **inputs = onnx_allocate(node, to.input_count, sizeof *inputs);
    struct node inner = *node;

    if (!inputs)
        return &node->nothing;
    source.row = onnx_operator_named(to.name);
    inner.source = &source;
    inner.kind = source.row->kind;
    inner.opset = to.opset ? to.opset : node->opset;
    inner.inputs = memcpy(inputs, to.inputs, to.input_count * sizeof *inputs);
    inner.input_count = to.input_count;
    inner.delegation = &to;
    source.row->map(&inner);
    node->attributes_read = inner.attributes_read;
    return onnx_check(node, inner.status) && inner.result ? inner.result : &node->nothing;
}

static bool is_named(const struct node *node, const char *given, const char *name)
{
    const char *prefix = node->delegation ? node->delegation->attribute_prefix : NULL;
    size_t length = prefix ? strlen(prefix) : 0;

    return given && (!prefix || !strncmp(given, prefix, length)) && !strcmp(given + length, name);
}

const Onnx__AttributeProto *onnx_attribute(struct node *node, const char *name)
{
    const Onnx__NodeProto *proto = node->source->proto;

    for (size_t i = 0; i < proto->n_attribute; i++)
        if (is_named(node, proto->attribute[i]->name, name)) {
            node->attributes_read |= UINT64_C(1) << i;
            return proto->attribute[i];
        }
    return NULL;
}

static const Onnx__AttributeProto *typed(struct node *node, const char *name,
                                         Onnx__AttributeProto__AttributeType type)
{
    const Onnx__AttributeProto *attribute = onnx_attribute(node, name);
    bool fits = !attribute || attribute->type == type;

    return onnx_require(node, fits, "attribute '%s' has the wrong type", name) ? attribute : NULL;
}

/* A number of the file must not pass for an open dim. One that would is far past any size, and so
 * means the same as the largest. */
static int64_t plain(int64_t number)
{
    return rvg_dim_is_open(number) ? INT64_MAX : number;
}

int64_t onnx_int(struct node *node, const char *name, int64_t fallback)
{
    const Onnx__AttributeProto *found =
        typed(node, name, ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__INT);

    return found ? plain(found->i) : fallback;
}

float onnx_float(struct node *node, const char *name, float fallback)
{
    const Onnx__AttributeProto *found =
        typed(node, name, ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__FLOAT);

    return found ? found->f : fallback;
}

struct ints onnx_ints(struct node *node, const char *name)
{
    const Onnx__AttributeProto *found =
        typed(node, name, ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__INTS);
    int64_t *items = found ? onnx_allocate(node, found->n_ints, sizeof *items) : NULL;

    for (size_t i = 0; items && i < found->n_ints; i++)
        items[i] = plain(found->ints[i]);
    return items ? (struct ints){items, found->n_ints, true} : (struct ints){0};
}

const char *onnx_text(struct node *node, const char *name)
{
    const Onnx__AttributeProto *found =
        typed(node, name, ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__STRING);
    char *text = found && found->s.len ? onnx_allocate(node, found->s.len + 1, 1) : NULL;

    if (!text)
        return "";
    text[found->s.len] = '\0';
    return memcpy(text, found->s.data, found->s.len);
}

int onnx_choice(struct node *node, const char *name, const char *const *choices)
{
    const char *text = onnx_text(node, name);

    for (int i = 0; choices[i]; i++)
        if (!strcmp(choices[i], text))
            return i;
    onnx_require(node, !*text, "attribute '%s' cannot be '%s'", name, text);
    return 0;
}

bool onnx_is_constant(struct node *node, const struct value *value)
{
    if (!value->data && node->status == RVG_OK)
        node->status = RVG_FAIL(
            RVG_UNSUPPORTED, "'%s' must be a constant, or follow from the inputs' %sshapes alone",
            value->name, rvg_dims_count(node->import->relations->dims) ? "fixed " : "");
    return node->status == RVG_OK;
}

struct ints onnx_elements(struct node *node, const struct value *value)
{
    if (!value || !onnx_is_constant(node, value))
        return (struct ints){0};

    int64_t count = rvg_desc_elements(&value->desc);

    onnx_require(node, onnx_is_integral(value->desc.dtype), "'%s' must hold integers, but is %s",
                 value->name, rvg_desc_format(&value->desc).text);

    int64_t *items = onnx_allocate(node, count, sizeof *items);

    for (int64_t i = 0; items && i < count; i++)
        items[i] = plain(onnx_load(value, i).integer);
    return (struct ints){items, items ? count : 0, items};
}

struct ints onnx_sizes(struct node *node, const struct value *value)
{
    onnx_make_sizes(node, value, RVG_UNKNOWN);
    if (value && value->sizes && node->status == RVG_OK)
        return (struct ints){value->sizes, rvg_desc_elements(&value->desc), true};
    return onnx_elements(node, value);
}

struct ints onnx_size_list(struct node *node, const char *attribute, size_t input)
{
    struct ints list = onnx_ints(node, attribute);

    return list.given ? list : onnx_sizes(node, onnx_optional(node, input));
}

struct ints onnx_list(struct node *node, const char *attribute, size_t input)
{
    struct ints list = onnx_ints(node, attribute);

    return list.given ? list : onnx_elements(node, onnx_optional(node, input));
}

struct floats onnx_float_list(struct node *node, const char *attribute, const struct value *input)
{
    const Onnx__AttributeProto *found =
        typed(node, attribute, ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__FLOATS);

    if (found)
        return (struct floats){found->floats, found->n_floats};
    if (!input || !onnx_is_constant(node, input) ||
        !onnx_require(node, input->desc.dtype == RVG_F32, "'%s' must hold floats", input->name))
        return (struct floats){0};
    return (struct floats){rvg_data_bytes(input->data), rvg_desc_elements(&input->desc)};
}

int onnx_axis(struct node *node, int64_t axis, int rank)
{
    if (!onnx_require(node, axis >= -rank && axis < rank, "rank %d has no axis %" PRId64, rank,
                      axis))
        return 0;
    return (int)(axis < 0 ? axis + rank : axis);
}

unsigned onnx_axis_set(struct node *node, struct ints axes, int rank)
{
    unsigned set = 0;

    for (size_t i = 0; i < axes.count; i++) {
        unsigned member = 1U << onnx_axis(node, axes.items[i], rank);

        onnx_require(node, !(set & member), "axis %" PRId64 " is named twice", axes.items[i]);
        set |= member;
    }
    return set;
}

/* What a mapping passes over might change the result. */
static rvg_status check_nothing_is_left(const struct node *node)
{
    const struct scheduled_node *source = node->source;

    for (size_t i = 0; i < source->proto->n_attribute; i++)
        if (!(node->attributes_read >> i & 1)) {
            const char *name = source->proto->attribute[i]->name;

            return RVG_FAIL(RVG_UNSUPPORTED, "attribute '%s' is not supported", name ? name : "");
        }
    for (size_t i = 0; i < node->output_count; i++)
        if (onnx_wants(node, i) && !node->import->values[source->outputs[i]->index])
            return RVG_FAIL(RVG_UNSUPPORTED, "output %zu, '%s', is not supported", i,
                            source->outputs[i]->name);
    return RVG_OK;
}

static void find_inputs(struct node *node)
{
    node->inputs = onnx_allocate(node, node->input_count, sizeof *node->inputs);
    for (size_t i = 0; node->inputs && i < node->input_count; i++)
        if (node->source->inputs[i])
            node->inputs[i] = node->import->values[node->source->inputs[i]->index];
}

static rvg_status import_node(struct import *import, const struct scheduled_node *source)
{
    const struct onnx_operator *row = source->row;
    struct node node = {.import = import,
                        .source = source,
                        .kind = row->kind,
                        .opset = source->opset,
                        .input_count = source->input_count,
                        .output_count = source->proto->n_output,
                        .decides_shapes = onnx_decides_shapes(source),
                        .nothing = {"", {RVG_F32}, NULL, RVG_NO_ID}};

    if (!row->map)
        return RVG_OK;
    if (node.input_count > row->max_inputs)
        return RVG_FAIL(RVG_INVALID, "it has %zu inputs, but takes at most %zu", node.input_count,
                        row->max_inputs);
    if (source->proto->n_attribute > MAX_ATTRIBUTES)
        return RVG_FAIL(RVG_INVALID, "it has more attributes than any operator takes");
    find_inputs(&node);
    RVG_TRY(node.status);
    onnx_upgrade(&node);
    onnx_emulate (&node)(&node);
    RVG_TRY(node.status);
    return check_nothing_is_left(&node);
}

rvg_status onnx_import_nodes(struct import *import, const struct scheduled_graph *graph)
{
    import->node_count += graph->nodes.count + 1;
    FOR_EACH (struct scheduled_node *const, node, graph->nodes)
        RVG_TRY_AT(import_node(import, *node), "%s node '%s'", (*node)->proto->op_type,
                   (*node)->name);
    return RVG_OK;
}
