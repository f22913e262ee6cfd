#include "primitives/piece.h"

#include "cpu/pack.h"

static void copy_nibble(const uint8_t *from, int64_t at, uint8_t *to, int64_t place)
{
    int value = from[at / 2] >> at % 2 * 4 & 0xf;

    to[place / 2] = (to[place / 2] & 0xf0 >> place % 2 * 4) | value << place % 2 * 4;
}

static void copy_box(const struct piece *piece, int rank, struct places at, const uint8_t *source,
                     uint8_t *packed)
{
    struct piece_axis axis = rank ? piece->axes[rank - 1] : (struct piece_axis){1};
    int64_t bytes = piece->bits / 8;

    for (int64_t i = 0; i < axis.count; i++) {
        struct places here = {at.source + i * axis.stride.source,
                              at.packed + i * axis.stride.packed};

        if (rank > 1)
            copy_box(piece, rank - 1, here, source, packed);
        else if (bytes)
            pack_element(packed + here.packed * bytes, source + here.source * bytes, bytes);
        else
            copy_nibble(source, here.source, packed, here.packed);
    }
}

void piece_pack(const struct piece *piece, const void *source, void *packed)
{
    copy_box(piece, piece->rank, piece->start, source, packed);
}

static struct places swapped(struct places places)
{
    return (struct places){places.packed, places.source};
}

void piece_unpack(const struct piece *piece, const void *packed, void *source)
{
    struct piece reverse = *piece;

    for (int axis = 0; axis < piece->rank; axis++)
        reverse.axes[axis].stride = swapped(piece->axes[axis].stride);
    copy_box(&reverse, piece->rank, swapped(piece->start), packed, source);
}
