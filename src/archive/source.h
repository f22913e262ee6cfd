/* The source section of an entry: the graph that lowering was given, and its partitions. Kinds,
 * attributes and types go by name, so that every later release can read it. */
#ifndef ARCHIVE_SOURCE_H
#define ARCHIVE_SOURCE_H

#include "archive/runtime/archive.h"
#include "backend_dnnl/compile.h"

/* A section without its first part, the numbers of its constants, which the file's writer gives. */
struct source_draft {
    struct encoder rest;
    VEC(rvg_data *) constants; /* not retained */
};

/* The request has been lowered, so its shapes are known. Each of its partitions has a pattern. */
rvg_status source_write(struct arena *arena, const struct lowering_request *request,
                        const char *const *patterns, struct source_draft *draft);

/* The part of that which holds the options: of arithmetic, and the tiles that rules fixed. */
void source_write_options(struct encoder *e, const struct lowering_request *request);

struct source {
    struct arena arena;
    rvg_graph *graph;
    struct arithmetic arithmetic;
    size_t first_partition, partition_count;
    rvg_ids *partitions;
    const char **patterns;
    const int64_t (*tiles)[2];
};

/* Builds the graph through the checks that any caller's passes. Release `source` in any case. */
rvg_status source_read(const rvg_archive *archive, size_t entry, const rvg_allocator *allocator,
                       struct source *source);
void source_release(struct source *source);

#endif
