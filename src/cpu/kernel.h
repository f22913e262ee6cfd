/* The kernel interface. A driver describes a kernel to stream.h, gemm.h or pack.h, and gets
 * generated code on an RVV target and portable C on the generic one. There is no fallback from one
 * to the other: a generator that cannot serve a description declines with RVG_UNSUPPORTED. */
#ifndef CPU_KERNEL_H
#define CPU_KERNEL_H

#include <stdio.h>

#include "base/arena.h"
#include "cpu/target.h"

enum { KERNEL_ALIGNMENT = 64 };

struct kernel {
    void (*entry)(const void *args, const void *data);
    const void *data; /* what a portable kernel interprets */
};

static inline void kernel_call(const struct kernel *kernel, const void *args)
{
    kernel->entry(args, kernel->data);
}

struct generated_kernel {
    const char *name;
    const uint32_t *words;
    size_t word_count;
    struct kernel *kernel; /* where its entry goes once the code is mapped */
};

/* The kernels of one primitive. A `struct kernel` that was added must not move. */
struct kernel_set {
    struct target target;
    struct arena *arena; /* the primitive's */
    VEC(struct generated_kernel) generated;
    bool uses_ime; /* they run only inside the guard of ime_guard.h */
    void *mapping;
    size_t mapping_bytes;
    struct kernel_memo *memo; /* or null; only while kernels are added */
};

/* Makes the generated code executable and fills in the entries. */
rvg_status kernel_set_map(struct kernel_set *set);
void kernel_set_unmap(struct kernel_set *set);

/* Kernels that were generated earlier, and linked into the running program. */
struct linked_kernels {
    const struct linked_kernel {
        const uint32_t *words;
        size_t word_count;
    } *items;
    size_t count;
};

/* Instead of mapping: points each entry at the linked kernel that has the same instructions. */
rvg_status kernel_set_link(struct kernel_set *set, const struct linked_kernels *linked);

/* Appends the mapped kernels to /tmp/perf-PID.map, where perf looks for the names of such code. */
rvg_status kernel_set_tell_perf(const struct kernel_set *set);

/* Writes the generated code as assembly. */
void kernel_set_list(const struct kernel_set *set, FILE *out);

#endif
