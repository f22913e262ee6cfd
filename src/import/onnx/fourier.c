/* A short transform is one product with a table. A long one is factored as by Cooley and Tukey,
 * with radices so large that each stage is a product too. One with no small factor becomes a
 * convolution, as by Bluestein. So work grows as n log n, and tables as n.
 *
 * Samples are [..., count, parts]. Between stages, numbers lie in planes: [..., parts, count]. */
#include "import/onnx/fourier.h"

#include <math.h>

#include "base/util.h"

enum {
    MOST_DIRECT_COST = 260,  /* multiply-adds for each sample, up to which one product is fastest */
    MOST_DIRECT_PRIME = 384, /* and the length up to which it beats a convolution */
    MOST_RADIX = 32,
    MOST_LENGTH = 1 << 22
};

struct complex {
    double parts[COMPLEX];
};

double onnx_cosine(int64_t k, int64_t n)
{
    k %= n;
    k = 2 * k > n ? n - k : k;
    return sin(M_PI * (double)(n - 4 * k) / (double)(2 * n));
}

/* The k-th power of the n-th root of unity that turns the transform's way. */
static struct complex root(const struct fourier *t, int64_t k, int64_t n)
{
    double sine = onnx_cosine(4 * (k % n) + 3 * n, 4 * n);

    return (struct complex){{onnx_cosine(k, n), t->is_inverse ? sine : -sine}};
}

/* What part `from` of a number gives to part `to` of its product with `factor`. */
static float share(struct complex factor, int from, int to)
{
    return (float)(from > to ? -factor.parts[1] : factor.parts[from != to]);
}

static float *floats_of(const struct value *table)
{
    return table->data ? rvg_data_bytes(table->data) : NULL;
}

static int64_t from_end(const struct value *x, int back)
{
    return x->desc.rank >= back ? x->desc.dims[x->desc.rank - back] : 1;
}

/* Replaces the last `count` axes. */
static struct value *reshape_end(struct node *node, struct value *x, int count, struct ints dims)
{
    rvg_tensor_desc shape = x->desc;

    shape.rank -= count;
    if (!onnx_supports(node, shape.rank + dims.count <= RVG_MAX_RANK, "a signal of this rank"))
        return x;
    for (size_t i = 0; i < dims.count; i++)
        shape.dims[shape.rank++] = dims.items[i];
    return onnx_reshape(node, x, DIMS(shape));
}

/* Swaps the axis that is `back` from the end with the next. */
static struct value *swapped(struct node *node, struct value *x, int back)
{
    int64_t order[RVG_MAX_RANK];
    int first = x->desc.rank - back;

    for (int axis = 0; axis < x->desc.rank; axis++)
        order[axis] = axis + (axis == first) - (axis == first + 1);
    return onnx_transpose(node, x, (struct ints){order, x->desc.rank});
}

/* Cuts the axis that is `back` from the end to `size`, or fills it with zeros. */
static struct value *resized(struct node *node, struct value *x, int back, int64_t size)
{
    int64_t kept = onnx_derive(node, RVG_DIM_MIN, from_end(x, back), size);
    rvg_tensor_desc rest = x->desc;
    int axis = x->desc.rank - back;

    if (node->status != RVG_OK)
        return x;
    x = onnx_slice(node, x, axis, 0, kept);
    if (kept == size)
        return x;
    rest.dims[axis] = onnx_derive(node, RVG_DIM_SUBTRACT, size, kept);
    return onnx_concat(node, x, onnx_broadcast(node, onnx_scalar(node, x, 0), DIMS(rest)), axis);
}

/* For each start below `starts`, the matrix that takes a row of the samples start, start +
 * starts... to their share of the bins: in planes, or with their parts side by side. */
static struct value *matrices_of(struct node *node, const struct fourier *t, int64_t starts,
                                 int64_t samples, int64_t parts, bool in_planes)
{
    int64_t height = samples * parts, width = t->bins * t->parts;
    struct value *matrices = onnx_constant(
        node, RVG_F32, starts > 1 ? INTS(starts, height, width) : INTS(height, width));
    struct complex *roots = onnx_allocate(node, t->length, sizeof *roots);
    float *elements = floats_of(matrices);

    for (int64_t k = 0; roots && k < t->length; k++) {
        roots[k] = root(t, k, t->length);
        roots[k].parts[0] *= t->scale;
        roots[k].parts[1] *= t->scale;
    }
    for (int64_t row = 0; roots && elements && row < starts * height; row++)
        for (int64_t i = 0; i < width; i++) {
            int64_t sample = row % height / parts * starts + row / height;
            int64_t bin = in_planes ? i % t->bins : i / t->parts;
            int64_t part = in_planes ? i / t->bins : i % t->parts;

            *elements++ = share(roots[sample * bin % t->length], row % parts, part);
        }
    return matrices;
}

static struct value *direct(struct node *node, struct value *x, const struct fourier *t,
                            bool in_planes)
{
    int64_t samples = from_end(x, 2), parts = from_end(x, 1);
    struct value *matrix = matrices_of(node, t, 1, samples, parts, in_planes);
    struct value *y = APPLY(node, "MatMul", reshape_end(node, x, 2, INTS(samples * parts)), matrix);

    return reshape_end(node, y, 1, in_planes ? INTS(t->parts, t->bins) : INTS(t->bins, t->parts));
}

/* The product of complex planes and the factors real + i * imaginary. `crossed` holds the planes
 * -imaginary and imaginary. */
static struct value *times(struct node *node, struct value *x, struct value *real,
                           struct value *crossed)
{
    int64_t starts[RVG_MAX_RANK] = {0}, steps[RVG_MAX_RANK] = {1, 1, 1, 1, 1, 1, 1, 1};
    int rank = x->desc.rank;

    if (node->status != RVG_OK)
        return x;
    starts[rank - 2] = 1;
    steps[rank - 2] = -1;
    struct value *other =
        onnx_apply(node, (struct op_call){"Slice", OPERANDS(x),
                                          RVG_ATTRS(RVG_INT_ARRAY("starts", starts, rank),
                                                    INTS_ATTR("sizes", DIMS(x->desc)),
                                                    RVG_INT_ARRAY("steps", steps, rank))});
    struct value *straight = APPLY(node, "Multiply", x, real);

    return APPLY(node, "Add", straight, APPLY(node, "Multiply", other, crossed));
}

/* Multiplies [..., rows, 2, columns] by the root of the length to the power of row * column. */
static struct value *twiddled(struct node *node, struct value *x, const struct fourier *t)
{
    int64_t rows = from_end(x, 3), columns = from_end(x, 1);
    struct value *real = onnx_constant(node, RVG_F32, INTS(rows, 1, columns));
    struct value *crossed = onnx_constant(node, RVG_F32, INTS(rows, COMPLEX, columns));

    for (int64_t row = 0; crossed->data && row < rows; row++)
        for (int64_t column = 0; column < columns; column++) {
            struct complex factor = root(t, row * column, t->length);

            floats_of(real)[row * columns + column] = share(factor, 0, 0);
            floats_of(crossed)[2 * row * columns + column] = share(factor, 1, 0);
            floats_of(crossed)[(2 * row + 1) * columns + column] = share(factor, 0, 1);
        }
    return times(node, x, real, crossed);
}

/* The greatest factor that leaves the other at least as long, so that it fills the vectors. */
static int64_t radix_of(int64_t length)
{
    int64_t radix = MOST_RADIX;

    while (radix > 1 && (length % radix || radix * radix > length))
        radix--;
    return radix;
}

static bool is_direct(const struct value *x, const struct fourier *t)
{
    return from_end(x, 1) * t->bins * t->parts <= MOST_DIRECT_COST ||
           (radix_of(t->length) == 1 && t->length <= MOST_DIRECT_PRIME);
}

static struct value *planes_of(struct node *node, struct value *x, const struct fourier *t);

/* Takes [..., starts, samples, parts] to [..., starts, 2, samples]: the transform of each start's
 * samples, times its twiddle factors. Where those would make short rows, each start has a matrix
 * that includes them. Elsewhere the starts join the axis before them, so that the rank does not
 * grow with each stage. */
static struct value *first_stages(struct node *node, struct value *x, const struct fourier *t)
{
    int64_t batch = from_end(x, 4), starts = from_end(x, 3), samples = from_end(x, 2);
    int64_t parts = from_end(x, 1);
    struct fourier each = {samples, samples, COMPLEX, t->is_inverse, 1};

    if (samples <= MOST_RADIX) {
        each.length = t->length;
        x = swapped(node, reshape_end(node, x, 2, INTS(samples * parts)), 3);
        x = APPLY(node, "MatMul", x, matrices_of(node, &each, starts, samples, parts, true));
        return reshape_end(node, swapped(node, x, 3), 1, INTS(COMPLEX, samples));
    }
    x = reshape_end(node, x, 4,
                    INTS(onnx_derive(node, RVG_DIM_MULTIPLY, batch, starts), samples, parts));
    x = reshape_end(node, planes_of(node, x, &each), 3, INTS(batch, starts, COMPLEX, samples));
    return twiddled(node, x, t);
}

/* Transforms every radix-th sample from each start, and then across the starts. */
static struct value *factored(struct node *node, struct value *x, const struct fourier *t)
{
    int64_t radix = radix_of(t->length), rest = t->length / radix, parts = from_end(x, 1);
    struct fourier last = {radix, divide_up(t->bins, rest), t->parts, t->is_inverse, t->scale};
    struct value *matrix = swapped(node, matrices_of(node, &last, 1, radix, COMPLEX, true), 2);

    x = reshape_end(node, resized(node, x, 2, t->length), 2, INTS(rest, radix, parts));
    x = first_stages(node, swapped(node, x, 3), t);
    x = APPLY(node, "MatMul", matrix, reshape_end(node, x, 3, INTS(radix * COMPLEX, rest)));
    return resized(node, reshape_end(node, x, 2, INTS(t->parts, last.bins * rest)), 1, t->bins);
}

/* The product of planes, which may be real, and constant complex ones. */
static struct value *times_planes(struct node *node, struct value *x, struct value *factors)
{
    struct value *signs = onnx_constant(node, RVG_F32, INTS(COMPLEX, 1));
    int axis = factors->desc.rank - 2;

    if (!signs->data || from_end(x, 2) == REAL)
        return APPLY(node, "Multiply", x, factors);
    floats_of(signs)[0] = -1;
    floats_of(signs)[1] = 1;
    struct value *crossed = APPLY(node, "Multiply", onnx_slice(node, factors, axis, 1, 1), signs);

    return times(node, x, onnx_slice(node, factors, axis, 0, 1), crossed);
}

/* The planes of root^(k * k / 2) for `count` values of k from `first`, or of their conjugates. */
static struct value *chirp(struct node *node, const struct fourier *t, int64_t first, int64_t count,
                           bool conjugates)
{
    struct value *table = onnx_constant(node, RVG_F32, INTS(1, COMPLEX, count));

    for (int64_t i = 0; table->data && i < count; i++) {
        struct complex factor = root(t, (first + i) * (first + i), 2 * t->length);

        floats_of(table)[i] = share(factor, 0, 0);
        floats_of(table)[count + i] = share(factor, conjugates, !conjugates);
    }
    return table;
}

/* As n * k is (n * n + k * k - (k - n) * (k - n)) / 2, the transform is a convolution with a chirp,
 * between two products with one. A longer transform, of a power of two, computes it. */
static struct value *convolved(struct node *node, struct value *x, const struct fourier *t)
{
    int64_t samples = from_end(x, 2), span = samples + t->bins - 1, length = 1;

    while (length < span)
        length *= 2;
    struct fourier forward = {length, length, COMPLEX, false, 1};
    struct fourier inverse = {length, span, COMPLEX, true, t->scale / (double)length};
    struct value *filter = swapped(node, chirp(node, t, 1 - samples, span, true), 2);

    filter = planes_of(node, filter, &forward);
    x = swapped(node, x, 2);
    x = times_planes(node, x, chirp(node, t, 0, samples, false));
    x = times_planes(node, planes_of(node, swapped(node, x, 2), &forward), filter);
    x = planes_of(node, swapped(node, x, 2), &inverse);
    if (node->status != RVG_OK)
        return x;
    x = onnx_slice(node, x, x->desc.rank - 1, samples - 1, t->bins);
    return resized(node, times_planes(node, x, chirp(node, t, 0, t->bins, false)), 2, t->parts);
}

/* The samples are a fixed number, up to the length, and an axis stands before them. */
static struct value *planes_of(struct node *node, struct value *x, const struct fourier *t)
{
    if (node->status != RVG_OK)
        return x;
    if (is_direct(x, t))
        return direct(node, x, t, true);
    return radix_of(t->length) > 1 ? factored(node, x, t) : convolved(node, x, t);
}

struct value *onnx_fourier(struct node *node, struct value *x, struct fourier transform)
{
    int64_t most = onnx_bounds(node, from_end(x, 2)).high;
    rvg_tensor_desc result = x->desc;

    if (!onnx_supports(node, transform.length <= MOST_LENGTH, "a transform longer than 2^22"))
        return x;
    x = resized(node, x, 2, min_of(max_of(most, 1), transform.length));
    if (result.rank == 2)
        x = reshape_end(node, x, 2, INTS(1, from_end(x, 2), from_end(x, 1)));
    x = is_direct(x, &transform) ? direct(node, x, &transform, false)
                                 : swapped(node, planes_of(node, x, &transform), 2);
    result.dims[result.rank - 2] = transform.bins;
    result.dims[result.rank - 1] = transform.parts;
    return onnx_reshape(node, x, DIMS(result));
}
