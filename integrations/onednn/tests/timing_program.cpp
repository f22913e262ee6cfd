// Times a matmul and a convolution, each with a sum and a ReLU, through dnnl.hpp. For plain weights
// and for those in the library's layout, it prints the microseconds of an execution, and what it
// adds to ask for the primitive again.
// usage: timing_program tiny|large RUNS
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <dnnl.hpp>
#include <string>

using namespace dnnl;
using tag = memory::format_tag;

static engine cpu(engine::kind::cpu, 0);
static stream queue(cpu);
static int runs;

template <typename Work> static double least_us(Work work)
{
    double least = 1e30;

    for (int run = 0; run <= runs; run++) {
        auto start = std::chrono::steady_clock::now();

        work();
        std::chrono::duration<double, std::micro> took = std::chrono::steady_clock::now() - start;

        least = std::min(least, took.count());
    }
    return least;
}

static memory::desc floats(const memory::dims &sizes, tag layout)
{
    return {sizes, memory::data_type::f32, layout};
}

static memory ones(const memory::desc &desc)
{
    memory made(desc, cpu);

    std::fill_n(static_cast<float *>(made.get_data_handle()), desc.get_size() / sizeof(float), 1);
    return made;
}

// `describe` makes the primitive descriptor from that of the weights.
template <typename Describe>
static void time_both(const char *name, const memory::desc &plain, Describe describe)
{
    for (const memory::desc &weights : {plain, floats(plain.get_dims(), tag::any)}) {
        primitive_desc desc = describe(weights);
        primitive made(desc);
        memory given = ones(plain), chosen(desc.weights_desc(), cpu);
        std::unordered_map<int, memory> args = {{DNNL_ARG_SRC, ones(desc.src_desc())},
                                                {DNNL_ARG_WEIGHTS, chosen},
                                                {DNNL_ARG_DST, ones(desc.dst_desc())}};

        reorder(given, chosen).execute(queue, given, chosen);
        double kept = least_us([&] { made.execute(queue, args); });
        double again = least_us([&] { primitive(describe(weights)).execute(queue, args); });

        std::printf("%s %s %.2f %.2f\n", name, weights == plain ? "plain" : "any", kept,
                    again - kept);
    }
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    bool is_large = std::string(argv[1]) == "large";
    int rows = is_large ? 8 : 2, width = is_large ? 400 : 2, channels = is_large ? 128 : 2,
        side = is_large ? 7 : 2;
    memory::desc matrix = floats({rows, width}, tag::ab),
                 image = floats({1, channels, side, side}, tag::nhwc);
    const memory::dims units = {1, 1};
    primitive_attr attr;
    post_ops chain;

    runs = std::stoi(argv[2]);
    chain.append_sum();
    chain.append_eltwise(algorithm::eltwise_relu, 0, 0);
    attr.set_post_ops(chain);
    time_both("matmul", floats({width, width}, tag::ab), [&](const memory::desc &weights) {
        return matmul::primitive_desc(cpu, matrix, weights, matrix, attr);
    });
    time_both("convolution", floats({channels, channels, 3, 3}, tag::ohwi),
              [&](const memory::desc &weights) {
                  return convolution_forward::primitive_desc(
                      cpu, prop_kind::forward_inference, algorithm::convolution_direct, image,
                      weights, image, units, units, units, attr);
              });
}
