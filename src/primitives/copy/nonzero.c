/* The positions of a mask's set elements. It is one item, since each position's place depends on
 * all before it. */
#include "cpu/nonzero.h"
#include "primitives/copy/copy.h"
#include "primitives/validate.h"

enum { POSITIONS = NONZERO_SLOTS };

static rvg_status prepare(struct plan *plan)
{
    const struct primitive_desc *desc = plan->desc;
    struct kernel *kernel;

    if (!stores_unchanged(desc, RVG_S32) ||
        !memory_is_contiguous(&desc->args[NONZERO_MASK].memory, 0) ||
        !memory_is_contiguous(&desc->args[POSITIONS].memory, 0))
        return DECLINE("it only writes a dense list, from a dense mask");
    RVG_TRY(NEW(plan->kernels.arena, kernel, 1));
    plan->state = kernel;
    plan->items[0] = 1;
    kernel->entry = generic_nonzero;
    return target_has_rvv(&plan->kernels.target) ? rvv_nonzero_create(&plan->kernels, kernel)
                                                 : RVG_OK;
}

static void run(const struct job *job)
{
    kernel_call(job->state, &(struct nonzero_args){(const uint8_t *)job->args[NONZERO_MASK],
                                                   job_dim(job, NONZERO_MASK, 0),
                                                   (int32_t *)job->args[POSITIONS],
                                                   (int64_t *)job->args[NONZERO_COUNT]});
}

static int64_t count_items(const struct job *job)
{
    (void)job;
    return 1;
}

static rvg_status validate(const struct primitive_desc *desc, struct memory_desc *inner_dims)
{
    const struct memory_desc *mask = &desc->args[NONZERO_MASK].memory;
    const struct memory_desc *positions = &desc->args[POSITIONS].memory;
    const struct arg *count = &desc->args[NONZERO_COUNT];

    (void)inner_dims;
    REQUIRE(rvg_dtype_bits(mask->dtype) == 8 && mask->rank == 1 && mask->dims[0] <= INT32_MAX &&
                positions == primitive_destination(desc) && positions->rank == 1 &&
                memory_dim(positions, 0) == mask->dims[0] && count->memory.dtype == RVG_S64 &&
                !count->memory.rank && count->flags & ARG_WRITTEN,
            "its arguments do not fit together");
    return RVG_OK;
}

static const struct implementation by_strips = {"compress", prepare, run,
                                                .count_items = count_items};

const struct primitive_class nonzero_class = {
    NONZERO_SLOTS, validate, (const struct implementation *const[]){&by_strips, NULL}};
