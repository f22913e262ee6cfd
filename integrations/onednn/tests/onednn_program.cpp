// A program written for oneDNN Graph, which knows nothing of rvgraph. It checks itself against a
// naive convolution, and prints "ok".
#include <oneapi/dnnl/dnnl_graph.hpp>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <future>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>
#include <utility>

#include "check.hpp"

using namespace dnnl::graph;
using type = logical_tensor::data_type;
using layout = logical_tensor::layout_type;
using dims = logical_tensor::dims;
using values = std::vector<float>;

namespace
{

constexpr int channels = 8, side = 6;
enum id : size_t { image, filters, convolved, rectified, residual, sum, foreign };

int live_allocations, allocations;

// It ignores the alignment, and gives no more than malloc promises.
constexpr size_t misalignment = 16;

void *allocate(size_t bytes, size_t)
{
    live_allocations++, allocations++;
    return static_cast<char *>(std::aligned_alloc(64, (bytes + 127) / 64 * 64)) + misalignment;
}

void deallocate(void *memory)
{
    live_allocations--;
    std::free(static_cast<char *>(memory) - misalignment);
}

values made_up(size_t count, int seed)
{
    values made(count);

    for (size_t i = 0; i < count; i++)
        made[i] = float((i * 7 + seed) % 11) / 8 - 0.6f;
    return made;
}

// relu(convolution(x)) in NCHW, with a 3x3 window and padding of 1.
float reference(const values &x, const values &w, int n, int o, int row, int column)
{
    double total = 0;

    for (int i = 0; i < channels * 9; i++) {
        int c = i / 9, r = row + i / 3 % 3 - 1, s = column + i % 3 - 1;

        if (r >= 0 && r < side && s >= 0 && s < side)
            total += x[((n * channels + c) * side + r) * side + s] * w[o * channels * 9 + i];
    }
    return std::max(total, 0.0);
}

logical_tensor unknown(id tensor)
{
    return {tensor, type::f32};
}

logical_tensor weights()
{
    return {filters, type::f32, dims{channels, channels, 3, 3}, layout::strided,
            logical_tensor::property_type::constant};
}

// The ops are added out of order, with no shapes, and one is the caller's own.
std::vector<partition> partitions_of_network()
{
    graph g(dnnl::engine::kind::cpu);
    op convolution(0, op::kind::Convolution, {unknown(image), weights()}, {unknown(convolved)});

    convolution.set_attr<dims>(op::attr::strides, {1, 1})
        .set_attr<dims>(op::attr::dilations, {1, 1})
        .set_attr<dims>(op::attr::pads_begin, {1, 1})
        .set_attr<dims>(op::attr::pads_end, {1, 1})
        .set_attr<std::string>(op::attr::data_format, "NCX")
        .set_attr<std::string>(op::attr::weights_format, "OIX");
    g.add_op(op(2, op::kind::Wildcard, {unknown(rectified)}, {unknown(foreign)}));
    g.add_op(op(1, op::kind::ReLU, {unknown(convolved)}, {unknown(rectified)}));
    g.add_op(convolution);
    g.finalize();
    return g.get_partitions();
}

void check_convolution(const values &x, const values &w, const tensor &y, int batch)
{
    dims strides = y.get_logical_tensor().get_strides();
    const float *got = static_cast<float *>(y.get_data_handle());

    for (int i = 0; i < batch * channels * side * side; i++) {
        int n = i / side / side / channels, c = i / side / side % channels;
        int row = i / side % side, column = i % side;
        float value = got[n * strides[0] + c * strides[1] + row * strides[2] + column * strides[3]];

        CHECK(std::fabs(value - reference(x, w, n, c, row, column)) < 1e-4);
    }
}

void run_convolution(const dnnl::engine &engine, const partition &part, int batch, layout wanted)
{
    logical_tensor source(image, type::f32, dims{batch, channels, side, side}, layout::strided);
    compiled_partition compiled =
        part.compile({source, weights()}, {{rectified, type::f32, -1, wanted}}, engine);
    logical_tensor chosen = compiled.query_logical_tensor(rectified);
    values x = made_up(source.get_mem_size() / sizeof(float), 1), w[2];
    dnnl::stream stream(engine);

    CHECK(chosen.get_dims() == source.get_dims());
    for (int turn = 0; turn < 3; turn++) {
        tensor y(chosen, engine), pad(compiled.get_scratchpad_logical_tensor(), engine);
        values &current = w[turn / 2];

        // Without the constant cache, weights may change where they lie. With it, they may move.
        if (current.empty())
            current = made_up(channels * channels * 9, turn);
        else if (!get_constant_tensor_cache_capacity(dnnl::engine::kind::cpu))
            current[5] += 1;
        compiled.execute(stream, {{source, engine, x.data()}, {weights(), engine, current.data()}},
                         {y}, pad);
        stream.wait();
        if (chosen.get_layout_type() == layout::strided)
            check_convolution(x, current, y, batch);
    }
}

void test_convolution(const dnnl::engine &engine)
{
    std::vector<partition> parts = partitions_of_network();

    CHECK(parts.size() == 2 && parts[0].is_supported() && !parts[1].is_supported());
    CHECK(parts[0].get_ops_num() == 2 && parts[0].get_output_ports()[0].get_id() == rectified);
    for (size_t megabytes : {0, 64}) {
        set_constant_tensor_cache_capacity(dnnl::engine::kind::cpu, megabytes);
        run_convolution(engine, parts[0], 1, layout::any);
        run_convolution(engine, parts[0], 3, layout::strided);
    }
}

// product + residual, stored over the residual, from two threads at once.
void test_in_place(const dnnl::engine &engine)
{
    constexpr int size = 12;
    auto square = [](id tensor) {
        return logical_tensor(tensor, type::f32, dims{size, size}, layout::strided);
    };
    graph g(dnnl::engine::kind::cpu);

    g.add_op(op(0, op::kind::MatMul, {square(image), square(filters)}, {square(convolved)}));
    g.add_op(op(1, op::kind::Add, {square(convolved), square(residual)}, {square(sum)}));
    g.finalize();
    partition part = g.get_partitions().at(0);
    compiled_partition compiled =
        part.compile({square(image), square(filters), square(residual)}, {square(sum)}, engine);
    auto pairs = compiled.get_inplace_ports();

    CHECK(pairs.size() == 1 && pairs[0].first == residual && pairs[0].second == sum);
    auto run = [&](int seed) {
        values a = made_up(size * size, seed), b = made_up(size * size, 5);
        values c = made_up(size * size, 9), expected = c;
        dnnl::stream stream(engine);

        for (int i = 0; i < size * size * size; i++)
            expected[i / size] +=
                a[i / size / size * size + i % size] * b[i % size * size + i / size % size];
        compiled.execute(stream,
                         {{square(image), engine, a.data()},
                          {square(filters), engine, b.data()},
                          {square(residual), engine, c.data()}},
                         {{square(sum), engine, c.data()}});
        stream.wait();
        for (int i = 0; i < size * size; i++)
            CHECK(std::fabs(c[i] - expected[i]) < 1e-4);
    };
    std::thread other(run, 1);

    run(2);
    other.join();
}

std::promise<void> paused, resumed;
thread_local bool pauses;

void *allocate_after_pause(size_t bytes, size_t alignment)
{
    if (std::exchange(pauses, false)) {
        paused.set_value();
        resumed.get_future().wait();
    }
    return std::aligned_alloc(alignment, (bytes + alignment - 1) / alignment * alignment);
}

// One thread stops within the execution that builds the weights in. Others, and a child, go on.
void test_nothing_waits()
{
    allocator pausing(allocate_after_pause, std::free);
    dnnl::engine engine = make_engine_with_allocator(dnnl::engine::kind::cpu, 0, pausing);
    logical_tensor source(image, type::f32, dims{1, channels, side, side}, layout::strided);
    compiled_partition compiled = partitions_of_network()[0].compile(
        {source, weights()}, {{rectified, type::f32, -1, layout::strided}}, engine);
    values x = made_up(channels * side * side, 1), w = made_up(channels * channels * 9, 2);
    auto run = [&](bool slowly) {
        tensor y(compiled.query_logical_tensor(rectified), engine);
        dnnl::stream stream(engine);

        pauses = slowly;
        compiled.execute(stream, {{source, engine, x.data()}, {weights(), engine, w.data()}}, {y});
        check_convolution(x, w, y, 1);
    };
    int status;

    set_constant_tensor_cache_capacity(dnnl::engine::kind::cpu, 64);
    std::thread other(run, true);

    alarm(20);
    paused.get_future().wait();
    run(false);
    if (fork() == 0) {
        alarm(20);
        run(false);
        _exit(0);
    }
    CHECK(wait(&status) > 0 && status == 0);
    resumed.set_value();
    other.join();
}

void test_each_convolution_leads_a_partition()
{
    graph pair(dnnl::engine::kind::cpu);
    auto plane = [](size_t id) {
        return logical_tensor(id, type::f32, dims{1, channels, side, side}, layout::strided);
    };

    for (size_t i = 0; i < 2; i++) {
        op layer(i, op::kind::Convolution, {plane(10 + i), weights()}, {plane(11 + i)});

        for (op::attr list :
             {op::attr::strides, op::attr::dilations, op::attr::pads_begin, op::attr::pads_end})
            layer.set_attr<dims>(list, {1, 1});
        layer.set_attr<std::string>(op::attr::data_format, "NCX");
        layer.set_attr<std::string>(op::attr::weights_format, "OIX");
        pair.add_op(layer);
    }
    pair.finalize();
    std::vector<partition> partitions = pair.get_partitions();

    CHECK(partitions.size() == 2 && partitions[0].is_supported() && partitions[1].is_supported());
}

void test_refusal(const dnnl::engine &engine)
{
    logical_tensor source(image, type::f32, dims{1, channels + 1, side, side}, layout::strided);

    try {
        partitions_of_network()[0].compile({source, weights()},
                                           {{rectified, type::f32, -1, layout::any}}, engine);
        CHECK(!"a wrong number of channels was accepted");
    } catch (const dnnl::error &error) {
        CHECK(error.status != dnnl_success);
    }
}

} // namespace

int main()
{
    dnnl::engine plain(dnnl::engine::kind::cpu, 0);
    allocator counting(allocate, deallocate);

    CHECK(logical_tensor(0, type::f32, dims{2, 3}, dims{8, 1}).get_mem_size() == 64);
    CHECK(logical_tensor(0, type::s4, dims{3, 3}, layout::strided).get_mem_size() == 5);
    test_convolution(make_engine_with_allocator(dnnl::engine::kind::cpu, 0, counting));
    set_constant_tensor_cache_capacity(dnnl::engine::kind::cpu, 0);
    CHECK(allocations > 0 && live_allocations == 0);
    test_in_place(plain);
    test_each_convolution_leads_a_partition();
    test_refusal(plain);
    test_nothing_waits();
    std::puts("ok");
}
