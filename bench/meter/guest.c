#include "guest.h"

#include <errno.h>
#include <malloc.h>
#include <string.h>

#include "decode.h"
#include "qemu.h"

enum {
    SYS_NANOSLEEP = 101,
    SYS_CLOCK_GETTIME = 113,
    SYS_CLOCK_NANOSLEEP = 115,
    SYS_GETTIMEOFDAY = 169,
    SYS_RISCV_HWPROBE = 258,
};

enum { NS_PER_S = 1000000000, NS_PER_US = 1000, EPOCH_S = 1000 };

enum {
    PROBE_VENDOR,
    PROBE_ARCH,
    PROBE_IMPL,
    PROBE_BASE,
    PROBE_EXTENSIONS,
    PROBE_MISALIGNED,
    PROBE_KEYS
};

/* A K1's answers, less the extensions that QEMU 7.2 cannot run. */
static const uint64_t probe_answers[PROBE_KEYS] = {
    [PROBE_VENDOR] = 0x710,
    [PROBE_ARCH] = 0x8000000058000001,
    [PROBE_IMPL] = 0x1000000049772200,
    [PROBE_BASE] = 1,                     /* IMA */
    [PROBE_EXTENSIONS] = 0xbf             /* FD, C, V, Zba, Zbb, Zbs, Zbc */
                         | 0x3ull << 27   /* Zfh, Zfhmin */
                         | 0x3ull << 30   /* Zvfh, Zvfhmin */
                         | 0x1full << 37, /* Zve32x to Zve64d */
    [PROBE_MISALIGNED] = 3,               /* fast */
};

uintptr_t guest_offset;

static int64_t *guest_words(uint64_t address)
{
    return (int64_t *)(guest_offset + address); /* NOLINT(performance-no-int-to-ptr) */
}

/* The plugin interface has no register access. At a system call the values of
 * a0..a5 and a7 are known, which picks the register file out of QEMU's CPU
 * object whatever its layout. */
static uint64_t *find_registers(unsigned vcpu, int64_t number, const uint64_t *args)
{
    uint64_t *cpu = qemu_get_cpu ? qemu_get_cpu(vcpu) : NULL;
    size_t words = cpu ? malloc_usable_size(cpu) / sizeof *cpu : 0;

    for (size_t i = 0; i + 32 <= words; i++) {
        uint64_t *x = cpu + i;
        if (x[0] == 0 && x[REG_SP] != 0 && x[REG_A7] == (uint64_t)number &&
            memcmp(x + REG_A0, args, SYSCALL_ARGS * sizeof *args) == 0)
            return x;
    }
    return NULL;
}

void guest_syscall_enter(struct guest *g, unsigned vcpu, int64_t number, const uint64_t *args)
{
    memcpy(g->args, args, sizeof g->args);
    if (!g->regs)
        g->regs = find_registers(vcpu, number, args);
}

static void write_time(uint64_t address, uint64_t ns, unsigned ns_per_tick)
{
    if (address) {
        guest_words(address)[0] = EPOCH_S + ns / NS_PER_S;
        guest_words(address)[1] = ns % NS_PER_S / ns_per_tick;
    }
}

static uint64_t read_time(uint64_t address)
{
    return guest_words(address)[0] * NS_PER_S + guest_words(address)[1];
}

static void answer_probe(uint64_t address, uint64_t count)
{
    for (int64_t *pair = guest_words(address); count--; pair += 2) {
        bool known = pair[0] >= 0 && pair[0] < PROBE_KEYS;
        pair[1] = known ? probe_answers[pair[0]] : 0;
        if (!known)
            pair[0] = -1;
    }
}

void guest_show_extensions(struct guest *g, int64_t number, int64_t result)
{
    const uint64_t *args = g->args;

    if (number == SYS_RISCV_HWPROBE && result == -ENOSYS && g->regs && args[0] && !args[4]) {
        answer_probe(args[0], args[1]);
        g->owes_success = true;
    }
}

void guest_show_time(struct guest *g, int64_t number, int64_t result, uint64_t busy_ns)
{
    const uint64_t *args = g->args;

    if (result != 0)
        return;
    if (number == SYS_CLOCK_GETTIME)
        write_time(args[1], busy_ns + g->slept_ns, 1);
    else if (number == SYS_GETTIMEOFDAY)
        write_time(args[0], busy_ns + g->slept_ns, NS_PER_US);
    else if (number == SYS_NANOSLEEP)
        g->slept_ns += read_time(args[0]);
    else if (number == SYS_CLOCK_NANOSLEEP && args[1] == 0) /* relative */
        g->slept_ns += read_time(args[2]);
}
