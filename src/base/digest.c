/* The digest by which weights are known. Loading a file does not need it. */
#include <graph/memory.h>

#include "base/inline_xxhash.h"

rvg_digest rvg_digest_of(const void *content, size_t bytes)
{
    XXH128_hash_t hash = XXH3_128bits(content, bytes);

    return (rvg_digest){hash.low64, hash.high64};
}
