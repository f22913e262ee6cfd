# yaml-language-server: $schema=schema.json
# Which ops become one partition. These rules only nominate: a cost rule then decides which of a
# partition's steps share a loop over tiles.
define:
  # Between two layers, a quantised graph has a Quantize and a Dequantize.
  between_layers: (post_op | dequantize){0,32}
  after_layer: post -> requantized{0,5} -> post_and_views

  gather: Gather | WeightedGather
rules:
  # Scores are scaled and masked. PyTorch guards the softmax with IsNaN and Select.
  sdpa:
    let:
      probabilities: SoftMax(axis=-1) -> (post_op | reshaping | dequantize){0,8}
    fuse: MatMul -> (post_op | reshaping | dequantize){0,32} -> probabilities -> MatMul -> post_and_views
    absorb: feeders
    priority: 30

  # The probabilities are computed again from the statistics, and give the three gradients.
  sdpa_backward:
    let:
      gradient: MatMul -> Dropout?
    fuse: >-
      MatMul -> post -> Subtract(., _) -> Exp ->
      (. * (gradient - ReduceSum(Multiply)) | SoftMaxBackward(gradient, .)) ->
      (post_op | MatMul | ReduceSum){1,12}
    absorb: feeders
    priority: 30

  gated_mlp:
    fuse: >-
      binary(MatMul(x, _) -> post_op{0,6}, MatMul(x, _) -> post_op{0,6}) -> post_op{0,3} ->
      MatMul(., _) -> post_and_views
    absorb: feeders
    priority: 30

  feed_forward:
    let:
      hidden: MatMul -> between_layers
    fuse: hidden -> MatMul(., _) -> after_layer
    where: [hidden.readers == 1]
    absorb: feeders
    priority: 25

  # The two wide tensors of a MobileNet's block never leave the cache. In its first block, the stem
  # takes the place of a pointwise expansion.
  inverted_residual:
    let:
      expansion: Convolution
      wide: between_layers
      filter: Convolution(., _)
      filtered: between_layers
    fuse: expansion -> wide -> filter -> filtered -> Convolution(., _) -> after_layer
    where: [filter is depthwise, wide.readers == 1, filtered.readers == 1]
    absorb: feeders
    priority: 25

  pointwise_depthwise:
    let:
      first: Convolution
      between: between_layers
      second: Convolution(., _)
    fuse: first -> between -> second -> after_layer
    where: [first is pointwise, second is depthwise, between.readers == 1]
    absorb: feeders
    priority: 20

  convolution_pooling:
    let:
      between: Convolution -> between_layers
      pooled: pooling
    fuse: between -> pooled -> post
    where: [between.readers == 1, pooled.dim(-2) > 1]
    absorb: feeders
    priority: 20

  # A detector's neck: a coarse map is enlarged, joined to a fine one, and mixed.
  detector_neck:
    let:
      joined: Interpolate -> between_layers -> Concat -> between_layers
    fuse: joined -> Convolution(., _) -> after_layer
    where: [joined.readers == 1]
    absorb: feeders
    priority: 19

  convolution_pair:
    let:
      between: Convolution -> between_layers
    fuse: between -> Convolution(., _) -> after_layer
    where: [between.readers == 1]
    absorb: feeders
    priority: 18

  # A rotary embedding. No product or gather should take a part of it.
  rotation:
    fuse: Concat(a * _ - b * _ -> TypeCast?, a * _ + b * _ -> TypeCast?) -> post_and_views
    absorb: feeders
    priority: 15

  # One axis after another is resampled, or one gather finds the indices of the next.
  gathers:
    fuse: gather -> (post_op{0,4} -> gather){1,3} -> post_and_views
    absorb: feeders
    priority: 10
  convolution_post_ops:
    fuse: (Convolution | ConvTranspose | IntegerConvolution) -> post_and_views
    absorb: feeders
    priority: 10

  matmul_post_ops:
    fuse: (MatMul | IntegerMatMul) -> post_and_views
    absorb: feeders
    priority: 10

  # With its feeders, a layer reads quantised weights as they are.
  recurrent:
    fuse: RNN | GRU | LSTM
    absorb: feeders
    priority: 10

  # The residual add is computed as the rows are read, and stored if the next block wants it.
  add_normalization:
    let:
      sum: Add
    fuse: sum -> normalization -> post_and_views
    where: [sum.readers > 1]
    absorb: feeders
    priority: 5

  # Likewise for any other fold, and any chain before it.
  shared_chain_fold:
    let:
      shared: post_op
    fuse: shared -> post_op{0,8} -> (normalization | SoftMax | LogSoftmax | reduction) -> post_and_views
    where: [shared.readers > 1]
    absorb: feeders
    priority: 4

  normalization_post_ops:
    fuse: normalization -> post_and_views
    absorb: feeders

  post_ops:
    fuse: (pooling | Interpolate | LRN | SoftMax | LogSoftmax | reduction | gather | RoiAlign | Concat | Pad | Attention) -> post_and_views
    absorb: feeders

  backward_post_ops:
    fuse: backward -> post_and_views
    absorb: feeders

  elementwise:
    fuse: (post_op | view){1,32}
    absorb: feeders
    priority: -10
