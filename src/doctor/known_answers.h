/* A known-answer test for each family of kernels. */
#ifndef DOCTOR_KNOWN_ANSWERS_H
#define DOCTOR_KNOWN_ANSWERS_H

#include "doctor/tasks.h"

/* A test that fails is a result, and not a failure of this call. */
rvg_status check_known_answers(struct arena *arena, const struct target *machine, int threads,
                               struct task_results *results);

#endif
