#include <stdlib.h>
#include <string.h>

#include "commands.h"
#include "session.h"

/* How many of the first `end` settings give this input a shape. */
static size_t shapes_of(const struct options *options, const char *name, size_t end)
{
    size_t count = 0;

    FOR_EACH_SETTING (shape, options, OPTION_SHAPE)
        count += shape < options->settings + end && strcmp(shape->name, name) == 0;
    return count;
}

static rvg_status count_entries(const struct options *options, size_t *entries)
{
    *entries = 1;
    FOR_EACH_SETTING (shape, options, OPTION_SHAPE) {
        size_t count = shapes_of(options, shape->name, options->setting_count);

        if (count > 1 && *entries > 1 && count != *entries)
            return RVG_FAIL(RVG_INVALID,
                            "input '%s' has %zu shapes and another has %zu; give each input one "
                            "--shape, or one for every entry",
                            shape->name, count, *entries);
        *entries = count > 1 ? count : *entries;
    }
    return RVG_OK;
}

static rvg_status add_graph(struct session *session, void *builder)
{
    return rvg_archive_add_graph(builder, session->graph, NULL, NULL);
}

static bool belongs_to_entry(const struct options *all, const struct setting *setting, size_t entry)
{
    return setting->option != OPTION_SHAPE ||
           shapes_of(all, setting->name, all->setting_count) == 1 ||
           shapes_of(all, setting->name, setting - all->settings) == entry;
}

/* Imports the model under the shapes of one entry. */
static rvg_status add_imported(const struct session *session, rvg_model *model, size_t entry,
                               rvg_archive_builder *builder)
{
    const struct options *all = session->options;
    struct options own = {all->operand};
    struct session import = {&own, .notes = session->notes};

    RVG_TRY(ALLOCATE(own.settings, all->setting_count));
    for (size_t i = 0; i < all->setting_count; i++)
        if (belongs_to_entry(all, &all->settings[i], entry))
            own.settings[own.setting_count++] = all->settings[i];
    rvg_status status = session_use_model(&import, model, UNSIZED_IS_OPEN, add_graph, builder);

    rvg_graph_destroy(import.graph);
    free(own.settings);
    return status;
}

static rvg_status add_model(const struct session *session, rvg_archive_builder *builder)
{
    rvg_model *model = NULL;
    size_t count;

    RVG_TRY(count_entries(session->options, &count));
    rvg_status status = session_open_model(session, &model);

    for (size_t i = 0; i < count && status == RVG_OK; i++)
        status = add_imported(session, model, i, builder);
    rvg_model_close(model);
    return status;
}

static rvg_status add_archive(const struct session *session, rvg_archive_builder *builder)
{
    size_t entry;

    if (has_setting(session->options, OPTION_SHAPE))
        return RVG_FAIL(RVG_INVALID, "--shape cannot change a compiled file; use its model");
    FOR_EACH_SETTING (dim, session->options, OPTION_DIM)
        if (find_dim(session->options, DIM_VALUE, dim->name))
            return RVG_FAIL(RVG_INVALID, "--dim cannot fix '%s' in a compiled file; use its model",
                            dim->name);
    RVG_TRY(session_choose_entry(session, &entry)); /* --dim and --state must agree with it */
    for (size_t i = 0; i < rvg_archive_query(session->archive)->entry_count; i++)
        RVG_TRY(rvg_archive_add_entry(builder, session->archive, i));
    return RVG_OK;
}

static rvg_status save_assembly(const rvg_archive_builder *builder, const char *path)
{
    rvg_archive *archive;

    RVG_TRY(rvg_archive_build(builder, &archive));
    rvg_status status = rvg_archive_save_assembly(archive, path);

    rvg_archive_close(archive);
    return status;
}

static rvg_status compile_model(struct session *session)
{
    const struct options *options = session->options;
    rvg_archive_builder *builder;

    if (is_compiled(options->operand))
        RVG_TRY(session_open_archive(session, true));
    RVG_TRY(rvg_archive_builder_create(session->context, &builder));
    rvg_status status = (session->archive ? add_archive : add_model)(session, builder);

    if (status == RVG_OK)
        status = options->emit == EMIT_ASM ? save_assembly(builder, options->file)
                                           : rvg_archive_builder_save(builder, options->file);
    rvg_archive_builder_destroy(builder);
    return status;
}

const struct command compile_command = {
    "compile",
    "MODEL",
    (SHARED_OPTIONS & ~OPTION(CACHE)) | OPTION(FILE) | OPTION(EMIT),
    "Compile a model ahead of time, for any target",
    "Writes a .rvg file, or assembly and a C header to link with librvgraph_runtime. Dimensions\n"
    "that no option fixes stay open, within the bounds of --dim or default ones. An input's\n"
    "--shape may be repeated, for a file with several entries that share the weights. A .rvg\n"
    "MODEL is compiled again, by default for the target that it has.\n\n"
    "  rvgraph compile net.onnx --target rv64gcv_zvl256b -o net.rvg\n"
    "  rvgraph compile bert.onnx --dim batch=1 --dim length=1..512 -o bert.rvg\n"
    "  rvgraph compile llama.onnx --state 'present*=past_key_values*' -o llama.rvg\n"
    "  rvgraph compile net.onnx --target rv64gcv_zvl256b --emit asm -o net.s",
    compile_model,
};
