/* The state of one lowering. */
#ifndef BACKEND_DNNL_LOWER_LOWERING_H
#define BACKEND_DNNL_LOWER_LOWERING_H

#include "backend_dnnl/lower/request.h"
#include "backend_dnnl/lower/view.h"

/* What is known of one tensor. */
struct placement {
    /* Its buffer is null until the tensor's values are in memory. They may be there in a narrower
     * float than the tensor's. */
    struct view view;
    const struct quantized *quantized; /* the same values as integers with scales, or null */
    const struct sparse_weights *sparse_weights; /* as a product last packed it, or null */
    /* Writing it here saves a later op a copy: in an output or a slice of a concatenation or, with
     * no buffer, anywhere in these strides. Absent if no op has a preference. */
    struct view preferred_view;
    int innermost; /* the axis that is expected to be contiguous */
    /* See precision.c. The second speaks of the op that makes the tensor. */
    bool is_stored_in_f16, is_computed_in_f16;
};

struct lowering {
    const struct lowering_request *request;
    struct arena arena;
    struct executable *executable;
    struct placement *placements; /* by tensor id */
    struct view *output_of_end;   /* by op id */
    VEC(struct buffer *) scratch;
    VEC(struct buffer *) inputs, outputs;
    struct buffer extents;
    size_t stage; /* that the steps so far reach; see dim_stage */
    struct known_weights *known_weights;
    VEC(rvg_data *) derived;               /* constants that lowering made */
    struct scaling **listed_scalings;      /* by op id */
    struct step_builder *builder;          /* reused from step to step */
    VEC(struct step_candidate) candidates; /* likewise */
    size_t partition;                      /* that new steps belong to */
    bool is_alone; /* that partition has one op, which is therefore fused with nothing */
    struct kernel_memo *memo;
    struct open_scan *scan; /* whose body is being lowered, or null */
};

static inline struct placement *placement_of(const struct lowering *l, const struct tensor *tensor)
{
    return &l->placements[tensor->id];
}

/* The type in which a step writes the tensor. */
static inline rvg_dtype stored_type(const struct lowering *l, const struct tensor *tensor)
{
    return placement_of(l, tensor)->is_stored_in_f16 ? RVG_F16 : storage_type(tensor->desc.dtype);
}

/* Dense, with the predicted axis innermost. */
static inline struct memory_desc natural_layout(const struct lowering *l,
                                                const struct tensor *tensor)
{
    int order[RVG_MAX_RANK] = {0}, innermost = placement_of(l, tensor)->innermost,
        rank = tensor->desc.rank;

    for (int i = 0; i < rank; i++)
        order[i] = i == rank - 1 ? innermost : i + (i >= innermost);
    return memory_dense(stored_type(l, tensor), rank, tensor->desc.dims, order);
}

static inline bool computes_in_f16(const struct lowering *l, const struct op *op)
{
    return placement_of(l, op->outputs[0])->is_computed_in_f16;
}

/* Lowering adds formulas to it, but only in an open graph, of which it has its own copy. */
static inline rvg_dims *dims_of(const struct lowering *l)
{
    return rvg_graph_dims(l->request->graph);
}

static inline const struct log *log_of(const struct lowering *l)
{
    return l->request->is_quiet ? NULL : &l->request->context->log;
}

static inline const struct arithmetic *arithmetic_of(const struct lowering *l)
{
    return l->request->arithmetic ? l->request->arithmetic : &l->request->context->arithmetic;
}

#endif
