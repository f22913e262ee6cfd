/* Each mapping on a case that is small enough to work out by hand. tests/models has wider grids. */
#include "base/util.h"
#include "support/onnx_text.h"
#include "support/test.h"

#define CHECK_ALL(name, ...)                              \
    TEST(name)                                            \
    {                                                     \
        static const char *const texts[] = {__VA_ARGS__}; \
        for (size_t i = 0; i < COUNT_OF(texts); i++)      \
            check_text_model(texts[i]);                   \
    }

#define SIGNED "input x f32[3] -2 0.25 3;"
#define MATRIX "input x f32[2,3] 1 2 3 4 5 6;"
#define IMAGE "input x f32[1,1,2,2] 1 2 3 4;"

/* clang-format off */
CHECK_ALL(activations,
    SIGNED "Elu x -> a alpha=2.; output a f32[3] -1.729329 0.25 3;"
           "Selu x -> b; output b f32[3] -1.520166 0.2626752 3.152103;"
           "Celu x -> c alpha=2.; output c f32[3] -1.264241 0.25 3;"
           "LeakyRelu x -> d; output d f32[3] -0.02 0.25 3;"
           "HardSigmoid x -> e; output e f32[3] 0.1 0.55 1;"
           "Softsign x -> f; output f f32[3] -0.6666667 0.2 0.75;"
           "ThresholdedRelu x -> g; output g f32[3] 0 0 3;"
           "Shrink x -> h bias=1.; output h f32[3] -1 0 2;"
           "Gelu x -> i; output i f32[3] -0.0455003 0.1496766 2.99595;"
           "Swish x -> j; output j f32[3] -0.2384058 0.1405441 2.857722",
    SIGNED "constant low f32[] 0; input high f32[] 1; constant slope f32[1] 3;"
           "Clip x low -> a; output a f32[3] 0 0.25 3; Clip x low high -> b; output b f32[3] 0 0.25 1;"
           "PRelu x slope -> c; output c f32[3] -6 0.25 3; Pow x slope -> d; output d f32[3] -8 0.015625 27;"
           "Mean x low high -> e; output e f32[3] -0.3333333 0.4166667 1.333333;"
           "Dropout x -> f mask; output f f32[3] -2 0.25 3; output mask boolean[3] 1",
    "input x f32[3] inf -inf nan; IsInf x -> y detect_negative=0; output y boolean[3] 1 0 0")

CHECK_ALL(integers,
    "input x s32[4] 7 -7 7 -7; constant d s32[4] 3 3 -3 -3; constant e s64[] 3;"
    "Mod x d -> a; output a s32[4] 1 2 -2 -1; Mod x d -> b fmod=1; output b s32[4] 1 -1 1 -1;"
    "Pow x e -> c; output c s32[4] 343 -343 343 -343",
    "input x s64[3] 0x20000000000001 1 1; ReduceSum x -> a keepdims=0; output a s64[] 0x20000000000003;"
    "ArgMin x -> b select_last_index=1; output b s64[1] 2; Cast x -> c to=6; output c s32[3] 1;"
    "constant axis s32[] 0; CumSum x axis -> d reverse=1 exclusive=1; output d s64[3] 2 1 0",
    "input x u8[2] 200 3; Add x x -> a; output a u8[2] 144 6; Cast x -> b to=3; output b s8[2] -56 3;"
    "input r f32[2] -2.7 1.5; Cast r -> c to=3; output c s8[2] -2 1")

CHECK_ALL(quantization,
    "input x f32[2,2] 0.5 1.5 -9 300; constant s f32[] 1; constant z u8[] 1; input rows f32[2] 0.5 2;"
    "QuantizeLinear x s z -> a; output a u8[2,2] 1 3 0 255; DequantizeLinear a rows -> b axis=0;"
    "output b f32[2,2] 0.5 1.5 0 510; constant bias s32[2] 3 -3; DequantizeLinear bias rows -> c axis=0;"
    "output c f32[2] 1.5 -6",
    "input x f32[3] -10 0 500; DynamicQuantizeLinear x -> y s z; output y u8[3] 0 5 255; output s f32[] 2;"
    "output z u8[] 5",
    "input x u8[1,1,1,2] 12 14; constant s f32[] 0.5; constant z u8[] 10; constant w s8[1,1,1,1] 3;"
    "constant none s8[] 0; constant b s32[1] 2; QLinearConv x s z w s none s z b -> a pads=[0,1,0,0];"
    "output a u8[1,1,1,3] 11 14 17; constant m s8[2,1] 2 -2; QLinearMatMul x s z m s none s z -> c;"
    "output c u8[1,1,1,1] 8",
    "input x u8[1,1,1,2] 255 0; input z u8[] 5; constant w s8[2,1] -128 3; MatMulInteger x w z -> a;"
    "output a s32[1,1,1,1] -32015; constant k u8[1,1,1,2] 2 4; constant one u8[] 1;"
    "ConvInteger x k z one -> b pads=[0,1,0,0]; output b s32[1,1,1,2] 750 235",
    "input x f32[1,3] 1 10 100; constant w u8[1,2,1] 0x79 0xfb; constant s f32[2] 1 2; constant z u8[1] 0x10;"
    "com.microsoft.MatMulNBits x w s -> a K=3 N=1 block_size=2; output a f32[1,1] 591;"
    "com.microsoft.MatMulNBits x w s z -> b K=3 N=1 block_size=2; output b f32[1,1] 2079")

/* The quotients are 100.52 and 100.7. f16 makes the first a tie, and bf16 the second; it also rounds
 * the first's operands, to 504 and 5. */
#define NEAR_TIES "input x f32[2] 503 100.7; constant s f32[2] 5.00390625 1; constant z u8[2] 1 2;"

CHECK_ALL(quantization_divides_at_its_precision,
    NEAR_TIES "QuantizeLinear x s z -> a axis=0; output a u8[2] 102 103;"
              "QuantizeLinear x s z -> b axis=0 precision=10; output b u8[2] 101 103;"
              "QuantizeLinear x s z -> c axis=0 precision=16; output c u8[2] 102 102",
    NEAR_TIES "Cast s -> half to=10; QuantizeLinear x half z -> a axis=0; output a u8[2] 101 103;"
              "QuantizeLinear x half z -> b axis=0 precision=1; output b u8[2] 102 103;"
              "QuantizeLinear x half z -> c axis=0 block_size=1; output c u8[2] 101 103")

CHECK_ALL(shape_arithmetic,
    MATRIX "constant zero s64[] 0; constant one s64[] 1; constant two f32[] 2;"
           "Shape x -> s; Gather s one -> n; Range zero n one -> a; output a s64[3] 0 1 2;"
           "ReduceProd s -> b; output b s64[1] 6; Size x -> size; Cast size -> real to=1;"
           "Div real two -> half; Cast half -> count to=7; Equal s count -> same;"
           "Where same one s -> dims; ConstantOfShape dims -> c; output c f32[2,1] 0;"
           "Constant -> d value_ints=[4,5]; output d s64[2] 4 5")

CHECK_ALL(functions_of_shapes,
    MATRIX "constant low f32[] 2.5; constant two s64[] 2; Shape x -> s; Cast s -> real to=1;"
           "Clip real low -> clipped; Relu clipped -> r; Ceil r -> c; Cast c -> dims to=7;"
           "ConstantOfShape dims -> a; output a f32[3,3] 0;"
           "Log real -> l; Exp l -> e; Round e -> again; Cast again -> same to=7; Sign s -> ones;"
           "Pow two same -> powers; Sub powers ones -> less; ConstantOfShape less -> b; output b f32[3,7] 0")

CHECK_ALL(branches,
    MATRIX "constant six s64[] 6; Size x -> n; Equal n six -> yes; Not yes -> no;"
           "If yes -> a; then_branch; Neg x -> t; yield t; else_branch; Reshape x six -> t; yield t;"
           "If no -> b; then_branch; If yes -> t; then_branch; Add x six -> u; yield u; else_branch; yield x; yield t;"
           "else_branch; constant ten f32[] 10; Add a ten -> t; yield t; output b f32[2,3] 9 8 7 6 5 4")

CHECK_ALL(einsum_and_scatter,
    MATRIX "Einsum x x -> a equation=ij,kj->ki; output a f32[2,2] 14 32 32 77;"
           "Einsum x x x -> b equation=i...,i...,j...; output b f32[3,2] 17 68 58 145 135 270;"
           "constant i s64[1,1] -1; input u f32[1,3] 7 8 9; ScatterND x i u -> c; output c f32[2,3] 1 2 3 7 8 9;"
           "constant e s64[1,3] 1 0 1; ScatterElements x e u -> d; output d f32[2,3] 1 8 3 7 5 9",
    "input x f32[3,2] 300 400 0 0 -inf -inf; constant last s64[1] 1; constant none s64[1] 0; constant two s64[1] 2;"
    "ReduceLogSumExp x last -> a; output a f32[3,1] 400 0.6931472 -inf;"
    "Slice x none two -> t; LpNormalization t -> b; output b f32[2,2] 0.6 0.8 0 0")

CHECK_ALL(shapes,
    MATRIX "constant ends s64[2] 0 -1; constant wide s64[3] 2 1 1; constant twice s64[2] 1 2;"
           "Transpose x -> a; output a f32[3,2] 1 4 2 5 3 6; Unsqueeze x ends -> u; Squeeze u -> s;"
           "Flatten s -> b axis=0; output b f32[1,6] 1 2 3 4 5 6;"
           "Expand x wide -> c; output c f32[2,2,3] 1 2 3 4 5 6 1 2 3 4 5 6;"
           "Tile x twice -> d; output d f32[2,6] 1 2 3 1 2 3 4 5 6 4 5 6",
    "input x f32[1,8,1,1] 0 1 2 3 4 5 6 7; DepthToSpace x -> a blocksize=2;"
    "output a f32[1,2,2,2] 0 2 4 6 1 3 5 7; SpaceToDepth a -> b blocksize=2; output b f32[1,8,1,1] 0 1 2 3 4 5 6 7")

CHECK_ALL(indexing,
    MATRIX "constant last s64[1] -1; constant far s64[1] -9; constant back s64[1] -2; constant one s64[] 1;"
           "Slice x last far last back -> a; output a f32[2,2] 3 1 6 4;"
           "Split x -> b c axis=1 num_outputs=2; output b f32[2,2] 1 2 4 5; output c f32[2,1] 3 6;"
           "Gather x one -> d; output d f32[3] 4 5 6; Trilu x one -> e; output e f32[2,3] 0 2 3 0 0 6;"
           "input i s64[2,2] 1 -1 0 1; GatherElements x i -> f axis=1; output f f32[2,2] 2 3 4 5;"
           "GatherND x i -> g; output g f32[2] 6 2",
    "input x f32[3] 1 2 3; constant p s64[2] 2 1; Pad x p -> a; output a f32[6] 0 0 1 2 3 0;"
    "Pad x p -> b mode=reflect; output b f32[6] 3 2 1 2 3 2; Pad x p -> c mode=wrap; output c f32[6] 2 3 1 2 3 1")

CHECK_ALL(windows,
    IMAGE "constant w f32[1,1,2,2] 1 10 100 1000; constant b f32[1] 0.5;"
          "Conv x w b -> a pads=[0,1,0,0]; output a f32[1,1,1,2] 3010.5 4321.5;"
          "MaxPool x -> c kernel_shape=[2,1]; output c f32[1,1,1,2] 3 4;"
          "MaxPool x -> f kernel_shape=[1,1] strides=[2,2] ceil_mode=1; output f f32[1,1,1,1] 1;"
          "AveragePool x -> d kernel_shape=[1,2] auto_pad=SAME_UPPER; output d f32[1,1,2,2] 1.5 2 3.5 4;"
          "GlobalAveragePool x -> e; output e f32[1,1,1,1] 2.5",
    "input x f32[1,1,2] 1 2; constant w f32[1,1,3] 1 10 100;"
    "ConvTranspose x w -> a strides=[2] output_padding=[1]; output a f32[1,1,6] 1 10 102 20 200 0;"
    "ConvTranspose x w -> c strides=[2] output_padding=[1] auto_pad=SAME_UPPER; output c f32[1,1,4] 10 102 20 200;"
    "ConvTranspose x w -> b strides=[2] output_shape=[4]; output b f32[1,1,4] 10 102 20 200")

CHECK_ALL(padded_shapes,
    "input x f32[4] 1 2 3 4; constant s s64[1] 4; constant p s64[2] 1 0; constant one s64[1] 1;"
    "Pad s p one -> t; Reshape x t -> y; output y f32[1,4] 1 2 3 4",
    "input x f32[4] 1 2 3 4; constant s s64[2] 1 2; constant p s64[2] 1 1;"
    "Pad s p -> t mode=reflect; Reshape x t -> y; output y f32[2,1,2,1] 1 2 3 4")

CHECK_ALL(resizing,
    IMAGE "constant wider f32[4] 1 1 1 2; constant sizes s64[4] 1 1 3 1;"
          "Resize x - wider -> a; output a f32[1,1,2,4] 1 1 2 2 3 3 4 4;"
          "Resize x - wider -> b mode=linear; output b f32[1,1,2,4] 1 1.25 1.75 2 3 3.25 3.75 4;"
          "Resize x - - sizes -> c mode=cubic coordinate_transformation_mode=align_corners;"
          "output c f32[1,1,3,1] 1 2 3")

/* Tools that convert a model to 16 bits narrow every constant, and cast the scales back. */
CHECK_ALL(scales_that_are_stored_as_halves,
    IMAGE "constant h f16[4] 0x3c00 0x3c00 0x3800 0x4100; Cast h -> s to=1;"
          "Resize x - s -> y nearest_mode=floor coordinate_transformation_mode=asymmetric; output y f32[1,1,1,5] 1 1 1 2 2",
    IMAGE "constant h bf16[4] 0x3f80 0x3f80 0x3f00 0x4020; Cast h -> s to=1;"
          "Resize x - s -> y nearest_mode=floor coordinate_transformation_mode=asymmetric; output y f32[1,1,1,5] 1 1 1 2 2",
    IMAGE "constant h f16[2] 0xbc00 0x0001; Cast h -> f to=1; constant k f32[2] 1 67108864; Mul f k -> p;"
          "Cast p -> s to=7; Reshape x s -> y; output y f32[1,4] 1 2 3 4")

#define RAMP "input x f32[10] 0 1 2 3 4 5 6 7 8 9;"
#define AS_PYTORCH " coordinate_transformation_mode=asymmetric nearest_mode=floor;"

/* The scales 0.2, 2/3 and 1.6 are rounded up in f32. The results are ONNX Runtime's. */
CHECK_ALL(nearest_at_inexact_scales,
    RAMP "constant s f32[1] 0.2; Resize x - s -> y" AS_PYTORCH "output y f32[2] 0 5",
    RAMP "constant s f32[1] 0.66666667; Resize x - s -> y" AS_PYTORCH "output y f32[6] 0 1 3 4 6 7",
    RAMP "constant s f32[1] 1.6; Resize x - s -> y" AS_PYTORCH "output y f32[16] 0 0 1 1 2 3 3 4 5 5 6 6 7 8 8 9",
    RAMP "constant s f32[1] 1.01; Resize x - s -> y" AS_PYTORCH "output y f32[10] 0 1 2 3 4 5 6 7 8 9",
    RAMP "constant s f32[1] 0.2; Resize x - s -> y nearest_mode=floor; output y f32[2] 2 7",
    RAMP "constant s f32[1] 0.1; Resize x - s -> y nearest_mode=round_prefer_ceil; output y f32[1] 5",
    "opset 10;" RAMP "constant s f32[1] 0.4; Resize x s -> y; output y f32[4] 0 3 5 8")

CHECK_ALL(layers,
    MATRIX "constant c f32[2] 1 -1; Gemm x x c -> a transB=1 alpha=0.5 beta=2.; output a f32[2,2] 9 14 18 36.5;"
           "constant g f32[3] 2; LayerNormalization x g -> b mean scale epsilon=0.;"
           "output b f32[2,3] -2.44949 0 2.44949 -2.44949 0 2.44949; output mean f32[2,1] 2 5;"
           "output scale f32[2,1] 1.224745; ReduceSumSquare x -> d; output d f32[1,1] 91",
    "input x f32[1,2,2] 1 3 10 30; constant g f32[2] 1 2; constant b f32[2] 0 5; constant v f32[2] 4;"
    "InstanceNormalization x g b -> a epsilon=0.; output a f32[1,2,2] -1 1 3 7;"
    "BatchNormalization x g b b v -> c epsilon=0.; output c f32[1,2,2] 0.5 1.5 10 30;"
    "RMSNormalization x g -> d epsilon=0.; output d f32[1,2,2] 0.4472136 2.683282 0.4472136 2.683282",
    "opset 12; input x f32[1,2,2] 0; Softmax x -> y; output y f32[1,2,2] 0.25",
    "opset 13; input x f32[1,2,2] 0; Softmax x -> y; output y f32[1,2,2] 0.5")

CHECK_ALL(attention,
    "input q f32[1,2,2] 0; input k f32[1,2,1] 1; input v f32[1,2,1] 2 4;"
    "Attention q k v -> y q_num_heads=2 kv_num_heads=1 is_causal=1; output y f32[1,2,2] 2 2 3 3",
    "input q f32[1,1,1,1] 1; input past f32[1,1,2,1] 0 1.0986123; input v f32[1,1,2,1] 4 8;"
    "input mask boolean[1,3] 1 1 0; Attention q q q mask past v -> y k; output y f32[1,1,1,1] 7;"
    "output k f32[1,1,3,1] 0 1.0986123 1",
    "input x f32[1,1,1,4] 1 2 3 4; constant c f32[1,1,2] 0 1; constant s f32[1,1,2] 1 0;"
    "RotaryEmbedding x c s -> a; output a f32[1,1,1,4] -3 2 1 4;"
    "RotaryEmbedding x c s -> b interleaved=1; output b f32[1,1,1,4] -2 1 3 4")

CHECK_ALL(recurrent,
    "input x f32[2,1,1] 0.5 1; constant w f32[2,1,1] 1; constant r f32[2,1,1] -1;"
    "RNN x w r -> y direction=bidirectional; output y f32[2,2,1,1] 0.4621172 -0.2557863 0.4913835 0.7615942",
    "input x f32[2,1,1] 1; constant w f32[1,3,1] 0 0 1; constant r f32[1,3,1] 0 0 2;"
    "GRU x w r -> - h; output h f32[1,1,1] 0.6309636",
    "input x f32[1,2,1] 1; constant w f32[1,4,1] 0 0 0 1; constant r f32[1,4,1] 0; input n s32[1] 1;"
    "LSTM x w r - n -> y h c layout=1; output y f32[1,2,1,1] 0.1816997 0; output c f32[1,1,1] 0.3807971")

/* Every score is 0, so a query gets the mean of the values that it sees. */
#define UNIFORM "input q f32[1,1,2,1] 0; input k f32[1,1,2,1] 1; input v f32[1,1,2,1] 0 100;"

CHECK_ALL(attention_hides_what_is_masked,
    UNIFORM "Attention q k v -> y is_causal=1 softcap=2.; output y f32[1,1,2,1] 0 50",
    UNIFORM "input m boolean[2,2] 1 0 1 0; Attention q k v m -> y softcap=2.; output y f32[1,1,2,1] 0",
    UNIFORM "input m boolean[2,2] 1 1 0 0; Attention q k v m -> y; output y f32[1,1,2,1] 50 0",
    UNIFORM "input m f32[2,2] 0 0 -inf; Attention q k v m -> y - - p qk_matmul_output_mode=3;"
            "output y f32[1,1,2,1] 50 0; output p f32[1,1,2,2] 0.5 0.5 0 0",
    UNIFORM "input padded f32[1,1,2,1] 0 nan; input m f32[2,2] 0 0 -inf; Attention padded k v m -> y;"
            "output y f32[1,1,2,1] 50 0",
    UNIFORM "input m f32[2] 0 -3; Attention k k v m -> - - - a softcap=2. qk_matmul_output_mode=1;"
            "Attention k k v m -> - - - b softcap=2. qk_matmul_output_mode=2;"
            "output a f32[1,1,2,2] 0.9242343; output b f32[1,1,2,2] 0.9242343 -2.075766 0.9242343 -2.075766")

#define EMPTY_THEN_WHOLE "input x f32[1,2,1] 0; input n s32[2] 0 1; input first f32[1,2,1] 1;"

CHECK_ALL(empty_sequences_end_in_zeros,
    EMPTY_THEN_WHOLE "constant w f32[1,1,1] 1; RNN x w w - n first -> - h; output h f32[1,2,1] 0 0.7615942",
    EMPTY_THEN_WHOLE "constant w f32[1,3,1] 0; GRU x w w - n first -> - h direction=reverse; output h f32[1,2,1] 0 0.5",
    EMPTY_THEN_WHOLE "constant w f32[1,4,1] 0; LSTM x w w - n first first -> - h c;"
                     "output h f32[1,2,1] 0 0.2310586; output c f32[1,2,1] 0 0.5")

#define BYTES "input x s8[3] -128 -7 100; input minus s8[] -1;"

CHECK_ALL(bytes_wrap,
    BYTES "Abs x -> y; output y s8[3] -128 7 100",
    BYTES "Neg x -> y; output y s8[3] -128 7 -100",
    BYTES "Div x minus -> y; output y s8[3] -128 7 -100",
    BYTES "Mod x minus -> y; output y s8[3] 0",
    BYTES "PRelu x minus -> y; output y s8[3] -128 7 100",
    BYTES "constant three s8[] 3; Pow x three -> y; output y s8[3] 0 -87 64",
    "input x u8[3] 200 100 3; ReduceSum x -> y; output y u8[1] 47")

/* Gives an operator f16 inputs, and its result `t` back as f32. */
#define IN_F16(x, operator, y) "input wide f32" x "; Cast wide -> x to=10;" operator "; Cast t -> y to=1; output y f32" y

/* Each has a scalar or an intermediate that f16 cannot hold. */
CHECK_ALL(halves_round_once,
    IN_F16("[1,4] 16384", "Gemm x x -> t transB=1 alpha=3.7252903e-9", "[1,1] 4"),
    IN_F16("[1,1] 0.0009765625", "Gemm x x x -> t alpha=0. beta=131072.", "[1,1] 128"),
    IN_F16("[4] 60000", "LpNormalization x -> t", "[4] 0.5"),
    IN_F16("[1] -1", "input e f32[1] 2049; Pow x e -> t", "[1] -1"),
    IN_F16("[1] -1", "input e s32[1] 2049; Pow x e -> t", "[1] -1"),
    "constant x f16[1] 0x7b53; Mean x x x -> y; output y f16[1] 0x7b53",
    IN_F16("[4] 60000", "ReduceLogSum x -> t", "[1] 12.390625"),
    IN_F16("[70000] 0 -18", "ReduceLogSumExp x -> t", "[1] 0.001065254"),
    IN_F16("[1024] 0.0001220703125", "ReduceSumSquare x -> s; constant k f16[] 0x7800; Mul s k -> t", "[1] 0.5"),
    IN_F16("[4] -60000 60000 60000 -60000", "constant a s64[] 0; CumSum x a -> t", "[4] -60000 0 60000 0"),
    IN_F16("[1] -1", "Celu x -> t alpha=100000.", "[1] -1"),
    IN_F16("[1] 1024", "Selu x -> t gamma=9.3132257e-10", "[1] 9.536743e-7; constant k f32[] 1048576; Mul y k -> z; output z f32[1] 1"),
    IN_F16("[1] 0.30004883", "ThresholdedRelu x -> t alpha=0.3", "[1] 0.30004883"),
    IN_F16("[1] 0.30004883", "Shrink x -> t lambd=0.3", "[1] 0.30004883"),
    IN_F16("[1,1] 512", "constant k f16[1,1] 0x1400; Einsum x x k -> t equation=ij,jk,kl", "[1,1] 256"),
    IN_F16("[2,1] -300 300", "constant one f16[1] 0x3c00; BatchNormalization x one one one one -> t m v training_mode=1", "[2,1] 0 2"),
    IN_F16("[1,1,1,1] 512", "Attention x x x -> - - - t scale=1.4901161e-8", "[1,1,1,1] 0.00390625"),
    IN_F16("[1,1,1] 512", "constant r f16[1,1,1] 0xe000; RNN x x r - - x -> - t", "[1,1,1] 0"))

CHECK_ALL(edges_of_ranges,
    "input x f32[2] -inf inf; constant zero f32[] 0; Clip x zero -> y; output y f32[2] 0 3.4028235e38",
    "input x f32[3] -inf -0 4; constant e f32[] -0.5; Pow x e -> y; output y f32[3] 0 inf 0.5",
    "input x f32[2] -1 1; constant e s64[] 16777217; Pow x e -> y; output y f32[2] -1 1",
    "input x s32[1] 0; input e s64[1] 0x100000000; Pow x e -> y; output y s32[1] 0",
    "input x f32[2] 448 -448; Cast x -> byte to=17; IsInf byte -> y; output y boolean[2] 0",
    "input x f32[2] 1e-40 -3e-40; input s f32[] 1e-41; constant z s8[] 0; QuantizeLinear x s z -> y; output y s8[2] 10 -30",
    "input x f32[1,1,1] 1; RNN x x x -> - y clip=0.; output y f32[1,1,1] 0")

CHECK_ALL(no_operand_is_passed_over,
    "input x s32[2] 5 9; constant s f32[] 0.5; constant z s32[] 3; DequantizeLinear x s z -> y; output y f32[2] 1 3",
    "input x f32[1] 6; constant s f32[] 2; constant one f32[] 1; Cast one -> z to=17; QuantizeLinear x s z -> q;"
    "Cast q -> a to=1; output a f32[1] 4; DequantizeLinear q s z -> b; output b f32[1] 6",
    "input a f32[1,2] 1 2; input b f32[2,1] 10 100; Einsum a b -> y equation=ij,ij->; output y f32[] 330",
    "input x f32[2] 1 3; LayerNormalization x x -> - mean stash_type=10; output mean f16[1] 0x4000")
/* clang-format on */
