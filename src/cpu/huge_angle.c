#include "cpu/huge_angle.h"

#include <string.h>

#include "cpu/elementary.h"

const struct turn_window turn_windows[TURN_WINDOWS] = {
    {0x0517cc1b727220a9, 0x4fe13abe8fa9a6ee},
    {0x27220a94fe13abe9, (int64_t)0xfa9a6ee06db14acc},
    {(int64_t)0xe13abe8fa9a6ee07, (int64_t)0xdb14acc9e21c820f},
};

static int64_t high_product(int64_t a, int64_t b)
{
    return (int64_t)((__int128)a * b >> 64);
}

float reduce_huge_angle(float x, int quarter_turns)
{
    uint32_t bits;

    memcpy(&bits, &x, sizeof bits);
    unsigned field = (bits >> MANTISSA_BITS & 0xff) - FIRST_HUGE_FIELD;
    const struct turn_window *window = &turn_windows[field / WINDOW_FIELDS];
    int64_t mantissa = (bits & ((1 << MANTISSA_BITS) - 1)) | 1 << MANTISSA_BITS;
    int64_t places = mantissa << field % WINDOW_FIELDS;
    uint64_t turns = (uint64_t)places * window->high + high_product(places, window->low);

    /* Of an angle that is a quarter turn ahead, the sine is an even function. */
    turns = (x < 0 ? -turns : turns) + (uint64_t)QUARTER_TURN * (quarter_turns + 1);
    turns = (turns >> 63 ? -turns : turns) - QUARTER_TURN;
    return (float)high_product((int64_t)turns, RADIANS_OF_TURN) / (INT64_C(1) << RADIAN_BITS);
}
