"""Col2Im over grids of attributes, against ONNX Runtime."""

import numpy as np
import onnx
import onnx.parser
import pytest
from program import assert_near, run, run_in_onnxruntime

RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def save(folder, text):
    path = folder / "model.onnx"
    onnx.save(onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 22]> g {text}'), path)
    return path


def check(path, inputs):
    assert_near(run(path, inputs)[0], run_in_onnxruntime(path, inputs)[0])


@pytest.mark.parametrize(
    ("attributes", "windows"),
    [("strides = [1, 1]", 30), ("strides = [2, 3], pads = [1, 0, 0, 1]", 8), ("dilations = [2, 1]", 25)],
)
def test_col2im(tmp_path, attributes, windows):
    path = save(
        tmp_path,
        f"""(float[2, 18, {windows}] x) => (float[2, 3, 7, 7] y) <int64[2] image = {{7, 7}}, int64[2] block = {{2, 3}}>
        {{ y = Col2Im <{attributes}> (x, image, block) }}""",
    )
    check(path, {"x": floats(2, 18, windows)})
