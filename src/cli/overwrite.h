/* Refusing, before any work, an output that would replace a file that the command needs. */
#ifndef CLI_OVERWRITE_H
#define CLI_OVERWRITE_H

#include "options.h"

/* Holds the outputs against one another, and against the files that the command line reads. */
rvg_status check_outputs(const struct options *options);

/* Holds them against the model's external data. */
rvg_status check_outputs_spare_data(const struct options *options, const rvg_model *model);

#endif
