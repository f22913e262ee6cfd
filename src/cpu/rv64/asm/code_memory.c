#include "cpu/rv64/asm/code_memory.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

static rvg_status refused(const char *what)
{
    return RVG_FAIL(errno == ENOMEM ? RVG_OUT_OF_MEMORY : RVG_SYSTEM_ERROR, "cannot %s: %s", what,
                    strerror(errno));
}

rvg_status code_memory_map(size_t bytes, void **memory)
{
    void *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (pages == MAP_FAILED)
        return refused("map memory for generated code");
    *memory = pages;
    return RVG_OK;
}

rvg_status code_memory_seal(void *memory, size_t bytes)
{
    if (mprotect(memory, bytes, PROT_READ | PROT_EXEC) != 0)
        return refused("make generated code executable");
#ifdef __riscv
    /* __builtin___clear_cache would hide a refusal, and stale instructions would then run. */
    if (syscall(SYS_riscv_flush_icache, memory, (char *)memory + bytes, 0) != 0)
        return refused("flush the instruction cache");
#endif
    return RVG_OK;
}
