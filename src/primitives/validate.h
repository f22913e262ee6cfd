/* Checks of a descriptor that may have come from a file. */
#ifndef PRIMITIVES_VALIDATE_H
#define PRIMITIVES_VALIDATE_H

#include "base/runtime_size.h"
#include "primitives/descriptor.h"

/* The checks that all kinds share, and then the kind's own. */
rvg_status primitive_validate(const struct primitive_desc *desc);

/* Refuses dims and strides past the limits on tensors. */
rvg_status validate_memory(const struct memory_desc *memory);

/* For a kind's own checks. librvgraph_runtime leaves the reasons out: the compiler checked each
 * step before it wrote the file, so only a forged one fails there. */
#define REQUIRE(condition, ...)                                                             \
    do {                                                                                    \
        if (!(condition))                                                                   \
            return IN_RUNTIME ? refuse_briefly() : rvg_set_error(__VA_ARGS__), RVG_INVALID; \
    } while (0)
void refuse_briefly(void);

#endif
