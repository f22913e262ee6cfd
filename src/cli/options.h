/* The command line: what each command accepts, and what the user chose. */
#ifndef CLI_OPTIONS_H
#define CLI_OPTIONS_H

#include <graph/rvgraph.h>

enum option_id {
    OPTION_INPUT,
    OPTION_OUTPUT,
    OPTION_RUNS,
    OPTION_WARMUP,
    OPTION_TRACE,
    OPTION_PERF_MAP,
    OPTION_FORMAT,
    OPTION_REPORT_FORMAT,
    OPTION_FILE,
    OPTION_EMIT,
    OPTION_TARGET,
    OPTION_SHAPE,
    OPTION_DIM,
    OPTION_STATE,
    OPTION_PATTERNS,
    OPTION_DISABLE_RULE,
    OPTION_NO_FUSION,
    OPTION_FPMATH,
    OPTION_ACCUMULATE,
    OPTION_NO_WINOGRAD,
    OPTION_THREADS,
    OPTION_CACHE,
    OPTION_MAP,
    OPTION_HELP,
    OPTION_COUNT,
};

#define OPTION(name) (1U << OPTION_##name)
#define SHARED_OPTIONS                                                                        \
    (OPTION(PATTERNS) | OPTION(DISABLE_RULE) | OPTION(TARGET) | OPTION(SHAPE) | OPTION(DIM) | \
     OPTION(STATE) | OPTION(NO_FUSION) | OPTION(FPMATH) | OPTION(ACCUMULATE) |                \
     OPTION(NO_WINOGRAD) | OPTION(THREADS) | OPTION(CACHE) | OPTION(MAP))

/* One use of an option that may be repeated. */
struct setting {
    enum option_id option;
    const char *name; /* of NAME=VALUE */
    const char *value;
    rvg_tensor_desc shape; /* of --shape */
    int64_t low, high;     /* of --dim; equal for NAME=N */
};

struct options {
    const char *operand; /* MODEL or FILE */
    rvg_context_options context;
    rvg_format format;
    int runs, warmup;
    const char *trace, *cache;
    const char *file; /* of -o */
    enum emit { EMIT_RVG, EMIT_ASM } emit;
    unsigned open_flags; /* of a compiled MODEL */
    bool repeats_shapes; /* an input may have several */
    bool help;
    struct setting *settings;
    size_t setting_count;
};

#define FOR_EACH_SETTING(each, options, id)                                 \
    /* NOLINTNEXTLINE(bugprone-macro-parentheses): a declaration */         \
    for (const struct setting *each = (options)->settings;                  \
         (each) < (options)->settings + (options)->setting_count; (each)++) \
        if ((each)->option == (id))

struct session;

struct command {
    const char *name;    /* one word or two */
    const char *operand; /* null if it takes none */
    unsigned options;
    const char *summary, *details;
    rvg_status (*run)(struct session *session);
};

/* Parses what follows argv[0]. Any failure is wrong usage. The caller frees `settings`. */
rvg_status parse_options(const struct command *command, int argc, char **argv,
                         struct options *options);

void print_command_help(const struct command *command);

/* Null if the option was not given for this name. */
const struct setting *find_setting(const struct options *options, enum option_id option,
                                   const char *name);

/* Likewise the dimension's --dim NAME=LOW..HIGH, or its --dim NAME=N. It may have both. */
enum dim_form { DIM_RANGE, DIM_VALUE };
const struct setting *find_dim(const struct options *options, enum dim_form form, const char *name);

bool has_setting(const struct options *options, enum option_id option);

#endif
