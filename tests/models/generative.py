"""Decoders that keep a cache of keys and values, as ONNX files, each made once under build/models."""

import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
import transformers
from pretrained import FOLDER, WHISPER, Logits, export, made_once
from program import Arrays

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"


def smollm(precision: str) -> Path:
    """From onnxruntime-genai's builder. `precision` is "fp32" or "int4"."""

    def build(path: Path) -> None:
        options = ["-m", SMOLLM, "-o", path.parent, "-p", precision, "-e", "cpu", "-c", FOLDER / "builder_cache"]
        extra = ["--extra_options", "hf_token=false", "accuracy_level=4"]
        subprocess.run([sys.executable, "-m", "onnxruntime_genai.models.builder", *options, *extra], check=True)

    return made_once(f"smollm_{precision}", build)


def cache_names(prefix: str, layers: int, parts: list[str]) -> list[str]:
    return [f"{prefix}.{layer}.{part}{kind}" for layer in range(layers) for part in parts for kind in ("key", "value")]


def flattened(cache: transformers.DynamicCache) -> list[torch.Tensor]:
    return [tensor for layer in cache.layers for tensor in (layer.keys, layer.values)]


def cache_of(tensors: tuple[torch.Tensor, ...], first: int = 0, step: int = 2) -> transformers.DynamicCache:
    cache = transformers.DynamicCache()
    for layer, index in enumerate(range(first, len(tensors), step)):
        cache.update(tensors[index], tensors[index + 1], layer)
    return cache


class WhisperStep(torch.nn.Module):
    """From token ids and both caches to logits and the longer cache of self-attention."""

    def __init__(self) -> None:
        super().__init__()
        self.whisper = transformers.WhisperForConditionalGeneration.from_pretrained(WHISPER)

    def forward(self, input_ids: torch.Tensor, past: tuple[torch.Tensor, ...]) -> list[torch.Tensor]:
        cache = transformers.EncoderDecoderCache(cache_of(past, 0, 4), cache_of(past, 2, 4))
        unread = torch.zeros(1, 1, self.whisper.config.d_model)
        hidden = self.whisper.model.decoder(input_ids, encoder_hidden_states=unread, past_key_values=cache)
        return [self.whisper.proj_out(hidden.last_hidden_state), *flattened(cache.self_attention_cache)]


def whisper_inputs() -> Arrays:
    """The caches after a rising tone and the first three tokens of a transcript, and the fourth token."""
    whisper, time = WhisperStep().whisper.eval(), np.arange(48000) / 16000
    processor = transformers.WhisperProcessor.from_pretrained(WHISPER)
    features = processor(np.sin(2000 * time**2), sampling_rate=16000, return_tensors="pt").input_features
    start = ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]
    ids = torch.tensor([processor.tokenizer.convert_tokens_to_ids(start)])
    with torch.no_grad():
        cache = whisper(features, decoder_input_ids=ids[:, :-1], use_cache=True).past_key_values
    inputs = {"input_ids": ids[:, -1:].numpy()}
    for part, tensors in ("decoder.", cache.self_attention_cache), ("encoder.", cache.cross_attention_cache):
        names = cache_names("past_key_values", len(tensors.layers), [part])
        inputs |= {name: x.contiguous().numpy() for name, x in zip(names, flattened(tensors), strict=True)}
    return inputs


def whisper_decoder(exporter: str) -> Path:
    def make(path: Path) -> None:
        arrays, step = whisper_inputs(), WhisperStep()
        layers = step.whisper.config.decoder_layers
        names = cache_names("past_key_values", layers, ["decoder.", "encoder."])
        past = tuple(torch.from_numpy(arrays[name]).repeat(2, 1, 1, 1) for name in names)
        lengths = ["past_decoder_sequence_length" if "decoder" in name else "encoder_sequence_length" for name in names]
        axes = {"input_ids": {0: "batch_size", 1: "decoder_sequence_length"}}
        axes |= {name: {0: "batch_size", 2: length} for name, length in zip(names, lengths, strict=True)}
        outputs = ["logits", *cache_names("present", layers, ["decoder."])]
        export(step, (torch.ones(2, 5, dtype=torch.int64), past), path, exporter, axes, outputs)

    return made_once(f"whisper_decoder_{exporter}", make)


class CachedStep(torch.nn.Module):
    """From token ids, a mask over the past and those, and a cache, to logits and the longer cache."""

    def __init__(self, decoder: torch.nn.Module) -> None:
        super().__init__()
        self.decoder = decoder

    def forward(
        self, input_ids: torch.Tensor, mask: torch.Tensor, past: tuple[torch.Tensor, ...]
    ) -> list[torch.Tensor]:
        result = self.decoder(input_ids=input_ids, attention_mask=mask, past_key_values=cache_of(past))
        return [result.logits, *flattened(result.past_key_values)]


def decoder_with_past(name: str, load: Callable[[], Logits], exporter: str) -> Path:
    def make(path: Path) -> None:
        decoder, ones = load().decoder, torch.ones(2, 8, dtype=torch.int64)
        with torch.no_grad():
            past = tuple(flattened(decoder(ones[:, :5], use_cache=True).past_key_values))
        axes = {"input_ids": {0: "batch", 1: "length"}, "attention_mask": {0: "batch", 1: "total"}}
        axes |= {name: {0: "batch", 2: "past"} for name in cache_names("past_key_values", len(past) // 2, [""])}
        outputs = ["logits", *cache_names("present", len(past) // 2, [""])]
        export(CachedStep(decoder), (ones[:, :3].clone(), ones, past), path, exporter, axes, outputs)

    return made_once(f"{name}_with_past_{exporter}", make)
