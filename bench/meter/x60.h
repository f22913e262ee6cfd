/* Every constant of the SpacemiT X60 model. Times are in core cycles.
 * The tags name the sources listed in README.md:
 *   [K1] datasheet, device tree   [RB] rvv-bench   [LL] LLVM's X60 model
 *   [BP] bp3-microarch   [fit] fitted to rvv-bench loops   [guess] unmeasured
 *   [SP] SpacemiT's IME manual   [CF] cpufp   [QG] qgemm-perf   [BY] banana-yolo26 */
#ifndef METER_X60_H
#define METER_X60_H

#ifndef HARSH
#define HARSH 0 /* 1 takes the less kind reading of the memory system: k1-run --harsh */
#endif

enum {
    CLOCK_MHZ = 1600, /* [K1] */
    TIMER_MHZ = 24,   /* [K1] rate of the time CSR */
    VLEN = 256,       /* [K1] */
    ISSUE_WIDTH = 2,  /* [K1] */

    VECTOR_QUEUE_CYCLES = 6, /* [fit] work that can wait at a vector unit without stalling issue */
    VSETVL_CYCLES = 5,       /* [fit] until the next vector instruction can issue */
    VSETVL_X0_CYCLES = 2,    /* [fit] the same when vl is not written to a register */
    STORE_DRAIN_CYCLES = 1,  /* [fit] per register stored into L1D, before a vector load */

    MISPREDICT_CYCLES = 9,   /* [LL] */
    PREDICTOR_BITS = 12,     /* [guess] log2 of the two-bit counters */
    HISTORY_BITS = 8,        /* [guess] */
    INDIRECT_TARGETS = 64,   /* [guess] */
    ICACHE_MISS_CYCLES = 12, /* [guess] per line, net of fetch-ahead */

    LINE_BYTES = 64,       /* [K1] */
    PAGE_BYTES = 4096,     /* [K1] */
    L1_BYTES = 32 << 10,   /* [K1] each of L1I and L1D */
    L1_WAYS = 4,           /* [K1] */
    L2_BYTES = 512 << 10,  /* [K1] */
    L2_WAYS = 16,          /* [K1] */
    PORT_BYTES = 16,       /* [BP] L1D bytes per cycle */
    L1_REFILL_CYCLES = 4,  /* [fit] L1D port time taken by an incoming line */
    L2_LATENCY = 36,       /* [fit] on top of an L1 hit */
    DRAM_LATENCY = 190,    /* [fit] on top of an L2 hit */
    DRAM_LINE_CYCLES = 14, /* [fit] */
    DRAM_TURN_CYCLES = 5,  /* [fit] per change between reading and writing */
    MISSES_IN_FLIGHT = 8,  /* [guess] demand misses and prefetch hints */
    WRITE_STREAM_RUN = 3,  /* [guess] whole lines in a row before stores bypass L1 */

    L2_LINE_CYCLES = HARSH ? 12 : 5,    /* [QG], [fit] L2 bus time per line, either way */
    STREAMS = HARSH ? 3 : 8,            /* [guess] streams the prefetcher follows */
    STREAM_MAX_STRIDE = HARSH ? 1 : 32, /* [guess] in lines */

    STREAM_L1_AHEAD = 4,  /* [guess] lines */
    STREAM_L2_AHEAD = 24, /* [guess] lines: enough to cover DRAM_LATENCY */
};

/* Execution resources. Simple integer instructions and scalar loads have a
 * unit per issue slot, so only the issue width limits them. */
enum unit { U_ANY, U_BRANCH, U_MULDIV, U_STORE, U_FPU, U_VALU, U_VMEM, UNIT_COUNT };

/* X(class, unit, busy, latency) [LL]. The rates of S_MUL64 and S_STORE are [RB],
 * the latency of S_VSETVL is [fit]. */
#define SCALAR_COSTS(X)          \
    X(S_ALU, U_ANY, 0, 1)        \
    X(S_ALU2, U_ANY, 0, 2)       \
    X(S_MUL32, U_MULDIV, 1, 3)   \
    X(S_MUL64, U_MULDIV, 3, 5)   \
    X(S_DIV32, U_MULDIV, 12, 12) \
    X(S_DIV64, U_MULDIV, 20, 20) \
    X(S_BRANCH, U_BRANCH, 1, 1)  \
    X(S_LOAD, U_ANY, 0, 3)       \
    X(S_FLOAD, U_ANY, 0, 4)      \
    X(S_STORE, U_STORE, 1, 0)    \
    X(S_ATOMIC, U_STORE, 12, 12) \
    X(S_CSR, U_BRANCH, 1, 1)     \
    X(S_VSETVL, U_BRANCH, 1, 3)  \
    X(S_FADD, U_FPU, 1, 4)       \
    X(S_FMA, U_FPU, 1, 5)        \
    X(S_FMA64, U_FPU, 1, 6)      \
    X(S_FDIV32, U_FPU, 15, 15)   \
    X(S_FDIV64, U_FPU, 22, 22)   \
    X(S_FP_TO_INT, U_FPU, 1, 6)

/* X(class, busy at LMUL <= 1/2, 1, 2, 4, 8 [RB], latency [LL]). The latency is
 * that of the first result register; the rest follow as the unit works.
 * It is [fit] for V_LOAD and V_COUNT_MASK, and one register's time for divides. */
#define VECTOR_COSTS(X)                        \
    X(V_ADD, 1, 1, 2, 4, 8, 4)                 \
    X(V_MUL, 1, 1, 2, 4, 8, 5)                 \
    X(V_MUL64, 4, 4, 8, 16, 32, 7)             \
    X(V_LOGIC, 1, 2, 4, 8, 16, 4)              \
    X(V_WIDEN, 1, 2, 4, 8, 16, 4)              \
    X(V_WIDEN_MUL, 1, 2, 4, 8, 16, 5)          \
    X(V_RESIZE, 2, 4, 8, 16, 32, 4)            \
    X(V_SLIDE_DOWN, 1, 3, 5, 9, 17, 4)         \
    X(V_DIV, 11, 23, 45, 92, 180, 23)          \
    X(V_FDIV, 19, 38, 77, 153, 307, 38)        \
    X(V_FDIV_SCALAR, 13, 26, 56, 112, 216, 26) \
    X(V_FDIV16, 15, 30, 60, 121, 241, 30)      \
    X(V_FDIV16_SCALAR, 8, 16, 32, 64, 132, 16) \
    X(V_FSQRT, 17, 34, 69, 136, 273, 34)       \
    X(V_MASK, 1, 1, 1, 1, 1, 4)                \
    X(V_MOVE_ELEMENT, 1, 1, 1, 2, 4, 4)        \
    X(V_TO_INT, 2, 2, 2, 3, 6, 6)              \
    X(V_COUNT_MASK, 2, 2, 2, 2, 2, 3)          \
    X(V_LOAD, 1, 2, 4, 8, 16, 3)               \
    X(V_STORE, 2, 3, 5, 10, 19, 0)

/* As above, where the latency too depends on LMUL: X(class, busy x 5, latency x 5). */
#define SPANNING_COSTS(X)                             \
    X(V_GATHER, 1, 4, 16, 64, 256, 4, 4, 8, 16, 32)   \
    X(V_COMPRESS, 1, 3, 10, 36, 136, 4, 4, 6, 10, 18) \
    X(V_COMPARE, 1, 2, 4, 8, 18, 4, 4, 6, 10, 18)     \
    X(V_REDUCE, 2, 2, 4, 10, 35, 5, 7, 11, 19, 35)    \
    X(V_FREDUCE, 5, 6, 11, 17, 54, 12, 15, 21, 33, 57)

/* Vector costs that go by the element or by the field. [RB] unless tagged. */
enum {
    ORDERED_SUM_LATENCY = 3,  /* [LL] per element; the unit is busy for half of it */
    STRIDED_CYCLES = 1,       /* per element */
    INDEXED_CYCLES = 1,       /* [guess] per element */
    INDEXED_START_CYCLES = 4, /* [guess] */
    FAST_SEGMENT_FIELDS = 4,  /* with more fields, each element goes alone */
    SEGMENT_LOAD_CYCLES = 6,  /* per field and register */
    SEGMENT_STORE_CYCLES = 3, /* per field and register */
    FAULT_FIRST_CYCLES = 3,   /* extra */
    MASKED_ACCESS_CYCLES = 1, /* extra */
    MISALIGNED_CYCLES = 1,    /* extra, when not aligned to PORT_BYTES */
};

/* The matrix instructions. That they share U_VALU with other vector arithmetic is a [guess]. */
enum {
    IME_ROWS = 4,    /* [SP] of each operand, and both sides of the result */
    IME_DEPTH = 8,   /* [SP] bytes in a row */
    IME_CYCLES = 1,  /* [CF] [QG] [BY] */
    IME_LATENCY = 6, /* [QG] [BY] to the next vmadot; [guess] to any other reader */
};

#endif
