/* One known-answer test: a small graph on seeded operands, and a naive formula for its result. */
#ifndef DOCTOR_SELF_TEST_H
#define DOCTOR_SELF_TEST_H

#include <graph/graph.h>

#include "doctor/tasks.h"

enum { MAX_TEST_OPERANDS = 3 };

/* Dense, and exact in the tensor's type. */
struct test_operand {
    const int64_t *dims;
    int rank;
    double *values;
};

/* What is computed, apart from its types and shapes. */
struct computation {
    /* The operands are the graph's first tensors, and what no op reads is its result. */
    rvg_status (*add_ops)(rvg_graph *graph);
    /* An element of the result, by its row-major position. NaN where the op leaves it undefined. */
    double (*answer)(const struct test_operand *operands, int64_t position);
    int inputs; /* the other operands are constants */
};

struct self_test {
    const char *name;
    const struct computation *computation;
    rvg_tensor_desc operands[MAX_TEST_OPERANDS];
    double tolerance;         /* as a share of the largest answer */
    enum extension extension; /* the only one that it runs with, or 0 */
};

/* Fails at the first element that is wrong. Every step is shared among the threads. */
rvg_status self_test_run(const struct self_test *test, const struct target *machine, int threads,
                         struct task_result *result);

#endif
