/* Weights that are packed once. A program for oneDNN leaves their layout to the library, reorders
 * them into it, and expects no more work on them. A program of ours packs only constants.
 *
 * So that layout is opaque: plain elements after a stamp, which is new whenever a primitive writes
 * them. An execution builds them into a program, which their memory object keeps while the stamp
 * stays. A copy of the bytes carries the stamp along, and other bytes written over them destroy it.
 */
#include <string.h>
#include <time.h>

#include "common/lock.h"
#include "onednn/primitives.h"

static const uint64_t mark = 0x0068706172677672; /* "rvgraph" */

/* The time tells it from the stamps in bytes that another process saved. */
void stamp_memory(void *data)
{
    static atomic_uint_fast64_t count;
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);
    struct stamp stamp = {mark, (uint64_t)now.tv_sec * 1000000000 + now.tv_nsec, count++};

    memcpy(memset(data, 0, STAMP_BYTES), &stamp, sizeof stamp);
}

void packed_weights_release(struct packed_weights *packed)
{
    dnnl_primitive_desc_destroy(packed->general);
    dnnl_primitive_desc_destroy(packed->special);
}

static dnnl_primitive_desc_t retain(const_dnnl_primitive_desc_t desc)
{
    dnnl_primitive_desc_t reference;

    dnnl_primitive_desc_clone(&reference, desc);
    return reference;
}

/* `known` may be null. Its data is used again, so that it is not digested again. */
static dnnl_status_t specialise(const_dnnl_primitive_desc_t general, const void *elements,
                                size_t bytes, const_dnnl_primitive_desc_t known,
                                dnnl_primitive_desc_t *special)
{
    struct operation operation = general->operation;
    const_dnnl_memory_desc_t tensors[SLOT_COUNT];

    if (known)
        operation.constant_weights = rvg_data_retain(known->operation.constant_weights);
    else if (rvg_data_wrap(NULL, elements, bytes, NULL, NULL, &operation.constant_weights) !=
             RVG_OK)
        return answer(RVG_OUT_OF_MEMORY);
    for (int slot = 0; slot < SLOT_COUNT; slot++)
        tensors[slot] = &general->tensors[slot];
    dnnl_status_t status = primitive_desc_create(special, &operation, tensors, &general->attr);

    rvg_data_release(operation.constant_weights);
    return status;
}

static bool holds(const struct packed_weights *packed, const struct stamp *stamp,
                  const void *elements, size_t bytes)
{
    const rvg_data *data = packed->special ? packed->special->operation.constant_weights : NULL;

    return data && rvg_data_bytes(data) == elements && rvg_data_size(data) == bytes &&
           memcmp(&packed->stamp, stamp, sizeof *stamp) == 0;
}

/* Programs that the cache served for one description share their ports. */
static bool are_alike(const_dnnl_primitive_desc_t a, const_dnnl_primitive_desc_t b)
{
    bool alike = rvg_program_query(a->program)->outputs == rvg_program_query(b->program)->outputs &&
                 a->output.first_byte == b->output.first_byte &&
                 a->output.desc.is_opaque == b->output.desc.is_opaque;

    for (size_t i = 0; alike && i < a->input_count; i++)
        alike = a->inputs[i].id == b->inputs[i].id &&
                a->inputs[i].narrowed == b->inputs[i].narrowed &&
                a->inputs[i].first_byte == b->inputs[i].first_byte;
    return alike;
}

static void keep(dnnl_memory_t weights, struct packed_weights packed)
{
    lock_shared();
    struct packed_weights replaced = weights->packed;

    weights->packed = packed;
    unlock_shared();
    packed_weights_release(&replaced);
}

dnnl_status_t build_weights_in(const_dnnl_primitive_desc_t general, dnnl_memory_t weights,
                               dnnl_primitive_desc_t *special)
{
    size_t bytes = dnnl_memory_desc_get_size(&general->tensors[WEIGHTS]);
    struct stamp stamp = {0};

    *special = NULL;
    if (bytes && weights && weights->data && weights->bytes >= bytes)
        memcpy(&stamp, weights->data, sizeof stamp);
    if (stamp.mark != mark)
        return dnnl_success;
    const void *elements = (char *)weights->data + STAMP_BYTES;

    bytes -= STAMP_BYTES;
    lock_shared();
    dnnl_primitive_desc_t known =
        holds(&weights->packed, &stamp, elements, bytes) ? retain(weights->packed.special) : NULL;
    bool suits = known && are_alike(weights->packed.general, general);

    unlock_shared();
    if (suits) {
        *special = known;
        return dnnl_success;
    }
    dnnl_status_t status = specialise(general, elements, bytes, known, special);

    dnnl_primitive_desc_destroy(known);
    if (status == dnnl_success)
        keep(weights, (struct packed_weights){stamp, retain(general), retain(*special)});
    return status;
}
