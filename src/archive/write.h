/* Laying out a file. */
#ifndef ARCHIVE_WRITE_H
#define ARCHIVE_WRITE_H

#include "archive/source.h"

struct entry_draft {
    struct executable *executable;
    struct source_draft source; /* all zeros leaves the section empty */
};

/* There is at least one entry, and all have one target. */
rvg_status archive_write(const rvg_allocator *allocator, const struct entry_draft *entries,
                         size_t count, rvg_data **file);
rvg_status archive_write_file(const rvg_allocator *allocator, const struct entry_draft *entries,
                              size_t count, const char *path);

rvg_status save_data(const rvg_data *file, const char *path);

#endif
