/* `rvgraph doctor`: what was detected, whether the kernels give right answers here, and how fast
 * the machine is. It forks, so it is part of the program and of no library. */
#ifndef DOCTOR_DOCTOR_H
#define DOCTOR_DOCTOR_H

#include <graph/explain.h>

struct examination {
    int threads;
    int runs, warmup; /* of each measurement */
};

/* Writes the report as text or JSON, and then fails if any test or measurement did. The process
 * must have one thread, since its children start threads. */
rvg_status doctor_examine(const struct examination *examination, rvg_format format, FILE *out);

#endif
