/* The machine that code is made for. Generators and planners ask this, never the host. */
#ifndef CPU_TARGET_H
#define CPU_TARGET_H

#include <graph/status.h>
#include <stdbool.h>
#include <stdint.h>

enum extension {
    EXTENSION_ZVFH = 1 << 0,
    EXTENSION_ZVFBFWMA = 1 << 1,
    EXTENSION_XSMTVDOT = 1 << 2, /* SpacemiT's matrix instructions, IME, as the K1 has them */
};

/* Cores of another length read the same instructions as other tiles. */
enum { IME_VLEN = 256 };

/* Part of every cache key. All zeros is the generic target. */
struct target {
    uint32_t vlen;       /* in bits; 0 without RVV */
    uint32_t extensions; /* a set of enum extension */
    uint32_t core;       /* a row of the tuning table; 0 for an unknown core */
};

/* What cost rules know of a core. */
struct core_facts {
    const char *name;
    int64_t l1_bytes, l2_bytes; /* of data, for one core */
    bool in_order;
    uint8_t extensions; /* that it always has, but that its boards' older kernels do not report */
    int ime_cpus;       /* the first so many CPUs of its chip have the matrix instructions */
    /* The speeds of its chip's memory, and of its f32 multiply-adds; 0 where they are not known. */
    uint16_t bytes_per_us, flops_per_us;
};

struct target_text {
    char text[64];
};

static inline bool target_has_rvv(const struct target *target)
{
    return target->vlen != 0;
}

/* Reads "generic", or an ISA string that may end with a core, as in "rv64gcv_zvl256b:x60".
 * target_format gives text that reads back the same. */
rvg_status target_parse(const char *text, struct target *target);
struct target_text target_format(const struct target *target);

/* As in an ISA string. */
const char *extension_name(enum extension extension);

/* This machine. Where it has a vector unit that cannot be used, the result is the generic target
 * and `*why_generic` gives the cause; otherwise that is null. */
struct target target_detect(const char **why_generic);

/* Likewise, for kernels that were linked in: it does not try to make memory executable. */
struct target target_detect_linked(const char **why_generic);

/* The VLEN of the core that this thread is on now. Call it only where RVV was detected. */
uint32_t current_vlen(void);

/* Whether code made for `target` runs on `host`. */
bool target_runs_on(const struct target *target, const struct target *host);

const struct core_facts *target_core(const struct target *target);

#endif
