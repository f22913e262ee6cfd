"""One client of dnnl.hpp gives the same results with oneDNN, with librvgraph_dnnl, and on RVV."""

import os
import subprocess

import numpy as np
import pytest
from clients import build, onednn_library

FAMILIES = ["reorder", "eltwise", "binary", "softmax", "matmul", "convolution"]
SEEDS = int(os.environ.get("SEEDS", "200"))
# For each type: how it is stored, and its relative spacing. f32 has room for the functions' errors.
FLOATS = {"f32": (np.float32, 2e-5), "f16": (np.float16, 2**-10), "bf16": (np.uint16, 2**-7)}
INTEGERS = {"s32": np.int32, "s8": np.int8, "u8": np.uint8}


def run(command, family, count, **environment):
    """For each seed: what it is, the result's type or else a status, and the result."""
    environment = {**os.environ, "OMP_NUM_THREADS": "2", "OMP_WAIT_POLICY": "passive", **environment}
    printed = subprocess.check_output([*command, family, "0", str(count)], text=True, env=environment)
    return [line.split("\t") for line in printed.splitlines()]


def values_of(dtype, digits):
    stored = np.frombuffer(bytes.fromhex(digits), INTEGERS.get(dtype) or FLOATS[dtype][0])
    return ((stored.astype(np.uint32) << 16).view(np.float32) if dtype == "bf16" else stored).astype(np.float64)


def agree(dtype, got, wanted):
    """An integer may be off by one where a value lay near a tie, which few do."""
    if dtype not in INTEGERS | FLOATS:
        return got == wanted
    got, wanted = values_of(dtype, got), values_of(dtype, wanted)
    if dtype in INTEGERS:
        return np.allclose(got, wanted, rtol=2e-5, atol=1) and np.sum(abs(got - wanted) == 1) <= 2 + got.size / 10
    scale = max(1, abs(wanted[np.isfinite(wanted)]).max(initial=0))
    return np.allclose(got, wanted, rtol=FLOATS[dtype][1], atol=2e-5 * scale, equal_nan=True)


def differences(ours, theirs):
    return [
        f"{label}: {dtype}"
        for (label, dtype, got), (their_label, their_dtype, wanted) in zip(ours, theirs, strict=True)
        if their_dtype != "unimplemented"
        and not (label == their_label and dtype == their_dtype and got and agree(dtype, got, wanted))
    ]


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    return build("primitives_client.cpp", "host", tmp_path_factory.mktemp("host"))


@pytest.fixture(scope="module")
def rv64(tmp_path_factory):
    return build("primitives_client.cpp", "rv64", tmp_path_factory.mktemp("rv64"))


@pytest.fixture(scope="module")
def onednn(tmp_path_factory):
    return build("primitives_client.cpp", "host", tmp_path_factory.mktemp("onednn"), onednn_library())


@pytest.mark.parametrize("family", FAMILIES)
def test_results_are_those_of_onednn(host, onednn, family):
    theirs = run(onednn, family, SEEDS)
    assert sum(bool(result) for _, _, result in theirs) > SEEDS / 2
    assert differences(run(host, family, SEEDS), theirs) == []


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("vlen", ["128", "256"])
def test_results_on_rvv_are_those_of_the_host(host, rv64, family, vlen):
    wanted = run(host, family, SEEDS // 2)
    assert [label for label, _, result in wanted if not result] == []
    assert differences(run(rv64, family, SEEDS // 2, VLEN=vlen), wanted) == []


def test_a_wrong_result_is_seen():
    right, wrong = (np.float32([1, value]).tobytes().hex() for value in (2, 2.001))
    assert differences([("0", "f32", right)], [("0", "f32", right)]) == []
    assert differences([("0", "f32", wrong)], [("0", "f32", right)]) == ["0: f32"]
    assert differences([("0", "unimplemented", "")], [("0", "f32", right)]) == ["0: unimplemented"]
