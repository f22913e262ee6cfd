/* What each op infers, and what it refuses. The shapes were worked out by hand. */
#include "base/util.h"
#include "support/graph_text.h"

#define IMAGE "x : f32[2,4,9,10]; "
#define NCX " data_format=NCX "

/* The graph, and what its tensor y is. */
static const char *const inferred[][2] = {
    {"a : f32[2,1,?]; b : f32[3,1]; y = Add a b", "f32[2,3,?]"},
    {"a : f32[?]; b : f32[5]; y = Add a b", "f32[5]"},
    {"a : f16[2]; b : f32[2]; y = Multiply a b", "f32[2]"},
    {"a : s32[2]; y = GreaterEqual a a", "boolean[2]"},
    {"a : f32[2,3]; y = GenIndex a axis=-1", "s32[2,3]"},
    {"a : f32[2]; y = TypeCast a bf16", "bf16[2]"},
    {"a : f32[5,1,2,3]; b : f32[4,7,3]; y = MatMul a b transpose_b=1", "f32[5,4,2,7]"},
    {"a : f32[3]; b : f32[4,3,7]; y = MatMul a b", "f32[4,7]"},
    {IMAGE "y = ReduceSum x axes=[-1,1]", "f32[2,9]"},
    {IMAGE "y = ReduceMax x axes=[0] keep_dims=1", "f32[1,4,9,10]"},
    {IMAGE "n y v = LayerNorm x begin_norm_axis=2", "f32[2,4]"},
    {IMAGE "n m y = GroupNorm x groups=2" NCX, "f32[2,2]"},
    {IMAGE "p y = SoftMax x axis=2", "f32[2,4,1,10]"},
    {IMAGE "w : f32[6,2,3,3]; y = Convolution x w groups=2 strides=[2,1] dilations=[1,2] "
           "pads_begin=[1,0] weights_format=OIX" NCX,
     "f32[2,6,4,6]"},
    {IMAGE "w : f32[3,3,10,5]; y = Convolution x w strides=[2,2] auto_pad=SAME_UPPER",
     "f32[2,2,5,5]"},
    {IMAGE "w : f32[4,3,2,2]; y = ConvTranspose x w strides=[2,2] output_padding=[1,0] "
           "weights_format=IOX" NCX,
     "f32[2,3,19,20]"},
    {IMAGE "w : f32[4,3,3,3]; y = ConvTranspose x w strides=[2,2] output_padding=[1,0] "
           "auto_pad=SAME_UPPER weights_format=IOX" NCX,
     "f32[2,3,19,20]"},
    {IMAGE "y = MaxPool x kernel=[2,3] strides=[2,2] rounding_type=ceil" NCX, "f32[2,4,5,5]"},
    {IMAGE "y = MaxPool x kernel=[1,1] strides=[3,3] rounding_type=ceil" NCX, "f32[2,4,4,4]"},
    {IMAGE "y = MaxPool x kernel=[1,1] strides=[3,3] rounding_type=ceil_inside" NCX,
     "f32[2,4,3,4]"},
    {IMAGE "y = Interpolate x mode=linear scales=[1.5,0.5]" NCX, "f32[2,4,13,5]"},
    {"x : s8[?,3]; y = Pad x pads_begin=[1,2] mode=wrap", "s8[?,5]"},
    {IMAGE "y = Interpolate x mode=nearest sizes=[3,7]", "f32[2,3,7,10]"},
    {IMAGE "y = StaticReshape x shape=[0,-1,5] special_zero=1", "f32[2,72,5]"},
    {IMAGE "y = StaticTranspose x order=[0,-1,1,2]", "f32[2,10,4,9]"},
    {IMAGE "y = Concat x x axis=-2", "f32[2,4,18,10]"},
    {IMAGE "i : s64[3,5]; y = Gather x i axis=1", "f32[2,3,5,9,10]"},
    {IMAGE
     "k : f32[?,2,7,10]; v : f32[2,2,?,3]; n : s32[2]; m : boolean[9,5]; y = Attention x k v n m",
     "f32[2,4,9,3]"},
    {IMAGE "u : f32[2,4,3,10]; y = TensorScatter x u shape=[2,4,12,10]", "f32[2,4,12,10]"},
    {IMAGE "i : s32[5,2]; u : f32[5,9,10]; y = ScatterND x i u", "f32[2,4,9,10]"},
    {IMAGE "y = BiasAddBackward x" NCX, "f32[4]"},
    {IMAGE "w : f32[4,3,3,3]; y = ConvolutionBackwardData x w dst_shape=[2,3,20,21] strides=[2,2] "
           "weights_format=OIX" NCX,
     "f32[2,3,20,21]"},
    {IMAGE "g : f32[2,6,7,8]; y = ConvolutionBackwardWeights x g weights_shape=[3,3,4,6]" NCX,
     "f32[3,3,4,6]"},
    {IMAGE "w : f32[7,4,3,3]; y = ConvTransposeBackwardData x w weights_format=IOX" NCX,
     "f32[2,7,7,8]"},
    {IMAGE "c : f32[4]; a b d e y = BatchNormForwardTraining x c c" NCX, "f32[4]"},
    {IMAGE "s : s64[]; p : f32[]; d y = Dropout x s s p", "u8[2,4,9,10]"},
};

/* The graph, and words of its refusal. */
static const char *const refused[][2] = {
    {IMAGE "y = Relu x", "unknown op 'Relu'; the nearest is 'ReLU'"},
    {IMAGE "y = SoftMax x axes=1", "unknown attribute 'axes'; the nearest is 'axis'"},
    {IMAGE "y = GELU x mode=tanh", "the nearest is 'gelu_tanh'"},
    {IMAGE "y = Elu x", "'alpha' is missing"},
    {IMAGE "y = SoftMax x axis=0.5", "must be an integer"},
    {IMAGE "y = SoftMax x axis=4", "axis 4 is out of range"},
    {IMAGE "y = Add x", "at least 2 inputs"},
    {IMAGE "y = ReLU x f32[2,4,9,11]", "described as f32[2,4,9,11]"},
    {IMAGE "i : s32[10]; y = Add x i", "mix f32 and s32"},
    {IMAGE "b : f32[10]; y = Add x b auto_broadcast=none", "auto_broadcast is none"},
    {IMAGE "y = Select x x x", "must be boolean"},
    {IMAGE "y = MatMul x x", "inner sizes 10 and 9"},
    {IMAGE "y = ReduceSum x axes=[3,-1]", "twice"},
    {IMAGE "w : f32[6,3,3,3]; y = Convolution x w weights_format=OIX" NCX, "do not suit"},
    {IMAGE "y = MaxPool x kernel=[10,1]" NCX, "does not fit"},
    {IMAGE "y = MaxPool x kernel=[1,1] strides=[0,1]" NCX, "'strides' holds 0"},
    {"x : f32[2,3]; y = Pad x pads_end=[1]", "has 1 values"},
    {"x : f32[2]; y = Pad x pads_end=[-1]", "must be from 0"},
    {"x : f32[0]; y = Pad x pads_end=[1] mode=edge", "no element to pad with"},
    {"x : f32[2]; y = Pad x x pads_end=[1]", "must be one f32"},
    {"x : f32[1,2,1]; y = Interpolate x sizes=[2] indices=[0,2]", "index 2 is outside"},
    {"x : f32[1,2,1]; y = Interpolate x sizes=[2] indices=[0]", "adds up to 2"},
    {IMAGE "y = Interpolate x mode=linear sizes=[3]", "for each of"},
    {IMAGE "y = StaticReshape x shape=[7,-1]", "cannot be reshaped"},
    {IMAGE "y = StaticTranspose x order=[0,0,1,2]", "twice"},
    {IMAGE "y = Slice x starts=[0,0,0,5] sizes=[2,4,9,6]", "do not fit axis 3"},
    {IMAGE "g : f32[10]; y = ReLUBackward x g", "differ in shape"},
    {IMAGE "y = MaxPoolBackward x x kernel=[2,2]" NCX, "the forward result and input 1"},
    {IMAGE "y = AvgPoolBackward x kernel=[2,2] exclude_pad=0", "'src_shape' or output_descs"},
    {IMAGE "y = Quantize x s8 scales=[0.5,2.] qtype=per_channel",
     "axis 1 of f32[2,4,9,10] needs 4"},
    {IMAGE "y = Quantize x s8 scales=[0.5] zps=[1,2]", "but 2 zero points"},
    {IMAGE "k : f32[2,3,7,10]; y = Attention x k k", "a multiple of their heads"},
    {IMAGE "k : f32[2,4,7,10]; y = Attention x k x", "the keys are f32[2,4,7,10]"},
    {IMAGE "n : s64[3]; y = Attention x x x n", "one for each entry of the batch"},
    {IMAGE "m : f32[8,9]; y = Attention x x x m", "the mask"},
    {IMAGE "m : f32[9]; y = Attention x x x m m", "the fourth must be"},
    {IMAGE "y = Attention x x x window=3", "not causal"},
    {IMAGE "y = TensorScatter x x axis=0", "which is the batch"},
    {IMAGE "y = TensorScatter x x shape=[2,4,8,10]", "is shorter"},
    {IMAGE "u : f32[2,4,10,10]; y = TensorScatter x u", "is longer than the result"},
    {IMAGE "u : f16[2,4,1,10]; y = TensorScatter x u", "the updates are f16"},
    {IMAGE "i : s32[2,5,9,10]; u : f32[2,5,9,10]; y = ScatterElements x i u", "do not fit"},
    {IMAGE "i : s32[5,2]; u : f32[5,10]; y = ScatterND x i u", "the updates"},
    {IMAGE "y = Dropout x x x x", "the seed"},
};

TEST(outputs_are_inferred)
{
    for (size_t i = 0; i < COUNT_OF(inferred); i++) {
        rvg_graph *graph = graph_from_text(inferred[i][0]);
        rvg_desc_text found =
            rvg_desc_format(rvg_graph_tensor_desc(graph, tensor_named(graph, "y")));

        ASSERT(strcmp(found.text, inferred[i][1]) == 0, "%s gives %s", inferred[i][0], found.text);
        rvg_graph_destroy(graph);
    }
}

TEST(invalid_ops_are_refused_with_the_cause)
{
    for (size_t i = 0; i < COUNT_OF(refused); i++) {
        rvg_graph *graph = graph_from_text("");

        ASSERT_FAILS(graph_add_text(graph, refused[i][0]), RVG_INVALID, refused[i][1]);
        rvg_graph_destroy(graph);
    }
}
