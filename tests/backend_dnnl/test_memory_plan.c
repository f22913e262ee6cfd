#include "backend_dnnl/memory/offsets.h"
#include "support/random.h"
#include "support/test.h"

enum { COUNT = 1500 };

/* Lives are short, long, or so long that the plan must join neighbours to keep up. */
TEST_LOOP(buffers_that_are_alive_together_never_overlap, 3)
{
    static const int longest_life[] = {3, 40, COUNT};
    struct random random = {_i};
    struct arena arena = {0};
    struct live_range *all;
    struct memory_plan plan;

    ASSERT_OK(NEW(&arena, all, COUNT));
    for (size_t i = 0; i < COUNT; i++)
        all[i] = (struct live_range){i, i + random_between(&random, 1, longest_life[_i]),
                                     random_between(&random, 1, 100000)};
    ASSERT_OK(plan_memory(&arena, all, COUNT, &plan));
    for (const struct live_range *a = all; a < all + COUNT; a++) {
        ASSERT(a->offset % RVG_ALIGNMENT == 0 && a->offset + a->bytes <= plan.bytes,
               "out of place");
        for (const struct live_range *b = a + 1; b < all + COUNT && b->first_step <= a->last_step;
             b++)
            ASSERT(a->offset + a->bytes <= b->offset || b->offset + b->bytes <= a->offset,
                   "overlap");
    }
    ck_assert(plan.bytes >= plan.live_bytes && plan.bytes <= 2 * plan.live_bytes);
    arena_free(&arena);
}

TEST(a_chain_takes_only_what_is_alive)
{
    struct live_range chain[] = {
        {0, 1, 640}, {1, 2, 6400}, {2, 3, 1280}, {3, 4, 3200}, {4, 5, 3200}};
    struct arena arena = {0};
    struct memory_plan plan;

    ASSERT_OK(plan_memory(&arena, chain, 5, &plan));
    ck_assert_int_eq(plan.live_bytes, 7680);
    ck_assert_int_eq(plan.bytes, 7680);
    arena_free(&arena);
}
