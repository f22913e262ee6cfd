/* From the command line to a graph, a program and the memory of its ports. */
#ifndef CLI_SESSION_H
#define CLI_SESSION_H

#include "array.h"
#include "options.h"

struct session {
    const struct options *options;
    bool runs_on_files; /* an input without --input is refused, rather than made up */
    rvg_context *context;
    struct array *files;  /* one for each setting; an --input's holds its file */
    rvg_graph *graph;     /* null if MODEL was compiled already */
    rvg_archive *archive; /* if it was */
    rvg_program *program;
    const rvg_program_info *info;
    struct array *ports; /* the inputs, then the outputs */
    void **pointers;     /* their data */
};

/* Makes the context, with the user's rules, reads the --input files, calls `work`, and frees all.
 */
rvg_status with_session(const struct options *options, rvg_status (*work)(struct session *session));

/* Gives `graph`, from a MODEL that is not compiled. `needs_shapes` insists on whole shapes. */
rvg_status session_import(struct session *session, bool needs_shapes);

/* Its two steps. Close `*model` in any case. */
rvg_status session_open_model(const struct session *session, rvg_model **model);
rvg_status session_build_graph(struct session *session, const rvg_model *model, bool needs_shapes);

/* Whether --shape and --input agree with these ports. */
rvg_status session_check_inputs(const struct session *session, const rvg_port *ports, size_t count);

/* compiled_model.c */
bool is_compiled(const char *path);

/* Gives `archive`. Without --target, the context can take the file's target. */
rvg_status session_open_archive(struct session *session, bool takes_its_target);

/* The archive's first entry that --shape and --input agree with. */
rvg_status session_choose_entry(const struct session *session, size_t *entry);

/* Gives `archive`, and `program` from that entry. */
rvg_status session_load(struct session *session);

/* Opens MODEL, and compiles it unless it is compiled. */
rvg_status session_compile(struct session *session);

/* Gives the ports memory, and the inputs their values. */
rvg_status session_bind(struct session *session);

/* `step_us` may be null. */
rvg_status session_execute(const struct session *session, double *step_us);

/* The index of the port with this name. A refusal lists the names that there are. */
rvg_status find_port(const rvg_port *ports, size_t count, const char *side, const char *name,
                     size_t *index);

/* Zeroed memory for free(), or null with the message set. */
void *allocate_array(size_t count, size_t size);

#define ALLOCATE(pointer, count) \
    (((pointer) = allocate_array(count, sizeof *(pointer))) ? RVG_OK : RVG_OUT_OF_MEMORY)

#endif
