"""No output destroys a file that the command reads, or a log that it is appended to."""

import json
import os

import numpy as np
import onnx
import pytest

RUN = "run net.onnx --input x=x.npy"
ASM = "--target rv64gcv_zvl256b --emit asm"


@pytest.fixture
def folder(rvgraph, model, tmp_path):
    proto = onnx.load(model("(float[4] x) => (float[4] y, float[4] z) { y = Add(x, w) z = Neg(y) }"))
    proto.graph.initializer.extend(onnx.numpy_helper.from_array(np.ones(4, "f"), name) for name in ("w", "unused"))
    options = {"save_as_external_data": True, "all_tensors_to_one_file": False, "size_threshold": 0}
    onnx.save(proto, tmp_path / "net.onnx", **options)
    np.save(tmp_path / "x.npy", np.arange(4, dtype="f"))
    (tmp_path / "rules.h").write_text("rules: {mine: {fuse: Add -> Negate}}")
    for link, target in {"link": "net.onnx", "data.h": "w", "here": ".", "dangling": "new", "twin.h": "twin.s"}.items():
        (tmp_path / link).symlink_to(target)
    os.link(tmp_path / "x.npy", tmp_path / "hard")
    rvgraph("compile", "net.onnx", "-o", "net.rvg")
    return tmp_path


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{RUN} --output y=net.onnx", "replace the model, net.onnx"),
        (f"{RUN} --output y=fine.npy --output z=link", "replace the model"),
        (f"{RUN} --output y=w", "external data"),
        (f"{RUN} --output y=hard", "an input, x.npy"),
        (f"{RUN} --output y=new --output z=here/new", "another output"),
        (f"{RUN} --output y=new --output z=dangling", "another output"),
        ("run net.rvg --input x=x.npy --output y=net.rvg", "replace the model"),
        ("bench net.rvg --trace net.rvg", "replace the model"),
        ("bench link --trace here/w", "external data"),
        ("bench net.onnx --patterns rules.h --trace rules.h", "a pattern file"),
        ("compile net.onnx -o w", "external data"),
        ("compile net.onnx -o unused", "external data"),
        ("compile net.rvg --patterns rules.h -o rules.h", "a pattern file"),
        (f"compile net.rvg {ASM} -o net.rvg", "replace the model"),
        (f"compile net.onnx {ASM} -o data.s", "external data"),
        (f"compile net.onnx {ASM} --patterns rules.h -o rules", "a pattern file"),
        (f"compile net.onnx {ASM} -o twin.s", "the same file"),
    ],
)
def test_no_output_replaces_a_file_that_is_needed(rvgraph, folder, line, message):
    before = contents(folder)
    assert message in rvgraph(*line.split(), status=1)
    assert contents(folder) == before


def test_what_loses_nothing_is_allowed(rvgraph, folder):
    before = contents(folder)
    rvgraph("compile", "net.rvg", "--map", "-o", "net.rvg")
    rvgraph(*RUN.split(), "--output", "y=/dev/null", "--output", "z=/dev/null")
    assert contents(folder).keys() == before.keys()
    rvgraph("run", "net.rvg", "--map", "--input", "x=x.npy", "--output", "y=dangling")
    assert np.load(folder / "new").tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize("name", ["/dev/stdout", "/dev/fd/{}", "log"])
@pytest.mark.parametrize("mode", ["a", "w"])
def test_a_trace_joins_the_log(rvgraph, folder, name, mode):
    with open(folder / "log", mode) as log:
        print("earlier", file=log, flush=True)
        streams = {"pass_fds": [log.fileno()]} if "fd" in name else {"stdout": log}
        rvgraph("bench", "net.onnx", "--runs", "1", "--trace", name.format(log.fileno()), **streams)
        print("later", file=log)
    first, rest = (folder / "log").read_text().split("\n", 1)
    trace, end = json.JSONDecoder().raw_decode(rest)
    assert first == "earlier" and trace["traceEvents"] and rest.endswith("later\n")
    assert ("median" in rest[end:]) == ("stdout" in streams)
