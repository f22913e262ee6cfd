"""The operators of published decoders, against ONNX Runtime."""

import itertools

import numpy as np
import onnx
import onnx.parser
import pytest
from program import assert_near, compiled, run, run_in_onnxruntime
from test_operators import Model, f16, f32, s32, s64

ORT = "com.microsoft"
TOLERANCES = {f32: 2e-5, f16: 4e-3}
in_both_types = pytest.mark.parametrize("dtype", TOLERANCES)


@pytest.fixture
def m(tmp_path):
    return Model(tmp_path / "model.onnx")


def given(m, dtype, *shape):
    return m.input(m.floats(*shape).astype(dtype))


def tables(m, dtype, *shape):
    angles = 3 * m.floats(*shape)
    return np.cos(angles).astype(dtype), np.sin(angles).astype(dtype)


def group_query(m, dtype, totals, tokens, capacity, packed=False, rotated=0, extras=(), **attributes):
    """`totals` has each sequence's length with the new tokens. ONNX Runtime zeroes the cache past it."""
    batch, heads, key_heads, size = len(totals), 6, 2, 32
    widths = [heads + 2 * key_heads] if packed else [heads, key_heads, key_heads]
    projections = [given(m, dtype, batch, tokens, width * size) for width in widths] + [None, None] * packed
    is_kept = np.arange(capacity)[:, None] < np.array(totals)[:, None, None, None] - tokens
    pasts = [m.input((m.floats(batch, key_heads, capacity, size) * is_kept).astype(dtype)) for _ in range(2)]
    total = s32(max(*totals, tokens))
    lengths = m.input(s32(totals) - 1), m.input(total)
    angles = tables(m, dtype, total + 3, rotated // 2) if rotated else (None, None)
    attributes |= {"num_heads": heads, "kv_num_heads": key_heads, "do_rotary": int(rotated > 0)}
    m.add("GroupQueryAttention", *projections, *pasts, *lengths, *angles, *extras, outputs=3, domain=ORT, **attributes)
    if packed:  # then the total need not be known early
        m.graph.output[-2].type.CopyFrom(next(port.type for port in m.graph.input if port.name == pasts[0]))
        m.graph.output[-2].type.tensor_type.shape.dim[2].dim_value = max(total, capacity)


# The lengths, the new tokens and the past's capacity: first prompts, later ones, and single tokens.
STEPS = [([9], 9, 0), ([20, 20], 20, 32), ([13], 4, 9), ([90], 70, 100), ([6], 1, 5), ([300, 1, 17], 1, 301)]


@in_both_types
def test_group_query_attention(m, dtype):
    for step, packed in itertools.product(STEPS, [False, True]):
        group_query(m, dtype, *step, packed)
        group_query(m, dtype, *step, packed, rotated=32, local_window_size=5, scale=0.3)
        group_query(m, dtype, *step, packed, rotated=16, rotary_interleaved=1, softcap=0.7)
    m.check(tolerance=TOLERANCES[dtype])


@in_both_types
def test_group_query_attention_with_positions_and_a_bias(m, dtype):
    for totals, tokens, capacity in STEPS:
        positions = m.input(m.random.integers(0, 4, (len(totals), tokens)))
        for batch, heads in (1, 6), (len(totals), 1):
            bias = given(m, dtype, batch, heads, tokens, max(totals))
            group_query(m, dtype, totals, tokens, capacity, batch == 1, rotated=32, extras=(positions, bias))
    m.check(tolerance=TOLERANCES[dtype])


def test_layers_share_their_positions_and_angles(m):
    x, last, angles = given(m, f32, 1, 3, 32), m.input(s32([6])), [m.operand(t) for t in tables(m, f32, 8, 8)]
    for _ in range(3):
        pasts = [given(m, f32, 1, 2, 4, 16) for _ in range(2)]
        attributes = {"num_heads": 2, "kv_num_heads": 2, "do_rotary": 1, "domain": ORT}
        x = m.add("GroupQueryAttention", x, x, x, *pasts, last, s32(7), *angles, outputs=3, **attributes)
    m.check()
    steps = m.moving_steps()
    assert [steps.count(kind) for kind in ("gather", "scatter", "attention", "reorder", "concat")] == [2, 6, 3, 0, 0]


@in_both_types
def test_rotary_embeddings(m, dtype):
    for interleaved, width, split in itertools.product([0, 1], [0, 4], [False, True]):
        x = given(m, dtype, 2, 3, 5, 12) if split else given(m, dtype, 2, 5, 36)
        positions, pairs = m.input(m.random.integers(0, 9, (2, 5))), (width or 12) // 2
        attributes = {"interleaved": interleaved, "rotary_embedding_dim": width, "num_heads": 3}
        m.add("RotaryEmbedding", x, *tables(m, dtype, 9, pairs), positions, **attributes)
        m.add("RotaryEmbedding", x, *tables(m, dtype, 2, 5, pairs), **attributes)
        attributes["num_heads"] = 3 if width else 0
        for where in positions, m.input(s64([3])):
            m.add("RotaryEmbedding", x, where, *tables(m, dtype, 9, pairs), domain=ORT, **attributes)
    m.check(tolerance=TOLERANCES[dtype])


@in_both_types
def test_simplified_norms(m, dtype):
    x, gamma = given(m, dtype, 2, 3, 40), m.floats(40).astype(dtype)
    m.add("SimplifiedLayerNormalization", x, gamma, axis=-1, epsilon=0.1, stash_type=1)
    for shape, bias in itertools.product([(2, 3, 40), (1, 3, 40), (3, 40)], [[], [m.floats(40).astype(dtype)]]):
        m.add("SkipSimplifiedLayerNormalization", x, given(m, dtype, *shape), gamma, *bias, domain=ORT, epsilon=0.1)
        total = f"sum{len(m.graph.node)}"
        m.graph.node[-1].output.extend(["", "", total])
        m.add("Neg", total)
    m.check(tolerance=TOLERANCES[dtype])


def test_a_skip_norm_is_one_step(m):
    for dtype in TOLERANCES:
        operands = given(m, dtype, 1, 3, 40), given(m, dtype, 1, 3, 40), m.floats(40).astype(dtype)
        m.add("SkipSimplifiedLayerNormalization", *operands, domain=ORT)
        m.graph.node[-1].output.extend(["", "", dtype.__name__])
        m.graph.output.add(name=dtype.__name__)
    m.check(tolerance=TOLERANCES[f16])
    assert m.moving_steps() == ["normalization"] * 2


@in_both_types
def test_multi_head_attention(m, dtype):
    def add(*operands, outputs=1, **attributes):
        m.add("MultiHeadAttention", *operands, outputs=outputs, num_heads=3, domain=ORT, **attributes)

    for tokens, causal in itertools.product([1, 4, 40], [0, 1]):
        q, k, v = (given(m, dtype, 2, tokens, width) for width in (24, 24, 24))
        bias, pasts = m.floats(72).astype(dtype), [given(m, dtype, 2, 3, 5, 8) for _ in range(2)]
        padding = m.random.integers(0, 2, (2, tokens + 5), dtype=s32) | (np.arange(tokens + 5) == 0)
        add(q, k, v, bias, unidirectional=causal, scale=0.2)
        add(q, k, v, None, None, given(m, dtype, 1, 3, tokens, tokens + 5), *pasts, outputs=3, unidirectional=causal)
        add(q, k, v, bias, m.input(padding), None, *pasts, outputs=3, unidirectional=causal)
        if not causal:
            add(q, *pasts)
            add(q, given(m, dtype, 2, 7, 24), given(m, dtype, 2, 7, 12), None, m.input(s32([7, 3])))
            mask = m.input(m.random.integers(0, 2, (2, tokens, tokens), dtype=s32))
            add(q, k, v, None, mask, given(m, dtype, 2, 1, tokens, tokens), mask_filter_value=-3.0)
    m.check(tolerance=TOLERANCES[dtype])


@in_both_types
def test_attention(m, dtype):
    for tokens, key_heads, causal in itertools.product([1, 3, 40], [1, 4], [0, 1]):
        q = given(m, dtype, 2, 4, tokens, 8)
        k, v = (given(m, dtype, 2, key_heads, 50, width) for width in (8, 12))
        new = [given(m, dtype, 2, key_heads, tokens, width) for width in (8, 12)]
        lengths = m.input(s64([50, 43]))
        m.add("Attention", q, k, v, is_causal=causal, softcap=0.5)
        m.add("Attention", q, k, v, m.input(m.floats(tokens, 50) > -0.9), is_causal=causal)
        m.add("Attention", q, *new, given(m, dtype, 2, 1, tokens, tokens + 50), k, v, outputs=3, is_causal=causal)
        if tokens > 1:  # ONNX Runtime lets a lone query see all the new keys
            m.add("Attention", q, k, v, None, k, v, outputs=3, is_causal=causal)
        m.add("Attention", q, k, v, None, None, None, lengths, is_causal=causal)
        m.add("Attention", q, k, v, given(m, dtype, 4, tokens, 50), None, None, lengths, is_causal=causal)
        m.add("Attention", q, k, v, None, None, None, lengths, outputs=4, is_causal=causal)
        del m.graph.output[-3:-1]
        m.graph.node[-1].output[1:3] = "", ""
    m.check(opset=24, tolerance=TOLERANCES[dtype])


@pytest.mark.parametrize("dtype", [f32, f16, s64])
def test_scatters(m, dtype):
    def values(*shape):
        return m.input((100 * m.floats(*shape)).astype(dtype))

    for axis, update in (1, (2, 3, 7, 4)), (-2, (2, 5, 3, 4)), (3, (2, 5, 7, 1)):
        m.add("TensorScatter", values(2, 5, 7, 4), values(*update), axis=axis)
        m.add("TensorScatter", values(2, 5, 7, 4), values(*update), m.input(s64([2, 1])), axis=axis)
        m.add("TensorScatter", values(2, 5, 7, 4), values(*update), m.input(s64([6, 18])), axis=axis, mode="circular")
    for axis, kind in itertools.product([0, -1], [s32, s64]):
        indices = m.input(m.random.integers(-4, 4, (3, 2, 4)).astype(kind))
        m.add("ScatterElements", values(4, 3, 5), indices, values(3, 2, 4), axis=axis)
    places = np.stack(np.unravel_index(m.random.permutation(60)[:6], (4, 3, 5)), -1) - [0, 3, 0]
    m.add("ScatterND", values(4, 3, 5), m.input(places.reshape(2, 3, 3)), values(2, 3))
    m.add("ScatterND", values(4, 3, 5), s64([[3], [-4]]), values(2, 3, 5))
    m.add("ScatterND", values(4, 3, 5), m.input(s64([1, 2])), values(5))
    m.add("ScatterND", values(70000), m.input(m.random.permutation(70000)[:66000, None]), values(66000))
    m.check(opset=24, tolerance=0)


@pytest.mark.parametrize("dtype", [f32, s32, np.int8])
def test_scatters_that_reduce(m, dtype):
    def values(*shape):
        return m.input((100 * m.floats(*shape)).astype(dtype))

    for reduction in "add", "mul", "max", "min":
        indices = m.input(m.random.integers(-2, 2, (3, 6)))
        m.add("ScatterElements", values(4, 5), indices, values(3, 6), axis=1, reduction=reduction)
        m.add("ScatterND", values(4, 3, 50), m.input(s64([[3], [0], [-1]])), values(3, 3, 50), reduction=reduction)
    m.check()


def test_scatters_that_decide_shapes(m):
    x = given(m, f32, 2, 3, 4)
    shape = m.add("Shape", x, shown=False)
    m.add("Reshape", x, m.add("ScatterND", shape, s64([[0], [-1]]), s64([8, 1]), shown=False))
    table = m.add("ScatterElements", s64([[0, 0], [0, 2]]), s64([[1, 0]]), s64([[12, 7]]), shown=False)
    m.add("Reshape", x, m.add("Gather", table, s64(1), shown=False))
    m.check()


OPEN = """<ir_version: 10, opset_import: ["": 24, "com.microsoft": 1]>
    graph (float[batch, length, 32] x, float[batch, 2, past, 16] k, float[batch, 2, past, 16] v, int32[batch] last,
           float[batch, total] mask, float[batch, 2, 400, 16] cache, float[400, 8] table, int64[batch, length] places)
    => (float[] a, float[] k1, float[] v1, float[] b, float[] k2, float[] v2, float[] c, float[] d, float[] e)
    <int64 second = {1}, int32 one = {1}, int64[4] split = {0, 0, 2, 16}> {
    shape = Shape(mask) total64 = Gather(shape, second) total = Cast<to = 6>(total64)
    a, k1, v1 = com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 2, do_rotary = 1>
        (x, x, x, k, v, last, total, table, table)
    b, k2, v2 = com.microsoft.MultiHeadAttention<num_heads = 2, unidirectional = 1>(x, x, x, , , , k, v)
    heads = Reshape(x, split) rows = Transpose<perm = [0, 2, 1, 3]>(heads)
    starts = Cast<to = 7>(last) c = TensorScatter(cache, rows, starts)
    next = Add(last, one) lengths = Cast<to = 7>(next) d = Attention<is_causal = 1>(rows, c, c, , , , lengths)
    e = RotaryEmbedding<interleaved = 1>(rows, table, table, places) }"""


def test_one_program_takes_every_length(m, tmp_path):
    model = onnx.parser.parse_model(OPEN)
    onnx.save(model, m.path)
    entry = compiled(m.path, tmp_path, {"batch": "1..3", "length": "1..50", "past": "0..300", "total": "1..350"})
    for batch, length, past in (2, 41, 0), (1, 3, 17), (3, 1, 290):
        sizes = {"batch": batch, "length": length, "past": past, "total": past + length}
        inputs = {
            port.name: m.floats(*(sizes.get(dim.dim_param, dim.dim_value) for dim in port.type.tensor_type.shape.dim))
            for port in model.graph.input
        }
        inputs |= {"last": np.full(batch, past + length - 1, s32), "places": m.random.integers(9, size=(batch, length))}
        results = run(entry, inputs, names=[port.name for port in model.graph.output])
        for got, wanted in zip(results, run_in_onnxruntime(m.path, inputs), strict=True):
            assert_near(got, wanted)
