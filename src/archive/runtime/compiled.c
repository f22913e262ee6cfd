/*   compiled    plan plan?                              the second is for one row
 *   plan        tensor_bytes live_bytes  count (input output)...  count requirement...
 *               count blob...  count step...  row_dims
 *   requirement smaller larger op
 *   step        0 plain  |  count loop                  the count is of the loop's steps
 *   plain       form descriptor? place (view_name | argument...)
 *   place       partition+1 why_apart count turns?      the count is of a scan that begins here
 *   loop        tensors kept_whole (form descriptor alignment... link...)...
 *               depth (axis tile)...  (place argument...)...
 *   link        tensor+1 offset
 *   descriptor  count (zeros word)...     its 32-bit words, each after the zero words before it
 *   argument    space index offset advance alternates packing_checksum */
#include "archive/runtime/compiled.h"

#include <string.h>

#include "base/tensor_desc.h"
#include "cpu/kernel_memo.h"
#include "primitives/validate.h"

enum step_form { FORM_PORTABLE, FORM_GENERATED, FORM_VIEW, FORM_COUNT };

enum { DESC_WORDS = sizeof(struct primitive_desc) / sizeof(uint32_t) };

union desc_words {
    struct primitive_desc desc;
    uint32_t words[DESC_WORDS];
};

/* Shows that a step reads its weights as they were packed. */
static uint32_t packing_checksum(const struct packing *packing)
{
    if (!packing)
        return 0;
    size_t start = offsetof(struct packing, source);

    return checksum_of(packing->format->name, strlen(packing->format->name)) ^
           checksum_of((const char *)packing + start, sizeof *packing - start);
}

static void put_descriptor(struct encoder *e, const struct primitive_desc *desc)
{
    union desc_words copy = {.words = {0}};
    size_t count = 0;

    memcpy(&copy, desc, primitive_desc_bytes(desc));
    for (size_t i = 0; i < DESC_WORDS; i++)
        count += copy.words[i] != 0;
    put_number(e, count);
    for (size_t i = 0, next = 0; i < DESC_WORDS; i++)
        if (copy.words[i]) {
            put_number(e, i - next);
            put_number(e, copy.words[i]);
            next = i + 1;
        }
}

static void put_form(struct encoder *e, const struct primitive *primitive)
{
    put_number(e, target_has_rvv(&primitive->plan.kernels.target) ? FORM_GENERATED : FORM_PORTABLE);
}

static void put_place(struct encoder *e, const struct step *step)
{
    put_number(e, step->partition + 1);
    put_number(e, step->why_apart);
    put_number(e, step->scan.step_count);
    if (step->scan.step_count)
        put_signed(e, step->scan.turns);
}

static void put_args(struct encoder *e, const struct step *step)
{
    for (unsigned i = 0; i < step_arg_count(step); i++) {
        put_number(e, step->args[i].space);
        put_number(e, step->args[i].index);
        put_signed(e, step->args[i].offset);
        put_signed(e, step->args[i].advance.bytes);
        put_number(e, step->args[i].advance.alternates);
        put_number(e, packing_checksum(primitive_packing(step->primitive, i)));
    }
}

static void put_step(struct encoder *e, const struct step *step)
{
    put_number(e, 0);
    if (!step->primitive) {
        put_number(e, FORM_VIEW);
        put_place(e, step);
        put_text(e, step->view_name);
        return;
    }
    put_form(e, step->primitive);
    put_descriptor(e, step->primitive->plan.desc);
    put_place(e, step);
    put_args(e, step);
}

/* Only what was decided is stored. The bounds, and with them the tiles' sizes, are derived again.
 */
static void put_loop(struct encoder *e, const struct step *steps)
{
    const struct loop_body *body = &steps->loop->body;
    const struct loop_nest *nest = &steps->loop->nest;

    put_number(e, body->step_count);
    put_number(e, body->tensor_count);
    put_number(e, body->kept_whole);
    for (const struct body_step *step = body->steps; step < body->steps + body->step_count;
         step++) {
        put_form(e, steps[step - body->steps].primitive);
        put_descriptor(e, step->desc);
        for (int axis = 0; axis < primitive_destination(step->desc)->rank; axis++)
            put_number(e, step->alignment[axis] - 1);
        for (unsigned arg = 0; arg < step->desc->arg_count; arg++) {
            put_number(e, step->links[arg].tensor + 1);
            put_number(e, step->links[arg].offset);
        }
    }
    put_number(e, nest->depth - 1);
    for (int i = 0; i < nest->depth; i++) {
        put_number(e, nest->axes[i]);
        put_number(e, nest->tile[nest->axes[i]] - 1);
    }
    for (int i = 0; i < body->step_count; i++) {
        put_place(e, &steps[i]);
        put_args(e, &steps[i]);
    }
}

void put_pairs(struct encoder *e, const rvg_in_place_pair *pairs, size_t count)
{
    put_number(e, count);
    for (size_t i = 0; i < count; i++) {
        put_number(e, pairs[i].input);
        put_number(e, pairs[i].output);
    }
}

void compiled_write(struct encoder *e, const struct executable *executable, const size_t *blobs)
{
    put_number(e, executable->tensor_bytes);
    put_number(e, executable->live_bytes);
    put_pairs(e, executable->in_place.items, executable->in_place.count);
    put_number(e, executable->requirements.count);
    FOR_EACH (const struct requirement, requirement, executable->requirements) {
        put_signed(e, requirement->smaller);
        put_signed(e, requirement->larger);
        put_text(e, requirement->op);
    }
    put_number(e, executable->weights.count);
    for (size_t i = 0; i < executable->weights.count; i++)
        put_number(e, blobs[i]);
    put_number(e, executable->step_infos.count);
    for (size_t i = 0; i < executable->step_infos.count; i++) {
        const struct step *step = &executable->steps.items[executable->first_steps[i]];

        (step->loop ? put_loop : put_step)(e, step);
    }
    put_number(e, executable->row_dims);
}

struct loader {
    const rvg_archive *archive;
    rvg_context *context;
    struct executable *executable;
    struct decoder in; /* on the executable's arena */
    struct kernel_memo memo;
    struct loop_reader *loop; /* made for the first loop, in the memo's arena */
};

struct loop_reader {
    struct loop_body body;
    struct body_step steps[MAX_LOOP_STEPS];
    union desc_words descs[MAX_LOOP_STEPS];
    struct link links[MAX_LOOP_STEPS][MAX_ARGS];
    enum step_form forms[MAX_LOOP_STEPS];
    struct loop_bounds bounds;
};

static rvg_status copy_interface(struct loader *l, const rvg_archive_entry *entry)
{
    struct executable *executable = l->executable;

    RVG_TRY(dims_copy(&executable->dims, entry->dims));
    for (size_t i = 0; i < entry->state_count; i++)
        RVG_TRY(PUSH(l->in.arena, executable->states, entry->states[i]));
    for (size_t i = 0; i < entry->input_count + entry->output_count; i++) {
        bool is_input = i < entry->input_count;
        rvg_port port = is_input ? entry->inputs[i] : entry->outputs[i - entry->input_count];

        RVG_TRY(ALLOCATED(port.name = arena_printf(l->in.arena, "%s", port.name)));
        RVG_TRY(is_input ? PUSH(l->in.arena, executable->inputs, port)
                         : PUSH(l->in.arena, executable->outputs, port));
    }
    return RVG_OK;
}

static rvg_status read_in_place_pairs(struct loader *l)
{
    struct executable *executable = l->executable;

    for (size_t left = get_count(&l->in); left; left--) {
        rvg_in_place_pair pair = {get_below(&l->in, executable->inputs.count, "an input")};

        pair.output = get_below(&l->in, executable->outputs.count, "an output");
        RVG_TRY(l->in.status);
        if (rvg_desc_bytes(&executable->inputs.items[pair.input].desc) !=
            rvg_desc_bytes(&executable->outputs.items[pair.output].desc))
            return RVG_FAIL(RVG_INVALID, "the ports of an in-place pair differ in size");
        RVG_TRY(PUSH(l->in.arena, executable->in_place, pair));
    }
    return l->in.status;
}

static rvg_status read_requirements(struct loader *l)
{
    for (size_t left = get_count(&l->in); left && l->in.status == RVG_OK; left--) {
        struct requirement requirement = {get_signed(&l->in)};

        requirement.larger = get_signed(&l->in);
        requirement.op = get_text(&l->in);
        RVG_TRY(PUSH(l->in.arena, l->executable->requirements, requirement));
    }
    return l->in.status;
}

static rvg_status read_weights(struct loader *l)
{
    size_t count = get_count(&l->in);

    for (size_t i = 0; i < count; i++) {
        size_t blob = get_below(&l->in, l->archive->blobs.count, "a blob");

        RVG_TRY(l->in.status);
        RVG_TRY(PUSH(l->in.arena, l->executable->weights, (struct weights){0}));
        RVG_TRY(archive_blob(l->archive, &l->context->allocator, blob,
                             &l->executable->weights.items[i].data));
    }
    return l->in.status;
}

static rvg_status read_descriptor(struct decoder *d, union desc_words *read)
{
    memset(read, 0, sizeof *read);
    for (size_t left = get_count(d), next = 0; left; left--) {
        next += get_below(d, DESC_WORDS - next, "a place in a descriptor");
        RVG_TRY(d->status);
        read->words[next++] = get_below(d, UINT64_C(1) << 32, "a word of a descriptor");
    }
    return d->status;
}

/* Appends a step that has only its primitive. */
static rvg_status add_step(struct loader *l, enum step_form form, const struct primitive_desc *desc,
                           struct step **step)
{
    static const struct target generic;
    struct primitive_factory factory =
        context_factory(l->context, form == FORM_GENERATED ? &l->executable->target : &generic);

    RVG_TRY(PUSH(l->in.arena, l->executable->steps, (struct step){0}));
    *step = &l->executable->steps.items[l->executable->steps.count - 1];
    factory.memo = &l->memo;
    return form == FORM_VIEW ? RVG_OK : primitive_get(&factory, desc, &(*step)->primitive);
}

static rvg_status read_args(struct decoder *d, struct step *step)
{
    unsigned count = step->primitive->plan.desc->arg_count;

    RVG_TRY(NEW(d->arena, step->args, count));
    for (unsigned i = 0; i < count; i++) {
        step->args[i].space = get_below(d, SPACE_COUNT, "an argument's space");
        step->args[i].index = get_below(d, UINT32_MAX, "an argument's index");
        step->args[i].offset = get_signed(d);
        step->args[i].advance.bytes = get_signed(d);
        step->args[i].advance.alternates = get_below(d, 2, "whether an argument alternates");
        if (get_number(d) != packing_checksum(primitive_packing(step->primitive, i)) &&
            d->status == RVG_OK)
            return RVG_FAIL(RVG_INVALID, "argument %u is not packed as the step reads it", i);
    }
    return d->status;
}

/* Reports print the names of steps as they are. */
static rvg_status read_view(struct decoder *d, struct step *step)
{
    static const char letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_";

    step->view_name = get_text(d);
    if (step->view_name[strspn(step->view_name, letters)])
        return RVG_FAIL(RVG_INVALID, "its name is not a word");
    return d->status;
}

static void read_place(struct decoder *d, struct step *step)
{
    step->partition = get_number(d) - 1;
    step->why_apart = get_below(d, WHY_APART_COUNT, "why a step is apart");
    step->scan.step_count = get_count(d);
    step->scan.turns = step->scan.step_count ? get_signed(d) : 0;
}

static rvg_status read_step(struct loader *l)
{
    enum step_form form = get_below(&l->in, FORM_COUNT, "its form");
    union desc_words read;
    struct step *step;

    if (form != FORM_VIEW)
        RVG_TRY(read_descriptor(&l->in, &read));
    RVG_TRY(add_step(l, form, &read.desc, &step));
    read_place(&l->in, step);
    return form == FORM_VIEW ? read_view(&l->in, step) : read_args(&l->in, step);
}

static rvg_status read_body_step(struct decoder *d, struct loop_reader *r, int index)
{
    const struct primitive_desc *desc = &r->descs[index].desc;

    r->forms[index] = get_below(d, FORM_VIEW, "its form");
    RVG_TRY(read_descriptor(d, &r->descs[index]));
    RVG_TRY(primitive_validate(desc));
    r->steps[index] = (struct body_step){desc, .links = r->links[index]};
    for (int axis = 0; axis < primitive_destination(desc)->rank; axis++)
        r->steps[index].alignment[axis] =
            1 + get_below(d, primitive_destination(desc)->dims[axis], "an alignment");
    for (struct link *link = r->links[index]; link < r->links[index] + desc->arg_count; link++) {
        link->tensor = (int)get_below(d, r->body.tensor_count + 1, "a loop's tensor") - 1;
        link->offset = get_below(d, MAX_TENSOR_ELEMENTS, "an offset in a loop's tensor");
    }
    return d->status;
}

static rvg_status read_nest(struct decoder *d, const struct loop_space *space,
                            struct loop_nest *nest)
{
    *nest = (struct loop_nest){1 + (int)get_below(d, space->count, "the depth of a loop")};
    for (int i = 0; i < nest->depth && d->status == RVG_OK; i++) {
        int axis = nest->axes[i] = get_below(d, space->count, "a loop's axis");

        if (nest->tile[axis])
            return RVG_FAIL(RVG_INVALID, "a loop has an axis twice");
        nest->tile[axis] = 1 + get_below(d, space->axes[axis].extent, "a tile");
    }
    for (int axis = 0; axis < space->count; axis++)
        nest->tile[axis] = nest->tile[axis] ? nest->tile[axis] : space->axes[axis].extent;
    return d->status;
}

static rvg_status add_loop_step(void *loader, int index, const struct primitive_desc *desc,
                                struct primitive **primitive)
{
    struct loader *l = loader;
    struct step *step;

    RVG_TRY(add_step(l, l->loop->forms[index], desc, &step));
    *primitive = step->primitive;
    read_place(&l->in, step);
    return read_args(&l->in, step);
}

static rvg_status read_loop(struct loader *l, int step_count)
{
    size_t first = l->executable->steps.count;
    struct loop_nest nest;
    struct loop *loop;

    if (!l->loop)
        RVG_TRY(NEW(&l->memo.arena, l->loop, 1));
    struct loop_reader *r = l->loop;

    r->body = (struct loop_body){step_count, .steps = r->steps};
    r->body.tensor_count = get_below(&l->in, MAX_LOOP_TENSORS + 1, "the tensors of a loop");
    r->body.kept_whole = get_below(&l->in, 1U << r->body.tensor_count, "a set of tensors");
    for (int i = 0; i < step_count; i++)
        RVG_TRY(read_body_step(&l->in, r, i));
    RVG_TRY(infer_bounds(&r->body, &r->bounds));
    RVG_TRY(read_nest(&l->in, &r->bounds.space, &nest));
    RVG_TRY(loop_create(l->in.arena, &r->bounds, &nest,
                        &(struct primitive_source){add_loop_step, l}, &loop));
    l->executable->steps.items[first].loop = loop;
    return RVG_OK;
}

static rvg_status read_plan(struct loader *l, const rvg_archive_entry *entry,
                            const struct target *target, struct executable **plan)
{
    RVG_TRY(executable_create(&l->context->allocator, target, plan));
    struct executable *executable = l->executable = *plan;

    l->in.arena = &executable->arena;
    RVG_TRY(copy_interface(l, entry));
    executable->tensor_bytes = get_below(&l->in, MAX_SCRATCH_BYTES, "the size of the scratch");
    executable->live_bytes = get_below(&l->in, MAX_SCRATCH_BYTES, "the size of the live tensors");
    if (executable->tensor_bytes % RVG_ALIGNMENT)
        return RVG_FAIL(RVG_INVALID, "the size of the scratch is not aligned");
    RVG_TRY(read_in_place_pairs(l));
    RVG_TRY(read_requirements(l));
    RVG_TRY(read_weights(l));
    for (size_t i = 0, count = get_count(&l->in); i < count; i++) {
        int looped = get_below(&l->in, MAX_LOOP_STEPS + 1, "the steps of a loop");

        RVG_TRY_AT(looped ? read_loop(l, looped) : read_step(l), "step %zu", i);
    }
    executable->row_dims = get_number(&l->in);
    RVG_TRY(l->in.status);
    return executable_finish(executable);
}

static rvg_status read_plans(struct loader *l, const rvg_archive_entry *entry,
                             const struct target *target, struct executable **general)
{
    RVG_TRY(read_plan(l, entry, target, general));
    if ((*general)->row_dims)
        RVG_TRY_AT(read_plan(l, entry, target, &(*general)->one_row), "the plan for one row");
    return decoder_finish(&l->in);
}

rvg_status compiled_read(const rvg_archive *archive, size_t entry, rvg_context *context,
                         const struct target *target, struct executable **executable)
{
    struct loader l = {archive, context, .memo = {arena_make(&context->allocator)}};
    struct executable *general = NULL;

    l.in.rest = archive->sections[entry].compiled;
    rvg_status status = read_plans(&l, &archive->info.entries[entry], target, &general);

    kernel_memo_free(&l.memo);
    if (status == RVG_OK)
        *executable = general;
    else
        shared_release(general);
    return status;
}
