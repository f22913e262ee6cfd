#include <graph/explain.h>

#include "cpu/target.h"

rvg_limits rvg_machine_limits(void)
{
    const char *why_generic;
    struct target machine = target_detect(&why_generic);
    const struct core_facts *core = target_core(&machine);

    return (rvg_limits){core->bytes_per_us, core->flops_per_us};
}
