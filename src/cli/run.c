#include <inttypes.h>
#include <math.h>

#include "commands.h"
#include "npy.h"
#include "output.h"
#include "session.h"

enum { SHOWN_VALUES = 8 };

static void print_statistics(const struct array *array, int64_t elements)
{
    int64_t nans = 0, largest_at = -1;
    double least = INFINITY, largest = -INFINITY, sum = 0;

    for (int64_t position = 0; position < elements; position++) {
        double value = array_get(array, position);

        if (isnan(value)) {
            nans++;
            continue;
        }
        if (value > largest || largest_at < 0) {
            largest = value;
            largest_at = position;
        }
        least = fmin(least, value);
        sum += value;
    }
    if (nans < elements)
        printf("  min %g  max %g (at %" PRId64 ")  mean %g", least, largest, largest_at,
               sum / (double)(elements - nans));
    if (nans)
        printf("  %" PRId64 " NaN", nans);
}

static void print_summary(const rvg_port *port, const struct array *array)
{
    int64_t elements = rvg_desc_elements(&array->desc);

    print_plain(stdout, port->name);
    printf(": %s", rvg_desc_format(&array->desc).text);
    print_statistics(array, elements);
    for (int64_t position = 0; position < elements && position < SHOWN_VALUES; position++)
        printf("%s %.*g", position ? "" : "\n ", array->format.kind == NUMBER_FLOAT ? 6 : 16,
               array_get(array, position));
    puts(elements > SHOWN_VALUES ? " ..." : "");
}

static rvg_status write_array(FILE *file, const void *array)
{
    return npy_write(file, array);
}

static rvg_status deliver_outputs(const struct session *session)
{
    const rvg_program_info *info = session->info;
    const struct array *outputs = session->ports + info->input_count;
    bool saved = false;
    size_t i;

    FOR_EACH_SETTING (file, session->options, OPTION_OUTPUT) {
        RVG_TRY(find_port(info->outputs, info->output_count, "output", file->name, &i));
        RVG_TRY(rvg_save_file(file->value, write_array, &outputs[i]));
        saved = true;
    }
    for (i = 0; i < info->output_count && !saved; i++)
        print_summary(&info->outputs[i], &outputs[i]);
    return RVG_OK;
}

static rvg_status execute_once(struct session *session, void *user)
{
    (void)user;
    return session_execute(session, NULL);
}

static rvg_status run_model(struct session *session)
{
    size_t index;

    session->runs_on_files = true;
    RVG_TRY(session_compile(session));
    FOR_EACH_SETTING (file, session->options, OPTION_OUTPUT) /* before any time is spent */
        RVG_TRY(find_port(session->info->outputs, session->info->output_count, "output", file->name,
                          &index));
    RVG_TRY(session_run(session, execute_once, NULL));
    return deliver_outputs(session);
}

const struct command run_command = {
    "run",
    "MODEL",
    SHARED_OPTIONS | OPTION(INPUT) | OPTION(OUTPUT),
    "Run a model on .npy files",
    "Each input needs an --input, whose file also settles its shape. Without --output, each\n"
    "output is summarised. bf16 and f8 travel as float32; s4 and u4 as int8 and uint8.\n\n"
    "  rvgraph run resnet18.onnx --input image=cat.npy --output logits=logits.npy",
    run_model,
};
