#include "archive/zeros.h"

#include <string.h>

enum mark { MARK_ZERO, MARK_NEGATIVE_ZERO, MARK_STORED };
enum { MARK_BITS = 2, MARKS_IN_BYTE = 4, SIGN = 0x80, LEAST_SAVED_BYTES = 4096 };

static size_t bytes_of_marks(size_t elements)
{
    return (elements + MARKS_IN_BYTE - 1) / MARKS_IN_BYTE;
}

/* Of 2 or 4 bytes, of which the last has the sign. */
static enum mark mark_of(const unsigned char *element, size_t bytes)
{
    if (element[0] | element[bytes - 2] | element[bytes / 2 - 1] | (element[bytes - 1] & ~SIGN))
        return MARK_STORED;
    return element[bytes - 1] ? MARK_NEGATIVE_ZERO : MARK_ZERO;
}

static size_t marked_size(const rvg_data *constant, size_t element_bytes)
{
    const unsigned char *elements = rvg_data_bytes(constant);
    size_t bytes = rvg_data_size(constant), size = bytes_of_marks(bytes / element_bytes);

    if (bytes % element_bytes)
        return bytes;
    for (size_t at = 0; at < bytes; at += element_bytes)
        size += mark_of(elements + at, element_bytes) == MARK_STORED ? element_bytes : 0;
    return size;
}

rvg_status mark_zeros(struct arena *arena, const rvg_data *constant, size_t *element_bytes,
                      rvg_data **marked)
{
    size_t of_halves = marked_size(constant, 2), of_words = marked_size(constant, 4);
    size_t width = of_halves < of_words ? 2 : 4, size = width == 2 ? of_halves : of_words;
    size_t bytes = rvg_data_size(constant), count = bytes / width;

    *element_bytes = width;
    *marked = NULL;
    if (size + bytes / 4 + LEAST_SAVED_BYTES > bytes)
        return RVG_OK;
    RVG_TRY(arena_data(arena, NULL, size, marked));
    const unsigned char *element = rvg_data_bytes(constant);
    unsigned char *marks = memset(rvg_data_bytes(*marked), 0, size);
    unsigned char *stored = marks + bytes_of_marks(count);

    for (size_t i = 0; i < count; i++, element += width) {
        enum mark mark = mark_of(element, width);

        marks[i / MARKS_IN_BYTE] |= mark << i % MARKS_IN_BYTE * MARK_BITS;
        if (mark == MARK_STORED)
            stored = (unsigned char *)memcpy(stored, element, width) + width;
    }
    return RVG_OK;
}

rvg_status restore_zeros(struct bytes marked, size_t element_bytes, rvg_data *constant)
{
    size_t bytes = rvg_data_size(constant);

    if ((element_bytes != 2 && element_bytes != 4) || bytes % element_bytes)
        return RVG_FAIL(RVG_INVALID, "its elements cannot have %zu bytes", element_bytes);
    unsigned char *element = memset(rvg_data_bytes(constant), 0, bytes);
    size_t count = bytes / element_bytes, next = bytes_of_marks(count);

    for (size_t i = 0; i < count && next <= marked.count; i++, element += element_bytes) {
        unsigned mark = marked.items[i / MARKS_IN_BYTE] >> i % MARKS_IN_BYTE * MARK_BITS & 3;

        if (mark < MARK_STORED)
            element[element_bytes - 1] = mark == MARK_NEGATIVE_ZERO ? SIGN : 0;
        else if ((next += element_bytes) <= marked.count)
            memcpy(element, marked.items + next - element_bytes, element_bytes);
    }
    return next == marked.count
               ? RVG_OK
               : RVG_FAIL(RVG_INVALID, "its marks do not fit the elements that are stored");
}
