#include "doctor/findings.h"

#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "archive/runtime/archive.h"
#include "cpu/ime_guard.h"
#include "doctor/append.h"

static struct finding *add(struct findings *findings, const char *name, const char *value)
{
    struct finding *finding = &findings->items[findings->count++];

    *finding = (struct finding){name};
    APPEND(finding->value, "%s", value);
    return finding;
}

/* Adds the file's first line that begins with `key`, from its colon on, if there is such a line. */
static void add_line(struct findings *findings, const char *name, const char *path, const char *key)
{
    FILE *file = fopen(path, "re");
    char line[sizeof findings->items->value];

    if (!file)
        return;
    while (fgets(line, sizeof line, file)) {
        if (strncmp(line, key, strlen(key)) == 0) {
            char *value = line + strlen(key);

            line[strcspn(line, "\n")] = '\0';
            add(findings, name, value + strspn(value, "\t :"));
            break;
        }
    }
    fclose(file);
}

static void describe_clock(struct findings *findings, int cpu)
{
    static const char *const files[][2] = {{"governor", "scaling_governor"},
                                           {"max_khz", "scaling_max_freq"}};

    for (int i = 0; i < 2; i++) {
        char path[96];

        snprintf(path, sizeof path, "/sys/devices/system/cpu/cpu%d/cpufreq/%s", cpu, files[i][1]);
        add_line(findings, files[i][0], path, "");
    }
}

/* Those that this thread may use, as taskset lists them. */
static void describe_cpus(struct findings *findings)
{
    cpu_set_t allowed = {0};
    struct finding *cpus = add(findings, "cpus", "");

    sched_getaffinity(0, sizeof allowed, &allowed);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (!CPU_ISSET(cpu, &allowed))
            continue;
        if (!*cpus->value)
            describe_clock(findings, cpu);
        if (!cpu || !CPU_ISSET(cpu - 1, &allowed))
            APPEND(cpus->value, "%s%d", *cpus->value ? "," : "", cpu);
        else if (!CPU_ISSET(cpu + 1, &allowed))
            APPEND(cpus->value, "-%d", cpu);
    }
    APPEND(cpus->value, " of %ld", sysconf(_SC_NPROCESSORS_CONF));
}

void describe_system(struct findings *findings, int threads)
{
    struct finding *build = add(findings, "rvgraph", rvg_version());
    struct finding *kernel = add(findings, "kernel", "");
    struct utsname system = {0};

    uname(&system);
    APPEND(build->value, " (build %.8s)", source_fingerprint);
    APPEND(kernel->value, "%s %s %s", system.sysname, system.release, system.machine);
    add_line(findings, "board", "/proc/device-tree/model", "");
    add_line(findings, "model", "/proc/cpuinfo", "model name");
    add_line(findings, "isa", "/proc/cpuinfo", "isa");
    add_line(findings, "memory", "/proc/meminfo", "MemTotal");
    describe_cpus(findings);
    struct finding *count = add(findings, "threads", "");

    APPEND(count->value, "%d", threads);
}

static void describe_hwprobe(struct findings *findings, const struct system_report *system)
{
    struct finding *hwprobe = add(findings, "hwprobe", system->extensions ? "" : "none");

    if (system->extensions)
        APPEND(hwprobe->value, "extensions %#" PRIx64, system->extensions);
    else
        APPEND(hwprobe->why, "the kernel lacks riscv_hwprobe, or a sandbox denies it");
}

static void describe_core(struct findings *findings, const struct detection *d)
{
    const struct system_report *system = &d->system;
    struct finding *core = add(findings, "core", target_core(&d->target)->name);

    if (system->vendor_id == HWPROBE_MIXED || system->architecture_id == HWPROBE_MIXED)
        APPEND(core->why, "the CPUs are of several kinds; keep to one kind, with taskset");
    else
        APPEND(core->why, "%s gives mvendorid %#" PRIx64 " and marchid %#" PRIx64,
               system->extensions ? "riscv_hwprobe" : "/proc/cpuinfo", system->vendor_id,
               system->architecture_id);
}

static struct finding *add_extension(struct findings *findings, const struct detection *d,
                                     enum extension extension)
{
    return add(findings, extension_name(extension),
               d->target.extensions & extension ? "yes" : "no");
}

static void describe_standard_extension(struct findings *findings, const struct detection *d,
                                        enum extension extension, uint64_t hwprobe_bit)
{
    struct finding *finding = add_extension(findings, d, extension);

    if (reported_extensions(&d->system) & extension)
        APPEND(finding->why, "riscv_hwprobe reports it");
    else if (d->target.extensions & extension)
        APPEND(finding->why, "every %s has it", target_core(&d->target)->name);
    else if (d->system.extensions & hwprobe_bit)
        APPEND(finding->why, "riscv_hwprobe's answer is sign-extended, as in Linux 6.8.0 to 6.8.8");
    else
        APPEND(finding->why, "the kernel does not report it for all of these CPUs");
}

static void describe_ime(struct findings *findings, const struct detection *d)
{
    struct finding *ime = add_extension(findings, d, EXTENSION_XSMTVDOT);

    if (d->target.extensions & EXTENSION_XSMTVDOT)
        APPEND(ime->why, "the matrix instructions passed their test on %d of the CPUs",
               ime_cpu_count());
    else if (d->why_no_ime)
        APPEND(ime->why, "the matrix instructions were tried, but %s", d->why_no_ime);
    else
        APPEND(ime->why, "the matrix instructions are used only on an x60 with VLEN %d", IME_VLEN);
}

void describe_detection(struct findings *findings, const struct detection *detection)
{
    struct finding *target = add(findings, "target", target_format(&detection->target).text);

    if (!target_has_rvv(&detection->target)) {
        APPEND(target->why, "%s",
               detection->why_generic ? detection->why_generic
                                      : "the kernel reports no RISC-V vector unit");
        return;
    }
    APPEND(target->why, "the kernel enables V, and vsetvli answers as RVV 1.0 with VLEN %u",
           detection->target.vlen);
    describe_hwprobe(findings, &detection->system);
    describe_core(findings, detection);
    describe_standard_extension(findings, detection, EXTENSION_ZVFH, HWPROBE_ZVFH);
    describe_standard_extension(findings, detection, EXTENSION_ZVFBFWMA, HWPROBE_ZVFBFWMA);
    describe_ime(findings, detection);
}
