/* No result depends on the caller's rounding mode. So the library rounds to nearest while it runs
 * kernels, and while it computes the factors and tables that they read. */
#ifndef BASE_ROUNDING_MODE_H
#define BASE_ROUNDING_MODE_H

#include <fenv.h>

/* Returns the mode to restore. */
static inline int round_to_nearest(void)
{
    int callers = fegetround();

    if (callers != FE_TONEAREST)
        fesetround(FE_TONEAREST);
    return callers;
}

static inline void restore_rounding(int callers)
{
    if (callers != FE_TONEAREST)
        fesetround(callers);
}

#endif
