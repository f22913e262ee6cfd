"""Starts the programs of $BUILD (default: build/host), through $RUNNER if that is set."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import onnx.reference  # before Debian's onnxruntime adds its own operators to the libonnx that they share
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidGraph, RuntimeException

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("BUILD", "build/host")
RUNNER = [ROOT / os.environ["RUNNER"]] if os.environ.get("RUNNER") else []

HAS_DEBIANS_PEERS = onnx.__version__.startswith("1.17.")  # as a RISC-V machine has, in place of the pinned ones


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    try:
        return (yield)
    except (onnx.parser.ParseError, InvalidGraph, RuntimeException):
        if HAS_DEBIANS_PEERS:
            pytest.skip("Debian's ONNX or ONNX Runtime is too old for the model")
        raise


class Program:
    def __init__(self, name, folder):
        self.words, self.folder = [*RUNNER, BUILD / name], folder

    def __call__(self, *words, status=0, stdout=subprocess.PIPE, **options):
        """Standard output after a success, and standard error after a failure."""
        done = subprocess.run(
            [*self.words, *words], cwd=self.folder, stdout=stdout, stderr=subprocess.PIPE, encoding="utf-8", **options
        )
        assert done.returncode == status, done.stderr
        assert "Sanitizer" not in done.stderr and "runtime error" not in done.stderr
        return done.stderr if status else done.stdout

    def notes(self, *words):
        """Standard error after a success."""
        return subprocess.run([*self.words, *words], cwd=self.folder, capture_output=True, text=True, check=True).stderr

    def json(self, *words):
        return json.loads(self(*words, "--format", "json"))

    def run(self, model, inputs, *words, output="y"):
        for number, (name, values) in enumerate(inputs.items()):
            np.save(self.folder / f"in{number}.npy", values)
            words += ("--input", f"{name}=in{number}.npy")
        self("run", model, *words, "--output", f"{output}=out.npy")
        return np.load(self.folder / "out.npy")


@pytest.fixture
def start(tmp_path):
    return lambda name: Program(name, tmp_path)


@pytest.fixture
def rvgraph(start):
    return start("rvgraph")


@pytest.fixture
def model(tmp_path):
    """Saves a graph written in ONNX's text syntax. `rename` replaces names that the syntax cannot spell."""

    def save(text, rename=None):
        proto = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> graph {text}')
        for value in [*proto.graph.input, *proto.graph.output]:
            value.name = (rename or {}).get(value.name, value.name)
            for dim in value.type.tensor_type.shape.dim:
                if dim.dim_param in (rename or {}):
                    dim.dim_param = rename[dim.dim_param]
        for node in proto.graph.node:
            for names in node.input, node.output:
                names[:] = [(rename or {}).get(name, name) for name in names]
            node.name = node.output[0]
        onnx.save(proto, tmp_path / "model.onnx")
        return tmp_path / "model.onnx"

    return save


@pytest.fixture
def root():
    return ROOT


@pytest.fixture
def digits():
    """The demo's model, with the option that gives it a batch of one."""
    return ROOT / "examples/digits/digits.onnx", "--shape", "pixels=1x1x8x8"


@pytest.fixture
def held_out():
    table = np.loadtxt(ROOT / "examples/digits/held_out.csv", np.float32, delimiter=",")
    return table[:, :64].reshape(-1, 1, 8, 8), table[:, 64]
