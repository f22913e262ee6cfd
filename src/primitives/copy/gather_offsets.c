#include "primitives/copy/gather_offsets.h"

#include "base/dtype.h"
#include "primitives/copy/copy.h"

enum { USUAL_OFFSETS = 4096 };
enum { PORT_INDICES, PORT_SIZE, PORT_OFFSETS, PORT_MARGIN };

/* In scratch: the offsets, after the indices that they were made from. */
struct held {
    const char *indices;
    int64_t rows, columns;
    _Alignas(RVG_ALIGNMENT) char offsets[];
};

/* It also finds the least distance from an index to an end of the axis, negative outside. */
static rvg_status create_kernel(struct plan *plan, struct gather_offsets *self, struct port indices,
                                rvg_dtype dtype)
{
    const struct memory_desc *data = &plan->desc->args[GATHER_DATA].memory;
    struct expr e = {.arena = plan->kernels.arena};
    enum expr_type type = expr_type_for(dtype);

    expr_port(&e, indices);
    expr_port(&e, (struct port){dtype, COLUMNS_BROADCAST, .same_every_row = true});
    expr_port(&e, (struct port){dtype});
    expr_port(&e, (struct port){RVG_F32, COLUMNS_BROADCAST, .same_every_row = true});

    expr_id index = expr_load(&e, PORT_INDICES, 0), size = expr_load(&e, PORT_SIZE, 0);
    expr_id stride = expr_integer(&e, type, data->strides[self->axis] * dtype_bytes(data->dtype));

    if (indices.dtype == RVG_S64 && type == TYPE_S32)
        index = expr_with(&e, EXPR_MAX, expr_with(&e, EXPR_MIN, index, INT32_MAX), INT32_MIN);
    index = expr_convert(&e, type, index);

    expr_id wrapped = expr_add(&e, index, size);

    index = expr_select(&e, expr_with(&e, EXPR_LESS, index, 0), wrapped, index);
    expr_store(&e, PORT_OFFSETS, 0, expr_mul(&e, index, stride));

    expr_id room = expr_sub(&e, expr_with(&e, EXPR_SUB, size, 1), index);

    expr_fold_into(&e, EXPR_MIN_NUMBER, PORT_MARGIN,
                   expr_convert(&e, TYPE_F32, expr_binary(&e, EXPR_MIN, index, room)));
    return stream_create(&plan->kernels, &(struct stream_desc){"gather_offsets", &e},
                         &self->kernel);
}

rvg_status gather_offsets_plan(struct plan *plan, struct gather_offsets *self, rvg_dtype dtype,
                               struct expr *e)
{
    struct port indices = e->ports.items[self->indices_port];

    self->by_row = !indices.same_every_row;
    self->by_column = indices.columns != COLUMNS_BROADCAST;
    self->capacity = divide_up(USUAL_OFFSETS, self->taps);
    self->bytes = dtype_bytes(dtype);
    self->tap_stride = self->capacity * self->bytes;
    self->place = plan_reserve(plan, (int64_t)sizeof(struct held) + self->taps * self->tap_stride);
    self->port =
        expr_port(e, (struct port){dtype, self->by_column ? COLUMNS_CONTIGUOUS : COLUMNS_BROADCAST,
                                   .same_every_row = !self->by_row});
    RVG_TRY(e->status);

    /* Indices that vary only from row to row are one row here. */
    return create_kernel(
        plan, self,
        (struct port){indices.dtype, self->by_column ? indices.columns : COLUMNS_STRIDED}, dtype);
}

void gather_offsets_forget(const struct job *job, const struct gather_offsets *self)
{
    ((struct held *)(job->scratch + self->place))->indices = NULL;
}

void gather_offsets_limit(const struct gather_offsets *self, struct stream_args *call)
{
    if (self->by_column)
        call->columns = min_of(call->columns, self->capacity);
    if (self->by_row)
        call->rows = min_of(call->rows, self->capacity / (self->by_column ? call->columns : 1));
}

static bool make_offsets(const struct job *job, const struct gather_offsets *self,
                         struct port_binding indices, struct held *held)
{
    int64_t size = job_dim(job, GATHER_DATA, self->axis);
    struct stream_args stream;
    float margin = 0;

    stream.rows = self->by_column ? held->rows : 1;
    stream.columns = self->by_column ? held->columns : held->rows;
    if (!self->by_column)
        indices.column_stride = indices.row_stride;
    stream.ports[PORT_INDICES] = indices;
    stream.ports[PORT_SIZE].base = &size; /* little-endian, so it is an s32 too */
    stream.ports[PORT_OFFSETS].base = held->offsets;
    stream.ports[PORT_OFFSETS].row_stride = held->columns * self->bytes;
    stream.ports[PORT_MARGIN].base = &margin;
    for (int64_t tap = 0; tap < self->taps; tap++) {
        kernel_call(&self->kernel, &stream);
        stream.ports[PORT_INDICES].first_index += self->indices_tap_stride;
        stream.ports[PORT_OFFSETS].first_index += self->tap_stride;
    }
    return margin == 0;
}

bool gather_offsets_bind(const struct job *job, const struct gather_offsets *self,
                         struct stream_args *call)
{
    const struct port_binding *indices = &call->ports[self->indices_port];
    struct held *held = (struct held *)(job->scratch + self->place);
    int64_t rows = self->by_row ? call->rows : 1, columns = self->by_column ? call->columns : 1;

    call->ports[self->port] = (struct port_binding){
        {held->offsets}, columns * self->bytes, .tap_stride = self->tap_stride};
    if (held->indices == indices->base && held->rows == rows && held->columns == columns)
        return true;
    held->rows = rows;
    held->columns = columns;
    held->indices = make_offsets(job, self, *indices, held) ? indices->base : NULL;
    if (!held->indices)
        *job->fault = GATHER_FAULT;
    return held->indices;
}
