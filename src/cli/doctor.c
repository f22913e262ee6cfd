#include "doctor/doctor.h"

#include "commands.h"
#include "session.h"

static rvg_status examine(struct session *session)
{
    const struct options *options = session->options;
    const struct examination examination = {rvg_context_threads(session->context), options->runs,
                                            options->warmup};

    rvg_context_release(session->context); /* which ends its threads */
    session->context = NULL;
    return doctor_examine(&examination, options->format, stdout);
}

const struct command doctor_command = {
    "doctor",
    NULL,
    OPTION(FORMAT) | OPTION(THREADS) | OPTION(RUNS) | OPTION(WARMUP),
    "Check this machine, and measure its limits",
    "It tells what was detected and why, and runs a known-answer test of each family of kernels.\n"
    "It then measures memory bandwidth and each unit's peak, on one core and on all.\n"
    "Attach its JSON to a bug report.\n\n"
    "  rvgraph doctor --format json > doctor.json",
    examine,
};
