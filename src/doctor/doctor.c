#include "doctor/doctor.h"

#include "cpu/ime_guard.h"
#include "doctor/findings.h"
#include "doctor/known_answers.h"
#include "doctor/speeds.h"
#include "explain/report.h"

struct diagnosis {
    struct arena arena;
    struct findings findings;
    struct task_results answers, speeds;
};

static const char *const verdict_names[] = {
    [VERDICT_PASSED] = "passed", [VERDICT_SKIPPED] = "skipped", [VERDICT_FAILED] = "failed"};

static size_t count_failures(const struct task_results *results)
{
    size_t failures = 0;

    FOR_EACH (const struct task_result, result, *results)
        failures += result->verdict == VERDICT_FAILED;
    return failures;
}

static size_t failures_of(const struct diagnosis *d)
{
    return count_failures(&d->answers) + count_failures(&d->speeds);
}

static void write_plain(FILE *out, const char *before, const char *text)
{
    if (*text) {
        fputs(before, out);
        write_escaped(out, RVG_FORMAT_TEXT, text);
    }
}

static void write_verdict(FILE *out, const struct task_result *result)
{
    fprintf(out, "%-26s %s", result->name, verdict_names[result->verdict]);
    write_plain(out, ": ", result->why);
    fputc('\n', out);
}

static void write_as_text(FILE *out, const struct diagnosis *d)
{
    FOR_EACH (const struct finding, finding, d->findings) {
        fprintf(out, "%-9s", finding->name);
        write_plain(out, " ", finding->value);
        write_plain(out, ", because ", finding->why);
        fputc('\n', out);
    }
    fputs("\nknown answers\n", out);
    FOR_EACH (const struct task_result, answer, d->answers)
        write_verdict(out, answer);
    fprintf(out, "\n%-26s %9s %9s %6s\n", "speeds", "one core", "all", "cores");
    FOR_EACH (const struct task_result, speed, d->speeds) {
        if (speed->verdict == VERDICT_PASSED)
            fprintf(out, "%-26s %9.2f %9.2f %6d  %s\n", speed->name, speed->one_core,
                    speed->all_cores, speed->cores, speed->unit);
        else
            write_verdict(out, speed);
    }
    fprintf(out, "\n%s\n", failures_of(d) ? "FAILED" : "passed");
}

static void write_member(FILE *out, const char *before, const char *name, const char *text)
{
    fprintf(out, "%s\"%s\": \"", before, name);
    write_escaped(out, RVG_FORMAT_JSON, text);
    fputc('"', out);
}

static void write_results(FILE *out, const char *name, const struct task_results *results)
{
    fprintf(out, ",\n \"%s\": {", name);
    FOR_EACH (const struct task_result, result, *results) {
        fprintf(out, "%s\n  \"%s\": ", result == results->items ? "" : ",", result->name);
        write_member(out, "{", "result", verdict_names[result->verdict]);
        if (*result->why)
            write_member(out, ", ", "why", result->why);
        if (*result->kernels)
            write_member(out, ", ", "kernels", result->kernels);
        if (result->unit && result->verdict == VERDICT_PASSED)
            fprintf(out,
                    ", \"unit\": \"%s\", \"one_core\": %.3f, \"all_cores\": %.3f, \"cores\": %d",
                    result->unit, result->one_core, result->all_cores, result->cores);
        fputc('}', out);
    }
    fputc('}', out);
}

static void write_as_json(FILE *out, const struct diagnosis *d)
{
    fprintf(out, "{\"passed\": %s,\n \"findings\": {", failures_of(d) ? "false" : "true");
    FOR_EACH (const struct finding, finding, d->findings) {
        fprintf(out, "%s\n  \"%s\": ", finding == d->findings.items ? "" : ",", finding->name);
        write_member(out, "{", "value", finding->value);
        if (*finding->why)
            write_member(out, ", ", "why", finding->why);
        fputc('}', out);
    }
    fputc('}', out);
    write_results(out, "known_answers", &d->answers);
    write_results(out, "speeds", &d->speeds);
    fputs("}\n", out);
}

static rvg_status diagnose(struct diagnosis *d, const struct examination *examination)
{
    struct detection detection = {system_report_read()};

    detection.target = target_detect(&detection.why_generic);
    detection.why_no_ime = ime_why_unused();
    describe_system(&d->findings, examination->threads);
    describe_detection(&d->findings, &detection);
    RVG_TRY(check_known_answers(&d->arena, &detection.target, examination->threads, &d->answers));
    return measure_speeds(&d->arena, &detection.target, examination, &d->speeds);
}

rvg_status doctor_examine(const struct examination *examination, rvg_format format, FILE *out)
{
    struct diagnosis d = {0};
    rvg_status status = diagnose(&d, examination);
    size_t failures = failures_of(&d);

    if (status == RVG_OK)
        (format == RVG_FORMAT_JSON ? write_as_json : write_as_text)(out, &d);
    arena_free(&d.arena);
    RVG_TRY(status);
    RVG_TRY(finish_writing(out));
    return failures ? RVG_FAIL(RVG_SYSTEM_ERROR,
                               "%zu of the checks failed; a bug report needs the output of "
                               "`rvgraph doctor --format json`",
                               failures)
                    : RVG_OK;
}
