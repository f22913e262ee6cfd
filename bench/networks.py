"""Whole networks, in each type that boards run."""

import tempfile
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
from cases import WORKLOADS, Case, unchecked_model
from onnxruntime import quantization
from workloads import Builder

# Two layers of Qwen2-0.5B.
LAYERS, HEADS, KEY_HEADS, HEAD, INNER, CAPACITY, BLOCK = 2, 14, 2, 64, 4864, 4096, 32
WIDTH = HEADS * HEAD
CACHES = [f"_{layer}_{part}" for layer in range(LAYERS) for part in ("key", "value")]


def quantized(network: Case, b: Builder) -> onnx.ModelProto:
    """ONNX Runtime's static quantisation, in QDQ form with a scale for each channel of the weights."""
    model = network.make(b)
    calibration = SimpleNamespace(get_next=partial(next, iter([b.inputs]), None))
    with tempfile.TemporaryDirectory() as folder:
        quantization.quantize_static(model, Path(folder, "int8.onnx"), calibration, per_channel=True)
        return onnx.load(Path(folder, "int8.onnx"))


def project(b: Builder, x: str, depth: int, columns: int) -> str:
    low, high = b.rng.integers(1, 16, (2, columns, depth // BLOCK, BLOCK // 2), np.uint8)
    scales = b.const(b.normal((columns * depth // BLOCK,), 0.05 * depth**-0.5, 0.23 * depth**-0.5))
    attrs = {"K": depth, "N": columns, "bits": 4, "block_size": BLOCK, "accuracy_level": 4}
    return b.op("MatMulNBits", x, b.const(low | high << 4), scales, domain="com.microsoft", **attrs)


def normalized(b: Builder, x: str) -> str:
    return b.op("SimplifiedLayerNormalization", x, b.const(b.normal((WIDTH,), 0.1, 1)), axis=-1, epsilon=1e-6)


def attend(b: Builder, x: str, layer: int, shared: list[str]) -> str:
    widths = [heads * HEAD for heads in (HEADS, KEY_HEADS, KEY_HEADS)]
    operands = [b.op("Add", project(b, x, WIDTH, n), b.const(b.normal((n,), 0.1))) for n in widths]
    caches = CACHES[2 * layer : 2 * layer + 2]
    operands += [b.input(f"past{cache}", 1, KEY_HEADS, CAPACITY, HEAD) for cache in caches]
    attrs = {"num_heads": HEADS, "kv_num_heads": KEY_HEADS, "do_rotary": 1}
    y = b.op("GroupQueryAttention", *operands, *shared, domain="com.microsoft", **attrs)
    b.nodes[-1].output.extend(f"present{cache}" for cache in caches)
    return project(b, y, WIDTH, WIDTH)


def decoder(b: Builder, tokens: int, cached: int) -> onnx.ModelProto:
    """Without the embedding table and the output head."""
    x, angles = b.input("x", 1, tokens, WIDTH), np.outer(np.arange(CAPACITY), 1e6 ** -np.arange(0, 1, 2 / HEAD))
    shared = [b.const(np.array(length, np.int32)) for length in ([cached + tokens - 1], cached + tokens)]
    shared += [b.const(function(angles).astype(np.float32)) for function in (np.cos, np.sin)]
    for layer in range(LAYERS):
        x = b.op("Add", attend(b, normalized(b, x), layer, shared), x)
        y = normalized(b, x)
        y = b.op("Mul", b.act(project(b, y, WIDTH, INNER), "Silu"), project(b, y, WIDTH, INNER))
        x = b.op("Add", project(b, y, INNER, WIDTH), x)
    model = unchecked_model(b, onnx.TensorProto.FLOAT)
    for cache in CACHES:
        shape = b.inputs[f"past{cache}"].shape
        model.graph.output.append(onnx.helper.make_tensor_value_info(f"present{cache}", onnx.TensorProto.FLOAT, shape))
    return model


DECODERS = {"llm_decode": (1, 255), "llm_decode_long": (1, 2047), "llm_prefill": (64, 0)}


def in_type(network: str, kind: str) -> Case:
    """`kind` is a type of network_peers.tsv."""
    name, target = f"{network} {kind}", f"rv64gcv_zvfh{'_xsmtvdot' * kind.endswith('IME')}_zvl256b:x60"
    if kind.startswith("4-bit"):
        tokens, cached = DECODERS[network]
        make = partial(decoder, tokens=tokens, cached=cached)
        return Case(name, make, ("--state", "present*=past*"), 5e-2, target=target)
    if kind.startswith("int8"):
        return Case(name, partial(quantized, WORKLOADS[network]), tolerance=0.1, target=target)
    if kind == "f16":
        return Case(name, WORKLOADS[network].make, ("--fpmath", "f16", "--accumulate", "f16"), 3e-2, target=target)
    return WORKLOADS[network]
