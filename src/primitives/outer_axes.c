#include "primitives/outer_axes.h"

#include "base/dtype.h"

int64_t outer_positions(const struct primitive_desc *desc, int inner, const int64_t *extents)
{
    const struct memory_desc *memory = &desc->args[0].memory;
    int64_t positions = 1;

    for (int axis = 0; axis < memory->rank - inner; axis++)
        positions *= extents ? memory_extent(memory, axis, extents) : memory->dims[axis];
    return positions;
}

void outer_seek(const struct job *job, int inner, int64_t position, char **addresses, int count)
{
    const struct arg *args = job->desc->args;

    for (int arg = 0; arg < count; arg++)
        addresses[arg] = job->args[arg];
    for (int axis = args->memory.rank - inner - 1; position; axis--) {
        int64_t extent = job_dim(job, 0, axis), at = position % extent;

        position /= extent;
        for (int arg = 0; arg < count; arg++)
            addresses[arg] +=
                at * args[arg].memory.strides[axis] * dtype_bytes(args[arg].memory.dtype);
    }
}
