/* The state that the parts of lowering share. */
#ifndef BACKEND_DNNL_LOWER_LOWERING_H
#define BACKEND_DNNL_LOWER_LOWERING_H

#include "backend_dnnl/lower/index_map.h"
#include "backend_dnnl/lower/lower.h"
#include "base/dtype.h"
#include "cpu/kernel_memo.h"

/* A piece of memory: a port, a constant, or scratch that is yet to be planned. */
struct buffer {
    enum space space;
    uint32_t index;     /* among the lowering's buffers for scratch; else of the port */
    rvg_data *constant; /* for SPACE_WEIGHTS */
    int64_t bytes;
    size_t uses;  /* as an argument of a step */
    bool is_live; /* these three are set when storage is planned */
    size_t first_step, last_step;
    struct conversion *conversion; /* its latest copy in another layout, for the next reader */
};

/* A tensor in a buffer. */
struct view {
    struct buffer *buffer;
    int64_t offset; /* in elements */
    struct memory_desc memory;
};

struct conversion {
    struct view from, to;
};

struct placement {
    /* Its buffer is null until the tensor's values are in memory. They may be there in a narrower
     * float than the tensor's. */
    struct view view;
    const struct quantized *quantized; /* the same values as levels, or null */
    /* Where a later op wants it, to save a copy: in an output or a slice of a concatenation, or,
     * with no buffer, just in these strides. Absent if none cares. */
    struct view preferred_view;
    int innermost; /* the axis that is expected to be contiguous */
};

struct lowering {
    const struct lowering_request *request;
    struct arena arena;
    struct executable *executable;
    struct placement *placements; /* by tensor id */
    struct view *output_of_end;   /* by op id */
    VEC(struct buffer *) scratch;
    VEC(struct buffer *) inputs, outputs;
    struct known_weights *known_weights;
    VEC(rvg_data *) derived;          /* constants that lowering made */
    struct scaling **listed_scalings; /* by op id */
    struct step_builder *builder;     /* reused from step to step */
    size_t partition;                 /* that new steps belong to */
    bool is_alone; /* that partition has one op, which is therefore fused with nothing */
    struct kernel_memo memo;
};

static inline struct placement *placement_of(const struct lowering *l, const struct tensor *tensor)
{
    return &l->placements[tensor->id];
}

static inline const struct log *log_of(const struct lowering *l)
{
    return l->request->is_quiet ? NULL : &l->request->context->log;
}

static inline const struct arithmetic *arithmetic_of(const struct lowering *l)
{
    return l->request->arithmetic ? l->request->arithmetic : &l->request->context->arithmetic;
}

static inline bool is_empty(const struct tensor *tensor)
{
    return rvg_desc_elements(&tensor->desc) == 0;
}

static inline bool view_equal(const struct view *a, const struct view *b)
{
    return a->buffer == b->buffer && a->offset == b->offset && memory_equal(&a->memory, &b->memory);
}

static inline struct memory_desc row_major(const struct tensor *tensor)
{
    return memory_dense(storage_type(tensor->desc.dtype), tensor->desc.rank, tensor->desc.dims,
                        NULL);
}

/* ports.c */

/* Gives the inputs, outputs and constants their buffers. */
rvg_status bind_ports(struct lowering *l);

/* Records where a tensor is, and copies it to each output that is somewhere else. */
rvg_status place_tensor(struct lowering *l, const struct tensor *tensor, const struct view *view);

/* layouts.c */

/* Predicts each tensor's innermost axis, from the inputs on. */
void propagate_layouts(struct lowering *l);

/* Dense, with that axis innermost. */
struct memory_desc natural_layout(const struct lowering *l, const struct tensor *tensor);

/* Passes wishes back from the outputs. A concatenation's preferred is where it will be. */
rvg_status propagate_preferred_views(struct lowering *l);

/* views.c */

/* The map of a transpose, reshape or reorder, in each direction. False for any other op, and
 * where there is none. */
bool map_forward(const struct op *op, const struct memory_desc *input, struct memory_desc *output);
bool map_backward(const struct op *op, const struct memory_desc *output, struct memory_desc *input);

/* Likewise forward, and of a broadcast or a slice too. */
bool map_view(const struct op *op, struct view *view);

/* The part of a concatenation's `whole` that begins at `start` and holds `part`. */
struct view concat_slice(const struct op *op, const struct view *whole, int64_t start,
                         const struct tensor *part);

rvg_status lower_view(struct lowering *l, const struct op *op);

/* Whether a cast only widens floats, so that its readers can load its input instead. */
bool is_widening_cast(const struct op *op);

/* Takes the op that follows too, if that quantises the whole with one scale. */
rvg_status lower_concat(struct lowering *l, struct op *const *ops, size_t count, size_t *taken);

/* order.c */

/* Orders a partition's ops so that those which can share a step are neighbours. `chain_of` has an
 * entry for each op id, and is null at first. */
struct op_chain;
rvg_status order_for_fusion(struct lowering *l, struct op_chain **chain_of, struct op **ops,
                            size_t count);

/* fuse.c */

/* Makes one step of as many of the first ops as it can, and says how many that was. */
rvg_status lower_fused(struct lowering *l, struct op *const *ops, size_t count, size_t *taken);

/* steps.c */

/* Scratch for a dense tensor. */
rvg_status new_scratch(struct lowering *l, const struct memory_desc *memory, struct view *view);

/* The primitive for `desc`, portable or for the request's target. */
rvg_status find_primitive(struct lowering *l, const struct primitive_desc *desc, bool portable,
                          struct primitive **primitive);

/* Takes over the reference to the primitive, also when it fails. */
rvg_status emit_step(struct lowering *l, struct primitive *primitive, const struct view *args);

/* A step for an op that moves no data. */
rvg_status emit_addressing(struct lowering *l, const char *name);

/* An elementwise step or a copy, whose last argument is its destination. If that is a constant, so
 * are the others, and it is computed at once. */
rvg_status emit_plain(struct lowering *l, const struct primitive_desc *desc,
                      const struct view *args);

/* It converts between types, and emits nothing if the views are equal or empty. */
rvg_status emit_copy(struct lowering *l, enum primitive_kind kind, const struct view *from,
                     const struct view *to);

/* conversion.c */

/* Dense, with the order of axes and the broadcasts that `memory` has. */
struct memory_desc compact_like(const struct memory_desc *memory, rvg_dtype dtype);

/* Replaces a view by a copy in `layout`, unless an earlier reader has made that. */
rvg_status convert_view(struct lowering *l, struct view *view, const struct memory_desc *layout);

/* Converts a view of 4-bit elements to its storage type. */
rvg_status widen_to_bytes(struct lowering *l, struct view *view);

/* weights.c */

/* A dense constant for the caller to fill. */
rvg_status new_constant(struct lowering *l, const struct memory_desc *memory, struct view *view);

/* Of a constant's element [0, 0, ...]. */
char *view_address(const struct view *view);

/* Whether a view is one constant value that an f32 holds. */
bool view_literal(const struct view *view, float *value);

/* Where a step finds a constant, which is packed if `packing` is not null. */
rvg_status locate_weights(struct lowering *l, const struct view *view,
                          const struct packing *packing, struct location *location);

void forget_weights(struct lowering *l);

/* storage.c */

/* Finds what can be done in place, and gives the scratch buffers their offsets. */
rvg_status plan_storage(struct lowering *l);

#endif
