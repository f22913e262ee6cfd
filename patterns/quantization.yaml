# yaml-language-server: $schema=schema.json
# Quantised graphs need few rules of their own: a Quantize is a post-op, and every rule absorbs the
# Dequantize ops that feed it.
rules:
  quantized_residual:
    fuse: (Convolution | MatMul) -> post -> requantized{1,5}
    absorb: feeders
    priority: 15
