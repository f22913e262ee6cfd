#include "base/dtype.h"

#include <math.h>
#include <string.h>

#include "base/runtime_size.h"

static const struct dtype_facts {
    char name[10];
    uint8_t bits;
    bool is_float;
} dtypes[RVG_DTYPE_COUNT] = {
    [RVG_DTYPE_UNKNOWN] = {"unknown", 0, false},
    [RVG_F32] = {"f32", 32, true},
    [RVG_F16] = {"f16", 16, true},
    [RVG_BF16] = {"bf16", 16, true},
    [RVG_F8_E5M2] = {"f8_e5m2", 8, true},
    [RVG_F8_E4M3] = {"f8_e4m3", 8, true},
    [RVG_S32] = {"s32", 32, false},
    [RVG_S8] = {"s8", 8, false},
    [RVG_U8] = {"u8", 8, false},
    [RVG_S4] = {"s4", 4, false},
    [RVG_U4] = {"u4", 4, false},
    [RVG_BOOLEAN] = {"boolean", 8, false},
    [RVG_S64] = {"s64", 64, false},
};

static const struct dtype_facts *facts_of(rvg_dtype dtype)
{
    return &dtypes[(unsigned)dtype < RVG_DTYPE_COUNT ? dtype : RVG_DTYPE_UNKNOWN];
}

OUT_OF_LINE const char *rvg_dtype_name(rvg_dtype dtype)
{
    return facts_of(dtype)->name;
}

OUT_OF_LINE int rvg_dtype_bits(rvg_dtype dtype)
{
    return facts_of(dtype)->bits;
}

OUT_OF_LINE bool dtype_is_float(rvg_dtype dtype)
{
    return facts_of(dtype)->is_float;
}

rvg_dtype dtype_named(const char *name)
{
    for (rvg_dtype dtype = 0; dtype < RVG_DTYPE_COUNT; dtype++)
        if (strcmp(dtypes[dtype].name, name) == 0)
            return dtype;
    return RVG_DTYPE_UNKNOWN;
}

static float half_to_float(unsigned bits)
{
    int exponent = (int)(bits >> 10 & 31), fraction = (int)(bits & 1023);
    float magnitude = (float)fraction * 0x1p-24f;

    if (exponent)
        magnitude = (float)(1024 + fraction) * (float)(1U << exponent) * 0x1p-25f;
    if (exponent == 31)
        magnitude = fraction ? NAN : INFINITY;
    return bits >> 15 ? -magnitude : magnitude;
}

uint16_t f16_bits(float value)
{
    enum { DROPPED = 13, LEAST_NORMAL = 113, ONE = 1 << 23, INFINITE = 0x7c00, QUIET = 0x200 };
    uint32_t bits;

    memcpy(&bits, &value, sizeof bits);
    uint32_t magnitude = bits & INT32_MAX, exponent = magnitude / ONE, sign = bits >> 31 << 15;
    uint32_t scaled = magnitude - (LEAST_NORMAL - 1) * ONE, shift = DROPPED;

    if (isnan(value))
        return INFINITE | QUIET;
    if (exponent < LEAST_NORMAL) {
        scaled = magnitude % ONE + ONE;
        shift = exponent > LEAST_NORMAL - DROPPED ? DROPPED + LEAST_NORMAL - exponent : 31;
    }
    scaled = (scaled + (1U << (shift - 1)) - 1 + (scaled >> shift & 1)) >> shift;
    return sign | (scaled < INFINITE ? scaled : INFINITE);
}

bool dtype_read_float(rvg_dtype dtype, const void *element, float *value)
{
    switch (dtype) {
    case RVG_F32: *value = *(const float *)element; return true;
    case RVG_F16: *value = half_to_float(*(const uint16_t *)element); return true;
    case RVG_BF16:
        memcpy(value, &(uint32_t){(uint32_t)(*(const uint16_t *)element) << 16}, sizeof *value);
        return true;
    case RVG_S8: *value = *(const int8_t *)element; return true;
    case RVG_U8: *value = *(const uint8_t *)element; return true;
    default: return false;
    }
}

OUT_OF_LINE int64_t dtype_bytes(rvg_dtype dtype)
{
    return facts_of(dtype)->bits / 8;
}
