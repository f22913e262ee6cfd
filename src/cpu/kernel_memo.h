/* The layers of a network ask for many of the same kernels. A memo keeps the code of each, which is
 * far quicker to copy than to generate, and what searches found. */
#ifndef CPU_KERNEL_MEMO_H
#define CPU_KERNEL_MEMO_H

#include "base/codec.h"
#include "cpu/kernel.h"

/* For one thread. Start with {arena}. */
struct kernel_memo {
    struct arena arena;
    struct table_entry *entries;
    struct encoder key; /* the latest, whose memory the next one takes over */
};

void kernel_memo_free(struct kernel_memo *memo);

/* Starts a key for the target, to which the caller adds all else that its record depends on. */
struct encoder *memo_begin_key(struct kernel_memo *memo, const char *subject,
                               const struct target *target);

/* The record for that key. A new one is all zeros. */
rvg_status memo_record(struct kernel_memo *memo, size_t bytes, void **record);

enum { MAX_IDENTITY_PARTS = 4 };

struct kernel_request {
    /* Adds one kernel to the set. */
    rvg_status (*generate)(struct kernel_set *set, const void *desc, struct kernel *kernel);
    const void *desc;
    /* All that the kernel depends on but the target. Requests that differ only in the padding of
     * their structs merely miss. */
    struct {
        const void *bytes;
        size_t count;
    } identity[MAX_IDENTITY_PARTS];
};

/* Generates the kernel, unless the set's memo has it. */
rvg_status generate_once(struct kernel_set *set, const struct kernel_request *request,
                         struct kernel *kernel);

#endif
