"""What is timed: the workloads, layers in awkward shapes, and narrow data types."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import onnx
import workloads
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from workloads import Builder, Workload

Inputs = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Case:
    name: str
    make: Callable[[Builder], onnx.ModelProto]
    options: tuple[str, ...] = ()
    tolerance: float = 5e-5  # of the largest output; an int8 output may be 1 off
    dump: str = ""  # oneDNN Graph JSON, to run in place of the model where ONNX has no such op
    target: str = ""  # to compile for on the host, since packing large weights takes minutes on the meter

    def build(self) -> tuple[onnx.ModelProto, Inputs]:
        builder = Builder(self.name)
        return self.make(builder), builder.inputs


def case(name: str, workload: Workload) -> Case:
    return Case(name, lambda builder: builder.model(workload(builder)))


WORKLOADS = {name: case(name, workload) for name, workload in workloads.WORKLOADS.items()}
NETWORKS = ["mobilenet_v2", "resnet18", "minilm_layer"]
GEMM_SHAPES = {
    "matmul_relu": (256, 256, 256),
    "ffn_gelu": (128, 384, 1536),
    "gemv": (1, 768, 3072),
    "conv1x1_relu": (28 * 28, 128, 256),
}


def matmul(m: int, k: int, n: int) -> Case:
    return case(f"matmul {m}x{k}x{n}", partial(workloads.dense_layer, m=m, k=k, n=n, act="Relu"))


def conv(size: int, cin: int, cout: int, k: int, **options: int) -> Case:
    name = ", ".join([f"conv{k}x{k} {size}x{size} {cin} to {cout}", *(f"{key} {n}" for key, n in options.items())])
    return case(name, lambda b: workloads.conv_layer(b, size, cin, cout, k, "Relu", **options))


def depthwise(size: int, channels: int, k: int, **options: int) -> Case:
    return conv(size, channels, channels, k, groups=channels, **options)


def rows(kind: str, count: int, length: int) -> Case:
    return case(f"{kind.lower()} {count}x{length}", partial(workloads.unary, shape=(count, length), kind=kind))


def layer_norm(m: int, n: int) -> Case:
    return case(f"add_layernorm {m}x{n}", partial(workloads.add_layernorm, m=m, n=n))


def chain(size: int, channels: int) -> Case:
    workload = partial(workloads.affine_chain, size=size, channels=channels, act="HardSwish")
    return case(f"chain {size}x{size}x{channels}", workload)


def attention(heads: int, seq: int, dim: int) -> Case:
    return case(f"sdpa {heads}x{seq}x{dim}", partial(workloads.sdpa, heads=heads, seq=seq, dim=dim))


def gated_mlp(m: int, width: int, inner: int) -> Case:
    return case(f"gated_mlp {m}x{width}x{inner}", partial(workloads.gated_mlp, m=m, width=width, inner=inner))


def recurrent(kind: str, gates: int, batch: int, width: int, steps: int = 16) -> Case:
    """The input is as wide as the state."""

    def layer(b: Builder) -> str:
        weights = [b.const(b.normal((1, gates * width, width), width**-0.5)) for _ in range(2)]
        bias = b.const(b.normal((1, 2 * gates * width), 0.1))
        states = [b.input(name, 1, batch, width) for name in ("hidden", "cell")[: 1 + (kind == "LSTM")]]
        return b.op(kind, b.input("x", steps, batch, width), *weights, bias, "", *states, hidden_size=width)

    return case(f"{kind.lower()}, batch {batch}, hidden {width}", layer)


def gradient(
    name: str, kind: str, shapes: list[workloads.Shape], reference: Callable[[Builder, str, str], str]
) -> Case:
    """A backward op of a padded 3x3 convolution, from tensors 0 and 1 to tensor 2."""
    tensors = [{"id": number, "dtype": "f32", "shape": shape} for number, shape in enumerate(shapes)]
    attrs = {side: {"type": "s64[]", "value": [1, 1]} for side in ("pads_begin", "pads_end")}
    op = {"id": 0, "kind": kind, "attrs": attrs, "inputs": tensors[:2], "outputs": tensors[2:]}

    def make(b: Builder) -> onnx.ModelProto:
        return b.model(reference(b, b.input("0", *shapes[0]), b.input("1", *shapes[1])))

    return Case(name, make, dump=json.dumps({"graph": [op]}))


def data_gradient(b: Builder, output_gradient: str, weights: str) -> str:
    kernel = b.op("Transpose", weights, perm=[3, 2, 0, 1])
    return b.nhwc(b.op("ConvTranspose", b.nchw(output_gradient), kernel, pads=[1] * 4))


def weights_gradient(b: Builder, x: str, output_gradient: str) -> str:
    channels_as_batch = (b.op("Transpose", each, perm=[3, 0, 1, 2]) for each in (x, output_gradient))
    return b.op("Transpose", b.op("Conv", *channels_as_batch, pads=[1] * 4), perm=[2, 3, 0, 1])


IMAGE, KERNEL = (1, 56, 56, 64), (3, 3, 64, 64)  # of conv3x3_add_relu
TRAINING_AND_RECURRENT = [
    gradient("conv3x3, backward data", "ConvolutionBackwardData", [IMAGE, KERNEL, IMAGE], data_gradient),
    gradient("conv3x3, backward weights", "ConvolutionBackwardWeights", [IMAGE, IMAGE, KERNEL], weights_gradient),
    recurrent("LSTM", 4, 16, 256),
    recurrent("GRU", 3, 16, 256),
]


def pruned(dense: Case, percent: int) -> Case:
    """Sets that share of each matrix and each pointwise filter to zero."""

    def make(b: Builder) -> onnx.ModelProto:
        model = dense.make(b)
        for constant in model.graph.initializer:
            values = numpy_helper.to_array(constant)
            if values.ndim == 2 or values.shape[2:] == (1, 1):
                is_kept = b.rng.random(values.shape) >= percent / 100
                constant.CopyFrom(numpy_helper.from_array(values * is_kept, constant.name))
        return model

    return Case(f"{dense.name}, {percent}% zeros", make)


# Each pruned case, with its dense one.
PRUNED = {
    pruned(dense, percent): dense
    for dense, percents in (
        (matmul(64, 512, 512), (50, 70, 80, 90, 98)),
        (matmul(1, 768, 768), (90, 98)),
        (WORKLOADS["conv1x1_relu"], (80, 90)),
        (WORKLOADS["mobilenet_v2"], (90,)),
        (WORKLOADS["minilm_layer"], (90,)),
    )
    for percent in percents
}

# Each round layer, with the awkward ones that are compared with it. Winograd does not apply to the kernel
# sizes, dilations and groups that stand beside the strided convolution.
NEIGHBOURS = {
    matmul(128, 256, 256): [
        matmul(127, 255, 257),
        matmul(97, 331, 199),
        matmul(13, 256, 256),
        matmul(5, 256, 256),
        matmul(256, 19, 256),
        matmul(512, 256, 10),
        matmul(256, 256, 37),
    ],
    matmul(1, 1024, 1024): [matmul(1, 1001, 999), matmul(2, 1024, 1024), matmul(1, 4096, 10)],
    conv(28, 128, 128, 1): [conv(27, 116, 116, 1), conv(28, 58, 58, 1), conv(56, 16, 24, 1), conv(7, 232, 232, 1)],
    conv(28, 64, 64, 3): [conv(27, 61, 67, 3), conv(13, 96, 100, 3), conv(35, 48, 40, 3)],
    conv(32, 64, 64, 3, stride=2): [
        conv(31, 45, 75, 3, stride=2),
        conv(17, 48, 64, 5),
        conv(19, 64, 64, 3, dilation=2),
        conv(28, 96, 96, 3, groups=4),
        conv(28, 128, 128, 3, groups=32),
        conv(97, 3, 24, 3, stride=2),
        conv(67, 3, 96, 11, stride=4),
    ],
    depthwise(28, 128, 3): [
        depthwise(27, 116, 3),
        depthwise(56, 24, 3),
        depthwise(7, 960, 3),
        depthwise(28, 120, 5),
        depthwise(28, 128, 3, stride=2),
        depthwise(28, 128, 3, dilation=2),
    ],
    rows("Softmax", 256, 128): [rows("Softmax", 197, 197), rows("Softmax", 700, 49), rows("Softmax", 3, 10007)],
    layer_norm(64, 384): [layer_norm(77, 321), layer_norm(500, 50)],
    chain(28, 32): [chain(27, 35), chain(91, 3)],
    attention(4, 128, 64): [attention(4, 77, 64), attention(3, 197, 40), attention(12, 49, 26)],
    gated_mlp(32, 256, 768): [gated_mlp(19, 250, 683)],
}


def unchecked_model(b: Builder, element_type: int) -> onnx.ModelProto:
    """Like Builder.model, for operators that onnx cannot infer."""
    b.nodes[-1].output[0] = "y"
    inputs = [helper.make_tensor_value_info(name, element_type, x.shape) for name, x in b.inputs.items()]
    output = helper.make_tensor_value_info("y", element_type, None)
    graph = helper.make_graph(b.nodes, b.name, inputs, [output], b.constants)
    opsets = [helper.make_opsetid("", 20), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, ir_version=9, opset_imports=opsets)


def matmul_f16(b: Builder) -> onnx.ModelProto:
    m, k, n = GEMM_SHAPES["matmul_relu"]
    x = b.feed("x", b.normal((m, k)).astype(np.float16))
    weights, bias = (b.const(b.normal(shape, k**-0.5).astype(np.float16)) for shape in ((k, n), (n,)))
    return b.model(b.op("Relu", b.op("Add", b.op("MatMul", x, weights), bias)))


def product_int4(b: Builder, shape: str = "gemv", accuracy_level: int = 0, group: int = 32) -> onnx.ModelProto:
    m, k, n = GEMM_SHAPES[shape]
    weights = b.const(b.rng.integers(0, 256, (n, k // group, group // 2), np.uint8))
    scales = b.const(b.normal((n * k // group,), 0.001, 0.01))
    attrs = {"K": k, "N": n, "bits": 4, "block_size": group, "accuracy_level": accuracy_level}
    product = b.op("MatMulNBits", b.input("x", m, k), weights, scales, domain="com.microsoft", **attrs)
    biased = b.op("Add", product, b.const(b.normal((n,), 0.1)))
    if shape == "matmul_relu":
        b.op("Relu", biased)
    return unchecked_model(b, onnx.TensorProto.FLOAT)


@dataclass(frozen=True)
class Attention:
    """One query over a cache, or a causal prompt."""

    heads: int
    key_heads: int
    size: int
    keys: int = 2048
    dtype: str = "f32"
    is_prompt: bool = False

    def make(self, b: Builder) -> onnx.ModelProto:
        dtype = np.dtype(np.float16 if self.dtype == "f16" else np.float32)
        cache = 1, self.key_heads, self.keys, self.size
        shapes = {"q": (1, self.heads, self.keys if self.is_prompt else 1, self.size), "k": cache, "v": cache}
        operands = (b.feed(name, b.normal(shape).astype(dtype)) for name, shape in shapes.items())
        b.op("Attention", *operands, is_causal=int(self.is_prompt))
        model = unchecked_model(b, helper.np_dtype_to_tensor_dtype(dtype))
        model.opset_import[0].version = 23
        return model

    def case(self) -> Case:
        length = f"{'a prompt of' if self.is_prompt else 'one query over'} {self.keys}"
        name = f"{self.heads} heads of {self.size} share {self.key_heads}, {length}, {self.dtype}"
        return Case(name, self.make, tolerance=4e-3 if self.dtype == "f16" else 5e-5)

    def cache_bytes(self) -> int:
        return 2 * self.key_heads * self.keys * self.size * (2 if self.dtype == "f16" else 4)

    def flops(self) -> int:
        return 4 * self.heads * self.size * self.keys * ((self.keys + 1) // 2 if self.is_prompt else 1)


ATTENTIONS = [
    *(Attention(*heads, 64, dtype=dtype) for heads in [(6, 6), (9, 3), (14, 2)] for dtype in ("f32", "f16")),
    Attention(8, 4, 48),
    Attention(4, 4, 80),
    Attention(4, 4, 96),
    Attention(8, 2, 128),
    Attention(8, 1, 128),
    Attention(14, 2, 64, 64, is_prompt=True),
    Attention(3, 1, 64, 512, is_prompt=True),
]


# Each with the f32 workload that it is compared with.
NARROW = {
    Case("matmul_relu f16, f16 sums", matmul_f16, ("--accumulate", "f16"), 2e-2): "matmul_relu",
    Case("gemv int4, strict", product_int4): "gemv",
    Case("gemv int4, fpmath f16", product_int4, ("--fpmath", "f16"), 2e-2): "gemv",
    Case("gemv int4, int8 activations", partial(product_int4, accuracy_level=4), tolerance=2e-2): "gemv",
    Case(
        "matmul_relu int4, int8 activations",
        partial(product_int4, shape="matmul_relu", accuracy_level=4),
        tolerance=2e-2,
    ): "matmul_relu",
}
