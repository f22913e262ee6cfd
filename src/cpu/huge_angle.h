/* Payne and Hanek's range reduction, for the angles that are too large for Cody and Waite's. It is
 * scalar code, which only the rare lanes that need it reach: see EXPR_HUGE_ANGLE. */
#ifndef CPU_HUGE_ANGLE_H
#define CPU_HUGE_ANGLE_H

#include <stdint.h>

#define LEAST_HUGE_ANGLE 0x1p20f

/* A huge angle's exponent field is one of TURN_WINDOWS * WINDOW_FIELDS from the first. */
enum { FIRST_HUGE_FIELD = 147, TURN_WINDOWS = 3, WINDOW_FIELDS = 36 };

/* The last place of a float with a window's first field, in turns modulo 1. That is 128 bits, with
 * the low half signed. */
struct turn_window {
    int64_t high, low;
};

extern const struct turn_window turn_windows[TURN_WINDOWS];

/* Turns are in units of 2^-64, and radians in units of 2^-RADIAN_BITS. */
enum { RADIAN_BITS = 60 };
#define QUARTER_TURN (INT64_C(1) << 62)
#define RADIANS_OF_TURN INT64_C(0x6487ed5110b4611a)

/* The angle from -pi/2 to pi/2 that has the sine of x + quarter_turns * pi/2. x is huge and finite.
 * rv64/stream/huge_angle.c emits the same steps. */
float reduce_huge_angle(float x, int quarter_turns);

#endif
