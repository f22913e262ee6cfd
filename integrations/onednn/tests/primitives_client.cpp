// Runs seeded primitives through dnnl.hpp, and prints one line for each: what it is, the type of
// its destination, and the bytes of that in hex. Two libraries should print much the same.
// usage: primitives_client FAMILY FIRST_SEED COUNT
#include <algorithm>
#include <cstdio>
#include <cstring>
#include <dnnl.hpp>
#include <dnnl_debug.h>
#include <map>
#include <random>
#include <string>

using namespace dnnl;
using type = memory::data_type;
using tag = memory::format_tag;
using dims = memory::dims;

static bool is_integer(type t)
{
    return t == type::s32 || t == type::s8 || t == type::u8 || t == type::s4 || t == type::u4;
}

static std::string text_of(const dims &values)
{
    std::string text;
    for (auto value : values)
        text += (text.empty() ? "" : "x") + std::to_string(value);
    return text;
}

static const char *name_of(type t)
{
    return dnnl_dt2str(memory::convert_to_c(t));
}

// Floats have so few bits that every type holds them.
static void store(type t, void *data, size_t index, float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    uint16_t half = value == 0 ? 0 : bits >> 16 & 0x8000 | (bits & 0x7fffffff) - (112 << 23) >> 13;
    auto bytes = static_cast<uint8_t *>(data);

    switch (t) {
    case type::f32: static_cast<float *>(data)[index] = value; break;
    case type::bf16: static_cast<uint16_t *>(data)[index] = bits >> 16; break;
    case type::f16: static_cast<uint16_t *>(data)[index] = half; break;
    case type::s32: static_cast<int32_t *>(data)[index] = int(value); break;
    default: bytes[index] = uint8_t(int(value));
    }
}

struct trial {
    engine cpu{engine::kind::cpu, 0};
    stream queue{cpu};
    std::mt19937 random;
    std::string label;
    primitive_attr attr;
    post_ops chain;
    std::unordered_map<int, memory> args;
    // Sums of the data are exact. Until something rounds, a comparison cannot go either way.
    bool is_exact = true;
    // Some of oneDNN's x86 kernels disagree with its own reference: on a select post-op, on slopes
    // along other axes than the channels, and outside products on any binary post-op of a permuted
    // destination.
    bool needs_reference = false;
    int prelu_mask = -1; // one for the chain, since that reference mixes up different ones

    int between(int low, int high)
    {
        return low + int(random() % (high - low + 1));
    }
    bool one_in(int n)
    {
        return between(1, n) == 1;
    }
    template <typename T> T any_of(std::initializer_list<T> choices)
    {
        return choices.begin()[between(0, int(choices.size()) - 1)];
    }
    void note(const std::string &text)
    {
        label += " " + text;
    }

    dims shape(int rank, int most)
    {
        dims sizes(rank);
        for (auto &size : sizes)
            size = between(1, most);
        return sizes;
    }

    dims broadcast_from(dims sizes)
    {
        int mask = one_in(3) ? -1 : between(0, 63);
        for (size_t axis = 0; axis < sizes.size(); axis++)
            sizes[axis] = mask >> axis & 1 ? sizes[axis] : 1;
        return sizes;
    }

    // Dense, with the axes from `first` on in any order.
    memory::desc layout(const dims &sizes, type t, int first = 0)
    {
        std::vector<int> order;
        dims strides(sizes.size());
        memory::dim stride = 1;
        bool shuffles = one_in(2);

        for (int axis = 0; axis < int(sizes.size()); axis++)
            order.insert(order.begin() + (shuffles && axis > first ? between(first, axis) : axis),
                         axis);
        for (size_t i = order.size(); i-- > 0; stride *= sizes[order[i]])
            strides[order[i]] = stride;
        note(name_of(t) + ("[" + text_of(sizes) + "/" + text_of(strides) + "]"));
        return {sizes, t, strides};
    }

    // Floats are those integers divided by 8. A 4-bit tensor gets any bytes.
    memory &fill(int arg, const memory::desc &desc, int low = -16, int high = 16)
    {
        memory &made = args[arg] = memory(desc, cpu);
        type t = desc.get_data_type();
        int lift = t == type::u8 && low < 0 ? -low : 0;

        for (size_t i = 0; i < desc.get_size() / memory::data_type_size(t); i++)
            store(t, made.get_data_handle(), i,
                  (between(low, high) + lift) / (is_integer(t) ? 1.f : 8));
        return made;
    }

    static memory::dim count_in(const dims &sizes, int mask)
    {
        memory::dim count = 1;
        for (size_t axis = 0; axis < sizes.size(); axis++)
            count *= mask >> axis & 1 ? sizes[axis] : 1;
        return count;
    }

    // Powers of two, so that scaling is exact.
    void fill_scales(int arg, memory::dim count)
    {
        auto scales = static_cast<float *>(
            fill(DNNL_ARG_ATTR_SCALES | arg, {{count}, type::f32, tag::a}).get_data_handle());
        for (memory::dim i = 0; i < count; i++)
            scales[i] = any_of({0.0625f, 0.125f, 0.25f});
    }

    void maybe_scale(int arg, const dims &sizes = {}, int mask = 0)
    {
        if (one_in(4))
            return;
        mask = one_in(3) ? 0 : mask;
        note("scale" + std::to_string(arg) + ":" + std::to_string(mask));
        attr.set_scales_mask(arg, mask);
        fill_scales(arg, count_in(sizes, mask));
    }

    // It may lie outside the range of its operand's type.
    void maybe_shift(int arg, const dims &sizes = {}, int mask = 0)
    {
        if (one_in(2))
            return;
        mask = one_in(3) ? mask : 0;
        note("zero" + std::to_string(arg) + ":" + std::to_string(mask));
        attr.set_zero_points_mask(arg, mask);
        fill(DNNL_ARG_ATTR_ZERO_POINTS | arg, {{count_in(sizes, mask)}, type::s32, tag::a}, -3, 9);
    }

    struct function {
        algorithm kind;
        float alpha, beta;
    };

    // Roots and logarithms are only for an eltwise primitive, whose source can be kept positive.
    function any_function(bool is_positive)
    {
        using a = algorithm;
        function f = {
            any_of({a::eltwise_relu, a::eltwise_relu, a::eltwise_tanh, a::eltwise_elu,
                    a::eltwise_abs, a::eltwise_linear, a::eltwise_soft_relu, a::eltwise_hardsigmoid,
                    a::eltwise_logistic, a::eltwise_gelu_tanh, a::eltwise_gelu_erf,
                    a::eltwise_swish, a::eltwise_clip, a::eltwise_clip_v2, a::eltwise_mish,
                    a::eltwise_hardswish, is_exact ? a::eltwise_round : a::eltwise_abs}),
            between(1, 4) / 4.f, between(4, 8) / 4.f};

        if (is_positive)
            f.kind = any_of({a::eltwise_sqrt, a::eltwise_log, a::eltwise_pow, a::eltwise_exp,
                             a::eltwise_square});
        if (f.kind == a::eltwise_relu && one_in(2))
            f.alpha = 0;
        if (f.kind == a::eltwise_hardswish || f.kind == a::eltwise_hardsigmoid)
            f.beta -= 1;
        is_exact &=
            f.kind == a::eltwise_relu || f.kind == a::eltwise_abs || f.kind == a::eltwise_round;
        note("eltwise" + std::to_string(int(f.kind)));
        return f;
    }

    algorithm any_binary()
    {
        using a = algorithm;
        algorithm kind = is_exact && one_in(4)
                             ? any_of({a::binary_ge, a::binary_gt, a::binary_le, a::binary_lt,
                                       a::binary_eq, a::binary_ne})
                             : any_of({a::binary_add, a::binary_sub, a::binary_mul, a::binary_div,
                                       a::binary_max, a::binary_min, a::binary_select});

        is_exact &= kind != a::binary_div && kind != a::binary_mul;
        note("binary" + std::to_string(int(kind) - int(a::binary_add)));
        return kind;
    }

    void append_binary(const dims &sizes)
    {
        int prefix = DNNL_ARG_ATTR_MULTIPLE_POST_OP(chain.len());
        algorithm kind = any_binary();
        type t = any_of({type::f32, type::f32, type::bf16, type::s8, type::u8});
        memory::desc other = layout(broadcast_from(sizes), t, int(sizes.size()));

        dims strides = args[DNNL_ARG_DST].get_desc().get_strides();

        needs_reference |=
            !args.count(DNNL_ARG_WEIGHTS) && !std::is_sorted(strides.rbegin(), strides.rend());
        fill(prefix | DNNL_ARG_SRC_1, other, kind == algorithm::binary_div ? 4 : -8, 8);
        if (kind != algorithm::binary_select)
            return chain.append_binary(kind, other);
        memory::desc condition = layout(sizes, type::s8, int(sizes.size()));

        fill(prefix | DNNL_ARG_SRC_2, condition, -1, 1);
        chain.append_binary(kind, other, condition);
        needs_reference = true;
    }

    void append_prelu(const dims &sizes)
    {
        if (prelu_mask < 0)
            prelu_mask = any_of({0, 2, 2, between(0, 31)}) & ((1 << sizes.size()) - 1);
        int mask = prelu_mask;

        needs_reference |= mask & ~2;

        note("prelu:" + std::to_string(mask));
        fill(DNNL_ARG_ATTR_MULTIPLE_POST_OP(chain.len()) | DNNL_ARG_WEIGHTS,
             {{count_in(sizes, mask)}, type::f32, tag::a}, -4, 4);
        chain.append_prelu(mask);
    }

    void append_sum(type t)
    {
        float scale = any_of({1.f, 1.f, 0.5f, -2.f});
        int zero = is_integer(t) && one_in(2) ? between(-4, 4) : 0;
        bool is_signed = t == type::u8 && one_in(2);

        note(is_signed ? "signed_sum" : "sum");
        chain.append_sum(scale, zero, is_signed ? type::s8 : type::undef);
    }

    // `kinds` has a letter for each that oneDNN allows: eltwise, binary, prelu and sum.
    void add_post_ops(const dims &sizes, type t, std::string kinds)
    {
        for (int left = any_of({0, 1, 1, 2, 3, 4, 12}); left > 0; left--) {
            size_t place = between(0, int(kinds.size()) - 1);

            if (kinds[place] == 'e') {
                function f = any_function(false);
                chain.append_eltwise(f.kind, f.alpha, f.beta);
            } else if (kinds[place] == 'b') {
                append_binary(sizes);
            } else if (kinds[place] == 'p') {
                append_prelu(sizes);
            } else {
                append_sum(t);
                kinds.erase(place, 1);
            }
        }
        attr.set_post_ops(chain);
    }

    memory reordered(memory from, const memory::desc &desc)
    {
        if (from.get_desc() == desc)
            return from;
        memory to(desc, cpu);

        reorder(from, to).execute(queue, from, to);
        return to;
    }

    // Arguments whose layout was left to the library are reordered, as a framework would.
    void run(const primitive_desc_base &desc, std::vector<int> chosen = {})
    {
        memory result = args[DNNL_ARG_DST];

        while (needs_reference && strncmp(desc.impl_info_str(), "ref", 3) != 0)
            needs_reference = dnnl_primitive_desc_next_impl(desc.get()) == dnnl_success;
        for (int arg : chosen)
            args[arg] = reordered(args[arg], desc.query_md(query::exec_arg_md, arg));
        if (attr.get_scratchpad_mode() == scratchpad_mode::user)
            args[DNNL_ARG_SCRATCHPAD] = memory(desc.scratchpad_desc(), cpu);
        primitive(desc.get()).execute(queue, args);
        if (args[DNNL_ARG_DST] != result)
            reorder(args[DNNL_ARG_DST], result).execute(queue, args[DNNL_ARG_DST], result);
        queue.wait();
        printf("%s\t%s\t", label.c_str(), name_of(result.get_desc().get_data_type()));
        for (size_t i = 0; i < result.get_desc().get_size(); i++)
            printf("%02x", static_cast<uint8_t *>(result.get_data_handle())[i]);
        printf("\n");
    }

    // The source itself in one case of three, where it can be.
    memory::desc destination_for(const memory::desc &source, const dims &sizes, type t)
    {
        bool is_alike = source.get_dims() == sizes && source.get_data_type() == t;

        if (is_alike && one_in(3)) {
            note("in_place");
            return (args[DNNL_ARG_DST] = args[DNNL_ARG_SRC]).get_desc();
        }
        return fill(DNNL_ARG_DST, is_alike ? source : layout(sizes, t)).get_desc();
    }

    type any_type()
    {
        return any_of({type::f32, type::f32, type::bf16, type::f16, type::s8, type::u8, type::s32});
    }

    struct product_types {
        type source, weights, result;
    };

    product_types any_product_types()
    {
        if (one_in(2))
            return {type::f32, type::f32, type::f32};
        if (one_in(4))
            return {type::bf16, type::bf16, any_of({type::bf16, type::f32})};
        return {any_of({type::u8, type::s8}), type::s8,
                any_of({type::u8, type::s8, type::s32, type::f32})};
    }

    void quantize_product(const dims &source, int source_mask, const dims &weights,
                          int weights_mask)
    {
        maybe_scale(DNNL_ARG_SRC);
        maybe_scale(DNNL_ARG_WEIGHTS, weights, weights_mask);
        maybe_scale(DNNL_ARG_DST);
        maybe_shift(DNNL_ARG_SRC, source, source_mask);
        maybe_shift(DNNL_ARG_DST);
    }
};

// Their values fit the types, where oneDNN's 8-bit floats would not saturate.
static void try_narrow_reorder(trial &t)
{
    dims sizes = t.shape(2, 9);
    type narrow = t.any_of({type::s4, type::u4, type::f8_e4m3, type::f8_e5m2});

    sizes.back() *= 2;
    t.fill(DNNL_ARG_SRC, t.layout(sizes, type::f32), -200, 200);
    t.fill(DNNL_ARG_DST, t.layout(sizes, narrow, 2));
    t.run(reorder::primitive_desc(t.args[DNNL_ARG_SRC], t.args[DNNL_ARG_DST], t.attr));
}

static void try_reorder(trial &t)
{
    if (t.one_in(8))
        return try_narrow_reorder(t);

    dims sizes = t.shape(t.between(1, 5), 7), whole = sizes, offsets(sizes.size());
    memory::desc from, to = t.layout(sizes, t.any_type());

    for (size_t axis = 0; axis < sizes.size(); axis++)
        whole[axis] += offsets[axis] = t.one_in(6) ? 2 : 0;
    from = t.fill(DNNL_ARG_SRC, t.layout(whole, t.any_type()), -100, 100).get_desc();
    t.fill(DNNL_ARG_DST, to);
    if (t.one_in(2)) {
        int mask = 1 << t.between(0, int(sizes.size()) - 1);

        t.maybe_scale(t.any_of({DNNL_ARG_SRC, DNNL_ARG_DST}), sizes, mask);
        if (is_integer(from.get_data_type()))
            t.maybe_shift(DNNL_ARG_SRC);
        if (is_integer(to.get_data_type()))
            t.maybe_shift(DNNL_ARG_DST);
    } else if (t.one_in(2)) {
        t.note("sum");
        t.chain.append_sum(0.5f);
        t.attr.set_post_ops(t.chain);
    }
    t.run(reorder::primitive_desc(t.cpu, from.submemory_desc(sizes, offsets), t.cpu, to, t.attr));
}

static void try_eltwise(trial &t)
{
    dims sizes = t.shape(t.between(1, 4), 9);
    bool is_positive = t.one_in(4);
    type kind = is_positive ? type::f32 : t.any_type();
    memory::desc from =
        t.fill(DNNL_ARG_SRC, t.layout(sizes, kind), is_positive ? 1 : -24, 24).get_desc();
    memory::desc to = t.destination_for(from, sizes, kind);
    trial::function f = t.any_function(is_positive);

    if (is_integer(kind))
        f.kind = t.any_of({algorithm::eltwise_relu, algorithm::eltwise_linear});
    else if (kind != type::f32 && f.kind == algorithm::eltwise_round)
        f.kind = algorithm::eltwise_abs;
    t.add_post_ops(sizes, kind, "b");
    t.run(eltwise_forward::primitive_desc(t.cpu, prop_kind::forward_inference, f.kind, from, to,
                                          f.alpha, f.beta, t.attr));
}

static void try_binary(trial &t)
{
    dims sizes = t.shape(t.between(1, 4), 9);
    algorithm kind = t.any_binary();
    memory::desc left = t.fill(DNNL_ARG_SRC, t.layout(sizes, t.any_type())).get_desc(), condition;
    type right_type = t.any_type();
    memory::desc right = t.layout(t.broadcast_from(sizes), right_type);
    memory::desc to =
        t.destination_for(left, sizes, t.one_in(2) ? left.get_data_type() : t.any_type());

    t.fill(DNNL_ARG_SRC_1, right, kind == algorithm::binary_div ? 4 : -16);
    if (t.one_in(3)) {
        t.maybe_scale(DNNL_ARG_SRC);
        t.maybe_scale(DNNL_ARG_SRC_1);
    }
    t.add_post_ops(sizes, to.get_data_type(), "eebs");
    if (kind != algorithm::binary_select)
        return t.run(binary::primitive_desc(t.cpu, kind, left, right, to, t.attr));
    condition = t.fill(DNNL_ARG_SRC_2, t.layout(sizes, type::s8), -1, 1).get_desc();
    t.run(binary::primitive_desc(t.cpu, kind, left, right, condition, to, t.attr));
}

static void try_softmax(trial &t)
{
    dims sizes = t.shape(t.between(1, 4), 7);
    int axis = t.between(0, int(sizes.size()) - 1);
    algorithm kind = t.any_of({algorithm::softmax_accurate, algorithm::softmax_log});

    sizes[axis] = t.between(1, 70);
    memory::desc from =
        t.layout(sizes, t.any_of({type::f32, type::f32, type::bf16, type::f16, type::s8}));
    type result = t.one_in(2) ? from.get_data_type() : t.any_of({type::f32, type::bf16, type::u8});
    memory::desc to(sizes, result, from.get_strides());

    t.fill(DNNL_ARG_SRC, from);
    to = result == from.get_data_type() ? t.destination_for(from, sizes, result)
                                        : t.fill(DNNL_ARG_DST, to).get_desc();
    t.note("axis" + std::to_string(axis) + (kind == algorithm::softmax_log ? " log" : ""));
    t.is_exact = false;
    if (is_integer(result))
        t.maybe_scale(DNNL_ARG_DST);
    t.add_post_ops(sizes, result, "eb");
    t.run(softmax_forward::primitive_desc(t.cpu, prop_kind::forward_inference, kind, from, to, axis,
                                          t.attr));
}

// Weights of 4 or 8 bits, with a scale for each group of 32 along the depth.
static void compress_weights(trial &t, const dims &weights)
{
    int mask = (1 << weights.size()) - 1;

    t.attr.set_fpmath_mode(fpmath_mode::strict, true);
    t.attr.set_scales(DNNL_ARG_WEIGHTS, mask, {32, 1});
    t.fill_scales(DNNL_ARG_WEIGHTS, trial::count_in(weights, mask) / 32);
    t.maybe_shift(DNNL_ARG_WEIGHTS, weights, 1 << (weights.size() - 1));
}

static void try_matmul(trial &t)
{
    trial::product_types types = t.any_product_types();
    bool is_compressed = types.source == type::f32 && t.one_in(4), is_deferred = t.one_in(3);
    dims sizes = t.shape(t.between(0, 2), 3), left = t.broadcast_from(sizes), right = sizes;
    int batch = int(sizes.size()), rows = t.between(1, 20),
        columns = is_compressed ? 2 * t.between(1, 35) : t.between(1, 70);
    int depth = is_compressed ? 32 * t.between(1, 3) : t.between(1, t.one_in(10) ? 1500 : 80);
    int first = t.one_in(4) ? 0 : batch; // of the axes that may be permuted
    memory::desc bias;

    if (t.one_in(2))
        std::swap(left, right);
    left.insert(left.end(), {rows, depth});
    right.insert(right.end(), {depth, columns});
    sizes.insert(sizes.end(), {rows, columns});
    if (is_compressed) {
        types.weights = t.any_of({type::s8, type::u8, type::s4, type::u4});
        compress_weights(t, right);
    }
    memory::desc a = t.fill(DNNL_ARG_SRC, t.layout(left, types.source, first), -8, 8).get_desc();
    memory::desc b = t.fill(DNNL_ARG_WEIGHTS,
                            t.layout(right, types.weights, is_compressed ? batch : first), -8, 8)
                         .get_desc();
    memory::desc c =
        t.fill(DNNL_ARG_DST, t.layout(sizes, types.result, batch + 2), -128, 127).get_desc();

    if (t.one_in(2)) {
        dims shape = t.broadcast_from(sizes);

        bias = t.fill(DNNL_ARG_BIAS, t.layout(shape, type::f32, batch + 2)).get_desc();
    }
    if (is_integer(types.source) && !t.one_in(4)) {
        t.quantize_product(left, 0, right, 2 << batch);
        t.maybe_shift(DNNL_ARG_WEIGHTS);
    }
    if (is_deferred && !batch && !is_compressed && bias.is_zero()) {
        t.note("runtime_rows");
        t.fill(DNNL_ARG_SRC, {left, types.source, tag::ab}, -8, 8);
        return t.run(matmul::primitive_desc(
            t.cpu, {{DNNL_RUNTIME_DIM_VAL, depth}, types.source, tag::ab}, b, bias,
            {{DNNL_RUNTIME_DIM_VAL, columns}, types.result, tag::ab}, t.attr));
    }
    t.add_post_ops(sizes, types.result, "eebbps");
    if (is_compressed || t.one_in(2))
        return t.run(matmul::primitive_desc(t.cpu, a, b, bias, c, t.attr));
    t.note("any");
    t.run(matmul::primitive_desc(t.cpu, a, {right, types.weights, tag::any}, bias, c, t.attr),
          {DNNL_ARG_WEIGHTS});
}

struct window {
    dims source, weights, result, strides, dilations, begin, end;
};

static window any_window(trial &t, int spatial, int groups, bool is_pointwise)
{
    int in = t.between(1, groups > 3 ? 1 : 10), out = t.between(1, groups > 3 ? 1 : 12),
        batch = t.between(1, 2);
    bool is_wide = spatial == 2 && groups == 1 && t.one_in(4); // enough for Winograd's method

    if (is_wide) {
        in *= 6;
        out *= 4;
        t.is_exact = false;
    }
    window w = {{batch, groups * in}, {out, in}, {batch, groups * out}};

    if (groups > 1)
        w.weights.insert(w.weights.begin(), groups);
    for (int axis = 0; axis < spatial; axis++) {
        int kernel = is_pointwise ? 1 : t.between(is_wide ? 3 : 1, 3);
        int stride = is_pointwise || is_wide ? 1 : t.between(1, 2);
        int dilation = kernel > 1 && !is_wide && t.one_in(4),
            span = (kernel - 1) * (dilation + 1) + 1;
        int size = span + t.between(1, spatial > 2 ? 3 : 8), begin = t.between(0, kernel - 1);
        int end = t.between(1 - stride, kernel - 1);

        w.source.push_back(size);
        w.weights.push_back(kernel);
        w.result.push_back((size + begin + end - span) / stride + 1);
        w.strides.push_back(stride);
        w.dilations.push_back(dilation);
        w.begin.push_back(begin);
        w.end.push_back(end);
    }
    t.note("s" + text_of(w.strides) + " d" + text_of(w.dilations) + " p" + text_of(w.begin) + "," +
           text_of(w.end));
    return w;
}

// Gives the dims of the result after it.
static dims append_depthwise(trial &t, dims sizes, trial::product_types types,
                             std::vector<int> &chosen)
{
    int stride = t.between(1, 2);
    dims filters = {sizes[1], 1, 1, 3, 3};

    t.note("depthwise" + std::to_string(stride));
    t.chain.append_eltwise(algorithm::eltwise_relu, 0, 0);
    t.chain.append_dw(types.weights, type::f32, types.result, 3, stride, 1);
    t.fill(DNNL_ARG_ATTR_POST_OP_DW | DNNL_ARG_WEIGHTS, {filters, types.weights, tag::goihw}, -2,
           2);
    t.fill(DNNL_ARG_ATTR_POST_OP_DW | DNNL_ARG_BIAS, {{sizes[1]}, type::f32, tag::a});
    chosen.push_back(DNNL_ARG_ATTR_POST_OP_DW | DNNL_ARG_WEIGHTS);
    if (is_integer(types.source)) {
        t.maybe_scale(DNNL_ARG_SRC);
        t.maybe_scale(DNNL_ARG_DST);
        t.maybe_scale(DNNL_ARG_ATTR_POST_OP_DW | DNNL_ARG_WEIGHTS, filters, 3);
        t.maybe_scale(DNNL_ARG_ATTR_POST_OP_DW | DNNL_ARG_DST);
    }
    for (int axis = 2; axis < 4; axis++)
        sizes[axis] = (sizes[axis] + stride - 1) / stride;
    return sizes;
}

static void try_convolution(trial &t)
{
    trial::product_types types = t.any_product_types();
    bool has_depthwise = t.one_in(6), chooses = has_depthwise || t.one_in(2);
    int spatial = has_depthwise ? 2 : t.any_of({1, 2, 2, 2, 3}),
        groups = has_depthwise ? 1 : t.any_of({1, 1, 2, 3, 9});
    window w = any_window(t, spatial, groups, has_depthwise);
    tag image = t.one_in(2) ? std::vector{tag::ncw, tag::nchw, tag::ncdhw}[spatial - 1]
                            : std::vector{tag::nwc, tag::nhwc, tag::ndhwc}[spatial - 1];
    std::vector<int> chosen = {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST};
    memory::desc bias, weights = t.layout(w.weights, types.weights, groups > 1 ? 2 : 0);

    if (has_depthwise && is_integer(types.source))
        types.result = type::u8;
    t.note(name_of(types.source) + text_of(w.source) + " " + name_of(types.result) + " tag" +
           std::to_string(int(image)) + (chooses ? " any" : ""));
    t.fill(DNNL_ARG_SRC, {w.source, types.source, image}, -8, 8);
    t.fill(DNNL_ARG_WEIGHTS, weights, -8, 8);
    if (t.one_in(2))
        bias = t.fill(DNNL_ARG_BIAS, t.layout({w.result[1]}, is_integer(types.source)
                                                                 ? t.any_of({type::f32, type::s32})
                                                                 : type::f32))
                   .get_desc();
    if (is_integer(types.source) && !has_depthwise && !t.one_in(4))
        t.quantize_product(w.source, 2, w.weights, groups > 1 ? 3 : 1);
    dims sizes = has_depthwise ? append_depthwise(t, w.result, types, chosen) : w.result;

    t.fill(DNNL_ARG_DST, {sizes, types.result, image}, -128, 127);
    t.add_post_ops(sizes, types.result, has_depthwise ? "e" : "eebbps");
    image = chooses ? tag::any : image;
    t.run(convolution_forward::primitive_desc(
              t.cpu, prop_kind::forward_inference, algorithm::convolution_direct,
              {w.source, types.source, image},
              chooses ? memory::desc(w.weights, types.weights, tag::any) : weights, bias,
              {w.result, types.result, image}, w.strides, w.dilations, w.begin, w.end, t.attr),
          chosen);
}

int main(int argc, char **argv)
{
    const std::map<std::string, void (*)(trial &)> families = {
        {"reorder", try_reorder}, {"eltwise", try_eltwise}, {"binary", try_binary},
        {"softmax", try_softmax}, {"matmul", try_matmul},   {"convolution", try_convolution}};

    if (argc != 4)
        return 2;
    for (int seed = atoi(argv[2]), end = seed + atoi(argv[3]); seed < end; seed++) {
        trial t;

        t.random.seed(seed);
        t.label = std::to_string(seed);
        t.attr.set_scratchpad_mode(t.any_of({scratchpad_mode::library, scratchpad_mode::user}));
        try {
            families.at(argv[1])(t);
        } catch (const error &failure) {
            printf("%s\t%s\t\n", t.label.c_str(), dnnl_status2str(failure.status));
        }
    }
}
