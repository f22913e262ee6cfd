#include "primitives/piece.h"

#include <stdbool.h>

#include "cpu/pack.h"

static void copy_nibble(const uint8_t *from, int64_t at, uint8_t *to, int64_t place)
{
    int value = from[at / 2] >> at % 2 * 4 & 0xf;

    to[place / 2] = (to[place / 2] & 0xf0 >> place % 2 * 4) | value << place % 2 * 4;
}

static inline void copy_run(struct piece_axis axis, struct places at, const uint8_t *source,
                            uint8_t *packed, int bytes)
{
    for (int64_t i = 0; i < axis.count; i++) {
        int64_t from = at.source + i * axis.stride.source, to = at.packed + i * axis.stride.packed;

        if (bytes)
            pack_element(packed + to * bytes, source + from * bytes, bytes);
        else
            copy_nibble(source, from, packed, to);
    }
}

/* The usual sizes have loops of their own. */
static void copy_box(const struct piece *piece, int rank, struct places at, const uint8_t *source,
                     uint8_t *packed)
{
    struct piece_axis axis = rank ? piece->axes[rank - 1] : (struct piece_axis){1};

    if (rank > 1)
        for (int64_t i = 0; i < axis.count; i++)
            copy_box(piece, rank - 1,
                     (struct places){at.source + i * axis.stride.source,
                                     at.packed + i * axis.stride.packed},
                     source, packed);
    else if (piece->bits == 32)
        copy_run(axis, at, source, packed, 4);
    else if (piece->bits == 16)
        copy_run(axis, at, source, packed, 2);
    else
        copy_run(axis, at, source, packed, piece->bits / 8);
}

static bool divide_exactly(struct places *places, int64_t divisor)
{
    bool is_exact = places->source % divisor == 0 && places->packed % divisor == 0;

    *places = (struct places){places->source / divisor, places->packed / divisor};
    return is_exact;
}

/* Where the innermost axis is an aligned word of 16 bits on both sides, that is the element. */
static bool as_words(const struct piece *piece, struct piece *words)
{
    const struct piece_axis *inner = piece->axes;
    int per_word = 16 / piece->bits;

    if (!piece->rank || per_word < 2 || inner->count != per_word || inner->stride.source != 1 ||
        inner->stride.packed != 1)
        return false;
    *words = (struct piece){16, piece->rank - 1, piece->start};
    for (int axis = 0; axis < words->rank; axis++) {
        words->axes[axis] = piece->axes[axis + 1];
        if (!divide_exactly(&words->axes[axis].stride, per_word))
            return false;
    }
    return divide_exactly(&words->start, per_word);
}

void piece_pack(const struct piece *piece, const void *source, void *packed)
{
    struct piece words;

    if (((uintptr_t)source | (uintptr_t)packed) % 2 == 0 && as_words(piece, &words))
        piece = &words;
    copy_box(piece, piece->rank, piece->start, source, packed);
}

static struct places swapped(struct places places)
{
    return (struct places){places.packed, places.source};
}

void piece_unpack(const struct piece *piece, const void *packed, void *source)
{
    struct piece reverse = *piece;

    reverse.start = swapped(piece->start);
    for (int axis = 0; axis < piece->rank; axis++)
        reverse.axes[axis].stride = swapped(piece->axes[axis].stride);
    piece_pack(&reverse, packed, source);
}
