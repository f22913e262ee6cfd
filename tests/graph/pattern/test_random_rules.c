/* Whatever `fuse` rules nominate in whatever graph, the results are those of the f64 reference,
 * which works op by op. Whatever the tile and the number of threads, they have the same bits. */
#include <stdio.h>

#include "base/util.h"
#include "support/graph_text.h"
#include "support/random_graph.h"

enum { BATCHES = 3, RULE_SETS = 4, GRAPHS_EACH = 4, RULES = 6 };

#define ONE_OF(random, words) (words)[random_between(random, 0, COUNT_OF(words) - 1)]

static const char *const ops[] = {
    "unary",
    "binary",
    "binary",
    "view",
    "elementwise",
    "(elementwise | view)",
    "(MatMul | SoftMax | binary)",
    "(Convolution | MaxPool | unary)",
    "(elementwise | view | Concat | reduction | normalization | MatMul | SoftMax)",
};

static void write_stage(FILE *out, struct random *random, int depth)
{
    static const char *const repeats[] = {"", "", "?", "{0,3}", "{1,8}"};
    static const char *const fed[] = {"binary(., v)", "binary(_, .)",
                                      "binary(., elementwise | view)", "(. * (unary(.) | _))",
                                      "(. + _ + _)"};
    int64_t form = random_between(random, 0, depth ? 3 : 5);

    if (form < 4) {
        fputs(form ? ONE_OF(random, ops) : ONE_OF(random, fed), out);
    } else {
        fputc('(', out);
        write_stage(out, random, depth + 1);
        fputs(form == 4 ? " | " : " -> ", out);
        write_stage(out, random, depth + 1);
        fputc(')', out);
    }
    fputs(form < 4 ? ONE_OF(random, repeats) : "{1,2}", out);
}

#define ANY_OP                                                                                     \
    "(elementwise | view | Concat | reduction | normalization | MatMul | SoftMax | Convolution | " \
    "MaxPool)"

/* The same seed gives the same rules. Their priorities are 0 to 2, but for one rule that takes
 * any chain. A null `tile` leaves that to the cost rule. */
static rvg_context *random_rules(struct random random, int chains_priority, const char *tile,
                                 int threads)
{
    static char text[1 << 14];
    FILE *out = fmemopen(text, sizeof text, "w");

    fputs("rules:\n", out);
    for (int rule = 0; rule < RULES; rule++) {
        fprintf(out, "  r%d:\n    priority: %d\n    fuse: %s%s", rule,
                (int)random_between(&random, 0, 2), ONE_OF(&random, ops),
                random_one_in(&random, 3) ? "{1,4}" : "");
        for (int64_t stages = random_between(&random, 1, 3); stages > 0; stages--) {
            fputs(" -> ", out);
            write_stage(out, &random, 0);
        }
        fputc('\n', out);
        if (random_one_in(&random, 3))
            fprintf(out, "    absorb: %s\n", ONE_OF(&random, ops));
        if (tile)
            fprintf(out, "    tile: %s\n", tile);
    }
    fprintf(out,
            "  chains:\n    priority: %d\n    fuse: " ANY_OP "{2,24}\n    absorb: " ANY_OP "\n",
            chains_priority);
    if (tile)
        fprintf(out, "    tile: %s\n", tile);
    fclose(out);
    return context_with_threads(text, threads);
}

/* So that the test cannot pass by fusing nothing. */
struct tally {
    int fused, exporting, cycles;
    int loops, long_loops, deep_loops; /* of three steps or more; with two tiled axes or more */
};

static void check_partitions(const rvg_partitions *partitions, struct tally *tally)
{
    for (size_t i = 0; i < rvg_partitions_count(partitions); i++) {
        const rvg_partition_info *info = rvg_partitions_get(partitions, i);

        tally->fused += strcmp(info->pattern, "single") != 0;
        tally->exporting += info->outputs.count > 1;
    }
    for (size_t i = 0; i < rvg_partitions_edge_count(partitions); i++) {
        const rvg_edge_info *edge = rvg_partitions_edge(partitions, i);

        ASSERT(edge->from < edge->to, "partition %zu reads the later %zu", edge->to, edge->from);
        tally->cycles += strstr(edge->check, "cycle") != NULL;
    }
}

static void check_program(struct reference_graph *g, rvg_context *context, struct tally *tally)
{
    rvg_partitions *partitions;
    rvg_program *program;

    ASSERT_OK(rvg_graph_partition(context, g->graph, &partitions));
    check_partitions(partitions, tally);
    ASSERT_OK(rvg_partitions_compile(partitions, NULL, NULL, &program));
    reference_check(g, program);
    const rvg_program_info *info = rvg_program_query(program);

    for (const rvg_step_info *step = info->steps; step < info->steps + info->step_count; step++) {
        tally->loops += step->loop != NULL;
        tally->long_loops += step->loop && step->loop->step_count > 2;
        tally->deep_loops += step->loop && step->loop->axis_count > 1;
    }
    rvg_program_destroy(program);
    rvg_partitions_destroy(partitions);
}

static struct tally check_tiles(uint64_t seed, int graphs,
                                struct reference_graph *(*make)(uint64_t))
{
    static const struct {
        const char *tile;
        int threads;
    } variants[] = {{NULL, 1}, {"1", 1}, {"[3, 1]", 3}, {"[5, 17]", 2}};
    rvg_context *contexts[COUNT_OF(variants)];
    struct random random = {seed};
    struct tally tally = {0};

    for (int set = 0; set < RULE_SETS; set++) {
        struct random rules = {random_bits(&random)};

        for (size_t v = 0; v < COUNT_OF(variants); v++)
            contexts[v] =
                random_rules(rules, set % 2 ? 3 : -1, variants[v].tile, variants[v].threads);
        for (int i = 0; i < graphs; i++) {
            struct reference_graph *g = make(random_bits(&random));
            uint64_t bits = 0;

            for (size_t v = 0; v < COUNT_OF(variants); bits = g->bits, v++) {
                check_program(g, contexts[v], &tally);
                ASSERT(v == 0 || g->bits == bits, "rule set %d, graph %d: tile %s changes bits",
                       set, i, variants[v].tile);
            }
            reference_end(g);
        }
        for (size_t v = 0; v < COUNT_OF(variants); v++)
            rvg_context_release(contexts[v]);
    }
    return tally;
}

TEST_LOOP(fused_results_equal_unfused_ones, BATCHES)
{
    struct tally tally = check_tiles(_i, GRAPHS_EACH, random_graph);

    ASSERT(tally.fused >= 2 * RULE_SETS * GRAPHS_EACH && tally.exporting, "%d fused, %d exporting",
           tally.fused, tally.exporting);
    ASSERT(tally.loops >= RULE_SETS * GRAPHS_EACH && tally.long_loops && tally.deep_loops,
           "%d loops, %d long, %d deep", tally.loops, tally.long_loops, tally.deep_loops);
}

TEST_LOOP(windows_slide_through_any_tile, BATCHES)
{
    struct tally tally = check_tiles(_i, GRAPHS_EACH / 2, random_network);

    ASSERT(tally.loops >= RULE_SETS * GRAPHS_EACH / 2 && tally.long_loops && tally.deep_loops,
           "%d loops, %d long, %d deep", tally.loops, tally.long_loops, tally.deep_loops);
}

/* Dense in shared values, swapped operands, two-way broadcasts and would-be cycles. */
static struct reference_graph *tangle(uint64_t seed)
{
    static const char *const kinds[] = {"Add", "Subtract", "Multiply", "Maximum"};
    struct reference_graph *g = reference_begin(seed);
    struct node nodes[MAX_NODES];

    nodes[0] = node_input(g, RVG_DESC(RVG_F32, 3, 1));
    nodes[1] = node_input(g, RVG_DESC(RVG_F32, 1, 5));
    for (int i = 2; i < MAX_NODES; i++) {
        struct node a = nodes[random_between(&g->random, max_of(i - 6, 0), i - 1)];
        struct node b = nodes[random_between(&g->random, 0, i - 1)];
        int64_t form = random_between(&g->random, 0, 3);

        nodes[i] = form == 0   ? node_softmax(g, a, i % 2)
                   : form == 1 ? node_unary(g, "Tanh", a)
                               : node_binary(g, ONE_OF(&g->random, kinds), form == 2 ? a : b,
                                             form == 2 ? b : a);
        if (i >= MAX_NODES - 4 || random_one_in(&g->random, 5))
            node_output(g, nodes[i]);
    }
    return g;
}

TEST(tangled_graphs_stay_acyclic_and_right)
{
    struct random random = {1};
    struct tally tally = {0};

    for (int i = 0; i < 24; i++) {
        rvg_context *context = random_rules((struct random){random_bits(&random)}, -1, "1", 1);
        struct reference_graph *g = tangle(i);
        rvg_partitions *partitions;

        ASSERT_OK(rvg_graph_partition(context, g->graph, &partitions));
        check_partitions(partitions, &tally);
        rvg_program_destroy(reference_compile(g, context));
        rvg_partitions_destroy(partitions);
        reference_end(g);
        rvg_context_release(context);
    }
    ASSERT(tally.cycles >= 10 && tally.exporting >= 10, "%d cycles, %d exporting", tally.cycles,
           tally.exporting);
}
