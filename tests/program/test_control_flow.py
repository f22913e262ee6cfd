"""Loops, scans, branches, sequences and functions, against ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
import pytest

RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.uniform(-1, 1, shape).astype(np.float32)


def check(rvgraph, path, inputs, *words, program=None):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level, options.intra_op_num_threads = 3, 1
    session = onnxruntime.InferenceSession(path, options)
    names = [output.name for output in session.get_outputs()]
    inputs = {name: np.asarray(values) for name, values in inputs.items()}
    others = [word for name in names[1:] for word in ("--output", f"{name}={name}.npy")]
    first = rvgraph.run(program or path, inputs, *words, *others, output=names[0])
    results = [first, *(np.load(rvgraph.folder / f"{name}.npy") for name in names[1:])]
    for ours, theirs in zip(results, session.run(None, inputs), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5, strict=True)


def steps_of(rvgraph, path):
    return [step for partition in rvgraph.json("explain", path)["partitions"] for step in partition["steps"]]


def turns_of(rvgraph, path):
    return [step["turns"] for step in steps_of(rvgraph, path) if "turns" in step]


RECURRENCE = """(float[t, 3] x, float[3, 3] w, float[3] h0) => (float[3] h, float[t, 3] y, float[t, 3] z) {
    n = Shape <end = 1> (x)
    trips = Squeeze(n)
    none = SequenceEmpty()
    h, list, y = Loop <body = step (int64 i, bool go, float[3] a, seq(float[3]) s) =>
                                   (bool on, float[3] b, seq(float[3]) longer, float[3] row) {
        on = Identity(go)
        row = Gather(x, i)
        v = Neg(w)
        p = MatMul(a, v)
        q = Add(p, row)
        b = Tanh(q)
        longer = SequenceInsert(s, b)
    }> (trips, "", h0, none)
    z = ConcatFromSequence <axis = 0, new_axis = 1> (list)
}"""


def test_a_counted_loop_is_one_scan_for_any_length(rvgraph, model):
    path = model(RECURRENCE)
    rvgraph("compile", path, "--dim", "t=1..100000", "-o", "open.rvg")
    assert turns_of(rvgraph, "open.rvg") == ["t"]
    for length in 1, 6:
        check(rvgraph, path, {"x": floats(length, 3), "w": floats(3, 3), "h0": floats(3)}, program="open.rvg")


def test_a_scan_takes_axes_directions_and_many_states(rvgraph, model):
    path = model("""(float[2, 5] x, float[2] s) => (float[2] a, float[2] b, float[2] f, float[2, 5] y)
        <float[5, 2, 2] w = {1, 2, 3, 4, 0, 1, 1, 0, -1, 2, 0, 1, 3, 1, -2, 0, 1, 1, 1, -1}> {
        a, b, c, d, e, f, y = Scan <num_scan_inputs = 2, scan_input_axes = [-1, 0], scan_input_directions = [1, 0],
                                    scan_output_axes = [1], scan_output_directions = [1],
            body = step (float[2] a0, float[2] b0, float[2] c0, float[2] d0, float[2] e0, float[2] f0,
                         float[2] row, float[2, 2] m) =>
                        (float[2] a1, float[2] b1, float[2] c1, float[2] d1, float[2] e1, float[2] f1, float[2] r) {
            p = MatMul(f0, m)
            a1 = Add(p, row)
            b1 = Identity(a0)
            c1 = Identity(b0)
            d1 = Neg(s)
            e1 = Mul(c0, d0)
            f1 = Sub(e0, a0)
            r = Identity(a1)
        }> (s, s, s, s, s, s, x, w)
    }""")
    assert turns_of(rvgraph, path) == [5]
    check(rvgraph, path, {"x": floats(2, 5), "s": floats(2)})


def test_a_turn_starts_from_its_own_copy_of_what_it_changes(rvgraph, model):
    path = model("""(float[4] x) => (float[4, 4] y, float[4, 5] z)
        <int64 n = {4}, int64[1] zero = {0}, float[1] one = {9}> {
        u = Neg(x)
        y, z = Loop <body = step (int64 i, bool go) => (bool on, float[4] marked, float[5] joined) {
            on = Identity(go)
            place = Unsqueeze(i, zero)
            marked = ScatterElements(u, place, one)
            number = Cast <to = 1> (place)
            joined = Concat <axis = 0> (u, number)
        }> (n, "")
    }""")
    assert turns_of(rvgraph, path) == [4]
    check(rvgraph, path, {"x": floats(4)})


@pytest.mark.parametrize("trips", ["20", "2000000000", "9223372036854775807"])
def test_a_loop_ends_on_a_computed_condition(rvgraph, model, trips):
    """A turn too many would read past the table."""
    path = model(f"""(float[20] x) => (float total, float[?] sums) <int64 n = {{{trips}}}, float zero = {{0}}> {{
        head = ReduceMax <keepdims = 0> (x)
        starts = Greater(head, zero)
        total, sums = Loop <body = step (int64 i, bool go, float a) => (bool on, float b, float c) {{
            item = Gather(x, i)
            b = Add(a, item)
            c = Identity(b)
            on = Greater(item, zero)
        }}> (n, starts, zero)
    }}""")
    rvgraph("compile", path, "-o", "loop.rvg")
    for positive in 0, 3, 4, 19:
        x = np.where(np.arange(20) < positive, 1, -1).astype(np.float32) * np.abs(floats(20))
        check(rvgraph, path, {"x": x}, program="loop.rvg")


def test_a_high_trip_count_reserves_no_room_and_still_ends_the_loop(rvgraph, model):
    path = model("""(float[1000] x, int64 n, int64 last) => (float[?, 1000] rows) {
        rows = Loop <body = step (int64 i, bool go) => (bool on, float[1000] row) {
            turn = Cast <to = 1> (i)
            row = Add(x, turn)
            on = Less(i, last)
        }> (n, "")
    }""")
    rvgraph("compile", path, "--dim", "n_value=0..2000000000", "-o", "loop.rvg")
    for trips in 3, 2_000_000_000:
        check(rvgraph, path, {"x": floats(1000), "n": trips, "last": 7}, program="loop.rvg")


def test_a_trip_count_may_follow_from_data(rvgraph, model):
    path = model("""(int64[20] counts, float[2] x) => (float[2] y) {
        n = ReduceSum <keepdims = 0> (counts)
        y = Loop <body = step (int64 i, bool go, float[2] a) => (bool on, float[2] b) {
            on = Identity(go)
            b = Add(a, x)
        }> (n, "", x)
    }""")
    for each in -1, 150:
        check(rvgraph, path, {"counts": np.full(20, each), "x": np.float32([1, -2])})


GROWING = """(float[2] x) => (float[?] y) <int64 n = {%d}> {
    y = Loop <body = outer (int64 i, bool go, float[?] a) => (bool on, float[?] b) {
        on = Identity(go)
        c = Loop <body = inner (int64 j, bool go2, float[2] d) => (bool on2, float[2] e) {
            on2 = Identity(go2)
            e = Cos(d)
        }> (i, "", x)
        b = Concat <axis = 0> (a, c)
    }> (n, "", x)
}"""


def test_a_loop_whose_shapes_change_is_unrolled_if_it_is_short(rvgraph, model):
    path = model(GROWING % 4)
    assert turns_of(rvgraph, path) == [2, 3]
    check(rvgraph, path, {"x": floats(2)})
    assert "Loop node 'y'" in rvgraph("explain", model(GROWING % 10**6), status=1)


def test_only_the_branch_that_is_taken_runs(rvgraph, model):
    path = model("""(float[20] x, int64[20] places) => (float[20] y, int64 which) <int64 size = {20}> {
        last = ReduceMax <keepdims = 0> (places)
        fits = Less(last, size)
        y, which = If <then_branch = a () => (float[20] picked, int64 one) {
            picked = Gather(x, places)
            one = Constant <value_int = 1> ()
        }, else_branch = b () => (float[20] all, int64 two) {
            all = Identity(x)
            two = Constant <value_int = 2> ()
        }> (fits)
    }""")
    for step in 1, 2:
        check(rvgraph, path, {"x": floats(20), "places": np.arange(20)[::-1] * step})


def test_branches_may_give_different_shapes(rvgraph, model):
    path = model("""(float[n, 2] x) => (float[?, ?] y) <int64 three = {3}> {
        size = Size(x)
        is_small = Less(size, three)
        y = If <then_branch = a () => (float[?, ?] none) {
            none = Constant <value = float[0, 3] {}> ()
        }, else_branch = b () => (float[?, ?] all) {
            all = Exp(x)
        }> (is_small)
    }""")
    rvgraph("compile", path, "--dim", "n=0..9", "-o", "open.rvg")
    for rows in 1, 5:
        check(rvgraph, path, {"x": floats(rows, 2)}, program="open.rvg")


def test_sequences_and_optionals_leave_only_their_tensors(rvgraph, model):
    path = model("""(float[2, 5] x) => (float[2, ?] a, int64 b, float[5, 2] c, float[?] d, bool e, bool f)
        <int64 two = {2}, int64 first = {0}, int64 last = {-1}> {
        parts = SplitToSequence <axis = 1> (x, two)
        tail = SequenceAt(parts, last)
        longer = SequenceInsert(parts, tail, first)
        shorter = SequenceErase(longer, two)
        fork = SequenceInsert(shorter, x)
        other = SequenceInsert(shorter, tail)
        b = SequenceLength(fork)
        a = ConcatFromSequence <axis = -1> (other)
        columns = SplitToSequence <axis = 1, keepdims = 0> (x)
        c = ConcatFromSequence <axis = 0, new_axis = 1> (columns)
        some = Optional(columns)
        again = OptionalGetElement(some)
        d = ConcatFromSequence <axis = 0> (again)
        e = OptionalHasElement(some)
        none = Optional <type = float> ()
        f = OptionalHasElement(none)
    }""")
    check(rvgraph, path, {"x": floats(2, 5)})


def with_functions(folder, call, functions):
    imports = 'opset_import: ["": 21, "my": 1]'
    text = f"<ir_version: 10, {imports}> graph (float[2, 2, 2] x) => (float[2, 2, 2] y) {{ {call} }}"
    for options, function in functions:
        text += f'<domain: "my", {options or imports}> {function}'
    onnx.save(onnx.parser.parse_model(text), folder / "model.onnx")
    return folder / "model.onnx"


def test_functions_have_attributes_overloads_and_opsets_of_their_own(rvgraph, tmp_path):
    functions = [
        ("", "Leak <slope: float = 0.5> (x) => (y) { y = LeakyRelu <alpha: float = @slope> (x) }"),
        ("", "Twice <k> (x, low) => (y) { t = my.Leak <slope: float = @k> (x) u = my.Leak(t) y = Clip(u, low) }"),
        ('overload: "old", opset_import: ["": 11]', "Leak (x) => (y) { y = Softmax(x) }"),
    ]
    path = with_functions(tmp_path, "t = my.Twice <k = 3.0> (x) u = my.Twice(t) y = my.Leak:old(u)", functions)
    x = floats(2, 2, 2)
    powers = np.exp(np.where(x < 0, x * 3 * 0.5**3, x))
    np.testing.assert_allclose(rvgraph.run(path, {"x": x}), powers / powers.sum((1, 2), keepdims=True), rtol=1e-5)


@pytest.mark.parametrize(
    ("body", "count", "words"),
    [
        ("y = my.F0(x)", 1, "'F0' calls itself"),
        ("y = my.F{0}(x)", 100, "nested more than 64 deep"),
        ("t = my.F{0}(x) y = my.F{0}(t)", 40, "past the limit of 1048576 nodes"),
    ],
)
def test_functions_without_end_are_refused(rvgraph, tmp_path, body, count, words):
    functions = [("", f"F{i} (x) => (y) {{ {body.format(i + 1)} }}") for i in range(count)]
    assert words in rvgraph("explain", with_functions(tmp_path, "y = my.F0(x)", functions), status=1)
