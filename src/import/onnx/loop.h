/* What Loop and Scan have in common: a body that runs in turns. */
#ifndef IMPORT_ONNX_LOOP_H
#define IMPORT_ONNX_LOOP_H

#include "import/onnx/subgraph.h"

/* More turns than any machine will run. */
#define UNBOUNDED (INT64_C(1) << 48)

struct loop {
    struct node *node;
    const struct scheduled_graph *body;
    /* As in a Loop, the body first takes the turn's number and a condition, and first gives the
     * next condition. The states follow, and then the rows or the results. */
    bool has_controls;
    int64_t turns;           /* the most; it may be open, or UNBOUNDED */
    struct value *limit;     /* a count of turns that only the program knows, or null */
    struct value *condition; /* for the next turn; null if it is always true */
    value_list states, sequences;
    size_t result_count;
    struct value **results; /* each stacked along its first axis; null if it is not wanted */
};

/* Leaves the last states and the results in the loop. */
void onnx_run_loop(struct loop *loop);

#endif
