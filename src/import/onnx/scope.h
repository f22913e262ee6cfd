/* The names of tensors in a graph, or in one call of a function. */
#ifndef IMPORT_ONNX_SCOPE_H
#define IMPORT_ONNX_SCOPE_H

#include "import/onnx/functions.h"

struct scope {
    struct scheduled_graph *graph; /* that its nodes join */
    struct scope *outer;           /* of a subgraph, which also sees those names */
    const struct call *call;       /* the innermost, or null */
    int64_t opset;
    int depth;
    struct name *names;
};

/* A name stands for a symbol, or else for `alias` in another scope, as the inputs and outputs of a
 * call do. An empty alias is an input that the call leaves out. */
struct meaning {
    struct symbol *symbol;
    struct scope *scope;
    const char *alias;
};

/* `arena` holds the table. */
rvg_status scope_define(struct arena *arena, struct scope *scope, const char *text,
                        struct meaning meaning);

/* Null unless the scope itself gives the name a symbol. */
struct symbol *scope_own_symbol(const struct scope *scope, const char *text);

/* Gives null for what is left out. */
rvg_status scope_look_up(struct scope *scope, const char *text, struct symbol **symbol);

#endif
