"""--dim and --state."""

import re

import numpy as np
import onnxruntime
import pytest
import tiny_decoder
from test_explain import drawn

LAYER = """(float[batch, length, 2] x) => (float[batch, length, 2] y) <float[2, 2] w = {1, 2, 3, 4}> {
    h = MatMul(x, w) y = Softmax(h) }"""
COUNTER = "(float[2] x, float[2] old) => (float[2] new, float[2] y) { new = Add(old, x) y = Mul(old, x) }"
STATES = "--state", "=".join(tiny_decoder.STATES)
RVV = "--target", "rv64gcv_zvl256b"


def values(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def bounds(report):
    return {dim["name"]: (dim["low"], dim["high"]) for dim in report["dims"]}


def check(rvgraph, compiled, path, x, *words):
    wanted = onnxruntime.InferenceSession(path).run(None, {"x": x})[0]
    np.testing.assert_allclose(rvgraph.run(compiled, {"x": x}, *words), wanted, atol=1e-5, strict=True)


@pytest.fixture
def decoder(tmp_path):
    return tiny_decoder.save(tmp_path / "decoder.onnx", "grouped")


def test_one_entry_serves_every_size_within_the_bounds(rvgraph, model):
    path, ranges = model(LAYER), ("--dim", "batch=1..3", "--dim", "length=0..20")
    rvgraph("compile", path, *ranges, "-o", "open.rvg")
    assert bounds(rvgraph.json("explain", "open.rvg")) == {"batch": (1, 3), "length": (0, 20)}
    for shape in (1, 1, 2), (3, 20, 2), (2, 7, 2), (2, 0, 2):
        check(rvgraph, "open.rvg", path, values(*shape))
    check(rvgraph, path, path, values(2, 7, 2), *ranges)
    for source in ("open.rvg",), (path, *ranges):
        refusal = rvgraph("bench", *source, "--shape", "x=1x21x2", status=1)
        assert "dimension 'length' is 21, outside its bounds of 0 to 20" in refusal


@pytest.mark.parametrize(
    ("words", "wanted"),
    [
        ((), {"batch": (1, 8), "length": (1, 2048)}),
        (("--dim", "batch=2"), {"length": (1, 2048)}),
        (("--dim", "length=4..9"), {"batch": (1, 8), "length": (4, 9)}),
        (("--shape", "x=2x5x2"), {}),
        (("--shape", "x=2x5x2", "--dim", "length=1..9"), {"length": (1, 9)}),
    ],
)
def test_what_no_option_fixes_is_open(rvgraph, model, words, wanted):
    rvgraph("compile", model(LAYER), *words, "-o", "open.rvg")
    assert (
        bounds(rvgraph.json("explain", "open.rvg")) == bounds(rvgraph.json("explain", model(LAYER), *words)) == wanted
    )


def test_compile_tells_its_defaults(rvgraph, decoder):
    notes = rvgraph.notes("compile", decoder, "--dim", "length=1..64", "-o", "decoder.rvg")
    assert "--dim past=0..2048" in notes and "--dim batch=1" in notes and "--dim length" not in notes
    assert bounds(rvgraph.json("explain", decoder, "--dim", "past=0..2100"))["total"] == (1, 2100)


def test_what_cannot_be_open_is_named_and_fixed(rvgraph, model):
    """The rank of a Squeeze's result depends on the sizes that it is given."""
    text = "(float[batch, n] x) => (y) <int64[1] axes = {{1}}> {{ maxima = ReduceMax(x, axes) y = Squeeze({}) }}"
    path = model(text.format("maxima"))
    assert re.search("Squeeze.*--dim batch=1", rvgraph.notes("compile", path, "-o", "m.rvg"), re.DOTALL)
    assert bounds(rvgraph.json("explain", "m.rvg")) == {"n": (1, 2048)}
    assert re.search("not every.*Squeeze", rvgraph("explain", path))
    path = model(text.format("x"))
    assert re.search("Squeeze.*--shape x=", rvgraph("compile", path, "-o", "m.rvg", status=1))
    check(rvgraph, path, path, values(1, 5), "--dim", "batch=1..4", "--dim", "n=1..9")


def test_without_sizes_or_bounds_there_are_partitions_but_no_steps(rvgraph, model):
    unread = ", ".join(f"float[n{i}] unread{i}" for i in range(64))
    path = model(f"(float[n] x, {unread}) => (y) {{ y = Relu(x) }}")
    (partition,) = rvgraph.json("explain", path)["partitions"]
    assert (partition["ops"], partition["steps"]) == (["ReLU"], []) and partition["why_no_steps"]
    assert "past the limit of 64" in rvgraph("explain", path)


def test_bench_lists_the_plan_that_ran_and_no_rates(rvgraph, decoder):
    rvgraph("compile", decoder, *STATES, "--dim", "length=1..16", "-o", "decoder.rvg")
    partitions = rvgraph.json("explain", "decoder.rvg")["partitions"]
    for length, plan in (1, "one_row_steps"), (5, "steps"):
        words = "bench", "decoder.rvg", "--dim", f"length={length}", "--dim", "past=4", "--dim", f"total={4 + length}"
        steps = rvgraph.json(*words, "--runs", "1")["steps"]
        assert sorted(step["flops"] for step in steps) == sorted(s["flops"] for p in partitions for s in p[plan])
        assert not any("gflops" in step for step in steps)
    text = rvgraph(*words, "--runs", "1")
    assert "length = 5" in text and not re.search(r"\d GFLOPS", text)
    fixed = rvgraph.json("bench", decoder, *STATES, "--dim", "batch=1", *words[2:], "--runs", "1")["steps"]
    assert {step["primitive"] for step in fixed if "gflops" not in step} == {"scatter", "attention"}


def test_an_input_that_decides_a_length_is_a_dimension(rvgraph, model):
    path = model("(int64 n) => (y) <int64 zero = {0}, int64 one = {1}> { y = Range(zero, n, one) }")
    rvgraph("compile", path, "--dim", "n_value=0..9", "-o", "range.rvg")
    for n in 0, 4, 9:
        assert rvgraph.run("range.rvg", {"n": np.array(n)}).tolist() == list(range(n))
    assert "n_value = 5" in rvgraph("bench", "range.rvg", "--dim", "n_value=5")
    assert "dimension 'n_value' is 9, outside" in rvgraph(
        "run", path, "--input", "n=in0.npy", "--dim", "n_value=1..5", status=1
    )
    assert rvgraph.run(path, {"n": np.array(-2)}, "--dim", "n_value=0..9").tolist() == []


def test_a_state_is_read_and_written(rvgraph, model):
    inputs = {"x": np.float32([1, 2]), "old": np.float32([10, 20])}
    rvgraph("compile", model(COUNTER), "--state", "new=old", "-o", "counter.rvg")
    for source in ("counter.rvg",), ("counter.rvg", "--state", "new=old"), (model(COUNTER), "--state", "new=old"):
        assert rvgraph.run(source[0], inputs, *source[1:], output="new").tolist() == [11, 22]
        assert rvgraph.run(source[0], inputs, *source[1:], output="y").tolist() == [10, 40]


def test_every_run_of_bench_starts_from_the_given_state(rvgraph, model, tmp_path):
    """A second step from the first one's result would gather outside the table."""
    path = model("""(int64[1] at) => (int64[1] next, float[1] y) <float[2] table = {1, 2}, int64 step = {5}> {
        y = Gather(table, at) next = Add(at, step) }""")
    np.save(tmp_path / "at.npy", [1])
    assert rvgraph.json("bench", path, "--state", "next=at", "--input", "at=at.npy")["median_us"] > 0


@pytest.mark.parametrize("form", tiny_decoder.FORMS)
def test_a_cache_grows_in_place(rvgraph, tmp_path, form):
    path = tiny_decoder.save(tmp_path / "decoder.onnx", form, layers=1)
    peer = onnxruntime.InferenceSession(path)
    inputs = tiny_decoder.step_inputs([port.name for port in peer.get_inputs()], [4, 5], 3)
    inputs |= {f"past_key_values.0.{kind}": values(1, 1, 3, tiny_decoder.HEAD) for kind in ("key", "value")}
    rvgraph("compile", path, *STATES, "-o", "decoder.rvg")
    for source, output in ("decoder.rvg", "logits"), ("decoder.rvg", "present.0.key"), (path, "present.0.key"):
        got = rvgraph.run(source, inputs, *STATES, output=output)
        np.testing.assert_allclose(got, peer.run([output], inputs)[0], atol=1e-4, strict=True)


def test_each_format_shows_dimensions_states_and_plans(rvgraph, decoder):
    words = "explain", decoder, *STATES, "--dim", "length=1..16", *RVV
    report = rvgraph.json(*words)
    assert report["one_row_dims"] == ["length"] and len(report["states"]) == 4
    assert {"output": "present.1.key", "input": "past_key_values.1.key"} in report["states"]
    text, listing, picture = (rvgraph(*words, "--format", kind) for kind in ("text", "asm", "dot"))
    for shown in text, listing, "\n".join(drawn(picture)[0]):
        assert re.search(r"dim\s+length: 1 to 16", shown) and "when length = 1" in shown and "for one row" in shown
    assert "f32[1,length,97]" in text and "f32[1,length,97]" in picture
    assert "state 'present.1.key' updates 'past_key_values.1.key'" in text and picture.count("label=state") == 4


def test_the_name_of_a_dimension_stays_text(rvgraph, model):
    name = 'a"\\b\n<&'
    path = model(LAYER, rename={"length": name})
    assert name in bounds(rvgraph.json("explain", path))
    assert 'dim   a"\\b\\x0a<&: 1 to 2048' in rvgraph("explain", path)
    assert any('a"\\b\\x0a<&' in line for line in drawn(rvgraph("explain", path, "--format", "dot"))[0])


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("compile MODEL --dim lenght=1..4", 1, "unknown dimension 'lenght'; the nearest is 'length'"),
        ("compile MODEL --dim length=4..1", 2, "'1' is not a whole number from 4 to"),
        ("compile MODEL --dim length=1..", 2, "'' is not a whole number"),
        ("compile MODEL --dim length=1..4 --dim length=1..5", 2, "'length' is given twice"),
        ("compile MODEL --state presnt.0.key=past_key_values.0.key", 1, "the nearest is 'present.0.key'"),
        ("compile MODEL --state present*=past*", 1, "unknown input 'past.0.key'; the nearest is"),
        ("compile MODEL --state logits=input_ids", 1, "differ in type or rank"),
        ("bench MODEL --dim length=2 --shape input_ids=1x3", 1, "dimension 'length' is 3"),
        ("bench FILE --dim lenght=1..4", 1, "unknown open dimension 'lenght'; the nearest is 'length'"),
        ("bench FILE --dim length=1..17", 1, "dimension 'length' would be 17, outside its bounds of 1 to 16"),
        ("bench FILE --dim length=1 --dim total=1", 1, "--dim past=1"),
        ("bench FILE --dim length=2 --dim past=0 --dim total=3 --shape input_ids=1x3", 1, "the inputs give it 3"),
        ("compile FILE --dim length=4", 1, "--dim cannot fix 'length' in a compiled file"),
        ("compile FILE --state present*=past_key_values*", 1, "no state in this file"),
    ],
)
def test_slips_are_named(rvgraph, decoder, words, status, message):
    if "FILE" in words:
        rvgraph("compile", decoder, "--dim", "length=1..16", "-o", "FILE")
    words = words.replace("MODEL", decoder.name).split() + ["-o", "out.rvg"] * words.startswith("compile")
    assert message in rvgraph(*words, status=status)
