/* What is known of the machine, in words. */
#ifndef DOCTOR_FINDINGS_H
#define DOCTOR_FINDINGS_H

#include <stddef.h>

#include "cpu/rv64/detect.h"

enum { MAX_FINDINGS = 32 };

struct findings {
    struct finding {
        const char *name;
        char value[1024];
        char why[256]; /* may be empty */
    } items[MAX_FINDINGS];
    size_t count;
};

/* What the system said, and what was made of it. */
struct detection {
    struct system_report system;
    struct target target;
    const char *why_generic, *why_no_ime; /* may be null */
};

/* The build, the kernel, the board and its CPUs. Nothing that identifies the owner. */
void describe_system(struct findings *findings, int threads);

/* The target, and the reason for each of its parts. */
void describe_detection(struct findings *findings, const struct detection *detection);

#endif
