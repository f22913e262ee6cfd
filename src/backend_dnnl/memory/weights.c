#include "backend_dnnl/memory/weights.h"

#include <stdio.h>

#include "base/data.h"
#include "base/dtype.h"
#include "base/hash_table.h"

struct weights_key {
    rvg_digest source;
    int64_t source_offset;
    char format[32];
    struct packing packing; /* without the format's address */
};

/* The weights that the executable already lists. */
struct known_weights {
    UT_hash_handle hh;
    rvg_data *data;
    uint32_t index;
};

rvg_status new_constant(struct lowering *l, const struct memory_desc *memory, struct view *view)
{
    struct buffer *buffer;

    RVG_TRY(NEW(&l->arena, buffer, 1));
    *buffer = (struct buffer){SPACE_WEIGHTS,
                              .bytes = memory_elements(memory) * dtype_bytes(memory->dtype)};
    *view = (struct view){buffer, 0, *memory};
    RVG_TRY(PUSH(&l->arena, l->derived, NULL));
    RVG_TRY(rvg_data_create(&l->arena.allocator, NULL, buffer->bytes, &buffer->constant));
    l->derived.items[l->derived.count - 1] = buffer->constant;
    return RVG_OK;
}

static rvg_status make(rvg_context *context, const struct weights *wanted, rvg_data *source,
                       rvg_data **made)
{
    const struct packing *packing = wanted->packing;

    if (!packing && data_is_lasting(source))
        return ALLOCATED(*made = rvg_data_retain(source));
    if (!packing)
        return rvg_data_create(&context->allocator, rvg_data_bytes(source), rvg_data_size(source),
                               made);
    RVG_TRY(rvg_data_create(&context->allocator, NULL, packing->bytes, made));
    memset(rvg_data_bytes(*made), 0, packing->bytes);
    packing->format->pack(packing, (char *)rvg_data_bytes(source) + wanted->source_offset,
                          rvg_data_bytes(*made));
    return RVG_OK;
}

static rvg_status find_or_make(struct lowering *l, struct weights *weights, rvg_data *source)
{
    rvg_context *context = l->request->context;
    struct lru *cache = &context->caches[RVG_CACHE_WEIGHTS];
    struct weights_key key = {weights->source, weights->source_offset,
                              .packing.bytes = rvg_data_size(source)};

    if (weights->packing) {
        key.packing = *weights->packing;
        key.packing.format = NULL;
        snprintf(key.format, sizeof key.format, "%s", weights->packing->format->name);
    }
    weights->data = lru_find(cache, &key, sizeof key);
    if (weights->packing)
        log_line(log_of(l), LOG_DECISIONS, "weights as %s: cache %s", key.format,
                 weights->data ? "hit" : "miss");
    if (weights->data)
        return RVG_OK;
    RVG_TRY(make(context, weights, source, &weights->data));
    return lru_insert(cache, &key, sizeof key, weights->data, key.packing.bytes);
}

static rvg_status list_weights(struct lowering *l, const struct weights *weights, uint32_t *index)
{
    const rvg_allocator *table_allocator = &l->arena.allocator;
    struct known_weights *known;

    HASH_FIND_PTR(l->known_weights, &weights->data, known);
    if (!known) {
        RVG_TRY(NEW(&l->arena, known, 1));
        *known =
            (struct known_weights){.data = weights->data, .index = l->executable->weights.count};
        RVG_TRY(PUSH(&l->executable->arena, l->executable->weights, *weights));
        rvg_data_retain(weights->data);
        HASH_ADD_PTR(l->known_weights, data, known);
        RVG_TRY(HASH_ADDED(known));
    }
    *index = known->index;
    return RVG_OK;
}

rvg_status locate_weights(struct lowering *l, const struct view *view,
                          const struct packing *packing, struct location *location)
{
    rvg_data *source = view->buffer->constant;
    int64_t offset = dim_multiply(dims_of(l), view->offset, dtype_bytes(view->memory.dtype));

    location->space = SPACE_WEIGHTS;
    location->offset = packing ? 0 : offset;
    if (!packing && l->request->is_temporary)
        return list_weights(l, &(struct weights){source}, &location->index);

    struct weights weights = {NULL, packing, data_digest(source), packing ? offset : 0};
    rvg_status status = find_or_make(l, &weights, source);

    if (status == RVG_OK)
        status = list_weights(l, &weights, &location->index);
    rvg_data_release(weights.data);
    return status;
}

void forget_weights(struct lowering *l)
{
    const rvg_allocator *table_allocator = &l->arena.allocator;

    HASH_CLEAR(hh, l->known_weights);
    FOR_EACH (rvg_data *, data, l->derived)
        rvg_data_release(*data);
}
