#include "primitives/primitive.h"

#include <string.h>

#include "base/rounding_mode.h"
#include "base/util.h"
#include "primitives/open_step.h"
#include "primitives/validate.h"

#define AS_ROW(KIND, name) [PRIMITIVE_##KIND] = {#name, &name##_class},
static const struct {
    char name[24];
    const struct primitive_class *class;
} kinds[] = {PRIMITIVE_KINDS(AS_ROW)};

const char *primitive_kind_name(enum primitive_kind kind)
{
    return kinds[kind].name;
}

const struct primitive_class *primitive_class_of(enum primitive_kind kind)
{
    return kinds[kind].class;
}

OUT_OF_LINE void decline_briefly(void)
{
    rvg_set_error("it does not take these types, shapes or strides");
}

int64_t plan_reserve(struct plan *plan, int64_t bytes)
{
    int64_t start = (int64_t)plan->thread_bytes;

    plan->thread_bytes += round_up(bytes, RVG_ALIGNMENT);
    return start;
}

rvg_status plan_packing(struct plan *plan, int arg, const struct packing *packing)
{
    if (!plan->packings)
        RVG_TRY(NEW(plan->kernels.arena, plan->packings, plan->desc->arg_count));
    return ALLOCATED(plan->packings[arg] =
                         arena_copy(plan->kernels.arena, packing, 1, sizeof *packing));
}

const struct packing *primitive_packing(const struct primitive *primitive, int arg)
{
    return primitive->plan.packings ? primitive->plan.packings[arg] : NULL;
}

size_t primitive_bytes(const struct primitive *primitive)
{
    return primitive->arena.bytes + primitive->plan.kernels.mapping_bytes;
}

static void destroy(void *self)
{
    struct primitive *primitive = self;

    kernel_set_unmap(&primitive->plan.kernels);
    arena_free(&primitive->arena);
}

static int64_t moved_bytes(const struct primitive_desc *desc)
{
    int64_t bytes = 0;

    for (unsigned i = 0; i < desc->arg_count; i++)
        bytes += memory_distinct_bytes(&desc->args[i].memory);

    return bytes;
}

static rvg_status prepare(const struct primitive_factory *factory,
                          const struct primitive_desc *desc, struct primitive *primitive)
{
    struct plan *plan = &primitive->plan;

    plan->kernels = (struct kernel_set){
        .target = factory->target, .arena = &primitive->arena, .memo = factory->memo};
    RVG_TRY(
        ALLOCATED(plan->desc = arena_copy(&primitive->arena, desc, primitive_desc_bytes(desc), 1)));
    RVG_TRY(primitive->implementation->prepare(plan));
    plan->kernels.memo = NULL;
    primitive->moved_bytes = moved_bytes(desc);
    primitive->is_open = primitive_desc_is_open(desc);
    if (primitive->is_open && !primitive->implementation->count_items)
        RVG_TRY(open_step_check(primitive->implementation, plan));
    if (!factory->executable)
        return RVG_OK;
    if (factory->linked)
        return kernel_set_link(&plan->kernels, factory->linked);
    RVG_TRY(kernel_set_map(&plan->kernels));
    return factory->perf_map ? kernel_set_tell_perf(&plan->kernels) : RVG_OK;
}

static rvg_status try_implementation(const struct primitive_factory *factory,
                                     const struct primitive_desc *desc,
                                     const struct implementation *implementation,
                                     struct primitive **created)
{
    struct arena arena = arena_make(factory->allocator);
    struct primitive *primitive;

    RVG_TRY(NEW(&arena, primitive, 1));
    shared_init(&primitive->shared, destroy);
    primitive->arena = arena;
    primitive->implementation = implementation;
    int callers_rounding = round_to_nearest();
    rvg_status status = prepare(factory, desc, primitive);

    restore_rounding(callers_rounding);
    if (status == RVG_OK) {
        *created = primitive;
        return RVG_OK;
    }
    destroy(primitive);
    if (status == RVG_UNSUPPORTED)
        log_line(factory->log, LOG_DECISIONS, "%s: %s declines: %s", kinds[desc->kind].name,
                 implementation->name, rvg_last_error());
    return status;
}

rvg_status primitive_create(const struct primitive_factory *factory,
                            const struct primitive_desc *desc, const struct implementation *only,
                            struct primitive **primitive)
{
    const struct implementation *const just_one[] = {only, NULL};
    rvg_status status = RVG_UNSUPPORTED;

    RVG_TRY(primitive_validate(desc));
    for (const struct implementation *const *candidate =
             only ? just_one : kinds[desc->kind].class->implementations;
         *candidate && status == RVG_UNSUPPORTED; candidate++)
        status = try_implementation(factory, desc, *candidate, primitive);
    RVG_TRY_AT(status, "%s", kinds[desc->kind].name);
    return RVG_OK;
}
