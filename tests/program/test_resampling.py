"""Each form of the gather's kernel, RoiAlign and the copy's loops, against ONNX Runtime.

tests/models/test_resampling.py has the grids of attributes.
"""

import numpy as np
import onnxruntime
import pytest

RANDOM = np.random.default_rng(0)
LAST, FIRST = "Transpose <perm = [0, 2, 3, 1]>", "Transpose <perm = [0, 3, 1, 2]>"


def floats(*shape, dtype=np.float32):
    return RANDOM.uniform(-1, 1, shape).astype(dtype)


def check(rvgraph, path, inputs):
    session = onnxruntime.InferenceSession(path)
    names = [port.name for port in session.get_outputs()]
    words = [word for name in names[1:] for word in ("--output", f"{name}={name}.npy")]
    got = [rvgraph.run(path, inputs, *words, output=names[0]), *(np.load(path.parent / f"{n}.npy") for n in names[1:])]
    for name, x, y in zip(names, got, session.run(None, inputs), strict=True):
        np.testing.assert_allclose(x, y, 2e-5, 2e-5, err_msg=name, strict=True)


def test_filters_in_both_layouts(rvgraph, model):
    path = model(f"""(float[1, 3, 9, 70] x, float[1, 7, 6, 19] p, uint8[1, 40, 90, 3] frame)
        => (float[?, ?, ?, ?] a, float[?, ?, ?, ?] b, float[?, ?, ?, ?] c, float[?, ?, ?, ?] d)
        <float[4] up = {{1, 1, 1.5, 2.1}}, float[4] down = {{1, 1, 0.3, 0.4}}, float full = {{255}}> {{
        a = Resize <mode = "cubic"> (x, "", up) b = Resize <mode = "linear", antialias = 1> (x, "", down)
        q = {FIRST}(p) r = Resize <mode = "linear"> (q, "", up) c = {LAST}(r)
        f = Cast <to = 1> (frame) g = Div(f, full) h = {FIRST}(g) d = Resize <mode = "linear"> (h, "", down) }}""")
    frame = RANDOM.integers(0, 256, (1, 40, 90, 3), np.uint8)
    check(rvgraph, path, {"x": floats(1, 3, 9, 70), "p": floats(1, 7, 6, 19), "frame": frame})


def test_samplers(rvgraph, model):
    path = model("""(float[2, 19, 11, 13] x, float[2, 5, 9, 2] g, float[3, 4] boxes, int64[3] i)
        => (float[?, ?, ?, ?] a, float[?, ?, ?, ?] b, float[?, ?, ?, ?] c) {
        a = GridSample(x, g) b = RoiAlign <output_width = 2> (x, boxes, i)
        c = RoiAlign <mode = "max", sampling_ratio = 5> (x, boxes, i) }""")
    boxes = np.float32([[1, 2, 11, 9], [-40, -7, 60, 8], [3, 3, 3.5, 4]])
    inputs = {"x": floats(2, 19, 11, 13), "g": 1.3 * floats(2, 5, 9, 2), "boxes": boxes, "i": np.int64([1, 0, 1])}
    check(rvgraph, path, inputs)


@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_a_far_sample_is_the_border(rvgraph, model, mode):
    path = model(f"""(float[1, 1, 1, 4] x, float[1, 1, 8, 2] g) => (float[?, ?, ?, ?] y) {{
        y = GridSample <mode = "{mode}", padding_mode = "border"> (x, g) }}""")
    far = np.float32([1e7, 1e8, 1e20, np.inf])
    grid = np.stack([np.concatenate([-far, far]), np.zeros(8, np.float32)], -1)
    y = rvgraph.run(path, {"x": np.float32([[[[1, 2, 3, 4]]]]), "g": grid[None, None]})
    np.testing.assert_allclose(y.ravel(), [1] * 4 + [4] * 4, 1e-6)


def test_boxes_may_be_f16(rvgraph, model):
    path = model("""(float[1, 5, 9, 8] x, float16[2, 4] boxes) => (float[?, ?, ?, ?] y) <int64[2] i = {0, 0}> {
        wide = Cast <to = 1> (boxes) y = RoiAlign <output_width = 3> (x, wide, i) }""")
    check(rvgraph, path, {"x": floats(1, 5, 9, 8), "boxes": np.float16([[1, 2, 7, 6.5], [0.25, 3, 4, 8]])})


def test_a_box_in_no_image_is_an_error(rvgraph, model, tmp_path):
    path = model("""(float[1, 2, 3, 3] x, float[1, 4] boxes, int64[1] i) => (float[?, ?, ?, ?] y) {
        y = RoiAlign(x, boxes, i) }""")
    for name, values in {"x": floats(1, 2, 3, 3), "boxes": floats(1, 4), "i": np.int64([1])}.items():
        np.save(tmp_path / f"{name}.npy", values)
    words = [word for name in ("x", "boxes", "i") for word in ("--input", f"{name}={name}.npy")]
    assert "the image of a box is out of range" in rvgraph("run", path, *words, status=1)


@pytest.mark.parametrize(("name", "dtype"), [("float", np.float32), ("float16", np.float16)])
def test_moving_elements(rvgraph, model, name, dtype):
    path = model(f"""({name}[512, 512] x, int64[4500] i, {name}[2, 3, 70, 5, 3] t)
        => ({name}[?, ?] a, {name}[?, ?] b, {name}[?, ?] c, {name}[?, ?, ?, ?, ?] d)
        <int64[2] narrow = {{-1, 16}}, int64[2] wide = {{4, -1}}> {{
        a = Transpose(x) rows = Reshape(x, narrow) b = Gather(rows, i) columns = Reshape(x, wide)
        c = Gather <axis = 1> (columns, i) d = Transpose <perm = [1, 0, 2, 4, 3]> (t) }}""")
    indices = RANDOM.integers(-16384, 16384, 4500)
    check(rvgraph, path, {"x": floats(512, 512, dtype=dtype), "i": indices, "t": floats(2, 3, 70, 5, 3, dtype=dtype)})
