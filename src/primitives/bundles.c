#include "primitives/bundles.h"

#include "base/dtype.h"

int64_t count_bundles(const struct primitive_desc *desc, int64_t width, const int64_t *extents)
{
    const struct memory_desc *memory = &desc->args[0].memory;
    int64_t count = 1;

    for (int axis = memory->rank - 2; axis >= 0; axis--, width = 1)
        count *=
            divide_up(extents ? memory_extent(memory, axis, extents) : memory->dims[axis], width);
    return count;
}

void bind_bundle(const struct job *job, int64_t width, int64_t bundle, int count,
                 struct short_stream_args *stream)
{
    int across = job->desc->args[0].memory.rank - 2;
    int64_t lines = job_dim(job, 0, across), bundles = divide_up(lines, width);
    int64_t first = bundle % bundles * width;

    stream->rows = job_dim(job, 0, across + 1);
    stream->columns = min_of(width, lines - first);
    stream->taps = 0;
    for (int arg = 0; arg < count; arg++) {
        const struct memory_desc *memory = &job->desc->args[arg].memory;
        const int64_t *strides = memory->strides;
        int64_t bytes = dtype_bytes(memory->dtype), offset = first * strides[across];

        for (int64_t axis = across - 1, rest = bundle / bundles; rest; axis--) {
            int64_t extent = job_dim(job, 0, (int)axis);

            offset += rest % extent * strides[axis];
            rest /= extent;
        }
        stream->ports[arg] = (struct port_binding){{job->args[arg] + offset * bytes},
                                                   strides[across + 1] * bytes,
                                                   strides[across] * bytes};
    }
}

void advance_bundle(struct short_stream_args *stream, int count, const struct kernel *kernel,
                    int64_t turns, int64_t steps)
{
    struct port_binding *end = stream->ports + count;
    int64_t left = stream->rows - turns * steps;

    if (!turns)
        return;
    for (struct port_binding *port = stream->ports; port < end; port++)
        port->row_stride *= steps;
    stream->rows = turns;
    kernel_call(kernel, stream);
    stream->rows = left;
    for (struct port_binding *port = stream->ports; port < end; port++) {
        port->first_index += turns * port->row_stride;
        port->row_stride /= steps;
    }
}

int64_t add_bundle_port(struct expr *e, const struct memory_desc *memory)
{
    bool is_contiguous = memory_is_contiguous(memory, memory->rank - 2);

    expr_port(e,
              (struct port){memory->dtype, is_contiguous ? COLUMNS_CONTIGUOUS : COLUMNS_STRIDED});
    return memory->strides[memory->rank - 1] * dtype_bytes(memory->dtype);
}
