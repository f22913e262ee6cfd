/* A .rvg file as MODEL. */
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "output.h"
#include "session.h"

static bool has_magic(const char *path)
{
    char start[sizeof RVG_ARCHIVE_MAGIC] = "";
    struct stat facts;

    if (stat(path, &facts) != 0 || !S_ISREG(facts.st_mode)) /* a pipe can be read only once */
        return false;
    FILE *file = fopen(path, "rb");

    if (!file)
        return false;
    size_t count = fread(start, 1, sizeof start - 1, file);

    fclose(file);
    return count && strcmp(start, RVG_ARCHIVE_MAGIC) == 0;
}

bool is_compiled(const char *path)
{
    const char *dot = strrchr(path, '.');

    return (dot && strcasecmp(dot, ".rvg") == 0) || has_magic(path);
}

static void note(const char *text, const char *more)
{
    fputs("rvgraph: note: ", stderr);
    print_plain(stderr, text);
    fprintf(stderr, "%s\n", more);
}

static bool asks_the_compiler(const struct options *options)
{
    const rvg_context_options *context = &options->context;

    for (size_t i = 0; i < options->setting_count; i++)
        if (options->settings[i].option == OPTION_PATTERNS ||
            options->settings[i].option == OPTION_DISABLE_RULE)
            return true;
    return context->no_fusion || context->fpmath || context->accumulation || context->no_winograd;
}

rvg_status session_open_archive(struct session *session, bool takes_its_target)
{
    rvg_context_options options = session->options->context;

    RVG_TRY(rvg_archive_open(NULL, session->options->operand, session->options->open_flags,
                             &session->archive));
    if (asks_the_compiler(session->options))
        note(session->options->operand,
             " keeps the fusions and precision that it was compiled with");
    if (options.target || !takes_its_target)
        return RVG_OK;
    options.target = rvg_archive_query(session->archive)->target;
    rvg_context_release(session->context);
    return rvg_context_create(&options, &session->context);
}

rvg_status session_choose_entry(const struct session *session, size_t *entry)
{
    const rvg_archive_info *info = rvg_archive_query(session->archive);
    rvg_status status = RVG_OK;

    for (*entry = 0; *entry < info->entry_count; (*entry)++) {
        status = session_check_inputs(session, info->entries[*entry].inputs,
                                      info->entries[*entry].input_count);
        if (status != RVG_INVALID)
            return status;
    }
    if (info->entry_count > 1)
        rvg_locate_error("none of the file's %zu entries fits; in the last", info->entry_count);
    return status;
}

rvg_status session_load(struct session *session)
{
    size_t entry;

    RVG_TRY(session_open_archive(session, false));
    RVG_TRY(session_choose_entry(session, &entry));
    if (rvg_archive_check(session->archive, session->context) != RVG_OK)
        note(rvg_last_error(), "; compiling it again");
    return rvg_archive_load(session->archive, session->context, entry, &session->program);
}
