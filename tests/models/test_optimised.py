"""Networks as ONNX Runtime's optimisers and quantisers save them. Each must give ONNX Runtime's results, in about the
steps of the file that it was made from, or of its twin in QDQ form."""

import json
from functools import partial

import numpy as np
import onnx
import onnxruntime
import pretrained
import pytest
import torch
import transformers
from onnxruntime import quantization
from onnxruntime.transformers import optimizer
from onnxruntime.transformers.onnx_model import OnnxModel
from pretrained import BERT_INPUTS, export, made_once
from program import (
    METER,
    ROOT,
    TARGET,
    assert_near,
    call,
    compiled,
    moving_steps,
    onnxruntime_session,
    output_names,
    run,
    without_loops,
)
from test_open import check_entry, padded_tokens
from torch import nn
from torchvision.models import efficientnet, mobilenetv2, resnet

WIDTH, HEADS = 64, 4
RANDOM = np.random.default_rng(0)


class Call(nn.Module):
    def __init__(self, function, *modules):
        super().__init__()
        self.function, self.parts = function, nn.ModuleList(modules)

    def forward(self, *inputs):
        return self.function(*self.parts, *inputs)


def blocks():
    """One each of ResNet, MobileNetV2 and EfficientNet, and a concatenation. More would amplify a rounding."""
    squeezed = efficientnet.MBConv(efficientnet.MBConvConfig(4, 5, 1, 16, 16, 1), 0, nn.BatchNorm2d)
    joined = Call(lambda a, b, x: torch.cat([a(x), b(x)], 1), nn.Conv2d(16, 16, 1), nn.Conv2d(16, 16, 3, padding=1))
    stem = nn.Conv2d(3, 16, 3, 2, 1), nn.ReLU(), nn.MaxPool2d(2)
    head = nn.LeakyReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, 24), nn.ReLU(), nn.Linear(24, 10)
    return nn.Sequential(
        *stem, resnet.BasicBlock(16, 16), mobilenetv2.InvertedResidual(16, 16, 1, 6), squeezed, joined, *head
    )


def bert():
    sizes = {"vocab_size": 100, "hidden_size": WIDTH, "intermediate_size": 96, "num_attention_heads": HEADS}
    network = transformers.BertModel(transformers.BertConfig(num_hidden_layers=1, attn_implementation="eager", **sizes))
    return Call(lambda network, ids, mask, types: network(ids, mask, types)[0], network)


def gpt2():
    config = transformers.GPT2Config(vocab_size=100, n_embd=WIDTH, n_layer=1, n_head=HEADS, attn_implementation="eager")
    return pretrained.Logits(transformers.GPT2LMHeadModel(config))


def whisper():
    sizes = {"d_model": WIDTH, "encoder_attention_heads": HEADS, "encoder_ffn_dim": 96, "max_source_positions": 36}
    config = transformers.WhisperConfig(encoder_layers=1, attn_implementation="eager", **sizes)
    return Call(lambda encoder, x: encoder(x)[0], transformers.models.whisper.modeling_whisper.WhisperEncoder(config))


def lstm():
    return Call(lambda layer, head, x: head(layer(x)[0]), nn.LSTM(20, 32, bidirectional=True), nn.Linear(64, 10))


def typed_tokens(batch, length):
    return padded_tokens(batch, length) | {BERT_INPUTS[2]: RANDOM.integers(2, size=(batch, length))}


# The network, its inputs, and what the transformer optimiser calls its kind.
NETWORKS = {
    "blocks": (blocks, {"image": RANDOM.standard_normal((2, 3, 32, 32), np.float32)}, None),
    "bert": (bert, typed_tokens(2, 36), "bert"),
    "gpt2": (gpt2, padded_tokens(2, 36), "gpt2"),
    "whisper": (whisper, {"features": RANDOM.standard_normal((1, 80, 72), np.float32)}, "bart"),
    "lstm": (lstm, {"x": RANDOM.standard_normal((9, 1, 20), np.float32)}, None),
}


def export_seeded(name, path):
    make, inputs, _ = NETWORKS[name]
    torch.manual_seed(0)
    network = make()
    for vector in (x for x in network.parameters() if x.ndim == 1):  # Exporters merge biases that are equal.
        vector.data += 0.1 * torch.randn_like(vector)
    axes = {key: {0: "batch", 1: "length"} if x.ndim == 2 else {} for key, x in inputs.items()}
    export(network, tuple(map(torch.tensor, inputs.values())), path, "torchscript", axes, ["y"])


def optimise(level, name, source, path):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, f"ORT_ENABLE_{level}")
    options.optimized_model_filepath, options.log_severity_level = str(path), 3
    onnxruntime.InferenceSession(source, options)


def fuse(name, source, path, in_f16=False):
    model = optimizer.optimize_model(str(source), NETWORKS[name][2], HEADS, WIDTH, opt_level=0)
    if in_f16:
        model.convert_float_to_float16(keep_io_types=True)
    model.save_model_to_file(str(path))


def convert_to_f16(name, source, path):
    model = OnnxModel(onnx.load(source))
    model.convert_float_to_float16(keep_io_types=True)
    model.save_model_to_file(str(path))


# Weights have 7 bits, since ONNX Runtime's products of 8 saturate on some x86 processors.
def quantise_dynamically(name, source, path):
    quantization.quantize_dynamic(source, path, reduce_range=True, extra_options={"DefaultTensorType": 1})


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, inputs):
        self.left = [inputs]

    def get_next(self):
        return self.left.pop() if self.left else None


def quantise(form, dtype, name, source, path):
    options = {"quant_format": quantization.QuantFormat[form], "activation_type": quantization.QuantType[dtype]}
    data = Calibration(NETWORKS[name][1])
    quantization.quantize_static(source, path, data, per_channel=True, reduce_range=True, **options)


TOOLS = {
    "basic": partial(optimise, "BASIC"),
    "extended": partial(optimise, "EXTENDED"),
    "all": partial(optimise, "ALL"),
    "fused": fuse,
    "fused_f16": partial(fuse, in_f16=True),
    "f16": convert_to_f16,
    "dynamic": quantise_dynamically,
    "qdq_u8": partial(quantise, "QDQ", "QUInt8"),
    "qdq_s8": partial(quantise, "QDQ", "QInt8"),
    "qdq_u16": partial(quantise, "QDQ", "QUInt16"),
    "qoperator_u8": partial(quantise, "QOperator", "QUInt8"),
    "qoperator_s8": partial(quantise, "QOperator", "QInt8"),
}


def saved(name, tools):
    """The network after each of the tools in turn."""
    if not tools:
        return made_once(f"optimised_{name}", partial(export_seeded, name))
    return made_once("_".join(["optimised", name, *tools]), partial(TOOLS[tools[-1]], name, saved(name, tools[:-1])))


# The tools, those of the twin, and the error that is allowed. A code that rounds the other way is 1/255 of a range.
FORMS = [
    ("basic", "", 1e-4),
    ("extended", "", 1e-4),
    ("fused", "", 1e-4),
    ("fused_f16", "f16", 1e-2),
    ("dynamic extended", "dynamic", 2e-2),
    ("fused dynamic extended", "dynamic", 2e-2),
    ("qoperator_u8", "qdq_u8", 4e-2),
    ("qoperator_s8", "qdq_s8", 4e-2),
    ("qdq_u8 all", "qdq_u8", 4e-2),
    ("qdq_s8 all", "qdq_s8", 4e-2),
]
CASES = [(name, *form) for name in NETWORKS for form in FORMS if NETWORKS[name][2] or "fused" not in form[0]]


def large_steps(model, inputs):
    """Not those on a scale or a mask alone."""
    steps = without_loops(moving_steps(model, inputs))
    assert [step for step in steps if step["kernel"] == "generic"] == []
    return [step["primitive"] for step in steps if step["bytes"] > 2048]


@pytest.mark.parametrize(("name", "tools", "twin", "tolerance"), CASES)
def test_it_runs_as_its_twin_does(name, tools, twin, tolerance):
    model, inputs = saved(name, tools.split()), NETWORKS[name][1]
    assert_near(run(model, inputs)[0], onnxruntime_session(model, threads=1).run(None, inputs)[0], tolerance)
    # On x86, only some convolutions of signed bytes become channels-last. Transposes then part them from their adds.
    more = 3 if (name, tools) == ("blocks", "qdq_s8 all") else 1
    assert len(large_steps(model, inputs)) <= len(large_steps(saved(name, twin.split()), inputs)) + more


@pytest.mark.parametrize(("tools", "tolerance"), [(tools, tolerance) for tools, _, tolerance in FORMS])
def test_it_is_one_entry_for_all_lengths(tools, tolerance, tmp_path):
    model, inputs = saved("bert", tools.split()), {key: x[:, :21] for key, x in NETWORKS["bert"][1].items()}
    entry = compiled(model, tmp_path, {"batch": "1..4", "length": "1..64"})
    got = run(entry, inputs, names=output_names(model))
    assert_near(got[0], onnxruntime_session(model).run(None, inputs)[0], tolerance)


@pytest.mark.parametrize("name", ["blocks", "bert"])
def test_activations_of_16_bits(name):
    model, inputs = saved(name, ["qdq_u16"]), NETWORKS[name][1]
    assert_near(run(model, inputs)[0], onnxruntime_session(model).run(None, inputs)[0], 1e-3)


def fused_minilm():
    def make(path):
        optimizer.optimize_model(str(pretrained.minilm()), "bert", 12, 384).save_model_to_file(str(path))

    return made_once("minilm_fused", make)


def test_minilm(tmp_path):
    assert b"EmbedLayerNormalization" in fused_minilm().read_bytes()
    runs = [typed_tokens(*shape) for shape in [(1, 1), (1, 12), (8, 5), (3, 37)]]
    bounds = check_entry(fused_minilm(), tmp_path, {"batch_size": "1..8", "sequence_length": "1..2048"}, runs)
    assert bounds == {"batch_size": "1..8", "sequence_length": "1..512"}, "it has 512 positions"


def test_minilm_is_as_fast_as_the_plain_file(tmp_path):
    def modelled_us(model):
        entry = compiled(model, tmp_path, {"batch_size": "1..8", "sequence_length": "1..512"}, target=TARGET)
        options = ["--threads", 1, "--warmup", 1, "--runs", 1, "--format", "json"]
        options += ["--dim", "batch_size=1", "--dim", "sequence_length=12"]
        return json.loads(call("bench", entry, *options, command=[*METER, ROOT / "build/rv64/rvgraph"]))["median_us"]

    assert modelled_us(fused_minilm()) <= 1.01 * modelled_us(pretrained.minilm())
