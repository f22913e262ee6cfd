"""Writes block.onnx, the model of docs/patterns.md: a product, a residual add and a layer norm.

They end the attention of a vision transformer's first stage, which has 56 x 56 tokens of 96 channels.
"""

import numpy as np
import onnx
import onnx.parser
from onnx import numpy_helper

model = onnx.parser.parse_model("""
    <ir_version: 10, opset_import: ["": 21]>
    block (float[3136, 96] x, float[3136, 96] skip) => (float[3136, 96] y) {
        product = MatMul(x, weights)
        biased = Add(product, bias)
        sum = Add(biased, skip)
        y = LayerNormalization(sum, scale, shift)
    }""")
random = np.random.default_rng(0)
for name, shape in ("weights", (96, 96)), ("bias", (96,)), ("scale", (96,)), ("shift", (96,)):
    model.graph.initializer.append(numpy_helper.from_array(random.normal(0, 0.1, shape).astype(np.float32), name))
for node in model.graph.node:
    node.name = node.output[0]
onnx.save(model, "block.onnx")
