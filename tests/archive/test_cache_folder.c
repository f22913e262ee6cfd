#include <glob.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/archive_test.h"

static struct reference_graph *layer(uint64_t seed, int64_t batch)
{
    struct reference_graph *g = reference_begin(seed);
    struct node weights = node_constant(g, RVG_DESC(RVG_F32, 6, 5));

    node_output(g, node_matmul(g, node_input(g, RVG_DESC(RVG_F32, batch, 6)), weights));
    return g;
}

/* Compiles in a new context and checks the result. Tells whether the folder had the program. */
static bool hits(uint64_t seed, int64_t batch, rvg_context_options options, uint64_t limit_bytes)
{
    static struct logged log;
    struct reference_graph *g = layer(seed, batch);
    rvg_context *context;

    log.text[0] = '\0';
    options.no_fusion = true; /* so that no time goes on loading rules */
    options.threads = options.verbosity = 1;
    options.log = append_line;
    options.log_user = &log;
    ASSERT_OK(rvg_context_create(&options, &context));
    ASSERT_OK(rvg_context_use_cache_folder(context, "deep/cache", limit_bytes));
    rvg_program_destroy(reference_compile(g, context));
    rvg_context_release(context);
    reference_end(g);
    return strstr(log.text, "cache folder: hit") != NULL;
}

static const rvg_context_options defaults;

TEST(the_key_holds_weights_shapes_and_options)
{
    enter_temporary_folder();
    ck_assert(!hits(1, 2, defaults, 0));
    ck_assert(hits(1, 2, defaults, 0));
    ck_assert(!hits(2, 2, defaults, 0));
    ck_assert(!hits(1, 3, defaults, 0));
    ck_assert(!hits(1, 2, (rvg_context_options){.accumulation = RVG_ACCUMULATE_F16}, 0));
    ck_assert(!hits(1, 2, (rvg_context_options){.no_winograd = true}, 0));
    ck_assert_uint_eq(count_files("deep/cache/*"), 5);
    leave_temporary_folder();
}

TEST(a_damaged_file_is_replaced)
{
    glob_t found;

    enter_temporary_folder();
    hits(1, 2, defaults, 0);
    ck_assert(glob("deep/cache/*", 0, NULL, &found) == 0 && truncate(found.gl_pathv[0], 99) == 0);
    globfree(&found);
    ck_assert(!hits(1, 2, defaults, 0));
    ck_assert(hits(1, 2, defaults, 0));
    leave_temporary_folder();
}

TEST(the_least_recently_used_go_and_other_files_stay)
{
    enum { TWO_FILES = 12000, CLOCK_TICK_US = 20000 };
    static const uint64_t seeds[] = {1, 2, 1, 3};

    enter_temporary_folder();
    for (size_t i = 0; i < sizeof seeds / sizeof *seeds; i++) {
        hits(seeds[i], 2, (rvg_context_options){"generic"}, TWO_FILES);
        if (i == 0)
            fclose(fopen("deep/cache/mine.rvg", "w"));
        usleep(CLOCK_TICK_US);
    }
    ck_assert_uint_eq(count_files("deep/cache/*"), 3);
    ck_assert_uint_eq(count_files("deep/cache/mine.rvg"), 1);
    ck_assert(hits(1, 2, (rvg_context_options){"generic"}, TWO_FILES));
    ck_assert(!hits(2, 2, (rvg_context_options){"generic"}, TWO_FILES));
    leave_temporary_folder();
}

TEST(processes_share_a_folder_while_it_is_trimmed)
{
    enum { PROCESSES = 4, ROUNDS = 12, A_FEW_FILES = 16000 };
    int status;

    enter_temporary_folder();
    for (int process = 0; process < PROCESSES; process++)
        if (fork() == 0) {
            for (int round = 0; round < ROUNDS; round++)
                hits(round % 4, 2, defaults, A_FEW_FILES);
            _exit(EXIT_SUCCESS);
        }
    for (int process = 0; process < PROCESSES; process++)
        ck_assert(wait(&status) > 0 && WIFEXITED(status) && WEXITSTATUS(status) == EXIT_SUCCESS);
    ck_assert_uint_eq(count_files("deep/cache/*.part"), 0);
    leave_temporary_folder();
}

TEST(a_file_is_not_a_folder)
{
    rvg_context *context = context_for("generic");

    ASSERT_FAILS(rvg_context_use_cache_folder(context, SOURCE_DIR "/LICENSE", 0), RVG_INVALID,
                 "LICENSE: it is not a folder");
    rvg_context_release(context);
}
