/* What the importers share of a model. */
#ifndef IMPORT_MODEL_H
#define IMPORT_MODEL_H

#include <graph/file.h>
#include <graph/model.h>
#include <stdatomic.h>

#include "base/arena.h"
#include "base/file_bytes.h"
#include "import/relations.h"

#define LENGTH(array) (sizeof(array) / sizeof *(array))

struct model_input {
    const char *name;
    const rvg_tensor_desc *desc;
    bool decides_shapes;
    const char *axis_names[RVG_MAX_RANK]; /* null where the file has none */
    int dims[RVG_MAX_RANK];               /* as rvg_model_input_dim */
    int value_dim;                        /* as rvg_model_input_value_dim */
    size_t id;                            /* the importer's own */
};

/* The files of a model's external data that exist, sorted by location. */
struct data_files {
    struct data_file {
        const char *location, *path;
        rvg_file_version version; /* when the model was opened */
    } *items;
    size_t count;
};

struct rvg_model {
    struct arena arena;
    rvg_model *original;   /* of one that overrides defaults: the model whose memory it shares */
    atomic_size_t sharers; /* how many such models are open */
    const char *path;
    struct data_source {
        rvg_data_finder *find; /* null for a file, whose external data lies beside it */
        void *user;
    } external;
    const char **dim_names;
    size_t dim_count;
    /* A list that only grows, so that other threads may read it. It ends in the original's. */
    struct computed_bounds *_Atomic computed;
    const struct computed_bounds *inherited;

    /* The importer sets these. */
    struct model_input *inputs, *defaults;
    const char **output_names;
    size_t input_count, default_count, output_count;
    struct data_files data_files;
    const void *content;
    /* Fills an empty graph. The inputs fit the declared ones, and their data may be null. */
    rvg_status (*build)(const rvg_model *model, const rvg_tensor *inputs, rvg_graph *graph,
                        struct relations *relations);
};

/* Gives each unknown axis of the inputs its named dimension. */
rvg_status model_name_dims(rvg_model *model);

void model_free_computed_bounds(rvg_model *model);

enum { SIZES_DIFFER = -2 };

/* Checks the inputs against the declared ones, and lists the size that they give each named
 * dimension: a number, RVG_UNKNOWN or SIZES_DIFFER. */
rvg_status model_find_sizes(const rvg_model *model, const rvg_tensor *inputs, struct arena *arena,
                            int64_t **sizes);

/* The importers. They keep no pointer into the file. */
rvg_status read_onnx_model(rvg_model *model, struct file_bytes file);
rvg_status read_json_model(rvg_model *model, struct file_bytes file);

/* For docs/ops.md: the ONNX operators, null past the last, and the op of each, if it names one. */
const char *onnx_operator_name(size_t index, const char **kind);

#endif
