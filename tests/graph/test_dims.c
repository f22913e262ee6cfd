/* Formulas of open dimensions, and their inference. */
#include <math.h>

#include "base/dims.h"
#include "base/util.h"
#include "support/graph_text.h"
#include "support/random.h"

enum { NAMED = 3, SAMPLES = 24, FORMULAS = 14 };

/* A dim, and what plain arithmetic makes of it at each sample of the named ones. */
struct sampled {
    int64_t dim, values[SAMPLES];
};

static int64_t calculate(rvg_dim_op op, int64_t a, int64_t b)
{
    const int64_t results[] = {[RVG_DIM_ADD] = a + b,
                               [RVG_DIM_SUBTRACT] = a - b,
                               [RVG_DIM_MULTIPLY] = a * b,
                               [RVG_DIM_DIVIDE] = b ? (int64_t)floor((double)a / (double)b) : 0,
                               [RVG_DIM_MIN] = a < b ? a : b,
                               [RVG_DIM_MAX] = a > b ? a : b};

    return results[op];
}

static struct sampled number(int64_t value)
{
    struct sampled sampled = {value};

    for (int i = 0; i < SAMPLES; i++)
        sampled.values[i] = value;
    return sampled;
}

static void check_samples(const rvg_dims *dims, const struct sampled *all)
{
    int64_t named[NAMED], extents[MAX_FORMULAS + 1];

    for (int sample = 0; sample < SAMPLES; sample++) {
        for (int i = 0; i < NAMED; i++)
            named[i] = all[i].values[sample];
        ASSERT_OK(dims_evaluate(dims, named, extents));
        for (const struct sampled *s = all; s < all + FORMULAS; s++) {
            rvg_dim_info info = rvg_dims_query(dims, s->dim);
            int64_t wanted = s->values[sample];

            ASSERT(dim_value(s->dim, extents) == wanted && info.low <= wanted &&
                       wanted <= info.high,
                   "%s is not %d", rvg_dims_format(dims, s->dim).text, (int)wanted);
        }
    }
}

TEST_SERIES(simplified_formulas_keep_their_values_and_bounds, 200)
{
    struct random random = {_i};
    rvg_graph *graph = graph_from_text("dim a 1 9; dim b 1 30; dim c 2 5");
    rvg_dims *dims = rvg_graph_dims(graph);
    struct sampled all[FORMULAS];

    for (int i = 0; i < NAMED; i++) {
        const rvg_dim_info *named = rvg_dims_get(dims, i);

        all[i].dim = named->dim;
        for (int sample = 0; sample < SAMPLES; sample++)
            all[i].values[sample] = random_between(&random, named->low, named->high);
    }
    for (int count = NAMED; count < FORMULAS;) {
        rvg_dim_op op = random_between(&random, RVG_DIM_ADD, RVG_DIM_MAX);
        struct sampled a = all[random_between(&random, 0, count - 1)];
        struct sampled b = random_one_in(&random, 2) ? number(random_between(&random, -3, 8))
                                                     : all[random_between(&random, 0, count - 1)];

        if ((op == RVG_DIM_DIVIDE && rvg_dims_query(dims, b.dim).low < 1) ||
            rvg_dims_derive(dims, op, a.dim, b.dim, &all[count].dim) != RVG_OK)
            continue;
        for (int sample = 0; sample < SAMPLES; sample++)
            all[count].values[sample] = calculate(op, a.values[sample], b.values[sample]);
        count++;
    }
    check_samples(dims, all);
    rvg_graph_destroy(graph);
}

#define DIMS "dim b 1 4; dim n 0 64; dim p 0 32; "

static const struct {
    const char *text, *result;
} inferred[] = {
    {"x : f32[b,n,8]; w : f32[8,p]; y = MatMul x w", "f32[b,n,p]"},
    {"x : f32[b,p,8]; z : f32[b,n,8]; y = Concat x z z axis=1", "f32[b,2 * n + p,8]"},
    {"x : f32[b,n,12]; y = StaticReshape x shape=[b,-1,3,4]", "f32[b,n,3,4]"},
    {"x : f32[b,6,n,4]; y = StaticReshape x shape=[-1,n,4]", "f32[6 * b,n,4]"},
    {"x : f32[n+n+2,3]; y = StaticReshape x shape=[-1,6]", "f32[n + 1,6]"},
    {"x : f32[b,n,4]; y = StaticReshape x shape=[0,0,2,-1] special_zero=1", "f32[b,n,2,2]"},
    {"x : f32[96,4]; y = Slice x starts=[p,0] sizes=[n,4]", "f32[n,4]"},
    {"x : f32[b,n]; y = Pad x pads_begin=[0,1] pads_end=[0,2]", "f32[b,n + 3]"},
    {"x : f32[1,n,4]; y = MaxPool x kernel=[3] pads_begin=[1] pads_end=[1]", "f32[1,n,4]"},
    {"x : f32[1,n,4]; y = MaxPool x kernel=[3] strides=[2] pads_begin=[1] pads_end=[1]",
     "f32[1,(n + 1) / 2,4]"},
    {"x : f32[9,4]; i : s32[b,n]; y = Gather x i", "f32[b,n,4]"},
};

TEST_SERIES(inference_carries_formulas, COUNT_OF(inferred))
{
    rvg_graph *graph = graph_from_text(DIMS);

    ASSERT_OK(graph_add_text(graph, inferred[_i].text));
    const rvg_tensor_desc *y = rvg_graph_tensor_desc(graph, tensor_named(graph, "y"));

    ck_assert_str_eq(rvg_dims_format_desc(rvg_graph_dims(graph), y).text, inferred[_i].result);
    rvg_graph_destroy(graph);
}

static const struct {
    const char *text, *words;
} refused[] = {
    {"x : f32[b,n,8]; y = StaticReshape x shape=[-1,8]", "StaticReshape 'y': f32[b,n,8] cannot"},
    {"x : f32[2,n]; y = StaticReshape x shape=[n+n]", "f32[2,n] cannot be reshaped to f32[2 * n]"},
    {"x : f32[n,3]; y = StaticReshape x shape=[-1,2]", "cannot be reshaped"},
    {"x : f32[n]; z : f32[p+32]; y = Add x z", "it reads f32[n], f32[p + 32]"},
    {"x : f32[n]; z : f32[64]; y = Add x z", "do not broadcast"},
    {"x : f32[63]; y = Slice x starts=[0] sizes=[n]", "up to 64 elements from 0"},
    {"x : f32[1,n,4]; y = MaxPool x kernel=[3] strides=[2] auto_pad=SAME_UPPER", "its own padding"},
    {"x : f32[1,8,p]; w : f32[1,p,4]; y = Convolution x w", "the weights cannot be open"},
    {"x z : f32[n,4]; y = SoftMaxBackward x z", "needs fixed shapes"},
};

TEST_SERIES(what_cannot_be_open_is_refused_by_name, COUNT_OF(refused))
{
    rvg_graph *graph = graph_from_text(DIMS);

    ASSERT_FAILS(graph_add_text(graph, refused[_i].text), RVG_UNSUPPORTED, refused[_i].words);
    rvg_graph_destroy(graph);
}

TEST(names_and_bounds_are_checked)
{
    rvg_graph *graph = graph_from_text(DIMS), *other = graph_from_text("");
    rvg_dims *dims = rvg_graph_dims(graph);
    int64_t dim, n = rvg_dims_get(dims, 1)->dim;
    rvg_id id;

    ASSERT_OK(rvg_dims_add(dims, "n", 0, 64, &dim));
    ck_assert(dim == n && rvg_dim_is_open(dim));
    ASSERT_OK(rvg_dims_add(dims, "fixed", 7, 7, &dim));
    ck_assert(dim == 7 && rvg_dims_count(dims) == 3);
    ASSERT_FAILS(rvg_dims_add(dims, "n", 0, 65, &dim), RVG_INVALID, "'n' already has other bounds");
    ASSERT_FAILS(rvg_dims_add(dims, "m", 3, 2, &dim), RVG_INVALID, "'m' cannot go from 3 to 2");
    ASSERT_FAILS(rvg_dims_derive(dims, RVG_DIM_DIVIDE, 8, n, &dim), RVG_UNSUPPORTED, "less than 1");
    ASSERT_FAILS(rvg_dims_derive(dims, RVG_DIM_ADD, INT64_MAX, n, &dim), RVG_UNSUPPORTED, "2^44");
    ASSERT_FAILS(rvg_graph_add_input(other, "x", &RVG_DESC(RVG_F32, n), &id), RVG_INVALID,
                 "none of these open dimensions");
    rvg_graph_destroy(other);
    rvg_graph_destroy(graph);
}

TEST(rules_rewrite_ops_of_open_shapes)
{
    rvg_context *context = context_with_rules(NULL);
    rvg_partitions *partitions =
        partition_text(context, DIMS "p0 : f32[b,4,n,p]; v : f32[b,2,1,p,8];"
                                     "r = Broadcast v shape=[b,2,2,p,8];"
                                     "m = StaticReshape r shape=[b,4,p,8]; y = MatMul p0 m; out y");
    rvg_program *program;

    ASSERT_OK(rvg_partitions_compile(partitions, NULL, NULL, &program));
    ck_assert_uint_eq(rvg_program_query(program)->live_bytes, 0); /* the heads are not repeated */
    rvg_program_destroy(program);
    rvg_partitions_destroy(partitions);
    rvg_context_release(context);
}
