"""Open dimensions and state."""

import gc
import logging
import re
import weakref

import numpy as np
import onnx
import onnx.parser
import pytest
import rvgraph
import tiny_decoder
from tiny_decoder import logits_along, with_caches

RANDOM = np.random.default_rng(0)
PROMPT = [5, 17, 3]


@pytest.fixture
def log(caplog):
    caplog.set_level(logging.INFO, "rvgraph")
    return lambda start: [message for message in caplog.messages if message.startswith(start)]


@pytest.fixture(params=tiny_decoder.FORMS)
def decoder(request, tmp_path):
    return tiny_decoder.save(tmp_path / "decoder.onnx", request.param)


def tokens(count):
    return RANDOM.integers(0, tiny_decoder.VOCABULARY, count).tolist()


def load_with_state(path):
    model = rvgraph.load(path, rvgraph.Context(threads=1))
    model.add_state(*tiny_decoder.STATES)
    return model


def check_logits(step, path, text):
    peer, names = tiny_decoder.reference(path)
    np.testing.assert_allclose(
        logits_along(step, names, PROMPT, text), logits_along(peer, names, PROMPT, text), atol=2e-3
    )


def logits_of(session):
    return lambda inputs: session.run(inputs)["logits"]


@pytest.mark.parametrize("has_state", [False, True])
def test_2000_tokens_compile_a_few_times_and_keep_one_program(decoder, log, monkeypatch, has_state):
    programs, create = weakref.WeakSet(), rvgraph.Program.__init__
    monkeypatch.setattr(rvgraph.Program, "__init__", lambda self, handle: (create(self, handle), programs.add(self))[0])
    model = load_with_state(decoder) if has_state else rvgraph.load(decoder, rvgraph.Context(threads=1))
    check_logits(
        logits_of(model.session()) if has_state else with_caches(model.run, model.inputs), decoder, tokens(2000)
    )
    gc.collect()
    assert 2 <= len(log("compiled")) <= 12 and not log("not every")
    assert len(programs) == 1


def test_memory_follows_the_cache(decoder, resident_bytes):
    model = load_with_state(decoder)
    session = model.session()
    logits_along(logits_of(session), model.inputs, PROMPT, tokens(20))
    before = resident_bytes()
    for past in range(23, 2000):
        session.run(tiny_decoder.step_inputs(model.inputs, [1], past))
    assert resident_bytes() - before < 2 * sum(state.nbytes for state in session.states.values()) + 12e6


def test_a_session_can_be_reset_read_and_set(decoder):
    model, text = load_with_state(decoder), tokens(9)
    session, other = model.session(), model.session()
    check_logits(logits_of(session), decoder, text)
    assert {state.shape for state in session.states.values()} == {(1, 1, 12, tiny_decoder.HEAD)}
    inputs, states = tiny_decoder.step_inputs(model.inputs, [7], 12), session.states
    through_run, through_other = model.run(inputs | states), other.run(inputs | states)
    np.testing.assert_array_equal(through_other["logits"], session.run(inputs)["logits"])
    np.testing.assert_array_equal(through_run["logits"], through_other["logits"])
    np.testing.assert_array_equal(through_run["present.1.key"], session.states["past_key_values.1.key"])
    session.reset()
    assert not session.states
    check_logits(logits_of(session), decoder, text[::-1])


def test_a_refused_call_leaves_the_states(decoder):
    model = load_with_state(decoder)
    session = model.session()

    def step(inputs):
        with pytest.raises(ValueError, match="int64 cannot hold"):
            session.run(inputs | {"input_ids": inputs["input_ids"] + 0.5})
        return session.run(inputs)["logits"]

    check_logits(step, decoder, tokens(20))


def test_a_saved_file_keeps_its_bounds_and_states(decoder, tmp_path, log):
    model = load_with_state(decoder)
    model.bound("past", 0, 12)
    model.save(tmp_path / "decoder.rvg")
    compiled = rvgraph.load(tmp_path / "decoder.rvg")
    assert compiled.compile().dims["past"] == (0, 12) and compiled.states["present.0.key"] == "past_key_values.0.key"
    session = compiled.session()
    check_logits(logits_of(session), decoder, tokens(10))
    assert len(log("compiled")) == 1
    with pytest.raises(ValueError, match="dimension 'past' is 13, outside its bounds of 0 to 12"):
        session.run(tiny_decoder.step_inputs(model.inputs, [1], 13))


def running_sum():
    graph = rvgraph.Graph()
    x, seen = graph.input("x", ("batch", "length")), graph.input("seen", ("batch", "past"))
    graph.output("all", joined := graph.op("Concat", seen, x, axis=1))
    graph.output("sum", graph.op("ReduceSum", joined, axes=[1]))
    graph.add_state("all", "seen")
    return graph


def test_a_graph_has_open_dimensions_and_state(log):
    session, values = running_sum().session(), RANDOM.integers(-9, 9, (2, 600))
    for end in range(3, 601, 3):
        assert session.run({"x": values[:, end - 3 : end]})["sum"].tolist() == values[:, :end].sum(1).tolist()
    assert len(log("compiled")) <= 9


@pytest.mark.parametrize("length", [3, 50])
def test_a_refused_value_leaves_its_state(length):
    session = running_sum().session()
    for _ in range(2):
        session.run({"x": [[1, 2, 3]]})
    with pytest.raises(ValueError, match="input 'seen'"):
        session.run({"x": [[1]], "seen": np.full((1, length), "text")})
    assert session.run({"x": [[4]]})["sum"].tolist() == [16]


def test_states_may_be_set_to_one_another():
    graph = rvgraph.Graph()
    graph.output("new_a", graph.op("Negate", graph.input("a", (1,))))
    graph.output("new_b", graph.op("Abs", graph.input("b", (1,))))
    graph.add_state("new_*", "*")
    session = graph.session()
    session.run({"a": [1], "b": [2]})
    session.run({"a": session.states["b"], "b": session.states["a"]})
    assert {name: state.tolist() for name, state in session.states.items()} == {"a": [-2], "b": [1]}


def test_a_state_of_a_fixed_size_starts_with_zeros():
    graph = rvgraph.Graph()
    graph.output("new", graph.op("Add", graph.input("old", (-1, 2)), graph.input("x", ("old_axis0", 2))))
    graph.add_state("new", "old")
    session = graph.session()
    for _ in range(3):
        session.run({"x": [[1, 2]] * 3})
    assert session.states["old"].tolist() == [[3, 6]] * 3


def test_bounds_follow_the_sizes_unless_they_are_given(log):
    graph = rvgraph.Graph()
    graph.output("y", graph.op("Negate", graph.input("x", ("rows", "columns"))))
    graph.bound("columns", 0, 5)
    for shape, rows in ((6, 2), (1, 6)), ((3, 5), (1, 6)), ((7, 0), (1, 14)):
        assert graph.run({"x": np.ones(shape)})["y"].tolist() == (-np.ones(shape)).tolist()
        assert graph.dims == {"rows": rows, "columns": (0, 5)}
    assert len(log("compiled")) == 2
    with pytest.raises(ValueError, match="dimension 'columns' is 6, outside its bounds of 0 to 5"):
        graph.run({"x": np.ones((1, 6))})


@pytest.mark.parametrize(("squeezed", "compilations"), [("maxima", 2), ("x", 4)], ids=["batch", "all"])
def test_what_cannot_be_open_is_fixed(tmp_path, log, squeezed, compilations):
    """The rank of a Squeeze's result depends on the sizes that it is given."""
    text = f"""<ir_version: 10, opset_import: ["": 21]> g (float[batch, n] x) => (y) <int64[1] axes = {{1}}> {{
        maxima = ReduceMax(x, axes) y = Squeeze({squeezed}) }}"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "model.onnx")
    model = rvgraph.load(tmp_path / "model.onnx")
    for shape in (2, 6), (2, 3), (1, 6), (1, 1), (2, 6):
        x = RANDOM.standard_normal(shape, np.float32)
        np.testing.assert_array_equal(
            model.run({"x": x})["y"], (x if squeezed == "x" else x.max(1)).squeeze(), strict=True
        )
    assert len(log("compiled")) == compilations and "Squeeze" in log("not every")[0]


def test_a_size_that_the_open_program_refuses_is_compiled_alone(tmp_path):
    """An open axis must be as long as the border that wraps around it."""
    text = """<ir_version: 10, opset_import: ["": 21]> g (float[n] x) => (y) <int64[2] pads = {3, 0}> {
        y = Pad<mode = "wrap">(x, pads) }"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "model.onnx")
    model = rvgraph.load(tmp_path / "model.onnx")
    for x in map(np.arange, (5, 2, 9, 1)):
        assert model.run({"x": x})["y"].tolist() == np.pad(x, (3, 0), "wrap").tolist()


def test_bounds_that_together_outgrow_memory_are_given_up():
    graph = rvgraph.Graph()
    graph.output("y", graph.op("Negate", graph.input("x", ("rows", "columns"))))
    for shape in (400_000, 1), (1, 400_000), (3, 3):
        np.testing.assert_array_equal(graph.run({"x": np.ones(shape)})["y"], -np.ones(shape, "f"), strict=True)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda graph: graph.bound("lenght", 1, 4), "unknown dimension 'lenght'; the nearest is 'length'"),
        (lambda graph: graph.bound("length", 4, 1), "cannot go from 4 to 1"),
        (lambda graph: (graph.add_state("summ", "x"), graph.session().run({"x": [[1]]})), "nearest is 'sum'"),
        (lambda graph: graph.session().run({}), "['x'] have no values"),
        (lambda graph: graph.run({"x": [[1]], "seen": [[1], [2]]}), "'batch' is 2, but elsewhere 1"),
        (lambda graph: rvgraph.Graph().session(), "has no state"),
    ],
)
def test_slips_are_named(action, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        action(running_sum())
