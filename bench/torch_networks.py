"""Networks in plain PyTorch, each with an input."""

import torch
from torch import nn


def normalized_convolution(inputs: int, outputs: int, size: int, stride: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs))


class Residual(nn.Module):  # type: ignore[misc, unused-ignore]
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.first = normalized_convolution(inputs, outputs, 3, stride)
        self.second = normalized_convolution(outputs, outputs, 3, 1)
        self.skip = nn.Identity() if stride == 1 else normalized_convolution(inputs, outputs, 1, stride)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return (self.second(self.first(x).relu_()) + self.skip(x)).relu_()


def resnet10(width: int = 64, size: int = 224) -> tuple[nn.Module, torch.Tensor]:
    """ResNet-18 with one block in each stage."""
    widths = [width * factor for factor in (1, 1, 2, 4, 8)]
    stem = normalized_convolution(3, width, 7, 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(widths[-1], 1000)
    return nn.Sequential(*stem, *map(Residual, widths, widths[1:]), *head).eval(), torch.randn(1, 3, size, size)


def minilm_layer(width: int = 384, tokens: int = 128) -> tuple[nn.Module, torch.Tensor]:
    layer = nn.TransformerEncoderLayer(width, width // 32, 4 * width, activation="gelu", batch_first=True)
    return layer.eval(), torch.randn(1, tokens, width)
