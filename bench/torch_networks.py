"""Times networks in eager mode and under torch.compile, in the PyTorch that runs this file.

usage: torch_networks.py WARMUP RUNS NETWORK...
"""

import json
import os
import statistics
import sys
import timeit
from collections.abc import Callable
from functools import partial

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


NETWORKS: dict[str, Callable[[], tuple[nn.Module, torch.Tensor]]] = {"resnet10": resnet10, "minilm_layer": minilm_layer}


def calls(name: str) -> list[Callable[[], torch.Tensor]]:
    """The network in eager mode, compiled, and frozen, once their results have been found equal."""
    model, x = NETWORKS[name]()
    compiled = [torch.compile(model, backend="rvgraph", options={"freeze": freeze}) for freeze in (False, True)]
    expected = model(x)
    for each in compiled:
        torch.testing.assert_close(each(x), expected, rtol=0, atol=5e-5 * float(expected.abs().max()))
    return [partial(each, x) for each in (model, *compiled)]


def median_us(call: Callable[[], object], warmup: int, runs: int) -> float:
    return 1e6 * statistics.median(timeit.repeat(call, number=1, repeat=warmup + runs)[warmup:])


def main(warmup: int, runs: int, names: list[str]) -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    networks = [calls(name) for name in names]
    os.times()  # starts the cycle model, which would take many minutes over the compiling
    for network in networks:
        print(json.dumps([median_us(call, warmup, runs) for call in network]), flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3:])
