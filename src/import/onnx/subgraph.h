/* Importing the subgraphs of If, Loop and Scan.
 *
 * A subgraph is first tried as a scan of the graph. Only importing it shows whether it can be one,
 * and a graph cannot drop ops. So a node that fails then declines, and the graph is built again. */
#ifndef IMPORT_ONNX_SUBGRAPH_H
#define IMPORT_ONNX_SUBGRAPH_H

#include "import/onnx/node.h"

typedef VEC(struct value *) value_list;

void onnx_append(struct node *node, value_list *list, struct value *value);

/* Gives the subgraph's inputs these values, imports its nodes, and lists its outputs. The list is
 * null after an error. */
struct value **onnx_import_subgraph(struct node *node, const struct scheduled_graph *graph,
                                    value_list inputs);

/* False inside another scan, and once the node has declined. */
bool onnx_may_scan(const struct node *node);

/* If the node has failed for what a scan cannot do, asks for the graph to be built again. */
void onnx_decline_scan(struct node *node);

struct scan {
    int64_t turns;
    bool is_conditional;
    size_t state_count;
    value_list tensors; /* which each end takes and replaces, without the token */

    /* Set by onnx_begin_scan. */
    struct value *token;
    size_t first_op;
    int64_t random_streams;
};

/* As the ops ScanBegin and ScanEnd. */
void onnx_begin_scan(struct node *node, struct scan *scan);
void onnx_end_scan(struct node *node, struct scan *scan);

/* The one boolean of a condition, as a scalar. */
struct value *onnx_condition(struct node *node, struct value *condition);

/* The same values, with the axis first or with the first axis there. */
struct value *onnx_move_to_front(struct node *node, struct value *x, int axis);
struct value *onnx_move_from_front(struct node *node, struct value *x, int axis);

/* Row `index` along the first axis, without that axis. */
struct value *onnx_row(struct node *node, struct value *x, int64_t index);

/* Joins tensors of one shape along a new axis. There is at least one. */
struct value *onnx_stack(struct node *node, value_list rows, int axis);

#endif
