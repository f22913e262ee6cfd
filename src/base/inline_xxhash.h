/* xxHash, compiled into the file that uses it. */
#ifndef BASE_INLINE_XXHASH_H
#define BASE_INLINE_XXHASH_H

/* Compilers for RISC-V would otherwise read every word a byte at a time. */
#ifdef __riscv
#define XXH_FORCE_MEMORY_ACCESS 2
#endif
#define XXH_INLINE_ALL
#include <xxhash.h>

#endif
