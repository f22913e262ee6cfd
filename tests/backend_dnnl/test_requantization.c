/* A shortened chain is held to the one that it replaces, both as the reference evaluates them. */
#include <math.h>

#include "backend_dnnl/quantize/requantization.h"
#include "support/primitive_test.h"

enum { CHANNELS = 8, LARGEST_SUM = 600 };

static const struct value LITERALS[] = {{VALUE_PARAM, 0}, {VALUE_PARAM, 1}};

/* Eighths, so that nothing but a scale is inexact. */
static struct value operand(struct trial *t)
{
    struct value value = trial_operand(t, memory_dense(RVG_F32, 1, (int64_t[]){CHANNELS}, NULL));

    for (int c = 0; c < CHANNELS; c++)
        trial_set(t, value.index, (struct position){{c}},
                  (double)random_between(&t->random, -8, 8) / 8);
    return value;
}

static struct value with_params(struct post_ops *chain, struct value value, float first,
                                float second)
{
    chain->ops[value.index].params[0] = first;
    chain->ops[value.index].params[1] = second;
    return value;
}

static struct value add_middle_op(struct trial *t, struct post_ops *chain, struct value value)
{
    switch (random_between(&t->random, 0, 3)) {
    case 0: return trial_post_op(chain, "add", value, operand(t));
    case 1: return trial_post_op(chain, "add", operand(t), value);
    case 2: return trial_post_op(chain, "relu", value, NO_VALUE);
    default:
        return with_params(chain, trial_post_op(chain, "clamp", value, NO_VALUE),
                           (float)random_between(&t->random, -9, 1),
                           (float)random_between(&t->random, -1, 9));
    }
}

static struct post_ops random_chain(struct trial *t, float scale)
{
    struct post_ops chain = {0};
    bool is_signed = random_one_in(&t->random, 2);
    int64_t zero = random_between(&t->random, 0, 1) * random_between(&t->random, 120, 131) -
                   (is_signed ? 128 : 0);
    struct value value =
        with_params(&chain, trial_post_op(&chain, "multiply", LITERALS[0], operand(t)), 0x1p-6f, 0);

    value = trial_post_op(&chain, "dequantize", RESULT_VALUE, value);
    chain.ops[value.index].inputs[2] = LITERALS[0];
    for (int64_t count = random_between(&t->random, 0, 3); count > 0; count--)
        value = add_middle_op(t, &chain, value);
    value =
        trial_post_op(&chain, random_one_in(&t->random, 2) ? "quantize" : "quantize_round_first",
                      value, LITERALS[0]);
    chain.ops[value.index].inputs[2] = LITERALS[1];
    chain.ops[value.index].dtype = is_signed ? RVG_S8 : RVG_U8;
    chain.stores[chain.store_count++].value = with_params(&chain, value, scale, (float)zero);
    return chain;
}

TEST_LOOP(results_change_only_near_ties_of_an_inexact_scale, 2)
{
    for (int seed = 0; seed < 40; seed++) {
        struct trial *t = trial_begin(PRIMITIVE_MATMUL, seed);
        struct post_ops plain = random_chain(t, _i ? 0.0371f : 0x1p-5f), shortened = plain;
        int changed = 0;

        shorten_requantization(&shortened);
        ASSERT(memcmp((const char *)&plain, (const char *)&shortened, sizeof plain) != 0,
               "seed %d was left as it was", seed);
        for (int i = 0; i < 200; i++) {
            double sum = (double)random_between(&t->random, -LARGEST_SUM, LARGEST_SUM);
            struct position position = {{i % CHANNELS}};
            double difference =
                trial_evaluate(t, &plain, plain.stores[0].value, sum, position) -
                trial_evaluate(t, &shortened, shortened.stores[0].value, sum, position);

            ASSERT(fabs(difference) <= _i, "seed %d: a sum of %g is %g off", seed, sum, difference);
            changed += difference != 0;
        }
        ck_assert_int_le(changed, 1);
        trial_end(t);
    }
}

TEST(a_real_value_that_is_stored_keeps_its_chain)
{
    struct trial *t = trial_begin(PRIMITIVE_MATMUL, 0);
    struct post_ops plain = random_chain(t, 0.5f);

    plain.stores[plain.store_count++].value = plain.ops[plain.count - 1].inputs[0];

    struct post_ops kept = plain;

    shorten_requantization(&kept);
    ck_assert_mem_eq(&kept, &plain, sizeof plain);
    trial_end(t);
}
