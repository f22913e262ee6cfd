/* How the portable kernels are compiled for each machine. */
#ifndef CPU_GENERIC_CLONES_H
#define CPU_GENERIC_CLONES_H

#include <stdint.h> /* defines __GLIBC__ */

/* Inlined with some arguments as constants. */
#define SPECIALISED static inline __attribute__((always_inline))

/* On RISC-V the library is plain rv64gc, so what is specialised only for the vectoriser's sake is
 * compiled once there. */
#ifdef __riscv
#define HAS_VECTOR_REGISTERS 0
#define VECTORISED static
#else
#define HAS_VECTOR_REGISTERS 1
#define VECTORISED SPECIALISED
#endif

/* Plain x86-64 has neither FMA nor AVX2, so hot loops are compiled twice and the loader chooses.
 * It would do that before ThreadSanitizer has started, and crash. Neither way is one inlined. */
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__SANITIZE_THREAD__)
#define CLONED_FOR(isa) __attribute__((target_clones(isa, "default")))
#else
#define CLONED_FOR(isa) __attribute__((noinline))
#endif

#endif
