#include "backend_dnnl/lower/step_builder.h"

#include <string.h>

#include "backend_dnnl/quantize/scaling.h"

void begin_step(struct step_builder *builder, enum primitive_kind kind)
{
    memset(&builder->desc, 0, sizeof builder->desc);
    builder->desc.kind = kind;
    builder->desc.arg_count = primitive_class_of(kind)->slot_count;
    builder->desc.attributes.fpmath = arithmetic_of(builder->lowering)->fpmath;
    memset(builder->args, 0, builder->desc.arg_count * sizeof *builder->args);
    builder->taken = builder->first_member = builder->member_count = 0;
    builder->desc.attributes.chains_in_f16 =
        builder->ops && computes_in_f16(builder->lowering, builder->ops[0]);
    builder->sums_in_f16 = false;
}

static const struct view *view_now(const struct step_builder *builder, const struct tensor *tensor)
{
    const struct placement *placement = placement_of(builder->lowering, tensor);

    for (size_t input = 0; builder->quantized_inputs >> input; input++)
        if (builder->quantized_inputs >> input & 1 && builder->ops[0]->inputs[input] == tensor)
            return &placement->quantized->integers;
    return &placement->view;
}

const struct memory_desc *memory_now(const struct step_builder *builder,
                                     const struct tensor *tensor)
{
    return &view_now(builder, tensor)->memory;
}

/* Dense, except that a matmul's operand stays broadcast along its batch axes. */
static struct memory_desc natural_source(const struct step_builder *builder,
                                         const struct memory_desc *memory,
                                         enum preferred_layout layout)
{
    struct memory_desc natural = *memory;
    bool is_batched = builder->desc.kind == PRIMITIVE_MATMUL;

    if (layout == CHANNELS_LAST)
        return memory_channels_last(memory->dtype, memory->rank, memory_shape(memory).dims);
    for (int axis = 0; is_batched && axis < memory->rank - 2; axis++)
        if (memory->strides[axis] == 0)
            natural.dims[axis] = 1;
    natural = memory_dense(memory->dtype, memory->rank, natural.dims, NULL);
    return map_broadcast(&natural, memory->rank, memory_shape(memory).dims);
}

void set_source(struct step_builder *builder, int slot, const struct tensor *tensor,
                const struct memory_desc *memory, enum preferred_layout layout)
{
    struct step_arg *arg = &builder->args[slot];

    *arg = (struct step_arg){*view_now(builder, tensor)};
    arg->view.memory = *memory;
    if (layout != FOLLOWS_INPUTS)
        arg->natural = natural_source(builder, memory, layout);
}

bool frame_to_space(const struct memory_desc *frame, const struct memory_desc *memory,
                    const struct memory_desc *space, struct memory_desc *mapped)
{
    int order[RVG_MAX_RANK] = {0};

    axes_by_stride(frame, order);
    struct memory_desc sorted = map_permute(memory, order);

    return map_reshape(&sorted, space->rank, memory_shape(space).dims, mapped);
}

bool frame_from_space(const struct memory_desc *frame, const struct memory_desc *memory,
                      struct memory_desc *mapped)
{
    int order[RVG_MAX_RANK] = {0};

    axes_by_stride(frame, order);
    struct memory_desc sorted = map_permute(frame, order);

    if (!map_reshape(memory, sorted.rank, memory_shape(&sorted).dims, &sorted))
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

/* A preference for a buffer saves a copy. One for strides only may not, so it is followed only if
 * it keeps the primitive's own innermost axis. */
static bool is_worth_following(const struct view *preferred, const struct memory_desc *natural)
{
    return preferred->buffer || innermost_axis(&preferred->memory) == innermost_axis(natural);
}

bool set_destination(struct step_builder *builder, int arg, const struct tensor *tensor,
                     const struct memory_desc *frame, const struct memory_desc *natural)
{
    struct step_arg *destination = &builder->args[arg];
    struct view preferred = placement_of(builder->lowering, tensor)->preferred_view;
    struct memory_desc unused;

    *destination = (struct step_arg){.natural = *natural, .written = tensor, .frame = *frame};
    destination->natural.dtype = stored_type(builder->lowering, tensor);
    if (memory_is_present(&preferred.memory) &&
        frame_to_space(frame, &preferred.memory, natural, &preferred.memory) &&
        is_worth_following(&preferred, natural))
        destination->view = preferred;
    else
        destination->view.memory = destination->natural;
    return frame_from_space(frame, natural, &unused);
}

struct member *member_of(struct step_builder *builder, const struct tensor *tensor)
{
    for (size_t i = builder->member_count; i-- > 0;)
        if (builder->members[i].tensor == tensor)
            return &builder->members[i];
    return NULL;
}

struct member *add_member(struct step_builder *builder, const struct tensor *tensor,
                          const struct memory_desc *frame, struct value value)
{
    builder->members[builder->member_count] = (struct member){tensor, *frame, value};
    return &builder->members[builder->member_count++];
}

void take_op(struct step_builder *builder)
{
    const struct op *op = builder->ops[builder->taken++];

    if (!computes_in_f16(builder->lowering, op))
        builder->desc.attributes.chains_in_f16 = false;
    for (size_t i = 0; i < op->input_count; i++) {
        struct member *member = member_of(builder, op->inputs[i]);

        if (member)
            member->reads++;
    }
}
