/* A model's local functions. The scheduler inlines their calls. */
#ifndef IMPORT_ONNX_FUNCTIONS_H
#define IMPORT_ONNX_FUNCTIONS_H

#include "import/onnx/model.h"

/* Of a graph or a function, with its calls inlined. */
struct code_size {
    size_t nodes, ports; /* attributes count as ports */
};

struct function {
    const Onnx__FunctionProto *proto;
    const char *domain, *name, *overload;
    VEC(Onnx__AttributeProto *) defaults;
    enum { UNMEASURED, BEING_MEASURED, MEASURED } state;
    struct code_size size;
};

struct functions {
    struct arena *arena;
    struct function *items; /* sorted */
    size_t count;
};

/* One call, while it is being inlined. */
struct call {
    const struct function *function;
    const Onnx__NodeProto *node; /* with its own references to attributes resolved */
};

rvg_status onnx_list_functions(const Onnx__ModelProto *model, struct functions *functions);

/* Gives null for a node that calls none. */
rvg_status onnx_find_function(const struct functions *functions, const Onnx__NodeProto *node,
                              struct function **function);

/* `depth` counts calls and subgraphs together. */
rvg_status onnx_check_nesting(int depth);

/* Refuses recursion, and a graph that is too large once inlined, in time linear in the file. */
rvg_status onnx_measure_graph(struct functions *functions, const Onnx__GraphProto *graph,
                              struct code_size *size);

/* Replaces a node of the function by a copy whose references have the call's attributes, or else
 * their defaults. A reference to neither is dropped. */
rvg_status onnx_bind_attributes(struct arena *arena, const struct call *call,
                                const Onnx__NodeProto **node);

#endif
