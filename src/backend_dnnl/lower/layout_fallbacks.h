/* What a step can give up when its primitive declines the layouts or types that it was offered. */
#ifndef BACKEND_DNNL_LOWER_LAYOUT_FALLBACKS_H
#define BACKEND_DNNL_LOWER_LAYOUT_FALLBACKS_H

#include "backend_dnnl/lower/step_builder.h"

/* A set of these is an unsigned. Each adds copies before or after the step. */
enum layout_fallback {
    WRITE_NATURAL = 1 << 0, /* the destinations ignore their preferred views */
    WIDEN = 1 << 1,         /* the slots of narrow floats are converted to f32 */
    REORDER_SLOT = 1 << 2,  /* shifted left by i: slot i is copied to its natural layout */
};

/* The set of those that would change the built step. */
unsigned layout_fallbacks(const struct step_builder *builder);

/* Gives the descriptor's arguments the layouts that follow from a set of fallbacks. Returns the
 * bytes that the copies to and from those layouts will read and write on each run. */
double select_layouts(struct step_builder *builder, unsigned fallbacks);

#endif
