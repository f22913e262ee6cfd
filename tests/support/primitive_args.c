/* A trial's arguments, and running it. */
#include <stdlib.h>

#include "base/dtype.h"
#include "base/util.h"
#include "support/guarded.h"
#include "support/primitive_test.h"
#include "support/reference_types.h"

enum { SEVERAL_THREADS = 3 };

bool position_next(struct position *position, const struct memory_desc *memory)
{
    for (int axis = memory->rank - 1; axis >= 0; axis--) {
        if (++position->at[axis] < memory->dims[axis])
            return true;
        position->at[axis] = 0;
    }
    return false;
}

size_t bytes_spanned(const struct memory_desc *memory)
{
    struct memory_span span = memory_span(memory);

    if (!memory_elements(memory))
        return 0;
    return divide_up((span.last - span.first + 1) * rvg_dtype_bits(memory->dtype), 8);
}

static struct block block_of(const struct trial *trial, int arg)
{
    const struct memory_desc *memory = &trial->desc.args[arg].memory;
    struct memory_span span = memory_span(memory);
    int64_t size = dtype_bytes(memory->dtype);

    return (struct block){trial->args[arg] + span.first * size, bytes_spanned(memory)};
}

void *trial_element(const struct trial *trial, int arg, const struct position *position)
{
    const struct memory_desc *memory = &trial->desc.args[arg].memory;
    int64_t offset = 0;

    for (int axis = 0; axis < memory->rank; axis++)
        offset += position->at[axis] * memory->strides[axis];
    return trial->args[arg] + offset * (memory->dtype == RVG_F32 ? 4 : dtype_bytes(memory->dtype));
}

double trial_get(const struct trial *trial, int arg, struct position position)
{
    const void *address = trial_element(trial, arg, &position);
    rvg_dtype dtype = trial->desc.args[arg].memory.dtype;

    switch (dtype) {
    case RVG_F32: return *(const float *)address;
    case RVG_S32: return *(const int32_t *)address;
    case RVG_S64: return (double)*(const int64_t *)address;
    case RVG_S8: return *(const int8_t *)address;
    case RVG_U8:
    case RVG_BOOLEAN: return *(const uint8_t *)address;
    default:
        return reference_decode(dtype, dtype_bytes(dtype) == 2 ? *(const uint16_t *)address
                                                               : *(const uint8_t *)address);
    }
}

void trial_set(struct trial *trial, int arg, struct position position, double value)
{
    void *address = trial_element(trial, arg, &position);
    rvg_dtype dtype = trial->desc.args[arg].memory.dtype;

    switch (dtype) {
    case RVG_F32: *(float *)address = (float)value; break;
    case RVG_S32: *(int32_t *)address = (int32_t)value; break;
    case RVG_S64: *(int64_t *)address = (int64_t)value; break;
    case RVG_BOOLEAN: *(uint8_t *)address = value > 0; break;
    case RVG_S8:
    case RVG_U8: *(uint8_t *)address = (uint8_t)(int)value; break;
    case RVG_F16:
    case RVG_BF16: *(uint16_t *)address = reference_encode(dtype, value); break;
    default: *(uint8_t *)address = reference_encode(dtype, value); break;
    }
}

static void fill(struct trial *trial, int arg)
{
    struct memory_desc stored = trial->desc.args[arg].memory;
    struct position position = {0};

    if (!dtype_bytes(stored.dtype)) { /* two elements in each byte */
        for (size_t i = 0; i < block_of(trial, arg).bytes; i++)
            trial->args[arg][i] = (char)random_bits(&trial->random);
        return;
    }
    for (int axis = 0; axis < stored.rank; axis++)
        if (stored.strides[axis] == 0)
            stored.dims[axis] = 1;
    do
        trial_set(trial, arg, position,
                  dtype_is_float(stored.dtype) ? random_float(&trial->random, -1, 1)
                                               : (double)random_between(&trial->random, -100, 100));
    while (position_next(&position, &stored));
}

static enum guard_side random_side(struct trial *trial)
{
    return random_one_in(&trial->random, 4) ? GUARD_BEFORE : GUARD_AFTER;
}

void trial_slot(struct trial *trial, int slot, struct memory_desc memory, uint64_t flags)
{
    memory_normalise(&memory);
    trial->desc.args[slot] = (struct arg){memory, flags};
    trial->args[slot] = (char *)guarded_allocate(bytes_spanned(&memory), random_side(trial)) -
                        memory_span(&memory).first * dtype_bytes(memory.dtype);
    if (!(flags & ARG_WRITTEN) && memory_elements(&memory))
        fill(trial, slot);
}

struct trial *trial_begin(enum primitive_kind kind, uint64_t seed)
{
    struct trial *trial = calloc(1, sizeof *trial);
    const char *why_generic;

    trial->random.state = seed << 8 | kind;
    trial->desc.kind = kind;
    trial->desc.arg_count = primitive_class_of(kind)->slot_count;
    trial->target = target_detect(&why_generic);
    return trial;
}

void trial_drop_slot(struct trial *trial, int slot)
{
    if (trial->args[slot])
        guarded_free(block_of(trial, slot).start, block_of(trial, slot).bytes);
    trial->args[slot] = NULL;
    trial->desc.args[slot] = (struct arg){0};
}

void trial_end(struct trial *trial)
{
    for (int arg = 0; arg < MAX_ARGS; arg++)
        trial_drop_slot(trial, arg);
    free(trial);
}

void spoil_scratch(const struct plan *plan, const struct job *job)
{
    memset(job->scratch, GAP, plan->thread_bytes);
#ifdef __riscv
    if (target_has_rvv(&plan->kernels.target))
        __asm__ volatile(".option push\n.option arch, +v\n"
                         "vsetvli t0, zero, e8, m8, ta, ma\n"
                         "vmv.v.i v0, -1\nvmv.v.i v8, -1\nvmv.v.i v16, -1\nvmv.v.i v24, -1\n"
                         ".option pop" ::
                             : "t0");
#endif
}

void last_task_first(void *user, void (*task)(void *, size_t), void *argument, size_t count)
{
    (void)user;
    while (count--)
        task(argument, count);
}

/* Stands in for the primitive that is its state. It takes the runs from the far end, the least
 * likely order, and spoils what one leaves behind, so that a job that counts on another fails. */
static void run_mirrored(const struct job *job)
{
    const struct primitive *primitive = job->state;
    const struct plan *plan = &primitive->plan;
    struct job mirrored = *job;

    mirrored.state = plan->state;
    mirrored.first = plan->items[job->phase] - job->end;
    mirrored.end = plan->items[job->phase] - job->first;
    spoil_scratch(plan, job);
    primitive->implementation->run(&mirrored);
}

static bool is_written(const struct trial *trial, int arg)
{
    return trial->desc.args[arg].flags & ARG_WRITTEN;
}

/* Copies a like operand into the destination, and has the primitive read it from there. */
static void alias_an_operand(const struct trial *trial, char **args)
{
    const struct post_ops *post = &trial->desc.attributes.post;
    int destination = post->stores[0].arg;

    for (int i = 0; i < post->count * MAX_POST_OP_INPUTS && post->store_count == 1; i++) {
        struct value value = post->ops[i / MAX_POST_OP_INPUTS].inputs[i % MAX_POST_OP_INPUTS];

        if (value.kind == VALUE_ARG && !trial->desc.args[value.index].flags &&
            memory_equal(&trial->desc.args[value.index].memory,
                         primitive_destination(&trial->desc))) {
            struct block block = block_of(trial, destination);

            memcpy(block.start, block_of(trial, value.index).start, block.bytes);
            args[value.index] = args[destination];
            return;
        }
    }
}

void bind_args(const struct trial *trial, const struct primitive *primitive, char **args)
{
    for (unsigned arg = 0; arg < trial->desc.arg_count; arg++) {
        const struct packing *packing = primitive_packing(primitive, arg);

        args[arg] = trial->args[arg];
        if (packing) {
            ASSERT(trial->desc.args[arg].flags & ARG_CONSTANT, "argument %u is not constant", arg);
            size_t bytes = round_up(packing->bytes, RVG_ALIGNMENT);

            args[arg] = memset(guarded_allocate(bytes, GUARD_AFTER), 0, bytes);
            packing->format->pack(packing, trial->args[arg], args[arg]);
        }
    }
}

void free_packed_args(const struct primitive *primitive, char **args)
{
    for (unsigned arg = 0; arg < primitive->plan.desc->arg_count; arg++)
        if (primitive_packing(primitive, arg))
            guarded_free(args[arg],
                         round_up(primitive_packing(primitive, arg)->bytes, RVG_ALIGNMENT));
}

static rvg_status execute(struct trial *trial, const struct primitive *primitive, int threads)
{
    struct workers workers = {threads, last_task_first};
    struct primitive mirror = {.implementation = &(struct implementation){.run = run_mirrored},
                               .plan = primitive->plan};
    size_t scratch_bytes = primitive_scratch_bytes(primitive, threads);
    char *scratch = guarded_allocate(scratch_bytes, GUARD_AFTER), *args[MAX_ARGS] = {0};

    for (unsigned arg = 0; arg < trial->desc.arg_count; arg++)
        if (is_written(trial, arg))
            memset(block_of(trial, arg).start, GAP, block_of(trial, arg).bytes);
    bind_args(trial, primitive, args);
    if (trial->in_place)
        alias_an_operand(trial, args);
    mirror.plan.state = (void *)primitive;
    rvg_status status = primitive_execute(&mirror, args, NULL, scratch, &workers);

    free_packed_args(primitive, args);
    guarded_free(scratch, scratch_bytes);
    return status;
}

static char *copy_of(struct block block)
{
    char *copy = malloc(block.bytes + 1);

    return block.bytes ? memcpy(copy, block.start, block.bytes) : copy;
}

/* Frees the copy. */
static bool still_equals(struct block block, char *copy)
{
    bool same = !block.bytes || memcmp(block.start, copy, block.bytes) == 0;

    free(copy);
    return same;
}

static void check_gaps(const struct trial *trial, int arg)
{
    const struct memory_desc *memory = &trial->desc.args[arg].memory;
    struct block block = block_of(trial, arg);
    struct position position = {0};
    int64_t size = dtype_bytes(memory->dtype);

    if ((int64_t)block.bytes == (memory_elements(memory) * rvg_dtype_bits(memory->dtype) + 7) / 8)
        return;
    char *gaps = copy_of(block);

    do
        memset(gaps + ((char *)trial_element(trial, arg, &position) - block.start), GAP, size);
    while (position_next(&position, memory));
    for (size_t i = 0; i < block.bytes; i++)
        ASSERT((uint8_t)gaps[i] == GAP, "a gap in argument %d was written", arg);
    free(gaps);
}

static rvg_status create(const struct trial *trial, const struct implementation *only,
                         struct primitive **primitive)
{
    struct primitive_factory factory = {.target = trial->target, .executable = true};

    return primitive_create(&factory, &trial->desc, only, primitive);
}

bool trial_run(struct trial *trial, const struct implementation *only)
{
    struct primitive *primitive;
    char *before[MAX_ARGS];
    int count = trial->desc.arg_count;
    rvg_status status = create(trial, only, &primitive);

    if (status == RVG_UNSUPPORTED)
        return false;
    ASSERT_OK(status);
    trial->implementation = primitive->implementation->name;
    for (int arg = 0; arg < count; arg++)
        before[arg] = copy_of(block_of(trial, arg));
    ASSERT_OK(execute(trial, primitive, 1));
    for (int arg = 0; arg < count; arg++) {
        if (is_written(trial, arg)) {
            free(before[arg]);
            before[arg] = copy_of(block_of(trial, arg));
            check_gaps(trial, arg);
        }
    }
    ASSERT_OK(execute(trial, primitive, SEVERAL_THREADS));
    for (int arg = 0; arg < count; arg++)
        ASSERT(still_equals(block_of(trial, arg), before[arg]), "%s: argument %d %s",
               trial->implementation, arg,
               is_written(trial, arg) ? "depends on the threads" : "was written");
    trial_check_regions(trial, primitive);
    shared_release(primitive);
    return true;
}

rvg_status trial_status(struct trial *trial)
{
    struct primitive *primitive;

    RVG_TRY(create(trial, NULL, &primitive));
    rvg_status status = execute(trial, primitive, 1);

    shared_release(primitive);
    return status;
}

rvg_status trial_create_and_end(struct trial *trial, const rvg_allocator *allocator)
{
    struct primitive_factory factory = {allocator, trial->target, .executable = true};
    struct primitive *primitive = NULL;
    rvg_status status = primitive_create(&factory, &trial->desc, NULL, &primitive);

    shared_release(primitive);
    trial_end(trial);
    return status;
}
