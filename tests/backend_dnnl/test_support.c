/* The support table against the primitives that really run, and against docs/data-types.md. */
#include <stdio.h>
#include <stdlib.h>

#include "backend_dnnl/runtime/executable.h"
#include "base/dtype.h"
#include "base/util.h"
#include "primitives/attention/attention.h"
#include "support/docs.h"
#include "support/graph_text.h"

#define WITH_EXTENSIONS "rv64gcv_zvfh_zvfbfwma_zvl256b"
#define WITHOUT_EXTENSIONS "rv64gcv_zvl256b"

#define KIND(name) (1U << PRIMITIVE_##name)
#define TYPE(name) (1U << RVG_##name)

enum {
    PRODUCTS = KIND(CONVOLUTION) | KIND(WEIGHTS_GRADIENT) | KIND(MATMUL) | KIND(INNER_PRODUCT),
    FOLDS = KIND(POOLING) | KIND(LRN) | KIND(SOFTMAX) | KIND(NORMALIZATION) | KIND(REDUCTION) |
            KIND(TOP_K) | KIND(SUPPRESSION) | KIND(SPARSE_MATMUL),
    FLOATS = TYPE(F32) | TYPE(F16) | TYPE(BF16) | TYPE(F8_E5M2) | TYPE(F8_E4M3),
    QUANTIZED = TYPE(S8) | TYPE(U8) | TYPE(S4) | TYPE(U4),
};

#define IMAGE "x : @[1,4,4,2]; "
#define MATRIX "x g : @[3,4]; "
#define CONVOLUTION IMAGE "w : @[1,1,2,2]; b : @[2]; "
#define PRODUCT MATRIX "w : @[4,4]; b : @[4]; "
#define DEQUANTIZED(w) "p = Dequantize x scales=[0.5]; q = Dequantize " w " scales=[0.5]; "
#define WEIGHTS_GRADIENT IMAGE "y = ConvolutionBackwardWeights x x @[1,1,2,2]"
#define MATMUL_GRADIENT MATRIX "y = MatMul x g transpose_a=1"

/* A graph for each cell that has one. In it @ stands for the type, and k is a constant @[4,4]. The
 * first row that fits holds. The training directions have the graphs of inference. */
static const struct example {
    enum primitive_kind primitive;
    rvg_direction direction;
    const char *graph;
    unsigned runs_as; /* the kinds that do the work, where that is not `primitive` itself */
    unsigned types;   /* that the row is for; 0 for all */
} examples[] = {
    {PRIMITIVE_CONVOLUTION, RVG_FORWARD_INFERENCE,
     CONVOLUTION DEQUANTIZED("w") "y = Convolution p q", .types = QUANTIZED},
    {PRIMITIVE_CONVOLUTION, RVG_FORWARD_INFERENCE, CONVOLUTION "y = Convolution x w"},
    {PRIMITIVE_CONVOLUTION, RVG_FORWARD_INFERENCE_BIAS,
     CONVOLUTION DEQUANTIZED("w") "c : f32[2]; y = Convolution p q c", .types = QUANTIZED},
    {PRIMITIVE_CONVOLUTION, RVG_FORWARD_INFERENCE_BIAS, CONVOLUTION "y = Convolution x w b"},
    {PRIMITIVE_CONVOLUTION, RVG_BACKWARD_DATA,
     CONVOLUTION "y = ConvolutionBackwardData x w @[1,4,4,2]"},
    {PRIMITIVE_CONVOLUTION, RVG_BACKWARD_WEIGHTS, WEIGHTS_GRADIENT, KIND(WEIGHTS_GRADIENT)},
    {PRIMITIVE_CONVOLUTION, RVG_BACKWARD_WEIGHTS_BIAS, WEIGHTS_GRADIENT "; b = BiasAddBackward x",
     KIND(WEIGHTS_GRADIENT)},
    {PRIMITIVE_WEIGHTS_GRADIENT, RVG_BACKWARD_WEIGHTS, WEIGHTS_GRADIENT},
    {PRIMITIVE_WEIGHTS_GRADIENT, RVG_BACKWARD_WEIGHTS_BIAS,
     WEIGHTS_GRADIENT "; b = BiasAddBackward x"},
    {PRIMITIVE_MATMUL, RVG_FORWARD_INFERENCE, PRODUCT DEQUANTIZED("w") "y = MatMul p q",
     .types = QUANTIZED},
    {PRIMITIVE_MATMUL, RVG_FORWARD_INFERENCE, PRODUCT "y = MatMul x w"},
    {PRIMITIVE_MATMUL, RVG_FORWARD_INFERENCE_BIAS,
     PRODUCT DEQUANTIZED("w") "c : f32[4]; y = MatMul p q c", .types = QUANTIZED},
    {PRIMITIVE_MATMUL, RVG_FORWARD_INFERENCE_BIAS, PRODUCT "y = MatMul x w b"},
    {PRIMITIVE_MATMUL, RVG_BACKWARD_DATA, PRODUCT "y = MatMul g w transpose_b=1"},
    {PRIMITIVE_MATMUL, RVG_BACKWARD_WEIGHTS, MATMUL_GRADIENT},
    {PRIMITIVE_MATMUL, RVG_BACKWARD_WEIGHTS_BIAS, MATMUL_GRADIENT "; c = BiasAddBackward g"},
    {PRIMITIVE_INNER_PRODUCT, RVG_FORWARD_INFERENCE,
     MATRIX DEQUANTIZED("k") "y = MatMul p q transpose_b=1", KIND(MATMUL), .types = QUANTIZED},
    {PRIMITIVE_INNER_PRODUCT, RVG_FORWARD_INFERENCE, MATRIX "y = MatMul x k transpose_b=1"},
    {PRIMITIVE_INNER_PRODUCT, RVG_FORWARD_INFERENCE_BIAS,
     MATRIX DEQUANTIZED("k") "c : f32[4]; y = MatMul p q c transpose_b=1", KIND(MATMUL),
     .types = QUANTIZED},
    {PRIMITIVE_INNER_PRODUCT, RVG_FORWARD_INFERENCE_BIAS, PRODUCT "y = MatMul x k b transpose_b=1"},
    {PRIMITIVE_INNER_PRODUCT, RVG_BACKWARD_DATA, MATRIX "y = MatMul g k", KIND(MATMUL)},
    {PRIMITIVE_INNER_PRODUCT, RVG_BACKWARD_WEIGHTS, MATMUL_GRADIENT, KIND(MATMUL)},
    {PRIMITIVE_INNER_PRODUCT, RVG_BACKWARD_WEIGHTS_BIAS, MATMUL_GRADIENT "; c = BiasAddBackward g",
     KIND(MATMUL)},
    {PRIMITIVE_POOLING, RVG_FORWARD_INFERENCE, IMAGE "y = MaxPool x kernel=[2,2]"},
    {PRIMITIVE_POOLING, RVG_BACKWARD_DATA,
     IMAGE "g : @[1,3,3,2]; y = MaxPoolBackward x g kernel=[2,2]", KIND(POOLING) | KIND(BINARY)},
    {PRIMITIVE_ROI_ALIGN, RVG_FORWARD_INFERENCE,
     IMAGE "b : f32[1,4]; i : s32[1]; y = RoiAlign x b i sizes=[2,2]"},
    {PRIMITIVE_LRN, RVG_FORWARD_INFERENCE, IMAGE "y = LRN x size=3"},
    {PRIMITIVE_ELTWISE, RVG_FORWARD_INFERENCE, MATRIX "y = Not x", .types = TYPE(BOOLEAN)},
    {PRIMITIVE_ELTWISE, RVG_FORWARD_INFERENCE, MATRIX "y = Abs x"},
    {PRIMITIVE_ELTWISE, RVG_BACKWARD_DATA, MATRIX "y = ReLUBackward x g", KIND(BINARY)},
    {PRIMITIVE_BINARY, RVG_FORWARD_INFERENCE, MATRIX "c : boolean[3,4]; y = Select c x g"},
    {PRIMITIVE_BINARY, RVG_BACKWARD_DATA, MATRIX "y z = PReLUBackward x g g"},
    {PRIMITIVE_SOFTMAX, RVG_FORWARD_INFERENCE, MATRIX "y = SoftMax x"},
    {PRIMITIVE_SOFTMAX, RVG_BACKWARD_DATA, MATRIX "y = SoftMaxBackward g x",
     KIND(REDUCTION) | KIND(BINARY)},
    {PRIMITIVE_NORMALIZATION, RVG_FORWARD_INFERENCE, MATRIX "y = LayerNorm x use_affine=0"},
    {PRIMITIVE_NORMALIZATION, RVG_BACKWARD_DATA,
     MATRIX "m v : @[3]; y = LayerNormBackward x g m v use_affine=0",
     KIND(REDUCTION) | KIND(BINARY)},
    {PRIMITIVE_REDUCTION, RVG_FORWARD_INFERENCE, MATRIX "y = ReduceSum x axes=[1]"},
    {PRIMITIVE_REORDER, RVG_FORWARD_INFERENCE, MATRIX "y = StaticTranspose x order=[1,0]"},
    {PRIMITIVE_CONCAT, RVG_FORWARD_INFERENCE, MATRIX "y = Concat x g axis=1"},
    {PRIMITIVE_SHUFFLE, RVG_FORWARD_INFERENCE,
     IMAGE "t = StaticTranspose x order=[0,1,3,2]; y = StaticReshape t shape=[1,4,8]"},
    {PRIMITIVE_GATHER, RVG_FORWARD_INFERENCE, MATRIX "i : s32[2]; y = Gather x i"},
    {PRIMITIVE_GATHER, RVG_BACKWARD_DATA,
     IMAGE "g : @[1,8,8,2]; y = InterpolateBackward x g sizes=[8,8]"},
    {PRIMITIVE_NONZERO, RVG_FORWARD_INFERENCE, "x : @[5]; y c = NonZero x"},
    {PRIMITIVE_SPARSE_MATMUL, RVG_FORWARD_INFERENCE,
     "x : @[1,256]; z = 0.0; w = Broadcast z shape=[256,256]; y = MatMul x w", .types = FLOATS},
    {PRIMITIVE_SCATTER, RVG_FORWARD_INFERENCE, MATRIX "y = TensorScatter x g axis=1"},
    {PRIMITIVE_TOP_K, RVG_FORWARD_INFERENCE, MATRIX "y i = TopK x k=2"},
    {PRIMITIVE_SUPPRESSION, RVG_FORWARD_INFERENCE,
     "b : @[1,3,4]; s : @[1,2,3]; n : s64[]; t : f32[]; y c = NonMaxSuppression b s n t"},
    {PRIMITIVE_CUMULATION, RVG_FORWARD_INFERENCE, MATRIX "y = CumSum x"},
    {PRIMITIVE_ATTENTION, RVG_FORWARD_INFERENCE, IMAGE "y = Attention x x x"},
};

static const int64_t zeros[128];

static const struct example *example_for(enum primitive_kind primitive, rvg_direction direction,
                                         rvg_dtype dtype)
{
    if (direction == RVG_FORWARD_TRAINING || direction == RVG_FORWARD_TRAINING_BIAS)
        direction -= RVG_FORWARD_TRAINING;
    for (const struct example *row = examples; row < examples + COUNT_OF(examples); row++)
        if (row->primitive == primitive && row->direction == direction &&
            (!row->types || row->types >> dtype & 1))
            return row;
    return NULL;
}

static rvg_graph *graph_of(const struct example *example, rvg_dtype dtype)
{
    rvg_tensor_desc square = {dtype, 2, {4, 4}};
    char text[512] = "";
    FILE *out = fmemopen(text, sizeof text - 1, "w");
    rvg_graph *graph;
    rvg_data *data;
    rvg_id id;

    for (const char *c = example->graph; *c; c++)
        fputs(*c == '@' ? rvg_dtype_name(dtype) : (char[]){*c, '\0'}, out);
    fclose(out);
    ASSERT_OK(rvg_graph_create(NULL, &graph));
    ASSERT_OK(rvg_data_create(NULL, zeros, rvg_desc_bytes(&square), &data));
    ASSERT_OK(rvg_graph_add_constant(graph, "k", &square, data, &id));
    ASSERT_OK(graph_add_text(graph, text));
    rvg_data_release(data);
    return graph;
}

/* The type of a step's arithmetic, as its plan gives it. */
static rvg_dtype computed_type(const struct plan *plan)
{
    const struct primitive_desc *desc = plan->desc;
    const struct post_ops *post = &desc->attributes.post;
    rvg_dtype source = desc->args[0].memory.dtype, widest = primitive_destination(desc)->dtype;

    if (desc->kind == PRIMITIVE_ATTENTION)
        return ((const struct attention *)plan->state)->operand_bytes == 2 ? RVG_F16 : RVG_F32;
    if (PRODUCTS >> desc->kind & 1 || desc->kind == PRIMITIVE_NONZERO)
        return source;
    if ((FOLDS | KIND(ROI_ALIGN)) >> desc->kind &
        1) /* which widen narrow floats as they load them */
        return dtype_is_narrow_float(source) ? RVG_F32 : source;
    for (int i = -1; i < post->count; i++) {
        rvg_dtype dtype = i < 0 ? source : post->ops[i].dtype;

        widest = rvg_dtype_bits(dtype) > rvg_dtype_bits(widest) ? dtype : widest;
    }
    return widest;
}

static void check_steps(const struct executable *executable, unsigned kinds, rvg_dtype dtype,
                        rvg_support claim, const char *cell)
{
    unsigned seen = 0;

    FOR_EACH (const struct step, step, executable->steps) {
        const struct primitive_desc *desc = step->primitive ? step->primitive->plan.desc : NULL;

        if (!desc || !(kinds >> desc->kind & 1))
            continue;
        rvg_dtype computed = computed_type(&step->primitive->plan);

        seen |= 1U << desc->kind;
        ASSERT(claim == RVG_SUPPORT_NATIVE ? computed == dtype
                                           : rvg_dtype_bits(computed) > rvg_dtype_bits(dtype),
               "%s is listed as %s, and its %s computes in %s", cell,
               claim == RVG_SUPPORT_NATIVE ? "native" : "converted",
               primitive_kind_name(desc->kind), rvg_dtype_name(computed));
    }
    ASSERT(seen == kinds, "%s has no %s step", cell,
           primitive_kind_name(__builtin_ctz(kinds & ~seen)));
}

static void check_cell(rvg_context *context, bool runs, enum primitive_kind primitive,
                       rvg_direction direction, rvg_dtype dtype)
{
    static int64_t results[2][128];
    const struct example *example = example_for(primitive, direction, dtype);
    rvg_support claim = rvg_context_support(context, primitive, dtype, direction);
    rvg_graph *graph = example ? graph_of(example, dtype) : NULL;
    rvg_program *program = NULL;
    rvg_status status =
        graph ? rvg_graph_compile(context, graph, NULL, NULL, &program) : RVG_UNSUPPORTED;
    char cell[128];

    snprintf(cell, sizeof cell, "%s, %s, %s", primitive_kind_name(primitive),
             rvg_direction_name(direction), rvg_dtype_name(dtype));
    ASSERT(status == (claim ? RVG_OK : RVG_UNSUPPORTED), "%s is %s: %s", cell,
           claim ? "listed, and does not compile" : "not listed, and is not refused",
           rvg_last_error());
    if (program)
        check_steps(program->executable, example->runs_as ? example->runs_as : 1U << primitive,
                    dtype, claim, cell);
    if (program && runs)
        ASSERT_OK(rvg_program_execute(program, (const void *[]){zeros, zeros, zeros, zeros, zeros},
                                      (void *[]){results[0], results[1]}, NULL));
    rvg_program_destroy(program);
    rvg_graph_destroy(graph);
}

/* Programs for the other targets are only compiled. */
static const char *const targets[] = {"native", WITH_EXTENSIONS, WITHOUT_EXTENSIONS};

TEST_LOOP(the_table_says_which_primitive_runs_and_in_which_type, COUNT_OF(targets))
{
    rvg_context *context;

    ASSERT_OK(rvg_context_create(&(rvg_context_options){targets[_i], .threads = 1}, &context));
    for (enum primitive_kind primitive = 0; primitive < PRIMITIVE_KIND_COUNT; primitive++)
        for (rvg_direction direction = 0; direction < RVG_DIRECTION_COUNT; direction++)
            for (rvg_dtype dtype = RVG_F32; dtype < RVG_DTYPE_COUNT; dtype++)
                check_cell(context, _i == 0, primitive, direction, dtype);
    rvg_context_release(context);
}

static void write_cell(FILE *out, rvg_context *const *contexts, size_t primitive,
                       rvg_direction direction, rvg_support support)
{
    for (rvg_dtype dtype = RVG_F32; dtype < RVG_DTYPE_COUNT; dtype++)
        if (rvg_context_support(contexts[0], primitive, dtype, direction) == support)
            fprintf(out, "%s%s ", rvg_dtype_name(dtype),
                    rvg_context_support(contexts[1], primitive, dtype, direction) == support
                        ? ""
                        : "\\*");
    fputs("| ", out);
}

static void write_table(FILE *out)
{
    static const rvg_direction shown[] = {RVG_FORWARD_INFERENCE, RVG_BACKWARD_DATA,
                                          RVG_BACKWARD_WEIGHTS};
    rvg_context *contexts[2];

    for (int i = 0; i < 2; i++)
        ASSERT_OK(rvg_context_create(
            &(rvg_context_options){i ? WITHOUT_EXTENSIONS : WITH_EXTENSIONS}, &contexts[i]));
    for (size_t primitive = 0; rvg_primitive_name(primitive); primitive++)
        for (size_t i = 0; i < COUNT_OF(shown); i++) {
            if (!rvg_context_support(contexts[0], primitive, RVG_F32, shown[i]))
                continue;
            fprintf(out, "| %s | %s | ", rvg_primitive_name(primitive),
                    rvg_direction_name(shown[i]));
            write_cell(out, contexts, primitive, shown[i], RVG_SUPPORT_NATIVE);
            write_cell(out, contexts, primitive, shown[i], RVG_SUPPORT_CONVERTED);
            fputc('\n', out);
        }
    rvg_context_release(contexts[0]);
    rvg_context_release(contexts[1]);
}

TEST(the_page_of_types_is_current)
{
    check_generated_table(SOURCE_DIR "/docs/data-types.md", write_table);
}
