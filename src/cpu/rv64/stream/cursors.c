#include "cpu/rv64/stream/cursors.h"

#include <stddef.h>

#define BINDING(port, field)                                                      \
    (offsetof(struct stream_args, ports) + (port) * sizeof(struct port_binding) + \
     offsetof(struct port_binding, field))

static bool exists(struct cursor_cell cell)
{
    return cell.reg || cell.base;
}

int cursors_read(struct cursors *c, struct cursor_cell cell, int otherwise)
{
    if (cell.reg)
        return cell.reg;
    if (fits_immediate(cell.offset)) {
        EMIT(c->as, RV_LD, otherwise, cell.offset, cell.base);
    } else {
        asm_add_immediate(c->as, otherwise, cell.base, cell.offset);
        EMIT(c->as, RV_LD, otherwise, 0, otherwise);
    }
    return otherwise;
}

/* Where to compute a cell's next value. */
static int register_for(const struct cursors *c, struct cursor_cell cell)
{
    return cell.reg ? cell.reg : c->address;
}

static void assign(struct cursors *c, struct cursor_cell cell, int value)
{
    if (cell.reg) {
        asm_move(c->as, cell.reg, value);
    } else if (fits_immediate(cell.offset)) {
        EMIT(c->as, RV_SD, value, cell.offset, cell.base);
    } else {
        asm_add_immediate(c->as, c->temporary, cell.base, cell.offset);
        EMIT(c->as, RV_SD, value, 0, c->temporary);
    }
}

static void copy(struct cursors *c, struct cursor_cell to, struct cursor_cell from)
{
    assign(c, to, cursors_read(c, from, register_for(c, to)));
}

static struct cursor_cell in_arguments(int64_t offset)
{
    return (struct cursor_cell){0, A0, offset};
}

static struct cursor_cell new_cell(struct cursors *c)
{
    if (asm_free_x_count(c->as) > c->spare)
        return (struct cursor_cell){asm_take_x(c->as)};
    return (struct cursor_cell){0, SP, asm_reserve_stack(c->as, sizeof(int64_t))};
}

struct cursor_cell cursors_argument(struct cursors *c, int64_t offset)
{
    if (asm_free_x_count(c->as) > c->spare)
        return (struct cursor_cell){asm_take_argument(c->as, offset)};
    return in_arguments(offset);
}

static bool moves_in(const struct cursors *c, int port, enum loop loop)
{
    uint32_t along = loop == c->strip_loop ? VARIES_BY_COLUMN : VARIES_BY_ROW;

    return c->ports[port].used &&
           port_variation(&c->code->ports[port]) & (loop == TAP_LOOP ? VARIES_BY_TAP : along);
}

static void open_port(struct cursors *c, int port, enum loop loop)
{
    const struct port *described = &c->code->ports[port];
    struct port_cursors *cursors = &c->ports[port];

    if (!moves_in(c, port, loop)) {
        if (loop == OUTER_LOOP)
            cursors->at[loop] = cursors_argument(c, BINDING(port, base));
        return;
    }
    cursors->at[loop] = new_cell(c);
    if (loop == TAP_LOOP && described->taps == TAPS_LISTED)
        cursors->tap_step = new_cell(c);
    else if (loop == TAP_LOOP)
        cursors->tap_step = cursors_argument(c, BINDING(port, tap_stride));
    else if (loop != c->strip_loop)
        cursors->row_stride = cursors_argument(c, BINDING(port, row_stride));
    else if (described->columns == COLUMNS_STRIDED)
        cursors->column_stride = cursors_argument(c, BINDING(port, column_stride));
}

rvg_status cursors_open(struct cursors *c, const struct code *code,
                        const struct loop_layout *layout, struct assembler *as, int spare)
{
    *c = (struct cursors){as, code, layout->down_rows ? OUTER_LOOP : INNER_LOOP, layout->lanes,
                          spare};
    RVG_TRY(NEW(&as->arena, c->ports, code->port_count));
    c->address = asm_take_x(as);
    c->temporary = asm_take_x(as);
    c->in_address.port = -1;
    FOR_EACH (const struct instance, instance, layout->instances)
        if (instance->op->form == FORM_ACCESS || instance->op->form == FORM_POSITION)
            c->ports[instance->op->port].used = true;
    for (int loop = LOOP_COUNT - 1; loop >= 0; loop--)
        for (int port = 0; port < code->port_count; port++)
            if (c->ports[port].used)
                open_port(c, port, loop);
    return RVG_OK;
}

/* The port's innermost cursor outside `loop`. */
static struct cursor_cell around(const struct cursors *c, int port, int loop)
{
    while (loop-- > 0)
        if (exists(c->ports[port].at[loop]))
            return c->ports[port].at[loop];
    return in_arguments(BINDING(port, base));
}

static bool is_listed(const struct cursors *c, int port, enum loop loop)
{
    return loop == TAP_LOOP && c->code->ports[port].taps == TAPS_LISTED;
}

void cursors_enter(struct cursors *c, enum loop loop)
{
    for (int port = 0; port < c->code->port_count; port++) {
        if (!moves_in(c, port, loop))
            continue;
        if (is_listed(c, port, loop))
            copy(c, c->ports[port].tap_step, in_arguments(BINDING(port, tap_offsets)));
        else
            copy(c, c->ports[port].at[loop], around(c, port, loop));
    }
    c->in_address.port = -1;
}

static void set_sum(struct cursors *c, struct cursor_cell sum, struct cursor_cell addend,
                    int instance)
{
    EMIT(c->as, RV_ADD, register_for(c, sum), cursors_read(c, addend, c->address), instance);
    assign(c, sum, register_for(c, sum));
}

static void add_constant(struct cursors *c, struct cursor_cell cell, int64_t instance)
{
    int reg = cursors_read(c, cell, c->address);

    asm_add_immediate(c->as, reg, reg, instance);
    assign(c, cell, reg);
}

void cursors_begin_tap(struct cursors *c)
{
    for (int port = 0; port < c->code->port_count; port++) {
        if (!c->ports[port].used || !is_listed(c, port, TAP_LOOP))
            continue;
        EMIT(c->as, RV_LD, c->temporary, 0, cursors_read(c, c->ports[port].tap_step, c->temporary));
        set_sum(c, c->ports[port].at[TAP_LOOP], around(c, port, TAP_LOOP), c->temporary);
    }
}

/* The bytes that an iteration moves a port by, or 0 if they are known only at run time. */
static int64_t constant_instance(const struct cursors *c, int port, enum loop loop)
{
    const struct port *described = &c->code->ports[port];

    if (loop != c->strip_loop || described->columns == COLUMNS_STRIDED)
        return 0;
    return c->lanes * stream_column_stride(described, NULL);
}

static int instance_register(struct cursors *c, int port, enum loop loop)
{
    const struct port_cursors *cursors = &c->ports[port];

    if (loop != c->strip_loop)
        return cursors_read(c, loop == TAP_LOOP ? cursors->tap_step : cursors->row_stride,
                            c->temporary);
    asm_multiply_immediate(c->as, c->temporary,
                           cursors_read(c, cursors->column_stride, c->temporary), c->lanes);
    return c->temporary;
}

void cursors_advance(struct cursors *c, enum loop loop, int iterations)
{
    for (int port = 0; port < c->code->port_count; port++) {
        struct cursor_cell at = c->ports[port].at[loop];

        if (!moves_in(c, port, loop))
            continue;
        if (is_listed(c, port, loop))
            add_constant(c, c->ports[port].tap_step, iterations * (int64_t)sizeof(int64_t));
        else if (constant_instance(c, port, loop))
            add_constant(c, at, iterations * constant_instance(c, port, loop));
        else
            for (int i = 0; i < iterations; i++)
                set_sum(c, at, at, instance_register(c, port, loop));
    }
    c->in_address.port = -1;
}

int cursors_address(struct cursors *c, const struct instance *instance, int64_t *offset,
                    bool displaces)
{
    int port = instance->op->port, from = c->address;
    struct cursor_cell cursor = around(c, port, LOOP_COUNT);

    if (instance->is_second && moves_in(c, port, INNER_LOOP)) {
        *offset += constant_instance(c, port, INNER_LOOP);
        if (!constant_instance(c, port, INNER_LOOP)) {
            set_sum(c, (struct cursor_cell){c->address}, cursor,
                    instance_register(c, port, INNER_LOOP));
            asm_add_immediate(c->as, c->address, c->address, *offset);
            c->in_address.port = -1;
            *offset = 0;
            return c->address;
        }
    }

    int64_t wanted = *offset;

    /* A far offset is often near the last one. */
    if (c->in_address.port == port && !(cursor.reg && fits_immediate(wanted))) {
        *offset -= c->in_address.offset;
    } else {
        from = cursors_read(c, cursor, c->address);
        if (from == c->address) {
            c->in_address.port = port;
            c->in_address.offset = 0;
        }
    }
    if (*offset == 0 || (displaces && fits_immediate(*offset)))
        return from;
    asm_add_immediate(c->as, c->address, from, *offset);
    c->in_address.port = port;
    c->in_address.offset = wanted;
    *offset = 0;
    return c->address;
}
