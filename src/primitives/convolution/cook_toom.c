#include "primitives/convolution/cook_toom.h"

#include <stdbool.h>

#include "base/runtime_size.h"

/* The fraction p / q. The last point of a rule is infinity, 1 / 0. */
struct point {
    float p, q;
};

struct construction {
    const struct point *points;
    float input_scale, tap_scale, output_scale;
};

OUT_OF_LINE static const struct construction *construction_of(struct cook_toom rule)
{
    static const struct point one[] = {{1, 0}}, four[] = {{0, 1}, {1, 1}, {-1, 1}, {1, 0}};
    static const struct point five[] = {{0, 1}, {1, 1}, {-1, 1}, {0.5f, 1}, {1, 0}};
    /* Points on both sides of 1 keep the powers small, and an f16 holds their products exactly. */
    static const struct point six[] = {{0, 1},    {0.625f, 1}, {-0.625f, 1},
                                       {1.5f, 1}, {-1.5f, 1},  {1, 0}};
    /* No three of these are equal modulo 2, so no divisor is a multiple of 4. An odd one can be
     * undone after sums have wrapped around, but each factor of 2 costs a bit of their range. */
    static const struct point five_integers[] = {{0, 1}, {1, 1}, {-1, 1}, {2, 1}, {1, 0}};
    static const struct point six_integers[] = {{0, 1}, {1, 1}, {-1, 1}, {2, 1}, {-1, 2}, {1, 0}};
    /* By the numbers and the points. In f16, taps are raised away from underflow. */
    static const struct construction constructions[][4] = {
        [IN_F32] = {{one, 1, 1, 1}, {four, 1, 1, 1}, {five, 1, 1, 1}, {six, 1, 1, 1}},
        [IN_F16] = {{one, 1, 1, 1}, {four, 0.5f, 2, 1}, {five, 0.25f, 1, 1}, {six, 0.125f, 2, 1}},
        [IN_INTEGERS] = {
            {one, 1, 1, 1}, {four, 1, 1, 2}, {five_integers, 1, 1, 6}, {six_integers, 1, 1, 30}}};

    return &constructions[rule.numbers][rule.points == 1 ? 0 : rule.points - 3];
}

/* The polynomial q x - p has the point as its root. That of infinity is 1. */
static double constant_term(struct point root)
{
    return root.q == 0 ? 1 : -root.p;
}

static double power(double x, int exponent)
{
    return exponent ? x * power(x, exponent - 1) : 1;
}

/* The value at a point of x ^ exponent, as one of so many terms of a polynomial. */
static double term_at(struct cook_toom rule, int point, int exponent, int terms)
{
    struct point at = construction_of(rule)->points[point];

    return power(at.p, exponent) * power(at.q, terms - 1 - exponent);
}

/* Interpolation divides by the product of a point's distances from the others. Floats do that with
 * the taps, which is free, and integers with the outputs. */
static double divisor(struct cook_toom rule, int point, bool of_outputs)
{
    const struct point *points = construction_of(rule)->points, *at = &points[point];
    double product = 1;

    for (int i = 0; of_outputs == (rule.numbers == IN_INTEGERS) && i < rule.points; i++)
        product *= i == point ? 1 : points[i].q * at->p + constant_term(points[i]) * at->q;
    return product;
}

/* The coefficients of the polynomial whose roots are the other points. */
struct combination cook_toom_inputs(struct cook_toom rule, int point)
{
    const struct construction *c = construction_of(rule);
    struct combination polynomial = {{c->input_scale}};
    double *terms = polynomial.weights;

    for (int root = 0; root < rule.points; root++)
        for (int i = rule.points - 1; root != point && i >= 0; i--)
            terms[i] = (i ? c->points[root].q * terms[i - 1] : 0) +
                       constant_term(c->points[root]) * terms[i];
    return polynomial;
}

struct combination cook_toom_taps(struct cook_toom rule, int point)
{
    struct combination value = {0};

    for (int tap = 0; tap < rule.taps; tap++)
        value.weights[tap] = construction_of(rule)->tap_scale *
                             term_at(rule, point, tap, rule.taps) / divisor(rule, point, false);
    return value;
}

struct combination cook_toom_output(struct cook_toom rule, int output)
{
    struct combination value = {0};

    for (int point = 0; point < rule.points; point++)
        value.weights[point] = construction_of(rule)->output_scale *
                               term_at(rule, point, output, cook_toom_outputs(rule)) /
                               divisor(rule, point, true);
    return value;
}

double cook_toom_scale(struct cook_toom rule)
{
    const struct construction *c = construction_of(rule);

    return c->input_scale * c->tap_scale * c->output_scale;
}
