"""Networks that are compiled once for all their sizes, against ONNX Runtime."""

import json

import generative
import numpy as np
import pretrained
import pytest
from pretrained import BERT_INPUTS, EXPORTERS
from program import (
    METER,
    ROOT,
    TARGET,
    assert_near,
    bounds_of,
    call,
    compiled,
    explained,
    onnxruntime_session,
    output_names,
    run,
    without_loops,
)

RANDOM = np.random.default_rng(0)


def check_entry(model, folder, bounds, runs):
    """Compiles one entry, runs it on each set of inputs, and gives the bounds that it ended with."""
    entry, session = compiled(model, folder, bounds), onnxruntime_session(model)
    for inputs in runs:
        results = run(entry, inputs, names=output_names(model))
        for got, wanted in zip(results, session.run(None, inputs), strict=True):
            assert_near(got, wanted)
    report = explained(entry)
    steps = without_loops([step for part in report["partitions"] for step in part["steps"]])
    assert report["target"] != TARGET or [step for step in steps if step["kernel"] == "generic"] == []
    return bounds_of(entry)


def floats(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def padded_tokens(batch, length, past=0):
    """Each sequence is padded by one more token than the one before it."""
    mask = np.arange(past + length) < np.maximum(past + length - np.arange(batch)[:, None], 1)
    return {"input_ids": RANDOM.integers(100, size=(batch, length)), "attention_mask": mask.astype(np.int64)}


def test_minilm(tmp_path):
    shapes = [(1, 1), (1, 12), (8, 5), (3, 37), (1, 512)]
    runs = [padded_tokens(*shape) | {BERT_INPUTS[2]: RANDOM.integers(2, size=shape)} for shape in shapes]
    bounds = check_entry(pretrained.minilm(), tmp_path, {"batch_size": "1..8", "sequence_length": "1..2048"}, runs)
    assert bounds == {"batch_size": "1..8", "sequence_length": "1..512"}, "it has 512 positions"


def test_minilm_is_nearly_as_fast_as_for_one_shape(tmp_path):
    """A short sentence, where what is planned for the bounds costs most."""

    def modelled_us(bounds, *sizes):
        entry = compiled(pretrained.minilm(), tmp_path, bounds, target=TARGET)
        options = ["--threads", 1, "--warmup", 1, "--runs", 1, "--format", "json", *sizes]
        return json.loads(call("bench", entry, *options, command=[*METER, ROOT / "build/rv64/rvgraph"]))["median_us"]

    sizes = ["--dim", "batch_size=1", "--dim", "sequence_length=12"]
    open_us = modelled_us({"batch_size": "1..8", "sequence_length": "1..512"}, *sizes)
    assert open_us < 1.07 * modelled_us({"batch_size": "1", "sequence_length": "12"})


@pytest.mark.parametrize("make", [pretrained.minilm_int4, pretrained.minilm_int8, pretrained.minilm_f16])
def test_minilm_in_narrow_types(make, tmp_path):
    bounds, inputs = {"batch_size": "1..8", "sequence_length": "1..512"}, padded_tokens(2, 9)
    inputs[BERT_INPUTS[2]] = np.zeros((2, 9), np.int64)
    entry = compiled(make(), tmp_path, bounds)
    assert bounds_of(entry) == bounds
    assert_near(run(entry, inputs, names=output_names(make()))[0], run(make(), inputs)[0], 2e-2)


DECODERS = {
    "llama": (pretrained.tiny_llama_in_torch, 2, (2, 16)),
    "distilgpt2": (pretrained.gpt2_in_torch, 6, (12, 64)),
}


@pytest.mark.parametrize("exporter", EXPORTERS)
@pytest.mark.parametrize("name", DECODERS)
def test_decoder(name, exporter, tmp_path):
    model, bounds = pretrained.decoder(name, DECODERS[name][0], exporter), {"batch": "1..4", "length": "1..64"}
    assert check_entry(model, tmp_path, bounds, [padded_tokens(1, 1), padded_tokens(2, 5)]) == bounds


@pytest.mark.parametrize("exporter", EXPORTERS)
@pytest.mark.parametrize("name", DECODERS)
def test_decoder_with_past(name, exporter, tmp_path):
    load, layers, (heads, width) = DECODERS[name]
    model = generative.decoder_with_past(name, load, exporter)
    bounds = {"batch": "1..4", "length": "1..64", "total": "1..128", "past": "0..127"}
    names = generative.cache_names("past_key_values", layers, [""])
    runs = [
        padded_tokens(batch, length, past) | {name: floats(batch, heads, past, width) for name in names}
        for batch, length, past in [(1, 3, 0), (1, 1, 20), (2, 2, 7)]
    ]
    assert check_entry(model, tmp_path, bounds, runs) == bounds


@pytest.mark.parametrize("exporter", EXPORTERS)
def test_whisper_stem(exporter, tmp_path):
    bounds = {"batch": "1..4", "frames": "1..3000"}
    runs = [{"features": floats(batch, 80, frames)} for batch, frames in [(1, 1), (2, 30), (1, 101)]]
    assert check_entry(pretrained.whisper_stem(exporter), tmp_path, bounds, runs) == bounds


@pytest.mark.parametrize("exporter", EXPORTERS)
def test_wav2vec2(exporter, tmp_path):
    runs = [{"audio": floats(*shape)} for shape in [(1, 400), (2, 1234), (1, 16000)]]
    bounds = check_entry(pretrained.tiny_wav2vec2(exporter), tmp_path, {"batch": "1..4", "samples": "1..16000"}, runs)
    assert bounds == {"batch": "1..4", "samples": "400..16000"}, "one frame takes 400 samples"


@pytest.mark.parametrize("exporter", EXPORTERS)
def test_classifier(exporter, tmp_path):
    model = pretrained.open_classifier("mobilenet_v3_small", exporter)
    bounds = {"batch": "1..4", "height": "32..224", "width": "32..224"}
    runs = [{"image": floats(batch, 3, *size)} for batch, size in [(1, (64, 64)), (3, (33, 50))]]
    assert check_entry(model, tmp_path, bounds, runs) == bounds
