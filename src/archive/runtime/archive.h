/* A .rvg file, and an archive that was opened from one. docs/ahead-of-time.md gives the format. */
#ifndef ARCHIVE_ARCHIVE_H
#define ARCHIVE_ARCHIVE_H

#include <graph/archive.h>

#include "base/dims.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "weights are used as they are stored");

enum { FORMAT_VERSION = 2, WEIGHTS_ALIGNMENT = 4096, BLOB_ALIGNMENT = 64 };

struct file_header {
    char magic[sizeof RVG_ARCHIVE_MAGIC - 1];
    uint64_t index_checksum; /* of everything from `version` up to the weights */
    uint64_t version;
    uint64_t file_bytes;
    uint64_t weights_offset;
    uint64_t weights_checksum;
};

/* The checksums that the file ought to have. The header's offset and size are within it. */
uint64_t index_checksum(const struct file_header *file);
uint64_t weights_checksum(const struct file_header *file);

/* A hash of the library's sources, made by the build. Descriptors and packings mean the same to two
 * builds that have the same one. */
extern const char source_fingerprint[];

/* The sections of an entry, which are read when it is loaded. */
struct entry_sections {
    struct bytes source, compiled;
};

struct rvg_archive {
    struct arena arena;
    rvg_archive_info info; /* it holds a reference to the data */
    const char *name;      /* for messages */
    const char *fingerprint;
    VEC(struct bytes) blobs;     /* in the weights */
    VEC(struct bytes) constants; /* sections that tell how to recover each */
    struct entry_sections *sections;
    size_t weights_bytes;
};

/* Data that keeps the archive's bytes alive. */
rvg_status archive_blob(const rvg_archive *archive, const rvg_allocator *allocator, size_t index,
                        rvg_data **blob);

/* RVG_INVALID unless the pointers are there and the entry exists. */
rvg_status archive_check_entry(const rvg_archive *archive, const void *context, size_t entry,
                               const void *result);

#endif
