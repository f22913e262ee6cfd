"""Installs the package into fresh environments outside the checkout."""

import subprocess
import sys
from importlib.metadata import version

import pytest

SCRIPT = """
import sys, numpy as np, onnxruntime as ort, rvgraph

model, inputs = sys.argv[1], {"pixels": np.random.default_rng(0).uniform(0, 16, (2, 1, 8, 8)).astype(np.float32)}
expected = ort.InferenceSession(model).run(None, inputs)[0]
np.testing.assert_allclose(rvgraph.load(model).run(inputs)["probabilities"], expected, atol=1e-5)

assert rvgraph.onnxruntime_provider_path().startswith(sys.prefix)
ort.register_execution_provider_library("rvgraph", rvgraph.onnxruntime_provider_path())
options = ort.SessionOptions()
devices = [device for device in ort.get_ep_devices() if device.ep_name == "rvgraph"]
options.add_provider_for_devices(devices, {"small_groups": "1"})
options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")  # so the provider must run every node
np.testing.assert_allclose(ort.InferenceSession(model, options).run(None, inputs)[0], expected, atol=1e-5)
"""


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_installs_and_runs_a_model_alone_and_through_the_provider(root, tmp_path, source):
    def run(*words):
        return subprocess.check_output(words, cwd=tmp_path, text=True)

    model = root / "examples/digits/digits.onnx"
    run(sys.executable, "-m", "venv", "venv")
    (package,) = root.glob("build/dist/*.whl") if source == "wheel" else [f"git+file://{root}"]
    run("venv/bin/pip", "install", "-q", "--no-compile", package, f"onnxruntime=={version('onnxruntime')}")
    run("venv/bin/python", "-I", "-c", SCRIPT, model)
    assert "partition 0" in run("venv/bin/rvgraph", "explain", model, "--shape", "pixels=1x1x8x8")
