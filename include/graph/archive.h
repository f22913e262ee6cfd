/* Archives: programs compiled ahead of time, as a .rvg file or as bytes. See docs/ahead-of-time.md.
 *
 * An archive has one target, and entries that share their weights: one for each graph, partition or
 * set of input shapes. It is immutable, and many threads may use it at once. */
#ifndef GRAPH_ARCHIVE_H
#define GRAPH_ARCHIVE_H

#include "program.h"

typedef struct rvg_archive rvg_archive;

/* The first bytes of every archive. */
#define RVG_ARCHIVE_MAGIC "\x89RVG\r\n\x1a\n"

/* Opening and loading. These are in librvgraph_runtime too. */

typedef enum rvg_open_flag {
    RVG_OPEN_SKIP_WEIGHTS_CHECKSUM = 1 << 0, /* damaged weights then give wrong numbers */
    /* Maps the file, so that processes share its pages. The caller sees to it that nothing writes
     * over it in place, as cp does, while the archive or a program of it lives. */
    RVG_OPEN_MAP = 1 << 1,
} rvg_open_flag;

/* Reads the file into memory, so what later becomes of it changes nothing. */
RVG_API rvg_status rvg_archive_open(const rvg_allocator *allocator, const char *path,
                                    unsigned flags, rvg_archive **archive);

/* Retains `data` if it is aligned to RVG_ALIGNMENT and owns or releases its bytes; else copies. */
RVG_API rvg_status rvg_archive_open_data(const rvg_allocator *allocator, rvg_data *data,
                                         unsigned flags, rvg_archive **archive);

/* Programs that were loaded from it live on. */
RVG_API void rvg_archive_close(rvg_archive *archive);

typedef struct rvg_archive_entry {
    const rvg_port *inputs, *outputs;
    size_t input_count, output_count;
    const rvg_dims *dims;
    const rvg_in_place_pair *states;
    size_t state_count;
} rvg_archive_entry;

typedef struct rvg_archive_info {
    const char *target;
    const char *release; /* of the library that wrote it */
    const rvg_archive_entry *entries;
    size_t entry_count; /* never 0 */
    rvg_data *data;     /* the bytes of the file */
} rvg_archive_info;

/* Lives as long as the archive. */
RVG_API const rvg_archive_info *rvg_archive_query(const rvg_archive *archive);

/* The first entry that takes these inputs. An unknown type, rank or dimension matches any, and an
 * open dimension takes any size within its bounds. */
RVG_API rvg_status rvg_archive_find(const rvg_archive *archive, const rvg_tensor_desc *inputs,
                                    size_t input_count, size_t *entry);

/* RVG_UNSUPPORTED, with the reason, if the archive must be compiled again for this context. */
RVG_API rvg_status rvg_archive_check(const rvg_archive *archive, const rvg_context *context);

/* Where that check fails, librvgraph compiles the entry again, with the same ports, and
 * librvgraph_runtime refuses. */
RVG_API rvg_status rvg_archive_load(const rvg_archive *archive, rvg_context *context, size_t entry,
                                    rvg_program **program);

/* What rvg_archive_save_assembly defines. The fields are the library's business. */
typedef struct rvg_linked_archive rvg_linked_archive;

/* Loads an entry, in a context of its own, without making any memory executable. It never compiles
 * again. `options` may be null, and its target is not read. The three forms are those of
 * rvg_context_create. */
RVG_API rvg_status rvg_linked_archive_load_sized(size_t options_bytes,
                                                 const rvg_linked_archive *linked,
                                                 const rvg_context_options *options, unsigned flags,
                                                 size_t entry, rvg_program **program);
RVG_API rvg_status rvg_linked_archive_load(const rvg_linked_archive *linked,
                                           const rvg_context_options *options, unsigned flags,
                                           size_t entry, rvg_program **program);
#define rvg_linked_archive_load(...) rvg_linked_archive_load_sized(RVG_OPTIONS_BYTES, __VA_ARGS__)

/* Making and saving. */

typedef struct rvg_archive_builder rvg_archive_builder;

/* Compiles for the context's target, with its rules and options. */
RVG_API rvg_status rvg_archive_builder_create(rvg_context *context, rvg_archive_builder **builder);
RVG_API void rvg_archive_builder_destroy(rvg_archive_builder *builder);

/* Each adds the entry that rvg_graph_compile or rvg_partition_compile would give, or fails and adds
 * nothing. Borrowed constants must outlast the builder. */
RVG_API rvg_status rvg_archive_add_graph(rvg_archive_builder *builder, const rvg_graph *graph,
                                         const rvg_tensor_desc *inputs,
                                         const rvg_tensor_desc *outputs);
RVG_API rvg_status rvg_archive_add_partition(rvg_archive_builder *builder,
                                             const rvg_partitions *partitions, size_t index,
                                             const rvg_tensor_desc *inputs,
                                             const rvg_tensor_desc *outputs);

/* Adds an entry of another archive, compiled again for the builder's target. */
RVG_API rvg_status rvg_archive_add_entry(rvg_archive_builder *builder, const rvg_archive *archive,
                                         size_t entry);

/* An archive in memory of the entries so far. Its bytes are the same on every machine. */
RVG_API rvg_status rvg_archive_build(const rvg_archive_builder *builder, rvg_archive **archive);

/* Replaces the file in one step: after a failure, the old one is whole. */
RVG_API rvg_status rvg_archive_save(const rvg_archive *archive, const char *path);

/* Builds and saves at once, without a second copy of the weights in memory. */
RVG_API rvg_status rvg_archive_builder_save(const rvg_archive_builder *builder, const char *path);

/* Writes riscv64 assembly that holds the archive and its kernels, and a C header beside it. For
 * "out/net.s" that is "out/net.h", which declares `const rvg_linked_archive net_archive`. */
RVG_API rvg_status rvg_archive_save_assembly(const rvg_archive *archive, const char *path);

/* From now on the context keeps what it compiles in `folder`, and looks there first. Any number of
 * processes may share a folder. Past `limit_bytes` (0 means 4 GiB) the least recently used entries
 * go. Call it before the context compiles. */
RVG_API rvg_status rvg_context_use_cache_folder(rvg_context *context, const char *folder,
                                                uint64_t limit_bytes);

#endif
