# yaml-language-server: $schema=schema.json
# Functions that exporters emit in pieces, put together again.
define:
  half(a, b): 0.5 * a * b | a * b / 2
  centered(v): v - mean(v)
  root(v): Sqrt(v) | Pow(v, beta=0.5)
  over_root(a, v): a / root(v) | a * (Reciprocal(root(v)) | 1 / root(v) | Pow(v, beta=-0.5))
  # Of the rotary embedding below, whose dimension they use.
  low_half(v): Slice(v, starts=[...], sizes=[..., h], steps=[...])
  high_half(v): Slice(v, starts=[..., h], sizes=[..., h], steps=[...])
  # Of the grouped queries below, whose dimensions they use.
  merged(v): StaticReshape(v, shape=[heads..., s, d])
  transposed(v): StaticTranspose(v, order=[..., -1, -2])
  keys_of(v): >-
    transposed(merged(v)) |
    transposed(StaticReshape(v, shape=[batch..., s, d])) -> StaticReshape(shape=[heads..., d, s])
  grouped_scores(v): >-
    MatMul(StaticReshape(q, shape=[groups..., t, d]), v, transpose_b=true) -> StaticReshape(shape=[heads..., t, s])

rules:
  gelu_erf:
    match: half(x, 1 + Erf(x / 1.41421356 | x * 0.70710678))
    replace: GELU(x, mode=gelu_erf)

  gelu_tanh:
    match: half(x, 1 + Tanh(0.79788456 * (x + 0.044715 * cubed(x))))
    replace: GELU(x, mode=gelu_tanh)

  gelu_tanh_factored:
    match: 0.5 * x * (1 + Tanh(0.79788456 * x * (1 + 0.044715 * x * x)))
    replace: GELU(x, mode=gelu_tanh)

  silu:
    match: x * Sigmoid(x)
    replace: SiLU(x)

  scaled_silu:
    match: x * Sigmoid(x * scale)
    where: [scale is literal]
    replace: SiLU(x, alpha=scale)

  mish:
    match: x * Tanh(SoftPlus(x) | Log(1 + Exp(x)))
    replace: Mish(x)

  hard_swish:
    let:
      ramp: Clamp(x + 3, min=0, max=6)
    match: x * (HardSigmoid(x, alpha=1/6, beta=0.5) | ramp / 6) | x * ramp / 6 | x * ramp * (1/6)
    replace: HardSwish(x)

  softmax:
    let:
      e: Exp(x - ReduceMax(x, axes=[-1], keep_dims=true))
    match: e / ReduceSum(e, axes=[-1], keep_dims=true)
    replace: SoftMax(x, axis=-1)

  layer_norm:
    match: over_root(centered(x), mean(squared(centered(x))) + eps) * gamma + beta
    where: [eps is literal, eps > 0, gamma.rank == 1, beta.rank == 1]
    replace: LayerNorm(x, gamma, beta, epsilon=eps, keep_stats=false)
    priority: 3

  plain_layer_norm:
    match: over_root(centered(x), mean(squared(centered(x))) + eps)
    where: [eps is literal, eps > 0]
    replace: LayerNorm(x, epsilon=eps, use_affine=false, keep_stats=false)
    priority: 2

  # PyTorch's optimiser drops an epsilon as small as BERT's.
  layer_norm_without_epsilon:
    match: over_root(centered(x), mean(squared(centered(x))))
    replace: LayerNorm(x, epsilon=0, use_affine=false, keep_stats=false)
    priority: 2

  layer_norm_of_matrices:
    let:
      d: x - ReduceMean(x, axes=[-2, -1], keep_dims=true)
    match: d / Sqrt(ReduceMean(squared(d), axes=[-2, -1], keep_dims=true) + eps)
    where: [eps is literal, eps > 0]
    replace: LayerNorm(x, epsilon=eps, begin_norm_axis=-2, use_affine=false, keep_stats=false)

  # Images are channels-last in memory, so the transposes move nothing.
  layer_norm_of_channels:
    let:
      d: x - ReduceMean(x, axes=[1], keep_dims=true)
    match: over_root(d, ReduceMean(squared(d), axes=[1], keep_dims=true) + eps)
    where: [eps is literal, eps > 0, x.rank == 4]
    replace: >-
      StaticTranspose(LayerNorm(StaticTranspose(x, order=[0, 2, 3, 1]), epsilon=eps,
      use_affine=false, keep_stats=false), order=[0, 3, 1, 2])

  rms_norm:
    match: over_root(x, mean(squared(x)) + eps) * gamma
    where: [eps is literal, eps > 0, gamma.rank == 1]
    replace: RMSNorm(x, gamma, epsilon=eps)
    priority: 1

  plain_rms_norm:
    match: over_root(x, mean(squared(x)) + eps)
    where: [eps is literal, eps > 0]
    replace: RMSNorm(x, epsilon=eps, use_affine=false)

  # PyTorch scales queries and keys apart, which copies both. For few queries, the scores are less.
  scaled_attention_operands:
    match: MatMul(q * a, k * b)
    where: [a is literal, b is literal, q is f32, q.rank > 2, q.least(-2) <= 128]
    replace: MatMul(q, k) * (a * b)

  scaled_queries:
    match: MatMul(q * a, k)
    where: [a is literal, q is f32, k.rank > 2, q.least(-2) <= 128]
    replace: MatMul(q, k) * a

  # A rotary embedding, in the form that the importer gives its operators. One step computes both
  # halves, and writes each into its place.
  rotary_embedding:
    let:
      low: low_half(x)
      high: high_half(x)
    match: x[..., 2 * h] * cos[..., 2 * h] + Concat(-high, low, axis=-1) * sin[..., 2 * h]
    replace: >-
      Concat(low * low_half(cos) - high * low_half(sin),
      low * high_half(sin) + high * high_half(cos), axis=-1)

  # PyTorch exports a group norm as an instance norm between two reshapes. Those would copy a
  # channels-last tensor, and part the norm from its per-channel post-ops.
  group_norm:
    match: >-
      StaticReshape(x[n, g * k, image...], shape=[n, g, -1]) ->
      GroupNorm(gamma[g], beta[g], groups=g, epsilon=eps, data_format=NCX) ->
      StaticReshape(shape=[n, g * k, image...])
    where: [gamma is ones, beta is zeros, x.rank > 2]
    replace: GroupNorm(x, groups=g, epsilon=eps, data_format=NCX, use_affine=false, keep_stats=false)

  # So that the rules below see one reshape after a Broadcast.
  reshaped_repeats:
    match: Broadcast(x, shape=[a...]) -> StaticReshape(shape=[b...]) -> StaticReshape(shape=[c...])
    replace: Broadcast(x, shape=[a...]) -> StaticReshape(shape=[c...])
    priority: -1

  # For grouped-query attention, exporters repeat the heads of the values and the keys, which copies
  # them. With the other operand split into groups instead, the product itself broadcasts.
  grouped_values:
    let:
      repeats: Broadcast(v[..., s, d], shape=[groups..., s, d])
    match: MatMul(p[heads..., t, s], merged(repeats))
    where: [repeats.rank > p.rank, p.rank > 2]
    replace: MatMul(StaticReshape(p, shape=[groups..., t, s]), v) -> StaticReshape(shape=[heads..., t, d])
    priority: -2

  grouped_keys:
    let:
      repeats: Broadcast(k[..., s, d], shape=[groups..., s, d])
    match: MatMul(q[heads..., t, d], keys_of(repeats)) | MatMul(q, merged(repeats), transpose_b=true)
    where: [repeats.rank > q.rank, q.rank > 2]
    replace: grouped_scores(k)
    priority: -2

  grouped_scaled_keys:
    let:
      repeats: Broadcast(k[..., s, d], shape=[groups..., s, d])
    match: >-
      MatMul(q[heads..., t, d], keys_of(repeats) * a | transposed(merged(repeats) * a)) |
      MatMul(q, merged(repeats) * a, transpose_b=true)
    where: [a is literal, repeats.rank > q.rank, q.rank > 2]
    replace: grouped_scores(k * a)
    priority: -2
