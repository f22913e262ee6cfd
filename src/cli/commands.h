/* One file defines each command, and main.c lists them. */
#ifndef CLI_COMMANDS_H
#define CLI_COMMANDS_H

#include "options.h"

extern const struct command run_command, explain_command, bench_command, compile_command,
    support_command, doctor_command, patterns_list_command, patterns_check_command,
    patterns_suggest_command;

#endif
