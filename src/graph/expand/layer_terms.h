/* Terms that the formulas of a recurrent layer and of its gradient share. */
#ifndef GRAPH_EXPAND_LAYER_TERMS_H
#define GRAPH_EXPAND_LAYER_TERMS_H

#include "graph/expand/expansion.h"

/* x times the transposed weights, plus the bias, in f32. */
struct tensor *term_layer_product(struct expansion *e, struct tensor *x, struct tensor *weights,
                                  struct tensor *bias);

/* The activation that an attribute names, and the gradient of x, given its result y. */
struct tensor *term_activation(struct expansion *e, const char *attribute, struct tensor *x);
struct tensor *term_activation_gradient(struct expansion *e, const char *attribute,
                                        struct tensor *x, struct tensor *y, struct tensor *dy);

/* Likewise, of x within the layer's `clip`. */
struct tensor *term_clipped_activation(struct expansion *e, const char *attribute,
                                       struct tensor *x);
struct tensor *term_clipped_gradient(struct expansion *e, const char *attribute, struct tensor *x,
                                     struct tensor *y, struct tensor *dy);

/* [steps, batch, 1]: whether the sequence has that time step. The op has lengths. */
struct tensor *term_live_steps(struct expansion *e);

#endif
