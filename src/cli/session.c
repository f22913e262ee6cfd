#include "session.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "npy.h"
#include "overwrite.h"

void *allocate_array(size_t count, size_t size)
{
    void *memory = calloc(count + 1, size);

    if (!memory)
        rvg_set_error("out of memory");
    return memory;
}

static rvg_status read_file(const char *path, struct array *array)
{
    FILE *file = fopen(path, "rb");

    if (!file)
        return RVG_FAIL(RVG_SYSTEM_ERROR, "%s", strerror(errno));
    rvg_status status = npy_read(file, array);

    fclose(file);
    return status;
}

static rvg_status begin(struct session *session)
{
    const struct options *options = session->options;

    RVG_TRY(check_outputs(options));
    RVG_TRY(rvg_context_create(&options->context, &session->context));
    if (options->cache)
        RVG_TRY(rvg_context_use_cache_folder(session->context, options->cache, 0));
    FOR_EACH_SETTING (file, options, OPTION_PATTERNS)
        RVG_TRY(rvg_context_add_patterns(session->context, file->value));
    FOR_EACH_SETTING (rule, options, OPTION_DISABLE_RULE)
        RVG_TRY(rvg_context_enable_rule(session->context, rule->value, false));
    RVG_TRY(ALLOCATE(session->files, options->setting_count));
    FOR_EACH_SETTING (input, options, OPTION_INPUT)
        RVG_TRY_AT(read_file(input->value, file_of(session, input)), "%s", input->value);
    return RVG_OK;
}

rvg_status with_session(const struct options *options, rvg_status (*work)(struct session *session))
{
    struct session session = {options, .notes = stderr};
    rvg_status status = begin(&session);

    if (status == RVG_OK)
        status = work(&session);
    session_unbind(&session);
    for (size_t i = 0; session.files && i < options->setting_count; i++)
        array_free(&session.files[i]);
    free(session.files);
    rvg_program_destroy(session.program);
    rvg_archive_close(session.archive);
    rvg_graph_destroy(session.graph);
    rvg_model_close(session.model);
    rvg_context_release(session.context);
    return status;
}

rvg_status find_port(const rvg_port *ports, size_t count, const char *side, const char *name,
                     size_t *index)
{
    enum { LISTED = 20 };

    for (*index = 0; *index < count; (*index)++)
        if (strcmp(ports[*index].name, name) == 0)
            return RVG_OK;
    rvg_set_error("the model has no %s '%s'; it has%s", side, name, count ? "" : " none");
    for (size_t i = 0; i < count && i < LISTED; i++)
        rvg_set_error("%s%s '%s'", rvg_last_error(), i ? "," : "", ports[i].name);
    return RVG_FAIL(RVG_INVALID, "%s%s", rvg_last_error(), count > LISTED ? ", ..." : "");
}

static rvg_status compile_graph(struct session *session, void *user)
{
    (void)user;
    return rvg_graph_compile(session->context, session->graph, NULL, NULL, &session->program);
}

rvg_status session_compile(struct session *session)
{
    RVG_TRY(is_compiled(session->options->operand)
                ? session_load(session)
                : session_import(session, UNSIZED_IS_REFUSED, compile_graph));
    session->info = rvg_program_query(session->program);
    return RVG_OK;
}

static bool makes_room(const struct session *session)
{
    const rvg_outcome *outcome = &session->outcome;

    return outcome->passed && session->model &&
           rvg_model_widen_computed(session->model, outcome->passed->name, outcome->needed) ==
               RVG_OK;
}

rvg_status session_run(struct session *session,
                       rvg_status (*work)(struct session *session, void *user), void *user)
{
    for (;;) {
        RVG_TRY(session_bind(session));
        rvg_status status = work(session, user);

        if (status == RVG_OK || !makes_room(session))
            return status;
        session_unbind(session);
        rvg_program_destroy(session->program);
        session->program = NULL;
        RVG_TRY(
            session_use_model(session, session->model, UNSIZED_IS_REFUSED, compile_graph, NULL));
        session->info = rvg_program_query(session->program);
    }
}
