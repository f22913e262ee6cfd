/* Programs that were compiled with the options of another release. */
#include <string.h>

#include "backend_dnnl/runtime/context.h"
#include "support/test.h"

/* A field may be added at the end alone. So a fourth cache needs a field of its own. */
TEST(released_fields_keep_their_places)
{
    ck_assert_uint_eq(offsetof(rvg_context_options, threads), 32);
    ck_assert_uint_eq(offsetof(rvg_context_options, cache_bytes), 72);
    ck_assert_uint_eq(offsetof(rvg_context_options, verbosity), 96);
    ck_assert_uint_eq(offsetof(rvg_context_options, perf_map), 120);
    ck_assert_uint_eq(FIRST_OPTIONS_BYTES, 121);
}

TEST(what_an_older_program_lacks_is_not_read)
{
    rvg_context_options options = {.threads = 3};
    rvg_context *context;

    memset((char *)&options + FIRST_OPTIONS_BYTES, 1, sizeof options - FIRST_OPTIONS_BYTES);
    ASSERT_OK((rvg_context_create)(&options, &context));
    ck_assert_int_eq(rvg_context_threads(context), 3);
    ck_assert(!context->arithmetic.no_winograd);
    rvg_context_release(context);
    ASSERT_OK(rvg_context_create(&options, &context));
    ck_assert(context->arithmetic.no_winograd);
    rvg_context_release(context);
}

TEST(a_newer_program_runs_unless_it_sets_a_newer_option)
{
    union {
        unsigned char bytes[2 * sizeof(rvg_context_options)];
        rvg_context_options options;
    } newer = {{0}};
    rvg_context *context;

    newer.options.threads = 1;
    ASSERT_OK(rvg_context_create_sized(sizeof newer, &newer.options, &context));
    rvg_context_release(context);
    newer.bytes[RVG_OPTIONS_BYTES] = 1;
    ASSERT_FAILS(rvg_context_create_sized(sizeof newer, &newer.options, &context), RVG_UNSUPPORTED,
                 "later release");
    ck_assert_ptr_null(context);
}
