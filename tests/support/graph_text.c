#include "support/graph_text.h"

#include <stdio.h>
#include <stdlib.h>

#include "backend_dnnl/runtime/context.h"
#include "base/dtype.h"

enum { MAX_WORDS = 24 };

struct statement {
    char *words[MAX_WORDS];
    size_t count;
    rvg_attr attrs[MAX_WORDS];
    int64_t integers[MAX_WORDS][RVG_MAX_RANK + 2];
    float reals[MAX_WORDS][RVG_MAX_RANK + 2];
};

rvg_id tensor_named(const rvg_graph *graph, const char *name)
{
    for (rvg_id id = 0; rvg_graph_tensor_name(graph, id); id++)
        if (strcmp(rvg_graph_tensor_name(graph, id), name) == 0)
            return id;
    return RVG_NO_ID;
}

/* Such as 3, past, or past+length+-1. */
static int64_t read_dim(const rvg_graph *graph, char *word)
{
    rvg_dims *dims = rvg_graph_dims(graph);
    int64_t sum = 0;

    for (char *term; (term = strsep(&word, "+"));) {
        int64_t dim = strtoll(term, NULL, 10);

        for (size_t i = 0; i < rvg_dims_count(dims); i++)
            if (strcmp(rvg_dims_get(dims, i)->name, term) == 0)
                dim = rvg_dims_get(dims, i)->dim;
        for (size_t i = 0; rvg_dims_get_computed(dims, i); i++)
            if (strcmp(rvg_dims_get_computed(dims, i)->name, term) == 0)
                dim = rvg_dims_get_computed(dims, i)->dim;
        ASSERT_OK(rvg_dims_derive(dims, RVG_DIM_ADD, sum, dim, &sum));
    }
    return sum;
}

static rvg_tensor_desc read_desc(const rvg_graph *graph, char *word)
{
    char *dims = word, *type = strsep(&dims, "[");
    rvg_tensor_desc desc = {dtype_named(type), dims ? 0 : RVG_UNKNOWN};

    ASSERT(desc.dtype != RVG_DTYPE_UNKNOWN, "'%s' is neither a tensor nor a type", type);
    for (char *dim; (dim = strsep(&dims, ",]")) && *dim;)
        desc.dims[desc.rank++] = *dim == '?' ? RVG_UNKNOWN : read_dim(graph, dim);
    return desc;
}

static rvg_attr read_attr(const rvg_graph *graph, char *word, int64_t *integers, float *reals)
{
    char *value = word, *name = strsep(&value, "=");
    bool is_real = strchr(value, '.'), is_list = *value == '[';
    size_t count = 0;

    if (!strchr("[-0123456789", *value))
        return RVG_STRING(name, value);
    value += is_list;
    for (char *item; (item = strsep(&value, ",]")) && *item; count++) {
        reals[count] = strtof(item, NULL);
        integers[count] = read_dim(graph, item);
    }
    if (!is_list)
        return is_real ? RVG_FLOAT(name, *reals) : RVG_INT(name, *integers);
    return is_real ? (rvg_attr){name, RVG_ATTR_FLOATS, count, {.reals = reals}}
                   : RVG_INT_ARRAY(name, integers, count);
}

static rvg_status add_literal(rvg_graph *graph, const char *name, float value)
{
    rvg_data *data;
    rvg_id id;

    RVG_TRY(rvg_data_create(NULL, &value, sizeof value, &data));
    rvg_status status = rvg_graph_add_constant(graph, name, &(rvg_tensor_desc){RVG_F32}, data, &id);

    rvg_data_release(data);
    return status;
}

static rvg_status add_op(rvg_graph *graph, struct statement *s, size_t output_count)
{
    rvg_tensor_desc descs[MAX_WORDS];
    rvg_id inputs[MAX_WORDS];
    rvg_op_desc op = {
        s->words[output_count + 1],   s->words[0], inputs, 0, s->attrs, 0, output_count, descs,
        (const char *const *)s->words};

    for (size_t i = 0; i < output_count; i++)
        descs[i] = (rvg_tensor_desc){.rank = RVG_UNKNOWN};
    for (size_t i = output_count + 2; i < s->count; i++)
        if (strchr(s->words[i], '='))
            s->attrs[op.attr_count++] = read_attr(graph, s->words[i], s->integers[i], s->reals[i]);
        else if (tensor_named(graph, s->words[i]) != RVG_NO_ID)
            inputs[op.input_count++] = tensor_named(graph, s->words[i]);
        else
            descs[0] = read_desc(graph, s->words[i]);
    return rvg_graph_add_op(graph, &op, NULL);
}

static rvg_status add_statement(rvg_graph *graph, struct statement *s)
{
    size_t names = 0;
    rvg_id id;

    if (s->count == 4 && strcmp(s->words[0], "dim") == 0)
        return rvg_dims_add(rvg_graph_dims(graph), s->words[1], read_dim(graph, s->words[2]),
                            read_dim(graph, s->words[3]), &(int64_t){0});
    if (s->count == 5 && strcmp(s->words[0], "dim") == 0)
        return rvg_graph_add_dim(graph, s->words[1], tensor_named(graph, s->words[4]),
                                 read_dim(graph, s->words[2]), read_dim(graph, s->words[3]),
                                 &(int64_t){0});
    if (s->count == 3 && strcmp(s->words[0], "state") == 0)
        return rvg_graph_add_state(graph, read_dim(graph, s->words[1]),
                                   tensor_named(graph, s->words[2]));
    while (names < s->count && !strchr(":=", *s->words[names]))
        names++;
    if (names + 1 >= s->count) {
        for (size_t i = 1; i < s->count; i++)
            RVG_TRY(rvg_graph_add_output(graph, s->words[i], tensor_named(graph, s->words[i])));
        return RVG_OK;
    }
    char *first = s->words[names + 1];

    if (*s->words[names] == '=')
        return strchr("-0123456789", *first) ? add_literal(graph, s->words[0], strtof(first, NULL))
                                             : add_op(graph, s, names);
    rvg_tensor_desc desc = read_desc(graph, first);

    for (size_t i = 0; i < names; i++)
        RVG_TRY(rvg_graph_add_input(graph, s->words[i], &desc, &id));
    return RVG_OK;
}

rvg_status graph_add_text(rvg_graph *graph, const char *text)
{
    char *copy = strdup(text), *rest = copy;
    rvg_status status = RVG_OK;

    for (char *line; status == RVG_OK && (line = strsep(&rest, ";"));) {
        struct statement s = {{0}};

        for (char *word; (word = strsep(&line, " "));)
            if (*word)
                s.words[s.count++] = word;
        status = add_statement(graph, &s);
    }
    free(copy);
    return status;
}

rvg_graph *graph_from_text(const char *text)
{
    rvg_graph *graph;

    ASSERT_OK(rvg_graph_create(NULL, &graph));
    ASSERT_OK(graph_add_text(graph, text));
    return graph;
}

rvg_context *context_with_rules(const char *rules)
{
    return context_with_threads(rules, 1);
}

rvg_context *context_with_threads(const char *rules, int threads)
{
    const rvg_rule_info *shipped;
    rvg_context *context;
    size_t count;

    ASSERT_OK(rvg_context_create(&(rvg_context_options){.threads = threads}, &context));
    context->workers.wake_cycles = 0;
    if (!rules)
        return context;
    ASSERT_OK(rvg_context_rules(context, &shipped, &count));
    for (size_t i = 0; i < count; i++)
        ASSERT_OK(rvg_context_enable_rule(context, shipped[i].name,
                                          strcmp(shipped[i].kind, "pass") == 0));
    ASSERT_OK(rvg_context_add_pattern_text(context, "test.yaml", rules, strlen(rules)));
    return context;
}

rvg_partitions *partition_text(rvg_context *context, const char *text)
{
    rvg_graph *graph = graph_from_text(text);
    rvg_partitions *partitions;

    ASSERT_OK(rvg_graph_partition(context, graph, &partitions));
    rvg_graph_destroy(graph);
    return partitions;
}

const char *summarise_partitions(const rvg_partitions *partitions)
{
    static char text[4096];
    FILE *out = fmemopen(text, sizeof text, "w");

    for (size_t i = 0; i < rvg_partitions_count(partitions); i++) {
        const rvg_partition_info *info = rvg_partitions_get(partitions, i);

        fprintf(out, "%s%s(", i ? " " : "", info->supported ? info->pattern : "unsupported");
        for (size_t op = 0; op < info->ops.count; op++)
            fprintf(out, "%s%s", op ? " " : "",
                    rvg_graph_op_name(rvg_partitions_graph(partitions), info->ops.items[op]));
        fputc(')', out);
    }
    fclose(out);
    return text;
}
