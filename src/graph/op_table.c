#include "graph/op_table.h"

#include <math.h>
#include <string.h>
#include <strings.h>

#include "base/spelling.h"
#include "base/util.h"
#include "graph/infer/infer.h"

/* clang-format off */
#define NONE                   {{0}}
#define INT(name, value)       {{#name, RVG_ATTR_INT, 1, {.integer = (value)}}}
#define BOOL(name, value)      {{#name, RVG_ATTR_INT, 1, {.integer = (value)}}, .boolean = true}
#define FLOAT(name, value)     {{#name, RVG_ATTR_FLOAT, 1, {.real = (value)}}}
#define INTS(name)             {{#name, RVG_ATTR_INTS}}
#define FLOATS(name)           {{#name, RVG_ATTR_FLOATS}}
#define REQUIRED_BOOL(name)    {{#name, RVG_ATTR_INT}, .required = true, .boolean = true}
#define REQUIRED(name, type)   {{#name, RVG_ATTR_##type}, .required = true}
#define CHOICE(name, first, ...) {{#name, RVG_ATTR_STRING, 1, {.string = (first)}}, \
                                  .choices = (const char *const[]){first, __VA_ARGS__, NULL}}
#define THIRTEENTH(a, b, c, d, e, f, g, h, i, j, k, l, count, ...) count
#define IN(fewest, ...)        {fewest, THIRTEENTH(__VA_ARGS__, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0), #__VA_ARGS__}
#define OUT(...)               IN(1, __VA_ARGS__)
#define MANY(fewest, ...)      {fewest, ANY_COUNT, #__VA_ARGS__}
#define NO_PORTS               {0, 0, ""}
#define OP(kind, classes, inputs, outputs, infer, ...) \
    {#kind, classes, inputs, outputs, infer, (const struct attr_schema[]){__VA_ARGS__, NONE}},
/* clang-format on */

const struct op_schema op_schemas[OP_KIND_COUNT] = {
#include "graph/ops.def"
};

const struct named_class named_classes[] = {
    {"unary", CLASS_UNARY},
    {"binary", CLASS_BINARY},
    {"elementwise", CLASS_ELEMENTWISE},
    {"view", CLASS_VIEW},
    {"reduction", CLASS_REDUCTION},
    {"backward", CLASS_BACKWARD},
    {0},
};

static const char *const type_names[] = {
    [RVG_ATTR_INT] = "an integer",           [RVG_ATTR_FLOAT] = "a number",
    [RVG_ATTR_STRING] = "a string",          [RVG_ATTR_INTS] = "a list of integers",
    [RVG_ATTR_FLOATS] = "a list of numbers",
};

enum op_kind op_kind_of(const char *name)
{
    enum op_kind kind = 0;

    while (kind < OP_KIND_COUNT &&
           (op_schemas[kind].name[0] != name[0] || strcmp(op_schemas[kind].name, name) != 0))
        kind++;
    return kind;
}

/* ONNX's names that spelling alone would take for another op. */
static const struct {
    const char *name;
    enum op_kind kind;
} synonyms[] = {
    {"AveragePool", OP_AvgPool},
    {"BatchNormalization", OP_BatchNormInference},
    {"Clip", OP_Clamp},
    {"Expand", OP_Broadcast},
    {"Flatten", OP_StaticReshape},
    {"Gemm", OP_MatMul},
    {"GlobalAveragePool", OP_ReduceMean},
    {"LayerNormalization", OP_LayerNorm},
    {"Resize", OP_Interpolate},
    {"Split", OP_Slice},
    {"Squeeze", OP_StaticReshape},
    {"Swish", OP_SiLU},
    {"Transpose", OP_StaticTranspose},
    {"Unsqueeze", OP_StaticReshape},
    {"Where", OP_Select},
};

void offer_op_kinds(struct spelling *spelling)
{
    for (size_t i = 0; i < COUNT_OF(synonyms); i++)
        if (strcasecmp(synonyms[i].name, spelling->word) == 0)
            spelling->nearest = op_schemas[synonyms[i].kind].name;
    for (size_t i = 0; i < OP_KIND_COUNT; i++)
        spelling_offer(spelling, op_schemas[i].name);
}

rvg_status op_kind_named(const char *name, enum op_kind *kind)
{
    struct spelling spelling = {name};

    if ((*kind = op_kind_of(name)) < OP_KIND_COUNT)
        return RVG_OK;
    offer_op_kinds(&spelling);
    return spelling_fail(&spelling, "op");
}

size_t schema_attr_count(const struct op_schema *schema)
{
    size_t count = 0;

    while (schema->attrs[count].fallback.name)
        count++;
    return count;
}

const struct attr_schema *schema_attr(const struct op_schema *schema, const char *name)
{
    for (const struct attr_schema *attr = schema->attrs; attr->fallback.name; attr++)
        if (strcmp(attr->fallback.name, name) == 0)
            return attr;
    return NULL;
}

rvg_status schema_attr_named(const struct op_schema *schema, const char *name,
                             const struct attr_schema **attr)
{
    struct spelling spelling = {name};

    *attr = schema_attr(schema, name);
    if (*attr)
        return RVG_OK;
    for (const struct attr_schema *known = schema->attrs; known->fallback.name; known++)
        spelling_offer(&spelling, known->fallback.name);
    return spelling_fail(&spelling, "attribute");
}

static bool is_list(const rvg_attr *attr)
{
    return attr->type == RVG_ATTR_INTS || attr->type == RVG_ATTR_FLOATS;
}

static rvg_status check_choice(const struct attr_schema *schema, rvg_attr *attr)
{
    struct spelling spelling = {attr->value.string ? attr->value.string : ""};

    for (const char *const *choice = schema->choices; *choice; choice++)
        if (strcasecmp(*choice, spelling.word) == 0) {
            attr->value.string = *choice;
            return RVG_OK;
        }
    for (const char *const *choice = schema->choices; *choice; choice++)
        spelling_offer(&spelling, *choice);
    return spelling_fail(&spelling, attr->name);
}

rvg_status attr_check(const struct attr_schema *schema, const rvg_attr *given, rvg_attr *checked)
{
    rvg_attr attr = *given;

    attr.name = schema->fallback.name;
    if (attr.type == RVG_ATTR_INT && schema->fallback.type == RVG_ATTR_FLOAT)
        attr = RVG_FLOAT(attr.name, (float)given->value.integer);
    if (attr.type != schema->fallback.type)
        return RVG_FAIL(RVG_INVALID, "'%s' must be %s", attr.name,
                        type_names[schema->fallback.type]);
    if (!is_list(&attr))
        attr.count = 1;
    else if (attr.count > UINT32_MAX || (attr.count && !attr.value.integers))
        return RVG_FAIL(RVG_INVALID, "the list '%s' is null or too long", attr.name);
    if (schema->boolean && (uint64_t)attr.value.integer > 1)
        return RVG_FAIL(RVG_INVALID, "'%s' must be true or false", attr.name);
    if (attr.type == RVG_ATTR_FLOAT && isnan(attr.value.real))
        return RVG_FAIL(RVG_INVALID, "'%s' is not a number", attr.name);
    if (attr.type == RVG_ATTR_STRING)
        RVG_TRY(check_choice(schema, &attr));
    *checked = attr;
    return RVG_OK;
}

rvg_status attrs_resolve(const struct op_schema *schema, const rvg_attr *given, size_t count,
                         rvg_attr attrs[MAX_OP_ATTRS])
{
    bool is_given[MAX_OP_ATTRS] = {false};

    for (size_t i = 0; i < count; i++) {
        const char *name = given[i].name ? given[i].name : "";
        const struct attr_schema *attr;

        RVG_TRY(schema_attr_named(schema, name, &attr));
        size_t slot = attr - schema->attrs;

        if (is_given[slot])
            return RVG_FAIL(RVG_INVALID, "'%s' is given twice", name);
        is_given[slot] = true;
        RVG_TRY(attr_check(attr, &given[i], &attrs[slot]));
    }
    for (size_t slot = 0; schema->attrs[slot].fallback.name; slot++) {
        if (is_given[slot])
            continue;
        attrs[slot] = schema->attrs[slot].fallback;
        if (schema->attrs[slot].required)
            return RVG_FAIL(RVG_INVALID, "the attribute '%s' is missing", attrs[slot].name);
    }
    return RVG_OK;
}

size_t attr_list_bytes(const rvg_attr *attr)
{
    if (!is_list(attr))
        return 0;
    return attr->count * (attr->type == RVG_ATTR_INTS ? sizeof(int64_t) : sizeof(float));
}

bool attr_equal(const rvg_attr *a, const rvg_attr *b)
{
    if (a->type != b->type || a->count != b->count)
        return false;
    switch (a->type) {
    case RVG_ATTR_INT: return a->value.integer == b->value.integer;
    case RVG_ATTR_FLOAT: return a->value.real == b->value.real;
    case RVG_ATTR_STRING: return strcmp(a->value.string, b->value.string) == 0;
    default: return !a->count || !memcmp(a->value.integers, b->value.integers, attr_list_bytes(a));
    }
}
