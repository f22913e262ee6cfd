"""Graphs of any number of ops, in forms that each strain another part of the compiler."""

from collections.abc import Callable

import numpy as np
import onnx
from cases import Case
from workloads import Builder

WIDTH = 8
SHAPE = (1, WIDTH, WIDTH, WIDTH)

# Adds a few ops after the latest result. The graph's input is "x".
Layer = Callable[[Builder, str], str]


def number(b: Builder, value: float) -> str:
    return b.const(np.float32(value))


def reshaped(b: Builder, y: str, *shape: int) -> str:
    return b.op("Reshape", y, b.const(np.array(shape, np.int64)))


def batch_norm(b: Builder, y: str) -> str:
    statistics = (b.const(b.normal((WIDTH,), 0.1, 1)) for _ in range(4))
    return b.op("Relu", b.op("BatchNormalization", b.conv(y, WIDTH, WIDTH, 3), *statistics))


def residual(b: Builder, y: str) -> str:
    return b.op("Relu", b.op("Add", y, b.conv(b.conv(y, WIDTH, WIDTH, 3, "Relu"), WIDTH, WIDTH, 3)))


def gelu_in_pieces(b: Builder, y: str) -> str:
    ramp = b.op("Add", b.op("Erf", b.op("Div", y, number(b, 2**0.5))), number(b, 1))
    return b.op("Mul", b.op("Mul", y, ramp), number(b, 0.5))


def attention(b: Builder, y: str) -> str:
    return b.attention(y, y, y, WIDTH, WIDTH)


def encoder(b: Builder, y: str) -> str:
    q, k, v = (b.dense(y, WIDTH, WIDTH) for _ in range(3))
    y = b.layernorm(b.op("Add", y, b.dense(b.attention(q, k, v, WIDTH, WIDTH), WIDTH, WIDTH)), WIDTH)
    return b.layernorm(b.op("Add", y, b.dense(gelu_in_pieces(b, b.dense(y, WIDTH, WIDTH)), WIDTH, WIDTH)), WIDTH)


def views(b: Builder, y: str) -> str:
    return reshaped(b, b.op("Abs", reshaped(b, b.op("Transpose", y, perm=[0, 2, 3, 1]), WIDTH, -1)), *SHAPE)


def recurrence(b: Builder, y: str) -> str:
    """An unrolled step: all steps share their weights and input."""
    weights = b.feed("w", b.normal((WIDTH, WIDTH)))
    return b.op("Tanh", b.op("Add", b.op("MatMul", "x", weights), b.op("MatMul", y, weights)))


def quantized_dense(b: Builder, y: str) -> str:
    """Each layer has its own scale, and so its own kernels."""
    scaling = number(b, b.rng.uniform(0.01, 0.1)), b.const(np.int8(b.rng.integers(-128, 128)))
    y = b.op("DequantizeLinear", b.op("QuantizeLinear", y, *scaling), *scaling)
    weights = b.const(b.rng.integers(-127, 128, (WIDTH, WIDTH), np.int8))
    return b.op("Tanh", b.op("MatMul", y, b.op("DequantizeLinear", weights, number(b, 0.01))))


def earlier(b: Builder, ops: int) -> str:
    return b.nodes[-ops].output[0] if ops <= len(b.nodes) else "x"


def ladder(b: Builder, y: str) -> str:
    """Each op reads the two before it, so the paths are beyond counting."""
    return b.op("Add", y, earlier(b, 2))


def ladder_with_products(b: Builder, y: str) -> str:
    return ladder(b, y) if len(b.nodes) % 8 else b.dense(y, WIDTH, WIDTH, bias=False)


def tangle(b: Builder, y: str) -> str:
    """Any op, which may also read one of the last 50 results. Few kernels are needed twice."""
    kind = b.rng.choice(["Add", "Mul", "Sub", "MatMul", "Tanh", "Softmax"])
    return b.op(kind, y) if kind in ("Tanh", "Softmax") else b.op(kind, y, earlier(b, int(b.rng.integers(1, 51))))


LAYERS: dict[str, Layer] = {
    "elementwise chain": lambda b, y: b.op("Tanh", b.op("Abs", y)),
    "activations in pieces": lambda b, y: b.act(gelu_in_pieces(b, y), "Silu"),
    "views": views,
    "constant arithmetic": lambda b, y: b.op("Add", y, b.op("Sqrt", b.op("Abs", b.const(b.normal((WIDTH,)))))),
    "dense layers": lambda b, y: b.dense(y, WIDTH, WIDTH, "Relu"),
    "quantized dense layers": quantized_dense,
    "residual convolutions": residual,
    "batch norms": batch_norm,
    "attention": attention,
    "encoder layers": encoder,
    "unrolled recurrence": recurrence,
    "sum of activations of one input": lambda b, y: b.op("Add", y, b.op("Exp", "x")),
    "sum of products of one input": lambda b, y: b.op("Add", y, b.dense("x", WIDTH, WIDTH, "Relu", bias=False)),
    "diamonds": lambda b, y: b.op("Add", b.op("Relu", y), b.op("Tanh", y)),
    "ladder": ladder,
    "ladder with products": ladder_with_products,
    "random tangle": tangle,
}


def large_graph(form: str, ops: int) -> Case:
    def make(b: Builder) -> onnx.ModelProto:
        y = b.input("x", *SHAPE)
        while len(b.nodes) < ops:
            y = LAYERS[form](b, y)
        return b.model(y)

    return Case(f"{form}, {ops} ops", make)
