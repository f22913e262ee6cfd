#include "array.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

struct number_format format_of_dtype(rvg_dtype dtype)
{
    static const struct number_format formats[RVG_DTYPE_COUNT] = {
        [RVG_F32] = {NUMBER_FLOAT, .exponent_bits = 8},
        [RVG_F16] = {NUMBER_FLOAT, .exponent_bits = 5},
        [RVG_BF16] = {NUMBER_FLOAT, .exponent_bits = 8},
        [RVG_F8_E5M2] = {NUMBER_FLOAT, .exponent_bits = 5},
        [RVG_F8_E4M3] = {NUMBER_FLOAT, .exponent_bits = 4},
        [RVG_S64] = {NUMBER_SIGNED},
        [RVG_S32] = {NUMBER_SIGNED},
        [RVG_S8] = {NUMBER_SIGNED},
        [RVG_S4] = {NUMBER_SIGNED},
        [RVG_U8] = {NUMBER_UNSIGNED},
        [RVG_U4] = {NUMBER_UNSIGNED},
        [RVG_BOOLEAN] = {NUMBER_BOOLEAN},
    };
    struct number_format format = formats[dtype];

    format.bits = rvg_dtype_bits(dtype);
    return format;
}

void set_dense_strides(rvg_tensor_desc *desc, bool fortran_order)
{
    int64_t stride = 1;

    desc->layout = RVG_LAYOUT_STRIDED;
    for (int i = 0; i < desc->rank; i++) {
        int axis = fortran_order ? i : desc->rank - 1 - i;

        desc->strides[axis] = stride;
        stride *= desc->dims[axis];
    }
}

static int64_t offset_of(const rvg_tensor_desc *desc, int64_t position)
{
    int64_t offset = 0;

    for (int axis = desc->rank - 1; axis >= 0; axis--) {
        offset += position % desc->dims[axis] * desc->strides[axis];
        position /= desc->dims[axis];
    }
    return offset;
}

size_t array_bytes(const struct array *array)
{
    int64_t elements = rvg_desc_elements(&array->desc);

    return elements > 0 ? ((offset_of(&array->desc, elements - 1) + 1) * array->format.bits + 7) / 8
                        : 0;
}

rvg_status array_allocate(struct array *array)
{
    array->data = rvg_allocate(NULL, array_bytes(array));
    if (!array->data)
        return RVG_OUT_OF_MEMORY;
    memset(array->data, 0, array_bytes(array));
    return RVG_OK;
}

void array_free(struct array *array)
{
    rvg_deallocate(NULL, array->data);
    array->data = NULL;
}

/* Of two 4-bit elements, the first is in the low half of the byte. */
static uint64_t load_code(const struct array *array, int64_t position)
{
    int64_t offset = offset_of(&array->desc, position);

    switch (array->format.bits) {
    case 4: return ((uint8_t *)array->data)[offset / 2] >> offset % 2 * 4 & 15;
    case 8: return ((uint8_t *)array->data)[offset];
    case 16: return ((uint16_t *)array->data)[offset];
    case 32: return ((uint32_t *)array->data)[offset];
    default: return ((uint64_t *)array->data)[offset];
    }
}

static void store_nibble(uint8_t *byte, int shift, uint64_t code)
{
    *byte = (*byte & ~(15 << shift)) | (code & 15) << shift;
}

static void store_code(const struct array *array, int64_t position, uint64_t code)
{
    int64_t offset = offset_of(&array->desc, position);

    switch (array->format.bits) {
    case 4: store_nibble((uint8_t *)array->data + offset / 2, offset % 2 * 4, code); break;
    case 8: ((uint8_t *)array->data)[offset] = code; break;
    case 16: ((uint16_t *)array->data)[offset] = code; break;
    case 32: ((uint32_t *)array->data)[offset] = code; break;
    default: ((uint64_t *)array->data)[offset] = code;
    }
}

static uint64_t top_bit(struct number_format format)
{
    return UINT64_C(1) << ((format.bits - 1) & 63);
}

/* The fields of a binary floating-point format. */
struct float_fields {
    int fraction_bits, bias;
    uint64_t sign, first_not_finite;
    bool has_infinity;
};

static struct float_fields fields_of(struct number_format format)
{
    int fraction_bits = format.bits - 1 - format.exponent_bits;
    uint64_t sign = top_bit(format);
    bool has_infinity = format.exponent_bits != 4; /* e4m3 spends those codes on numbers */

    return (struct float_fields){fraction_bits, (1 << (format.exponent_bits - 1)) - 1, sign,
                                 sign - (has_infinity ? sign >> format.exponent_bits : 1),
                                 has_infinity};
}

static double decode_float(struct number_format format, uint64_t code)
{
    struct float_fields f = fields_of(format);
    uint64_t magnitude = code & (f.sign - 1);
    /* NOLINTNEXTLINE(clang-analyzer-core.BitwiseShift): a float's width exceeds its exponent's */
    uint64_t binade = magnitude >> f.fraction_bits ? (magnitude >> f.fraction_bits) - 1 : 0;
    double value = scalbn((double)(magnitude - (binade << f.fraction_bits)),
                          (int)binade + 1 - f.bias - f.fraction_bits);

    if (magnitude >= f.first_not_finite)
        value = f.has_infinity && magnitude == f.first_not_finite ? INFINITY : NAN;
    return code & f.sign ? -value : value;
}

static bool encode_float(struct number_format format, double value, uint64_t *code)
{
    struct float_fields f = fields_of(format);
    uint64_t sign = signbit(value) ? f.sign : 0;

    if (!isfinite(value)) {
        *code = sign | (isnan(value) ? f.sign - 1 : f.first_not_finite);
        return isnan(value) || f.has_infinity;
    }
    int exponent = value != 0 && ilogb(value) > -f.bias ? ilogb(value) : 1 - f.bias;
    uint64_t magnitude = ((uint64_t)(exponent + f.bias - 1) << f.fraction_bits) +
                         (uint64_t)llrint(scalbn(fabs(value), f.fraction_bits - exponent));

    *code = sign | magnitude;
    return magnitude < f.first_not_finite;
}

static int64_t decode_integer(struct number_format format, uint64_t code)
{
    uint64_t sign = format.kind == NUMBER_SIGNED ? top_bit(format) : 0;

    return format.kind == NUMBER_BOOLEAN ? code != 0 : (int64_t)((code ^ sign) - sign);
}

static bool encode_integer(struct number_format format, int64_t value, uint64_t *code)
{
    *code = value & (2 * top_bit(format) - 1);
    return decode_integer(format, *code) == value;
}

static double decode(struct number_format format, uint64_t code)
{
    if (format.kind == NUMBER_FLOAT)
        return decode_float(format, code);
    return format.kind == NUMBER_UNSIGNED ? (double)code : (double)decode_integer(format, code);
}

static bool encode(struct number_format format, double value, uint64_t *code)
{
    if (format.kind == NUMBER_FLOAT)
        return encode_float(format, value, code);
    return value >= -0x1p63 && value < 0x1p63 && value == trunc(value) &&
           encode_integer(format, (int64_t)value, code);
}

double array_get(const struct array *array, int64_t position)
{
    return decode(array->format, load_code(array, position));
}

static uint64_t made_up_code(struct number_format format, uint32_t random)
{
    uint64_t code = 1;

    if (format.kind == NUMBER_FLOAT)
        encode_float(format, random * 0x1p-31 - 1, &code);
    else if (format.bits <= 8)
        code = format.kind == NUMBER_BOOLEAN ? random >> 31 : random >> 24;
    return code;
}

void array_make_up(const struct array *array, uint64_t seed)
{
    enum { PERIOD = 1021 }; /* a prime, so that it falls in step with no axis */
    uint64_t codes[PERIOD];
    int64_t elements = rvg_desc_elements(&array->desc);

    for (int i = 0; i < PERIOD; i++) {
        seed = seed * 6364136223846793005U + 1442695040888963407U;
        codes[i] = made_up_code(array->format, seed >> 32);
    }
    for (int64_t position = 0; position < elements; position++)
        store_code(array, position, codes[position % PERIOD]);
}

static bool same_format(struct number_format a, struct number_format b)
{
    return a.kind == b.kind && a.bits == b.bits && a.exponent_bits == b.exponent_bits &&
           a.kind != NUMBER_BOOLEAN; /* NumPy takes any byte but 0 for true */
}

/* Integers do not pass through double, which would round the large ones. */
static bool convert(struct number_format from, struct number_format to, uint64_t *code)
{
    if (same_format(from, to))
        return true;
    if (from.kind == NUMBER_FLOAT || to.kind == NUMBER_FLOAT)
        return encode(to, decode(from, *code), code);
    return (from.kind != NUMBER_UNSIGNED || *code <= INT64_MAX) &&
           encode_integer(to, decode_integer(from, *code), code);
}

rvg_status array_copy(const struct array *from, const struct array *to)
{
    int64_t elements = rvg_desc_elements(&to->desc);

    if (same_format(from->format, to->format) &&
        memcmp(from->desc.strides, to->desc.strides, to->desc.rank * sizeof(int64_t)) == 0) {
        memcpy(to->data, from->data, array_bytes(to));
        return RVG_OK;
    }
    for (int64_t position = 0; position < elements; position++) {
        uint64_t code = load_code(from, position);

        if (!convert(from->format, to->format, &code))
            return RVG_FAIL(RVG_INVALID, "element %" PRId64 " is %.17g, which %s cannot hold",
                            position, array_get(from, position), rvg_dtype_name(to->desc.dtype));
        store_code(to, position, code);
    }
    return RVG_OK;
}
