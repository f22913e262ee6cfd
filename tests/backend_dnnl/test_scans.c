/* Scans that a caller builds. */
#include "base/util.h"
#include "support/graph_text.h"

#define INPUTS "x : f32[3,2]; h : f32[2];"
#define BEGIN INPUTS "token now row = ScanBegin h x turns=3 states=1;"

static rvg_status compile_text(const char *text, rvg_program **program)
{
    rvg_context *context = context_with_rules(NULL);
    rvg_graph *graph;

    ASSERT_OK(rvg_graph_create(NULL, &graph));
    rvg_status status = graph_add_text(graph, text);

    if (status == RVG_OK)
        status = rvg_graph_compile(context, graph, NULL, NULL, program);
    rvg_graph_destroy(graph);
    rvg_context_release(context);
    return status;
}

static void assert_floats(const float *got, const float *wanted, size_t count)
{
    for (size_t i = 0; i < count; i++)
        ck_assert_float_eq(got[i], wanted[i]);
}

TEST(what_is_the_same_in_all_turns_may_be_read_later)
{
    const float x[] = {1, 2, 3, 4, 5, 6}, h[] = {10, 20};
    float last[2] = {0}, all[6] = {0}, negated[2] = {0};
    rvg_program *program;

    ASSERT_OK(compile_text(
        INPUTS "token now row = ScanBegin h x turns=3 states=1 reverse=1; minus = Negate h;"
               "next = Add now row; last all negatives = ScanEnd token next next minus;"
               "out last all minus",
        &program));
    ASSERT_OK(
        rvg_program_execute(program, (const void *[]){x, h}, (void *[]){last, all, negated}, NULL));
    assert_floats(last, ((float[]){19, 32}), COUNT_OF(last));
    assert_floats(all, ((float[]){19, 32, 18, 30, 15, 26}), COUNT_OF(all));
    assert_floats(negated, ((float[]){-10, -20}), COUNT_OF(negated));
    rvg_program_destroy(program);
}

TEST(without_a_turn_the_states_stay)
{
    const float h[] = {10, 20};
    float last[2] = {0};
    rvg_program *program;

    ASSERT_OK(
        compile_text("h : f32[2]; token now = ScanBegin h turns=0 states=1; next = Negate now;"
                     "last = ScanEnd token next; out last",
                     &program));
    ASSERT_OK(rvg_program_execute(program, (const void *[]){h}, (void *[]){last}, NULL));
    assert_floats(last, h, COUNT_OF(last));
    rvg_program_destroy(program);
}

TEST(ends_that_do_not_match_are_refused)
{
    static const struct {
        const char *text;
        rvg_status status;
        const char *words;
    } cases[] = {
        {INPUTS "token row = ScanBegin x turns=2", RVG_INVALID, "one row for each turn"},
        {INPUTS "token now = ScanBegin h turns=2 states=2", RVG_INVALID, "an input for each state"},
        {INPUTS "token now = ScanBegin h turns=2 states=1 conditional=1", RVG_INVALID,
         "one boolean"},
        {BEGIN "last = ScanEnd now now", RVG_INVALID, "first output of a ScanBegin"},
        {BEGIN "last = ScanEnd token x", RVG_INVALID, "differ in shape"},
        {BEGIN "out row", RVG_INVALID, "needs one ScanEnd"},
        {BEGIN "a = ScanEnd token now; b = ScanEnd token row; out a b", RVG_INVALID,
         "needs one ScanEnd"},
        {BEGIN "next = Add now row; last = ScanEnd token next; out last next", RVG_INVALID,
         "is read after"},
        {BEGIN "inner a = ScanBegin now turns=2 states=1; b = ScanEnd inner a; last = ScanEnd "
               "token b; out last",
         RVG_UNSUPPORTED, "cannot be in a scan"},
    };
    rvg_program *program;

    for (size_t i = 0; i < COUNT_OF(cases); i++)
        ASSERT_FAILS(compile_text(cases[i].text, &program), cases[i].status, cases[i].words);
}
