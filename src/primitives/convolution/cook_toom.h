/* Winograd's minimal filtering along one axis, by Cook and Toom's construction: evaluate inputs and
 * taps at a few points, multiply point by point, and interpolate. */
#ifndef PRIMITIVES_CONVOLUTION_COOK_TOOM_H
#define PRIMITIVES_CONVOLUTION_COOK_TOOM_H

/* More points would lose too many of an f32's bits. */
enum { MAX_POINTS = 6 };

/* What a rule computes in. That decides its points, and where its divisions go. */
enum cook_toom_numbers {
    IN_F32,
    IN_F16,      /* no combination of inputs is larger than the largest of them */
    IN_INTEGERS, /* all weights are integers */
};

/* `points` inputs give points - taps + 1 outputs. There are 4 to 6 points, or 1 for a single tap.
 */
struct cook_toom {
    int points, taps;
    enum cook_toom_numbers numbers;
};

static inline int cook_toom_outputs(struct cook_toom rule)
{
    return rule.points - rule.taps + 1;
}

/* A weighted sum. Entries that stand for nothing are 0. */
struct combination {
    double weights[MAX_POINTS];
};

/* A point's two factors, from the inputs and from the taps; and an output, from the products. */
struct combination cook_toom_inputs(struct cook_toom rule, int point);
struct combination cook_toom_taps(struct cook_toom rule, int point);
struct combination cook_toom_output(struct cook_toom rule, int output);

/* Outputs come out so many times as large as they should be. */
double cook_toom_scale(struct cook_toom rule);

#endif
