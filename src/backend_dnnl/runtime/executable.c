#include "backend_dnnl/runtime/executable.h"

#include <string.h>

#include "backend_dnnl/runtime/frame.h"
#include "backend_dnnl/runtime/memory_checks.h"
#include "cpu/function.h"

enum { BALANCE_THREADS = 8 };

static void destroy(void *self)
{
    struct executable *executable = self;

    FOR_EACH (struct step, step, executable->steps)
        shared_release(step->primitive);
    FOR_EACH (struct weights, weights, executable->weights)
        rvg_data_release(weights->data);
    shared_release(executable->one_row);
    arena_free(&executable->arena);
}

rvg_status executable_create(const rvg_allocator *allocator, const struct target *target,
                             struct executable **executable)
{
    struct arena arena = arena_make(allocator);

    RVG_TRY(NEW(&arena, *executable, 1));
    shared_init(&(*executable)->shared, destroy);
    (*executable)->arena = arena;
    (*executable)->target = *target;
    (*executable)->dims.arena = &(*executable)->arena;
    return RVG_OK;
}

static void name_post_ops(const struct post_ops *chain, const char **names, size_t *count)
{
    for (int i = 0; i < chain->count; i++)
        names[(*count)++] = function_name(chain->ops[i].function);
}

static bool is_in_f16(const struct primitive_desc *desc)
{
    switch (desc->kind) {
    case PRIMITIVE_CONVOLUTION:
    case PRIMITIVE_INNER_PRODUCT:
    case PRIMITIVE_MATMUL: return desc->args[MATMUL_WEIGHTS].memory.dtype == RVG_F16;
    case PRIMITIVE_BINARY:
    case PRIMITIVE_ELTWISE: return desc->attributes.chains_in_f16;
    default: return false;
    }
}

static rvg_status describe_primitive(struct arena *arena, const struct primitive *primitive,
                                     rvg_step_info *info)
{
    const struct plan *plan = &primitive->plan;
    const struct attributes *attributes = &plan->desc->attributes;
    const char **post_ops;

    RVG_TRY(NEW(arena, post_ops, attributes->inner.count + attributes->post.count));
    name_post_ops(&attributes->inner, post_ops, &info->post_op_count);
    name_post_ops(&attributes->post, post_ops, &info->post_op_count);
    info->post_ops = post_ops;
    info->primitive = primitive_kind_name(plan->desc->kind);
    info->implementation = primitive->implementation->name;
    info->kernel =
        target_has_rvv(&plan->kernels.target) && !plan->computes_in_c ? "rvv" : "generic";
    info->computes_in_f16 = is_in_f16(plan->desc);
    info->flops = plan->flops;
    info->balance_8 = primitive_balance(primitive, BALANCE_THREADS);
    info->bytes = primitive->moved_bytes;
    return RVG_OK;
}

/* `loop` is null for a step that is in none. A loop keeps its own tiles inside the scratch. */
static rvg_status finish_step(struct executable *executable, struct step *step,
                              const struct loop *loop, int place, int64_t turns,
                              rvg_step_info *info)
{
    *info = (rvg_step_info){step->partition, step->view_name, "view", "none", .balance_8 = 1};
    if (!step->primitive)
        return RVG_OK;
    const struct primitive_desc *desc = step->primitive->plan.desc;

    if (!loop && desc->attributes.in_loop)
        return RVG_FAIL(RVG_INVALID, "it is described as in a loop");
    RVG_TRY(describe_primitive(&executable->arena, step->primitive, info));
    for (unsigned arg = 0; arg < desc->arg_count; arg++) {
        RVG_TRY_AT(check_open_axes(executable, &desc->args[arg].memory), "argument %u", arg);
        if (loop && is_tile_arg(&loop->body, place, arg)) {
            info->bytes -= memory_distinct_bytes(&desc->args[arg].memory);
            step->args[arg] = (struct location){SPACE_NONE};
        } else {
            RVG_TRY(check_arg(executable, step, arg, turns));
        }
    }
    info->flops *= (double)dim_bound(turns);
    info->bytes *= dim_bound(turns);
    return RVG_OK;
}

static rvg_status finish_loop(struct executable *executable, struct step *first,
                              rvg_step_info *info)
{
    struct loop *loop = first->loop;
    rvg_step_info *steps;

    RVG_TRY(NEW(&executable->arena, steps, loop->body.step_count));
    *info = (rvg_step_info){first->partition,
                            "loop",
                            loop->primitive.implementation->name,
                            "rvv",
                            .flops = loop->primitive.plan.flops,
                            .bytes = loop->primitive.moved_bytes,
                            .balance_8 = primitive_balance(&loop->primitive, BALANCE_THREADS),
                            .loop = &loop->info};
    for (int i = 0; i < loop->body.step_count; i++) {
        RVG_TRY(finish_step(executable, &first[i], loop, i, 1, &steps[i]));
        steps[i].balance_8 = info->balance_8;
        if (strcmp(steps[i].kernel, "rvv") != 0)
            info->kernel = steps[i].kernel;
    }
    loop->info.steps = steps;
    loop->info.step_count = loop->body.step_count;
    return RVG_OK;
}

/* Sets how often a step runs, and how many more steps its scan has. */
static rvg_status follow_scan(struct executable *executable, const struct step *step,
                              rvg_scan_info *scan)
{
    size_t left = executable->steps.items + executable->steps.count - step;
    bool is_inside = scan->step_count > 0;

    if (!is_inside)
        *scan = step->scan.step_count ? step->scan : (rvg_scan_info){1, 1};
    if ((is_inside && step->scan.step_count) || scan->step_count > left ||
        ((is_inside || step->scan.step_count) && step->loop) || dim_bound(scan->turns) < 1)
        return RVG_FAIL(RVG_INVALID,
                        "a scan has no turns, runs past the last step, or holds a loop or a scan");
    scan->step_count--;
    return dims_check(&executable->dims, scan->turns);
}

rvg_status executable_finish(struct executable *executable)
{
#define AS_TEXT(NAME, text) [APART_##NAME] = (text),
    static const char *const reasons[WHY_APART_COUNT] = {REASONS_APART(AS_TEXT)};
#undef AS_TEXT
    rvg_scan_info scan = {0};

    RVG_TRY(check_port_dims(executable));
    RVG_TRY(plan_frame(executable));
    RVG_TRY(NEW(&executable->arena, executable->step_infos.items, executable->steps.count));
    RVG_TRY(NEW(&executable->arena, executable->first_steps, executable->steps.count));
    for (size_t i = 0; i < executable->steps.count; i += step_span(&executable->steps.items[i])) {
        struct step *step = &executable->steps.items[i];
        size_t index = executable->step_infos.count++;
        rvg_step_info *info = &executable->step_infos.items[index];

        RVG_TRY_AT(follow_scan(executable, step, &scan), "step %zu", index);
        RVG_TRY_AT(step->loop ? finish_loop(executable, step, info)
                              : finish_step(executable, step, NULL, 0, scan.turns, info),
                   "step %zu", index);
        info->scan = step->scan;
        info->why_apart = reasons[step[step_span(step) - 1].why_apart];
        executable->first_steps[index] = i;
    }
    return RVG_OK;
}
