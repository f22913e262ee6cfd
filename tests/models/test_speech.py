"""Published text-to-speech models, against ONNX Runtime."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from huggingface_hub import hf_hub_download
from program import (
    COMMAND,
    ON_HOST,
    TARGET,
    assert_near,
    bounds_of,
    compiled,
    explained,
    output_names,
    run,
    run_in_onnxruntime,
    without_loops,
)

PIPER_FRAMES, KOKORO_FRAMES, KOKORO_DURATIONS = "/Cast_output_0", "/encoder/Cast_1_output_0", "/encoder/Cast_output_0"


@pytest.fixture(scope="module")
def piper():
    return Path(hf_hub_download("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"))


@pytest.fixture(scope="module")
def kokoro():
    return Path(hf_hub_download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"))


def phonemes(count, noise=0):
    """As Piper spells them: between a start and an end, with a blank after each."""
    ids = np.zeros(2 * count + 3, np.int64)
    ids[0], ids[2:-1:2], ids[-1] = 1, np.random.default_rng(count).integers(14, 60, count), 2
    return {"input": ids[None], "input_lengths": np.array([ids.size]), "scales": np.float32([noise, 1, 0])}


def generic_steps(entry):
    steps = without_loops([step for part in explained(entry)["partitions"] for step in part["steps"]])
    return [step for step in steps if step["kernel"] == "generic"]


def check_speech(model, program, inputs, tolerance=1e-3, command=COMMAND):
    (got,), (wanted,) = (
        run(program, inputs, names=output_names(model), command=command),
        run_in_onnxruntime(model, inputs),
    )
    assert_near(got, wanted, tolerance)


@pytest.mark.parametrize(("count", "command"), [(2, COMMAND), (30, [ON_HOST])], ids=["short", "long on the host"])
def test_piper(piper, count, command):
    check_speech(piper, piper, phonemes(count), command=command)


def test_piper_is_one_entry(piper, tmp_path):
    bounds = {"batch_size": "1", "phonemes": "1..200", PIPER_FRAMES: "1..1000"}
    entry = compiled(piper, tmp_path, bounds)
    assert bounds_of(entry)["phonemes"] == "1..200"
    for count in 0, 3:
        check_speech(piper, entry, phonemes(count))
    check_speech(piper, compiled(piper, tmp_path, bounds, target="native"), phonemes(45), command=[ON_HOST])
    assert generic_steps(compiled(piper, tmp_path, bounds, target=TARGET)) == []


def test_piper_takes_a_padded_batch(piper):
    inputs = phonemes(5)
    inputs |= {"input": np.repeat(inputs["input"], 2, 0), "input_lengths": np.array([7, 13])}
    check_speech(piper, piper, inputs, command=[ON_HOST])


def test_piper_adds_noise(piper):
    quiet, noisy = (run(piper, phonemes(5, noise), command=[ON_HOST])[0] for noise in (0, 0.667))
    wanted = run_in_onnxruntime(piper, phonemes(5, 0.667))[0]
    assert noisy.shape == quiet.shape and 0.3 < np.std(noisy - quiet) / np.std(wanted - quiet) < 3


def tokens(count):
    """With a seeded style, in place of a voice's."""
    random = np.random.default_rng(count)
    ids, style = [0, *random.integers(43, 69, count), 0], random.normal(0, 0.1, (1, 256))
    return {"input_ids": np.array([ids]), "style": style.astype(np.float32), "speed": np.float32([1])}


def test_kokoro_durations(kokoro, tmp_path):
    model = onnx.load(kokoro)
    model.graph.output[0].CopyFrom(onnx.ValueInfoProto(name=KOKORO_DURATIONS))
    onnx.save(model, path := tmp_path / "durations.onnx")
    for count in 3, 40:
        check_speech(path, path, tokens(count), 0, [ON_HOST])


def test_kokoro_runs_as_published(kokoro):
    (got,), (wanted,) = run(kokoro, tokens(3), command=[ON_HOST]), run_in_onnxruntime(kokoro, tokens(3))
    assert got.shape == wanted.shape and 0.3 < got.std() / wanted.std() < 3


def test_kokoro_waveform(kokoro, tmp_path):
    """Its vocoder reads the angles of a spectrum, which rounding errors turn by up to 2 pi. Here it
    reads the imaginary parts instead."""
    model = onnx.load(kokoro)
    nodes = {node.name.removeprefix("/decoder/decoder/generator/"): node for node in model.graph.node}
    angles = nodes["Where_1"]
    angles.op_type, angles.input[:] = "Identity", nodes["Greater"].input[:1]
    onnx.save(model, path := tmp_path / "smooth.onnx")
    bounds = {"sequence_length": "3..100", KOKORO_FRAMES: "1..400"}
    check_speech(path, compiled(path, tmp_path, bounds, target="native"), tokens(4), 1e-2, [ON_HOST])
    assert generic_steps(compiled(kokoro, tmp_path, bounds, target=TARGET)) == []
