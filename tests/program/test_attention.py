"""Under the shipped rules attention is one loop, in every type, whose scratch grows as the sequence does."""

import numpy as np
import pytest

BOARD = "--target", "rv64gcv_zvfh_zvl256b", "--threads", "1"
HEADS, LENGTH, DEPTH = 2, 400, 8
SCORES = "kt = Transpose<perm = [0, 1, 3, 2]>({k}) s = MatMul({q}, kt) scaled = Mul(s, scale)"


def plain(n, heads=HEADS, depth=DEPTH, dtype="float"):
    port = f"{dtype}[1, {heads}, {n}, {depth}]"
    scale = 0.25 if dtype == "float" else np.float16(0.25).view(np.uint16)
    return f"""({port} q, {port} k, {port} v) => ({port} y) <{dtype} scale = {{{scale}}}> {{
        {SCORES.format(q="q", k="k")} p = Softmax(scaled) y = MatMul(p, v) }}"""


def half(n, heads=HEADS, depth=DEPTH):
    return plain(n, heads, depth, "float16")


def quantized(n, heads=HEADS, depth=DEPTH):
    port = f"[1, {heads}, {n}, {depth}]"
    return f"""(int8{port} q, int8{port} k, int8{port} v) => (float{port} y)
        <float scale = {{0.25}}, float step = {{0.03125}}, float fine = {{0.00390625}}, uint8 zero = {{0}}> {{
        qf = DequantizeLinear(q, step) kf = DequantizeLinear(k, step) vf = DequantizeLinear(v, step)
        {SCORES.format(q="qf", k="kf")} p = Softmax(scaled)
        pq = QuantizeLinear(p, fine, zero) pf = DequantizeLinear(pq, fine, zero) y = MatMul(pf, vf) }}"""


def causal(n, heads=HEADS, depth=DEPTH):
    """As PyTorch exports it: a row that is all masked gives zeros."""
    port = f"float[1, {heads}, {n}, {depth}]"
    return f"""({port} q, {port} k, {port} v, float[{n}, {n}] mask) => ({port} y)
        <float scale = {{0.25}}, float zero = {{0}}> {{
        {SCORES.format(q="q", k="k")} masked = Add(scaled, mask) p = Softmax(masked)
        bad = IsNaN(p) safe = Where(bad, zero, p) y = MatMul(safe, v) }}"""


def grouped(n, heads=HEADS, depth=DEPTH):
    """All heads of queries share one of keys and values."""
    port, shared = f"float[1, {heads}, {n}, {depth}]", f"float[1, 1, {n}, {depth}]"
    repeat = "{0}1 = Unsqueeze({0}, two) {0}2 = Expand({0}1, wide) {0}3 = Reshape({0}2, merged)"
    return f"""({port} q, {shared} k, {shared} v) => ({port} y) <float scale = {{0.25}}, int64[1] two = {{2}},
        int64[5] wide = {{1, 1, {heads}, {n}, {depth}}}, int64[4] merged = {{1, {heads}, {n}, {depth}}}> {{
        {repeat.format("k")} {repeat.format("v")}
        {SCORES.format(q="q", k="k3")} p = Softmax(scaled) y = MatMul(p, v3) }}"""


def backward(n):
    """The three gradients, from the forward result `o`, its gradient `g` and each row's log of its sum."""
    port = f"float[1, {HEADS}, {n}, {DEPTH}]"
    return f"""({port} q, {port} k, {port} v, {port} o, {port} g, float[1, {HEADS}, {n}, 1] sums)
        => ({port} dq, {port} dk, {port} dv) <float scale = {{0.25}}, int64[1] last = {{3}}> {{
        {SCORES.format(q="q", k="k")} shifted = Sub(scaled, sums) p = Exp(shifted)
        vt = Transpose<perm = [0, 1, 3, 2]>(v) dp = MatMul(g, vt)
        og = Mul(o, g) dot = ReduceSum(og, last) centred = Sub(dp, dot) ds = Mul(p, centred) dt = Mul(ds, scale)
        dq = MatMul(dt, k)
        dtt = Transpose<perm = [0, 1, 3, 2]>(dt) dk = MatMul(dtt, q)
        pt = Transpose<perm = [0, 1, 3, 2]>(p) dv = MatMul(pt, g) }}"""


def operands(names="qkv"):
    values = np.random.default_rng(0).normal(0, 1.5, (len(names), 1, HEADS, LENGTH, DEPTH)).astype(np.float32)
    return dict(zip(names, values, strict=True))


def weights(q, k, mask=0):
    """Before they are normalised."""
    return np.exp(q.astype(np.float64) @ k.swapaxes(2, 3) / 4 + mask)


def probabilities(q, k, mask=0):
    each = weights(q, k, mask)
    with np.errstate(invalid="ignore"):
        return each / each.sum(-1, keepdims=True)


def moving_steps(report):
    return [step for part in report["partitions"] for step in part["steps"] if step["kernel"] != "none"]


@pytest.mark.parametrize("form", [plain, half, quantized, causal, grouped])
@pytest.mark.parametrize(("heads", "depth"), [(2, 8), (8, 64), (32, 128)])
def test_it_is_one_loop_in_scratch_that_grows_linearly(rvgraph, model, form, heads, depth):
    """The bound is eight heads' keys in f32, or the L2 cache twice."""
    for length in 1024, 2048, 4099, 16384:
        report = rvgraph.json("explain", model(form(length, heads, depth)), *BOARD)
        (loop,) = moving_steps(report)
        inner = [step["primitive"] for step in loop["steps"]]
        assert (inner.count("matmul"), inner.count("softmax"), loop["kernel"]) == (2, 1, "rvv")
        assert report["scratchpad_bytes"] <= max(2**20, 8 * length * depth * 4)


def run_as_a_loop(rvgraph, path, inputs, **options):
    assert "loop" in [step["primitive"] for step in moving_steps(rvgraph.json("explain", path))]
    return rvgraph.run(path, inputs, **options)


@pytest.mark.parametrize(("form", "dtype", "tolerance"), [(plain, np.float32, 2e-5), (half, np.float16, 2e-2)])
def test_floats(rvgraph, model, form, dtype, tolerance):
    x = {name: values.astype(dtype) for name, values in operands().items()}
    got = run_as_a_loop(rvgraph, model(form(LENGTH)), x)
    np.testing.assert_allclose(got, probabilities(x["q"], x["k"]) @ x["v"], atol=tolerance)


def test_int8(rvgraph, model):
    """A probability that lies near a tie may round either way."""
    x = {name: np.clip(32 * values, -128, 127).astype(np.int8) for name, values in operands().items()}
    levels, v = 256 * probabilities(x["q"] / 32, x["k"] / 32), x["v"] / 32
    slack = (abs(levels % 1 - 0.5) < 1e-3) @ abs(v) / 256
    got = run_as_a_loop(rvgraph, model(quantized(LENGTH)), x)
    assert (abs(got - np.minimum(np.rint(levels), 255) / 256 @ v) <= slack + 1e-5).all()


def test_masked_rows_and_nan_give_zeros_where_the_graph_asks(rvgraph, model):
    x = operands()
    x["mask"] = np.triu(np.full((LENGTH, LENGTH), -np.inf, np.float32), 1)
    x["mask"][[5, LENGTH - 1]] = -np.inf
    x["mask"][77, 3] = np.nan
    wanted = np.nan_to_num(probabilities(x["q"], x["k"], x["mask"])) @ x["v"]
    np.testing.assert_allclose(run_as_a_loop(rvgraph, model(causal(LENGTH)), x), wanted, atol=2e-5)


def test_grouped_queries(rvgraph, model):
    x = {name: values if name == "q" else values[:, :1] for name, values in operands().items()}
    got = run_as_a_loop(rvgraph, model(grouped(LENGTH)), x)
    np.testing.assert_allclose(got, probabilities(x["q"], x["k"]) @ x["v"], atol=2e-5)


def test_the_backward_pass(rvgraph, model):
    x = operands("qkvg")
    p = probabilities(x["q"], x["k"])
    dp = x["g"].astype(np.float64) @ x["v"].swapaxes(2, 3)
    ds = p * (dp - (p * dp).sum(-1, keepdims=True)) / 4
    x |= {"o": p @ x["v"], "sums": np.log(weights(x["q"], x["k"]).sum(-1, keepdims=True))}
    for name, wanted in ("dq", ds @ x["k"]), ("dk", ds.swapaxes(2, 3) @ x["q"]), ("dv", p.swapaxes(2, 3) @ x["g"]):
        got = rvgraph.run(model(backward(LENGTH)), x, output=name)
        np.testing.assert_allclose(got, wanted, atol=2e-5 * abs(wanted).max())


def over_a_cache(guarded, key_heads, queries=1):
    """As PyTorch exports it, with the scale on both operands and the heads of the cache repeated."""
    cache, rows = f"float[2, {key_heads}, n, {DEPTH}]", f"float[2, 4, {queries}, {DEPTH}]"
    repeat = "{0}1 = Unsqueeze({0}, two) {0}2 = Expand({0}1, wide) {0}3 = Reshape({0}2, merged)"
    return f"""({rows} q, {cache} k, {cache} v, float[2, 1, {queries}, n] mask) => ({rows} y)
        <float half = {{0.5}}, float zero = {{0}}, int64[1] two = {{2}},
        int64[5] wide = {{1, 1, {4 // key_heads}, 1, 1}}, int64[4] merged = {{2, 4, -1, {DEPTH}}}> {{
        {repeat.format("k")} {repeat.format("v")}
        kt = Transpose<perm = [0, 1, 3, 2]>(k3) ks = Mul(kt, half) qs = Mul(q, half)
        s = MatMul(qs, ks) masked = Add(mask, s) p = Softmax(masked)
        bad = IsNaN(p) safe = Where(bad, zero, p) y = MatMul({"safe" if guarded else "p"}, v3) }}"""


@pytest.mark.parametrize("guarded", [False, True])
@pytest.mark.parametrize(("key_heads", "queries"), [(4, 1), (2, 3), (1, 20)])
@pytest.mark.parametrize("bounds", ["n=300", "n=1..400"])
def test_few_queries_over_a_cache_are_one_step(rvgraph, model, guarded, key_heads, queries, bounds):
    """It keeps what the graph says of a row that is all masked, and of a NaN that is masked."""
    random = np.random.default_rng(0)
    cache = 2, key_heads, 300, DEPTH
    shapes = {"q": (2, 4, queries, DEPTH), "k": cache, "v": cache, "mask": (2, 1, queries, 300)}
    x = {name: random.normal(size=shape).astype(np.float32) for name, shape in shapes.items()}
    x["mask"][0, 0, :, 7] = x["mask"][1, 0, 0] = -np.inf
    x["k"][0, 0, 7] = np.nan if key_heads > 1 else 0
    k, v = (x[name].repeat(4 // key_heads, 1) for name in "kv")
    p = probabilities(x["q"], k, x["mask"])
    path = model(over_a_cache(guarded, key_heads, queries))
    steps = moving_steps(rvgraph.json("explain", path, "--dim", bounds, *BOARD))
    assert [(step["primitive"], step["kernel"]) for step in steps] == [("attention", "rvv")]
    got = rvgraph.run(path, x, "--dim", bounds)
    np.testing.assert_allclose(got, (np.nan_to_num(p) if guarded else p) @ v, atol=2e-5)


def test_few_queries_in_three_axes(rvgraph, model):
    path = model("""(float[3, 2, 8] q, float[3, 9, 8] k, float[3, 9, 5] v, float[3, 1, 9] mask) => (float[3, 2, 5] y)
        <float four = {4}> { kt = Transpose<perm = [0, 2, 1]>(k) s = MatMul(q, kt) scaled = Div(s, four)
        masked = Add(scaled, mask) p = Softmax(masked) y = MatMul(p, v) }""")
    random = np.random.default_rng(0)
    shapes = {"q": (3, 2, 8), "k": (3, 9, 8), "v": (3, 9, 5), "mask": (3, 1, 9)}
    x = {name: random.normal(size=shape).astype(np.float32) for name, shape in shapes.items()}
    assert [step["primitive"] for step in moving_steps(rvgraph.json("explain", path))] == ["attention"]
    wanted = probabilities(x["q"][None], x["k"][None], x["mask"])[0] @ x["v"]
    np.testing.assert_allclose(rvgraph.run(path, x), wanted, atol=2e-5)
