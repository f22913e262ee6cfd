/* The bandwidth of caches and memory, and each unit's peak, on one core and on all. */
#ifndef DOCTOR_SPEEDS_H
#define DOCTOR_SPEEDS_H

#include "doctor/doctor.h"
#include "doctor/tasks.h"

/* It takes at most one thread for each CPU. A measurement that fails is a result, and not a failure
 * of this call. */
rvg_status measure_speeds(struct arena *arena, const struct target *machine,
                          const struct examination *examination, struct task_results *results);

#endif
