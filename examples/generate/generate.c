/* Continues a prompt with a language model, on the small runtime. See docs/language-models.md.
 *
 *     rvgraph compile m.onnx --state 'present*=past_key_values*' --target rv64gcv_zvl256b -o m.rvg
 *     riscv64-linux-gnu-gcc -O2 -static -fopenmp generate.c -lrvgraph_runtime -lm -o generate
 *     ./generate m.rvg -n 32 6403 1980 253 655
 *
 * It takes token ids, and prints the likeliest next one on each line. -n is the most that it
 * prints, -e an id that ends the text, -j the number of threads, and -t adds the microseconds of
 * each. */
#include <graph/archive.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { MAX_PORTS = 512, MAX_CHUNK = 64, CACHE_AXIS = 2 };

struct decoder {
    rvg_program *program;
    const rvg_program_info *info;
    void *inputs[MAX_PORTS], *outputs[MAX_PORTS];
    bool is_state[MAX_PORTS]; /* by input */
    size_t logits;            /* among the outputs */
    int64_t chunk;            /* the most tokens that one execution gets */
    int64_t past;             /* how many the states hold */
};

#ifdef _OPENMP
static void parallel_for(void *user, void (*task)(void *, size_t), void *argument, size_t count)
{
    (void)user;
#pragma omp parallel for num_threads(count)
    for (size_t i = 0; i < count; i++)
        task(argument, i);
}
#endif

static rvg_status load(const char *path, const rvg_context_options *options, rvg_program **program)
{
    rvg_context *context;
    rvg_archive *archive;

    RVG_TRY(rvg_archive_open(NULL, path, RVG_OPEN_MAP, &archive));
    rvg_status status = rvg_context_create(options, &context);

    if (status == RVG_OK) {
        status = rvg_archive_load(archive, context, 0, program);
        rvg_context_release(context);
    }
    rvg_archive_close(archive);
    return status;
}

/* A port's description has its upper bounds. Pages that no token reaches take no memory. */
static rvg_status allocate(void **memory, size_t bytes)
{
    *memory = calloc(bytes + 1, 1);
    return *memory ? RVG_OK : RVG_FAIL(RVG_OUT_OF_MEMORY, "cannot allocate %zu bytes", bytes);
}

static rvg_status allocate_states(struct decoder *d)
{
    for (size_t i = 0; i < d->info->state_count; i++) {
        rvg_in_place_pair state = d->info->states[i];
        size_t before = rvg_desc_bytes(&d->info->inputs[state.input].desc);
        size_t after = rvg_desc_bytes(&d->info->outputs[state.output].desc);

        RVG_TRY(allocate(&d->outputs[state.output], before > after ? before : after));
        d->inputs[state.input] = d->outputs[state.output];
        /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): no two states share an output */
        d->is_state[state.input] = true;
    }
    return RVG_OK;
}

static rvg_status prepare(struct decoder *d)
{
    const rvg_program_info *info = d->info = rvg_program_query(d->program);

    if (info->input_count > MAX_PORTS || info->output_count > MAX_PORTS)
        return RVG_FAIL(RVG_UNSUPPORTED, "the model has more than %d ports", MAX_PORTS);
    RVG_TRY(allocate_states(d));
    for (size_t i = 0; i < info->input_count; i++) {
        const rvg_port *port = &info->inputs[i];

        if (!d->is_state[i])
            RVG_TRY(allocate(&d->inputs[i], rvg_desc_bytes(&port->desc)));
        if (strcmp(port->name, "input_ids") == 0)
            d->chunk = rvg_dims_query(info->dims, port->desc.dims[1]).high;
    }
    d->chunk = d->chunk < MAX_CHUNK ? d->chunk : MAX_CHUNK;
    d->logits = MAX_PORTS;
    for (size_t i = 0; i < info->output_count; i++) {
        const rvg_port *port = &info->outputs[i];

        if (!d->outputs[i])
            RVG_TRY(allocate(&d->outputs[i], rvg_desc_bytes(&port->desc)));
        if (strcmp(port->name, "logits") == 0 && port->desc.dtype == RVG_F32 && port->desc.rank)
            d->logits = i;
    }
    if (!d->chunk || d->logits == MAX_PORTS)
        return RVG_FAIL(RVG_INVALID, "the model needs 'input_ids', and 'logits' in f32");
    return RVG_OK;
}

enum role { TOKENS, MASK, POSITIONS, UNKNOWN };

static enum role role_of(const rvg_port *port)
{
    static const char *const names[] = {"input_ids", "attention_mask", "position_ids"};
    enum role role = TOKENS;

    while (role < UNKNOWN && strcmp(port->name, names[role]) != 0)
        role++;
    return role;
}

static rvg_status describe_input(const struct decoder *d, size_t input, int64_t count,
                                 rvg_tensor_desc *desc)
{
    const rvg_port *port = &d->info->inputs[input];

    if (d->is_state[input]) {
        *desc = port->desc;
        desc->dims[0] = 1;
        if (rvg_dim_is_open(desc->dims[CACHE_AXIS]))
            desc->dims[CACHE_AXIS] = d->past;
        return RVG_OK;
    }
    if (role_of(port) == UNKNOWN)
        return RVG_FAIL(RVG_INVALID, "input '%s' is no state; compile with --state", port->name);
    *desc = RVG_DESC(RVG_S64, 1, role_of(port) == MASK ? d->past + count : count);
    return RVG_OK;
}

/* The mask keeps its earlier ones. */
static void fill_input(const struct decoder *d, size_t input, const int64_t *tokens, int64_t count)
{
    enum role role = role_of(&d->info->inputs[input]);
    int64_t *values = d->inputs[input];

    for (int64_t i = 0; i < count; i++)
        if (role == MASK)
            values[d->past + i] = 1;
        else
            values[i] = role == TOKENS ? tokens[i] : d->past + i;
}

static int64_t likeliest(const float *logits, const rvg_tensor_desc *desc)
{
    int64_t vocabulary = desc->dims[desc->rank - 1], best = 0;
    const float *last_row = logits + rvg_desc_elements(desc) - vocabulary;

    for (int64_t token = 1; token < vocabulary; token++)
        if (last_row[token] > last_row[best])
            best = token;
    return best;
}

/* Appends the tokens to the states, and predicts the one after them. */
static rvg_status feed(struct decoder *d, const int64_t *tokens, int64_t count, int64_t *next)
{
    static rvg_tensor_desc descs[MAX_PORTS];
    int64_t extents[RVG_MAX_NAMED_DIMS];

    for (size_t i = 0; i < d->info->input_count; i++)
        RVG_TRY(describe_input(d, i, count, &descs[i]));
    RVG_TRY(rvg_program_find_extents(d->program, descs, extents));
    for (size_t i = 0; i < d->info->input_count; i++)
        if (!d->is_state[i])
            fill_input(d, i, tokens, count);
    RVG_TRY(rvg_program_execute_at(d->program, extents, (const void *const *)d->inputs, d->outputs,
                                   NULL, NULL));
    RVG_TRY(rvg_program_port_descs(d->program, extents, NULL, descs));
    d->past += count;
    *next = likeliest(d->outputs[d->logits], &descs[d->logits]);
    return RVG_OK;
}

static rvg_status feed_prompt(struct decoder *d, char **words, int64_t *next)
{
    while (*words) {
        int64_t tokens[MAX_CHUNK], count = 0;
        char *end;

        for (; *words && count < d->chunk; words++) {
            tokens[count++] = strtoll(*words, &end, 10);
            if (*end || end == *words)
                return RVG_FAIL(RVG_INVALID, "'%s' is not a token id", *words);
        }
        RVG_TRY(feed(d, tokens, count, next));
    }
    return RVG_OK;
}

static int64_t now_us(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

struct request {
    char **prompt;
    int64_t most, end;
    bool shows_times;
};

static rvg_status generate(struct decoder *d, const struct request *request)
{
    int64_t token = 0, started = now_us();

    RVG_TRY(feed_prompt(d, request->prompt, &token));
    for (int64_t count = 1; token != request->end; count++) {
        int64_t ended = now_us();

        printf("%" PRId64, token);
        if (request->shows_times)
            printf(" %" PRId64, ended - started);
        started = ended;
        if (putchar('\n') == EOF || fflush(stdout) != 0)
            return RVG_FAIL(RVG_SYSTEM_ERROR, "cannot write to standard output");
        if (count >= request->most)
            break;
        RVG_TRY(feed(d, &token, 1, &token));
    }
    return RVG_OK;
}

int main(int argc, char **argv)
{
    static struct decoder decoder; /* it lasts as long as the process */
    struct request request = {.most = 256, .end = -1};
    rvg_context_options options = {0};
    int letter;

#ifdef _OPENMP
    options.parallel_for = parallel_for;
#endif
    while ((letter = getopt(argc, argv, "n:e:j:t")) != -1 && letter != '?')
        switch (letter) {
        case 'n': request.most = strtoll(optarg, NULL, 10); break;
        case 'e': request.end = strtoll(optarg, NULL, 10); break;
        case 'j': options.threads = (int)strtol(optarg, NULL, 10); break;
        default: request.shows_times = true;
        }
    if (letter == '?' || argc - optind < 2 || request.most < 1 || options.threads < 0) {
        fputs("usage: generate [-n COUNT] [-e END_ID] [-j THREADS] [-t] MODEL.rvg ID...\n", stderr);
        return 2;
    }
    request.prompt = argv + optind + 1;
    if (load(argv[optind], &options, &decoder.program) != RVG_OK || prepare(&decoder) != RVG_OK ||
        generate(&decoder, &request) != RVG_OK) {
        fprintf(stderr, "generate: %s\n", rvg_last_error());
        return 1;
    }
    return 0;
}
