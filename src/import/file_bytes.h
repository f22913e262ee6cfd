/* The bytes of a model's file. */
#ifndef IMPORT_FILE_BYTES_H
#define IMPORT_FILE_BYTES_H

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

#endif
