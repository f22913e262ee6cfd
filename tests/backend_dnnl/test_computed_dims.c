/* Dimensions that a step computes, through the public API. */
#include <stdio.h>

#include "support/graph_text.h"
#include "support/guarded.h"
#include "support/random.h"

static rvg_program *compile_text(rvg_context *context, const char *text)
{
    rvg_graph *graph = graph_from_text(text);
    rvg_program *program;

    ASSERT_OK(rvg_graph_compile(context, graph, NULL, NULL, &program));
    rvg_graph_destroy(graph);
    return program;
}

/* The mask and the positions each end at a guard page. */
TEST(nonzero_lists_the_positions_of_any_mask)
{
    enum { MOST = 700, MASKS = 60 };
    rvg_context *context = context_with_rules(NULL);
    rvg_program *program =
        compile_text(context, "dim n 0 700; m : boolean[n]; i c = NonZero m; out i c");
    int32_t *positions = guarded_allocate(MOST * sizeof *positions, GUARD_AFTER);
    struct random random = {0};

    for (int draw = 0; draw < MASKS; draw++) {
        int64_t length = draw < 2 ? draw * MOST : random_between(&random, 1, MOST), count, seen = 0;
        uint8_t *mask = guarded_allocate(length, GUARD_AFTER);

        for (int64_t i = 0; i < length; i++)
            mask[i] = draw == 1 || random_one_in(&random, 1 << draw % 9);
        ASSERT_OK(rvg_program_execute_at(program, &length, (const void *[]){mask},
                                         (void *[]){positions, &count}, NULL, NULL));
        for (int64_t i = 0; i < length; i++)
            ASSERT(!mask[i] || positions[seen++] == i, "position %d of mask %d", (int)i, draw);
        ck_assert_int_eq(count, seen);
        guarded_free(mask, length);
    }
    guarded_free(positions, MOST * sizeof *positions);
    rvg_program_destroy(program);
    rvg_context_release(context);
}

#define COLUMNS \
    "x : f32[2,3]; c : s32[]; r = ReLU x; dim n 0 3 c; s = Slice x starts=[0,0] sizes=[2,n];"

/* `r` comes before the step that tells where it belongs. */
TEST(an_execution_tells_the_shape_or_the_bound_that_it_passed)
{
    const float x[] = {1, -2, 3, 4, 5, -6}, wanted[] = {1, 1, 0, 3, 4, 4, 5, 0};
    rvg_context *context = context_with_rules(NULL);
    rvg_program *program = compile_text(context, COLUMNS "y = Concat s r axis=1; out y");
    rvg_tensor_desc desc;
    rvg_outcome outcome = {&desc};
    int32_t count = 1;
    const void *inputs[] = {x, &count};
    float y[12];
    void *outputs[] = {y};

    ASSERT_OK(rvg_program_port_descs(program, NULL, NULL, &desc));
    ck_assert_str_eq(rvg_desc_format(&desc).text, "f32[2,6]");
    ASSERT_OK(rvg_program_execute_for_shapes(program, NULL, inputs, outputs, NULL, NULL, &outcome));
    ck_assert_str_eq(rvg_desc_format(&desc).text, "f32[2,4]");
    for (size_t i = 0; i < sizeof wanted / sizeof *wanted; i++)
        ck_assert_float_eq(y[i], wanted[i]);
    count = 4;
    ASSERT_FAILS(
        rvg_program_execute_for_shapes(program, NULL, inputs, outputs, NULL, NULL, &outcome),
        RVG_INVALID, "dimension 'n' is 4, outside its bounds of 0 to 3");
    ck_assert(strcmp(outcome.passed->name, "n") == 0 && outcome.needed == 4);
    count = -1;
    ASSERT_FAILS(
        rvg_program_execute_for_shapes(program, NULL, inputs, outputs, NULL, NULL, &outcome),
        RVG_INVALID, "dimension 'n' is -1");
    ck_assert_ptr_null(outcome.passed);
    rvg_program_destroy(program);
    rvg_context_release(context);
}

TEST(a_sum_may_have_more_terms_than_a_formula)
{
    enum { PARTS = 20 };
    const float x[] = {1, 2};
    const int32_t count = 1;
    char text[2048] = "";
    FILE *out = fmemopen(text, sizeof text - 1, "w");
    float y[2 * PARTS];
    rvg_tensor_desc desc;

    fputs("x : f32[2]; c : s32[];", out);
    for (int i = 0; i < PARTS; i++)
        fprintf(out, "dim n%d 0 2 c; p%d = Slice x starts=[0] sizes=[n%d];", i, i, i);
    fputs("y = Concat", out);
    for (int i = 0; i < PARTS; i++)
        fprintf(out, " p%d", i);
    fputs(" axis=0; out y", out);
    fclose(out);
    rvg_context *context = context_with_rules(NULL);
    rvg_program *program = compile_text(context, text);

    ASSERT_OK(rvg_program_execute_for_shapes(program, NULL, (const void *[]){x, &count},
                                             (void *[]){y}, NULL, NULL, &(rvg_outcome){&desc}));
    ck_assert_int_eq(desc.dims[0], PARTS);
    for (int i = 0; i < PARTS; i++)
        ck_assert_float_eq(y[i], 1);
    rvg_program_destroy(program);
    rvg_context_release(context);
}

TEST(a_partition_that_needs_a_computed_dimension_is_not_compiled_alone)
{
    rvg_context *context = context_with_rules(NULL);
    rvg_partitions *partitions = partition_text(context, COLUMNS "out s");
    rvg_program *program;

    ASSERT_FAILS(rvg_partition_compile(partitions, rvg_partitions_count(partitions) - 1, NULL, NULL,
                                       &program),
                 RVG_UNSUPPORTED, "no earlier op of this program computes 'n'");
    rvg_partitions_destroy(partitions);
    rvg_context_release(context);
}

TEST(a_refused_dimension_leaves_no_trace)
{
    rvg_graph *graph = graph_from_text("x : f32[]; c : s64[]");

    ASSERT_FAILS(graph_add_text(graph, "dim n 0 3 x"), RVG_UNSUPPORTED, "must be one s32 or s64");
    ASSERT_FAILS(graph_add_text(graph, "dim n 3 3 c"), RVG_INVALID, "bounds are equal");
    ck_assert_ptr_null(rvg_dims_get_computed(rvg_graph_dims(graph), 0));
    rvg_graph_destroy(graph);
}
