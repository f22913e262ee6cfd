/* docs/ops.md holds the op table, and the examples of docs/patterns.md do what it says. */
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "backend_dnnl/support/check.h"
#include "base/util.h"
#include "import/model.h"
#include "support/docs.h"
#include "support/graph_text.h"

/* As in "x, weights, [bias]". */
static void write_ports(FILE *out, const struct port_schema *ports)
{
    const char *name = ports->names;

    for (size_t i = 0; *name; i++) {
        int length = (int)strcspn(name, ",");
        bool is_optional = i >= ports->fewest && ports->most != ANY_COUNT;

        fprintf(out, is_optional ? "%s[%.*s]" : "%s%.*s", i ? ", " : "", length, name);
        name += length + strspn(name + length, ", ");
    }
    fputs(ports->most == ANY_COUNT ? "... | " : " | ", out);
}

/* As in "=NXC (or NCX)". */
static void write_choices(FILE *out, const char *const *choices)
{
    fprintf(out, "=%s (or %s", choices[0], choices[1]);
    for (size_t i = 2; choices[i]; i++)
        fprintf(out, "/%s", choices[i]);
    fputc(')', out);
}

static void write_attrs(FILE *out, const struct op_schema *schema)
{
    for (const struct attr_schema *attr = schema->attrs; attr->fallback.name; attr++) {
        const rvg_attr *fallback = &attr->fallback;

        fprintf(out, "%s%s", attr == schema->attrs ? "" : ", ", fallback->name);
        if (attr->required)
            continue;
        if (attr->choices)
            write_choices(out, attr->choices);
        else if (attr->boolean)
            fputs(fallback->value.integer ? "=true" : "=false", out);
        else if (fallback->type == RVG_ATTR_INT || fallback->type == RVG_ATTR_FLOAT)
            fprintf(out, "=%g",
                    fallback->type == RVG_ATTR_INT ? (double)fallback->value.integer
                                                   : fallback->value.real);
        else
            fputs("=[]", out);
    }
    fputs(" | ", out);
}

static bool takes(enum op_kind kind, rvg_dtype dtype)
{
    const struct op_schema *schema = op_schema(kind);
    struct tensor tensor = {.desc = {dtype, RVG_UNKNOWN}},
                  *tensors[] = {&tensor, &tensor, &tensor, &tensor, &tensor};
    rvg_attr attrs[MAX_OP_ATTRS];
    struct op op = {.kind = kind,
                    "",
                    tensors,
                    tensors,
                    max_of(schema->inputs.fewest, 1),
                    1,
                    attrs,
                    schema_attr_count(schema)};

    for (size_t i = 0; i < op.attr_count; i++)
        attrs[i] = schema->attrs[i].fallback;
    return check_lowerable(&(struct target){0}, &op) == RVG_OK;
}

static void write_types(FILE *out, enum op_kind kind)
{
    const unsigned floats = (2U << RVG_F8_E4M3) - (1U << RVG_F32),
                   integers = (2U << RVG_U4) - (1U << RVG_S32);
    const char *name = op_schema(kind)->name;
    unsigned types = 0;

    for (rvg_dtype dtype = RVG_F32; dtype < RVG_DTYPE_COUNT; dtype++)
        types |= (unsigned)takes(kind, dtype) << dtype;
    if (strstr(name, "uantize")) /* these two kinds of op mix types by nature */
        types &= floats | integers;
    if (strncmp(name, "Integer", strlen("Integer")) == 0)
        types = 1U << RVG_S8 | 1U << RVG_U8;
    for (rvg_dtype dtype = RVG_F32; dtype < RVG_DTYPE_COUNT; dtype++) {
        unsigned family = floats >> dtype & 1 ? floats : integers;

        if ((types & family) == family && family >> dtype & 1) {
            fputs(family == floats ? "floats " : "integers ", out);
            types &= ~family;
        }
        if (types >> dtype & 1)
            fprintf(out, "%s ", rvg_dtype_name(dtype));
    }
    fputs("| ", out);
}

static void write_row(FILE *out, enum op_kind kind)
{
    const struct op_schema *schema = op_schema(kind);
    const char *name, *onnx_kind;

    fprintf(out, "| %s | %s | ", schema->name,
            schema->classes & CLASS_BACKWARD ? "backward" : "forward");
    write_ports(out, &schema->inputs);
    write_ports(out, &schema->outputs);
    write_attrs(out, schema);
    write_types(out, kind);
    for (const struct named_class *named = named_classes; named->name; named++)
        if (schema->classes & named->member & ~CLASS_BACKWARD)
            fprintf(out, "%s ", named->name);
    fputs("| ", out);
    for (size_t i = 0; (name = onnx_operator_name(i, &onnx_kind)); i++)
        if (strcasecmp(onnx_kind ? onnx_kind : name, schema->name) == 0 && kind != OP_Dropout)
            fprintf(out, "%s ", name);
    fputs("|\n", out);
}

static void write_rows(FILE *out)
{
    for (enum op_kind kind = 0; kind < OP_KIND_COUNT; kind++)
        write_row(out, kind);
}

TEST(the_page_of_ops_is_current)
{
    check_generated_table(SOURCE_DIR "/docs/ops.md", write_rows);
}

/* An example that is refused ends with its message, as a comment. */
TEST(the_examples_of_patterns_load_or_are_refused_as_shown)
{
    static const char start[] = "```yaml\n", message_start[] = "# mine.yaml";
    char *text = read_doc(SOURCE_DIR "/docs/patterns.md");
    rvg_context *context = context_with_rules(NULL);
    int examples = 0;

    for (char *end; (text = strstr(text, start)); text = end + 1, examples++) {
        text += strlen(start);
        *(end = strstr(text, "\n```")) = '\0';
        const char *message = strstr(text, message_start);
        rvg_status status = rvg_context_add_pattern_text(context, "mine.yaml", text, strlen(text));

        if (message)
            ASSERT_FAILS(status, RVG_INVALID, message + strlen("# "));
        else
            ASSERT_OK(status);
    }
    ck_assert_int_eq(examples, 9);
    rvg_partitions *partitions =
        partition_text(context, "x : f32[4,4]; k = 0.1; m = MatMul x x; s = Multiply m k; r = "
                                "Maximum s m; n = LayerNorm r");

    ck_assert_str_eq(summarise_partitions(partitions), "normalized_product(m s r n)");
    ck_assert_str_eq(rvg_graph_op_kind(rvg_partitions_graph(partitions), 5), "LeakyReLU");
    rvg_partitions_destroy(partitions);
    rvg_context_release(context);
}
