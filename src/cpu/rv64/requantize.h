/* Emits cpu/requantization.h for any generator that holds s32 sums in vector register groups.
 *
 * The generator loads the scales, the biases and the residual, and stores the results, so lanes may
 * stand for any columns. Nothing here changes vl.
 *
 *     requantizer_begin(&r);
 *     requantize_scale(&r, sums, count);
 *     for each group of sums:
 *         requantize_to_bytes(&r, group);
 *         if there is a residual: load its bytes into r.spare[1], then requantize_add(&r, group);
 *         store the bytes in the group's first register; a turn later, for speed
 */
#ifndef CPU_RV64_REQUANTIZE_H
#define CPU_RV64_REQUANTIZE_H

#include "cpu/requantization.h"
#include "cpu/rv64/asm/assembler.h"

struct requantizer {
    struct assembler *as;
    struct requantization_form form;
    bool adds_residual;
    int group;       /* registers in a group of sums: 1, 2, 4 or 8 */
    int scale, bias; /* groups that hold each lane's */
    int spare[2];    /* groups that requantize_add overwrites; they may be those two */

    /* Private. */
    int table, low, high, zeros[2], least;
    int scales[2], divisor, inverse, before, after;
};

/* Takes up to 6 x and 6 f registers, and loads them from the `struct requantization` that the x
 * register `numbers` points at. The caller releases them. */
void requantizer_begin(struct requantizer *r, int numbers);

/* Scales and rounds the groups, in place, to 16 bits. It takes any vtype of their ratio of SEW to
 * LMUL, and leaves that of bytes, which the next two need and keep. */
void requantize_scale(const struct requantizer *r, const int *sums, int count);

/* Its second half, for a generator that has scaled the sums itself. It takes the vtype of 16 bits.
 */
void requantize_round(const struct requantizer *r, const int *sums, int count);

/* Likewise for one group, and it keeps the vtype. */
void requantize_to_halves(const struct requantizer *r, int halves, int floats);

void requantize_into(const struct requantizer *r, int bytes, int halves);

static inline void requantize_to_bytes(const struct requantizer *r, int sum)
{
    requantize_into(r, sum, sum);
}

/* For several groups at once, so that short instructions do not wait for one another. Each has the
 * next group of both spares, and its residual in the second. */
void requantize_add_each(const struct requantizer *r, const int *sums, int count);

static inline void requantize_add(const struct requantizer *r, int sum)
{
    requantize_add_each(r, &sum, 1);
}

#endif
