/* Models read from ONNX files and oneDNN Graph JSON files, which are told apart by their content.
 * A model gives a graph for each set of input shapes or bounds, and all those graphs share its
 * weights. */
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

/* The names of the inputs that have a default; null past the last. They are constants, and are not
 * among the inputs above. */
RVG_API const char *rvg_model_default_name(const rvg_model *model, size_t index);

/* Gives a model in which the defaults among `names` are inputs, after the others and in the file's
 * order. Other names are passed over. The two share their weights, and are closed in any order. */
RVG_API rvg_status rvg_model_override_defaults(rvg_model *model, const char *const *names,
                                               size_t count, rvg_model **overridden);

/* The outputs, in the order in which its graphs have them. */
RVG_API size_t rvg_model_output_count(const rvg_model *model);
RVG_API const char *rvg_model_output_name(const rvg_model *model, size_t index);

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

/* The named dimensions of the inputs: ONNX's dim_param. An unknown axis without a name has one of
 * its own, such as "image_axis0". */
RVG_API size_t rvg_model_dim_count(const rvg_model *model);
RVG_API const char *rvg_model_dim_name(const rvg_model *model, size_t index);

/* The index of the named dimension that an input's axis has, or RVG_UNKNOWN if it has none. */
RVG_API int rvg_model_input_dim(const rvg_model *model, size_t input, int axis);

/* An input of one integer that decides shapes is a named dimension too: "total" gives
 * "total_value", whose size is the input's value. This gives its index, or RVG_UNKNOWN. */
RVG_API int rvg_model_input_value_dim(const rvg_model *model, size_t input);

typedef enum rvg_bounds_origin {
    RVG_BOUNDS_NONE,
    RVG_BOUNDS_GIVEN,      /* by the user, so they are never widened */
    RVG_BOUNDS_FIRST_SEEN, /* this and the next are set by rvg_model_widen_bounds */
    RVG_BOUNDS_GROWN,
    RVG_BOUNDS_DEFAULT, /* set by rvg_model_default_bounds */
} rvg_bounds_origin;

/* Of one named dimension, both included; equal ones fix it. The functions below take an array with
 * an item for each named dimension of the model. Start with all zeros. */
typedef struct rvg_bounds {
    rvg_bounds_origin origin;
    int64_t low, high;
} rvg_bounds;

/* Widens the bounds so that they hold the shapes of `inputs`. The first size n gives 1 to n, so a
 * batch of 1 stays fixed until it varies, and a size past the bound gives twice that size. */
RVG_API rvg_status rvg_model_widen_bounds(const rvg_model *model, const rvg_tensor *inputs,
                                          rvg_bounds *bounds);

/* The same rule without a model, for one size of each dimension. A negative size is passed over. */
RVG_API void rvg_widen_bounds(rvg_bounds *bounds, const int64_t *sizes, size_t count);

/* Gives bounds to each dimension that has none, and no size in `inputs`: 1 to 8 for a batch, but 1
 * if there are several lengths; 0 to 2,048 for a name with "past"; else 1 to 2,048. If a length
 * has a higher bound already, the others get that. */
RVG_API rvg_status rvg_model_default_bounds(const rvg_model *model, const rvg_tensor *inputs,
                                            rvg_bounds *bounds);

/* For another try, after an open graph was refused. It fixes the batch or, once that is fixed,
 * every dimension that has a size in `inputs`. False if there is nothing more to fix. */
RVG_API bool rvg_model_narrow_bounds(const rvg_model *model, const rvg_tensor *inputs,
                                     rvg_bounds *bounds);

/* An integer that the model computes from its data, and that then decides a shape, is a computed
 * dimension with its tensor's name. Unless its bounds follow from the ops, they are 0 to 2,048. The
 * next two set others for the graphs to come. Any thread may call them. */
enum { RVG_USUAL_COMPUTED_BOUND = 2048 };
RVG_API rvg_status rvg_model_bound_computed(rvg_model *model, const char *name, int64_t low,
                                            int64_t high);

/* After an execution passed a bound, this makes room for twice what was needed. It is RVG_INVALID,
 * and leaves the message as it is, if the bound was given or follows from the ops. */
RVG_API rvg_status rvg_model_widen_computed(rvg_model *model, const char *name, int64_t needed);

/* Like rvg_model_graph_for_values, but each dimension that has bounds is open; see dims.h. Sizes in
 * `inputs` fix the other dimensions, and those to which they give two different sizes.
 *
 * Ops may relate dimensions. A mask's length may become "past + length", which then needs no bounds
 * of its own, and a table of positions may lower a bound. The graph's table tells the outcome.
 *
 * RVG_UNSUPPORTED says that an op cannot be open, or that the open graph would not serve the sizes
 * in `inputs`. A graph for those shapes alone may still be built. */
RVG_API rvg_status rvg_model_graph_for_bounds(const rvg_model *model, const rvg_tensor *inputs,
                                              const rvg_bounds *bounds, rvg_graph **graph);

#endif
