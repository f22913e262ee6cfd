#include "primitives/matmul/batches.h"

#include "base/dtype.h"
#include "primitives/gemm/panels.h"
#include "primitives/gemm/runs.h"
#include "primitives/validate.h"

struct pack_strides matrix_strides(const struct memory_desc *memory)
{
    int column = memory->rank - 1;
    int64_t bytes = dtype_bytes(memory->dtype);

    return (struct pack_strides){
        memory->strides[column - 1] * bytes,
        (memory_is_contiguous(memory, column) ? 1 : memory->strides[column]) * bytes};
}

static int64_t stride_of(const struct primitive_desc *desc, int slot, int axis)
{
    const struct memory_desc *memory = &desc->args[slot].memory;

    return memory->strides[axis] * dtype_bytes(memory->dtype);
}

static bool fold_axis(const struct primitive_desc *desc, int slots, int axis,
                      struct batches *batches)
{
    int64_t size = desc->args[0].memory.dims[axis], stride = stride_of(desc, 0, axis);

    for (int slot = 1; slot < slots; slot++)
        if (desc->args[slot].memory.strides[axis] != 0)
            return false;
    if (batches->rows == 1)
        batches->left.row = stride;
    else if (size > 1 && stride != batches->rows * batches->left.row)
        return false;
    batches->rows *= size;
    return true;
}

struct batches batches_of(const struct primitive_desc *desc, int slots)
{
    const struct memory_desc *left = &desc->args[0].memory;
    struct batches batches = {1, matrix_rows(left), matrix_strides(left), left->rank - 2};

    while (batches.rank > 0 && fold_axis(desc, slots, batches.rank - 1, &batches))
        batches.rank--;
    for (int axis = 0; axis < batches.rank; axis++) {
        batches.count *= batches.dims[axis] = left->dims[axis];
        for (int slot = 0; slot < slots; slot++)
            batches.strides[slot][axis] = stride_of(desc, slot, axis);
    }
    return batches;
}

int64_t batch_offset(const struct batches *batches, int slot, int64_t batch)
{
    int64_t offset = 0;

    for (int axis = batches->rank - 1; axis >= 0; batch /= batches->dims[axis--])
        offset += batch % batches->dims[axis] * batches->strides[slot][axis];
    return offset;
}

void run_matrix_region(const struct job *job, const struct region *region,
                       void (*run)(const struct job *job, struct tile tile))
{
    const struct memory_desc *result = primitive_destination(job->desc);
    struct matrix_view view = view_row_major(result->rank);

    region_run_tiles(job, region, result, &view, run);
}

/* Only distinct matrices are packed, and broadcast axes leave no trace in the packing. */
rvg_status batches_pack(struct plan *plan, struct batches *batches, int slot,
                        struct gemm_types *types)
{
    const struct target *target = &plan->kernels.target;
    const struct memory_desc *right = &plan->desc->args[slot].memory;
    struct memory_desc distinct = {right->dtype};

    for (int axis = 0; axis < right->rank; axis++) {
        if (axis < right->rank - 2 && right->strides[axis] == 0)
            continue;
        distinct.dims[distinct.rank] = right->dims[axis];
        distinct.strides[distinct.rank++] = right->strides[axis];
    }
    struct packing packing = weights_packing(target, types, &distinct, distinct.rank - 2);
    int64_t stride = panel_layout_of(&packing).matrix_bytes;

    for (int axis = batches->rank - 1; axis >= 0; axis--) {
        batches->strides[slot][axis] = right->strides[axis] ? stride : 0;
        stride *= right->strides[axis] ? right->dims[axis] : 1;
    }
    return plan_packing(plan, slot, &packing);
}

rvg_status validate_product(const struct memory_desc *left, const struct memory_desc *right,
                            struct memory_desc *product)
{
    REQUIRE(memory_is_present(left) && memory_is_present(right), "an operand is missing");
    REQUIRE(left->rank >= 2 && right->rank == left->rank,
            "the operands need one rank, of at least 2");
    for (int axis = 0; axis < left->rank - 2; axis++)
        REQUIRE(memory_dim(left, axis) == memory_dim(right, axis),
                "the operands differ on batch axis %d", axis);
    REQUIRE(memory_dim(left, left->rank - 1) == memory_dim(right, right->rank - 2),
            "the operands differ in depth");
    *product = (struct memory_desc){RVG_F32, left->rank};
    for (int axis = 0; axis < left->rank; axis++)
        memory_set_dim(product, axis, memory_dim(axis < left->rank - 1 ? left : right, axis));
    return validate_memory(product);
}
