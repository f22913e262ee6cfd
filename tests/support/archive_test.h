/* What the tests of archives share. */
#ifndef SUPPORT_ARCHIVE_TEST_H
#define SUPPORT_ARCHIVE_TEST_H

#include "support/reference_graph.h"

/* A small network with most kinds of step. Its weights do not depend on `batch`. */
struct reference_graph *small_network(int64_t batch);

/* With those rules it has two loops: one with rings and a tile of channels, and an attention. */
struct reference_graph *looping_network(void);
rvg_status add_looping_rules(rvg_context *context);

/* With each kind of formula, a state, a requirement, a staged port and a plan for one row. It takes
 * a cache [2, past, 2], rows [2, length, 2] and weights [2, 2], and appends their product. It also
 * gives the cache's last two rows, and min(past * length, 5) + max(past / 2, 1) as an s64. */
rvg_graph *open_network(void);

/* With one thread. */
rvg_context *context_for(const char *target);

rvg_archive *archive_of(rvg_context *context, const rvg_graph *graph);

/* Loads the entry and compares its results with the reference. */
void check_entry(struct reference_graph *g, const rvg_archive *archive, rvg_context *context,
                 size_t entry);

bool same_bytes(const rvg_archive *a, const rvg_archive *b);

/* A copy of the archive's bytes that may be changed. */
rvg_data *bytes_of(const rvg_archive *archive);
void make_checksums_right(rvg_data *file);

/* As if another release had written the file. */
void change_fingerprint(rvg_data *file);

/* Collects a context's log: pass it as log_user, with append_line as log. */
struct logged {
    char text[1 << 16];
};
void append_line(void *logged, const char *line);

/* Makes an empty folder the current one. Leaving removes it, with all that it holds. */
void enter_temporary_folder(void);
void leave_temporary_folder(void);

/* How many paths match a shell pattern. */
size_t count_files(const char *pattern);

#endif
