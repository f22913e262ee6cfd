/* Reading a graph back through the public API. */
#include <stdio.h>

#include "support/graph_text.h"

static void write_tensor(FILE *out, const rvg_graph *graph, rvg_id tensor)
{
    const char *name = rvg_graph_tensor_name(graph, tensor);

    fprintf(out, " %s", rvg_graph_tensor_data(graph, tensor) ? "constant" : name);
}

/* Each op as "Kind inputs > outputs;". */
static void assert_ops(const rvg_graph *graph, const char *expected)
{
    char text[512] = "";
    FILE *out = fmemopen(text, sizeof text, "w");

    for (rvg_id op = rvg_graph_first_op(graph); op != RVG_NO_ID;
         op = rvg_graph_next_op(graph, op)) {
        fputs(rvg_graph_op_kind(graph, op), out);
        for (size_t i = 0; i < rvg_graph_op_input_count(graph, op); i++)
            write_tensor(out, graph, rvg_graph_op_input(graph, op, i));
        fputs(" >", out);
        for (size_t i = 0; i < rvg_graph_op_output_count(graph, op); i++) {
            write_tensor(out, graph, rvg_graph_op_output(graph, op, i));
            ck_assert_uint_eq(rvg_graph_tensor_producer(graph, rvg_graph_op_output(graph, op, i)),
                              op);
        }
        fputs("; ", out);
    }
    fclose(out);
    ck_assert_str_eq(text, expected);
}

TEST(ports_come_in_their_order)
{
    rvg_graph *graph =
        graph_from_text("a : f32[2]; k = 2.0; b : f32[2]; s = Subtract b a; m = Multiply s k");

    ck_assert_uint_eq(rvg_graph_tensor_count(graph), 5);
    ck_assert_uint_eq(rvg_graph_input_count(graph), 2);
    ck_assert_uint_eq(rvg_graph_input(graph, 1), tensor_named(graph, "b"));
    ck_assert_uint_eq(rvg_graph_output_count(graph), 1); /* what nothing reads */
    ck_assert_uint_eq(rvg_graph_output(graph, 0), tensor_named(graph, "m"));
    ck_assert_str_eq(rvg_graph_output_name(graph, 0), "m");
    ASSERT_OK(rvg_graph_add_output(graph, "first", tensor_named(graph, "s")));
    ASSERT_OK(rvg_graph_add_output(graph, "second", tensor_named(graph, "s")));
    ASSERT_OK(rvg_graph_add_named_states(graph, "second", "b"));
    ck_assert_uint_eq(rvg_graph_output_count(graph), 2);
    ck_assert_uint_eq(rvg_graph_output(graph, 1), tensor_named(graph, "s"));
    ck_assert_str_eq(rvg_graph_output_name(graph, 1), "second");
    ck_assert_uint_eq(rvg_graph_output_state(graph, 0), RVG_NO_ID);
    ck_assert_uint_eq(rvg_graph_output_state(graph, 1), tensor_named(graph, "b"));
    assert_ops(graph, "Subtract b a > s; Multiply s constant > m; End s >; End s >; ");
    rvg_graph_destroy(graph);
}

TEST(attributes_have_their_defaults)
{
    rvg_graph *graph = graph_from_text(
        "x : f32[2,3]; y mean variance = LayerNorm x epsilon=0.5; s = ReduceSum y axes=[1,0]");
    const rvg_attr *axes = rvg_graph_op_attr(graph, 1, "axes");

    ck_assert_float_eq(rvg_graph_op_attr(graph, 0, "epsilon")->value.real, 0.5f);
    ck_assert_int_eq(rvg_graph_op_attr(graph, 0, "begin_norm_axis")->value.integer, -1);
    ck_assert(axes->type == RVG_ATTR_INTS && axes->count == 2 && axes->value.integers[0] == 1);
    ck_assert_ptr_null(rvg_graph_op_attr(graph, 1, "epsilon"));
    ck_assert_uint_eq(rvg_graph_op_attr_count(graph, 1), 2);
    ck_assert_str_eq(rvg_graph_op_attrs(graph, 1)[1].name, "keep_dims");
    rvg_op_desc again = {"ReduceSum", RVG_INPUTS(0), .attrs = rvg_graph_op_attrs(graph, 1),
                         .attr_count = 2};
    rvg_id sum;

    ASSERT_OK(rvg_graph_add_op(graph, &again, &sum));
    ck_assert_int_eq(rvg_graph_tensor_desc(graph, sum)->rank, 0);
    ck_assert_str_eq(rvg_graph_output_name(graph, 1), "variance");
    rvg_graph_destroy(graph);
}

TEST(a_rewritten_graph_is_read_in_its_order)
{
    rvg_context *context = context_with_rules(NULL);
    rvg_partitions *partitions = partition_text(
        context, "x : f32[4]; s = Sigmoid x; m = Multiply x s; dead = Abs x; e = Exp m; out e");
    const rvg_graph *graph = rvg_partitions_graph(partitions);

    assert_ops(graph, "SiLU x > m; Exp m > e; End e >; ");
    ck_assert_uint_eq(rvg_graph_next_op(graph, 0), RVG_NO_ID);
    rvg_partitions_destroy(partitions);
    rvg_context_release(context);
}

TEST(what_is_out_of_range_is_nothing)
{
    rvg_graph *graphs[] = {graph_from_text("x : f32[2]; y = Abs x"),
                           graph_from_text("x : f32[2]; out x"), NULL};

    for (size_t i = 0; i < 3; i++) {
        rvg_graph *graph = graphs[i];

        ck_assert_uint_eq(rvg_graph_input(graph, 1), RVG_NO_ID);
        ck_assert_uint_eq(rvg_graph_output(graph, 1), RVG_NO_ID);
        ck_assert_uint_eq(rvg_graph_output_state(graph, 1), RVG_NO_ID);
        ck_assert_uint_eq(rvg_graph_tensor_producer(graph, 0), RVG_NO_ID);
        ck_assert_uint_eq(rvg_graph_op_input(graph, 0, 1), RVG_NO_ID);
        ck_assert_uint_eq(rvg_graph_op_output(graph, 0, 1), RVG_NO_ID);
        ck_assert_uint_eq(rvg_graph_next_op(graph, RVG_NO_ID), RVG_NO_ID);
        ck_assert_uint_eq(rvg_graph_op_input_count(graph, 1) + rvg_graph_op_output_count(graph, 1) +
                              rvg_graph_op_attr_count(graph, 1),
                          0);
        ck_assert(!rvg_graph_output_name(graph, 1) && !rvg_graph_op_attrs(graph, 1) &&
                  !rvg_graph_op_attr(graph, 0, NULL));
        rvg_graph_destroy(graph);
    }
}
