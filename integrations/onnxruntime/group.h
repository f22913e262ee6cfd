/* A group of nodes that ONNX Runtime has fused into one, and its programs. */
#ifndef ONNXRUNTIME_GROUP_H
#define ONNXRUNTIME_GROUP_H

#include <stdatomic.h>

#include "onnxruntime/provider.h"
#include "onnxruntime/submodel.h"

enum { MAX_VARIANTS = 32, MAX_NARROWINGS = 2 };

/* Inputs and outputs, by their positions in the group, that the session has bound to one buffer. */
struct pairs {
    rvg_in_place_pair *items;
    size_t count, capacity;
};

/* What a program is wanted for. */
struct occasion {
    rvg_tensor *inputs;
    rvg_tensor_desc *descs; /* the same again, as programs take them */
    const void **data;
    struct pairs states;
};

/* A program for all input shapes within some bounds, and one set of values that decide shapes. */
struct variant {
    struct arena arena;
    atomic_size_t references;
    bool is_overridden;       /* as its source is */
    struct occasion occasion; /* that it was compiled for; it has data only of those values */
    bool *needs_same_value;   /* for each input: it decides shapes, and is no open dimension */
    rvg_program *program;     /* null where rvgraph refused, and ONNX Runtime's kernels run */
};

/* A port of the submodel or the archive, and its place among the fused node's. */
struct binding {
    const char *name;
    size_t place; /* UNBOUND for an output that nothing reads */
};

/* What programs are compiled from. */
struct source {
    struct submodel submodel;
    rvg_model *model;
    bool is_overridden; /* the session gave a constant other values than the model's */
};

struct group {
    OrtNodeComputeInfo base;
    struct arena arena;
    const struct provider *provider;
    const char *name;
    struct binding *inputs, *outputs;
    size_t input_count, output_count;
    rvg_program *loaded; /* if the group came as an archive; else the rest applies */

    struct source stated; /* with the model's constants, which last only until the session runs */
    struct stated_constant {
        size_t place; /* among the fused node's inputs */
        rvg_digest digest;
    } *constants;
    struct source *_Atomic settled; /* with the session's constants, from the first run on */
    OrtSession *_Atomic fallback;
    struct variant *variants[MAX_VARIANTS]; /* under the shared lock; the latest used first */
    rvg_bounds *bounds;                     /* likewise; they hold all the shapes seen so far */
    atomic_size_t refusals[MAX_NARROWINGS]; /* how often each try in turn has not been enough */
    atomic_size_t value_misses;   /* how often only the values that decide shapes were new */
    atomic_size_t refused_misses; /* that count, when a program for all values was last refused */
};

/* Destroy `*group` in any case. */
rvg_status group_create(const struct provider *provider, const OrtGraph *graph,
                        const OrtNode *fused, struct group **group, OrtNode **context_node);
void group_destroy(struct group *group);

/* source.c */

/* Notes where each constant of the stated source arrives, and what it holds. */
rvg_status note_constants(struct group *group, struct values fused_inputs);

/* Sets the group's `settled`, unless that is done. */
rvg_status settle_source(struct group *group, const OrtKernelContext *kernel);
void source_release(struct source *source);

/* variants.c */

bool same_type_and_shape(const rvg_tensor_desc *a, const rvg_tensor_desc *b);

/* Whether the model's inputs are fully known, and their values decide no shape. */
bool has_fixed_shapes(const rvg_model *model);

/* With the inputs that the model declares. Without a model, the caller fills them in. */
rvg_status occasion_create(struct arena *arena, const struct group *group, const rvg_model *model,
                           struct occasion *occasion);

bool same_pairs(struct pairs a, struct pairs b);

/* Finds or compiles. Which ports share a buffer shows only once a program has told the outputs'
 * shapes. Until then any states will do, and the latest variant's are the best guess. */
enum states_wanted { ANY_STATES, THESE_STATES };
rvg_status variant_take(struct group *group, const struct source *source,
                        const struct occasion *occasion, enum states_wanted wanted,
                        struct variant **variant);
void variant_release(struct variant *variant);
void variants_forget(struct group *group);

/* compile.c: leaves `*program` null, with a warning, if rvgraph refuses. */
rvg_status compile_for(struct group *group, const rvg_model *model, const struct occasion *occasion,
                       rvg_program **program);

/* Likewise, but the program reads the `hidden` inputs as it runs, and a refusal is no warning. */
rvg_status compile_for_any_values(struct group *group, const rvg_model *model,
                                  const struct occasion *occasion, const bool *hidden,
                                  rvg_program **program);

/* compute.c */
rvg_status group_compute(struct group *group, OrtKernelContext *kernel);

/* Gives the fused node a result that was computed elsewhere. */
rvg_status copy_to_output(const struct group *group, OrtKernelContext *kernel, size_t output,
                          const rvg_tensor_desc *desc, const void *data);

/* For rvg_context_options: runs tasks on the threads of the session that is computing. */
rvg_parallel_for run_on_session_threads;

/* fallback.c: runs the submodel in a session of its own. */
rvg_status fall_back(struct group *group, OrtKernelContext *kernel, struct arena *arena);

#endif
