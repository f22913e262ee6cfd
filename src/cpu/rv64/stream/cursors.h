/* The addresses of a kernel's ports as its loops run. Each loop that moves a port has a cursor of
 * its own, which starts from that of the loop around it. */
#ifndef CPU_RV64_STREAM_CURSORS_H
#define CPU_RV64_STREAM_CURSORS_H

#include "cpu/rv64/stream/code.h"

enum loop { OUTER_LOOP, INNER_LOOP, TAP_LOOP, LOOP_COUNT };

/* 64 bits in a register while those last, and else at `offset` from `base`. */
struct cursor_cell {
    int reg, base;
    int64_t offset;
};

struct port_cursors {
    bool used;
    struct cursor_cell at[LOOP_COUNT];
    struct cursor_cell row_stride, column_stride;
    struct cursor_cell tap_step; /* the stride, or the place in the list */
};

struct cursors {
    struct assembler *as;
    const struct code *code;
    enum loop strip_loop;
    int64_t lanes;
    int spare; /* x registers that cells must leave */
    int address, temporary;
    struct {
        int port; /* -1 for none */
        int64_t offset;
    } in_address;
    struct port_cursors *ports;
};

/* Takes all the x registers that it can use but `spare`. */
rvg_status cursors_open(struct cursors *c, const struct code *code,
                        const struct loop_layout *layout, struct assembler *as, int spare);

/* A cell for the argument at `offset`, which is only read. */
struct cursor_cell cursors_argument(struct cursors *c, int64_t offset);

/* Returns the cell's register, or `otherwise` with the cell loaded into it. */
int cursors_read(struct cursors *c, struct cursor_cell cell, int otherwise);

/* Before a loop, at the top of each iteration, and at the bottom. */
void cursors_enter(struct cursors *c, enum loop loop);
void cursors_begin_tap(struct cursors *c);
void cursors_advance(struct cursors *c, enum loop loop, int iterations);

/* Returns a base register for the element at `*offset` bytes from an instance's cursor, and leaves
 * the displacement from it in `*offset`. That is 0 unless the instruction `displaces`. */
int cursors_address(struct cursors *c, const struct instance *instance, int64_t *offset,
                    bool displaces);

#endif
