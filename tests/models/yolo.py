"""YOLOv8n with seeded weights, and its post-processing, in the forms in which it is deployed."""

from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import skimage.data
import torch
from onnxruntime import quantization
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel
from PIL import Image
from pretrained import PHOTOGRAPHS, made_once
from program import Arrays
from torch import nn

CLASSES, BINS, OPSET = 80, 16, 17
CANDIDATES = 300  # The scores of a photograph that pass the threshold, about.
POST_PROCESSING = f"""
<ir_version: 8, opset_import: ["": {OPSET}]>
post (float[1, 84, anchors] predictions) => (float[count, 4] boxes, float[count] scores, int64[count] classes)
<int64[2] parts = {{4, 80}}, int64[1] limit = {{300}}, float[1] overlap = {{0.45}}, float[1] least = {{0.25}},
 int64[2] image_and_box = {{0, 2}}, int64 one = {{1}}>
{{
    columns, all_scores = Split<axis = 1>(predictions, parts)
    all_boxes = Transpose<perm = [0, 2, 1]>(columns)
    kept = NonMaxSuppression<center_point_box = 1>(all_boxes, all_scores, limit, overlap, least)
    places = Gather<axis = 1>(kept, image_and_box)
    boxes = GatherND(all_boxes, places)
    scores = GatherND(all_scores, kept)
    classes = Gather<axis = 1>(kept, one)
}}
"""


def conv(inputs: int, outputs: int, size: int = 1, stride: int = 1) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), norm(outputs), nn.SiLU())


def norm(channels: int) -> nn.Module:
    """Its bias keeps most of SiLU's inputs positive. Else so deep a random network would magnify each rounding."""
    layer = nn.BatchNorm2d(channels)
    nn.init.uniform_(layer.bias, 1, 2)
    return layer


class CrossStage(nn.Module):
    """C2f: half of the channels pass through a row of bottlenecks, and all the results are mixed."""

    def __init__(self, inputs: int, outputs: int, depth: int, shortcut: bool) -> None:
        super().__init__()
        self.half, self.shortcut = outputs // 2, shortcut
        self.first, self.last = conv(inputs, outputs), conv((2 + depth) * self.half, outputs)
        self.row = nn.ModuleList(nn.Sequential(*(conv(self.half, self.half, 3) for _ in "ab")) for _ in range(depth))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        parts = list(self.first(x).split(self.half, 1))
        for bottleneck in self.row:
            parts.append(parts[-1] + bottleneck(parts[-1]) if self.shortcut else bottleneck(parts[-1]))
        return self.last(torch.cat(parts, 1))


class Pyramid(nn.Module):
    """SPPF: three poolings in a row."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first, self.last = conv(channels, channels // 2), conv(2 * channels, channels)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        parts = [self.first(x)]
        for _ in range(3):
            parts.append(nn.functional.max_pool2d(parts[-1], 5, 1, 2))
        return self.last(torch.cat(parts, 1))


def stage(inputs: int, depth: int) -> nn.Sequential:
    return nn.Sequential(conv(inputs, 2 * inputs, 3, 2), CrossStage(2 * inputs, 2 * inputs, depth, shortcut=True))


def branch(inputs: int, width: int) -> nn.Sequential:
    return nn.Sequential(conv(inputs, width, 3), conv(width, width, 3), nn.Conv2d(width, width, 1))


class Yolo(nn.Module):
    """Gives [images, 4 + classes, anchors]: each box's centre and size as parts of the image, and its scores."""

    def __init__(self, size: int) -> None:
        super().__init__()
        fine = nn.Sequential(conv(3, 16, 3, 2), stage(16, 1), stage(32, 2))
        self.backbone = nn.ModuleList([fine, stage(64, 2), stage(128, 1).append(Pyramid(256))])
        self.up = nn.ModuleList(CrossStage(3 * width, width, 1, shortcut=False) for width in (64, 128))
        self.halve = nn.ModuleList(conv(width, width, 3, 2) for width in (64, 128))
        self.down = nn.ModuleList(CrossStage(3 * width, 2 * width, 1, shortcut=False) for width in (64, 128))
        self.sides = nn.ModuleList(branch(width, 4 * BINS) for width in (64, 128, 256))
        self.classes = nn.ModuleList(branch(width, CLASSES) for width in (64, 128, 256))
        self.expectation = nn.Conv2d(BINS, 1, 1, bias=False)
        self.expectation.weight.data = torch.arange(float(BINS)).view(1, BINS, 1, 1)
        grids = [size // stride for stride in (8, 16, 32)]
        cells = torch.tensor([(x + 0.5, y + 0.5, 1 / n) for n in grids for y in range(n) for x in range(n)])
        self.anchors, self.scales = cells.T[None, :2], cells.T[2:]

    def logits(self, x: torch.Tensor) -> list[torch.Tensor]:
        maps = [x := part(x) for part in self.backbone]
        for i in 1, 0:
            maps[i] = self.up[i](torch.cat([nn.functional.interpolate(maps[i + 1], scale_factor=2), maps[i]], 1))
        for i in 0, 1:
            maps[i + 1] = self.down[i](torch.cat([self.halve[i](maps[i]), maps[i + 1]], 1))
        heads = [torch.cat([self.sides[i](y), self.classes[i](y)], 1).flatten(2) for i, y in enumerate(maps)]
        return list(torch.cat(heads, 2).split([4 * BINS, CLASSES], 1))

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        sides, classes = self.logits(image)
        bins = sides.view(len(image), 4, BINS, -1).transpose(1, 2).softmax(1)
        before, after = self.expectation(bins).view(len(image), 4, -1).split(2, 1)
        low, high = self.anchors - before, self.anchors + after
        return torch.cat([torch.cat([(low + high) / 2, high - low], 1) * self.scales, classes.sigmoid()], 1)


def photograph(name: str, size: int) -> Arrays:
    pixels = np.asarray(Image.fromarray(getattr(skimage.data, name)()).resize((size, size)), np.float32)
    return {"image": pixels.transpose(2, 0, 1)[None].copy() / 255}


@torch.no_grad()
def seeded(size: int) -> Yolo:
    """The norms are settled on photographs. As after training, boxes are small and few scores are high."""
    torch.manual_seed(0)
    network = Yolo(size)
    images = torch.cat([torch.from_numpy(photograph(name, size)["image"]) for name in PHOTOGRAPHS])
    torch.optim.swa_utils.update_bn([images], network)
    for sides, classes in zip(network.sides, network.classes, strict=True):
        sides[-1].bias -= torch.arange(BINS).repeat(4) / 3
        classes[-1].weight -= classes[-1].weight.mean(1, keepdim=True)
        classes[-1].weight *= 3
    passing = network.eval().logits(images)[1].flatten().topk(CANDIDATES * len(images)).values[-1]
    for classes in network.classes:
        classes[-1].bias += torch.tensor(0.25).logit() - passing
    return network


def post_processing() -> onnx.ModelProto:
    return onnx.parser.parse_model(POST_PROCESSING)


def detector(size: int) -> Path:
    """Its outputs are the predictions, and then the boxes, scores and classes of the detections."""

    def make(path: Path) -> None:
        names = {"input_names": ["image"], "output_names": ["predictions"]}
        torch.onnx.export(
            seeded(size), (torch.zeros(1, 3, size, size),), path, opset_version=OPSET, dynamo=False, **names
        )
        model, post = onnx.load(path), post_processing().graph
        model.graph.node.extend(post.node)
        model.graph.initializer.extend(post.initializer)
        model.graph.output.extend(post.output)
        onnx.save(model, path)

    return made_once(f"yolo_{size}", make)


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, size: int) -> None:
        self.images = (photograph(name, size) for name in PHOTOGRAPHS)

    def get_next(self) -> Arrays | None:
        return next(self.images, None)


def deployed(form: str, size: int) -> Path:
    """`form` is f32, f16, QDQ or QOperator."""

    def make(path: Path) -> None:
        if form == "f16":
            converted = convert_float_to_float16(onnx.load(detector(size)), keep_io_types=True)
            OnnxModel(converted).save_model_to_file(str(path))
        else:
            # With all 8 bits in the weights, ONNX Runtime's products saturate on some x86 processors.
            unsigned = {"activation_type": quantization.QuantType.QUInt8, "reduce_range": True}
            options = unsigned if form == "QOperator" else {}
            quantization.quantize_static(
                detector(size), path, Calibration(size), quantization.QuantFormat[form], per_channel=True, **options
            )

    return detector(size) if form == "f32" else made_once(f"yolo_{size}_{form}", make)
