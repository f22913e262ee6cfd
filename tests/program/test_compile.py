"""`rvgraph compile`, .rvg files as MODEL, and the runtime library."""

import os
import re
import shutil
import subprocess

import numpy as np
import onnx
import onnxruntime
import pytest
from conftest import BUILD, ROOT, RUNNER

EXAMPLE = ROOT / "examples/ahead_of_time"
TINY = EXAMPLE / "tiny.onnx", "--shape", "image=1x3x8x8"
BOARD = "--target", "rv64gcv_zvl256b"
emulated = pytest.mark.skipif(not RUNNER, reason="needs the cross build")


def images(batch):
    return {"image": np.random.default_rng(batch).random((batch, 3, 8, 8), np.float32)}


def expected(inputs):
    return onnxruntime.InferenceSession(TINY[0]).run(None, inputs)[0]


def on_cpu(vlen):
    return {**os.environ, "VLEN": vlen}


def test_a_file_gives_the_bits_of_its_model_for_each_shape(rvgraph):
    rvgraph("compile", *TINY, "--shape", "image=3x3x8x8", "-o", "tiny")
    for inputs in images(1), images(3):
        scores = rvgraph.run("tiny", inputs, output="scores")
        assert scores.tobytes() == rvgraph.run(TINY[0], inputs, output="scores").tobytes()
        np.testing.assert_allclose(scores, expected(inputs), atol=1e-6)
    assert "none of the file's 2 entries" in rvgraph("bench", "tiny", "--shape", "image=2x3x8x8", status=1)


def test_explain_shows_the_files_own_partitions_and_target(rvgraph):
    def outline(report):
        return [(partition["pattern"], partition["steps"]) for partition in report["partitions"]]

    target = "--target", "rv64gcv_zvl512b"
    rvgraph("compile", *TINY, *target, "-o", "tiny.rvg")
    assert outline(rvgraph.json("explain", "tiny.rvg")) == outline(rvgraph.json("explain", *TINY, *target))
    assert "digraph" in rvgraph("explain", "tiny.rvg", "--format", "dot")


def test_a_file_is_compiled_again_for_another_target(rvgraph, tmp_path):
    rvgraph("compile", *TINY, *BOARD, "-o", "direct.rvg")
    rvgraph("compile", *TINY, "--target", "generic", "-o", "moved.rvg")
    rvgraph("compile", "moved.rvg", *BOARD, "-o", "moved.rvg")
    assert (tmp_path / "moved.rvg").read_bytes() == (tmp_path / "direct.rvg").read_bytes()


@pytest.mark.parametrize(
    ("implementation", "image", "weights", "op"),
    [
        ("gemm", "2,200", (200, 75), "MatMul"),
        ("direct", "1,64,9,9", (70, 32, 3, 3), "Conv<group = 2, strides = [2, 2]>"),
        ("winograd", "1,64,28,28", (140, 32, 3, 3), "Conv<group = 2>"),
        ("planar", "1,256,32,32", (2, 256, 3, 7), "Conv"),
        ("depthwise", "1,1000,8,8", (1000, 1, 3, 5), "Conv<group = 1000>"),
    ],
)
def test_a_file_holds_only_the_packed_form_of_its_weights(rvgraph, model, tmp_path, implementation, image, weights, op):
    path = model(f"(float[{image}] x) => (y) {{y = {op}(x, w)}}")
    proto, values = onnx.load(path), np.random.default_rng(0).random(weights, np.float32)
    proto.graph.initializer.append(onnx.numpy_helper.from_array(values, "w"))
    onnx.save(proto, path)
    assert implementation in rvgraph("explain", path, *BOARD)
    rvgraph("compile", path, *BOARD, "-o", "board.rvg")
    packed = rvgraph.json("explain", path, *BOARD)["weight_bytes"]
    assert (tmp_path / "board.rvg").stat().st_size < packed + values.nbytes / 2
    for source, name in (path, "direct.rvg"), ("board.rvg", "moved.rvg"):
        rvgraph("compile", source, "--target", "generic", "-o", name)
    assert (tmp_path / "moved.rvg").read_bytes() == (tmp_path / "direct.rvg").read_bytes()


@pytest.mark.parametrize(("dtype", "size"), [("float", 4), ("float", 400), ("float16", 400)])
def test_folded_nans_are_the_same_on_every_processor(rvgraph, model, dtype, size):
    tensor, zeros = f"{dtype}[{size}]", ",".join("0" * size)
    body = "{n = Div(z, z) y = Concat<axis = 0>(n, x)}"
    path = model(f"({tensor} x) => ({dtype}[?] y) <{tensor} z = {{{zeros}}}> {body}")
    y = rvgraph.run(path, {"x": np.ones(size)})
    assert y[:size].tobytes() == np.full(size, np.nan, y.dtype).tobytes()


def test_slips_are_refused(rvgraph, tmp_path):
    shutil.copy(TINY[0], tmp_path)
    assert "-o FILE is missing" in rvgraph("compile", *TINY, status=2)
    assert "replace the model" in rvgraph("compile", "tiny.onnx", *TINY[1:], "-o", "./tiny.onnx", status=1)
    assert "header's name" in rvgraph("compile", *TINY, "--emit", "asm", "-o", "t.h", status=1)
    assert "No space" in rvgraph("compile", *TINY, "-o", "/dev/full", status=1)
    assert [path.name for path in tmp_path.iterdir()] == ["tiny.onnx"]


def test_the_cache_folder_serves_the_second_run(rvgraph, tmp_path):
    first = rvgraph.run(TINY[0], images(1), "--cache", "cache", output="scores")
    inodes = {path: path.stat().st_ino for path in (tmp_path / "cache").iterdir()}
    assert rvgraph.run(TINY[0], images(1), "--cache", "cache", output="scores").tobytes() == first.tobytes()
    assert inodes and inodes == {path: path.stat().st_ino for path in (tmp_path / "cache").iterdir()}


@emulated
@pytest.mark.release
@pytest.mark.parametrize("target", ["generic", "rv64gcv_zvl128b", "rv64gcv_zvfh_zvl256b:x60"])
def test_both_builds_write_the_same_bytes(rvgraph, digits, tmp_path, target):
    for model in TINY, digits:
        rvgraph("compile", *model, "--target", target, "-o", "board.rvg")
        laptop = [ROOT / "build/host/rvgraph", "compile", *model, "--target", target, "-o", tmp_path / "laptop.rvg"]
        subprocess.run(laptop, check=True)
        assert (tmp_path / "laptop.rvg").read_bytes() == (tmp_path / "board.rvg").read_bytes()


@emulated
@pytest.mark.parametrize("vlen", ["128", "1024", "off"])
def test_a_file_runs_on_another_cpu(rvgraph, monkeypatch, vlen):
    rvgraph("compile", *TINY, *BOARD, "-o", "tiny.rvg")
    monkeypatch.setenv("VLEN", vlen)
    np.testing.assert_allclose(rvgraph.run("tiny.rvg", images(1), output="scores"), expected(images(1)), atol=1e-6)


@emulated
@pytest.mark.release
def test_the_runtime_is_small_and_needs_only_the_c_library(tmp_path):
    stripped = tmp_path / "runtime.so"
    subprocess.run(["riscv64-linux-gnu-strip", "-o", stripped, BUILD / "librvgraph_runtime.so"], check=True)
    assert stripped.stat().st_size < 300_000
    headers = subprocess.check_output(["riscv64-linux-gnu-objdump", "-p", stripped], text=True)
    assert set(re.findall(r"NEEDED\s+lib(\w+)", headers)) <= {"c", "m"}


def link(folder, *sources):
    flags = "-static", "-march=rv64gc", "-Wall", "-Werror", "-I.", f"-I{ROOT}/include", f"-L{BUILD}"
    command = ["riscv64-linux-gnu-gcc", *flags, *sources, "-lrvgraph_runtime", "-lm", "-o", "program"]
    subprocess.run(command, cwd=folder, check=True)
    return folder / "program"


def execute(*words, vlen="256"):
    return subprocess.run([*RUNNER, *words], env=on_cpu(vlen), capture_output=True, text=True)


@emulated
@pytest.mark.release
def test_the_static_example_maps_no_executable_memory(rvgraph, tmp_path):
    rvgraph("compile", *TINY, *BOARD, "--emit", "asm", "-o", "tiny.s")
    program = link(tmp_path, EXAMPLE / "linked.c", "tiny.s")
    traced = execute("-strace", program)
    assert (traced.returncode, traced.stdout) == (0, (EXAMPLE / "expected.txt").read_text())
    assert "exit_group" in traced.stderr and "PROT_EXEC" not in traced.stderr
    refused = execute(program, vlen="128")
    assert refused.returncode == 1 and "zvl256b" in refused.stderr and "zvl128b" in refused.stderr


@emulated
@pytest.mark.release
def test_the_runtime_loads_a_file_or_names_both_targets(rvgraph, tmp_path):
    rvgraph("compile", *TINY, *BOARD, "-o", "tiny.rvg")
    program = link(tmp_path, EXAMPLE / "load.c")
    traced = execute("-strace", program, tmp_path / "tiny.rvg")
    assert traced.stdout == (EXAMPLE / "expected.txt").read_text() and "PROT_EXEC" in traced.stderr
    refused = execute(program, tmp_path / "tiny.rvg", vlen="512")
    assert refused.returncode == 1 and re.search("zvl256b.*zvl512b.*cannot compile", refused.stderr)


@emulated
@pytest.mark.release
@pytest.mark.parametrize(("emit", "sources"), [("rvg", ["load.c"]), ("asm", ["linked.c", "tiny.s"])])
def test_the_runtime_runs_loops(rvgraph, tmp_path, emit, sources):
    rule = "fuse: '(feeders | Convolution | pooling | reduction | MatMul | SoftMax){2,64}', tile: 1"
    (tmp_path / "loops.yaml").write_text(f"rules: {{all: {{{rule}}}}}")
    words = *TINY, *BOARD, "--patterns", "loops.yaml"
    assert "loop  over" in rvgraph("explain", *words)
    rvgraph("compile", *words, "--emit", emit, "-o", "tiny.s" if emit == "asm" else "tiny.rvg")
    done = execute(link(tmp_path, EXAMPLE / sources[0], *sources[1:]), tmp_path / "tiny.rvg")
    assert (done.returncode, done.stdout) == (0, (EXAMPLE / "expected.txt").read_text())


MOVER = """
#include <graph/archive.h>
static unsigned vlen = 256;
unsigned current_vlen(void) { return vlen; }
__typeof__(rvg_program_execute) __real_rvg_program_execute;
rvg_status __wrap_rvg_program_execute(const rvg_program *p, const void *const *in, void *const *out, void *scratch)
{
    vlen = 1024;
    return __real_rvg_program_execute(p, in, out, scratch);
}
"""


@emulated
@pytest.mark.release
@pytest.mark.parametrize(("emit", "sources"), [("rvg", ["load.c"]), ("asm", ["linked.c", "tiny.s"])])
def test_the_runtime_refuses_to_run_after_a_move(rvgraph, tmp_path, emit, sources):
    """An emulator cannot change its VLEN, so a copy of the library has its reading of it replaced."""
    rvgraph("compile", *TINY, *BOARD, "--emit", emit, "-o", "tiny.s" if emit == "asm" else "tiny.rvg")
    copy = shutil.copy(BUILD / "librvgraph_runtime.a", tmp_path)
    for change in "--globalize-symbol", "--weaken-symbol":
        subprocess.run(["riscv64-linux-gnu-objcopy", change, "current_vlen", copy], check=True)
    (tmp_path / "mover.c").write_text(MOVER)
    program = link(tmp_path, EXAMPLE / sources[0], *sources[1:], "mover.c", copy, "-Wl,--wrap=rvg_program_execute")
    done = execute(program, tmp_path / "tiny.rvg")
    assert (done.returncode, done.stdout) == (1, "") and "a core with VLEN 1024" in done.stderr


@emulated
@pytest.mark.release
def test_names_stay_text_in_assembly_and_c(rvgraph, model, tmp_path):
    path = model("(float[4] x) => (float[4] y) { y = Relu(x) }", rename={"x": '*/ "é\n#error ??/', "y": "/* \\"})
    rvgraph("compile", path, *BOARD, "--emit", "asm", "-o", "2 nets.S")
    (tmp_path / "main.c").write_text(
        '#include "2 nets.h"\n'
        "int main(void) { rvg_program *p; return rvg_linked_archive_load(&model_2_nets_archive, 0, 0, 0, &p); }\n"
    )
    assert execute(link(tmp_path, "main.c", "2 nets.S")).returncode == 0


def test_without_winograd_a_file_is_small_and_stays_so(rvgraph, model, tmp_path):
    path = model("(float[1, 64, 28, 28] x) => (float[1, 64, 26, 26] y) { y = Conv(x, w) }")
    proto, weights = onnx.load(path), np.random.default_rng(0).random((64, 64, 3, 3), np.float32)
    proto.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    onnx.save(proto, path)
    rvgraph("compile", path, *BOARD, "-o", "fast.rvg")
    rvgraph("compile", path, *BOARD, "--no-winograd", "-o", "small.rvg")
    rvgraph("compile", "small.rvg", "--target", "rv64gcv_zvl512b", "-o", "again.rvg")
    fast, small, again = ((tmp_path / f"{name}.rvg").stat().st_size for name in ("fast", "small", "again"))
    assert max(small, again) < 1.2 * weights.nbytes
    assert 4 * weights.nbytes < fast < 5.3 * weights.nbytes
