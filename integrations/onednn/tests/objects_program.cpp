// Checks what dnnl.hpp's objects answer, and prints "ok" and the default fpmath mode. It passes
// with oneDNN too. With an argument, it also checks what is particular to rvgraph.
#include <cstring>
#include <dnnl.hpp>
#include <dnnl_debug.h>

#include "check.hpp"

using namespace dnnl;
using type = memory::data_type;
using tag = memory::format_tag;
using dims = memory::dims;

// The status that a statement throws.
#define STATUS_OF(...)                   \
    [&] {                                \
        try {                            \
            __VA_ARGS__;                 \
        } catch (const error &failure) { \
            return failure.status;       \
        }                                \
        return dnnl_success;             \
    }()

static void test_descriptors()
{
    memory::desc image({2, 6, 4, 5}, type::f32, tag::nhwc), row({4, 6}, type::s8, dims{8, 1});

    CHECK(image.get_strides() == dims({120, 1, 30, 6}) && image.get_size() == 960);
    CHECK(image.get_format_kind() == memory::format_kind::blocked && image.get_inner_nblks() == 0);
    CHECK(image.reshape({2, 2, 3, 1, 20}) ==
          memory::desc({2, 2, 3, 1, 20}, type::f32, dims{120, 3, 1, 1, 6}));
    CHECK(STATUS_OF(image.reshape({2, 24, 5})) == dnnl_invalid_arguments);
    CHECK(image.permute_axes({0, 3, 1, 2}) == memory::desc({2, 4, 5, 6}, type::f32, tag::abcd));
    CHECK(image.submemory_desc({1, 2, 4, 5}, {1, 3, 0, 0}).get_submemory_offset() == 123);
    CHECK(STATUS_OF(image.submemory_desc({1, 4, 4, 5}, {1, 3, 0, 0})) == dnnl_invalid_arguments);
    CHECK(memory::desc(image.get_blob()) == image && image != row && row.get_size() == 32);
    CHECK(memory::desc({1, 3}, type::f32, tag::ab) == memory::desc({1, 3}, type::f32, dims{9, 1}));
    CHECK(memory::desc({3, 4}, type::u4, tag::ab).get_size() == 6 && memory::desc().is_zero());
    CHECK(memory::desc({3, 3}, type::f32, tag::any).get_size() == 0);
    CHECK(STATUS_OF(memory::desc({3, 3}, type::f32, tag::abc)) == dnnl_invalid_arguments);
    CHECK(STATUS_OF(memory::desc({3, -2}, type::f32, tag::ab)) == dnnl_invalid_arguments);
}

static void test_attributes()
{
    memory::desc other({1, 3}, type::f32, tag::ab), told;
    primitive_attr attr;
    post_ops chain;
    algorithm kind;
    float alpha, beta;

    chain.append_eltwise(algorithm::eltwise_clip, 1, 2);
    chain.append_binary(algorithm::binary_max, other);
    attr.set_post_ops(chain);
    while (chain.len() < 32)
        chain.append_prelu(0);
    CHECK(STATUS_OF(chain.append_sum()) == dnnl_out_of_memory && attr.get_post_ops().len() == 2);
    attr.get_post_ops().get_params_eltwise(0, kind, alpha, beta);
    CHECK(kind == algorithm::eltwise_clip && alpha == 1 && beta == 2);
    attr.get_post_ops().get_params_binary(1, kind, told);
    CHECK(kind == algorithm::binary_max && told == other &&
          chain.kind(2) == primitive::kind::prelu);
    CHECK(STATUS_OF(post_ops().append_eltwise(algorithm::binary_add, 0, 0)) ==
          dnnl_invalid_arguments);
}

static void test_queries(const engine &cpu)
{
    memory::desc source({1, 4, 9, 9}, type::f32, tag::nchw), bias({8}, type::f32, tag::a);
    convolution_forward::primitive_desc desc(
        cpu, prop_kind::forward_inference, algorithm::convolution_direct, source,
        {{8, 4, 3, 3}, type::f32, tag::any}, bias, {{1, 8, 4, 7}, type::f32, tag::any}, {2, 1},
        {0, 0}, {0, 0});
    convolution_forward made(desc);

    CHECK(desc.src_desc() == source && desc.bias_desc() == bias && desc.workspace_desc().is_zero());
    CHECK(desc.dst_desc().get_size() >= 8 * 4 * 7 * 4 && desc.weights_desc().get_dims()[0] == 8);
    CHECK(desc.get_strides() == dims({2, 1}) &&
          desc.get_prop_kind() == prop_kind::forward_inference);
    CHECK(desc.get_algorithm() == algorithm::convolution_direct && desc.get_engine() == cpu);
    CHECK(made.get_kind() == primitive::kind::convolution &&
          desc.scratchpad_desc().get_size() == 0);
    CHECK(dnnl_primitive_desc_query_s32(desc.get(), dnnl_query_num_of_inputs_s32, 0) == 3);
    CHECK(STATUS_OF(matmul::primitive_desc(
              cpu, {{2, 3}, type::f32, tag::ab}, {{4, 5}, type::f32, tag::ab},
              {{2, 5}, type::f32, tag::ab})) == dnnl_invalid_arguments);
}

// A sum past 2^24 is exact, and a scale may be a host scalar.
static void test_integer_products(const engine &cpu, stream &queue)
{
    constexpr int depth = 2049;
    std::vector<uint8_t> a(depth, 255);
    std::vector<int8_t> b(depth, 63);
    int32_t sum = 0;
    memory left({{1, depth}, type::u8, tag::ab}, cpu, a.data()),
        right({{depth, 1}, type::s8, tag::ab}, cpu, b.data());
    memory result({{1, 1}, type::s32, tag::ab}, cpu, &sum);
    std::unordered_map<int, memory> args = {
        {DNNL_ARG_SRC, left}, {DNNL_ARG_WEIGHTS, right}, {DNNL_ARG_DST, result}};
    primitive_attr attr;
    auto multiply = [&] {
        matmul({cpu, left.get_desc(), right.get_desc(), result.get_desc(), attr})
            .execute(queue, args);
        queue.wait();
    };

    multiply();
    CHECK(sum == depth * 255 * 63);
    attr.set_host_scale(DNNL_ARG_SRC);
    args[DNNL_ARG_ATTR_SCALES | DNNL_ARG_SRC] =
        memory(memory::desc::host_scalar(type::f32), 1.f / 255);
    multiply();
    CHECK(sum == depth * 63);
}

// Weights in the library's own layout may be packed, but a change to them is always seen.
static void test_chosen_weights(const engine &cpu, stream &queue)
{
    std::vector<float> x(40, 1), w(40 * 3);
    float y[3];
    memory source({{1, 40}, type::f32, tag::ab}, cpu, x.data()),
        plain({{40, 3}, type::f32, tag::ab}, cpu, w.data());
    memory result({{1, 3}, type::f32, tag::ab}, cpu, y);
    matmul::primitive_desc desc(cpu, source.get_desc(), {{40, 3}, type::f32, tag::any},
                                result.get_desc());
    memory first(desc.weights_desc(), cpu), second(desc.weights_desc(), cpu);
    memory alias(desc.weights_desc(), cpu, first.get_data_handle());
    size_t bytes = desc.weights_desc().get_size();
    auto load = [&](memory &weights, float value) {
        std::fill(w.begin(), w.end(), value);
        reorder(plain, weights).execute(queue, plain, weights);
        queue.wait();
    };
    auto weight_in = [&](memory &weights) {
        matmul(desc).execute(
            queue, {{DNNL_ARG_SRC, source}, {DNNL_ARG_WEIGHTS, weights}, {DNNL_ARG_DST, result}});
        queue.wait();
        return y[2] / 40;
    };

    load(first, 1);
    load(second, 2);
    CHECK(weight_in(first) == 1 && weight_in(second) == 2 && weight_in(first) == 1);
    load(alias, 3);
    CHECK(weight_in(first) == 3);
    std::memcpy(first.get_data_handle(), second.get_data_handle(), bytes);
    CHECK(weight_in(first) == 2);
    std::memset(first.get_data_handle(), 0, bytes);
    CHECK(weight_in(first) == 0);
    load(first, 4);
    CHECK(weight_in(first) == 4);
    first.set_data_handle(second.get_data_handle());
    CHECK(weight_in(first) == 2);
    reorder(first, plain).execute(queue, first, plain);
    queue.wait();
    CHECK(w.front() == 2 && w.back() == 2);
}

static void test_empty_tensors(const engine &cpu, stream &queue)
{
    float y[2] = {5, 5};
    memory none({{0, 3}, type::f32, tag::ab}, cpu), result({{1, 2}, type::f32, tag::ab}, cpu, y);
    memory left({{1, 0}, type::f32, tag::ab}, cpu), right({{0, 2}, type::f32, tag::ab}, cpu);

    reorder(none, none).execute(queue, none, none);
    matmul({cpu, left.get_desc(), right.get_desc(), result.get_desc()})
        .execute(queue, {{DNNL_ARG_SRC, left}, {DNNL_ARG_WEIGHTS, right}, {DNNL_ARG_DST, result}});
    CHECK(y[0] == 0 && y[1] == 0);
}

static void test_stochastic_rounding(const engine &cpu, stream &queue)
{
    std::vector<float> x(1000, 1 + 0x1p-9f);
    std::vector<uint16_t> y(x.size());
    int32_t seed = 7, raised = 0;
    memory from({{1000}, type::f32, tag::a}, cpu, x.data()),
        to({{1000}, type::bf16, tag::a}, cpu, y.data());
    primitive_attr attr;

    attr.set_rounding_mode(DNNL_ARG_DST, rounding_mode::stochastic);
    reorder(reorder::primitive_desc(from, to, attr))
        .execute(queue,
                 {{DNNL_ARG_SRC, from},
                  {DNNL_ARG_DST, to},
                  {DNNL_ARG_ATTR_ROUNDING_SEED, memory({{1}, type::s32, tag::a}, cpu, &seed)}});
    for (uint16_t bits : y)
        raised += bits - 0x3f80;
    CHECK(raised > 200 && raised < 300);
}

static void test_refusals(const engine &cpu, stream &queue)
{
    memory::desc image({1, 16, 4, 4}, type::f32, tag::nchw), wide({4}, type::f64, tag::a);
    memory whole(image, cpu), small({{4}, type::f32, tag::a}, cpu);
    primitive_attr attr;

    CHECK(STATUS_OF(memory::desc({1, 16, 4, 4}, type::f32, tag::nChw8c)) == dnnl_unimplemented);
    CHECK(STATUS_OF(concat::primitive_desc(cpu, 1, {image, image})) == dnnl_unimplemented);
    CHECK(STATUS_OF(reorder::primitive_desc(cpu, wide, cpu, wide)) == dnnl_unimplemented);
    attr.set_scales_mask(DNNL_ARG_WEIGHTS, 0);
    CHECK(STATUS_OF(reorder::primitive_desc(cpu, image, cpu, image, attr)) == dnnl_unimplemented);
    CHECK(STATUS_OF(reorder(whole, whole).execute(queue, whole, small)) == dnnl_invalid_arguments);
    CHECK(STATUS_OF(reorder(whole, whole).execute(queue, {{DNNL_ARG_SRC, whole}})) ==
          dnnl_invalid_arguments);
}

int main(int argc, char **)
{
    engine cpu(engine::kind::cpu, 0);
    stream queue(cpu);

    test_descriptors();
    test_attributes();
    test_queries(cpu);
    test_integer_products(cpu, queue);
    test_chosen_weights(cpu, queue);
    if (argc > 1) {
        test_stochastic_rounding(cpu, queue);
        test_empty_tensors(cpu, queue);
        test_refusals(cpu, queue);
    }
    std::printf("ok %s\n", dnnl_fpmath_mode2str(convert_to_c(primitive_attr().get_fpmath_mode())));
}
