"""examples/generate, on tiny seeded decoders."""

import pytest
import tiny_decoder

STATES = "--state", "=".join(tiny_decoder.STATES)
PROMPT = [(7 * n + 3) % tiny_decoder.VOCABULARY for n in range(70)]  # longer than one chunk


@pytest.fixture
def generate(start):
    return lambda *words, **options: start("example_generate")("decoder.rvg", *map(str, words), **options)


@pytest.mark.parametrize("form", ["grouped", "plain"])
def test_its_tokens_are_onnxruntimes(rvgraph, generate, tmp_path, form):
    path = tiny_decoder.save(tmp_path / "decoder.onnx", form)
    rvgraph("compile", path, *STATES, "-o", "decoder.rvg")
    wanted = tiny_decoder.greedy_tokens(path, PROMPT, 20)
    assert len(set(wanted)) > 8
    assert list(map(int, generate("-n", 20, "-j", 1, *PROMPT).split())) == wanted
    timed = [line.split() for line in generate("-t", "-e", wanted[5], *PROMPT).splitlines()]
    assert [int(token) for token, _ in timed] == wanted[: wanted.index(wanted[5])]
    assert timed and all(int(microseconds) > 0 for _, microseconds in timed)


def test_failures_name_their_cause(rvgraph, generate, tmp_path):
    path = tiny_decoder.save(tmp_path / "decoder.onnx", "grouped", layers=1)
    assert "decoder.rvg" in generate(1, status=1)
    assert "usage" in generate(status=2)
    rvgraph("compile", path, "-o", "decoder.rvg")
    assert "'past_key_values.0.key' is no state" in generate(1, status=1)
    rvgraph("compile", path, *STATES, "--dim", "past=0..8", "-o", "decoder.rvg")
    assert "dimension 'past' is 9, outside its bounds of 0 to 8" in generate(1, 2, status=1)
    assert "'x' is not a token id" in generate(1, "x", status=1)
    assert "ind" in generate(tiny_decoder.VOCABULARY, status=1)
