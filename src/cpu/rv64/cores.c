#include "cpu/rv64/cores.h"

#include <stddef.h>

#include "base/runtime_size.h"
#include "base/util.h"

enum { KIB = 1 << 10, SPACEMIT = 0x710, T_HEAD = 0x5b7 };

/* Compiled files hold row numbers, so new rows go at the end. An L2 that a cluster shares counts
 * whole. The unknown core is small and in-order, since code for that runs well on any other. */
static const struct {
    struct core_facts facts;
    uint64_t vendor_id, architecture_id;
} cores[] = {
    {{"unknown", 32 * KIB, 512 * KIB, true}},
    /* K1, M1 */
    {{"x60", 32 * KIB, 512 * KIB, true, EXTENSION_ZVFH, 4, 7300, 25600},
     SPACEMIT,
     0x8000000058000001},
    {{"x100", 64 * KIB, 4096 * KIB, false}, SPACEMIT, 0x8000000058000002}, /* K3, CPUs 0 to 7 */
    {{"c920v2", 64 * KIB, 2048 * KIB, false}, T_HEAD, 0x80000000090c0d00}, /* SG2044 */
    {{"c908", 32 * KIB, 256 * KIB, true, EXTENSION_ZVFH}, T_HEAD, 0x8000000009140d00}, /* K230 */
    {{"a100", 32 * KIB, 1024 * KIB, true}, SPACEMIT, 0x8000000041000002}, /* K3, CPUs 8 to 15 */
};

const struct core_facts *core_row(uint32_t core)
{
    return core < COUNT_OF(cores) ? &cores[core].facts : NULL;
}

uint32_t core_identified(uint64_t vendor_id, uint64_t architecture_id)
{
    for (uint32_t core = 1; core < COUNT_OF(cores); core++)
        if (cores[core].vendor_id == vendor_id && cores[core].architecture_id == architecture_id)
            return core;
    return 0;
}

OUT_OF_LINE const struct core_facts *target_core(const struct target *target)
{
    return core_row(target->core < COUNT_OF(cores) ? target->core : 0);
}
