/* Models read from ONNX files and oneDNN Graph JSON files, which are told apart by their content.
 * A model gives a graph for each set of input shapes, and all those
 * graphs share its weights. */
#ifndef GRAPH_MODEL_H
#define GRAPH_MODEL_H

#include "graph.h"

typedef struct rvg_model rvg_model;

/* External data is read only from the model's own folder. */
RVG_API rvg_status rvg_model_open(const rvg_allocator *allocator, const char *path,
                                  rvg_model **model);

/* Gives all the bytes of the tensor whose external data has this location, or null. The caller's
 * reference must last until the model is closed. */
typedef rvg_data *rvg_data_finder(void *user, const char *location);

/* From bytes that are not kept; `name` is for messages. No file is read: external data comes from
 * `find`, which may be null. */
RVG_API rvg_status rvg_model_open_memory(const rvg_allocator *allocator, const char *name,
                                         const void *bytes, size_t size, rvg_data_finder *find,
                                         void *user, rvg_model **model);

RVG_API void rvg_model_close(rvg_model *model);

/* The absolute path of each file of external data that the model names; null past the last. */
RVG_API const char *rvg_model_data_file(const rvg_model *model, size_t index);

/* The inputs as the file declares them; a symbolic dimension is RVG_UNKNOWN. */
RVG_API size_t rvg_model_input_count(const rvg_model *model);
RVG_API const char *rvg_model_input_name(const rvg_model *model, size_t index);
RVG_API const rvg_tensor_desc *rvg_model_input_desc(const rvg_model *model, size_t index);

/* Builds the graph for `inputs`, one for each input; null takes the declared ones. Shape
 * arithmetic is folded away. The graph may outlive the model. */
RVG_API rvg_status rvg_model_graph(const rvg_model *model, const rvg_tensor_desc *inputs,
                                   rvg_graph **graph);

/* Whether the input's values decide a shape, as the shape of a Reshape does. Few models have one.
 */
RVG_API bool rvg_model_input_decides_shapes(const rvg_model *model, size_t index);

/* Like rvg_model_graph, with the dense values of such inputs; other inputs' data is not read. The
 * graph holds for these values alone: it keeps their ports, and ignores what is passed there. */
RVG_API rvg_status rvg_model_graph_for_values(const rvg_model *model, const rvg_tensor *inputs,
                                              rvg_graph **graph);

#endif
