#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/timing.h"
#include "commands.h"
#include "output.h"
#include "session.h"

/* A step is slow if it reaches less of both limits than this, and is long enough for its call not
 * to explain that. */
enum { SLOW_PERCENT = 20, LEAST_SLOW_US = 10 };

struct timings {
    const struct session *session;
    int runs;
    double load_us;
    rvg_limits limits;
    double *run_us;
    double *step_us; /* [run][step] */
    double *sorted;  /* room for one value from each run */
};

static double now_us(void)
{
    return (double)now_ns() / 1e3;
}

static void free_timings(struct timings *t)
{
    free(t->run_us);
    free(t->step_us);
    free(t->sorted);
    t->run_us = t->step_us = t->sorted = NULL;
}

static rvg_status measure(struct session *session, void *timings)
{
    struct timings *t = timings;
    size_t steps = session->plan->step_count;

    free_timings(t);
    RVG_TRY(session_save_states(session));
    RVG_TRY(ALLOCATE(t->run_us, t->runs));
    RVG_TRY(ALLOCATE(t->sorted, t->runs));
    RVG_TRY(ALLOCATE(t->step_us, t->runs * steps));
    for (int run = -session->options->warmup; run < t->runs; run++) {
        size_t row = run < 0 ? 0 : run;

        session_restore_states(session);
        double started = now_us();

        RVG_TRY(session_execute(session, t->step_us + row * steps));
        t->run_us[row] = now_us() - started;
    }
    return RVG_OK;
}

/* Leaves the values in `sorted`. */
static double median_of(const struct timings *t, const double *values, size_t stride)
{
    for (int run = 0; run < t->runs; run++)
        t->sorted[run] = values[run * stride];
    return sort_for_median(t->sorted, t->runs);
}

static double step_median(const struct timings *t, size_t step)
{
    return median_of(t, t->step_us + step, t->session->plan->step_count);
}

static double giga_per_second(double amount, double us)
{
    return us > 0 ? amount / us / 1e3 : 0;
}

/* A step's flops and bytes are those at the upper bounds, and with full caches. They give a rate
 * only where it always does all of that work. */
static bool has_rates(const struct timings *t, const rvg_step_info *step)
{
    const rvg_program_info *info = t->session->info;
    bool uses_cache = !strcmp(step->primitive, "scatter") || !strcmp(step->primitive, "attention");

    return !rvg_dims_count(info->dims) && !rvg_dims_get_computed(info->dims, 0) &&
           !(info->state_count && uses_cache);
}

static bool has_limit(const struct timings *t, const rvg_step_info *step)
{
    return t->limits.bytes_per_us > 0 && has_rates(t, step) && step->bytes;
}

/* How much of the nearer limit a step reaches. */
static double share_of_limit(const struct timings *t, const rvg_step_info *step, double us)
{
    double peak = t->limits.flops_per_us * rvg_context_threads(t->session->context) *
                  (step->computes_in_f16 ? 2 : 1);

    return fmax((double)step->bytes / t->limits.bytes_per_us, step->flops / peak) / fmax(us, 1e-3);
}

static bool is_slow(const struct timings *t, const rvg_step_info *step, double us)
{
    return has_limit(t, step) && us >= LEAST_SLOW_US &&
           100 * share_of_limit(t, step, us) < SLOW_PERCENT;
}

/* Such as "[1,128,64]", at the upper bounds. */
static void write_shape(FILE *out, const struct timings *t, const rvg_tensor_desc *desc)
{
    fputc('[', out);
    for (int axis = 0; axis < desc->rank; axis++)
        fprintf(out, "%s%" PRId64, axis ? "," : "",
                rvg_dims_query(t->session->plan->dims, desc->dims[axis]).high);
    fputc(']', out);
}

/* The steps of a loop take turns, so only the whole loop has a time. */
static void print_name(const struct timings *t, const rvg_step_info *step, const char *nesting)
{
    const rvg_dims *dims = t->session->plan->dims;
    const rvg_loop_info *loop = step->loop;

    printf("  %-8s %s%s", step->kernel, nesting, step->primitive);
    if (loop) {
        fputs(" over ", stdout);
        print_plain(stdout, rvg_dims_format_desc(dims, &loop->result).text);
        fputs(" in tiles of ", stdout);
        write_shape(stdout, t, &loop->tile);
    } else {
        printf(" (%s)", step->implementation);
    }
    for (size_t post = 0; post < step->post_op_count; post++)
        printf(" + %s", step->post_ops[post]);
}

static void print_step(const struct timings *t, size_t index)
{
    const rvg_step_info *step = &t->session->plan->steps[index];
    double us = step_median(t, index);

    if (step->scan.step_count) {
        printf("%5s scan of steps %zu to %zu; their figures are those of all ", "", index,
               index + step->scan.step_count - 1);
        print_plain(stdout, rvg_dims_format(t->session->plan->dims, step->scan.turns).text);
        puts(" turns");
    }
    printf("%5zu %12.1f", index, us);
    if (has_rates(t, step))
        printf(" %8.2f %11zu %7.2f", giga_per_second(step->flops, us), step->bytes,
               giga_per_second((double)step->bytes, us));
    else
        printf(" %8s %11zu %7s", "-", step->bytes, "-");
    print_name(t, step, "");
    if (is_slow(t, step, us))
        printf("  <-- slow: %.1f%% of the limit", 100 * share_of_limit(t, step, us));
    for (size_t i = 0; step->loop && i < step->loop->step_count; i++) {
        printf("\n%27s %11zu %7s", "", step->loop->steps[i].bytes, "");
        print_name(t, &step->loop->steps[i], "  ");
    }
    putchar('\n');
}

static void print_extents(const struct session *session)
{
    const rvg_dim_info *dim;

    fputs("extents ", stdout);
    for (size_t i = 0; (dim = rvg_dims_get(session->info->dims, i)); i++) {
        fputs(i ? ", " : " ", stdout);
        print_plain(stdout, dim->name);
        printf(" = %" PRId64, session->extents[i]);
    }
    puts("; the bytes above are those at the upper bounds");
}

static void print_limits(const struct timings *t)
{
    if (t->limits.bytes_per_us <= 0)
        puts("limits   not known for this core, so no step is marked as slow");
    else if (rvg_dims_count(t->session->info->dims))
        puts("limits   need fixed shapes, so no step is marked as slow");
    else
        printf("limits   %.1f GB/s, and %.1f GFLOPS a thread; a step below %d%% of both is marked "
               "as slow\n",
               t->limits.bytes_per_us / 1e3, t->limits.flops_per_us / 1e3, SLOW_PERCENT);
}

static void print_text(const struct timings *t)
{
    const rvg_program_info *info = t->session->plan, *whole = t->session->info;
    bool has_total_rate = true;
    double flops = 0;

    printf("%5s %12s %8s %11s %7s  %-8s %s\n", "step", "us", "GFLOPS", "bytes", "GB/s", "kernel",
           "primitive");
    for (size_t i = 0; i < info->step_count; i++) {
        print_step(t, i);
        flops += info->steps[i].flops;
        has_total_rate &= has_rates(t, &info->steps[i]);
    }
    double median = median_of(t, t->run_us, 1);

    printf("\nmedian   %.1f us", median);
    if (has_total_rate)
        printf(", %.2f GFLOPS", giga_per_second(flops, median));
    printf(" (%d runs, from %.1f to %.1f us)\n", t->runs, t->sorted[0], t->sorted[t->runs - 1]);
    if (rvg_dims_count(whole->dims))
        print_extents(t->session);
    printf("load     %.1f us\n", t->load_us);
    printf("target   %s, threads: %d\n", info->target, rvg_context_threads(t->session->context));
    print_limits(t);
    printf("weights  %zu bytes\n", whole->weight_bytes);
    printf("scratch  %zu bytes, of which %zu are tiles; live tensors peak at %zu\n",
           whole->scratchpad_bytes, whole->tile_bytes, whole->live_bytes);
}

static void write_step_fields(FILE *out, const struct timings *t, const rvg_step_info *step);

static void write_loop_fields(FILE *out, const struct timings *t, const rvg_loop_info *loop)
{
    fputs(", \"shape\": ", out);
    write_shape(out, t, &loop->result);
    fputs(", \"tile\": ", out);
    write_shape(out, t, &loop->tile);
    fprintf(out, ", \"cached_bytes\": %zu, \"steps\": [", loop->cached_bytes);
    for (size_t i = 0; i < loop->step_count; i++) {
        fputs(i ? ", {" : "{", out);
        write_step_fields(out, t, &loop->steps[i]);
        fputc('}', out);
    }
    fputc(']', out);
}

/* The names in a step are the library's own, so none needs escaping. */
static void write_step_fields(FILE *out, const struct timings *t, const rvg_step_info *step)
{
    fprintf(out, "\"primitive\": \"%s\", \"implementation\": \"%s\", \"kernel\": \"%s\", ",
            step->primitive, step->implementation, step->kernel);
    fputs("\"post_ops\": [", out);
    for (size_t post = 0; post < step->post_op_count; post++)
        fprintf(out, "%s\"%s\"", post ? ", " : "", step->post_ops[post]);
    fprintf(out, "], \"flops\": %.0f, \"bytes\": %zu, \"balance_8\": %.3f", step->flops,
            step->bytes, step->balance_8);
    if (step->loop)
        write_loop_fields(out, t, step->loop);
}

static void write_timed_step_fields(FILE *out, const struct timings *t, const rvg_step_info *step,
                                    double us)
{
    if (has_rates(t, step))
        fprintf(out, "\"gflops\": %.3f, ", giga_per_second(step->flops, us));
    if (has_limit(t, step))
        fprintf(out, "\"of_limit\": %.4f, \"slow\": %s, ", share_of_limit(t, step, us),
                is_slow(t, step, us) ? "true" : "false");
    write_step_fields(out, t, step);
}

static void print_json(const struct timings *t)
{
    const rvg_program_info *info = t->session->plan, *whole = t->session->info;
    double median = median_of(t, t->run_us, 1);

    printf("{\"median_us\": %.3f, \"min_us\": %.3f, \"max_us\": %.3f, \"load_us\": %.3f,\n", median,
           t->sorted[0], t->sorted[t->runs - 1], t->load_us);
    printf(" \"runs\": %d, \"target\": \"%s\", \"threads\": %d,\n", t->runs, info->target,
           rvg_context_threads(t->session->context));
    printf(" \"weight_bytes\": %zu, \"scratchpad_bytes\": %zu, \"tile_bytes\": %zu, "
           "\"live_bytes\": %zu,\n \"steps\": [",
           whole->weight_bytes, whole->scratchpad_bytes, whole->tile_bytes, whole->live_bytes);
    for (size_t i = 0; i < info->step_count; i++) {
        double us = step_median(t, i);

        printf("%s\n  {\"median_us\": %.3f, ", i ? "," : "", us);
        write_timed_step_fields(stdout, t, &info->steps[i], us);
        putchar('}');
    }
    puts("]}");
}

static void begin_event(FILE *out, const char *name, double start_us, double us)
{
    fprintf(out, "{\"name\": \"%s\", \"ph\": \"X\", \"pid\": 1, \"tid\": 1, ", name);
    fprintf(out, "\"ts\": %.3f, \"dur\": %.3f, \"args\": {", start_us, us);
}

/* Chrome's trace event format, with the runs laid end to end. */
static rvg_status write_trace(FILE *out, const void *timings)
{
    const struct timings *t = timings;
    const rvg_program_info *info = t->session->plan;
    const double *step_us = t->step_us;
    double run_start = 0;

    fputs("{\"traceEvents\": [", out);
    for (int run = 0; run < t->runs; run_start += t->run_us[run++]) {
        double start = run_start;

        fputs(run ? ",\n" : "\n", out);
        begin_event(out, "run", run_start, t->run_us[run]);
        fprintf(out, "\"run\": %d}}", run);
        for (size_t i = 0; i < info->step_count; i++, start += *step_us++) {
            fputs(",\n", out);
            begin_event(out, info->steps[i].primitive, start, *step_us);
            fprintf(out, "\"step\": %zu, ", i);
            write_timed_step_fields(out, t, &info->steps[i], *step_us);
            fputs("}}", out);
        }
    }
    fputs("]}\n", out);
    return RVG_OK;
}

static rvg_status bench_model(struct session *session)
{
    const struct options *options = session->options;
    double started = now_us();

    RVG_TRY(session_compile(session));
    struct timings timings = {session, options->runs, now_us() - started};

    timings.limits = rvg_machine_limits();
    rvg_status status = session_run(session, measure, &timings);

    if (status == RVG_OK && options->trace)
        status = rvg_save_file(options->trace, write_trace, &timings);
    if (status == RVG_OK)
        (options->format == RVG_FORMAT_JSON ? print_json : print_text)(&timings);
    free_timings(&timings);
    return status;
}

const struct command bench_command = {
    "bench",
    "MODEL",
    SHARED_OPTIONS | OPTION(INPUT) | OPTION(RUNS) | OPTION(WARMUP) | OPTION(FORMAT) |
        OPTION(TRACE) | OPTION(PERF_MAP),
    "Time a model and each of its steps",
    "Times are medians over the runs. GFLOPS count the direct algorithm, so Winograd can pass\n"
    "the core's peak. On a core whose limits are known, steps far from both are marked as slow.\n"
    "An input without --input gets seeded values.\n\n"
    "  rvgraph bench bert.onnx --shape input_ids=1x128 --threads 4 --trace bert.json",
    bench_model,
};
