"""Resize, Pad, the gathers and the samplers over grids of attributes, against ONNX Runtime."""

import itertools

import numpy as np
import onnx
import pytest
from program import compiled, output_names, run, run_in_onnxruntime
from test_operators import Model, f16, f32, grid, s8, s32, s64, u8

COORDINATES = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]


@pytest.fixture
def m(tmp_path):
    return Model(tmp_path / "model.onnx")


def images(m, shape, dtype=f32):
    """An input in each layout, as [N, C, spatial...]."""
    values = m.integers(dtype, *shape) if np.dtype(dtype).kind in "iu" else m.floats(*shape).astype(dtype)
    rank = len(shape)
    last = m.add("Transpose", m.input(np.moveaxis(values, 1, -1).copy()), perm=[0, rank - 1, *range(1, rank - 1)])
    m.graph.output.pop()
    return m.input(values), last


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_resize_in_both_layouts(m, mode):
    for shape in (2, 3, 37, 70), (1, 20, 19, 11):
        for x, size in itertools.product(images(m, shape), [(11, 150), (80, 9), (37, 33), (1, 1)]):
            m.add("Resize", x, None, None, s64([*shape[:2], *size]), mode=mode)
    m.check()


def test_antialiasing(m):
    x = m.input(m.floats(1, 3, 41, 67))
    for attributes in grid(
        mode=["linear", "cubic"], exclude_outside=[0, 1], coordinate_transformation_mode=COORDINATES
    ):
        m.add("Resize", x, None, None, s64([1, 3, 7, 90]), antialias=1, **attributes)
        m.add("Resize", x, None, f32([1, 1, 0.6, 0.05]), antialias=1, **attributes)
    m.check()


def test_cropping(m):
    x = m.input(m.floats(1, 2, 9, 14))
    for mode, (top, left, bottom, right), size in itertools.product(
        ["nearest", "linear", "cubic"],
        [(0.1, 0.2, 0.8, 0.7), (-0.3, 0.4, 1.2, 1.7), (1, 0.9, 0, 0.1)],
        [(5, 20), (1, 3)],
    ):
        roi, attributes = f32([0, 0, top, left, 1, 1, bottom, right]), {"mode": mode, "extrapolation_value": 7.0}
        m.add(
            "Resize",
            x,
            roi,
            None,
            s64([1, 2, *size]),
            coordinate_transformation_mode="tf_crop_and_resize",
            **attributes,
        )
    m.check()


@pytest.mark.parametrize("dtype", [u8, s8, s32])
def test_resizing_integers(m, dtype):
    x = m.input(m.integers(s8 if dtype == s32 else dtype, 1, 3, 12, 40).astype(dtype))
    for scales in [2, 2], [0.5, 4], [0.25, 0.5]:
        m.add("Resize", x, None, f32([1, 1, *scales]), mode="linear")
    m.check()


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_a_frame_is_scaled_where_it_is_sampled(m, mode):
    x = m.add("Cast", m.input(m.integers(u8, 90, 120, 3)), to=1, shown=False)
    x = m.add("Div", x, f32(255), shown=False)
    x = m.add("Unsqueeze", m.add("Transpose", x, perm=[2, 0, 1], shown=False), s64([0]), shown=False)
    x = m.add("Mul", m.floats(3, 1, 1), m.add("Sub", x, m.floats(1, 3, 1, 1), shown=False), shown=False)
    m.add("Resize", x, None, None, s64([1, 3, 33, 50]), mode=mode)
    m.check()
    assert set(m.moving_steps()) == {"gather"}


def test_ops_that_do_not_commute_stay_before_a_resize(m):
    for operator, operands in [("Mul", [m.floats(30, 1)]), ("Add", [m.floats(3, 1, 40)]), ("Relu", [])]:
        x = m.add(operator, m.input(m.floats(1, 3, 30, 40)), *operands, shown=False)
        m.add("Resize", x, None, None, s64([1, 3, 11, 13]), mode="linear")
    x = m.add("Div", f32(1), m.input(m.floats(1, 3, 30, 40) + 2), shown=False)
    m.add("Resize", x, None, None, s64([1, 3, 11, 13]), mode="linear")
    m.check()


@pytest.mark.parametrize("dtype", [f32, f16, u8, s64])
def test_pads_in_both_layouts(m, dtype):
    for shape in (2, 3, 9, 70), (1, 20, 6, 5):
        for x, mode in itertools.product(images(m, shape, dtype), ["constant", "edge", "reflect", "wrap"]):
            m.add("Pad", x, s64([0, 0, 1, 3, 0, 0, 2, 1]), mode=mode)
            m.add("Pad", x, s64([0, 1, 0, -1, 0, 0, 2, 2]), mode=mode)
    m.check()


@pytest.mark.parametrize("dtype", [f32, f16, u8, s64])
def test_gathers(m, dtype):
    for shape in (70, 3, 5), (2, 9, 300):
        x = m.input(m.random.uniform(0, 200, shape).astype(dtype))
        for axis, count in itertools.product(range(3), [(), (2,), (5000,), (7, 19)]):
            m.add("Gather", x, m.input(m.random.integers(-shape[axis], shape[axis], count)), axis=axis)
        for axis in range(3):
            m.add("GatherElements", x, m.input(m.random.integers(0, shape[axis], shape, s32)), axis=axis)
        for depth in 1, 2, 3:
            m.add("GatherND", x, m.input(m.random.integers(0, shape[:depth], (4, 21, depth))))
    m.check()


@pytest.mark.parametrize("shape", [(2, 3, 9, 12), (1, 20, 1, 5), (2, 2, 4, 5, 3)])
def test_grid_sample(m, shape):
    rank = len(shape) - 2
    points = m.input(m.floats(shape[0], *(3, 5, 19)[-rank:], rank) * 2.5)
    modes = ["nearest", "linear", "cubic"][: 5 - rank]
    for x in images(m, shape):
        for attributes in grid(mode=modes, padding_mode=["zeros", "border", "reflection"], align_corners=[0, 1]):
            m.add("GridSample", x, points, **attributes)
    m.check(opset=20)


def test_samples_outside_hide_infinities(m):
    m.add("GridSample", m.input(np.full((1, 2, 3, 3), np.inf, f32)), m.input(m.floats(1, 4, 4, 2) + 4))
    m.check(opset=20)


def test_affine_grid_and_center_crop_pad(m):
    for aligns in 0, 1:
        m.add("AffineGrid", m.input(m.floats(2, 2, 3)), s64([2, 3, 5, 40]), align_corners=aligns)
        m.add("AffineGrid", m.input(m.floats(2, 3, 4)), s64([2, 3, 4, 2, 6]), align_corners=aligns)
    m.add("CenterCropPad", m.input(m.floats(9, 4, 6)), s64([4, 9, 6]))
    m.check(opset=20)


def boxes(m, count):
    corners = m.random.uniform(-10, 50, (count, 2))
    return f32(np.hstack([corners, corners + m.random.uniform(0, 45, (count, 2))]))


def test_roi_align(m):
    regions = boxes(m, 12)
    regions[:2] = [[-300, -500, 900, 400], [8, 8, 8, 8]]
    operands = m.input(regions), m.input(m.random.integers(0, 2, 12))
    modes = ["half_pixel", "output_half_pixel"]
    for x in images(m, (2, 37, 21, 30)):
        for attributes in grid(mode=["avg", "max"], sampling_ratio=[0, 1, 5], coordinate_transformation_mode=modes):
            m.add("RoiAlign", x, *operands, output_height=2, output_width=3, spatial_scale=0.5, **attributes)
    m.check(opset=16)


def check_open(path, text, bounds, feeds):
    onnx.save(onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 20]> graph {text}'), path)
    file = compiled(path, path.parent, bounds)
    for inputs in feeds:
        for x, y in zip(run(file, inputs, names=output_names(path)), run_in_onnxruntime(path, inputs), strict=True):
            np.testing.assert_allclose(x, y, 2e-5, 2e-5, strict=True)


@pytest.mark.parametrize("coordinates", ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"])
@pytest.mark.parametrize("mode", ['"nearest"', '"nearest", nearest_mode = "floor"', '"linear"', '"cubic"'])
def test_resizing_open_axes(m, mode, coordinates):
    resize = f'Resize <mode = {mode}, coordinate_transformation_mode = "{coordinates}">'
    text = f"""(float[n, 3, h, w] x)
        => (float[?, ?, ?, ?] a, float[?, ?, ?, ?] b, float[?, ?, ?, ?] c, float[?, ?, ?, ?] d)
        <float[4] twice = {{1, 1, 2, 3}}, float[4] odd = {{1, 1, 1.5, 0.33333334}}, int64[2] fixed = {{7, 5}}> {{
        a = {resize}(x, "", twice) b = {resize}(x, "", odd)
        outer = Shape <end = 2> (x) sizes = Concat <axis = 0> (outer, fixed) c = {resize}(x, "", "", sizes)
        shape = Shape(x) d = {resize}(c, "", "", shape) }}"""
    shapes = [(1, 3, 3, 4), (2, 3, 9, 40), (2, 3, 6, 17)]
    check_open(m.path, text, {"n": "1..2", "h": "2..9", "w": "3..40"}, [{"x": m.floats(*shape)} for shape in shapes])


def test_a_long_time_axis_shrinks_and_grows_back(m):
    text = """(float[1, 2, t] x) => (float[1, 2, ?] y)
        <float[3] up = {1, 1, 300}, float[3] down = {1, 1, 0.0033333334}> {
        long = Resize <coordinate_transformation_mode = "asymmetric", nearest_mode = "floor"> (x, "", up)
        short = Resize <mode = "linear"> (long, "", down) sum = Add(short, x)
        y = Resize <mode = "linear"> (sum, "", up) }"""
    check_open(m.path, text, {"t": "1..4096"}, [{"x": m.floats(1, 2, t)} for t in (1, 37, 600)])


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "wrap"])
def test_open_pads(m, mode):
    text = f"""(float[2, t] x, float[n] z) => (float[2, ?] y, float[2, ?] w)
        <int64[4] sides = {{0, 1, 0, 1}}, int64[1] two = {{2}}, int64[4] fixed = {{0, 3, 0, 1}}> {{
        n = Shape(z) width = Sub(n, two) pads = Mul(width, sides) y = Pad <mode = "{mode}"> (x, pads)
        w = Pad <mode = "{mode}"> (x, fixed) }}"""
    feeds = [{"x": m.floats(2, t), "z": m.floats(n)} for t, n in [(6, 1), (6, 2), (9, 6), (30, 5)]]
    check_open(m.path, text, {"t": "6..30", "n": "1..6"}, feeds)


def test_sampling_open_images(m):
    text = """(float[n, 5, h, w] x, float[n, p, 3, 2] g, float[r, 4] b, int64[r] i)
        => (float[?, ?, ?, ?] y, float[?, ?, ?, ?] z) {
        y = GridSample(x, g) z = RoiAlign <output_height = 2, output_width = 2> (x, b, i) }"""
    feeds = [
        {"x": m.floats(n, 5, h, w), "g": m.floats(n, p, 3, 2) * 1.2, "b": boxes(m, r), "i": m.random.integers(0, n, r)}
        for n, h, w, p, r in [(1, 4, 7, 2, 0), (2, 30, 20, 9, 11), (2, 9, 33, 1, 3)]
    ]
    check_open(m.path, text, {"n": "1..2", "h": "1..30", "w": "1..40", "p": "1..9", "r": "0..20"}, feeds)
