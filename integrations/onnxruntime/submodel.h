/* Some nodes of ONNX Runtime's graph as an ONNX model of their own, for rvgraph's importer. */
#ifndef ONNXRUNTIME_SUBMODEL_H
#define ONNXRUNTIME_SUBMODEL_H

#include "onnxruntime/mapped_file.h"

/* Large constants stay out of the model's bytes, unless they are embedded. */
enum keeping { BORROW_WEIGHTS, COPY_MAPPED_WEIGHTS, EMBED_WEIGHTS };

struct selection {
    const OrtGraph *graph;
    struct nodes nodes;
    struct values inputs, outputs; /* constants and repeats among the inputs are passed over */
    enum keeping keeping;
};

/* One of ONNX Runtime's initializers. */
struct constant {
    const char *name;
    rvg_tensor_desc desc;
    struct mapped_file file;
    bool is_copy;   /* else `data` is borrowed from ONNX Runtime */
    rvg_data *data; /* null for one that is embedded, */
    size_t offset;  /* and then its place in the bytes */
};

/* All zeros is the empty one. */
struct submodel {
    struct arena arena;
    unsigned char *bytes; /* on the heap */
    size_t size;
    VEC(struct constant) constants; /* the location of an external one is its index, in decimal */
};

/* Release `submodel` in any case. */
rvg_status submodel_write(const struct selection *selection, struct submodel *submodel);
rvg_status submodel_from_bytes(const void *bytes, size_t size, struct submodel *submodel);
void submodel_release(struct submodel *submodel);

/* The submodel must last as long as the model. */
rvg_status submodel_open(struct submodel *submodel, const char *name, rvg_model **model);

#endif
