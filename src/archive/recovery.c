#include "archive/recovery.h"

#include <string.h>

#include "archive/zeros.h"

enum constant_form { CONSTANT_WHOLE, CONSTANT_IN_PIECES, CONSTANT_MARKED, CONSTANT_FORM_COUNT };

void recovery_write_whole(struct encoder *e, size_t blob)
{
    put_number(e, CONSTANT_WHOLE);
    put_number(e, blob);
}

static void put_places(struct encoder *e, struct places places)
{
    put_signed(e, places.source);
    put_signed(e, places.packed);
}

void recovery_write_pieces(struct encoder *e, size_t bytes, const struct stored_piece *pieces,
                           size_t count)
{
    put_number(e, CONSTANT_IN_PIECES);
    put_number(e, bytes);
    put_number(e, count);
    for (size_t i = 0; i < count; i++) {
        const struct piece *piece = &pieces[i].piece;

        put_number(e, pieces[i].blob);
        put_number(e, piece->bits);
        put_places(e, piece->start);
        put_number(e, piece->rank);
        for (int axis = 0; axis < piece->rank; axis++) {
            put_number(e, piece->axes[axis].count);
            put_places(e, piece->axes[axis].stride);
        }
    }
}

void recovery_write_marked(struct encoder *e, size_t bytes, size_t element_bytes, size_t blob)
{
    put_number(e, CONSTANT_MARKED);
    put_number(e, bytes);
    put_number(e, element_bytes);
    put_number(e, blob);
}

static struct places get_places(struct decoder *d)
{
    int64_t source = get_signed(d);

    return (struct places){source, get_signed(d)};
}

static rvg_status read_piece(struct decoder *d, struct piece *piece)
{
    piece->bits = get_below(d, 33, "an element's width");
    piece->start = get_places(d);
    piece->rank = get_below(d, MAX_PIECE_RANK + 1, "a piece's rank");
    for (int axis = 0; axis < piece->rank; axis++) {
        piece->axes[axis].count = get_below(d, INT64_MAX, "a piece's size");
        piece->axes[axis].stride = get_places(d);
    }
    RVG_TRY(d->status);
    if (piece->bits < 4 || piece->bits & (piece->bits - 1))
        return RVG_FAIL(RVG_INVALID, "no element has %d bits", piece->bits);
    return RVG_OK;
}

static bool stays_inside(const struct piece *piece, bool of_blob, size_t bytes)
{
    int64_t first = of_blob ? piece->start.packed : piece->start.source, last = first;

    for (const struct piece_axis *axis = piece->axes; axis < piece->axes + piece->rank; axis++) {
        int64_t stride = of_blob ? axis->stride.packed : axis->stride.source, reach;
        int64_t *end = stride < 0 ? &first : &last;

        if (__builtin_mul_overflow(axis->count - 1, stride, &reach) ||
            __builtin_add_overflow(*end, reach, end))
            return false;
    }
    return first >= 0 && last < (int64_t)(bytes * 8 / piece->bits);
}

/* Takes the piece's bits from `budget`, which keeps the work in proportion to the file. */
static bool is_affordable(const struct piece *piece, int64_t *budget)
{
    int64_t bits = piece->bits;

    for (int axis = 0; axis < piece->rank; axis++)
        if (__builtin_mul_overflow(bits, piece->axes[axis].count, &bits))
            return false;
    *budget -= bits;
    return bits > 0 && *budget >= 0;
}

static rvg_status apply_pieces(struct decoder *d, const rvg_archive *archive, rvg_data *constant)
{
    int64_t budget = archive->weights_bytes * 8;

    memset(rvg_data_bytes(constant), 0, rvg_data_size(constant));
    for (size_t left = get_count(d); left; left--) {
        size_t number = get_below(d, archive->blobs.count, "a blob");
        struct piece piece;

        RVG_TRY(read_piece(d, &piece));
        struct bytes blob = archive->blobs.items[number];

        if (!is_affordable(&piece, &budget) || !stays_inside(&piece, true, blob.count) ||
            !stays_inside(&piece, false, rvg_data_size(constant)))
            return RVG_FAIL(RVG_INVALID, "a piece lies outside its memory");
        piece_unpack(&piece, blob.items, rvg_data_bytes(constant));
    }
    return decoder_finish(d);
}

static rvg_status apply_marks(struct decoder *d, const rvg_archive *archive, rvg_data *constant)
{
    size_t element_bytes = get_number(d), blob = get_below(d, archive->blobs.count, "a blob");

    RVG_TRY(decoder_finish(d));
    return restore_zeros(archive->blobs.items[blob], element_bytes, constant);
}

rvg_status recover_constant(const rvg_archive *archive, const rvg_allocator *allocator,
                            size_t index, rvg_data **constant)
{
    struct decoder d = {.rest = archive->constants.items[index]};
    enum constant_form form = get_below(&d, CONSTANT_FORM_COUNT, "its form");

    if (form == CONSTANT_WHOLE) {
        size_t blob = get_below(&d, archive->blobs.count, "a blob");

        RVG_TRY(decoder_finish(&d));
        return archive_blob(archive, allocator, blob, constant);
    }
    size_t growth = form == CONSTANT_MARKED ? MOST_BYTES_FOR_MARKED_BYTE : 1;
    size_t bytes = get_below(&d, archive->weights_bytes * growth + 1, "its size");

    RVG_TRY(d.status);
    RVG_TRY(rvg_data_create(allocator, NULL, bytes, constant));
    rvg_status status =
        (form == CONSTANT_MARKED ? apply_marks : apply_pieces)(&d, archive, *constant);

    if (status != RVG_OK)
        rvg_data_release(*constant);
    return status;
}
