#include "base/hash.h"

/* Compilers for RISC-V would otherwise read every word a byte at a time. */
#ifdef __riscv
#define XXH_FORCE_MEMORY_ACCESS 2
#endif
#define XXH_INLINE_ALL
#include <xxhash.h>

rvg_digest rvg_digest_of(const void *content, size_t bytes)
{
    XXH128_hash_t hash = XXH3_128bits(content, bytes);

    return (rvg_digest){hash.low64, hash.high64};
}

uint64_t checksum_of(const void *content, size_t bytes)
{
    return content ? XXH64(content, bytes, 0) : XXH64("", 0, 0);
}

uint64_t checksum_of_spans(const struct byte_span *spans, size_t count)
{
    XXH64_state_t state;

    XXH64_reset(&state, 0);
    for (size_t i = 0; i < count; i++)
        XXH64_update(&state, spans[i].content, spans[i].bytes);
    return XXH64_digest(&state);
}

unsigned hash_key(const void *key, size_t bytes)
{
    return (unsigned)checksum_of(key, bytes);
}
