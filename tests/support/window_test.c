#include "support/window_test.h"

#include <float.h>
#include <math.h>

#include "primitives/window/geometry.h"

void random_window(struct trial *trial, int rank, struct window *window, int64_t *dims)
{
    struct random *random = &trial->random;

    for (int i = 0; i < rank - 2; i++) {
        bool is_last = i == rank - 3;
        int64_t size = random_between(random, 1, is_last && random_one_in(random, 3) ? 8 : 3);
        int64_t dilation = random_one_in(random, 3) ? random_between(random, 2, 4) : 1;
        int64_t extent = (size - 1) * dilation + 1;

        window->size[i] = size;
        window->dilation[i] = dilation;
        window->stride[i] = random_one_in(random, 2) ? random_between(random, 2, 3) : 1;
        window->pad_begin[i] = random_between(random, 0, extent / 2 + random_one_in(random, 4));
        window->pad_end[i] = random_between(random, 0, extent / 2 + random_one_in(random, 4));
        dims[2 + i] = max_of(extent - window->pad_begin[i] - window->pad_end[i], 1) +
                      random_between(random, 0, is_last ? 36 >> (rank - 3) : 8 - rank);
    }
}

struct window square_window(int64_t size, int64_t stride, int64_t dilation)
{
    int64_t pad = size / 2 * dilation;

    return (struct window){
        {size, size}, {stride, stride}, {dilation, dilation}, {pad, pad}, {pad, pad}};
}

struct memory_desc windowed(const struct window *window, const struct memory_desc *input,
                            int64_t channels)
{
    int64_t dims[RVG_MAX_RANK] = {input->dims[0], channels};

    for (int i = 0; i < input->rank - 2; i++) {
        int64_t padded = window->pad_begin[i] + input->dims[2 + i] + window->pad_end[i];

        dims[2 + i] =
            (padded - (window->size[i] - 1) * window->dilation[i] - 1) / window->stride[i] + 1;
    }
    return memory_channels_last(RVG_F32, input->rank, dims);
}

int64_t tap_count(const struct window *window, int rank)
{
    int64_t count = 1;

    for (int i = 0; i < rank - 2; i++)
        count *= window->size[i];
    return count;
}

struct tap tap_at(const struct window *window, const struct memory_desc *input,
                  struct position output, int64_t index)
{
    struct tap tap = {output, {{output.at[1]}}, true, true};

    for (int i = 0; i < input->rank - 2; index /= window->size[i++]) {
        int64_t k = index % window->size[i];
        int64_t at =
            output.at[2 + i] * window->stride[i] + k * window->dilation[i] - window->pad_begin[i];

        tap.weight.at[2 + i] = k;
        tap.input.at[2 + i] = at;
        tap.is_inside &= at >= 0 && at < input->dims[2 + i];
        tap.is_within_padding &= at < input->dims[2 + i] + window->pad_end[i];
    }
    return tap;
}

double naive_pool(const struct trial *trial, const struct window *window, int64_t algorithm,
                  const struct memory_desc *input,
                  double (*get)(const struct trial *, struct position), struct position output)
{
    double sum = 0, most = -INFINITY, count = 0;

    for (int64_t i = 0; i < tap_count(window, input->rank); i++) {
        struct tap tap = tap_at(window, input, output, i);

        count += algorithm == POOL_AVERAGE_WITH_PADDING ? tap.is_within_padding : tap.is_inside;
        if (tap.is_inside) {
            double value = get(trial, tap.input);

            sum += value;
            most = value > most || isnan(value) ? value : most;
        }
    }
    if (algorithm == POOL_MAX)
        return count > 0 ? most : -FLT_MAX;
    return sum / fmax(count, 1);
}
