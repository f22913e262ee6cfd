#include "cpu/rv64/detect.h"

#include <stddef.h>

#include "cpu/rv64/cores.h"

static struct target generic_because(const char *cause, const char **why_generic)
{
    *why_generic = cause;
    return (struct target){0};
}

uint32_t reported_extensions(const struct system_report *system)
{
    uint64_t bits = system->extensions;

    if (hwprobe_is_sign_extended(bits))
        bits &= UINT32_MAX;
    return (bits & HWPROBE_ZVFH ? EXTENSION_ZVFH : 0) |
           (bits & HWPROBE_ZVFBFWMA ? EXTENSION_ZVFBFWMA : 0);
}

struct target target_decide(const struct system_report *system,
                            struct vector_report (*try_vsetvli)(void), const char **why_generic)
{
    static const char draft[] = "the vector unit implements a draft of RVV such as 0.7.1, not 1.0";

    /* Older kernels have no hwprobe. Linux clears the hwcap bit where V would trap. */
    if (!system->hwcap_v && !(system->extensions & HWPROBE_V))
        return generic_because(NULL, why_generic);
    if (!system->hwcap_v || system->vector_disabled)
        return generic_because("the system has turned the vector unit off for this process",
                               why_generic);
    if (system->code_denied)
        return generic_because("the system does not let this process run generated code",
                               why_generic);
    struct vector_report vector = try_vsetvli();

    if (vector.vill)
        return generic_because(draft, why_generic);
    if (!vlen_is_supported(vector.vl * 8))
        return generic_because("the vector length is not from 128 to 1024 bits", why_generic);
    uint32_t core = core_identified(system->vendor_id, system->architecture_id);

    *why_generic = NULL;
    return (struct target){.vlen = vector.vl * 8,
                           .extensions = reported_extensions(system) | core_row(core)->extensions,
                           .core = core};
}

#if defined(__riscv) && __riscv_xlen == 64

#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/util.h"
#include "cpu/ime_guard.h"
#include "cpu/rv64/asm/code_memory.h"

/* Linux's numbers, which the headers of an older system lack. */
enum { HWPROBE_CALL = 258, KEY_VENDOR = 0, KEY_ARCHITECTURE = 1, KEY_EXTENSIONS = 4 };
enum { GET_VECTOR_CONTROL = 70, VECTOR_STATE_MASK = 3, VECTOR_STATE_OFF = 1 };

static bool can_run_generated_code(void)
{
    const size_t bytes = sizeof(uint32_t);
    void *page;

    if (code_memory_map(bytes, &page) != RVG_OK)
        return false;
    rvg_status status = code_memory_seal(page, bytes);

    munmap(page, bytes);
    return status == RVG_OK;
}

static uint64_t number_after(const char *text, const char *key)
{
    const char *line = strstr(text, key), *colon = line ? strchr(line, ':') : NULL;

    return colon ? strtoull(colon + 1, NULL, 0) : 0;
}

/* The first CPU's, for a kernel that has no hwprobe, as the K1's 6.1 has not. */
static void read_core_ids(uint64_t *vendor_id, uint64_t *architecture_id)
{
    char text[2048] = "";
    int file = open("/proc/cpuinfo", O_RDONLY | O_CLOEXEC);

    if (file < 0)
        return;
    if (read(file, text, sizeof text - 1) > 0) {
        *vendor_id = number_after(text, "mvendorid");
        *architecture_id = number_after(text, "marchid");
    }
    close(file);
}

struct system_report system_report_read(void)
{
    struct {
        int64_t key;
        uint64_t value;
    } pairs[] = {{KEY_EXTENSIONS}, {KEY_VENDOR}, {KEY_ARCHITECTURE}};
    int control = prctl(GET_VECTOR_CONTROL, 0, 0, 0, 0);
    cpu_set_t allowed;

    /* Asked about all its CPUs, a chip with two kinds of core names neither. A call that fails
     * leaves the zeros. */
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0 ||
        syscall(HWPROBE_CALL, pairs, COUNT_OF(pairs), sizeof allowed, &allowed, 0) != 0)
        read_core_ids(&pairs[1].value, &pairs[2].value);
    return (struct system_report){
        .hwcap_v = getauxval(AT_HWCAP) >> ('V' - 'A') & 1,
        .extensions = pairs[0].value,
        .vendor_id = pairs[1].value,
        .architecture_id = pairs[2].value,
        .vector_disabled = control >= 0 && (control & VECTOR_STATE_MASK) == VECTOR_STATE_OFF};
}

static struct vector_report run_vsetvli(void)
{
    uint64_t vl;
    int64_t vtype;

    /* Spelled in numbers, since the library is built without V. */
    __asm__ volatile(".insn i 0x57, 7, %0, x0, 0xc0\n\tcsrr %1, 0xc21" : "=r"(vl), "=r"(vtype));
    return (struct vector_report){.vill = vtype < 0, .vl = vl};
}

static struct target detect(bool code_denied, const char **why_generic)
{
    struct system_report system = system_report_read();

    system.code_denied = code_denied;
    struct target target = target_decide(&system, run_vsetvli, why_generic);
    int ime_cpus = target_core(&target)->ime_cpus;

    if (ime_cpus && target.vlen == IME_VLEN && ime_detect(ime_cpus))
        target.extensions |= EXTENSION_XSMTVDOT;
    return target;
}

struct target target_detect(const char **why_generic)
{
    return detect(!can_run_generated_code(), why_generic);
}

struct target target_detect_linked(const char **why_generic)
{
    return detect(false, why_generic);
}

uint32_t current_vlen(void)
{
    uint64_t vlenb;

    __asm__ volatile("csrr %0, 0xc22" : "=r"(vlenb));
    return vlenb * 8;
}

#else

struct system_report system_report_read(void)
{
    return (struct system_report){0};
}

uint32_t current_vlen(void)
{
    return 0;
}

struct target target_detect(const char **why_generic)
{
    return generic_because(NULL, why_generic);
}

struct target target_detect_linked(const char **why_generic)
{
    return target_detect(why_generic);
}

#endif
