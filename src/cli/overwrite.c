#include "overwrite.h"

#include <limits.h>
#include <string.h>

#include "session.h"

/* What rvg_archive_save_assembly writes beside `path`. */
static const char *header_of(const char *path, char header[PATH_MAX])
{
    const char *dot = strrchr(path, '.');
    size_t stem = dot && !strchr(dot, '/') ? (size_t)(dot - path) : strlen(path);

    snprintf(header, PATH_MAX, "%.*s.h", (int)stem, path);
    return header;
}

static rvg_status check_pair(const char *output, const char *path, const char *role)
{
    if (rvg_is_same_file(output, path))
        return RVG_FAIL(RVG_INVALID, "writing %s would replace %s, %s", output, role, path);
    return RVG_OK;
}

/* Fails if any output but `path` itself would go to that file. */
static rvg_status spare(const struct options *options, const char *path, const char *role)
{
    char header[PATH_MAX];

    FOR_EACH_SETTING (output, options, OPTION_OUTPUT)
        if (output->value != path)
            RVG_TRY(check_pair(output->value, path, role));
    if (options->file && options->emit == EMIT_ASM)
        RVG_TRY(check_pair(header_of(options->file, header), path, role));
    RVG_TRY(check_pair(options->trace, path, role));
    return check_pair(options->file, path, role);
}

rvg_status check_outputs(const struct options *options)
{
    /* A compiled file that is compiled again keeps all its entries. */
    bool may_renew = options->file && options->emit == EMIT_RVG && is_compiled(options->operand);

    if (!may_renew)
        RVG_TRY(spare(options, options->operand, "the model"));
    FOR_EACH_SETTING (file, options, OPTION_INPUT)
        RVG_TRY(spare(options, file->value, "an input"));
    FOR_EACH_SETTING (file, options, OPTION_PATTERNS)
        RVG_TRY(spare(options, file->value, "a pattern file"));
    FOR_EACH_SETTING (file, options, OPTION_OUTPUT)
        RVG_TRY(spare(options, file->value, "another output"));
    return RVG_OK;
}

rvg_status check_outputs_spare_data(const struct options *options, const rvg_model *model)
{
    for (size_t i = 0; rvg_model_data_file(model, i); i++)
        RVG_TRY(spare(options, rvg_model_data_file(model, i), "the model's external data"));
    return RVG_OK;
}
