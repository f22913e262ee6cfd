/* The ops and tensors of a oneDNN Graph dump. docs/ops.md lists the forms that are read. */
#ifndef IMPORT_JSON_DUMP_H
#define IMPORT_JSON_DUMP_H

#include "import/json/tree.h"

/* One mention of a tensor by an op. */
struct dump_port {
    uint64_t id;
    char name[24];
    rvg_tensor_desc desc;
    struct dump_op *op;
    struct dump_tensor *tensor;
};

struct dump_tensor {
    struct dump_port *source,
        *reader;                     /* its producer's port, and the first of an op that reads it */
    bool is_computed_with, is_ended; /* by any op but End, and by End */
    size_t index;
};

struct dump_op {
    rvg_op_desc desc; /* but for its inputs and outputs, which are ports */
    uint32_t line;
    struct dump_port *inputs, *outputs;
    /* For the ordering. */
    struct dump_op *waiter;
    size_t inputs_seen;
    enum { UNSEEN, WAITING, ORDERED } state;
};

/* Reads an op, whose ports take the next places of `*ports`. All that is kept lies in the arena. */
rvg_status read_dump_op(struct arena *arena, const struct json *json, struct dump_port **ports,
                        struct dump_op *op);

/* Adds the op that `desc` describes in full, or ops with the meaning that oneDNN gives it. */
rvg_status add_dump_op(const struct dump_op *op, const rvg_op_desc *desc, rvg_graph *graph,
                       rvg_id *outputs);

#endif
