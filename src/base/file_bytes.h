/* Telling what a file is by its bytes. Built on the public API alone, for readers of any layer. */
#ifndef BASE_FILE_BYTES_H
#define BASE_FILE_BYTES_H

#include <graph/status.h>
#include <stdbool.h>
#include <string.h>

struct file_bytes {
    const char *bytes;
    size_t size;
};

static inline bool holds_at(struct file_bytes file, size_t offset, const char *text)
{
    return file.size >= offset + strlen(text) && !memcmp(file.bytes + offset, text, strlen(text));
}

#define LFS_POINTER "version https://git-lfs"

/* A checkout without Git LFS has a small text in place of each large file. `start` need only hold
 * as many bytes as LFS_POINTER. */
static inline rvg_status refuse_lfs_pointer(struct file_bytes start)
{
    if (holds_at(start, 0, LFS_POINTER))
        return RVG_FAIL(RVG_INVALID,
                        "this is a Git LFS pointer; fetch the file with 'git lfs pull'");
    return RVG_OK;
}

#endif
