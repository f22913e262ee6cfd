/* The file of external data that ONNX Runtime maps an initializer from. Once the file is written
 * over, that memory holds other values, or raises SIGBUS. */
#ifndef ONNXRUNTIME_MAPPED_FILE_H
#define ONNXRUNTIME_MAPPED_FILE_H

#include "onnxruntime/ort.h"

struct mapped_file {
    const char *path; /* null if the initializer lies in ordinary memory */
    rvg_file_version version;
};

rvg_status find_mapped_file(struct arena *arena, const OrtGraph *graph,
                            const OrtValueInfo *initializer, struct mapped_file *file);

/* Whether the file has changed, and `address` lies in a mapping of it. */
bool is_spoiled(const struct mapped_file *file, const void *address);

#endif
