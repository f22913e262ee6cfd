#include "graph/pattern/sample.h"

#include <float.h>
#include <math.h>

#include "base/util.h"
#include "graph/edit.h"
#include "graph/pattern/formula.h"

enum { MAX_SAMPLE_ELEMENTS = 256, RANKS = RVG_MAX_RANK + 1, LARGEST_DIM = 5 };
enum { MAX_ROOMY_ELEMENTS = 1 << 15, LARGEST_WINDOW = 32 };

/* How far one variable is from the others in a lopsided sample. */
#define LEAST_RATIO 1e10
#define MOST_RATIO 1e30

/* AROUND_NUMBER is scaled by a number that the rule mentions, to get past its thresholds. The last
 * two are lopsided, to show a term that is negligible only while the variables are of one size. */
enum range_type { SMALL, UNIT, ACTIVE, WIDE, AROUND_NUMBER, ONE_LARGE, ONE_SMALL, RANGE_TYPES };
static const double ranges[RANGE_TYPES] = {0.01, 1, 4, 200, 3, 1, 1};

struct sampler {
    const struct rule *rule;
    uint64_t state;
    enum range_type range_type;
    double range;
    int nudge;
    bool is_positive, varies_shapes, is_roomy;
    rvg_tensor_desc shape;
};

/* In [0, 1), from a linear congruential generator with Knuth's constants. */
static double uniform(struct sampler *s)
{
    s->state = s->state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (double)(s->state >> 11) * 0x1p-53;
}

static int below(struct sampler *s, size_t count)
{
    return (int)(uniform(s) * (double)count);
}

static double mentioned_number(struct sampler *s)
{
    double number =
        s->rule->numbers.count ? s->rule->numbers.items[below(s, s->rule->numbers.count)] : 0;

    return isfinite(number) ? number : 0;
}

static double lopsided_range(struct sampler *s)
{
    double number = fabs(mentioned_number(s));
    double ratio =
        number ? fmin(fmax(fmax(number, 1 / number), LEAST_RATIO), MOST_RATIO) : LEAST_RATIO;

    return s->range_type == ONE_LARGE ? ratio : 1 / ratio;
}

/* Some values are exactly 0 or a number of the rule's, where comparisons differ. */
static float next_value(struct sampler *s, const struct variable *variable)
{
    double value = (2 * uniform(s) - 1) * s->range,
           ulps = below(s, 1 << (NUDGES + 1)) >> s->nudge & 1 ? 4 : -4;

    if (variable->is_zeros || variable->is_ones)
        return variable->is_ones;
    if (variable->is_literal && below(s, 3) == 0)
        return (float)mentioned_number(s);
    if (s->range_type == AROUND_NUMBER && below(s, 4) == 0)
        return below(s, 2) ? (float)mentioned_number(s) : 0;
    return (float)((s->is_positive ? fabs(value) : value) *
                   (s->nudge ? 1 + ulps * FLT_EPSILON : 1));
}

/* Any small whole number of the rule's may be the size of a window. */
static int64_t largest_window(const struct rule *rule)
{
    int64_t largest = LARGEST_DIM;

    FOR_EACH (const double, number, rule->numbers)
        if (*number == floor(*number) && *number > (double)largest && *number <= LARGEST_WINDOW)
            largest = (int64_t)*number;
    return largest;
}

/* Some are past the sizes of the rule's windows and slices. */
static int64_t next_dim(struct sampler *s)
{
    if (s->is_roomy)
        return largest_window(s->rule) + below(s, 4);
    double largest = s->range_type == AROUND_NUMBER ? fmin(s->range, MAX_SAMPLE_ELEMENTS) : 0;

    return 2 + below(s, (size_t)fmax(largest, LARGEST_DIM) - 1);
}

/* Equal dims suit matrix products; unequal ones tell the axes apart. */
static void choose_shape(struct sampler *s, int rank)
{
    int64_t dim = next_dim(s), elements = 1;
    int64_t most = s->is_roomy ? MAX_ROOMY_ELEMENTS : MAX_SAMPLE_ELEMENTS;
    bool is_square = below(s, 3);

    s->shape = (rvg_tensor_desc){RVG_F32, rank};
    for (int axis = rank; axis-- > 0; elements *= s->shape.dims[axis]) {
        int64_t room = most / elements >> axis; /* leaves 2 for each axis before */

        s->shape.dims[axis] = min_of(is_square ? dim : next_dim(s), room);
    }
}

/* The common shape, or one that broadcasts to it. */
static rvg_tensor_desc shape_of(struct sampler *s, const struct variable *variable)
{
    rvg_tensor_desc shape = s->shape;
    bool varies = variable->is_scalar || (s->varies_shapes && below(s, 3));
    bool has_ones = below(s, 2);

    if (varies)
        shape.rank = below(s, 2) ? below(s, shape.rank + 1) : min_of(shape.rank, 1 + below(s, 2));
    for (int axis = 0; varies && axis < shape.rank; axis++)
        shape.dims[axis] = variable->is_scalar || (has_ones && below(s, 2))
                               ? 1
                               : s->shape.dims[s->shape.rank - shape.rank + axis];
    shape.dtype = variable->is_boolean ? RVG_BOOLEAN : RVG_F32;
    return shape;
}

/* Runs are seldom free of one another, so most are the common shape, or what a reshape or a
 * broadcast could make of it. */
static struct dims next_run(struct sampler *s)
{
    enum { SAME, SAME_AGAIN, WITH_ONES, MERGED, SHORTENED, FRESH, WAYS } way = below(s, WAYS);
    int first = way == SHORTENED ? below(s, s->shape.rank + 1) : 0;
    struct dims run = {0};

    for (int axis = first; axis < s->shape.rank; axis++) {
        int64_t dim = way == FRESH ? next_dim(s) : s->shape.dims[axis];

        if (way == MERGED && run.count && below(s, 2))
            run.items[run.count - 1] *= dim;
        else
            run.items[run.count++] = way == WITH_ONES && below(s, 2) ? 1 : dim;
    }
    return run;
}

static void add_dimensions(struct sampler *s, struct sample *sample)
{
    for (size_t i = 0; i < s->rule->variables.count; i++) {
        enum variable_role role = s->rule->variables.items[i].role;

        if (role == VARIABLE_DIMENSION)
            sample->bindings[i].number = below(s, 5) ? (double)next_dim(s) : below(s, 3) > 0;
        if (role == VARIABLE_RUN) {
            sample->runs[i] = next_run(s);
            sample->bindings[i].run = &sample->runs[i];
        }
    }
}

static rvg_status given_shape(struct sampler *s, const struct sample *sample,
                              const struct node *list, rvg_tensor_desc *desc)
{
    struct dims rest = next_run(s), dims;
    double elements = 1;

    RVG_TRY(list_values(list, sample->bindings, &rest, &dims));
    desc->rank = dims.count;
    for (int axis = 0; axis < dims.count; axis++) {
        desc->dims[axis] = dims.items[axis];
        elements *= fmax((double)dims.items[axis], 0);
    }
    if (elements < 1 || elements > MAX_ROOMY_ELEMENTS)
        return RVG_FAIL(RVG_UNSUPPORTED, "a shape is empty, or too large");
    return RVG_OK;
}

static rvg_status add_tensor(struct sampler *s, struct sample *sample,
                             const struct variable *variable, struct tensor **tensor)
{
    rvg_tensor_desc desc = shape_of(s, variable);
    rvg_graph *graph = sample->graph;
    rvg_data *data;

    if (variable->shape)
        RVG_TRY(given_shape(s, sample, variable->shape, &desc));
    RVG_TRY(rvg_data_create(&graph->arena.allocator, NULL, rvg_desc_bytes(&desc), &data));
    for (int64_t i = 0; i < rvg_desc_elements(&desc); i++)
        if (variable->is_boolean)
            ((unsigned char *)rvg_data_bytes(data))[i] = below(s, 2);
        else
            ((float *)rvg_data_bytes(data))[i] = next_value(s, variable);
    rvg_status status = graph_add_constant(graph, variable->name, &desc, data, tensor);

    rvg_data_release(data);
    return status;
}

rvg_status sample_make(const rvg_allocator *allocator, const struct rule *rule,
                       struct sample_choice choice, int nudge, struct sample *sample)
{
    size_t number = choice.number;
    struct sampler s = {rule, number * UINT64_C(0x9E3779B97F4A7C15), number % RANGE_TYPES,
                        .nudge = nudge, .is_roomy = choice.is_roomy};

    s.range = ranges[s.range_type];
    if (s.range_type == AROUND_NUMBER)
        s.range *= fmax(fabs(mentioned_number(&s)), FLT_EPSILON);
    s.is_positive = below(&s, 4) == 0;
    s.varies_shapes = number % 2;
    choose_shape(&s, number % RANKS);
    *sample = (struct sample){.is_extreme = s.range_type >= WIDE};
    RVG_TRY(rvg_graph_create(allocator, &sample->graph));
    add_dimensions(&s, sample);
    for (size_t i = 0; i < rule->variables.count; i++) {
        const struct variable *variable = &rule->variables.items[i];

        if (s.range_type >= ONE_LARGE)
            s.range = i == number / RANGE_TYPES % rule->variables.count ? lopsided_range(&s) : 1;
        sample->bindings[i].is_bound = variable->role != VARIABLE_LET;
        if (variable->role == VARIABLE_NUMBER)
            sample->bindings[i].number = next_value(&s, variable);
        else if (variable->role == VARIABLE_TENSOR)
            RVG_TRY(add_tensor(&s, sample, variable, &sample->bindings[i].tensor));
    }
    return RVG_OK;
}
