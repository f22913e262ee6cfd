"""Published decoders, compiled once on this machine, generate on RVV with their caches as state."""

import subprocess
import sys

import generative
import numpy as np
import pytest
import transformers
from pretrained import EXPORTERS
from program import (
    METER,
    ON_HOST,
    ROOT,
    TARGET,
    assert_near,
    bounds_of,
    call,
    compiled,
    onnxruntime_session,
    output_names,
    run,
)

CACHES = ["--state", "present*=past_key_values*"]
GENERATE = ROOT / "build/rv64/example_generate"
SMOLLM_BOUNDS = {"sequence_length": "1..2048", "total_sequence_length": "1..2048", "past_sequence_length": "0..2047"}
WHISPER_BOUNDS = {"decoder_sequence_length": "1..448", "past_decoder_sequence_length": "0..447"}


def advance(inputs, outputs, token):
    """The inputs for the next token, from the outputs by name."""
    inputs = inputs | {name.replace("present", "past_key_values"): x for name, x in outputs.items() if name != "logits"}
    if "attention_mask" in inputs:
        inputs["attention_mask"] = np.pad(inputs["attention_mask"], [(0, 0), (0, 1)], constant_values=1)
    return inputs | {"input_ids": np.array([[token]])}


def decode(model, step, inputs, count, forced=None):
    """The logits of each step. It follows the likeliest tokens, or the forced ones."""
    logits, names = [], output_names(model)
    for index in range(count):
        outputs = dict(zip(names, step(inputs), strict=True))
        logits.append(outputs["logits"][0])
        inputs = advance(inputs, outputs, forced[index] if forced else logits[-1][-1].argmax())
    return logits


def in_onnxruntime(model, inputs, count, forced=None):
    session = onnxruntime_session(model)
    return decode(model, lambda feeds: session.run(None, feeds), inputs, count, forced)


def in_rvgraph(model, entry, inputs, count, forced=None):
    names = output_names(model)
    return decode(model, lambda feeds: run(entry, feeds, names=names), inputs, count, forced)


def tokens_of(logits):
    return [int(step[-1].argmax()) for step in logits]


def smollm_inputs():
    chat = [{"role": "user", "content": "Why is the sky blue?"}]
    tokenizer = transformers.AutoTokenizer.from_pretrained(generative.SMOLLM)
    ids = np.array([tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_dict=False)])
    empty = dict.fromkeys(generative.cache_names("past_key_values", 30, [""]), np.zeros((1, 3, 0, 64), np.float32))
    return {"input_ids": ids, "attention_mask": np.ones_like(ids)} | empty


def smollm_entry(precision, folder):
    entry = compiled(generative.smollm(precision), folder, SMOLLM_BOUNDS | {"batch_size": "1"}, *CACHES, target=TARGET)
    assert bounds_of(entry) == SMOLLM_BOUNDS
    return entry


def test_smollm_gives_onnxruntimes_tokens(tmp_path):
    inputs, entry = smollm_inputs(), smollm_entry("fp32", tmp_path)
    printed = call("-n", 32, entry, *inputs["input_ids"][0], command=[ROOT / "scripts/emulate", GENERATE])
    assert list(map(int, printed.split())) == tokens_of(in_onnxruntime(generative.smollm("fp32"), inputs, 32))


def test_smollm_in_4_bits_is_as_exact_as_in_onnxruntime(tmp_path):
    """The prompt takes the plan for many rows, and each later token the plan for one."""
    model, inputs, steps = generative.smollm("int4"), smollm_inputs(), 9
    entry = compiled(model, tmp_path, SMOLLM_BOUNDS | {"batch_size": "1"}, *CACHES)
    exact = in_onnxruntime(generative.smollm("fp32"), inputs, steps)
    theirs = in_onnxruntime(model, inputs, steps, tokens_of(exact))
    ours = in_rvgraph(model, entry, inputs, steps, tokens_of(exact))
    for part in slice(1), slice(1, None):
        errors = [np.concatenate(logits[part]) - np.concatenate(exact[part]) for logits in (ours, theirs)]
        our_error, their_error = (np.sqrt(np.mean(error**2)) for error in errors)
        print(f"root mean square error: {our_error:.3f}, and {their_error:.3f} in ONNX Runtime")
        assert our_error < 1.05 * their_error


def test_smollm_in_4_bits_gives_40_modelled_tokens_a_second(tmp_path):
    """All that the example does for a token is timed, once the cache holds 64."""
    entry = smollm_entry("int4", tmp_path)
    printed = call("-n", 4, "-j", 1, "-t", entry, *range(1000, 1063), command=[*METER, GENERATE])
    rate = 1e6 / np.mean([int(line.split()[1]) for line in printed.splitlines()[2:]])
    print(f"{rate:.1f} modelled tokens a second")
    assert rate >= 40


@pytest.mark.parametrize("exporter", EXPORTERS)
def test_whisper_gives_onnxruntimes_tokens(exporter, tmp_path):
    model, inputs = generative.whisper_decoder(exporter), generative.whisper_inputs()
    entry = compiled(model, tmp_path, WHISPER_BOUNDS | {"batch_size": "1", "encoder_sequence_length": "1500"}, *CACHES)
    assert bounds_of(entry) == WHISPER_BOUNDS
    got, wanted = in_rvgraph(model, entry, inputs, 8), in_onnxruntime(model, inputs, 8)
    assert tokens_of(got) == tokens_of(wanted)
    assert_near(np.concatenate(got), np.concatenate(wanted))


def peak_bytes(*command):
    """A child's peak starts at its parent's, so a small process stands between."""
    script = "import os, sys; print(os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)[2].ru_maxrss)"
    return 1024 * int(subprocess.check_output([sys.executable, "-c", script, *command]))


@pytest.mark.parametrize("exporter", EXPORTERS)
def test_whisper_compiles_in_under_3_times_its_size(exporter, tmp_path):
    model, entry = generative.whisper_decoder(exporter), tmp_path / "model.rvg"
    size = sum(path.stat().st_size for path in model.parent.iterdir())
    peak = peak_bytes(ON_HOST, "compile", model, "--target", TARGET, *CACHES, "-o", entry)
    print(f"{peak / size:.2f} times its size")
    assert entry.exists()
    assert peak < 3 * size
