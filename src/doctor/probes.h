/* Kernels that do nothing but keep one part of the machine busy. */
#ifndef DOCTOR_PROBES_H
#define DOCTOR_PROBES_H

#include "cpu/kernel.h"

enum access { ACCESS_READ = 1, ACCESS_WRITE = 2, ACCESS_COPY = ACCESS_READ | ACCESS_WRITE };

/* What kernel_call takes. A copy goes from the first half to the second. */
struct memory_probe_args {
    char *memory;
    int64_t bytes; /* a multiple of 4 KiB */
};

rvg_status memory_probe_create(struct kernel_set *set, enum access access, struct kernel *kernel);

/* One instruction that multiplies and adds. */
struct arithmetic_unit {
    int opcode;
    int operand_bits, sum_bits;
};

/* On RVV, the instruction again and again in registers. On the generic target, the portable GEMM
 * kernel in L1, for operands of 32 or 8 bits. It takes no arguments. */
rvg_status arithmetic_probe_create(struct kernel_set *set, const struct arithmetic_unit *unit,
                                   struct kernel *kernel);

/* Those of one call on a core with this VLEN, or with 0, on the generic target. */
int64_t arithmetic_probe_multiply_adds(const struct arithmetic_unit *unit, uint32_t vlen);

#endif
