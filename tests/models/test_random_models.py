"""Seeded random graphs against ONNX Runtime. SEEDS=FIRST:LAST chooses others."""

import os
import random

import numpy as np
import onnx
import pytest
from families import FAMILIES, extremes
from program import call, run
from sketch import Sketch, Undefined, largest, model_of

SEEDS = range(*map(int, os.environ.get("SEEDS", "0:2").split(":")))
SKETCHES_PER_MODEL = 20
TARGETS = [None] * 4 + ["native", "generic", "rv64gcv_zvl128b", "rv64gcv_zvfh_zvl512b"]


def draw(family, number):
    s = Sketch(f"{family.__name__}{number}")
    try:
        s.show(family(s))
    except Undefined:
        return None
    if family is not extremes and any(np.isnan(x.values).any() for x in s.made):
        return None  # Some of ONNX Runtime's operators drop a NaN.
    for x in s.sample(s.made, min(len(s.made), s.choice([0, 0, 0, 1, 2]))):
        s.show(x)
    return s if s.outputs else None


def difference(s, wanted, got):
    if (got.shape, got.dtype) != (wanted.shape, wanted.dtype):
        return f"{got.dtype}{got.shape} for {wanted.dtype}{wanted.shape}"
    is_float = wanted.dtype.kind == "f"
    tolerance = (2e-2 if s.dtype == np.float16 else 1e-4) * is_float
    scale = max(1, min(largest(wanted), 1000))
    wrong = ~np.isclose(got, wanted, tolerance, tolerance * scale, equal_nan=True)
    step = s.step if is_float else s.step > 0
    if not wrong.any() or (wrong.mean() < 0.002 and np.allclose(got, wanted, 0, step)):
        return None
    return (
        f"{wrong.sum()} of {wrong.size} differ from {np.argwhere(wrong)[0]}: {got[wrong][:3]} for {wanted[wrong][:3]}"
    )


def save(sketches, path):
    """Writes the sketches as one model, and returns its inputs."""
    graph = onnx.GraphProto()
    for s in sketches:
        graph.MergeFrom(s.graph)
    onnx.save(model_of(graph), path)
    return {x.name: x.values for s in sketches for x in s.inputs}


def faults(sketches, folder, options, target):
    """The sketches run as one model. Where that fails, each half runs alone. With a target, the
    model goes through a file that is compiled for it."""
    path = folder / f"{sketches[0].name}-{len(sketches)}.onnx"
    inputs, outputs = save(sketches, path), [(s, y) for s in sketches for y in s.outputs]
    try:
        if target:
            call("compile", path, "-o", folder / "model.rvg", "--target", target, *options)
        results = run(folder / "model.rvg" if target else path, inputs, *options, names=[y.name for _, y in outputs])
    except AssertionError as error:
        half = len(sketches) // 2
        parts = [sketches[:half], sketches[half:]] if half else []
        return [x for part in parts for x in faults(part, folder, options, target)] or [f"{path}: {error}"]
    found = {y.name: difference(s, y.values, got) for (s, y), got in zip(outputs, results, strict=True)}
    return [f"{name}: {text}" for name, text in found.items() if text]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("family", FAMILIES)
def test_random_models(family, seed, tmp_path):
    numbers = range(seed * SKETCHES_PER_MODEL, (seed + 1) * SKETCHES_PER_MODEL)
    sketches = [s for number in numbers if (s := draw(family, number))]
    assert len(sketches) > SKETCHES_PER_MODEL / 2
    choices = random.Random(f"{family.__name__}{seed}")
    options = ["--threads", choices.choice([1, 1, 3]), *["--no-fusion"] * (choices.random() < 0.1)]
    assert faults(sketches, tmp_path, options, choices.choice(TARGETS)) == [], options


ANY_OP = "feeders | Convolution | ConvTranspose | MatMul | pooling | normalization | SoftMax | LogSoftmax | reduction"
ANY_OP += " | Interpolate | Concat | Pad | IntegerConvolution | IntegerMatMul"


@pytest.mark.parametrize("seed", SEEDS)
def test_tiles_change_no_bit(seed, tmp_path):
    """All families share the model, so that each kind of step is also lowered after the others."""
    choices = random.Random(seed)
    sketches = [s for family in FAMILIES for number in range(3) if (s := draw(family, 3 * seed + number))]
    choices.shuffle(sketches)
    path, rules = tmp_path / "model.onnx", tmp_path / "rules.yaml"
    inputs = save(sketches, path)
    outputs = [(s, y) for s in sketches for y in s.outputs]

    def results(tile, threads):
        rules.write_text(f"rules: {{all: {{fuse: '({ANY_OP}){{2,64}}', tile: {tile}}}}}")
        return run(path, inputs, "--patterns", rules, "--threads", threads)

    first, second = results(1, 1), results([choices.choice([2, 3, 5]), choices.choice([3, 17])], 3)
    assert call("explain", path, "--patterns", rules).count("\n  loop ") >= 5
    for (s, y), a, b in zip(outputs, first, second, strict=True):
        assert not difference(s, y.values, a), y.name
        assert a.tobytes() == b.tobytes(), y.name


def open_some_axes(s):
    """Names some axes of the sketch's inputs, mostly by their sizes, and gives the option that bounds each name."""
    sizes = {dim.dim_value for port in s.graph.input for dim in port.type.tensor_type.shape.dim}
    opened, bounds = s.sample(sorted(sizes), min(len(sizes), s.randint(1, 3))), {}
    for dim in (dim for port in s.graph.input for dim in port.type.tensor_type.shape.dim):
        if (size := dim.dim_value) in opened and (size != 1 or s.chance(0.2)):
            dim.dim_param = f"n{size}{'b' * s.chance(0.2)}"
            bounds[dim.dim_param] = f"{min(size, s.choice([0, 1, 1, size]))}..{size + s.choice([0, 1, 7, size])}"
    for port in s.graph.output:
        port.type.tensor_type.ClearField("shape")
    return [word for name, text in bounds.items() for word in ("--dim", f"{name}={text}")]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("family", FAMILIES)
def test_random_open_models(family, seed, tmp_path):
    """Where an op cannot be open, the program falls back on the inputs' shapes."""
    for s in filter(None, (draw(family, 4 * seed + number) for number in range(4))):
        assert faults([s], tmp_path, open_some_axes(s), None) == []
