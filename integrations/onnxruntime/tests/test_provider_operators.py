"""The provider takes what the importer has."""

import contextlib
import re
import warnings

import numpy as np
import onnx
import onnx.parser
import onnxruntime as ort
import pytest
import rvgraph
from onnx.backend.test.case.node import collect_testcases
from provider import on_cpu, placement, session, values, whole_session

PARAMETER_SIZE = 16
# In their tests, the first input is a parameter that would need a program for each value, or is not read.
FROM_A_PARAMETER = r".*Window|ConstantOfShape|Loop|MelWeightMatrix|Range|Size"
RANDOM = r"Bernoulli|Multinomial|Random.*"


def arrays(tensors):
    return [onnx.numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else np.asarray(x) for x in tensors]


def save_with_constant_parameters(case, path):
    """Small inputs after the first become initializers, as exporters write axes and scales. Gives the others."""
    model, feeds = case.model, {}
    model.ir_version = max(model.ir_version, 4)
    for place, (port, value) in enumerate(zip(list(model.graph.input), arrays(case.data_sets[0][0]), strict=True)):
        if place and value.size <= PARAMETER_SIZE:
            model.graph.initializer.append(onnx.numpy_helper.from_array(value, port.name))
            model.graph.input.remove(port)
        else:
            feeds[port.name] = value
    onnx.save(model, path)
    return feeds


def run_in_both(case, path):
    """The inputs and ONNX Runtime's outputs, if the importer has the model too."""
    options = ort.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    with contextlib.suppress(Exception):
        feeds = save_with_constant_parameters(case, path)
        rvgraph.load(path).run(feeds)
        return feeds, ort.InferenceSession(path, options).run(None, feeds)


def agree(got, wanted):
    pairs = zip(got, wanted, strict=True)
    return all(a.shape == b.shape and np.allclose(a * 1.0, b * 1.0, 4e-3, 4e-3, equal_nan=True) for a, b in pairs)


def test_onnxs_own_tests_of_operators(tmp_path, capfd):
    """In a few, ONNX Runtime differs from the test; either result will do."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = [case for case in collect_testcases() if "_expanded" not in case.name]
    operators, path = set(), tmp_path / "model.onnx"
    for case in cases:
        operator = case.model.graph.node[-1].op_type
        if not re.fullmatch(f"{FROM_A_PARAMETER}|{RANDOM}", operator) and (ran := run_in_both(case, path)):
            operators.add(operator)
            got = whole_session(path).run(None, ran[0])
            assert agree(got, ran[1]) or agree(got, arrays(case.data_sets[0][1])), case.name
            assert "own kernels" not in capfd.readouterr().err, case.name
    assert len(operators) > 150 and {"If", "Scan"} < operators


def parse(text, **weights):
    opsets = '["": 21, "com.microsoft": 1]'
    proto = onnx.parser.parse_model(f"<ir_version: 10, opset_import: {opsets}> graph {text}")
    proto.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in weights.items())
    return proto.SerializeToString()


def check(used, model, inputs):
    for got, wanted in zip(used.run(None, inputs), on_cpu(model, inputs), strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-4, strict=True)


BRANCHES = """(float[N, 40] x, bool[1] flag) => (float[N, 40] y) {{
    {0}
    y = If <then_branch = a () => (float[N, 40] p) {{ p = MatMul(x, w) }},
            else_branch = b () => (float[N, 40] q) <float[1] k = {{3}}> {{ r = Mul(x, k) q = Add(r, w0) }}> (c)
}}"""


@pytest.mark.parametrize("condition", ["c = Identity(flag)", "s = ReduceSum<keepdims = 0>(x) c = Greater(s, zero)"])
def test_branches_read_the_sessions_weights(condition, capfd):
    w, options = values(40, 40), ort.SessionOptions()
    options.add_initializer("w", replacement := ort.OrtValue.ortvalue_from_numpy(-w))
    model, twin = (parse(BRANCHES.format(condition), w=each, w0=w[0], zero=np.float32(0)) for each in (w, -w))
    used = whole_session(model, options)
    for rows, sign in (1, 1), (5, -1), (3, 1), (1, -1):
        check(used, twin, {"x": sign * np.abs(values(rows, 40)), "flag": np.array([sign > 0])})
    assert replacement and "own kernels" not in capfd.readouterr().err


@pytest.mark.parametrize(("kind", "dtype"), [("float", "f"), ("int64", np.int64)])
@pytest.mark.parametrize("size", [1, 4])
def test_a_condition_on_a_few_numbers_is_not_compiled_for_each(capfd, kind, dtype, size):
    model = parse(f"""({kind}[{size}] x) => (float[{size}] y) <float zero = {{0}}> {{
        f = Cast<to = 1>(x)
        s = ReduceSum<keepdims = 0>(f)
        c = Greater(s, zero)
        y = If <then_branch = a () => (float[{size}] p) {{ p = Sin(f) }},
                else_branch = b () => (float[{size}] q) {{ q = Cos(f) }}> (c)
    }}""")
    used = whole_session(model)
    for number in range(-100, 100):
        check(used, model, {"x": np.full(size, number, dtype)})
    log = capfd.readouterr().err
    assert log.count("] compiled ") <= (2 if kind == "float" else 33) and "own kernels" not in log


RECURRENCE = """(float[T, 3] x, float[3] h0) => (float[3] h, float[T, 3] y) {
    n = Shape <end = 1> (x)
    trips = Squeeze(n)
    none = SequenceEmpty()
    h, list = Loop <body = step (int64 i, bool go, float[3] a, seq(float[3]) s) =>
                                (bool on, float[3] b, seq(float[3]) t) {
        on = Identity(go)
        row = Gather(x, i)
        p = MatMul(a, w)
        q = Add(p, row)
        b = Tanh(q)
        t = SequenceInsert(s, b)
    }> (trips, "", h0, none)
    y = ConcatFromSequence <axis = 0, new_axis = 1> (list)
}"""


@pytest.mark.parametrize("is_exported", [False, True])
def test_a_loop_and_its_sequence_are_taken(tmp_path, capfd, is_exported):
    model, saved = parse(RECURRENCE, w=values(3, 3)), tmp_path / "saved.onnx"
    if is_exported:
        session(model, tmp_path, {"ep.context_enable": 1, "ep.context_file_path": saved})
    used = whole_session(saved if is_exported else model)
    for length in 1, 6, 4:
        check(used, model, {"x": values(length, 3), "h0": values(3)})
    assert "own kernels" not in capfd.readouterr().err


def test_a_bad_index_in_a_branch_that_is_not_taken_is_no_error():
    model = parse("""(float[20] x) => (float y) <float zero = {0}, float far = {100}> {
        m = ReduceMax<keepdims = 0>(x)
        i = Cast<to = 7>(m)
        positive = Greater(m, zero)
        near = Less(m, far)
        y = If <then_branch = a () => (float p) {
                    p = If <then_branch = c () => (float u) { u = Gather(x, i) },
                            else_branch = d () => (float v) { v = Neg(m) }> (near) },
                else_branch = b () => (float q) { q = Exp(m) }> (positive)
    }""")
    used = whole_session(model)
    for top in 3, 500, -2:
        check(used, model, {"x": np.linspace(top - 1, top, 20, dtype="f")})


def test_values_of_types_that_ports_lack_stay_inside_a_group():
    model = parse(
        """(float[N] x) => (float[N] y, bool[N] infinite) {
        codes = QuantizeLinear(x, scale, zero)
        y = DequantizeLinear(codes, scale, zero)
        wide = Cast<to = 11>(x)
        infinite = IsInf(wide)
        }""",
        scale=np.float32(0.001),
        zero=np.uint16(30000),
    )
    check(whole_session(model), model, {"x": np.float32([0.5, -3.1234, 100, np.inf])})


def test_a_sequence_that_would_pass_between_groups_stays_with_onnxruntime(tmp_path):
    model = parse("""(float[65, 65] x) => (float[2] y) {
        e = Tanh(x)
        m = ReduceMax<keepdims = 0>(e)
        short = SequenceConstruct(m)
        d = Det(e)
        long = SequenceInsert(short, d)
        both = ConcatFromSequence<axis = 0, new_axis = 1>(long)
        y = Neg(both)
    }""")
    used = session(model, tmp_path, small_groups="1")
    check(used, model, {"x": 2 * np.eye(65, dtype="f")})
    assert placement(used) == {
        "rvgraph": 2,
        "Det": 1,
        "SequenceConstruct": 1,
        "SequenceInsert": 1,
        "ConcatFromSequence": 1,
    }


def test_images_in_blocks_are_no_ports(tmp_path):
    """ONNX Runtime keeps the convolution of its own optimised file, and so the reorders around it."""
    options, saved = ort.SessionOptions(), tmp_path / "saved.onnx"
    options.optimized_model_filepath, options.log_severity_level = str(saved), 3
    text = "(float[1, 32, 8, 8] x) => (y) { c = Conv(x, w) y = MaxPool<kernel_shape = [2, 2]>(c) }"
    ort.InferenceSession(model := parse(text, w=values(32, 32, 3, 3)), options)
    check(session(saved, tmp_path, small_groups="1"), model, {"x": values(1, 32, 8, 8)})


@pytest.mark.parametrize("draw", ["RandomNormalLike(x)", "Bernoulli(x)", "RandomUniform<shape = [64]>()"])
def test_each_run_draws_new_numbers(tmp_path, draw):
    used = session(parse(f"(float[64] x) => (float[64] y) {{ r = {draw} y = Add(x, r) }}"), tmp_path, small_groups="1")
    first, second = (used.run(None, {"x": np.full(64, 0.5, "f")})[0] for _ in range(2))
    assert (first != second).any()
