"""Shapes that follow from data: NonZero, Compress, and computed integers that decide shapes."""

import numpy as np
import onnx
import onnx.reference
import pytest

NUMBERS = """<int64 zero = {0}, int64 one = {1}, int64 two = {2}, int64[1] first = {0}, int64[1] second = {1},
    int64[1] three = {3}, int64[1] back = {-1}, int64[1] far = {9223372036854775807}, float half = {0.5}>"""
COUNT = "s = ReduceSum<keepdims = 0>(x) n = Cast<to = 7>(s) u = Unsqueeze(n, first)"


def graph(body, shape="4, 6"):
    return f"(float[{shape}] x) => (float[] y) {NUMBERS} {{ {body} }}"


def summing_to(total, shape=(4, 6)):
    x = np.random.default_rng(0).integers(-3, 4, shape).astype(np.float32)
    x.flat[0] += total - x.sum()
    return x


def check(rvgraph, path, x, *words, compiled=None):
    [wanted] = onnx.reference.ReferenceEvaluator(onnx.load(path)).run(None, {"x": x})
    np.testing.assert_array_equal(rvgraph.run(compiled or path, {"x": x}, *words), wanted, strict=True)


PICKS = {
    "coordinates": "m = Greater(x, half) i = NonZero(m) y = Cast<to = 1>(i)",
    "floats": "r = Relu(x) i = NonZero(r) y = Cast<to = 1>(i)",
    "asked_twice": """m = Greater(x, half) i = NonZero(m) j = NonZero(m) s = Transpose(i) t = Transpose(j)
        a = GatherND(x, s) n = Neg(x) b = GatherND(n, t) y = Mul(a, b)""",
}


@pytest.mark.parametrize("name", PICKS)
def test_one_program_picks_by_any_mask(rvgraph, model, name):
    """From no element to all, over strips that are empty, sparse and full."""
    path = model(graph(PICKS[name], "2, 1, length"))
    rvgraph("compile", path, "--dim", "length=1..700", "-o", "model.rvg")
    for length, share in (700, 0.05), (9, 0), (333, 0.9):
        x = (np.random.default_rng(length).random((2, 1, length)) < share) * np.arange(1, length + 1, dtype=np.float32)
        check(rvgraph, path, x, compiled="model.rvg")


@pytest.mark.parametrize("axis", ["", "<axis = 1>"])
def test_compress(rvgraph, model, axis):
    body = f"r = Gather(x, one) m = Greater(r, half) y = Compress{axis}(x, m)"
    check(rvgraph, model(graph(body)), summing_to(5))


@pytest.mark.parametrize("is_sorted", [0, 1])
def test_unique(rvgraph, model, is_sorted):
    body = f"""v, i, j, c = Unique<sorted = {is_sorted}>(x) k = Concat<axis = 0>(i, j, c) f = Cast<to = 1>(k)
        y = Concat<axis = 0>(v, f)"""
    x = summing_to(5, [40])
    values, first, inverse, counts = np.unique(x, return_index=True, return_inverse=True, return_counts=True)
    order = np.arange(len(values)) if is_sorted else np.argsort(first)
    wanted = np.concatenate([values[order], first[order], np.argsort(order)[inverse], counts[order]])
    got = rvgraph.run(model(graph(body, "length")), {"x": x}, "--dim", "length=0..50")
    np.testing.assert_array_equal(got, wanted)


SIZES = {
    "multiples": f"""{COUNT} d = Mul(n, two) r = Range(zero, d, one) f = Cast<to = 1>(r)
        w = Unsqueeze(two, first) p = Concat<axis = 0>(u, w) y = Reshape(f, p)""",
    "fill": f"""{COUNT} p = Concat<axis = 0>(three, u) k = Expand(s, p) r = Range(zero, n, one)
        f = Cast<to = 1>(r) y = Add(k, f)""",
    "expand": f"""{COUNT} p = Concat<axis = 0>(u, back) c = Shape(p) o = ConstantOfShape<value = int64[1] {{1}}>(c)
        m = Neg(o) e = Equal(p, m) w = Where(e, o, p) r = Gather(x, one) y = Expand(r, w)""",
    "tile": f"{COUNT} r = Gather(x, one) y = Tile(r, u)",
    "pad": f"{COUNT} r = Gather(x, one) p = Concat<axis = 0>(u, three) y = Pad(r, p)",
    "reversed_pads": f"""{COUNT} r = Gather(x, one) q = Concat<axis = 0>(u, three) e = Neg(far)
        p = Slice(q, back, e, first, back) y = Pad(r, p)""",
    "floats": f"{COUNT} y = Range(half, s, half)",
    "after_a_fixed_part": f"""{COUNT} e = Gather(x, one) a = Neg(e) k = ConstantOfShape(u)
        y = Concat<axis = 0>(a, k, a, k, e)""",
    "checked_equal": f"""{COUNT} a = ConstantOfShape(u) q = Abs(s) m = Cast<to = 7>(q) r = Range(zero, m, one)
        f = Cast<to = 1>(r) y = Add(a, f)""",
}


@pytest.mark.parametrize("name", SIZES)
def test_a_computed_integer_decides_a_shape(rvgraph, model, name):
    path = model(graph(SIZES[name]))
    rvgraph("compile", path, "-o", "model.rvg")
    for total in 0, 7:
        check(rvgraph, path, summing_to(total), compiled="model.rvg")


@pytest.mark.parametrize("bounds", ["u, far, second", "first, u, second", "back, u, second, back"])
def test_a_slice_takes_any_computed_position(rvgraph, model, bounds):
    path = model(graph(f"{COUNT} y = Slice(x, {bounds})"))
    rvgraph("compile", path, "-o", "model.rvg")
    for total in -9000, -2, 3, 9000:
        check(rvgraph, path, summing_to(total), compiled="model.rvg")


def test_the_usual_bound_grows_and_a_given_one_is_refused_by_name(rvgraph, model, tmp_path):
    path = model(graph(SIZES["fill"]))
    check(rvgraph, path, summing_to(5000))
    assert rvgraph.json("bench", path, "--input", "x=in0.npy", "--runs", "1", "--warmup", "0")["steps"]
    passed = "dimension 'n' is 5000, outside its bounds of 0 to "
    assert passed + "100" in rvgraph("run", path, "--input", "x=in0.npy", "--dim", "n=0..100", status=1)
    assert "--dim n=0..2048" in rvgraph.notes("compile", path, "-o", "model.rvg")
    assert passed + "2048" in rvgraph("run", "model.rvg", "--input", "x=in0.npy", status=1)
    assert "the nearest is 'n'" in rvgraph("compile", path, "--dim", "m=0..9", "-o", "model.rvg", status=1)
    assert rvgraph.json("explain", path, "--dim", "n=1..9")["computed_dims"] == [{"name": "n", "low": 1, "high": 9}]


def test_a_size_in_floats_is_computed_only_where_its_dimension_cannot_be_fixed(rvgraph, model):
    body = """l = Size(x) f = Cast<to = 1>(l) h = Mul(f, half) n = Cast<to = 7>(h)
        r = Range(zero, n, one) y = Cast<to = 1>(r)"""
    path, x = model(graph(body, "length")), np.zeros(9, np.float32)
    rvgraph("compile", path, "-o", "model.rvg")
    check(rvgraph, path, x, compiled="model.rvg")
    notes = rvgraph.notes("run", path, "--dim", "length=1..20", "--input", "x=in0.npy")
    assert "not every dimension can be open" in notes


def test_sizes_that_must_be_equal_are_checked(rvgraph, model, tmp_path):
    body = "m = Greater(x, half) l = Less(x, half) a = Compress(x, m) b = Compress(x, l) y = Add(a, b)"
    path, x = model(graph(body, "20")), np.arange(20, dtype=np.float32)
    check(rvgraph, path, x - 9)
    for shift, words in (6, "needs a - b <= 0, but 'b' is 7"), (12, "must be equal, but one is 7 and 'b' is 13"):
        np.save(tmp_path / "x.npy", x - shift)
        assert words in rvgraph("run", path, "--input", "x=x.npy", status=1)


def test_a_scatter_of_empty_rows_reads_no_index(rvgraph, model):
    path = model("""(float[2, 3] x, int64[9, n] i, float[9, n] u) => (float[2, 3] y) {
        y = ScatterElements(x, i, u) }""")
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    inputs = {"x": x, "i": np.zeros((9, 0), np.int64), "u": np.zeros((9, 0), np.float32)}
    np.testing.assert_array_equal(rvgraph.run(path, inputs, "--dim", "n=0..1"), x)
