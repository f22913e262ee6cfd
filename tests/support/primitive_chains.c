/* A trial's post-ops, and their reference. */
#include <math.h>
#include <stdlib.h>

#include "base/util.h"
#include "cpu/function.h"
#include "support/primitive_test.h"
#include "support/reference_functions.h"
#include "support/reference_types.h"

/* None of these makes an error much larger, or has a step. */
static const char *const unary_functions[] = {
    "relu",     "relu",      "clamp",     "leakyrelu", "abs",  "sigmoid", "tanh",
    "gelu_erf", "gelu_tanh", "hardswish", "elu",       "silu", "negate"};
static const char *const binary_functions[] = {"add",     "add",     "multiply", "subtract",
                                               "maximum", "minimum", "prelu"};

static int add_arg(struct trial *trial, struct memory_desc memory, uint64_t flags)
{
    ASSERT(trial->desc.arg_count < MAX_ARGS, "too many arguments");
    trial_slot(trial, trial->desc.arg_count, memory, flags);
    return trial->desc.arg_count++;
}

struct value trial_operand(struct trial *trial, struct memory_desc memory)
{
    return (struct value){VALUE_ARG, add_arg(trial, memory, 0)};
}

void trial_store(struct trial *trial, struct post_ops *chain, struct value value,
                 struct memory_desc memory)
{
    chain->stores[chain->store_count++] =
        (struct store){value, add_arg(trial, memory, ARG_WRITTEN)};
}

struct value trial_post_op(struct post_ops *chain, const char *function, struct value a,
                           struct value b)
{
    ASSERT(function_named(function) >= 0, "%s is no function", function);
    chain->ops[chain->count] = (struct post_op){function_named(function), RVG_F32, {a, b}};
    return (struct value){VALUE_POST_OP, chain->count++};
}

struct memory_desc trial_widen(struct trial *trial, struct memory_desc dense)
{
    struct memory_desc wide = dense;

    for (int axis = 0; axis < dense.rank && memory_elements(&dense); axis++) {
        int64_t extra = random_one_in(&trial->random, 2) ? random_between(&trial->random, 1, 3) : 0;

        for (int outer = 0; outer < dense.rank && dense.strides[axis]; outer++)
            if (dense.strides[outer] > dense.strides[axis])
                wide.strides[outer] =
                    wide.strides[outer] / dense.dims[axis] * (dense.dims[axis] + extra);
    }
    return wide;
}

struct memory_desc trial_random_memory(struct trial *trial, int rank, int64_t elements)
{
    static const int64_t sizes[] = {1, 2, 3, 5, 8, 17, 32, 37, 67, 130, 300};
    int64_t dims[RVG_MAX_RANK] = {0};
    int order[RVG_MAX_RANK] = {0};
    bool shuffled = random_one_in(&trial->random, 2);

    for (int axis = 0; axis < rank; axis++) {
        int other = random_between(&trial->random, 0, axis), place = shuffled ? other : axis;
        int64_t size =
            min_of(elements, sizes[random_between(&trial->random, 0, COUNT_OF(sizes) - 1)]);

        elements /= size;
        dims[axis] = dims[other];
        dims[other] = size;
        order[axis] = order[place];
        order[place] = axis;
    }

    struct memory_desc dense = memory_dense(RVG_F32, rank, dims, order);

    return random_one_in(&trial->random, 4) ? trial_widen(trial, dense) : dense;
}

/* Like `dims` itself, or dense in a random order with random axes broadcast. */
static struct memory_desc random_operand(struct trial *trial, const struct memory_desc *dims)
{
    int64_t stored[RVG_MAX_RANK] = {0};
    int order[RVG_MAX_RANK] = {0};
    struct memory_desc memory = *dims;

    memory.dtype = RVG_F32;
    if (memory_distinct_elements(dims) == memory_elements(dims) && random_one_in(&trial->random, 3))
        return memory;
    for (int axis = 0; axis < dims->rank; axis++) {
        int other = random_between(&trial->random, 0, axis);

        stored[axis] = random_one_in(&trial->random, 2) ? 1 : dims->dims[axis];
        order[axis] = order[other];
        order[other] = axis;
    }
    memory = memory_dense(RVG_F32, dims->rank, stored, order);
    memcpy(memory.dims, dims->dims, sizeof memory.dims);
    return memory;
}

static struct value random_unary(struct random *random, struct post_ops *chain, struct value x)
{
    const char *name = unary_functions[random_between(random, 0, COUNT_OF(unary_functions) - 1)];
    struct value y = trial_post_op(chain, name, x, NO_VALUE);
    float *params = chain->ops[y.index].params;

    params[0] =
        strcmp(name, "clamp") == 0 ? random_float(random, -1, 0) : random_float(random, 0.1f, 1.5f);
    params[1] = random_float(random, 0.5f, 2);
    return y;
}

static struct value random_binary(struct trial *trial, struct post_ops *chain, struct value x,
                                  struct value start, const struct memory_desc *dims)
{
    struct random *random = &trial->random;
    const char *name = binary_functions[random_between(random, 0, COUNT_OF(binary_functions) - 1)];
    bool multiplies = strcmp(name, "multiply") == 0 || strcmp(name, "prelu") == 0;
    struct value other = {VALUE_PARAM, 0};

    if (!multiplies && random_one_in(random, 5))
        other = start;
    else if (!random_one_in(random, 5) && trial->desc.arg_count < MAX_ARGS - MAX_STORES)
        other = trial_operand(trial, random_operand(trial, dims));
    struct value y = random_one_in(random, 3) ? trial_post_op(chain, name, other, x)
                                              : trial_post_op(chain, name, x, other);

    chain->ops[y.index].params[0] = random_float(random, -1, 1);
    return y;
}

struct value trial_random_chain(struct trial *trial, struct post_ops *chain, struct value start,
                                const struct memory_desc *dims, int count)
{
    struct value value = start;

    while (count--)
        value = random_one_in(&trial->random, 2) ? random_unary(&trial->random, chain, value)
                                                 : random_binary(trial, chain, value, start, dims);
    return value;
}

void trial_random_post_ops(struct trial *trial, struct memory_desc destination)
{
    struct post_ops *post = &trial->desc.attributes.post;
    int count = random_between(&trial->random, 0, random_one_in(&trial->random, 5) ? 7 : 2);

    memory_normalise(&destination);
    trial_store(trial, post, trial_random_chain(trial, post, RESULT_VALUE, &destination, count),
                destination);
    if (count && random_one_in(&trial->random, 6))
        trial_store(trial, post, RESULT_VALUE, destination);
    trial->in_place = random_one_in(&trial->random, 2);
}

/* Where a chain's values come from, at one position. */
struct evaluation {
    const struct trial *trial;
    double result;
    struct position position;
    double post_ops[MAX_POST_OPS];
};

static double value_of(const struct evaluation *e, struct value value, const float *params)
{
    switch (value.kind) {
    case VALUE_RESULT: return e->result;
    case VALUE_ARG: return trial_get(e->trial, value.index, e->position);
    case VALUE_POST_OP: return e->post_ops[value.index];
    case VALUE_PARAM: return params[value.index];
    case VALUE_INDEX: return (double)e->position.at[value.index];
    default: return 0;
    }
}

double trial_evaluate(const struct trial *trial, const struct post_ops *chain, struct value value,
                      double result, struct position position)
{
    static const float no_params[MAX_POST_OP_PARAMS];
    struct evaluation e;

    e.trial = trial;
    e.result = result;
    e.position = position;
    for (int i = 0; value.kind == VALUE_POST_OP && i <= value.index; i++) {
        const struct post_op *op = &chain->ops[i];
        double inputs[MAX_POST_OP_INPUTS];

        for (int input = 0; input < MAX_POST_OP_INPUTS; input++)
            inputs[input] = value_of(&e, op->inputs[input], op->params);
        e.post_ops[i] = reference_narrow(
            op->dtype, reference_function(function_name(op->function), inputs, op->params));
    }
    return value_of(&e, value.kind == VALUE_NONE ? RESULT_VALUE : value, no_params);
}

static double larger_finite(double largest, double value)
{
    return isfinite(value) ? fmax(largest, fabs(value)) : largest;
}

static void check_store(const struct trial *trial, struct store store, const double *results,
                        double largest, double tolerance)
{
    const struct memory_desc *dims = primitive_destination(&trial->desc);
    double *wanted = calloc(memory_elements(dims), sizeof *wanted);
    struct position position = {0};
    int64_t i = 0;

    do {
        wanted[i] =
            trial_evaluate(trial, &trial->desc.attributes.post, store.value, results[i], position);
        largest = larger_finite(largest, wanted[i++]);
    } while (position_next(&position, dims));
    i = 0;
    do {
        double want = reference_narrow(trial->desc.args[store.arg].memory.dtype, wanted[i++]);
        double got = trial_get(trial, store.arg, position);

        ASSERT(got == want || (isnan(got) && isnan(want)) ||
                   fabs(got - want) <= tolerance * largest,
               "%s: argument %d [%ld, %ld, %ld, %ld, %ld] is %.9g, not %.9g", trial->implementation,
               store.arg, position.at[0], position.at[1], position.at[2], position.at[3],
               position.at[4], got, want);
    } while (position_next(&position, dims));
    free(wanted);
}

void trial_check(const struct trial *trial,
                 double (*reference)(const struct trial *, struct position), double tolerance)
{
    const struct post_ops *post = &trial->desc.attributes.post;
    const struct memory_desc *dims = primitive_destination(&trial->desc);
    double *results = calloc(memory_elements(dims), sizeof *results), largest = 0;
    struct position position = {0};
    int64_t i = 0;

    do {
        results[i] = reference ? reference(trial, position) : 0;
        largest = larger_finite(largest, results[i++]);
    } while (position_next(&position, dims));
    for (int store = 0; store < post->store_count; store++)
        check_store(trial, post->stores[store], results, largest, tolerance);
    struct trial open = *trial;
    char name[64];

    if ((trial->checks_open || random_one_in(&open.random, 4)) &&
        (open.implementation = trial_run_open(&open))) {
        snprintf(name, sizeof name, "open %s", open.implementation);
        open.implementation = name;
        for (int store = 0; store < post->store_count; store++)
            check_store(&open, post->stores[store], results, largest, tolerance);
    }
    free(results);
}
