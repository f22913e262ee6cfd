/* Plain x86-64 has neither FMA nor AVX2, so hot loops are compiled twice and the loader chooses.
 * It would do that before ThreadSanitizer has started, and crash. Neither way is one inlined. */
#ifndef CPU_GENERIC_CLONES_H
#define CPU_GENERIC_CLONES_H

#include <stdint.h> /* defines __GLIBC__ */

#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__SANITIZE_THREAD__)
#define CLONED_FOR(isa) __attribute__((target_clones(isa, "default")))
#else
#define CLONED_FOR(isa) __attribute__((noinline))
#endif

#endif
