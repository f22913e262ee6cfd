"""Pretrained models from Hugging Face as ONNX files, each made once under build/models."""

import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import skimage.data
import timm
import torch
import torchvision
import transformers
from huggingface_hub import hf_hub_download
from onnxruntime import quantization
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel
from PIL import Image
from program import ROOT, Arrays
from torch.utils._pytree import tree_structure, tree_unflatten

FOLDER = ROOT / "build/models"
RESNET, MINILM, GPT2 = "timm/resnet18.a1_in1k", "Xenova/all-MiniLM-L6-v2", "distilbert/distilgpt2"
WHISPER = "openai/whisper-tiny"
BERT_INPUTS = ["input_ids", "attention_mask", "token_type_ids"]
EXPORTERS = ["dynamo", "torchscript"]
PHOTOGRAPHS = ["chelsea", "coffee", "rocket"]


class Logits(torch.nn.Module):
    """A decoder as a function from token ids and their mask to logits."""

    def __init__(self, decoder: torch.nn.Module) -> None:
        super().__init__()
        self.decoder = decoder

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        return self.decoder(input_ids=input_ids, attention_mask=attention_mask, use_cache=False).logits


class Calibration(quantization.CalibrationDataReader):
    def __init__(self) -> None:
        self.images = map(photograph, [*PHOTOGRAPHS, "astronaut"])

    def get_next(self) -> Arrays | None:
        return next(self.images, None)


def photograph(name: str) -> Arrays:
    """One of scikit-image's, prepared as ResNet was trained."""
    transform = timm.data.create_transform(224, crop_pct=0.95, interpolation="bicubic")
    return {"image": transform(Image.fromarray(getattr(skimage.data, name)())).unsqueeze(0).numpy()}


def tokens(model: str, text: str, names: list[str]) -> Arrays:
    encoded = transformers.AutoTokenizer.from_pretrained(model)(text, return_token_type_ids=True)
    return {name: np.array([encoded[name]], np.int64) for name in names}


def made_once(name: str, make: Callable[[Path], object]) -> Path:
    """Each model has its own folder, which appears only when the model and its weights are whole."""
    folder, partial = FOLDER / name, FOLDER / f"{name}.partial"
    if not folder.exists():
        partial.mkdir(parents=True, exist_ok=True)
        make(partial / "model.onnx")
        partial.rename(folder)
    return folder / "model.onnx"


def export(
    network: torch.nn.Module,
    example: tuple[object, ...],
    path: Path,
    exporter: str,
    axes: dict[str, dict[int, str]],
    outputs: list[str] | None = None,
) -> None:
    """`exporter` is one of PyTorch's two: "dynamo" or "torchscript". `axes` names the open axes of each input."""
    shapes = tree_unflatten(axes.values(), tree_structure(example))
    options = {"dynamic_shapes": shapes} if exporter == "dynamo" else {"dynamic_axes": axes, "dynamo": False}
    torch.onnx.export(network.eval(), example, path, input_names=list(axes), output_names=outputs, **options)


def resnet18() -> Path:
    def make(path: Path) -> None:
        network = timm.create_model(f"hf-hub:{RESNET}", pretrained=True).eval()
        torch.onnx.export(network, (torch.zeros(1, 3, 224, 224),), path, input_names=["image"], output_names=["logits"])

    return made_once("resnet18", make)


def resnet18_int8() -> Path:
    def quantise(path: Path) -> None:
        form = quantization.QuantFormat.QDQ
        quantization.quantize_static(resnet18(), path, Calibration(), quant_format=form, per_channel=True)

    return made_once("resnet18_int8", quantise)


def settled(name: str, size: int) -> torch.nn.Module:
    """One of torchvision's architectures. Its batch norms are settled on noise, so that the signal survives."""
    torch.manual_seed(0)
    network = torchvision.models.get_model(name, num_classes=50)
    torch.optim.swa_utils.update_bn([torch.randn(4, 3, size, size)], network)
    return network


def seeded_classifier(name: str, size: int) -> Path:
    example = (torch.zeros(1, 3, size, size),)
    return made_once(name, lambda path: export(settled(name, size), example, path, "torchscript", {"image": {}}))


def minilm() -> Path:
    return made_once("minilm", lambda path: shutil.copy(hf_hub_download(MINILM, "onnx/model.onnx"), path))


def minilm_int8() -> Path:
    return made_once("minilm_int8", lambda path: quantization.quantize_dynamic(minilm(), path))


def minilm_int4() -> Path:
    def quantise(path: Path) -> None:
        quantizer = MatMulNBitsQuantizer(onnx.load(minilm()), block_size=32, is_symmetric=True)
        quantizer.process()
        quantizer.model.save_model_to_file(str(path))

    return made_once("minilm_int4", quantise)


def minilm_f16() -> Path:
    def convert(path: Path) -> None:
        model = OnnxModel(convert_float_to_float16(onnx.load(minilm()), keep_io_types=True))
        model.save_model_to_file(str(path))

    return made_once("minilm_f16", convert)


def gpt2_in_torch() -> Logits:
    return Logits(transformers.AutoModelForCausalLM.from_pretrained(GPT2)).eval()


def tiny_llama_in_torch() -> Logits:
    """Seeded weights, with rotary embeddings, RMS norms, gated MLPs and grouped-query heads."""
    torch.manual_seed(0)
    sizes = {"vocab_size": 101, "hidden_size": 64, "intermediate_size": 176, "initializer_range": 0.2}
    config = transformers.LlamaConfig(num_hidden_layers=2, num_attention_heads=4, num_key_value_heads=2, **sizes)
    return Logits(transformers.LlamaForCausalLM(config)).eval()


def decoder(name: str, load: Callable[[], Logits], exporter: str) -> Path:
    def make(path: Path) -> None:
        example = (torch.arange(16).reshape(2, 8), torch.ones(2, 8, dtype=torch.int64))
        axes = {name: {0: "batch", 1: "length"} for name in ["input_ids", "attention_mask"]}
        export(load(), example, path, exporter, axes, ["logits"])

    return made_once(f"{name}_without_past_{exporter}", make)


class WhisperStem(torch.nn.Module):
    """The convolutions with which Whisper's encoder begins."""

    def __init__(self) -> None:
        super().__init__()
        encoder = transformers.WhisperModel.from_pretrained(WHISPER).encoder
        self.layers = torch.nn.Sequential(encoder.conv1, torch.nn.GELU(), encoder.conv2, torch.nn.GELU())

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return self.layers(features).permute(0, 2, 1)


def whisper_stem(exporter: str) -> Path:
    def make(path: Path) -> None:
        axes = {"features": {0: "batch", 2: "frames"}}
        export(WhisperStem(), (torch.zeros(2, 80, 100),), path, exporter, axes, ["hidden"])

    return made_once(f"whisper_stem_{exporter}", make)


def tiny_wav2vec2(exporter: str) -> Path:
    """Seeded weights, with all seven strided convolutions, the grouped one of positions, and one layer."""

    def make(path: Path) -> None:
        torch.manual_seed(0)
        sizes = {"hidden_size": 64, "intermediate_size": 96, "conv_dim": [32] * 7}
        config = transformers.Wav2Vec2Config(num_hidden_layers=1, num_attention_heads=4, **sizes)
        network, axes = transformers.Wav2Vec2ForCTC(config), {"audio": {0: "batch", 1: "samples"}}
        export(network, (torch.zeros(2, 4000),), path, exporter, axes, ["logits"])

    return made_once(f"wav2vec2_{exporter}", make)


def open_classifier(name: str, exporter: str) -> Path:
    """As seeded_classifier, for any batch and size of image."""

    def make(path: Path) -> None:
        axes = {"image": {0: "batch", 2: "height", 3: "width"}}
        export(settled(name, 64), (torch.zeros(2, 3, 64, 96),), path, exporter, axes, ["logits"])

    return made_once(f"{name}_{exporter}", make)
