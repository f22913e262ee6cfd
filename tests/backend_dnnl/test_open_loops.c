/* At any extents, a loop over open axes gives the bits of its steps run one after another. */
#include <stdio.h>

#include "base/util.h"
#include "support/graph_text.h"
#include "support/open_graph.h"
#include "support/reference_graph.h"

#define WINDOW " strides=[1,1] pads_begin=[1,1] pads_end=[1,1] dilations=[1,1] data_format=NXC"
#define IMAGE                                                                     \
    "dim n 0 2; dim h 1 11; dim w 1 70; x : f32[n,h,w,3]; first : f32[3,3,3,20];" \
    "c = Convolution x first" WINDOW "; r = ReLU c;"

static const char *const graphs[] = {
    "dim n 0 3; dim rows 0 15; dim keys 0 70; q : f32[n,2,rows,5]; k : f32[n,2,5,keys];"
    "v : f32[n,2,keys,9]; mask : f32[n,1,1,keys]; s = MatMul q k; m = Add s mask;"
    "p = SoftMax m axis=3; y = MatMul p v; out y",

    "dim n 0 3; dim rows 0 15; x : f32[n,rows,6]; up : f32[6,40]; down : f32[40,6];"
    "h = MatMul x up; t = Tanh h; d = MatMul t down; s = Add d x; y = SoftMax s axis=2; out y s",

    /* The result of the loop may be empty while another that it writes is not. */
    "dim rows 0 15; dim width 0 2; x : f32[rows,6]; a : f32[6,7]; b : f32[7,width];"
    "h = MatMul x a; y = MatMul h b; out y h",

    IMAGE "second : f32[3,3,1,20]; y = Convolution r second groups=20" WINDOW "; out y",
    IMAGE "second : f32[3,3,20,4]; y = Convolution r second" WINDOW "; out y",
    IMAGE "y = MaxPool r kernel=[3,3]" WINDOW "; out y",
};

static rvg_program *compile(const char *text, const char *rules, int threads)
{
    rvg_context *context = context_with_threads(rules, threads);
    rvg_graph *graph = graph_from_text(text);
    rvg_program *program;

    ASSERT_OK(rvg_graph_compile(context, graph, NULL, NULL, &program));
    rvg_graph_destroy(graph);
    rvg_context_release(context);
    return program;
}

static void compare_at(rvg_program *const programs[2], const int64_t *extents)
{
    struct guarded_run runs[2];

    for (int i = 0; i < 2; i++) {
        ASSERT_OK(run_begin(&runs[i], programs[i], extents));
        ASSERT_OK(run_execute(&runs[i]));
    }
    for (size_t port = runs->input_count; port < runs->count; port++)
        for (int64_t i = 0, count = rvg_desc_elements(&runs->descs[port]); i < count; i++)
            ASSERT(*run_element(&runs[0], port, i) == *run_element(&runs[1], port, i),
                   "element %d of port %zu differs", (int)i, port);
    run_end(&runs[0]);
    run_end(&runs[1]);
}

TEST_SERIES(tiles_follow_the_extents, COUNT_OF(graphs))
{
    static const char format[] = "rules: {all: {fuse: '(feeders | MatMul | SoftMax | Convolution | "
                                 "MaxPool){2,32}', tile: %d}}";
    struct random random = {_i};
    char rules[sizeof format];

    snprintf(rules, sizeof rules, format, 2 + (int)((unsigned)_i % 3));
    rvg_program *programs[] = {compile(graphs[_i], rules, 3), compile(graphs[_i], "rules: {}", 1)};

    ck_assert(strchr(summarise_steps(programs[0]).text, '['));
    ck_assert(!strchr(summarise_steps(programs[1]).text, '['));
    for (int draw = 0; draw < 8; draw++) {
        int64_t extents[RVG_MAX_NAMED_DIMS];

        draw_extents(&random, rvg_program_query(programs[0])->dims, extents);
        compare_at(programs, extents);
    }
    rvg_program_destroy(programs[0]);
    rvg_program_destroy(programs[1]);
}
