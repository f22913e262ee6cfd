"""The rvgraph program, and ONNX Runtime as its judge."""

import json
import os
import shlex
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

ROOT = Path(__file__).resolve().parents[2]
ON_RVV = shlex.join([str(ROOT / "scripts/emulate"), str(ROOT / "build/rv64/rvgraph")])
COMMAND = shlex.split(os.environ.get("RVGRAPH", ON_RVV))
ON_HOST = ROOT / "build/host/rvgraph"
METER = [ROOT / "bench/meter/k1-run", "--sysroot", ROOT / "build/sysroot"]
TARGET = "rv64gcv_zvl256b"
TARGET_OF_COMMAND = "native" if "RVGRAPH" in os.environ else TARGET

Arrays = dict[str, np.ndarray]


def call(*words: object, command: Sequence[object] = COMMAND) -> str:
    done = subprocess.run([*map(str, command), *map(str, words)], capture_output=True, text=True, check=False)
    assert done.returncode == 0, f"status {done.returncode}: {done.stderr}"
    return done.stdout


def run(
    model: Path, inputs: Arrays, *shared: object, names: list[str] | None = None, command: Sequence[object] = COMMAND
) -> list[np.ndarray]:
    names = names or output_names(model)
    with tempfile.TemporaryDirectory() as folder:
        options = list(shared)
        for i, (name, values) in enumerate(inputs.items()):
            np.save(f"{folder}/in{i}.npy", values)
            options += ["--input", f"{name}={folder}/in{i}.npy"]
        for i, name in enumerate(names):
            options += ["--output", f"{name}={folder}/out{i}.npy"]
        call("run", model, *options, command=command)
        return [np.load(f"{folder}/out{i}.npy") for i in range(len(names))]


def compiled(
    model: Path, folder: Path, bounds: dict[str, str], *options: object, target: str = TARGET_OF_COMMAND
) -> Path:
    """One entry for all sizes within the bounds. It is compiled on this machine, as for a board."""
    path, dims = folder / "model.rvg", [word for item in bounds.items() for word in ("--dim", "=".join(item))]
    call("compile", model, "-o", path, "--target", target, *dims, *options, command=[ON_HOST])
    return path


def explained(model: Path) -> dict[str, Any]:
    return dict(json.loads(call("explain", model, "--format", "json", command=[ON_HOST])))


def bounds_of(model: Path) -> dict[str, str]:
    return {dim["name"]: f"{dim['low']}..{dim['high']}" for dim in explained(model)["dims"]}


def output_names(model: Path) -> list[str]:
    return [port.name for port in onnx.load(model, load_external_data=False).graph.output]


def partitions(model: Path, inputs: Arrays) -> list[dict[str, Any]]:
    shapes = [word for name, x in inputs.items() for word in ("--shape", f"{name}={'x'.join(map(str, x.shape))}")]
    return list(json.loads(call("explain", model, "--target", TARGET, "--format", "json", *shapes))["partitions"])


def moving_steps(model: Path, inputs: Arrays) -> list[dict[str, Any]]:
    """The steps that move data. A loop is one."""
    return [step for part in partitions(model, inputs) for step in part["steps"] if step["kernel"] != "none"]


def without_loops(steps: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [inner for step in steps for inner in step.get("steps", [step])]


def onnxruntime_session(model: Path, threads: int = 0) -> onnxruntime.InferenceSession:
    """Unoptimised, since its fused int8 kernels saturate on some x86 processors."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level, options.intra_op_num_threads = 3, threads
    return onnxruntime.InferenceSession(model, options)


def run_in_onnxruntime(model: Path, inputs: Arrays) -> list[np.ndarray]:
    return list(onnxruntime_session(model).run(None, inputs))


def assert_near(got: np.ndarray, wanted: np.ndarray, tolerance: float = 1e-4) -> None:
    np.testing.assert_allclose(got, wanted, rtol=0, atol=tolerance * np.abs(wanted).max(initial=0), strict=True)
