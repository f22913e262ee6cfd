# yaml-language-server: $schema=schema.json
# Names that the other files use, and that yours may. docs/patterns.md gives the language.
define:
  # A Dequantize is left to the op that reads it, which can then compute in integers.
  quantize: Quantize | DynamicQuantize
  dequantize: Dequantize | DynamicDequantize
  post_op: unary | binary | Select | TypeCast | GenIndex | BatchNormInference | Dropout | quantize
  reshaping: StaticReshape | StaticTranspose | Reorder
  post: post_op{0,32}
  post_and_views: (post_op | reshaping){0,32}
  # Exporters quantise a layer's result even on its way to an activation or a residual add.
  requantized: dequantize -> (unary | binary(., dequantize) | binary) -> post_op{0,4}
  feeders: post_op | view | dequantize | SparseToDense

  pooling: MaxPool | AvgPool
  normalization: LayerNorm | RMSNorm | GroupNorm | BatchNormForwardTraining

  mean(v): ReduceMean(v, axes=[-1], keep_dims=true)
  squared(v): v * v | Square(v) | Pow(v, beta=2) | Power(v, 2)
  cubed(v): squared(v) * v | Pow(v, beta=3) | Power(v, 3)
