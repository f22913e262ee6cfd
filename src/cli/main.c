#include <stdlib.h>
#include <string.h>

#include "commands.h"
#include "output.h"
#include "session.h"

enum { EXIT_USAGE = 2 };

static const struct command *const commands[] = {
    &run_command,
    &explain_command,
    &bench_command,
    &compile_command,
    &patterns_list_command,
    &patterns_check_command,
    &patterns_suggest_command,
    &support_command,
    &doctor_command,
    NULL,
};

static void print_overview(FILE *out)
{
    fputs("usage: rvgraph COMMAND [OPTIONS]\n\n"
          "Compiles and runs neural networks on RISC-V Vector CPUs.\n\n",
          out);
    for (const struct command *const *command = commands; *command; command++)
        fprintf(out, "  %s %-*s %s\n", (*command)->name, 22 - (int)strlen((*command)->name),
                (*command)->operand ? (*command)->operand : "", (*command)->summary);
    fputs("\nMODEL is an ONNX file, a oneDNN Graph JSON dump, or a compiled .rvg file.\n"
          "`rvgraph COMMAND --help` lists the options, and `rvgraph --version` the version.\n"
          "RVGRAPH_VERBOSE=1 logs the compiler's decisions; 2 adds the graph after each pass.\n"
          "The exit status is 0, 1 for a refusal or failure, or 2 for wrong usage.\n",
          out);
}

/* How many arguments spell the command's name: 0 if they do not. */
static int words_naming(const struct command *command, char **arguments)
{
    size_t length = strcspn(command->name, " ");

    if (strlen(arguments[0]) != length || strncmp(arguments[0], command->name, length) != 0)
        return 0;
    if (!command->name[length])
        return 1;
    return arguments[1] && strcmp(arguments[1], command->name + length + 1) == 0 ? 2 : 0;
}

static int report(int exit_status)
{
    fputs("rvgraph: ", stderr);
    print_plain(stderr, rvg_last_error());
    fputc('\n', stderr);
    return exit_status;
}

static rvg_status perform(const struct command *command, const struct options *options)
{
    if (options->help)
        print_command_help(command);
    else
        RVG_TRY(with_session(options, command->run));
    RVG_TRY_AT(flush_file(stdout), "cannot write to standard output");
    return RVG_OK;
}

static int run(const struct command *command, int argc, char **argv)
{
    struct options options;
    int exit_status = EXIT_SUCCESS;

    if (parse_options(command, argc, argv, &options) != RVG_OK) {
        rvg_set_error("%s; see `rvgraph %s --help`", rvg_last_error(), command->name);
        exit_status = report(EXIT_USAGE);
    } else if (perform(command, &options) != RVG_OK) {
        exit_status = report(EXIT_FAILURE);
    }
    free(options.settings);
    return exit_status;
}

static bool asks_for_help(const char *argument)
{
    return !strcmp(argument, "--help") || !strcmp(argument, "-h") || !strcmp(argument, "help");
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        print_overview(stderr);
        return EXIT_USAGE;
    }
    for (const struct command *const *command = commands; *command; command++) {
        int words = words_naming(*command, argv + 1);

        if (words)
            return run(*command, argc - words, argv + words);
    }
    if (strcmp(argv[1], "--version") == 0) {
        printf("rvgraph %s\n", rvg_version());
    } else if (asks_for_help(argv[1]) || asks_for_help(argv[argc - 1])) {
        print_overview(stdout);
    } else {
        print_overview(stderr);
        rvg_set_error("'%s' is not a whole command", argv[1]);
        return report(EXIT_USAGE);
    }
    return EXIT_SUCCESS;
}
