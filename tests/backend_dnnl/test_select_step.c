/* The order in which a step's candidates are offered to its primitive. */
#include <stdio.h>

#include "support/graph_text.h"

static void count_refusal(void *count, const char *line)
{
    *(int *)count += strstr(line, "convolution: direct declines") != NULL;
}

/* The convolution refuses weights that are neither constant nor channels-last. It takes the source
 * and the result in any layout, so copying those cures nothing. */
static const struct {
    const char *shapes;
    int refusals;
} cases[] = {
    /* The weights are the cheapest to copy. */
    {"x : f32[1,8,32,32]; w : f32[8,8,3,3]", 1},
    /* The result is cheaper than they are, and the source dearer. */
    {"x : f32[1,64,8,8]; w : f32[2,64,3,3]", 2},
    /* The result, the source and the two together are cheaper. */
    {"x : f32[1,32,4,4]; w : f32[32,32,3,3]", 4},
};

TEST_LOOP(cheaper_copies_are_offered_first, sizeof cases / sizeof *cases)
{
    char text[256];
    int refusals = 0;
    rvg_context *context;
    rvg_program *program;

    snprintf(text, sizeof text, "%s; y = Convolution x w data_format=NCX weights_format=OIX; out y",
             cases[_i].shapes);
    rvg_graph *graph = graph_from_text(text);

    ASSERT_OK(rvg_context_create(
        &(rvg_context_options){.verbosity = 1, .log = count_refusal, .log_user = &refusals},
        &context));
    ASSERT_OK(rvg_graph_compile(context, graph, NULL, NULL, &program));
    const rvg_program_info *info = rvg_program_query(program);

    ck_assert_int_eq(refusals, cases[_i].refusals);
    ck_assert_uint_eq(info->step_count, 2);
    ck_assert_str_eq(info->steps[0].primitive, "reorder");
    ck_assert_str_eq(info->steps[1].primitive, "convolution");
    rvg_program_destroy(program);
    rvg_context_release(context);
    rvg_graph_destroy(graph);
}
