/* Run-time detection: what the machine says, and apart from that, what follows from it. */
#ifndef CPU_RV64_DETECT_H
#define CPU_RV64_DETECT_H

#include "cpu/target.h"

/* Bits of riscv_hwprobe's RISCV_HWPROBE_KEY_IMA_EXT_0. */
#define HWPROBE_V (UINT64_C(1) << 2)
#define HWPROBE_ZVFH (UINT64_C(1) << 30)
#define HWPROBE_ZVFBFWMA (UINT64_C(1) << 54)

/* riscv_hwprobe's value for an id on which the CPUs differ. */
#define HWPROBE_MIXED UINT64_MAX

/* What the operating system says of the CPUs that this thread may run on. */
struct system_report {
    bool hwcap_v;                        /* also set by some kernels for RVV 0.7.1 */
    uint64_t extensions;                 /* from riscv_hwprobe; 0 without it */
    uint64_t vendor_id, architecture_id; /* likewise, or else from /proc/cpuinfo */
    bool vector_disabled;                /* for this process, by prctl or sysctl */
    bool code_denied; /* executable memory, or the flush of the instruction cache */
};

/* It leaves `code_denied` false. All zeros on any other architecture. */
struct system_report system_report_read(void);

/* Linux 6.8.0 to 6.8.8 copy bit 31, Zvfhmin, to every higher bit that they do not know. No true
 * answer has all of the top eight, since two of them stand for extensions of RV32. */
static inline bool hwprobe_is_sign_extended(uint64_t extensions)
{
    return extensions >> 56 == UINT8_MAX;
}

/* The set of enum extension that riscv_hwprobe vouches for. */
uint32_t reported_extensions(const struct system_report *system);

/* What "vsetvli e8, m1, ta, ma" gave. RVV 0.7.1 reserves those bits, and sets vill. */
struct vector_report {
    bool vill;
    uint64_t vl;
};

/* As target_detect. It calls `try_vsetvli` only where a vector instruction cannot trap. */
struct target target_decide(const struct system_report *system,
                            struct vector_report (*try_vsetvli)(void), const char **why_generic);

#endif
