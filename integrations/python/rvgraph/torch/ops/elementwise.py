"""Arithmetic, comparisons, activations and dropout."""

from functools import partial
from typing import Any

import numpy as np

from ...graph import Tensor
from .table import Call, Operand, Outputs, cast, converts, require

DIRECT = {
    "abs": "Abs",
    "ceil": "Ceil",
    "cos": "Cos",
    "erf": "Erf",
    "exp": "Exp",
    "floor": "Floor",
    "hardswish": "HardSwish",
    "log": "Log",
    "mish": "Mish",
    "neg": "Negate",
    "reciprocal": "Reciprocal",
    "relu": "ReLU",
    "round": "Round",
    "sigmoid": "Sigmoid",
    "silu": "SiLU",
    "sin": "Sin",
    "sqrt": "Sqrt",
    "tanh": "Tanh",
    "mul.Tensor mul.Scalar": "Multiply",
    "div.Tensor div.Scalar": "Divide",
    "maximum": "Maximum",
    "minimum": "Minimum",
    "pow.Tensor_Tensor pow.Scalar": "Power",
    "logical_and bitwise_and.Tensor": "And",
    "logical_or bitwise_or.Tensor": "Or",
    "logical_xor bitwise_xor.Tensor": "Xor",
    "logical_not bitwise_not": "Not",
}
COMPARISONS = {"eq": "Equal", "ge": "GreaterEqual", "gt": "Greater", "le": "LessEqual", "lt": "Less"}
GELU_MODES = {"none": "gelu_erf", "tanh": "gelu_tanh"}


def direct(kind: str, call: Call, *operands: Operand) -> Tensor:
    require((call.dtype.kind == "b") == (kind in {"And", "Or", "Xor", "Not"}), f"{kind} does not take {call.dtype}")
    return call.op(kind, *operands)


def compare(kind: str, call: Call, *operands: Operand) -> Tensor:
    has_floats = any(
        each.type.dtype.kind == "f" if isinstance(each, Tensor) else isinstance(each, float) for each in operands
    )
    dtype = np.float32 if has_floats else np.int64
    return call.graph.op(kind, *(call.promote(each, dtype) for each in operands))


for names, kind in DIRECT.items():
    converts(names)(partial(direct, kind))
for name, kind in COMPARISONS.items():
    converts(f"{name}.Tensor {name}.Scalar")(partial(compare, kind))


@converts("ne.Tensor ne.Scalar")
def not_equal(call: Call, a: Operand, b: Operand) -> Tensor:
    return call.op("Not", compare("Equal", call, a, b))


@converts("add.Tensor add.Scalar")
def add(call: Call, a: Operand, b: Operand, alpha: float = 1) -> Tensor:
    return direct("Add", call, a, call.scale(b, alpha))


@converts("sub.Tensor sub.Scalar")
def subtract(call: Call, a: Operand, b: Operand, alpha: float = 1) -> Tensor:
    return direct("Subtract", call, a, call.scale(b, alpha))


@converts("pow.Tensor_Scalar")
def power(call: Call, x: Tensor, exponent: float) -> Tensor:
    return call.op("Pow", x, beta=float(exponent))


@converts("rsqrt")
def reciprocal_root(call: Call, x: Tensor) -> Tensor:
    return call.op("Reciprocal", call.op("Sqrt", x))


@converts("where.self")
def where(call: Call, condition: Tensor, a: Operand, b: Operand) -> Tensor:
    return call.select(cast(condition, np.bool_), a, b)


@converts("clamp clamp.Tensor")
def clamp(call: Call, x: Tensor, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    x = x if min is None else call.op("Maximum", x, min)
    return x if max is None else call.op("Minimum", x, max)


@converts("hardtanh")
def hardtanh(call: Call, x: Tensor, min_val: float = -1, max_val: float = 1) -> Tensor:
    require(call.dtype.kind == "f", "it clamps integers")
    return call.op("Clamp", x, min=float(min_val), max=float(max_val))


@converts("hardsigmoid")
def hardsigmoid(call: Call, x: Tensor) -> Tensor:
    return call.op("HardSigmoid", x, alpha=1 / 6, beta=0.5)


@converts("leaky_relu")
def leaky_relu(call: Call, x: Tensor, negative_slope: float = 0.01) -> Tensor:
    return call.op("LeakyReLU", x, alpha=float(negative_slope))


@converts("elu")
def elu(call: Call, x: Tensor, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Operand:
    require(input_scale == 1, "it scales its input")
    return call.scale(call.op("Elu", x, alpha=float(alpha)), scale)


@converts("gelu")
def gelu(call: Call, x: Tensor, approximate: str = "none") -> Tensor:
    return call.op("GELU", x, mode=GELU_MODES[approximate])


@converts("gelu_backward")
def gelu_backward(call: Call, gradient: Tensor, x: Tensor, approximate: str = "none") -> Tensor:
    return call.op("GELUBackward", x, gradient, mode=GELU_MODES[approximate])


@converts("native_dropout")
def dropout(call: Call, x: Tensor, probability: float, _: bool | None, drawn: Tensor | None = None) -> Outputs:
    """`drawn` is no argument of ATen's. The planner adds it: the mask, or else a seed."""
    require(drawn, "it is not in training")
    assert drawn
    if drawn.type.dtype.kind != "b":
        inputs = [x, drawn, call.promote(0, np.int64), call.promote(probability)]
        drawn = cast(call.op_with_outputs("Dropout", inputs, 2)[1], np.bool_)
    return call.op("Multiply", call.op("Multiply", x, drawn), 1 / (1 - probability) if probability < 1 else 0), drawn


@converts("_to_copy")
def to_copy(call: Call, x: Tensor, **_: Any) -> Tensor:
    return call.promote(x)
