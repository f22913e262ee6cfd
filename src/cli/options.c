#include "options.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>

enum { DEFAULT_RUNS = 10, DEFAULT_WARMUP = 2, MAX_RUNS = 1000000, MAX_THREADS = 1024 };

/* A choice among words lists them in the order of their enum. */
static const struct option_spec {
    const char *name, *argument, *help;
} specs[OPTION_COUNT] = {
    [OPTION_INPUT] = {"input", "NAME=FILE.npy", "read an input"},
    [OPTION_OUTPUT] = {"output", "NAME=FILE.npy", "write an output"},
    [OPTION_RUNS] = {"runs", "N", "timed runs (default: 10)"},
    [OPTION_WARMUP] = {"warmup", "N", "untimed runs before them (default: 2)"},
    [OPTION_TRACE] = {"trace", "FILE.json", "write the timed runs as a trace for Perfetto"},
    [OPTION_PERF_MAP] = {"perf-map", NULL, "name generated kernels in /tmp/perf-PID.map"},
    [OPTION_FORMAT] = {"format", "text|json", "(default: text)"},
    [OPTION_REPORT_FORMAT] = {"format", "text|json|dot|asm", "(default: text)"},
    [OPTION_FILE] = {"output", "FILE", "the file to write; -o for short"},
    [OPTION_EMIT] = {"emit", "rvg|asm", "(default: rvg)"},
    [OPTION_TARGET] = {"target", "TARGET", "native (default), generic, or as rv64gcv_zvl256b"},
    [OPTION_SHAPE] = {"shape", "NAME=1x128", "fix the shape of an input"},
    [OPTION_DIM] = {"dim", "NAME=LOW..HIGH|NAME=N", "bound a named dimension, or give its size"},
    [OPTION_STATE] = {"state", "OUTPUT=INPUT", "keep both in one buffer; a * in each matches many"},
    [OPTION_PATTERNS] = {"patterns", "FILE", "add rules; each replaces its namesake"},
    [OPTION_DISABLE_RULE] = {"disable-rule", "NAME", "switch a rule off"},
    [OPTION_NO_FUSION] = {"no-fusion", NULL, "apply no rule, so that each op is a partition"},
    [OPTION_FPMATH] = {"fpmath", "strict|bf16|f16|tf32|any",
                       "narrowest type for f32 work; MODE:false spares integer weights"},
    [OPTION_ACCUMULATE] = {"accumulate", "f32|f16", "the type that f16 products are summed in"},
    [OPTION_NO_WINOGRAD] = {"no-winograd", NULL, "convolve directly: slower, with smaller weights"},
    [OPTION_THREADS] = {"threads", "N", "(default: one for each core)"},
    [OPTION_CACHE] = {"cache", "FOLDER", "keep compiled programs there, and use them again"},
    [OPTION_MAP] = {"map", NULL, "map a .rvg MODEL, which nothing may then write over"},
    [OPTION_HELP] = {"help", NULL, "print this text"},
};

static bool accepts(const struct command *command, int option)
{
    return (command->options | OPTION(HELP)) >> option & 1;
}

void print_command_help(const struct command *command)
{
    printf("usage: rvgraph %s%s%s [OPTIONS]\n\n%s.\n%s\n\noptions:\n", command->name,
           command->operand ? " " : "", command->operand ? command->operand : "", command->summary,
           command->details);
    for (int option = 0; option < OPTION_COUNT; option++) {
        const struct option_spec *spec = &specs[option];

        if (accepts(command, option))
            printf("  --%s %-*s %s\n", spec->name, 31 - (int)strlen(spec->name),
                   spec->argument ? spec->argument : "", spec->help);
    }
}

const struct setting *find_setting(const struct options *options, enum option_id option,
                                   const char *name)
{
    FOR_EACH_SETTING (setting, options, option)
        if (strcmp(setting->name, name) == 0)
            return setting;
    return NULL;
}

static enum dim_form form_of(const struct setting *dim)
{
    return dim->low < dim->high ? DIM_RANGE : DIM_VALUE;
}

const struct setting *find_dim(const struct options *options, enum dim_form form, const char *name)
{
    FOR_EACH_SETTING (dim, options, OPTION_DIM)
        if (form_of(dim) == form && strcmp(dim->name, name) == 0)
            return dim;
    return NULL;
}

bool has_setting(const struct options *options, enum option_id option)
{
    FOR_EACH_SETTING (setting, options, option)
        return true;
    return false;
}

static rvg_status parse_count(const char *text, int least, int most, int *count)
{
    char *end;
    long value = strtol(text, &end, 10);

    if (end == text || *end || value < least || value > most)
        return RVG_FAIL(RVG_INVALID, "'%s' is not a whole number from %d to %d", text, least, most);
    *count = (int)value;
    return RVG_OK;
}

static rvg_status parse_choice(const char *text, const char *choices, unsigned *choice)
{
    const char *word = choices;

    for (*choice = 0; *word; (*choice)++) {
        size_t length = strcspn(word, "|");

        if (strlen(text) == length && strncasecmp(text, word, length) == 0)
            return RVG_OK;
        word += length + (word[length] == '|');
    }
    return RVG_FAIL(RVG_INVALID, "'%s' is not one of %s", text, choices);
}

static rvg_status parse_fpmath(char *text, rvg_context_options *context)
{
    char *colon = strchr(text, ':');
    unsigned spares = false;

    if (colon) {
        *colon = '\0';
        RVG_TRY(parse_choice(colon + 1, "true|false", &spares));
    }
    context->fpmath_spares_integer_weights = spares;
    return parse_choice(text, specs[OPTION_FPMATH].argument, &context->fpmath);
}

static rvg_status parse_shape(const char *text, rvg_tensor_desc *shape)
{
    for (const char *at = text; *at;) {
        char *end;

        if (shape->rank == RVG_MAX_RANK)
            return RVG_FAIL(RVG_INVALID, "'%s' has more than %d dimensions", text, RVG_MAX_RANK);
        errno = 0;
        shape->dims[shape->rank++] = strtoll(at, &end, 10);
        if (!isdigit((unsigned char)*at) || errno || (*end && (!strchr("xX,", *end) || !end[1])))
            return RVG_FAIL(RVG_INVALID, "'%s' is not a shape such as 1x3x224x224", text);
        at = end + (*end != '\0');
    }
    return RVG_OK;
}

static rvg_status parse_bounds(char *text, struct setting *dim)
{
    char *dots = strstr(text, "..");
    int low, high;

    if (dots)
        *dots = '\0';
    RVG_TRY(parse_count(text, 0, INT32_MAX, &low));
    RVG_TRY(parse_count(dots ? dots + 2 : text, low, INT32_MAX, &high));
    dim->low = low;
    dim->high = high;
    return RVG_OK;
}

static bool is_given_twice(const struct options *options, const struct setting *setting)
{
    if (setting->option == OPTION_DIM)
        return find_dim(options, form_of(setting), setting->name);
    if (setting->option == OPTION_OUTPUT ||
        (setting->option == OPTION_SHAPE && options->repeats_shapes))
        return false;
    return find_setting(options, setting->option, setting->name);
}

static rvg_status add_setting(struct options *options, struct setting setting)
{
    options->settings[options->setting_count++] = setting;
    return RVG_OK;
}

static rvg_status add_named_setting(struct options *options, enum option_id option, char *text)
{
    char *equals = strchr(text, '=');

    if (!equals || (!equals[1] && option != OPTION_SHAPE))
        return RVG_FAIL(RVG_INVALID, "'%s' is not of the form %s", text, specs[option].argument);
    struct setting setting = {option, text, equals + 1};

    *equals = '\0';
    if (option == OPTION_SHAPE)
        RVG_TRY(parse_shape(setting.value, &setting.shape));
    if (option == OPTION_DIM)
        RVG_TRY_AT(parse_bounds(equals + 1, &setting), "'%s'", text);
    if (is_given_twice(options, &setting))
        return RVG_FAIL(RVG_INVALID, "'%s' is given twice", text);
    return add_setting(options, setting);
}

static rvg_status apply(struct options *options, enum option_id option, char *text)
{
    const char *choices = specs[option].argument;

    switch (option) {
    case OPTION_INPUT:
    case OPTION_OUTPUT:
    case OPTION_DIM:
    case OPTION_STATE:
    case OPTION_SHAPE: return add_named_setting(options, option, text);
    case OPTION_RUNS: return parse_count(text, 1, MAX_RUNS, &options->runs);
    case OPTION_WARMUP: return parse_count(text, 0, MAX_RUNS, &options->warmup);
    case OPTION_THREADS: return parse_count(text, 1, MAX_THREADS, &options->context.threads);
    case OPTION_FORMAT:
    case OPTION_REPORT_FORMAT: return parse_choice(text, choices, &options->format);
    case OPTION_FPMATH: return parse_fpmath(text, &options->context);
    case OPTION_ACCUMULATE: return parse_choice(text, choices, &options->context.accumulation);
    case OPTION_EMIT: return parse_choice(text, choices, &options->emit);
    case OPTION_FILE: options->file = text; break;
    case OPTION_CACHE: options->cache = text; break;
    case OPTION_TRACE: options->trace = text; break;
    case OPTION_TARGET: options->context.target = text; break;
    case OPTION_PERF_MAP: options->context.perf_map = true; break;
    case OPTION_NO_WINOGRAD: options->context.no_winograd = true; break;
    case OPTION_NO_FUSION: options->context.no_fusion = true; break;
    case OPTION_MAP: options->open_flags |= RVG_OPEN_MAP; break;
    case OPTION_HELP: options->help = true; break;
    default: return add_setting(options, (struct setting){option, .value = text});
    }
    return RVG_OK;
}

static rvg_status take_operand(const struct command *command, struct options *options,
                               char **operands)
{
    if (command->operand && !*operands)
        return RVG_FAIL(RVG_INVALID, "%s is missing", command->operand);
    if (accepts(command, OPTION_FILE) && !options->file)
        return RVG_FAIL(RVG_INVALID, "-o FILE is missing");
    if (command->operand)
        options->operand = *operands++;
    return *operands ? RVG_FAIL(RVG_INVALID, "unexpected argument '%s'", *operands) : RVG_OK;
}

rvg_status parse_options(const struct command *command, int argc, char **argv,
                         struct options *options)
{
    enum { FIRST_LONG = 256 };
    struct option table[OPTION_COUNT + 1] = {0}, *row = table;
    const char *letters = accepts(command, OPTION_FILE) ? ":ho:" : ":h";
    int found;

    *options = (struct options){.runs = DEFAULT_RUNS, .warmup = DEFAULT_WARMUP};
    options->repeats_shapes = accepts(command, OPTION_FILE);
    options->settings = calloc(argc, sizeof *options->settings);
    if (!options->settings)
        return RVG_FAIL(RVG_OUT_OF_MEMORY, "out of memory");
    for (int option = 0; option < OPTION_COUNT; option++)
        if (accepts(command, option))
            *row++ = (struct option){specs[option].name, specs[option].argument != NULL, NULL,
                                     FIRST_LONG + option};
    while ((found = getopt_long(argc, argv, letters, table, NULL)) != -1) {
        if (found == ':')
            return RVG_FAIL(RVG_INVALID, "%s needs a value", argv[optind - 1]);
        if (found == '?' && optopt > 0 && optopt < FIRST_LONG)
            return RVG_FAIL(RVG_INVALID, "unknown option '-%c'", optopt);
        if (found == '?')
            return RVG_FAIL(RVG_INVALID, "unknown option '%s'", argv[optind - 1]);
        enum option_id lettered = found == 'h' ? OPTION_HELP : OPTION_FILE;
        enum option_id option =
            found < FIRST_LONG ? lettered : (enum option_id)(found - FIRST_LONG);

        RVG_TRY_AT(apply(options, option, optarg), "--%s", specs[option].name);
    }
    return options->help ? RVG_OK : take_operand(command, options, argv + optind);
}
