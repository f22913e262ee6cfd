"""Sessions of stock ONNX Runtime with the provider of build/host."""

import functools
import json
from collections import Counter
from pathlib import Path

import numpy as np
import onnxruntime as ort

ROOT = Path(__file__).resolve().parents[3]
LIBRARY = ROOT / "build/host/librvgraph_onnxruntime.so"


@functools.cache
def device():
    if not any(each.ep_name == "rvgraph" for each in ort.get_ep_devices()):
        ort.register_execution_provider_library("rvgraph", str(LIBRARY))
    return next(each for each in ort.get_ep_devices() if each.ep_name == "rvgraph")


def session(model, folder, config=None, options=None, **provider_options):
    """It keeps a profile in `folder`, for `placement`."""
    options = options or ort.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(Path(folder, "profile"))
    for key, value in (config or {}).items():
        options.add_session_config_entry(key, str(value))
    options.add_provider_for_devices([device()], provider_options)
    return ort.InferenceSession(model, options, enable_fallback=False)


def placement(used):
    """How many nodes rvgraph ran, and the types of those that it did not."""
    events = json.loads(Path(used.end_profiling()).read_text())
    nodes = {event["name"]: event["args"] for event in events if "provider" in event.get("args", {})}
    return Counter("rvgraph" if node["provider"] == "rvgraph" else node["op_name"] for node in nodes.values())


def values(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def on_cpu(model, inputs):
    return ort.InferenceSession(model, providers=["CPUExecutionProvider"]).run(None, inputs)


def whole_session(model, options=None):
    """It fails if any node stays with ONNX Runtime, and logs why."""
    options = options or ort.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 1, 1
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    options.add_provider_for_devices([device()], {"threads": "1"})
    return ort.InferenceSession(model, options, enable_fallback=False)
