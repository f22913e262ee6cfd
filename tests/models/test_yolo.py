"""YOLOv8n with its post-processing, against ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
import pytest
import yolo
from program import assert_near, compiled, explained, run, run_in_onnxruntime, without_loops
from runtime import run_in_runtime

SIZE = 160
FORMS = ["f32", "f16", "QDQ", "QOperator"]


def root_mean_square(x):
    return np.sqrt(np.mean(np.square(x)))


def share_found(wanted, got):
    """The part of the wanted detections that have one of their class, with nearly their box, among the others."""
    near = np.abs(wanted[0][:, None] - got[0]).max(-1) < 0.02
    return (near & (wanted[2][:, None] == got[2])).any(1).mean()


@pytest.mark.parametrize("form", FORMS)
def test_detections_under_the_runtime_library(form, tmp_path):
    """A rounding may tip a box over a threshold, so narrow forms are judged against their own error from f32."""
    model, image = yolo.deployed(form, SIZE), yolo.photograph("chelsea", SIZE)
    predictions, *detections = run_in_runtime(compiled(model, tmp_path, {}), image, 4)
    wanted, *wanted_detections = run_in_onnxruntime(model, image)
    exact, *exact_detections = run_in_onnxruntime(yolo.detector(SIZE), image)
    post = onnxruntime.InferenceSession(yolo.post_processing().SerializeToString())

    assert 10 < len(wanted_detections[0]) < np.sum(wanted[0, 4:] > 0.25), "some are kept, and some suppressed"
    for got, theirs in zip(detections, post.run(None, {"predictions": predictions}), strict=True):
        np.testing.assert_array_equal(got, theirs, strict=True)
    if form == "f32":
        for got, theirs in zip([predictions, *detections], [wanted, *wanted_detections], strict=True):
            assert_near(got, theirs)
    else:
        assert root_mean_square(predictions - wanted) < 1.5 * root_mean_square(wanted - exact)
        assert share_found(wanted_detections, detections) > share_found(wanted_detections, exact_detections) - 0.1


def test_no_detections(tmp_path):
    onnx.save(yolo.post_processing(), tmp_path / "post.onnx")
    boxes, scores, classes = run(tmp_path / "post.onnx", {"predictions": np.full((1, 84, 500), 0.25, np.float32)})
    assert (boxes.shape, scores.shape, classes.shape) == ((0, 4), (0,), (0,))


@pytest.mark.parametrize("form", FORMS)
def test_every_step_has_rvv_kernels(form, tmp_path):
    archive = compiled(yolo.deployed(form, SIZE), tmp_path, {}, target="rv64gcv_zvfh_zvl256b")
    steps = without_loops([step for part in explained(archive)["partitions"] for step in part["steps"]])
    assert {step["kernel"] for step in steps} == {"rvv", "none"}
