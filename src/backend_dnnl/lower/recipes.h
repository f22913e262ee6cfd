/* What each kind of op is lowered to. */
#ifndef BACKEND_DNNL_LOWER_RECIPES_H
#define BACKEND_DNNL_LOWER_RECIPES_H

#include "backend_dnnl/lower/step_builder.h"

struct recipe {
    enum primitive_kind primitive;
    enum preferred_layout layout;
    /* Fills in the slots, params, space and frame. False if the op has no such form. */
    bool (*describe)(struct step_builder *builder, const struct op *op);
    const char *view_name; /* in `explain`, for an op that can be addressing */
    bool takes_no_post_ops;
};

/* Null for an op that has none. */
const struct recipe *recipe_of(const struct op *op);

/* The row of cpu/function.h that an op of one function is; else -1. */
int function_of(const struct op *op);

#endif
