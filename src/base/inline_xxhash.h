/* xxHash, compiled into the file that uses it. */
#ifndef BASE_INLINE_XXHASH_H
#define BASE_INLINE_XXHASH_H

/* Compilers for RISC-V would otherwise read every word a byte at a time, and then a second
 * copy of the code, for aligned words, gains nothing. */
#ifdef __riscv
#define XXH_FORCE_MEMORY_ACCESS 2
#define XXH_FORCE_ALIGN_CHECK 0
#endif
#define XXH_INLINE_ALL
#include <xxhash.h>

#endif
