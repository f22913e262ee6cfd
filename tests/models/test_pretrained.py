"""Whole networks, as their authors and PyTorch's exporters write them."""

import numpy as np
import pretrained
import pytest
import torch
from pretrained import BERT_INPUTS, EXPORTERS
from program import assert_near, moving_steps, partitions, run, run_in_onnxruntime, without_loops

SENTENCES = [
    "The cat sat on the mat.",
    "It was the best of times, it was the worst of times, it was the age of wisdom, it was the age of foolishness.",
]


def steps_of(model, inputs):
    """The names of the steps that move data, all of which must be generated code."""
    plain = without_loops(moving_steps(model, inputs))
    assert [step for step in plain if step["kernel"] != "rvv"] == []
    return [step["primitive"] for step in plain]


def assert_attention_is_fused(model, inputs, layers):
    """Over so few tokens the scores stay in cache, with or without a loop."""
    attentions = [part for part in partitions(model, inputs) if "SoftMax" in part["rewritten_ops"]]
    assert len(attentions) == layers
    for part in attentions:
        plain = [step["primitive"] for step in without_loops(part["steps"])]
        assert [name for name in plain if name in ("matmul", "softmax")] == ["matmul", "softmax", "matmul"]
    assert "reorder" not in steps_of(model, inputs), "heads are split, merged and repeated by addressing"


def top(logits, count):
    return list(np.argsort(-logits[0])[:count])


def similarity_to_onnxruntime(model, sentence):
    """Of the sentence's embedding, which is the mean of its tokens'."""
    inputs = pretrained.tokens(pretrained.MINILM, sentence, BERT_INPUTS)
    got, wanted = (runner(model, inputs)[0][0].mean(0, dtype=np.float64) for runner in (run, run_in_onnxruntime))
    return got @ wanted / np.linalg.norm(got) / np.linalg.norm(wanted)


def test_resnet18():
    model, inputs = pretrained.resnet18(), pretrained.photograph("chelsea")
    [got], [wanted] = run(model, inputs), run_in_onnxruntime(model, inputs)
    assert top(got, 5) == top(wanted, 5)
    assert top(got, 1)[0] in range(281, 286), "ImageNet's domestic cats"
    assert_near(got, wanted)
    assert not {"eltwise", "binary"} & set(steps_of(model, inputs))


@pytest.mark.parametrize("photograph", pretrained.PHOTOGRAPHS)
def test_resnet18_in_int8(photograph):
    model, inputs = pretrained.resnet18_int8(), pretrained.photograph(photograph)
    assert top(run(model, inputs)[0], 1) == top(run_in_onnxruntime(model, inputs)[0], 1)
    steps = steps_of(model, inputs)
    assert steps.count("convolution") == 20
    assert len(steps) <= 26, "no convolution needs a step that dequantises its input"


@pytest.mark.parametrize(
    ("name", "size"),
    [
        ("mobilenet_v2", 64),
        ("mobilenet_v3_small", 64),
        ("squeezenet1_1", 70),
        ("shufflenet_v2_x0_5", 64),
        ("googlenet", 64),
        ("densenet121", 64),
    ],
)
def test_architecture(name, size):
    model = pretrained.seeded_classifier(name, size)
    inputs = {"image": np.random.default_rng(0).standard_normal((1, 3, size, size), np.float32)}
    assert_near(run(model, inputs)[0], run_in_onnxruntime(model, inputs)[0])
    assert "convolution" in steps_of(model, inputs)


@pytest.mark.parametrize("sentence", SENTENCES, ids=["short", "long"])
@pytest.mark.parametrize(
    ("make", "bar"),
    [
        (pretrained.minilm, 0.99999),
        (pretrained.minilm_int8, 0.999),
        (pretrained.minilm_f16, 0.999),
        (pretrained.minilm_int4, 0.99999),
    ],
)
def test_minilm(make, bar, sentence):
    assert similarity_to_onnxruntime(make(), sentence) > bar
    assert_attention_is_fused(make(), pretrained.tokens(pretrained.MINILM, sentence, BERT_INPUTS), 6)


def check_decoder(name, load, exporter, ids, layers):
    model = pretrained.decoder(name, load, exporter)
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
    with torch.no_grad():
        wanted = load()(*map(torch.from_numpy, inputs.values())).numpy()
    [got] = run(model, inputs)
    np.testing.assert_array_equal(got.argmax(-1), wanted.argmax(-1), "the next token after each prefix")
    assert_near(got, wanted)
    assert_attention_is_fused(model, inputs, layers)


@pytest.mark.parametrize("exporter", EXPORTERS)
def test_distilgpt2(exporter):
    ids = pretrained.tokens(pretrained.GPT2, "It was the best of times, it was the", ["input_ids"])["input_ids"]
    check_decoder("distilgpt2", pretrained.gpt2_in_torch, exporter, ids, 6)


@pytest.mark.parametrize("exporter", EXPORTERS)
def test_llama(exporter):
    ids = np.random.default_rng(0).integers(100, size=(1, 19))
    check_decoder("llama", pretrained.tiny_llama_in_torch, exporter, ids, 2)
