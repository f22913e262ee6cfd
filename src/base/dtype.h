/* Facts about data types. */
#ifndef BASE_DTYPE_H
#define BASE_DTYPE_H

#include <graph/tensor.h>

bool dtype_is_float(rvg_dtype dtype);

static inline bool dtype_is_narrow_float(rvg_dtype dtype)
{
    return dtype_is_float(dtype) && dtype != RVG_F32;
}

/* The types of positions and lengths. */
static inline bool dtype_is_index(rvg_dtype dtype)
{
    return dtype == RVG_S32 || dtype == RVG_S64;
}

/* `offset` is in elements. */
static inline int64_t dtype_read_index(rvg_dtype dtype, const void *indices, int64_t offset)
{
    return dtype == RVG_S64 ? ((const int64_t *)indices)[offset]
                            : ((const int32_t *)indices)[offset];
}

/* RVG_DTYPE_UNKNOWN for a name that is none. */
rvg_dtype dtype_named(const char *name);

/* Reads one element of f32, f16, bf16, s8 or u8; false for any other type. */
bool dtype_read_float(rvg_dtype dtype, const void *element, float *value);

/* Between a program's ports, a 4-bit element takes a byte. */
static inline rvg_dtype storage_type(rvg_dtype dtype)
{
    return dtype == RVG_S4 ? RVG_S8 : dtype == RVG_U4 ? RVG_U8 : dtype;
}

/* The bytes of an element; 0 for the types that are smaller than a byte. */
int64_t dtype_bytes(rvg_dtype dtype);

/* Rounds to nearest even, whatever the rounding mode. */
uint16_t f16_bits(float value);

static inline bool is_integer_byte(rvg_dtype dtype)
{
    return dtype == RVG_S8 || dtype == RVG_U8;
}

#endif
