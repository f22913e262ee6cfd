/* Single elements of constants: loading, storing and computing them. */
#include "import/onnx/number.h"

#include <math.h>
#include <string.h>

enum { F16_FRACTION_BITS = 10, BF16_FRACTION_BITS = 7 };

bool onnx_is_integral(rvg_dtype dtype)
{
    return (onnx_is_integer(dtype) && rvg_dtype_bits(dtype) >= 8) || dtype == RVG_BOOLEAN;
}

bool onnx_is_readable(const struct value *value)
{
    return value->data && (onnx_is_integral(value->desc.dtype) || value->desc.dtype == RVG_F32);
}

bool onnx_is_scalar_constant(const struct value *value)
{
    return onnx_is_readable(value) && rvg_desc_elements(&value->desc) == 1;
}

struct number onnx_from_integer(int64_t integer)
{
    return (struct number){integer, (float)integer, .precise = (double)integer};
}

struct number onnx_from_real(double real)
{
    if (fabs(real) < 0x1p63)
        return (struct number){(int64_t)real, (float)real, .precise = real};
    if (isnan(real)) /* whose sign depends on the processor */
        return (struct number){0, NAN, .precise = NAN};
    return (struct number){real > 0 ? INT64_MAX : INT64_MIN, (float)real, .precise = real};
}

/* Both types have a sign bit, an exponent and then `fraction_bits`. */
static float from_half(uint16_t bits, int fraction_bits)
{
    int one = 1 << fraction_bits, highest = INT16_MAX >> fraction_bits;
    int exponent = (bits & INT16_MAX) >> fraction_bits, fraction = bits & (one - 1);
    float size = ldexpf((float)(exponent ? one + fraction : 2 * fraction),
                        exponent - highest / 2 - fraction_bits);

    if (exponent == highest)
        size = fraction ? NAN : INFINITY;
    return bits >> 15 ? -size : size;
}

/* To the nearest, and to the even one of two. A fraction that rounds up carries into the exponent.
 */
static uint16_t to_half(double real, int fraction_bits)
{
    int highest = INT16_MAX >> fraction_bits, bias = highest / 2,
        infinity = highest << fraction_bits;
    int sign = signbit(real) ? 1 << 15 : 0;

    if (isnan(real))
        return infinity | 1 << (fraction_bits - 1);
    if (fabs(real) >= ldexp(2, bias))
        return sign | infinity;
    int exponent = ilogb(fmax(fabs(real), ldexp(1, 1 - bias)));
    double digits = ldexp(fabs(real), fraction_bits - exponent);

    return sign | (((exponent + bias - 1) << fraction_bits) + (int)onnx_on_reals(ROUND, digits, 0));
}

struct number onnx_load(const struct value *value, int64_t index)
{
    if (value->sizes)
        return (struct number){value->sizes[index], (float)value->sizes[index],
                               rvg_dim_is_open(value->sizes[index]), (double)value->sizes[index]};
    const void *bytes = rvg_data_bytes(value->data);

    if (onnx_is_double(value))
        return onnx_from_real(((const double *)bytes)[index]);
    switch (value->desc.dtype) {
    case RVG_F32: return onnx_from_real(((const float *)bytes)[index]);
    case RVG_F16:
        return onnx_from_real(from_half(((const uint16_t *)bytes)[index], F16_FRACTION_BITS));
    case RVG_BF16:
        return onnx_from_real(from_half(((const uint16_t *)bytes)[index], BF16_FRACTION_BITS));
    case RVG_S64: return onnx_from_integer(((const int64_t *)bytes)[index]);
    case RVG_S32: return onnx_from_integer(((const int32_t *)bytes)[index]);
    case RVG_S8: return onnx_from_integer(((const int8_t *)bytes)[index]);
    default: return onnx_from_integer(((const uint8_t *)bytes)[index]);
    }
}

void onnx_store(struct value *value, int64_t index, struct number number)
{
    rvg_dtype dtype = value->desc.dtype;
    size_t size = rvg_dtype_bits(dtype) / 8;
    const void *source = dtype == RVG_F32 ? (void *)&number.real : &number.integer;

    if (onnx_is_double(value))
        source = &number.precise;
    else if (onnx_is_half(dtype))
        number.integer =
            to_half(number.precise, dtype == RVG_F16 ? F16_FRACTION_BITS : BF16_FRACTION_BITS);
    else if (value->emulated)
        number.integer = onnx_wrap_emulated(value->emulated, number.integer);
    memcpy((char *)rvg_data_bytes(value->data) + index * size, source, size);
}

/* A negative power is rounded towards zero. */
static int64_t integer_power(int64_t base, int64_t exponent)
{
    uint64_t result = exponent >= 0 || base == 1 || base == -1, square = base;

    for (uint64_t bits = exponent; bits; bits >>= 1, square *= square)
        result *= bits & 1 ? square : 1;
    return (int64_t)result;
}

int64_t onnx_on_integers(enum function function, int64_t a, int64_t b)
{
    switch (function) {
    case ADD: return (int64_t)((uint64_t)a + b);
    case SUBTRACT: return (int64_t)((uint64_t)a - b);
    case MULTIPLY: return (int64_t)((uint64_t)a * b);
    case DIVIDE: return b == 0 || b == -1 ? onnx_on_integers(MULTIPLY, a, b) : a / b;
    case MINIMUM: return a < b ? a : b;
    case MAXIMUM: return a > b ? a : b;
    case NEGATE: return (int64_t)(0 - (uint64_t)a);
    case ABS: return a < 0 ? onnx_on_integers(NEGATE, a, 0) : a;
    case POWER: return integer_power(a, b);
    case SIGN: return (a > 0) - (a < 0);
    case EQUAL: return a == b;
    case LESS: return a < b;
    case LESS_EQUAL: return a <= b;
    case GREATER: return a > b;
    case GREATER_EQUAL: return a >= b;
    case AND: return a & b;
    case OR: return a | b;
    case XOR: return !a != !b;
    case NOT: return !a;
    default: return a;
    }
}

double onnx_on_reals(enum function function, double a, double b)
{
    switch (function) {
    case ADD: return a + b;
    case SUBTRACT: return a - b;
    case MULTIPLY: return a * b;
    case DIVIDE: return a / b;
    case MINIMUM: return a < b || isnan(a) ? a : b;
    case MAXIMUM: return a > b || isnan(a) ? a : b;
    case NEGATE: return -a;
    case ABS: return fabs(a);
    case SQRT: return sqrt(a);
    case RECIPROCAL: return 1 / a;
    case FLOOR: return floor(a);
    case CEIL: return ceil(a);
    case SIGN: return a > 0 ? 1 : a < 0 ? -1 : a;
    case EXP: return exp(a);
    case LOG: return log(a);
    case SIN: return sin(a);
    case COS: return cos(a);
    case POW:
    case POWER: return pow(a, b);
    case ROUND: return isfinite(a) ? a - remainder(a, 1) : a;
    case EQUAL: return (a == b);
    case LESS: return (a < b);
    case LESS_EQUAL: return (a <= b);
    case GREATER: return (a > b);
    case GREATER_EQUAL: return (a >= b);
    default: return a;
    }
}
