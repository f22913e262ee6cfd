#include "cpu/nonzero.h"

void generic_nonzero(const void *args, const void *data)
{
    const struct nonzero_args *a = args;
    int64_t count = 0;

    (void)data;
    for (int32_t i = 0; i < a->length; i++)
        if (a->source[i])
            a->positions[count++] = i;
    *a->count = count;
}
