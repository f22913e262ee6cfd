#include "onnxruntime/ep_context.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>

static rvg_status read_named(struct arena *arena, const OrtNode *node, const char *name,
                             OrtOpAttrType type, char **bytes, size_t *size)
{
    const OrtOpAttr *attribute = NULL;

    if (ORT(Node_GetAttributeByName, node, name, &attribute) != RVG_OK || !attribute)
        return RVG_FAIL(RVG_INVALID, "an EPContext node has no attribute '%s'", name);
    return read_attribute(arena, attribute, type, bytes, size);
}

bool is_our_context_node(const OrtNode *node)
{
    struct arena arena = {0};
    const char *type;
    char *source;
    size_t size;
    bool is_ours =
        ORT(Node_GetOperatorType, node, &type) == RVG_OK && strcmp(type, "EPContext") == 0 &&
        read_named(&arena, node, "source", ORT_OP_ATTR_STRING, &source, &size) == RVG_OK &&
        strcmp(source, PROVIDER_NAME) == 0;

    arena_free(&arena);
    return is_ours;
}

static rvg_status load(struct group *group, const rvg_archive *archive)
{
    const rvg_archive_entry *entry = rvg_archive_query(archive)->entries;
    rvg_context *context = group->provider->context;

    for (size_t i = 0; i < entry->input_count + entry->output_count; i++)
        if ((i < entry->input_count ? entry->inputs[i] : entry->outputs[i - entry->input_count])
                .desc.layout != RVG_LAYOUT_DENSE)
            return RVG_FAIL(RVG_INVALID, "%s: its ports are not dense", group->name);
    if (entry->state_count)
        return RVG_FAIL(RVG_INVALID, "%s: it has state", group->name);
    if (rvg_archive_check(archive, context) != RVG_OK)
        say(group->provider->logger, ORT_LOGGING_LEVEL_WARNING, "%s: compiling it again",
            rvg_last_error());
    return rvg_archive_load(archive, context, 0, &group->loaded);
}

static rvg_status read_embedded(struct group *group, const char *bytes, size_t size)
{
    rvg_archive *archive;
    rvg_data *data;

    if (strncmp(bytes, RVG_ARCHIVE_MAGIC, strlen(RVG_ARCHIVE_MAGIC)) != 0)
        return submodel_from_bytes(bytes, size, &group->stated.submodel);
    RVG_TRY(rvg_data_wrap(NULL, bytes, size, NULL, NULL, &data));
    rvg_status status = rvg_archive_open_data(NULL, data, 0, &archive);

    rvg_data_release(data);
    if (status == RVG_OK)
        status = load(group, archive);
    rvg_archive_close(archive);
    return status;
}

/* A file's name ends with this, so that no export replaces another's file, and so that a file can
 * be checked against the node that names it. */
#define DIGEST_MARK ".digest-"

static const char *ending_for(struct arena *arena, const rvg_archive *archive)
{
    const rvg_data *data = rvg_archive_query(archive)->data;
    rvg_digest digest = rvg_digest_of(rvg_data_bytes(data), rvg_data_size(data));

    return arena_printf(arena, DIGEST_MARK "%016" PRIx64 "%016" PRIx64 ".rvg", digest.high,
                        digest.low);
}

/* The names that release 0.1.0 wrote hold no digest. */
static rvg_status check_content(struct arena *arena, const char *name, const rvg_archive *archive)
{
    const char *ending;

    if (!strstr(name, DIGEST_MARK))
        return RVG_OK;
    RVG_TRY(ALLOCATED(ending = ending_for(arena, archive)));
    if (!strstr(name, ending))
        return RVG_FAIL(RVG_INVALID, "'%s' is not the file that was written with this model", name);
    return RVG_OK;
}

static rvg_status read_beside(struct group *group, const OrtGraph *graph, const char *name)
{
    const char *model, *path;
    rvg_archive *archive;

    ORT_TRY(Graph_GetModelPath, graph, &model);
    model = model && *model ? model : group->provider->context_path;
    if (strchr(name, '/'))
        return RVG_FAIL(RVG_INVALID, "'%s' is not a file in the model's own folder", name);
    if (!*model)
        return RVG_FAIL(RVG_INVALID, "set ep.context_file_path, so that '%s' can be found", name);
    RVG_TRY(
        ALLOCATED(path = arena_printf(&group->arena, "%.*s%s", folder_length(model), model, name)));
    RVG_TRY(rvg_archive_open(NULL, path, 0, &archive));
    rvg_status status = check_content(&group->arena, name, archive);

    if (status == RVG_OK)
        status = load(group, archive);
    rvg_archive_close(archive);
    return status;
}

static rvg_status read_in(struct arena *arena, struct group *group, const OrtGraph *graph,
                          const OrtNode *node)
{
    char *mode, *content;
    size_t size;

    RVG_TRY(read_named(arena, node, "embed_mode", ORT_OP_ATTR_INT, &mode, &size));
    RVG_TRY(read_named(arena, node, "ep_cache_context", ORT_OP_ATTR_STRING, &content, &size));
    return *(int64_t *)mode ? read_embedded(group, content, size)
                            : read_beside(group, graph, content);
}

rvg_status read_context_node(struct group *group, const OrtGraph *graph, const OrtNode *node)
{
    struct arena arena = {0};
    rvg_status status = read_in(&arena, group, graph, node);

    arena_free(&arena);
    return status;
}

static rvg_status list_names(struct arena *arena, const struct binding *bindings, size_t count,
                             const char ***names)
{
    RVG_TRY(NEW(arena, *names, count));
    for (size_t i = 0; i < count; i++)
        (*names)[i] = bindings[i].name;
    return RVG_OK;
}

static rvg_status create_node(struct group *group, const void *content, size_t size,
                              int64_t is_embedded, OrtNode **node)
{
    const struct {
        const char *name;
        const void *data;
        size_t length;
        OrtOpAttrType type;
    } rows[] = {{"ep_cache_context", content, size, ORT_OP_ATTR_STRING},
                {"embed_mode", &is_embedded, 1, ORT_OP_ATTR_INT},
                {"source", PROVIDER_NAME, strlen(PROVIDER_NAME), ORT_OP_ATTR_STRING},
                {"ep_sdk_version", rvg_version(), strlen(rvg_version()), ORT_OP_ATTR_STRING}};
    OrtOpAttr *attributes[COUNT_OF(rows)] = {0};
    const char **inputs, **outputs;
    rvg_status status = RVG_OK;

    if (size > INT_MAX)
        return RVG_FAIL(RVG_UNSUPPORTED, "%s is too large to embed", group->name);
    RVG_TRY(list_names(&group->arena, group->inputs, group->input_count, &inputs));
    RVG_TRY(list_names(&group->arena, group->outputs, group->output_count, &outputs));
    for (size_t i = 0; i < COUNT_OF(rows) && status == RVG_OK; i++)
        status = ORT(CreateOpAttr, rows[i].name, rows[i].data, (int)rows[i].length, rows[i].type,
                     &attributes[i]);
    if (status == RVG_OK)
        status = from_ort(ort->GetModelEditorApi()->CreateNode(
            "EPContext", "com.microsoft", group->name, inputs, group->input_count, outputs,
            group->output_count, attributes, COUNT_OF(rows), node));
    for (size_t i = 0; i < COUNT_OF(rows); i++) /* those that the node took are null now */
        if (attributes[i])
            ort->ReleaseOpAttr(attributes[i]);
    return status;
}

/* Beside the EPContext model, which by default lies beside the original. */
static rvg_status save_archive(struct group *group, const OrtGraph *graph,
                               const rvg_archive *archive, OrtNode **node)
{
    const rvg_data *data = rvg_archive_query(archive)->data;
    const char *model = group->provider->context_path, *ending, *path;

    if (!*model)
        ORT_TRY(Graph_GetModelPath, graph, &model);
    if (group->provider->embeds || !model || !*model)
        return create_node(group, rvg_data_bytes(data), rvg_data_size(data), true, node);
    RVG_TRY(ALLOCATED(ending = ending_for(&group->arena, archive)));
    RVG_TRY(ALLOCATED(path = arena_printf(&group->arena, "%s%s", model, ending)));
    RVG_TRY(rvg_archive_save(archive, path));
    path += folder_length(path);
    return create_node(group, path, strlen(path), false, node);
}

static rvg_status write_archive(struct group *group, const OrtGraph *source, OrtNode **node)
{
    rvg_archive_builder *builder = NULL;
    rvg_archive *archive = NULL;
    rvg_graph *graph;

    RVG_TRY(rvg_model_graph(group->stated.model, NULL, &graph));
    rvg_status status = rvg_archive_builder_create(group->provider->context, &builder);

    if (status == RVG_OK)
        status = rvg_archive_add_graph(builder, graph, NULL, NULL);
    if (status == RVG_OK)
        status = rvg_archive_build(builder, &archive);
    rvg_archive_builder_destroy(builder);
    rvg_graph_destroy(graph);
    if (status == RVG_OK)
        status = save_archive(group, source, archive, node);
    rvg_archive_close(archive);
    return status;
}

rvg_status write_context_node(struct group *group, struct selection selection, OrtNode **node)
{
    struct submodel whole;

    if (group->variants[0] && group->variants[0]->program)
        return write_archive(group, selection.graph, node);
    selection.keeping = EMBED_WEIGHTS;
    rvg_status status = submodel_write(&selection, &whole);

    if (status == RVG_OK)
        status = create_node(group, whole.bytes, whole.size, true, node);
    submodel_release(&whole);
    return status;
}
