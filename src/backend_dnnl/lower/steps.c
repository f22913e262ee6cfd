#include "backend_dnnl/lower/steps.h"

#include "backend_dnnl/memory/weights.h"
#include "base/dtype.h"
#include "cpu/function.h"

rvg_status new_scratch(struct lowering *l, const struct memory_desc *memory, struct view *view)
{
    struct buffer *buffer;

    RVG_TRY(NEW(&l->arena, buffer, 1));
    *buffer = (struct buffer){SPACE_SCRATCH, l->scratch.count,
                              .bytes = memory_elements(memory) * dtype_bytes(memory->dtype)};
    *view = (struct view){buffer, 0, *memory};
    return PUSH(&l->arena, l->scratch, buffer);
}

rvg_status new_result(struct lowering *l, const struct memory_desc *memory, bool of_constants,
                      struct view *view)
{
    return (of_constants && !memory_is_open(memory) ? new_constant : new_scratch)(l, memory, view);
}

rvg_status find_primitive(struct lowering *l, const struct primitive_desc *desc, bool portable,
                          struct primitive **primitive)
{
    static const struct target generic;
    rvg_context *context = l->request->context;
    struct primitive_factory factory =
        context_factory(context, portable ? &generic : &l->request->target);

    factory.memo = l->memo;
    factory.log = log_of(l);
    rvg_status status = primitive_get(&factory, desc, primitive);

    /* Mapping code fails if the process has entered a sandbox since the context was made. */
    if (status != RVG_SYSTEM_ERROR || portable || context->perf_map)
        return status;
    log_line(log_of(l), LOG_DECISIONS, "using portable kernels: %s", rvg_last_error());
    return find_primitive(l, desc, true, primitive);
}

static rvg_status locate(struct lowering *l, const struct view *view, const struct packing *packing,
                         struct location *location)
{
    struct buffer *buffer = view->buffer;

    if (!buffer || (memory_elements(&view->memory) == 0 && !packing))
        return RVG_OK;
    location->advance = buffer->advance;
    if (buffer->constant)
        return locate_weights(l, view, packing, location);
    (buffer->whole ? buffer->whole : buffer)->uses++;
    location->space = buffer->space;
    location->index = buffer->index;
    location->offset = dim_multiply(dims_of(l), view->offset, dtype_bytes(view->memory.dtype));
    return RVG_OK;
}

rvg_status emit_step(struct lowering *l, struct primitive *primitive, const struct view *args)
{
    struct executable *executable = l->executable;
    struct step step = {primitive, .partition = l->partition};
    unsigned arg_count = primitive->plan.desc->arg_count;

    if (NEW(&executable->arena, step.args, arg_count) != RVG_OK ||
        PUSH(&executable->arena, executable->steps, step) != RVG_OK) {
        shared_release(primitive);
        return RVG_OUT_OF_MEMORY;
    }
    for (unsigned i = 0; i < arg_count; i++)
        RVG_TRY(locate(l, &args[i], primitive_packing(primitive, i), &step.args[i]));
    return RVG_OK;
}

rvg_status emit_addressing(struct lowering *l, const char *name)
{
    return PUSH(&l->executable->arena, l->executable->steps,
                (struct step){.view_name = name, .partition = l->partition});
}

/* With portable kernels, so that the result does not depend on the machine that compiles. */
static rvg_status compute_now(struct lowering *l, const struct primitive_desc *desc,
                              const struct view *args)
{
    struct primitive *primitive;
    char *addresses[MAX_ARGS];

    for (unsigned i = 0; i < desc->arg_count; i++)
        addresses[i] = view_address(&args[i]);
    RVG_TRY(find_primitive(l, desc, true, &primitive));
    char *scratch = rvg_allocate(&l->arena.allocator, primitive_scratch_bytes(primitive, 1));
    rvg_status status =
        scratch ? primitive_execute(primitive, addresses, NULL, scratch, &(struct workers){1})
                : RVG_OUT_OF_MEMORY;

    rvg_deallocate(&l->arena.allocator, scratch);
    shared_release(primitive);
    return status;
}

rvg_status emit_plain(struct lowering *l, const struct primitive_desc *desc,
                      const struct view *args)
{
    struct primitive *primitive;

    if (memory_elements(primitive_destination(desc)) == 0)
        return RVG_OK;
    if (args[desc->arg_count - 1].buffer->constant)
        return compute_now(l, desc, args);
    RVG_TRY(find_primitive(l, desc, false, &primitive));
    return emit_step(l, primitive, args);
}

rvg_status emit_copy(struct lowering *l, enum primitive_kind kind, const struct view *from,
                     const struct view *to)
{
    enum { DESTINATION = SOURCE_SLOTS };
    struct primitive_desc desc = {kind, DESTINATION + 1,
                                  .args = {{from->memory}, {to->memory, ARG_WRITTEN}}};
    struct post_ops *post = &desc.attributes.post;

    if (view_equal(from, to))
        return RVG_OK;
    post->stores[post->store_count++] = (struct store){RESULT_VALUE, DESTINATION};
    if (storage_type(from->memory.dtype) != storage_type(to->memory.dtype)) {
        desc.kind = PRIMITIVE_ELTWISE;
        post->ops[post->count++] =
            (struct post_op){function_named("typecast"), to->memory.dtype, {{VALUE_ARG, SOURCE}}};
        post->stores[0].value.kind = VALUE_POST_OP;
    }
    return emit_plain(l, &desc, (struct view[]){*from, *to});
}

rvg_status place_tensor(struct lowering *l, const struct tensor *tensor, const struct view *view)
{
    placement_of(l, tensor)->view = *view;
    FOR_EACH_READER (reader, tensor)
        if (reader->op->kind == OP_End && !l->output_of_end[reader->op->id].buffer->is_state)
            RVG_TRY(emit_copy(l, PRIMITIVE_REORDER, view, &l->output_of_end[reader->op->id]));
    return RVG_OK;
}
