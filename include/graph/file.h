/* Reading and writing files safely, for the library and for programs built on it. */
#ifndef GRAPH_FILE_H
#define GRAPH_FILE_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "status.h"

/* It changes when the file is written or replaced. */
typedef struct rvg_file_version {
    uint64_t bytes, inode, modified_ns;
} rvg_file_version;

/* Refuses all but a regular file. The messages of these two leave the path to the caller. */
RVG_API rvg_status rvg_query_file(const char *path, rvg_file_version *version);

/* Fails unless the file is still that version, so that pieces of two are never mixed. */
RVG_API rvg_status rvg_read_file(const char *path, const rvg_file_version *version, size_t offset,
                                 size_t bytes, void *into);

/* It need not check its writes: the stream is checked afterwards. */
typedef rvg_status rvg_file_writer(FILE *file, const void *subject);

/* Writes the whole file or, if anything fails, leaves what was at `path`. An existing file keeps
 * its permissions, a symbolic link is followed, and a pipe or a device is written directly. So
 * are a descriptor such as /dev/fd/3, and the file that standard output or error goes to: they
 * keep what they hold. */
RVG_API rvg_status rvg_save_file(const char *path, rvg_file_writer *write, const void *subject);

/* Whether both paths lead, by any links, to one regular file, or would make the same new one. */
RVG_API bool rvg_is_same_file(const char *a, const char *b);

#endif
