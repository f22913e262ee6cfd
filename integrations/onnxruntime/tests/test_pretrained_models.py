"""Pretrained models through the provider."""

import re
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
from provider import ROOT, on_cpu, placement, session, whole_session

sys.path.append(str(ROOT / "tests/models"))
import generative
import pretrained


def sentences():
    names = ["input_ids", "attention_mask", "token_type_ids"]
    return [pretrained.tokens(pretrained.MINILM, text, names) for text in ("Hello.", "The cat sat on the mat.")]


@pytest.mark.parametrize(
    ("make", "make_inputs"),
    [(pretrained.resnet18, lambda: [pretrained.photograph("chelsea")]), (pretrained.minilm, sentences)],
    ids=["resnet18", "minilm"],
)
def test_a_model_runs_whole_and_matches_the_cpu_provider(make, make_inputs, tmp_path, capfd):
    used = session(make(), tmp_path)
    for inputs in make_inputs():
        got, wanted = used.run(None, inputs)[0], on_cpu(make(), inputs)[0]
        np.testing.assert_allclose(got, wanted, rtol=0, atol=1e-4 * np.abs(wanted).max())
    assert placement(used) == {"rvgraph": 1}
    assert "own kernels" not in capfd.readouterr().err


def test_a_language_model_in_4_bits_is_taken_whole(capfd):
    """ONNX Runtime rounds the activations to 8 bits, so its logits are only near."""
    path, prompt = generative.smollm("int4"), np.array([[1, 504, 3575, 282, 4649, 314]])
    used, peer = whole_session(path), onnxruntime.InferenceSession(path)
    (taken,) = re.findall(r"takes (\d+) nodes", capfd.readouterr().err)
    assert int(taken) >= 0.95 * len(onnx.load(path, load_external_data=False).graph.node)
    caches, names = (
        [port.name for port in used.get_inputs() if "past" in port.name],
        [port.name for port in used.get_outputs()],
    )
    inputs = dict.fromkeys(caches, np.zeros((1, 3, 0, 64), "f")) | {"input_ids": prompt}
    for total in range(prompt.size, prompt.size + 4):
        inputs["attention_mask"] = np.ones((1, total), np.int64)
        got, wanted = (dict(zip(names, each.run(None, inputs), strict=True)) for each in (used, peer))
        assert np.corrcoef(got["logits"][0, -1], wanted["logits"][0, -1])[0, 1] > 0.995
        inputs = {name: got[name.replace("past_key_values", "present")] for name in caches}
        inputs["input_ids"] = got["logits"][:, -1:].argmax(-1)
    assert "own kernels" not in capfd.readouterr().err
