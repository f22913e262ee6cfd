/* Reading regular files. A copy in memory, unlike a mapping, is safe from whoever writes next. */
#ifndef BASE_INPUT_FILE_H
#define BASE_INPUT_FILE_H

#include <graph/status.h>
#include <stddef.h>
#include <sys/stat.h>

struct input_file {
    int descriptor;
    struct stat facts; /* when it was opened */
};

/* Refuses all but a regular file. Close it after a success. */
rvg_status input_file_open(const char *path, struct input_file *file);
void input_file_close(const struct input_file *file);

#define FILE_CHANGED() RVG_FAIL(RVG_SYSTEM_ERROR, "it changed while it was being read")

rvg_status input_file_read(const struct input_file *file, size_t offset, size_t bytes, void *into);

#endif
