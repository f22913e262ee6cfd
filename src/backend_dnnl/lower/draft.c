#include "backend_dnnl/lower/draft.h"

#include <string.h>

void draft_begin(struct draft *draft, enum primitive_kind kind)
{
    memset(&draft->desc, 0, sizeof draft->desc);
    draft->desc.kind = kind;
    draft->desc.arg_count = primitive_class_of(kind)->slot_count;
    draft->desc.attributes.fpmath = arithmetic_of(draft->lowering)->fpmath;
    memset(draft->args, 0, draft->desc.arg_count * sizeof *draft->args);
    draft->taken = draft->first_member = draft->member_count = draft->reads_levels = 0;
}

static const struct view *view_now(const struct draft *draft, const struct tensor *tensor)
{
    const struct placement *placement = placement_of(draft->lowering, tensor);

    for (size_t input = 0; draft->reads_levels >> input; input++)
        if (draft->reads_levels >> input & 1 && draft->ops[0]->inputs[input] == tensor)
            return &placement->quantized->levels;
    return &placement->view;
}

const struct memory_desc *memory_now(const struct draft *draft, const struct tensor *tensor)
{
    return &view_now(draft, tensor)->memory;
}

/* A broadcast stays one, but along the axes that a product or a window runs over. */
static struct memory_desc natural_source(const struct draft *draft,
                                         const struct memory_desc *memory,
                                         enum preferred_layout layout)
{
    struct memory_desc natural = *memory;
    bool is_batched = draft->desc.kind == PRIMITIVE_MATMUL;

    if (layout == CHANNELS_LAST)
        return memory_channels_last(memory->dtype, memory->rank, memory->dims);
    for (int axis = 0; is_batched && axis < memory->rank - 2; axis++)
        if (memory->strides[axis] == 0)
            natural.dims[axis] = 1;
    natural = memory_dense(memory->dtype, memory->rank, natural.dims, NULL);
    memcpy(natural.dims, memory->dims, sizeof natural.dims);
    return natural;
}

void draft_source(struct draft *draft, int slot, const struct tensor *tensor,
                  const struct memory_desc *memory, enum preferred_layout layout)
{
    struct draft_arg *arg = &draft->args[slot];

    *arg = (struct draft_arg){*view_now(draft, tensor)};
    arg->view.memory = *memory;
    if (layout != FOLLOWS_INPUTS)
        arg->natural = natural_source(draft, memory, layout);
}

bool frame_to_space(const struct memory_desc *frame, const struct memory_desc *memory,
                    const struct memory_desc *space, struct memory_desc *mapped)
{
    int order[RVG_MAX_RANK] = {0};

    axes_by_stride(frame, order);
    struct memory_desc sorted = map_permute(memory, order);

    return map_reshape(&sorted, space->rank, space->dims, mapped);
}

bool frame_from_space(const struct memory_desc *frame, const struct memory_desc *memory,
                      struct memory_desc *mapped)
{
    int order[RVG_MAX_RANK] = {0};

    axes_by_stride(frame, order);
    struct memory_desc sorted = map_permute(frame, order);

    if (!map_reshape(memory, sorted.rank, sorted.dims, &sorted))
        return false;
    *mapped = map_unpermute(&sorted, order);
    return true;
}

bool same_frame(const struct memory_desc *a, const struct memory_desc *b)
{
    struct memory_desc retyped = *a;

    retyped.dtype = b->dtype;
    return memory_equal(&retyped, b);
}

/* Strides alone are worth granting only if the primitive still writes along the same axis. */
static bool is_worth_granting(const struct view *wish, const struct memory_desc *natural)
{
    return wish->buffer || innermost_axis(&wish->memory) == innermost_axis(natural);
}

bool draft_destination(struct draft *draft, int arg, const struct tensor *tensor,
                       const struct memory_desc *frame, const struct memory_desc *natural)
{
    struct draft_arg *destination = &draft->args[arg];
    struct view wish = placement_of(draft->lowering, tensor)->wish;
    struct memory_desc unused;

    *destination = (struct draft_arg){.natural = *natural, .written = tensor, .frame = *frame};
    destination->natural.dtype = storage_type(tensor->desc.dtype);
    if (memory_is_present(&wish.memory) &&
        frame_to_space(frame, &wish.memory, natural, &wish.memory) &&
        is_worth_granting(&wish, natural))
        destination->view = wish;
    else
        destination->view.memory = destination->natural;
    return frame_from_space(frame, natural, &unused);
}

struct member *member_of(struct draft *draft, const struct tensor *tensor)
{
    for (size_t i = draft->member_count; i-- > 0;)
        if (draft->members[i].tensor == tensor)
            return &draft->members[i];
    return NULL;
}

struct member *add_member(struct draft *draft, const struct tensor *tensor,
                          const struct memory_desc *frame, struct value value)
{
    draft->members[draft->member_count] = (struct member){tensor, *frame, value};
    return &draft->members[draft->member_count++];
}

void take_op(struct draft *draft)
{
    const struct op *op = draft->ops[draft->taken++];

    for (size_t i = 0; i < op->input_count; i++) {
        struct member *member = member_of(draft, op->inputs[i]);

        if (member)
            member->reads++;
    }
}
