#include "base/hash.h"

#include "base/inline_xxhash.h"

uint64_t checksum_of_spans(const struct byte_span *spans, size_t count)
{
    XXH64_state_t state;

    XXH64_reset(&state, 0);
    for (size_t i = 0; i < count; i++)
        XXH64_update(&state, spans[i].content, spans[i].bytes);
    return XXH64_digest(&state);
}

uint64_t checksum_of(const void *content, size_t bytes)
{
    return XXH64(content ? content : "", bytes, 0); /* null only without bytes */
}

unsigned hash_key(const void *key, size_t bytes)
{
    return (unsigned)checksum_of(key, bytes);
}
