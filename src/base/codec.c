#include "base/codec.h"

#include <inttypes.h>
#include <string.h>

#include "base/dtype.h"
#include "base/tensor_desc.h"
#include "base/util.h"

static const char *const layout_names[] = {
    [RVG_LAYOUT_DENSE] = "dense", [RVG_LAYOUT_STRIDED] = "strided", [RVG_LAYOUT_ANY] = "any"};

static void put_byte(struct encoder *e, unsigned char byte)
{
    if (e->status == RVG_OK)
        e->status = PUSH(e->arena, e->out, byte);
}

void put_bytes(struct encoder *e, const void *bytes, size_t count)
{
    while (e->status == RVG_OK && e->out.capacity - e->out.count < count)
        e->status = vec_grow(e->arena, &e->out.items, &e->out.capacity, 1);
    if (e->status != RVG_OK || !count)
        return;
    memcpy(e->out.items + e->out.count, bytes, count);
    e->out.count += count;
}

void put_number(struct encoder *e, uint64_t number)
{
    for (; number >= 0x80; number >>= 7)
        put_byte(e, number | 0x80);
    put_byte(e, number);
}

void put_signed(struct encoder *e, int64_t number)
{
    put_number(e, number < 0 ? ~((uint64_t)number << 1) : (uint64_t)number << 1);
}

void put_float(struct encoder *e, float value)
{
    uint32_t bits;

    memcpy(&bits, &value, sizeof bits);
    put_number(e, bits);
}

void put_text(struct encoder *e, const char *text)
{
    put_number(e, strlen(text));
    put_bytes(e, text, strlen(text));
}

void put_desc(struct encoder *e, const rvg_tensor_desc *desc)
{
    put_text(e, rvg_dtype_name(desc->dtype));
    put_text(e, layout_names[desc->layout]);
    put_number(e, desc->rank);
    for (int axis = 0; axis < desc->rank; axis++) {
        put_number(e, desc->dims[axis]);
        if (desc->layout == RVG_LAYOUT_STRIDED)
            put_number(e, desc->strides[axis]);
    }
}

void put_encoded(struct encoder *e, const struct encoder *inner)
{
    if (e->status == RVG_OK)
        e->status = inner->status;
    put_bytes(e, inner->out.items, inner->out.count);
}

void put_section(struct encoder *e, const struct encoder *inner)
{
    put_number(e, inner->out.count);
    put_encoded(e, inner);
}

uint64_t get_number(struct decoder *d)
{
    uint64_t number = 0;

    for (int shift = 0; d->status == RVG_OK; shift += 7) {
        if (!d->rest.count) {
            d->status = RVG_FAIL(RVG_INVALID, "it ends too soon");
            break;
        }
        uint64_t byte = *d->rest.items++;

        d->rest.count--;
        number |= (byte & 0x7f) << shift;
        if (shift == 63 && byte > 1)
            d->status = RVG_FAIL(RVG_INVALID, "a number has more than 64 bits");
        else if (byte < 0x80)
            return number;
    }
    return 0;
}

int64_t get_signed(struct decoder *d)
{
    uint64_t number = get_number(d);

    return (int64_t)(number & 1 ? ~(number >> 1) : number >> 1);
}

uint64_t get_below(struct decoder *d, uint64_t limit, const char *what)
{
    uint64_t number = get_number(d);

    if (d->status == RVG_OK && number >= limit)
        d->status = RVG_FAIL(RVG_INVALID, "%s is %" PRIu64 ", which is out of range", what, number);
    return d->status == RVG_OK ? number : 0;
}

float get_float(struct decoder *d)
{
    uint32_t bits = get_below(d, UINT64_C(1) << 32, "a float's bit pattern");
    float value;

    memcpy(&value, &bits, sizeof value);
    return value;
}

size_t get_count(struct decoder *d)
{
    uint64_t count = get_number(d);

    if (count <= d->rest.count)
        return count;
    d->status = RVG_FAIL(RVG_INVALID, "a length of %" PRIu64 " reaches past its end", count);
    return 0;
}

struct bytes get_section(struct decoder *d)
{
    size_t count = get_count(d);
    struct bytes section = {d->rest.items, count};

    d->rest = (struct bytes){section.items + count, d->rest.count - count};
    return section;
}

const char *get_text(struct decoder *d)
{
    struct bytes bytes = get_section(d);
    char *text;

    if (!bytes.count)
        return "";
    d->status = NEW(d->arena, text, bytes.count + 1);
    return text ? memcpy(text, bytes.items, bytes.count) : "";
}

size_t get_choice(struct decoder *d, const char *const *names, size_t count, const char *what)
{
    const char *name = get_text(d);

    for (size_t i = 0; i < count; i++)
        if (strcmp(name, names[i]) == 0)
            return i;
    if (d->status == RVG_OK)
        d->status = RVG_FAIL(RVG_INVALID, "'%.40s' is not %s", name, what);
    return 0;
}

rvg_tensor_desc get_desc(struct decoder *d)
{
    const char *type = get_text(d);
    rvg_tensor_desc desc = {dtype_named(type)};

    if (d->status == RVG_OK && desc.dtype == RVG_DTYPE_UNKNOWN)
        d->status = RVG_FAIL(RVG_INVALID, "'%.40s' is not a data type", type);
    desc.layout = get_choice(d, layout_names, COUNT_OF(layout_names), "a layout");
    desc.rank = get_below(d, RVG_MAX_RANK + 1, "a rank");
    for (int axis = 0; axis < desc.rank; axis++) {
        desc.dims[axis] = get_below(d, INT64_MAX, "a dimension");
        if (desc.layout == RVG_LAYOUT_STRIDED)
            desc.strides[axis] = get_below(d, INT64_MAX, "a stride");
    }
    if (d->status == RVG_OK)
        d->status = desc_validate(&desc);
    return d->status == RVG_OK ? desc : (rvg_tensor_desc){0};
}

rvg_status decoder_finish(const struct decoder *d)
{
    if (d->status == RVG_OK && d->rest.count)
        return RVG_FAIL(RVG_INVALID, "%zu bytes are left over", d->rest.count);
    return d->status;
}
