#include "support/product_test.h"

static struct value with_literal(struct post_ops *chain, const char *function, struct value x,
                                 float literal)
{
    struct value y = trial_post_op(chain, function, x, (struct value){VALUE_PARAM, 0});

    chain->ops[y.index].params[0] = literal;
    return y;
}

static struct value random_bounds(struct random *random, struct post_ops *chain, struct value x)
{
    switch (random_between(random, 0, 4)) {
    case 0: return trial_post_op(chain, "relu", x, NO_VALUE);
    case 1: return with_literal(chain, "maximum", x, random_float(random, -1, 1));
    case 2: return with_literal(chain, "minimum", x, random_float(random, -1, 1));
    case 3:
        x = trial_post_op(chain, "clamp", x, NO_VALUE);
        chain->ops[x.index].params[0] = random_float(random, -1, 0.5f);
        chain->ops[x.index].params[1] = random_float(random, 0.5f, 2);
        return x;
    default: return x;
    }
}

void trial_product_post_ops(struct trial *trial, struct memory_desc destination, int column_axis)
{
    struct random *random = &trial->random;
    struct post_ops *post = &trial->desc.attributes.post;
    struct memory_desc row = destination, whole = destination;
    struct value x = RESULT_VALUE;

    if (random_one_in(random, 2)) {
        trial_random_post_ops(trial, destination);
        return;
    }
    row.dtype = whole.dtype = RVG_F32;
    for (int axis = 0; axis < row.rank; axis++)
        row.strides[axis] = axis == column_axis;
    if (random_one_in(random, 4))
        x = with_literal(post, "multiply", x, random_float(random, -2, 2));
    if (random_one_in(random, 3))
        x = trial_post_op(post, "add", x, trial_operand(trial, row));
    if (random_one_in(random, 3))
        x = trial_post_op(post, "add", trial_operand(trial, whole), x);
    trial_store(trial, post, random_bounds(random, post, random_bounds(random, post, x)),
                destination);
    trial->in_place = random_one_in(random, 2);
}

double trial_integer(const struct trial *trial, int slot, struct position position, int zero,
                     int64_t column)
{
    return trial_get(trial, slot, position) -
           (trial->args[zero] ? trial_get(trial, zero, (struct position){{column}}) : 0);
}

void trial_zero_points(struct trial *trial, int first_slot, int64_t columns)
{
    for (int slot = 0; slot < 2; slot++) {
        struct memory_desc zero = {trial->desc.args[slot].memory.dtype,
                                   1,
                                   {slot ? columns : 1},
                                   {random_between(&trial->random, 0, 2)}};

        if (!random_one_in(&trial->random, 3))
            trial_slot(trial, first_slot + slot, zero, 0);
    }
}

void trial_integer_post_ops(struct trial *trial, struct memory_desc destination)
{
    struct post_ops *post = &trial->desc.attributes.post;
    struct value value = RESULT_VALUE;

    destination.dtype = random_one_in(&trial->random, 2) ? RVG_S32 : RVG_F32;
    if (destination.dtype == RVG_F32) {
        value = trial_post_op(post, "dequantize", value, trial_operand(trial, destination));
        post->ops[0].inputs[2] = (struct value){VALUE_PARAM, 0};
    }
    trial_store(trial, post, value, destination);
}
