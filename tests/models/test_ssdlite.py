"""torchvision's SSDLite with its post-processing: two NonZero and a TopK for each of 90 classes, and a suppression."""

import numpy as np
import pretrained
import pytest
import torch
import torchvision
from program import assert_near, compiled, explained, run, run_in_onnxruntime
from runtime import run_in_runtime

OUTPUTS = ["boxes", "scores", "labels"]


def picture(seed):
    return np.random.default_rng(seed).random((1, 3, 320, 320), np.float32)


def seeded_network():
    """Its batch norms are settled on noise. The background is likely enough that some classes have no box."""
    torch.manual_seed(0)
    network = torchvision.models.detection.ssdlite320_mobilenet_v3_large(weights=None, weights_backbone=None)
    parts = torch.nn.Sequential(network.backbone, Values(), network.head)
    torch.optim.swa_utils.update_bn([2 * torch.rand(4, 3, 320, 320) - 1], parts)
    for level in network.head.classification_head.module_list:
        level[1].bias.data.view(-1, 91)[:] = torch.cat([torch.tensor([9.0]), torch.linspace(2, -4, 90)])
        level[1].weight.data *= 2
    return network


class Values(torch.nn.Module):
    def forward(self, features):
        return list(features.values())


@pytest.fixture(scope="module")
def model():
    def export(path):
        pretrained.export(seeded_network(), (torch.tensor(picture(0)),), path, "torchscript", {"image": {}}, OUTPUTS)

    return pretrained.made_once("ssdlite", export)


def assert_same_detections(got, wanted):
    """Scores that differ only by rounding may come in either order."""
    assert len(wanted[1]) > 20 and len(set(wanted[2])) > 5
    assert_near(got[1], wanted[1], 1e-3)
    got, wanted = ([part[np.lexsort([*each[0].round().T, each[2]])] for part in each] for each in (got, wanted))
    np.testing.assert_array_equal(got[2], wanted[2], strict=True)
    assert_near(got[0], wanted[0], 1e-3)


def test_it_matches_onnx_runtime(model):
    inputs = {"image": picture(1)}
    assert_same_detections(run(model, inputs), run_in_onnxruntime(model, inputs))


def test_only_the_post_processing_has_computed_sizes(model):
    """One for each class, one for the suppression, and one for the If around that."""
    assert len(explained(model)["computed_dims"]) == 92


def test_it_runs_from_one_file_under_the_runtime(model, tmp_path):
    inputs = {"image": picture(2)}
    got = run_in_runtime(compiled(model, tmp_path, {}), inputs, len(OUTPUTS))
    assert_same_detections(got, run_in_onnxruntime(model, inputs))
