/* Asking for primitives: the cache, the modes, and what is refused. */
#include <graph/rvgraph.h>
#include <math.h>
#include <time.h>

#include "base/util.h"
#include "support/failing_allocator.h"
#include "support/test.h"

/* A quantised product that has one of everything. It points into itself. */
struct request {
    rvg_primitive_desc primitive;
    rvg_operand inputs[2], output, scale, zero_point, addend, intermediate;
    rvg_attr attr, post_attrs[3];
    rvg_post_op post_ops[RVG_MAX_POST_OPS + 1];
    int64_t order[2];
};

static void describe(struct request *r)
{
    *r =
        (struct request){{"MatMul", r->inputs, 2, &r->attr, 1, &r->output, 1, r->post_ops, 4},
                         {{RVG_DESC(RVG_U8, 4, 4), .zero_point = &r->zero_point},
                          {RVG_DESC(RVG_S8, 4, 4), .scale = &r->scale}},
                         .output = {RVG_DESC(RVG_S8, 4, 4)},
                         .scale = {RVG_DESC(RVG_F32, 1, 4)},
                         .zero_point = {{RVG_U8}},
                         .addend = {{RVG_F32, 2, {4, 4}, RVG_LAYOUT_STRIDED, {4, 1}}},
                         .intermediate = {{RVG_BF16}},
                         .attr = RVG_INT("transpose_a", false),
                         .post_attrs = {RVG_STRING("mode", "gelu_erf"),
                                        RVG_INT_ARRAY("order", r->order, 2), RVG_FLOAT("scale", 2)},
                         .post_ops = {{"Subtract", &r->addend, 1},
                                      {"GELU", .attrs = &r->post_attrs[0], 1},
                                      {"StaticTranspose", .attrs = &r->post_attrs[1], 1},
                                      {"Sum", .attrs = &r->post_attrs[2], 1}},
                         .order = {0, 1}};
}

/* False past the last change. */
static bool change(struct request *r, int which, rvg_data *const *constants)
{
    switch (which) {
    case 0: break;
    case 1: r->attr.value.integer = true; break;
    case 2: r->attr = RVG_INT("transpose_b", false); break;
    case 3: r->inputs[0].desc.dtype = RVG_S8; break;
    case 4: r->inputs[0].desc.dims[0] = 1; break;
    case 5: r->inputs[0].zero_point = NULL; break;
    case 6: r->inputs[0].scale = &r->scale; break;
    case 7: r->scale.desc = RVG_DESC(RVG_F32, 4, 1); break;
    case 8: r->scale.desc.dtype = RVG_F16; break;
    case 9: r->scale.data = constants[0]; break;
    case 10: r->scale.data = constants[1]; break;
    case 11: r->zero_point.desc.dtype = RVG_S32; break;
    case 12: r->addend.desc.strides[0] = 5; break;
    case 13: r->addend.desc.layout = RVG_LAYOUT_DENSE; break;
    case 14: r->post_ops[0].kind = "Add"; break;
    case 15: r->post_ops[0].position = 1; break;
    case 16: r->post_ops[1].intermediate = &r->intermediate; break;
    case 17: r->post_attrs[0].value.string = "gelu_tanh"; break;
    case 18: r->order[0] = -2; break;
    case 19: r->post_attrs[2].value.real = 3; break;
    case 20: r->post_attrs[2] = RVG_INT("zero_point", 2); break;
    case 21: r->primitive.post_op_count = 3; break;
    case 22: r->output.desc.dtype = RVG_U8; break;
    case 23: r->output.scale = &r->scale; break;
    case 24: r->output.zero_point = &r->zero_point; break;
    case 25: r->primitive.fpmath = RVG_FPMATH_F16; break;
    case 26: r->primitive.fpmath_spares_integer_weights = true; break;
    case 27: r->primitive.accumulation = RVG_ACCUMULATE_F16; break;
    case 28: r->primitive.rounding = RVG_ROUND_STOCHASTIC; break;
    default: return false;
    }
    return true;
}

static rvg_status ask(rvg_context *context, const rvg_primitive_desc *primitive)
{
    rvg_program *program = NULL;
    rvg_status status = rvg_primitive_compile(context, primitive, &program);

    rvg_program_destroy(program);
    return status;
}

static rvg_context *context_with(rvg_context_options options)
{
    rvg_context *context;

    options.threads = 1;
    ASSERT_OK(rvg_context_create(&options, &context));
    return context;
}

TEST(any_one_change_is_a_miss_and_the_same_again_is_a_hit)
{
    struct allocation_counts counts = {0};
    rvg_context *context =
        context_with((rvg_context_options){"generic", counting_allocator(&counts)});
    rvg_data *constants[2];
    struct request r;

    for (int i = 0; i < 2; i++)
        ASSERT_OK(
            rvg_data_create(NULL, (float[]){1, 1, 1, 1 + i}, 4 * sizeof(float), &constants[i]));
    for (int round = 0; round < 2; round++)
        for (int which = 0; describe(&r), change(&r, which, constants); which++) {
            rvg_cache_stats before = rvg_context_cache_stats(context, RVG_CACHE_PROGRAMS);
            long calls = counts.calls;

            r.output.desc.dims[0] = r.addend.desc.dims[0] = r.inputs[0].desc.dims[0];
            r.output.desc.dims[7] = r.output.desc.strides[0] = round; /* these mean nothing */
            ASSERT_OK(ask(context, &r.primitive));
            rvg_cache_stats after = rvg_context_cache_stats(context, RVG_CACHE_PROGRAMS);

            ASSERT(after.hits - before.hits == (unsigned)round &&
                       after.misses - before.misses == !round,
                   "change %d in round %d", which, round);
            ASSERT(!round || counts.calls == calls + 1, "a hit allocates more than its program");
        }
    rvg_data_release(constants[0]);
    rvg_data_release(constants[1]);
    rvg_context_release(context);
}

#if defined(__OPTIMIZE__) && !defined(__riscv) && !defined(__SANITIZE_ADDRESS__)
/* The least of many short runs, so that other work on the machine does not count. */
TEST(a_hit_takes_under_two_microseconds)
{
    enum { RUNS = 200, CALLS = 20 };
    rvg_context *context = context_with((rvg_context_options){0});
    double least_ns = INFINITY;
    struct timespec start, end;
    struct request r;

    describe(&r);
    for (int run = 0; run < RUNS; run++) {
        clock_gettime(CLOCK_MONOTONIC, &start);
        for (int call = 0; call < CALLS; call++)
            ASSERT_OK(ask(context, &r.primitive));
        clock_gettime(CLOCK_MONOTONIC, &end);
        least_ns = fmin(least_ns, (double)(end.tv_sec - start.tv_sec) * 1e9 +
                                      (double)(end.tv_nsec - start.tv_nsec));
    }
    ck_assert_double_lt(least_ns / CALLS, 2000);
    rvg_context_release(context);
}
#endif

TEST(a_long_key_is_compared_whole)
{
    enum { CHANNELS = 3000 };
    static float scales[CHANNELS];
    rvg_context *context = context_with((rvg_context_options){"generic"});
    rvg_primitive_desc primitive = {
        "Dequantize", RVG_OPERANDS({RVG_DESC(RVG_S8, 1, CHANNELS)}),
        RVG_ATTRS(RVG_FLOAT_ARRAY("scales", scales, CHANNELS), RVG_STRING("qtype", "per_channel"))};

    for (int call = 0; call < 3; call++) {
        scales[CHANNELS - 1] = call == 1;
        ASSERT_OK(ask(context, &primitive));
    }
    ck_assert_uint_eq(rvg_context_cache_stats(context, RVG_CACHE_PROGRAMS).hits, 1);
    rvg_context_release(context);
}

static bool multiplies_in_f16(rvg_fpmath of_context, rvg_fpmath of_primitive)
{
    rvg_context *context =
        context_with((rvg_context_options){"rv64gcv_zvfh_zvl256b", .fpmath = of_context});
    rvg_operand inputs[] = {{RVG_DESC(RVG_F32, 64, 64)}, {RVG_DESC(RVG_F32, 64, 64)}};
    rvg_program *program;
    bool does = false;

    ASSERT_OK(rvg_data_create(NULL, NULL, rvg_desc_bytes(&inputs[1].desc), &inputs[1].data));
    for (int i = 0; i < 64 * 64; i++)
        ((float *)rvg_data_bytes(inputs[1].data))[i] = 0.5F;
    ASSERT_OK(rvg_primitive_compile(
        context, &(rvg_primitive_desc){"MatMul", inputs, 2, .fpmath = of_primitive}, &program));
    for (size_t i = 0; i < rvg_program_query(program)->step_count; i++)
        does |= rvg_program_query(program)->steps[i].computes_in_f16;
    rvg_program_destroy(program);
    rvg_data_release(inputs[1].data);
    rvg_context_release(context);
    return does;
}

TEST(the_modes_are_the_primitives_own)
{
    ck_assert(multiplies_in_f16(RVG_FPMATH_STRICT, RVG_FPMATH_F16));
    ck_assert(!multiplies_in_f16(RVG_FPMATH_F16, RVG_FPMATH_STRICT));
}

/* After `mistake`, the request is refused. */
#define REFUSES(mistake, status, words)                          \
    do {                                                         \
        describe(&r);                                            \
        mistake;                                                 \
        ASSERT_FAILS(ask(context, &r.primitive), status, words); \
    } while (0)

TEST(mistakes_are_named)
{
    rvg_context *context = context_with((rvg_context_options){"generic"});
    struct request r;

    ASSERT_FAILS(ask(context, NULL), RVG_INVALID, "null");
    REFUSES(r.primitive.kind = NULL, RVG_INVALID, "the kind is null");
    REFUSES(r.primitive.kind = "Matmul", RVG_INVALID, "MatMul");
    REFUSES(r.primitive.kind = "Sum", RVG_INVALID, "only be a post-op");
    REFUSES(r.primitive.inputs = NULL, RVG_INVALID, "the list of inputs is null");
    REFUSES(r.primitive.input_count = SIZE_MAX, RVG_UNSUPPORTED, "past the limit");
    REFUSES(r.primitive.post_op_count = 33, RVG_UNSUPPORTED, "past the limit of 32");
    REFUSES(r.primitive.fpmath = 9, RVG_INVALID, "not an fpmath mode");
    REFUSES(r.primitive.accumulation = 9, RVG_INVALID, "not an accumulation mode");
    REFUSES(r.primitive.rounding = 9, RVG_INVALID, "not a rounding mode");
    REFUSES(r.attr.name = NULL, RVG_INVALID, "name or string is null");
    REFUSES(r.inputs[1].desc.rank = 9, RVG_UNSUPPORTED, "input 1: rank 9");
    REFUSES(r.inputs[1].desc.dtype = 99, RVG_INVALID, "'input1': 99 is not a data type");
    REFUSES(r.output.desc.layout = 99, RVG_INVALID, "output 0: 99 is not a layout");
    REFUSES((r.post_ops[1].intermediate = &r.intermediate, r.intermediate.desc.dtype = 99),
            RVG_INVALID, "99 is not a data type");
    REFUSES(r.inputs[1].desc.dims[0] = RVG_UNKNOWN, RVG_INVALID, "'input1' is s8[?,4]");
    REFUSES(r.inputs[1].desc.dims[0] = 5, RVG_INVALID, "inner sizes 4 and 5");
    REFUSES(r.scale.desc.dims[1] = 3, RVG_INVALID, "f32[1,3] is neither");
    REFUSES(r.scale.desc = RVG_DESC(RVG_F32, 4), RVG_INVALID, "f32[4] is neither");
    REFUSES(r.scale.scale = &r.scale, RVG_INVALID, "input 1: scale: it has a scale");
    REFUSES(r.addend.desc.dims[1] = 3, RVG_INVALID, "post-op 0: Subtract");
    REFUSES(r.post_ops[0].position = 2, RVG_INVALID, "post-op 0: position 2");
    REFUSES(r.post_attrs[1].value.integers = NULL, RVG_INVALID, "'order' is null");
    REFUSES(r.post_attrs[2].name = "scales", RVG_INVALID, "post-op 3: Sum");
    REFUSES(r.post_ops[1] = (rvg_post_op){"NotEqual"}, RVG_INVALID, "takes 2 inputs");
    REFUSES(r.output.desc.rank = RVG_UNKNOWN, RVG_INVALID, "Sum needs the output's");
    REFUSES((r.primitive.post_op_count = 0, r.output.desc.dims[0] = 5), RVG_INVALID, "[5,4]");
    REFUSES((r.primitive.post_op_count = 1, r.output.desc.dims[0] = 5), RVG_INVALID, "[5,4]");
    rvg_context_release(context);
}

/* Its Sum needs a state, so it is lowered twice. */
static rvg_status ask_with(const rvg_allocator *allocator)
{
    rvg_context *context;
    struct request r;

    describe(&r);
    r.post_ops[r.primitive.post_op_count++] = (rvg_post_op){"SoftMax"};
    RVG_TRY(rvg_context_create(&(rvg_context_options){"generic", *allocator, 1, .no_fusion = true},
                               &context));
    rvg_status status = ask(context, &r.primitive);

    rvg_context_release(context);
    return status;
}

TEST(any_allocation_may_fail)
{
    fail_each_allocation(ask_with);
}
