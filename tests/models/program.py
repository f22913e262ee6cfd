"""The rvgraph program, and ONNX Runtime as its judge."""

import json
import os
import shlex
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

ROOT = Path(__file__).resolve().parents[2]
ON_RVV = shlex.join([str(ROOT / "scripts/emulate"), str(ROOT / "build/rv64/rvgraph")])
COMMAND = shlex.split(os.environ.get("RVGRAPH", ON_RVV))
TARGET = "rv64gcv_zvl256b"

Arrays = dict[str, np.ndarray]


def call(*words: object) -> str:
    done = subprocess.run([*COMMAND, *map(str, words)], capture_output=True, text=True, check=False)
    assert done.returncode == 0, f"status {done.returncode}: {done.stderr}"
    return done.stdout


def run(model: Path, inputs: Arrays, *shared: object, names: list[str] | None = None) -> list[np.ndarray]:
    names = names or [port.name for port in onnx.load(model, load_external_data=False).graph.output]
    with tempfile.TemporaryDirectory() as folder:
        options = list(shared)
        for i, (name, values) in enumerate(inputs.items()):
            np.save(f"{folder}/in{i}.npy", values)
            options += ["--input", f"{name}={folder}/in{i}.npy"]
        for i, name in enumerate(names):
            options += ["--output", f"{name}={folder}/out{i}.npy"]
        call("run", model, *options)
        return [np.load(f"{folder}/out{i}.npy") for i in range(len(names))]


def partitions(model: Path, inputs: Arrays) -> list[dict[str, Any]]:
    shapes = [word for name, x in inputs.items() for word in ("--shape", f"{name}={'x'.join(map(str, x.shape))}")]
    return list(json.loads(call("explain", model, "--target", TARGET, "--format", "json", *shapes))["partitions"])


def moving_steps(model: Path, inputs: Arrays) -> list[dict[str, Any]]:
    """The steps that move data. A loop is one."""
    return [step for part in partitions(model, inputs) for step in part["steps"] if step["kernel"] != "none"]


def without_loops(steps: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [inner for step in steps for inner in step.get("steps", [step])]


def run_in_onnxruntime(model: Path, inputs: Arrays) -> list[np.ndarray]:
    """Unoptimised, since its fused int8 kernels saturate on some x86 processors."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    return list(onnxruntime.InferenceSession(model, options).run(None, inputs))
