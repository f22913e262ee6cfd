/* A rule's `tile` is part of all that identifies or stores a program. */
#include <stdio.h>

#include "archive/recompile.h"
#include "support/archive_test.h"
#include "support/graph_text.h"

static const char model[] = "x : f32[8,8]; n = Negate x; e = Exp n; s = SoftMax e; out s";

static void set_tile(rvg_context *context, const char *tile)
{
    char text[64];
    int length = snprintf(text, sizeof text, "rules: {r: {tile: %s}}", tile);

    ASSERT_OK(rvg_context_add_pattern_text(context, "tile", text, length));
}

static rvg_context *context_with_rule(void)
{
    return context_with_rules("rules: {r: {fuse: Exp -> SoftMax}}");
}

TEST(a_file_hands_the_tile_to_lowering_again)
{
    rvg_context *context = context_with_rule();
    rvg_graph *graph = graph_from_text(model);
    struct lowering_request request;
    struct source source;

    set_tile(context, "[4, 32]");
    rvg_archive *archive = archive_of(context, graph);

    ASSERT_OK(source_read(archive, 0, &context->allocator, &source));
    ASSERT_OK(source_request(&source, &archive->info.entries[0], context, &request));
    ck_assert_uint_eq(request.partition_count, 2);
    ck_assert(memcmp(request.tiles, (int64_t[]){0, 0, 4, 32}, 4 * sizeof(int64_t)) == 0);
    source_release(&source);
    rvg_archive_close(archive);
    rvg_graph_destroy(graph);
    rvg_context_release(context);
}

TEST(programs_with_different_tiles_are_cached_apart)
{
    static const char *const tiles[] = {"2", "3", "[3, 2]", "[3]"};
    rvg_context *context = context_with_rule();
    rvg_partitions *partitions[4];
    rvg_program *program;

    enter_temporary_folder();
    ASSERT_OK(rvg_context_use_cache_folder(context, "cache", 0));
    for (int i = 0; i < 4; i++) {
        set_tile(context, tiles[i]);
        partitions[i] = partition_text(context, model);
    }
    for (int i = 0; i < 4; i++) {
        ASSERT_OK(rvg_partition_compile(partitions[i], 1, NULL, NULL, &program));
        rvg_program_destroy(program);
        rvg_partitions_destroy(partitions[i]);
    }
    ck_assert_uint_eq(count_files("cache/*"), 3);
    leave_temporary_folder();
    rvg_context_release(context);
}
