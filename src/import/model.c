/* The public side of the importers. */
#include "import/model.h"

#include <ctype.h>
#include <stdint.h>
#include <string.h>
#include <strings.h>

static bool is_json(const char *path, struct file_bytes file)
{
    const char *ending = strrchr(path, '.');
    size_t start = holds_at(file, 0, "\xEF\xBB\xBF") ? 3 : 0;

    while (start < file.size && isspace((unsigned char)file.bytes[start]))
        start++;
    return (ending && strcasecmp(ending, ".json") == 0) ||
           (holds_at(file, start, "{") && !memchr(file.bytes, 0, file.size));
}

static rvg_status check_model_size(size_t bytes)
{
    if (bytes > INT32_MAX)
        return RVG_FAIL(RVG_INVALID, "a model's file holds at most 2 GiB; use external data");
    return RVG_OK;
}

static rvg_status read_model(rvg_model *model, const char *path, struct file_bytes file)
{
    RVG_TRY(refuse_lfs_pointer(file));
    RVG_TRY(ALLOCATED(model->path = arena_printf(&model->arena, "%s", path)));
    RVG_TRY((is_json(path, file) ? read_json_model : read_onnx_model)(model, file));
    return model_name_dims(model);
}

static rvg_status open_model(const rvg_allocator *allocator, const char *path,
                             struct file_bytes file, struct data_source external, rvg_model **model)
{
    struct arena arena = arena_make(allocator);

    RVG_TRY(NEW(&arena, *model, 1));
    **model = (rvg_model){arena, .external = external};
    rvg_status status = read_model(*model, path, file);

    if (status != RVG_OK) {
        rvg_model_close(*model);
        *model = NULL;
    }
    return status;
}

static rvg_status open_file(const rvg_allocator *allocator, const char *path, rvg_model **model)
{
    rvg_file_version version;

    RVG_TRY(rvg_query_file(path, &version));
    if (!version.bytes)
        return RVG_FAIL(RVG_INVALID, "the file is empty");
    RVG_TRY(check_model_size(version.bytes));
    char *content = rvg_allocate(allocator, version.bytes);
    rvg_status status =
        content ? rvg_read_file(path, &version, 0, version.bytes, content) : RVG_OUT_OF_MEMORY;

    if (status == RVG_OK)
        status = open_model(allocator, path, (struct file_bytes){content, version.bytes},
                            (struct data_source){0}, model);
    rvg_deallocate(allocator, content);
    return status;
}

rvg_status rvg_model_open(const rvg_allocator *allocator, const char *path, rvg_model **model)
{
    if (!path || !model)
        return RVG_FAIL(RVG_INVALID, "opening a model: a null pointer was passed");
    *model = NULL;
    RVG_TRY_AT(open_file(allocator, path, model), "%s", path);
    return RVG_OK;
}

static rvg_data *find_nothing(void *user, const char *location)
{
    (void)user, (void)location;
    return NULL;
}

rvg_status rvg_model_open_memory(const rvg_allocator *allocator, const char *name,
                                 const void *bytes, size_t size, rvg_data_finder *find, void *user,
                                 rvg_model **model)
{
    if (!name || !bytes || !size || !model)
        return RVG_FAIL(RVG_INVALID, "opening a model: a pointer is null, or there are no bytes");
    RVG_TRY_AT(check_model_size(size), "%s", name);
    RVG_TRY_AT(open_model(allocator, name, (struct file_bytes){bytes, size},
                          (struct data_source){find ? find : find_nothing, user}, model),
               "%s", name);
    return RVG_OK;
}

void rvg_model_close(rvg_model *model)
{
    if (!model || atomic_fetch_sub(&model->sharers, 1) > 0)
        return;
    model_free_computed_bounds(model);
    rvg_model_close(model->original);
    arena_free(&model->arena);
}

const char *rvg_model_data_file(const rvg_model *model, size_t index)
{
    return model && index < model->data_files.count ? model->data_files.items[index].path : NULL;
}

size_t rvg_model_input_count(const rvg_model *model)
{
    return model ? model->input_count : 0;
}

const char *rvg_model_input_name(const rvg_model *model, size_t index)
{
    return index < rvg_model_input_count(model) ? model->inputs[index].name : NULL;
}

const rvg_tensor_desc *rvg_model_input_desc(const rvg_model *model, size_t index)
{
    return index < rvg_model_input_count(model) ? model->inputs[index].desc : NULL;
}

bool rvg_model_input_decides_shapes(const rvg_model *model, size_t index)
{
    return index < rvg_model_input_count(model) && model->inputs[index].decides_shapes;
}

const char *rvg_model_default_name(const rvg_model *model, size_t index)
{
    return model && index < model->default_count ? model->defaults[index].name : NULL;
}

static bool is_named(const char *name, const char *const *names, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (names[i] && strcmp(names[i], name) == 0)
            return true;
    return false;
}

static rvg_status take_defaults_as_inputs(rvg_model *model, const char *const *names, size_t count)
{
    const rvg_model *original = model->original;

    RVG_TRY(NEW(&model->arena, model->inputs, original->input_count + original->default_count));
    RVG_TRY(NEW(&model->arena, model->defaults, original->default_count));
    for (size_t i = 0; i < original->input_count; i++)
        model->inputs[model->input_count++] = original->inputs[i];
    for (size_t i = 0; i < original->default_count; i++)
        if (is_named(original->defaults[i].name, names, count))
            model->inputs[model->input_count++] = original->defaults[i];
        else
            model->defaults[model->default_count++] = original->defaults[i];
    return model_name_dims(model);
}

rvg_status rvg_model_override_defaults(rvg_model *model, const char *const *names, size_t count,
                                       rvg_model **overridden)
{
    if (!model || (count && !names) || !overridden)
        return RVG_FAIL(RVG_INVALID, "overriding a model's defaults: a null pointer was passed");
    struct arena arena = arena_make(&model->arena.allocator);

    RVG_TRY(NEW(&arena, *overridden, 1));
    **overridden = (rvg_model){arena,
                               model,
                               .path = model->path,
                               .output_names = model->output_names,
                               .output_count = model->output_count,
                               .data_files = model->data_files,
                               .content = model->content,
                               .build = model->build};
    struct computed_bounds *computed = atomic_load(&model->computed);

    (*overridden)->inherited = computed;
    atomic_init(&(*overridden)->computed, computed);
    atomic_fetch_add(&model->sharers, 1);
    rvg_status status = take_defaults_as_inputs(*overridden, names, count);

    if (status != RVG_OK) {
        rvg_model_close(*overridden);
        *overridden = NULL;
    }
    return status;
}

size_t rvg_model_output_count(const rvg_model *model)
{
    return model ? model->output_count : 0;
}

const char *rvg_model_output_name(const rvg_model *model, size_t index)
{
    return index < rvg_model_output_count(model) ? model->output_names[index] : NULL;
}
