/* What the importers share of a model. */
#ifndef IMPORT_MODEL_H
#define IMPORT_MODEL_H

#include <graph/file.h>
#include <graph/model.h>

#include "base/arena.h"
#include "base/file_bytes.h"

#define LENGTH(array) (sizeof(array) / sizeof *(array))

struct model_input {
    const char *name;
    const rvg_tensor_desc *desc;
    bool decides_shapes;
};

/* The files of a model's external data that exist, sorted by location. */
struct data_files {
    struct data_file {
        const char *location, *path;
        rvg_file_version version; /* when the model was opened */
    } * items;
    size_t count;
};

struct rvg_model {
    struct arena arena;
    const char *path;
    struct data_source {
        rvg_data_finder *find; /* null for a file, whose external data lies beside it */
        void *user;
    } external;

    /* The importer sets these. */
    struct model_input *inputs;
    size_t input_count;
    struct data_files data_files;
    const void *content;
    /* Fills an empty graph. The inputs fit the declared ones, and their data may be null. */
    rvg_status (*build)(const rvg_model *model, const rvg_tensor *inputs, rvg_graph *graph);
};

/* The importers. They keep no pointer into the file. */
rvg_status read_onnx_model(rvg_model *model, struct file_bytes file);
rvg_status read_json_model(rvg_model *model, struct file_bytes file);

/* For docs/ops.md: the ONNX operators, null past the last, and the op of each, if it names one. */
const char *onnx_operator_name(size_t index, const char **kind);

#endif
