/* Tensors whose bytes lie outside the model's own file. */
#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "import/onnx/model.h"

static const char *external_entry(const Onnx__TensorProto *tensor, const char *key)
{
    for (size_t i = 0; i < tensor->n_external_data; i++)
        if (tensor->external_data[i]->key && !strcmp(tensor->external_data[i]->key, key))
            return tensor->external_data[i]->value;
    return NULL;
}

/* Leaves `number` as it is if the entry is missing. */
static rvg_status external_number(const Onnx__TensorProto *tensor, const char *key, size_t *number)
{
    const char *text = external_entry(tensor, key);

    if (!text)
        return RVG_OK;
    if (!*text || text[strspn(text, "0123456789")])
        return RVG_FAIL(RVG_INVALID, "the %s '%s' is not a number of bytes", key, text);
    *number = strtoull(text, NULL, 10);
    return RVG_OK;
}

static bool lies_in(const char *path, const char *folder)
{
    size_t length = strcmp(folder, "/") ? strlen(folder) : 0;

    return !strncmp(path, folder, length) && path[length] == '/';
}

/* Where the model is itself a link, as in a download cache, the folder of its target is its own
 * folder too. */
static rvg_status resolve(const char *model_path, const char *location, char resolved[PATH_MAX])
{
    char path[PATH_MAX], folder[PATH_MAX], target[PATH_MAX];

    snprintf(path, sizeof path, "%s", model_path);
    if (!realpath(dirname(path), folder) || !realpath(model_path, target))
        return RVG_FAIL(RVG_SYSTEM_ERROR, "%s", strerror(errno));
    if (location[0] == '/')
        return RVG_FAIL(RVG_INVALID, "an absolute path may lead outside the model's folder");
    if (snprintf(path, sizeof path, "%s/%s", folder, location) >= PATH_MAX)
        return RVG_FAIL(RVG_INVALID, "the path is too long");
    if (!realpath(path, resolved))
        return RVG_FAIL(RVG_SYSTEM_ERROR, "%s", strerror(errno));
    if (!lies_in(resolved, folder) && !lies_in(resolved, dirname(target)))
        return RVG_FAIL(RVG_INVALID, "the path leads outside the model's folder");
    return RVG_OK;
}

/* Each of these counts locations, and stores them if `files` has room. */
static void list_tensor(const Onnx__TensorProto *tensor, struct data_files *files)
{
    const char *location = tensor ? external_entry(tensor, "location") : NULL;

    if (location && files->items)
        files->items[files->count].location = location;
    files->count += location != NULL;
}

static void list_graph(const Onnx__GraphProto *graph, struct data_files *files);

static void list_nodes(Onnx__NodeProto *const *nodes, size_t count, struct data_files *files)
{
    for (size_t i = 0; i < count; i++)
        for (size_t j = 0; j < nodes[i]->n_attribute; j++) {
            list_tensor(nodes[i]->attribute[j]->t, files);
            if (nodes[i]->attribute[j]->g)
                list_graph(nodes[i]->attribute[j]->g, files);
        }
}

static void list_graph(const Onnx__GraphProto *graph, struct data_files *files)
{
    for (size_t i = 0; i < graph->n_initializer; i++)
        list_tensor(graph->initializer[i], files);
    for (size_t i = 0; i < graph->n_sparse_initializer; i++) {
        list_tensor(graph->sparse_initializer[i]->values, files);
        list_tensor(graph->sparse_initializer[i]->indices, files);
    }
    list_nodes(graph->node, graph->n_node, files);
}

static void list_model(const Onnx__ModelProto *model, struct data_files *files)
{
    list_graph(model->graph, files);
    for (size_t i = 0; i < model->n_functions; i++)
        list_nodes(model->functions[i]->node, model->functions[i]->n_node, files);
}

static int compare_locations(const void *a, const void *b)
{
    return strcmp(((const struct data_file *)a)->location, ((const struct data_file *)b)->location);
}

/* A file that cannot be found matters only if a tensor is read from it. */
static rvg_status keep_if_found(struct onnx_model *model, const char *location)
{
    char path[PATH_MAX], *copy;
    rvg_file_version version;

    if (resolve(model->path, location, path) != RVG_OK || rvg_query_file(path, &version) != RVG_OK)
        return RVG_OK;
    RVG_TRY(ALLOCATED(copy = arena_printf(model->arena, "%s", path)));
    model->data_files.items[model->data_files.count++] =
        (struct data_file){location, copy, version};
    return RVG_OK;
}

rvg_status onnx_list_data_files(struct onnx_model *model)
{
    struct data_files counted = {0}, named = {0};
    const char *previous = NULL;

    list_model(model->proto, &counted);
    if (model->external.find || !counted.count)
        return RVG_OK;
    RVG_TRY(NEW(model->arena, named.items, counted.count));
    list_model(model->proto, &named);
    qsort(named.items, named.count, sizeof *named.items, compare_locations);
    model->data_files.items = named.items; /* which is thinned out in place */
    for (size_t i = 0; i < named.count; i++) {
        const char *location = named.items[i].location;

        if (!previous || strcmp(location, previous) != 0)
            RVG_TRY(keep_if_found(model, location));
        previous = location;
    }
    return RVG_OK;
}

static rvg_status find_file(const struct onnx_model *model, const char *location,
                            const struct data_file **file)
{
    const struct data_files *files = &model->data_files;
    char path[PATH_MAX];

    *file = files->count ? bsearch(&(struct data_file){location}, files->items, files->count,
                                   sizeof **file, compare_locations)
                         : NULL;
    if (*file)
        return RVG_OK;
    RVG_TRY(resolve(model->path, location, path)); /* these two give the reason */
    RVG_TRY(rvg_query_file(path, &(rvg_file_version){0}));
    return RVG_FAIL(RVG_SYSTEM_ERROR, "it was not there when the model was opened");
}

static rvg_status read_range(const struct data_file *file, size_t offset, size_t bytes,
                             struct arena *arena, rvg_data **data)
{
    size_t size = file->version.bytes;
    char first[sizeof LFS_POINTER];
    struct file_bytes start = {first, size < sizeof first ? size : sizeof first};

    RVG_TRY(rvg_read_file(file->path, &file->version, 0, start.size, first));
    RVG_TRY(refuse_lfs_pointer(start));
    if (offset > size || bytes > size - offset)
        return RVG_FAIL(RVG_INVALID, "it has %zu bytes, but %zu are wanted from offset %zu", size,
                        bytes, offset);
    RVG_TRY(arena_data(arena, NULL, bytes, data));
    return rvg_read_file(file->path, &file->version, offset, bytes, rvg_data_bytes(*data));
}

static rvg_status read_location(const struct onnx_model *model, struct arena *arena,
                                const Onnx__TensorProto *tensor, const char *location, size_t bytes,
                                rvg_data **data)
{
    size_t offset = 0, length = bytes;
    const struct data_file *file;

    RVG_TRY(external_number(tensor, "offset", &offset));
    RVG_TRY(external_number(tensor, "length", &length));
    if (length != bytes)
        return RVG_FAIL(RVG_INVALID, "the length is %zu, but the shape needs %zu", length, bytes);
    RVG_TRY(find_file(model, location, &file));
    return read_range(file, offset, bytes, arena, data);
}

static rvg_status find_location(const struct onnx_model *model, const char *location, size_t bytes,
                                rvg_data **data)
{
    *data = model->external.find(model->external.user, location);
    if (!*data)
        return RVG_FAIL(RVG_INVALID, "it was not given with the model's bytes");
    if (rvg_data_size(*data) != bytes)
        return RVG_FAIL(RVG_INVALID, "it has %zu bytes, not %zu", rvg_data_size(*data), bytes);
    return RVG_OK;
}

rvg_status onnx_read_external(const struct onnx_model *model, struct arena *arena,
                              const Onnx__TensorProto *tensor, size_t bytes, rvg_data **data)
{
    const char *location = external_entry(tensor, "location");

    if (!location)
        return RVG_FAIL(RVG_INVALID, "its external data has no location");
    RVG_TRY_AT(model->external.find ? find_location(model, location, bytes, data)
                                    : read_location(model, arena, tensor, location, bytes, data),
               "external data '%s'", location);
    return RVG_OK;
}
