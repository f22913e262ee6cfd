#!/usr/bin/env python3
"""Write the benchmark workloads as ONNX models with seeded weights and inputs.

Usage: workloads.py OUTDIR [NAME...]

Each workload gives OUTDIR/NAME.onnx and OUTDIR/NAME.inputs.npz. Shapes are
static, the batch is 1, and the single output is called "y".
"""

import sys
import zlib
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper, shape_inference

Shape = tuple[int, ...]


class Builder:
    """Collects one graph. Methods take and return tensor names."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.rng = np.random.default_rng(zlib.crc32(name.encode()))
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.inputs: dict[str, NDArray[Any]] = {}

    def normal(self, shape: Shape, std: float = 1.0, mean: float = 0.0) -> NDArray[np.float32]:
        return self.rng.normal(mean, std, shape).astype(np.float32)

    def feed(self, name: str, value: NDArray[Any]) -> str:
        self.inputs[name] = value
        return name

    def input(self, name: str, *shape: int) -> str:
        return self.feed(name, self.normal(shape))

    def const(self, value: Any) -> str:
        name = f"c{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def op(self, kind: str, *inputs: str, **attrs: Any) -> str:
        name = f"{kind.lower()}{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [name], name, **attrs))
        return name

    def act(self, x: str, kind: str | None) -> str:
        """Apply "Relu6", "Silu", a unary ONNX operator, or nothing."""
        if kind == "Relu6":
            return self.op("Clip", x, self.const(np.float32(0)), self.const(np.float32(6)))
        if kind == "Silu":
            return self.op("Mul", x, self.op("Sigmoid", x))
        return self.op(kind, x) if kind else x

    def nchw(self, x: str) -> str:
        return self.op("Transpose", x, perm=[0, 3, 1, 2])

    def nhwc(self, x: str) -> str:
        return self.op("Transpose", x, perm=[0, 2, 3, 1])

    def conv(
        self,
        x: str,
        cin: int,
        cout: int,
        k: int,
        act: str | None = None,
        *,
        stride: int = 1,
        dilation: int = 1,
        groups: int = 1,
        gain: float = 1.0,
    ) -> str:
        """NCHW convolution with bias and "same" padding."""
        std = gain * ((2 if act else 1) * groups / (cin * k * k)) ** 0.5
        w = self.const(self.normal((cout, cin // groups, k, k), std))
        y = self.op(
            "Conv",
            x,
            w,
            self.const(self.normal((cout,), 0.1)),
            kernel_shape=[k, k],
            strides=[stride] * 2,
            dilations=[dilation] * 2,
            group=groups,
            pads=[dilation * (k // 2)] * 4,
        )
        return self.act(y, act)

    def dense(self, x: str, k: int, n: int, act: str | None = None, *, bias: bool = True) -> str:
        y = self.op("MatMul", x, self.const(self.normal((k, n), k**-0.5)))
        if bias:
            y = self.op("Add", y, self.const(self.normal((n,), 0.1)))
        return self.act(y, act)

    def layernorm(self, x: str, n: int) -> str:
        gamma, beta = self.const(self.normal((n,), 0.1, 1.0)), self.const(self.normal((n,), 0.1))
        return self.op("LayerNormalization", x, gamma, beta, axis=-1, epsilon=1e-5)

    def attention(self, q: str, k: str, v: str, seq: int, dim: int) -> str:
        """Attention over [1, heads, seq, dim]; a mask input hides the last eighth of the keys."""
        hidden = np.arange(seq).reshape(1, 1, 1, seq) >= seq - seq // 8
        mask = self.feed("mask", np.where(hidden, -1e4, 0).astype(np.float32))
        scores = self.op("MatMul", q, self.op("Transpose", k, perm=[0, 1, 3, 2]))
        scores = self.op("Add", self.op("Mul", scores, self.const(np.float32(dim**-0.5))), mask)
        return self.op("MatMul", self.op("Softmax", scores, axis=-1), v)

    def model(self, output: str) -> onnx.ModelProto:
        last = self.nodes[-1]
        assert last.output[0] == output, "the output must come from the last node"
        last.output[0] = "y"
        inputs = [
            helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(v.dtype), v.shape)
            for n, v in self.inputs.items()
        ]
        graph = helper.make_graph(
            self.nodes, self.name, inputs, [helper.make_empty_tensor_value_info("y")], self.constants
        )
        model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 20)])
        model = shape_inference.infer_shapes(model, strict_mode=True)
        onnx.checker.check_model(model)
        return model


Workload = Callable[[Builder], str]


def unary(b: Builder, shape: Shape, kind: str) -> str:
    return b.act(b.input("x", *shape), kind)


def affine_chain(b: Builder, size: int, channels: int, act: str) -> str:
    shape = (1, size, size, channels)
    y = b.op("Mul", b.input("x", *shape), b.const(b.normal((channels,), 0.2, 1.0)))
    y = b.op("Add", y, b.const(b.normal((channels,), 0.5)))
    return b.op("Add", b.act(y, act), b.input("skip", *shape))


def add_layernorm(b: Builder, m: int, n: int) -> str:
    return b.layernorm(b.op("Add", b.input("x", m, n), b.input("skip", m, n)), n)


def dense_layer(b: Builder, m: int, k: int, n: int, act: str | None = None) -> str:
    return b.dense(b.input("x", m, k), k, n, act)


def sdpa(b: Builder, heads: int, seq: int, dim: int) -> str:
    q, k, v = (b.input(name, 1, heads, seq, dim) for name in "qkv")
    return b.attention(q, k, v, seq, dim)


def gated_mlp(b: Builder, m: int, width: int, inner: int) -> str:
    x = b.input("x", m, width)
    gate, up = b.dense(x, width, inner, "Silu", bias=False), b.dense(x, width, inner, bias=False)
    return b.dense(b.op("Mul", gate, up), inner, width, bias=False)


def conv_layer(b: Builder, size: int, cin: int, cout: int, k: int, act: str, **options: int) -> str:
    return b.nhwc(b.conv(b.nchw(b.input("x", 1, size, size, cin)), cin, cout, k, act, **options))


def conv_add_relu(b: Builder, size: int, channels: int) -> str:
    x, skip = (b.nchw(b.input(name, 1, size, size, channels)) for name in ("x", "skip"))
    return b.nhwc(b.op("Relu", b.op("Add", b.conv(x, channels, channels, 3), skip)))


def resnet_stem(b: Builder, x: str) -> str:
    y = b.conv(x, 3, 64, 7, "Relu", stride=2, gain=0.7)
    return b.op("MaxPool", y, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)


def stem_pool(b: Builder, size: int) -> str:
    return b.nhwc(resnet_stem(b, b.nchw(b.input("x", 1, size, size, 3))))


def bottleneck(b: Builder, x: str, cin: int, cout: int, expand: int, stride: int) -> str:
    inner, residual = cin * expand, stride == 1 and cin == cout
    y = b.conv(x, cin, inner, 1, "Relu6") if expand > 1 else x
    y = b.conv(y, inner, inner, 3, "Relu6", stride=stride, groups=inner)
    y = b.conv(y, inner, cout, 1, gain=0.5 if residual else 1.0)
    return b.op("Add", y, x) if residual else y


def inverted_residual(b: Builder, size: int, channels: int, expand: int) -> str:
    x = b.nchw(b.input("x", 1, size, size, channels))
    return b.nhwc(bottleneck(b, x, channels, channels, expand, 1))


def int8_operands(b: Builder, x_shape: Shape, w_shape: Shape, axis: int) -> tuple[str, str, str]:
    """Dequantized s8 input, s8 weights (a scale per index of `axis`) and s32 bias; zero points are 0."""

    def s8(shape: Shape) -> NDArray[np.int8]:
        return b.normal(shape, 32).round().clip(-127, 127).astype(np.int8)

    n = w_shape[axis]
    x_scale = np.float32(1 / 32)
    w_scale = (b.rng.uniform(0.5, 1.5, n) * (n / np.prod(w_shape)) ** 0.5 / 32).astype(np.float32)
    bias = (b.normal((n,), 0.1) / (x_scale * w_scale)).round().astype(np.int32)
    dq = partial(b.op, "DequantizeLinear")
    return (
        dq(b.feed("x", s8(x_shape)), b.const(x_scale), b.const(np.int8(0))),
        dq(b.const(s8(w_shape)), b.const(w_scale), b.const(np.zeros(n, np.int8)), axis=axis),
        dq(b.const(bias), b.const(x_scale * w_scale), b.const(np.zeros(n, np.int32)), axis=0),
    )


def quantize(b: Builder, y: str) -> str:
    return b.op("QuantizeLinear", y, b.const(np.float32(1 / 24)), b.const(np.int8(0)))


def dense_int8(b: Builder, m: int, k: int, n: int) -> str:
    x, w, bias = int8_operands(b, (m, k), (k, n), 1)
    return quantize(b, b.op("Relu", b.op("Add", b.op("MatMul", x, w), bias)))


def conv_int8(b: Builder, size: int, cin: int, cout: int, k: int) -> str:
    x, w, bias = int8_operands(b, (1, size, size, cin), (cout, cin, k, k), 0)
    y = b.op(
        "Conv", b.nchw(x), w, bias, kernel_shape=[k, k], strides=[1, 1], dilations=[1, 1], group=1, pads=[k // 2] * 4
    )
    return quantize(b, b.nhwc(b.op("Relu", y)))


def classifier(b: Builder, x: str, channels: int) -> str:
    return b.dense(b.op("Flatten", b.op("GlobalAveragePool", x)), channels, 1000)


def mobilenet_v2(b: Builder) -> str:
    x, cin = b.conv(b.input("x", 1, 3, 224, 224), 3, 32, 3, "Relu6", stride=2), 32
    stages = [(1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1), (6, 160, 3, 2), (6, 320, 1, 1)]
    for expand, cout, repeats, stride in stages:
        for i in range(repeats):
            x, cin = bottleneck(b, x, cin, cout, expand, 1 if i else stride), cout
    return classifier(b, b.conv(x, cin, 1280, 1, "Relu6"), 1280)


def resnet18(b: Builder) -> str:
    x, cin = resnet_stem(b, b.input("x", 1, 3, 224, 224)), 64
    for cout in (64, 64, 128, 128, 256, 256, 512, 512):
        stride = 1 if cin == cout else 2
        y = b.conv(b.conv(x, cin, cout, 3, "Relu", stride=stride), cout, cout, 3, gain=0.7)
        skip = x if stride == 1 else b.conv(x, cin, cout, 1, stride=2)
        x, cin = b.op("Relu", b.op("Add", y, skip)), cout
    return classifier(b, x, cin)


def detector_stem(b: Builder, size: int) -> str:
    """The first stages of a YOLO backbone: few channels, large images, SiLU everywhere."""
    x, cin = b.conv(b.input("x", 1, 3, size, size), 3, 16, 3, "Silu", stride=2), 16
    for cout in (32, 64, 128):
        x = b.conv(b.conv(x, cin, cout, 3, "Silu", stride=2), cout, cout // 2, 1, "Silu")
        y = b.conv(b.conv(x, cout // 2, cout // 2, 3, "Silu"), cout // 2, cout // 2, 3, "Silu")
        x, cin = b.conv(b.op("Add", y, x), cout // 2, cout, 1, "Silu"), cout
    return b.nhwc(x)


def encoder_layer(b: Builder, seq: int, width: int, heads: int, inner: int) -> str:
    x, dim = b.input("x", 1, seq, width), width // heads
    split, merged = b.const(np.array([1, seq, heads, dim], np.int64)), b.const(np.array([1, seq, width], np.int64))
    q, k, v = (b.op("Transpose", b.op("Reshape", b.dense(x, width, width), split), perm=[0, 2, 1, 3]) for _ in range(3))
    y = b.op("Reshape", b.op("Transpose", b.attention(q, k, v, seq, dim), perm=[0, 2, 1, 3]), merged)
    x = b.layernorm(b.op("Add", b.dense(y, width, width), x), width)
    y = b.dense(b.dense(x, width, inner, "Gelu"), inner, width)
    return b.layernorm(b.op("Add", y, x), width)


WORKLOADS: dict[str, Workload] = {
    "relu_64k": partial(unary, shape=(65536,), kind="Relu"),
    "chain_hardswish": partial(affine_chain, size=56, channels=32, act="HardSwish"),
    "gelu_erf": partial(unary, shape=(128, 1536), kind="Gelu"),
    "softmax": partial(unary, shape=(12, 128, 128), kind="Softmax"),
    "add_layernorm": partial(add_layernorm, m=128, n=384),
    "matmul_relu": partial(dense_layer, m=256, k=256, n=256, act="Relu"),
    "ffn_gelu": partial(dense_layer, m=128, k=384, n=1536, act="Gelu"),
    "gemv": partial(dense_layer, m=1, k=768, n=3072),
    "sdpa": partial(sdpa, heads=12, seq=128, dim=32),
    "gated_mlp": partial(gated_mlp, m=32, width=576, inner=1536),
    "conv3x3_add_relu": partial(conv_add_relu, size=56, channels=64),
    "conv3x3_deep": partial(conv_layer, size=7, cin=512, cout=512, k=3, act="Relu"),
    "conv1x1_relu": partial(conv_layer, size=28, cin=128, cout=256, k=1, act="Relu"),
    "stem_pool": partial(stem_pool, size=224),
    "dwconv_relu6": partial(conv_layer, size=56, cin=144, cout=144, k=3, act="Relu6", groups=144),
    "inverted_residual": partial(inverted_residual, size=28, channels=32, expand=6),
    "matmul_int8": partial(dense_int8, m=256, k=256, n=256),
    "conv3x3_int8": partial(conv_int8, size=56, cin=64, cout=64, k=3),
    "mobilenet_v2": mobilenet_v2,
    "resnet18": resnet18,
    "detector_stem": partial(detector_stem, size=320),
    "minilm_layer": partial(encoder_layer, seq=128, width=384, heads=12, inner=1536),
}


def main(workloads: Mapping[str, Workload]) -> None:
    if len(sys.argv) < 2 or sys.argv[1].startswith("-") or set(sys.argv[2:]) - set(workloads):
        sys.exit(f"usage: {Path(sys.argv[0]).name} OUTDIR [NAME...]\nnames: {' '.join(workloads)}")
    outdir = Path(sys.argv[1])
    outdir.mkdir(parents=True, exist_ok=True)
    for name in sys.argv[2:] or workloads:
        b = Builder(name)
        onnx.save(b.model(workloads[name](b)), outdir / f"{name}.onnx")
        np.savez(outdir / f"{name}.inputs.npz", allow_pickle=False, **b.inputs)


if __name__ == "__main__":
    main(WORKLOADS)
