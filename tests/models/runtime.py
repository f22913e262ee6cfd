"""Runs a compiled file under librvgraph_runtime, with the client that was built beside the program."""

import json
import tempfile
from pathlib import Path

import numpy as np
from program import COMMAND, Arrays, call

TYPES = {"f32": np.float32, "f16": np.float16, "s64": np.int64, "s32": np.int32}
CLIENT = [*COMMAND[:-1], Path(COMMAND[-1]).parent / "tests/runtime_client"]


def run_in_runtime(archive: Path, inputs: Arrays, output_count: int) -> list[np.ndarray]:
    """The inputs are in the model's order."""
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, str(i)) for i in range(len(inputs) + output_count)]
        for values, path in zip(inputs.values(), paths, strict=False):
            values.tofile(path)
        descs = [line.partition("[") for line in call(archive, *paths, command=CLIENT).split()]
        return [
            np.fromfile(path, TYPES[dtype]).reshape(json.loads(bracket + dims))
            for (dtype, bracket, dims), path in zip(descs, paths[len(inputs) :], strict=True)
        ]
