/* A memo gives the code that generating would, and tells apart all that the code depends on. */
#include "base/util.h"
#include "cpu/kernel_memo.h"
#include "cpu/stream.h"
#include "support/test.h"

/* Each differs from the first in one thing. */
/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): the table's columns */
static const struct variant {
    const char *name;
    uint32_t vlen;
    enum expr_op op;
    float factor;
    struct port source;
    enum stream_order order;
    int64_t rows, columns;
} variants[] = {
    {"a", 256, EXPR_MUL, 3, {RVG_F32}, ALONG_ROWS, 0, 64},
    {"b", 256, EXPR_MUL, 3, {RVG_F32}, ALONG_ROWS, 0, 64},
    {"a", 1024, EXPR_MUL, 3, {RVG_F32}, ALONG_ROWS, 0, 64},
    {"a", 256, EXPR_ADD, 3, {RVG_F32}, ALONG_ROWS, 0, 64},
    {"a", 256, EXPR_MUL, 5, {RVG_F32}, ALONG_ROWS, 0, 64},
    {"a", 256, EXPR_MUL, 3, {RVG_F32, COLUMNS_STRIDED}, ALONG_ROWS, 0, 64},
    {"a", 256, EXPR_MUL, 3, {RVG_F32, .same_every_row = true}, ALONG_ROWS, 0, 64},
    {"a", 256, EXPR_MUL, 3, {RVG_F32}, DOWN_ROWS, 0, 64},
    {"a", 256, EXPR_MUL, 3, {RVG_F32}, ALONG_ROWS, 1, 64},
    {"a", 256, EXPR_MUL, 3, {RVG_F32}, ALONG_ROWS, 0, 8},
};

static struct generated_kernel generate(struct arena *arena, struct kernel_memo *memo,
                                        const struct variant *variant)
{
    struct kernel_set set = {{variant->vlen}, arena, .memo = memo};
    struct expr e = {.arena = arena};
    expr_id x = expr_load(&e, expr_port(&e, variant->source), 0);
    struct kernel kernel;

    expr_store(&e, expr_port(&e, (struct port){RVG_F32}), 0,
               expr_with(&e, variant->op, x, variant->factor));
    ASSERT_OK(stream_create(
        &set,
        &(struct stream_desc){variant->name, &e, variant->order, variant->rows, variant->columns},
        &kernel));
    ck_assert_uint_eq(set.generated.count, 1);
    ck_assert_ptr_eq(set.generated.items[0].kernel, &kernel);
    return set.generated.items[0];
}

static void assert_memo_changes_nothing(struct arena *arena, struct kernel_memo *memo,
                                        const struct variant *variant)
{
    struct generated_kernel wanted = generate(arena, NULL, variant);
    struct generated_kernel got = generate(arena, memo, variant);

    ck_assert_str_eq(got.name, wanted.name);
    ck_assert_uint_eq(got.word_count, wanted.word_count);
    ck_assert_mem_eq(got.words, wanted.words, wanted.word_count * sizeof *wanted.words);
}

TEST(recalled_code_is_generated_code)
{
    struct arena arena = arena_make(NULL);
    struct kernel_memo memo = {arena_make(NULL)};

    for (size_t i = 0; i < 2 * COUNT_OF(variants); i++)
        assert_memo_changes_nothing(&arena, &memo, &variants[i % COUNT_OF(variants)]);
    kernel_memo_free(&memo);
    arena_free(&arena);
}

/* The first factor makes a search, and the others recall it. */
TEST_LOOP(a_recalled_layout_is_the_one_that_a_search_finds, COUNT_OF(variants))
{
    struct arena arena = arena_make(NULL);
    struct kernel_memo memo = {arena_make(NULL)};
    struct variant variant = variants[_i];

    for (int i = 0; i < 4; i++) {
        variant.factor += 0.37f;
        assert_memo_changes_nothing(&arena, &memo, &variant);
    }
    kernel_memo_free(&memo);
    arena_free(&arena);
}

TEST(a_kernel_is_kept_once)
{
    struct arena arena = arena_make(NULL);
    struct kernel_memo memo = {arena_make(NULL)};

    generate(&arena, &memo, variants);
    size_t bytes = memo.arena.bytes;

    ck_assert_uint_gt(bytes, 0);
    for (int i = 0; i < 100; i++)
        generate(&arena, &memo, variants);
    ck_assert_uint_eq(memo.arena.bytes, bytes);
    kernel_memo_free(&memo);
    arena_free(&arena);
}
