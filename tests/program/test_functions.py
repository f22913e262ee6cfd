"""Elementary functions, remainders and bits against NumPy in f64. ACCURACY_STRIDE=499 tries one float in 499."""

import os
import re

import numpy as np
import pytest

SPECIAL = np.float32([0, 1, 2, 0.5, np.inf, np.nan, 3.4028235e38, 1e-45, 1.1754944e-38, 88.7228, 89.41, 89.42, 2**30])
NEAR_ONE = np.float32(1 + np.arange(-40, 40) * 2.0**-24)
TYPES = {"int8": np.int8, "uint8": np.uint8, "int32": np.int32, "int64": np.int64}


def spread_floats(stride):
    every = np.arange(0, 2**32, stride).astype(np.uint32).view(np.float32)
    return np.concatenate([SPECIAL, -SPECIAL, NEAR_ONE, -NEAR_ONE, every])


def run_all(rvgraph, model, inputs, nodes, kind="float", *words):
    """`nodes` maps each output to its right-hand side."""
    ports = ", ".join(f"{kind}{list(values.shape)} {name}" for name, values in inputs.items())
    body = " ".join(f"{name} = {node}" for name, node in nodes.items())
    path = model(f"({ports}) => ({', '.join(f'{kind}[] {name}' for name in nodes)}) {{ {body} }}")
    first, *others = nodes
    results = [rvgraph.run(path, inputs, *words, *(f"--output={name}={name}.npy" for name in others), output=first)]
    return dict(zip(nodes, results + [np.load(rvgraph.folder / f"{name}.npy") for name in others], strict=True))


def ulps_off(got, exact):
    """Signs and NaNs must agree. An infinity counts as the next number after the greatest float."""
    is_number = ~np.isnan(exact)
    np.testing.assert_array_equal(np.isnan(got), ~is_number)
    np.testing.assert_array_equal(np.signbit(got[is_number]), np.signbit(exact[is_number]))
    np.testing.assert_array_equal(got[np.isinf(exact)], exact[np.isinf(exact)])
    got, exact = (np.clip(values[is_number].astype(np.float64), -(2.0**128), 2.0**128) for values in (got, exact))
    return (np.abs(got - exact) / np.spacing(np.maximum(np.abs(exact), 2.0**-126)) / 2**29).max()


@np.errstate(all="ignore")
def test_composed_functions_keep_their_bounds(rvgraph, model, root):
    bounds = dict(re.findall(r"^\| ([A-Z]\w+) \| (\d\.\d) \|", (root / "docs/accuracy.md").read_text(), re.MULTILINE))
    x = spread_floats(int(os.environ.get("ACCURACY_STRIDE", "1000003")))
    assert len(bounds) == 9
    for name, got in run_all(rvgraph, model, {"x": x}, {name: f"{name}(x)" for name in bounds}).items():
        worst = ulps_off(got, getattr(np, re.sub("^A", "arc", name).lower())(x.astype(np.float64)))
        print(f"{name} {worst:.3f}")
        assert worst <= float(bounds[name]), name


def test_sines_are_accurate_next_to_their_zeros(rvgraph, model):
    """Huge angles lie among ordinary ones, in rows that end with a short strip."""
    random = np.random.default_rng(0)
    x = np.float32(np.round(2 ** random.uniform(0, 22, (70, 43))) * np.pi / 2 * random.choice([-1, 1], (70, 43)))
    x[0, :6] = [-0.0, 252.89821, 2.1999385e10, 7.729179e28, 2**20, 2**20 - 1 / 16]
    inputs = {"x": x, "one": np.ones(43, np.float32), "column": x[:, 3:4].copy()}
    nodes = {"scaled": "Mul(x, one)", "s": "Sin(scaled)", "c": "Cos(scaled)", "t": "Sin(column)", "u": "Mul(t, one)"}
    got = run_all(rvgraph, model, inputs, nodes)
    assert ulps_off(got["s"], np.sin(x.astype(np.float64))) <= 3
    assert ulps_off(got["c"], np.cos(x.astype(np.float64))) <= 3
    np.testing.assert_array_equal(got["u"], np.broadcast_to(got["s"][:, 3:4], x.shape))


@pytest.mark.parametrize(("kind", "dtype"), [("float", np.float32), ("float16", np.float16)])
@np.errstate(all="ignore")
def test_remainders_of_floats_are_exact(rvgraph, model, kind, dtype):
    random = np.random.default_rng(0)
    drawn = np.frombuffer(random.bytes(40 * dtype().itemsize), dtype)
    values = np.concatenate([SPECIAL, -SPECIAL, random.normal(0, 9, 9), drawn]).astype(dtype)
    a, b = values[:, None], values[None]
    got = run_all(rvgraph, model, {"a": a, "b": b}, {"t": "Mod <fmod = 1> (a, b)", "f": "Mod(a, b)"}, kind)
    assert ulps_off(got["t"], np.fmod(a, b)) == 0
    assert ulps_off(got["f"], np.mod(a, b)) == 0


@pytest.mark.parametrize("kind", TYPES)
def test_bits_and_remainders_of_integers(rvgraph, model, kind):
    limits = np.iinfo(TYPES[kind])
    a = np.random.default_rng(0).integers(limits.min, limits.max, (23, 1), TYPES[kind])
    a[:3, 0] = [limits.min, limits.max, 0]
    b = np.array([[1, 3, 7, 8, 31, 32, 63, 64, limits.max, -1, -9]]).astype(TYPES[kind])
    cases = {
        "BitwiseOr(a, b)": a | b,
        "BitwiseXor(a, b)": a ^ b,
        "BitwiseNot(a)": ~a,
        'BitShift <direction = "LEFT"> (a, b)': a << b,
        'BitShift <direction = "RIGHT"> (a, b)': a >> b,
        "Mod(a, b)": a % b,
        "Mod <fmod = 1> (a, b)": np.fmod(a, b),
    }
    got = run_all(rvgraph, model, {"a": a, "b": b}, {f"y{i}": node for i, node in enumerate(cases)}, kind)
    for ours, (node, expected) in zip(got.values(), cases.items(), strict=True):
        np.testing.assert_array_equal(ours, expected, node, strict=True)


def test_integers_meet_float_parameters(rvgraph, model):
    x = np.arange(1, 200, dtype=np.int32)
    nodes = {"square": "Mul(x, x)", "e": "Constant <value = float[3, 1] {0.5, 3, 1.5}> ()", "y": "Pow(square, e)"}
    path = model(f"(int32[199] x) => (int32[] y) {{ {' '.join(f'{k} = {v}' for k, v in nodes.items())} }}")
    got = rvgraph.run(path, {"x": x})
    np.testing.assert_array_equal(got[:2], [x, x**6])
    np.testing.assert_array_equal(got[2, :128], x[:128] ** 3)

    x = np.int32([-(2**30) - 1, -3, -1, 0, 2, 2**30 + 1])
    nodes = {"whole": "Shrink <bias = 2.0, lambd = 1.5> (x)", "half": "Shrink <bias = 0.5> (x)"}
    got = run_all(rvgraph, model, {"x": x}, nodes, "int32")
    np.testing.assert_array_equal(got["whole"], [-(2**30) + 1, -1, 0, 0, 0, 2**30 - 1])
    np.testing.assert_array_equal(got["half"][1:-1], [-2, 0, 0, 1])


def test_activations_with_parameters(rvgraph, model):
    x = np.linspace(-4, 4, 33, dtype=np.float32)
    both = "<alpha = 1.5, beta = -0.75> (x)"
    cases = {
        f"Affine {both}": 1.5 * x - 0.75,
        f"ScaledTanh {both}": 1.5 * np.tanh(-0.75 * x),
        f"ParametricSoftplus {both}": 1.5 * np.log1p(np.exp(-0.75 * x)),
        "Celu <alpha = -2.0> (x)": np.maximum(x, 0) + np.minimum(0, -2 * np.expm1(x / -2)),
    }
    got = run_all(rvgraph, model, {"x": x}, {f"y{i}": node for i, node in enumerate(cases)})
    np.testing.assert_allclose(list(got.values()), list(cases.values()), rtol=1e-6)
