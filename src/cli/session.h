/* From the command line to a graph, a program and the memory of its ports. */
#ifndef CLI_SESSION_H
#define CLI_SESSION_H

#include "array.h"
#include "options.h"

struct session {
    const struct options *options;
    bool runs_on_files; /* an input without --input is refused, rather than made up */
    FILE *notes;        /* about what does not stop the command */
    rvg_context *context;
    struct array *files; /* one for each setting; an --input's holds its file */
    rvg_model *model;    /* kept only if the graph has computed dimensions, whose bounds may grow */
    rvg_graph *graph;    /* null if MODEL was compiled already */
    rvg_archive *archive; /* if it was */
    rvg_program *program;
    const rvg_program_info *info;
    int64_t extents[RVG_MAX_NAMED_DIMS]; /* of its open dimensions, from the options */
    const rvg_program_info *plan;        /* that runs at those extents */
    struct array *ports;                 /* the inputs, then the outputs, at those extents */
    void **pointers;                     /* their data; a state's output owns none */
    rvg_outcome outcome;                 /* of the last execution */
    void **first_states;                 /* what each state held before any run */
};

/* Makes the context, with the user's rules, reads the --input files, calls `work`, and frees all.
 */
rvg_status with_session(const struct options *options, rvg_status (*work)(struct session *session));

/* Opens MODEL, and compiles it unless it is compiled. */
rvg_status session_compile(struct session *session);

/* Binds, and calls `work`. If an execution passes the bound of a computed dimension, and the user
 * did not choose that, it compiles for a higher one and starts again. */
rvg_status session_run(struct session *session,
                       rvg_status (*work)(struct session *session, void *user), void *user);

static inline struct array *file_of(const struct session *session, const struct setting *input)
{
    return &session->files[input - session->options->settings];
}

/* source_model.c */

/* What a command does with `graph`. */
typedef rvg_status graph_use(struct session *session, void *user);

/* What becomes of a dimension that no option mentions. */
enum unsized {
    UNSIZED_IS_REFUSED,
    UNSIZED_IS_OPEN,        /* within default bounds */
    UNSIZED_MAY_BE_UNKNOWN, /* likewise, but unknown where it cannot be open */
};

/* Gives `graph`, from a MODEL that is not compiled, and calls `use`. If it is open, and either step
 * is unsupported, both are tried again with fewer open dimensions. */
rvg_status session_import(struct session *session, enum unsized unsized, graph_use *use);

/* Its two steps. Close `*model` in any case. */
rvg_status session_open_model(const struct session *session, rvg_model **model);
rvg_status session_use_model(struct session *session, rvg_model *model, enum unsized unsized,
                             graph_use *use, void *user);

/* shapes.c */

/* Settles unknown and open dimensions by --shape and --input, and holds those to the known ones. */
rvg_status narrow_inputs(const struct session *session, const rvg_dims *dims, rvg_port *inputs,
                         size_t count);

/* Whether --shape and --input agree with these ports. */
rvg_status check_inputs(const struct session *session, const rvg_dims *dims, const rvg_port *ports,
                        size_t count);

/* Gives `extents` and `plan`. */
rvg_status session_find_extents(struct session *session);

/* Refuses an input whose values or shape the command lacks. `dim` names one that it lacks, or is
 * null. */
rvg_status ask_for_input(const struct session *session, const rvg_dims *dims, const rvg_port *input,
                         const char *dim);

/* compiled_model.c */
bool is_compiled(const char *path);

/* Gives `archive`. Without --target, the context can take the file's target. */
rvg_status session_open_archive(struct session *session, bool takes_its_target);

/* The archive's first entry that the options agree with. */
rvg_status session_choose_entry(const struct session *session, size_t *entry);

/* Gives `archive`, and `program` from that entry. */
rvg_status session_load(struct session *session);

/* ports.c */

/* Gives the ports memory, and the inputs their values. */
rvg_status session_bind(struct session *session);
void session_unbind(struct session *session);

/* With these, every run starts from the same values. */
rvg_status session_save_states(struct session *session);
void session_restore_states(const struct session *session);

/* Gives the outputs the shapes that it computes. `step_us` may be null. */
rvg_status session_execute(struct session *session, double *step_us);

/* The index of the port with this name. A refusal lists the names that there are. */
rvg_status find_port(const rvg_port *ports, size_t count, const char *side, const char *name,
                     size_t *index);

/* Zeroed memory for free(), or null with the message set. */
void *allocate_array(size_t count, size_t size);

#define ALLOCATE(pointer, count) \
    (((pointer) = allocate_array(count, sizeof *(pointer))) ? RVG_OK : RVG_OUT_OF_MEMORY)

#endif
