/* A .rvg file as MODEL. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/spelling.h"
#include "base/wildcard.h"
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

static bool asks_the_compiler(const struct options *options)
{
    const rvg_context_options *context = &options->context;

    return has_setting(options, OPTION_PATTERNS) || has_setting(options, OPTION_DISABLE_RULE) ||
           context->no_fusion || context->fpmath || context->accumulation || context->no_winograd;
}

rvg_status session_open_archive(struct session *session, bool takes_its_target)
{
    rvg_context_options options = session->options->context;

    RVG_TRY(rvg_archive_open(NULL, session->options->operand, session->options->open_flags,
                             &session->archive));
    if (asks_the_compiler(session->options))
        print_note(session->notes, session->options->operand,
                   " keeps the fusions and precision that it was compiled with");
    if (options.target || !takes_its_target)
        return RVG_OK;
    options.target = rvg_archive_query(session->archive)->target;
    rvg_context_release(session->context);
    return rvg_context_create(&options, &session->context);
}

static bool has_axis_of(const rvg_archive_entry *entry, int64_t size)
{
    for (const rvg_port *port = entry->inputs; port < entry->inputs + entry->input_count; port++)
        for (int axis = 0; axis < port->desc.rank; axis++)
            if (port->desc.dims[axis] == size)
                return true;
    return false;
}

/* A dimension that was fixed has left only its size in the file. */
static rvg_status check_dim(const rvg_archive_entry *entry, const struct setting *given)
{
    struct spelling spelling = {given->name};
    const rvg_dim_info *dim;

    for (size_t i = 0; (dim = rvg_dims_get(entry->dims, i)); i++) {
        if (strcmp(dim->name, given->name) == 0)
            break;
        spelling_offer(&spelling, dim->name);
    }
    for (size_t i = 0; !dim && rvg_dims_get_computed(entry->dims, i); i++)
        if (strcmp(rvg_dims_get_computed(entry->dims, i)->name, given->name) == 0)
            dim = rvg_dims_get_computed(entry->dims, i);
    if (!dim && given->low == given->high && has_axis_of(entry, given->low))
        return RVG_OK;
    if (!dim)
        return spelling_fail(&spelling, "open dimension");
    if (given->low < dim->low || given->high > dim->high)
        return RVG_FAIL(
            RVG_INVALID,
            "dimension '%s' would be %" PRId64 ", outside its bounds of %" PRId64 " to %" PRId64,
            dim->name, given->low < dim->low ? given->low : given->high, dim->low, dim->high);
    return RVG_OK;
}

static bool has_state(const rvg_archive_entry *entry, size_t output, const char *input)
{
    for (size_t i = 0; i < entry->state_count; i++)
        if (entry->states[i].output == output)
            return strcmp(entry->inputs[entry->states[i].input].name, input) == 0;
    return false;
}

static rvg_status check_states(const rvg_archive_entry *entry, const struct setting *given)
{
    struct spelling spelling = {given->name};
    char input[PARTNER_BYTES];
    bool has_match = false;

    for (size_t i = 0; i < entry->output_count; i++) {
        const char *output = entry->outputs[i].name;

        spelling_offer(&spelling, output);
        if (!find_partner(given->name, output, given->value, input))
            continue;
        if (!has_state(entry, i, input))
            return RVG_FAIL(
                RVG_INVALID,
                "'%s' and '%s' are no state in this file; compile its model with --state", output,
                input);
        has_match = true;
    }
    return has_match ? RVG_OK : spelling_fail(&spelling, "output");
}

static rvg_status check_entry(const struct session *session, const rvg_archive_entry *entry)
{
    FOR_EACH_SETTING (dim, session->options, OPTION_DIM)
        RVG_TRY_AT(check_dim(entry, dim), "--dim");
    FOR_EACH_SETTING (state, session->options, OPTION_STATE)
        RVG_TRY_AT(check_states(entry, state), "--state");
    return check_inputs(session, entry->dims, entry->inputs, entry->input_count);
}

rvg_status session_choose_entry(const struct session *session, size_t *entry)
{
    const rvg_archive_info *info = rvg_archive_query(session->archive);
    rvg_status status = RVG_OK;

    for (*entry = 0; *entry < info->entry_count; (*entry)++) {
        status = check_entry(session, &info->entries[*entry]);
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
        print_note(session->notes, rvg_last_error(), "; compiling it again");
    return rvg_archive_load(session->archive, session->context, entry, &session->program);
}
