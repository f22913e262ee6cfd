#include "base/data.h"

#include <stdbool.h>
#include <string.h>

#include "base/allocator.h"
#include "base/arena.h"
#include "base/shared.h"

struct rvg_data {
    struct shared shared;
    rvg_allocator allocator;
    void *bytes;
    size_t size;
    bool owns_bytes;
    void (*release)(void *user);
    void *user;
    /* Threads that race to fill these write the same values. */
    _Atomic uint64_t digest_low, digest_high;
    atomic_bool has_digest;
};

static void destroy(void *self)
{
    rvg_data *data = self;
    rvg_allocator allocator = data->allocator;

    if (data->owns_bytes)
        rvg_deallocate(&allocator, data->bytes);
    else if (data->release)
        data->release(data->user);
    rvg_deallocate(&allocator, data);
}

rvg_status rvg_data_wrap(const rvg_allocator *allocator, const void *memory, size_t bytes,
                         void (*release)(void *user), void *user, rvg_data **data)
{
    if (!data || (!memory && bytes))
        return RVG_FAIL(RVG_INVALID, "constant data: a null pointer was passed");
    RVG_TRY(ALLOCATED(*data = rvg_allocate(allocator, sizeof **data)));
    **data = (rvg_data){.allocator = allocator_copy(allocator),
                        .bytes = (void *)memory,
                        .size = bytes,
                        .release = release,
                        .user = user};
    shared_init(&(*data)->shared, destroy);
    return RVG_OK;
}

rvg_status rvg_data_create(const rvg_allocator *allocator, const void *source, size_t bytes,
                           rvg_data **data)
{
    void *memory = rvg_allocate(allocator, bytes);

    RVG_TRY(ALLOCATED(memory));
    rvg_status status = rvg_data_wrap(allocator, memory, bytes, NULL, NULL, data);

    if (status != RVG_OK) {
        rvg_deallocate(allocator, memory);
        return status;
    }
    (*data)->owns_bytes = true;
    if (source)
        memcpy(memory, source, bytes);
    return RVG_OK;
}

void *rvg_data_bytes(const rvg_data *data)
{
    return data->bytes;
}

size_t rvg_data_size(const rvg_data *data)
{
    return data->size;
}

rvg_data *rvg_data_retain(rvg_data *data)
{
    return shared_retain(data);
}

void rvg_data_release(rvg_data *data)
{
    shared_release(data);
}

rvg_digest data_digest(rvg_data *data)
{
    if (!data->has_digest) {
        rvg_digest digest = rvg_digest_of(data->bytes, data->size);

        data->digest_low = digest.low;
        data->digest_high = digest.high;
        data->has_digest = true;
    }
    return (rvg_digest){data->digest_low, data->digest_high};
}

bool data_is_lasting(const rvg_data *data)
{
    return data->owns_bytes || data->release;
}
