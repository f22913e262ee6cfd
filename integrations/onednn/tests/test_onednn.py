"""C++ programs for oneDNN, linked with librvgraph_dnnl instead."""

import os
import re
import subprocess

import pytest
from clients import HEADERS, ROOT, build, onednn_library


def printed_by(command, **environment):
    return subprocess.run(command, capture_output=True, text=True, env={**os.environ, **environment}).stdout


@pytest.mark.parametrize("preset", ["host", "rv64"])
def test_a_program_needs_only_to_be_linked_again(preset, tmp_path):
    assert printed_by(build("onednn_program.cpp", preset, tmp_path)) == "ok\n"


@pytest.mark.parametrize("library", ["rvgraph", "onednn"])
def test_objects_answer_as_onednn_does(library, tmp_path):
    if library == "onednn":
        command = build("objects_program.cpp", "host", tmp_path, onednn_library())
    else:
        command = [*build("objects_program.cpp", "host", tmp_path), "refusals"]
    assert printed_by(command) == "ok strict\n"
    assert printed_by(command, ONEDNN_DEFAULT_FPMATH_MODE="BF16") == "ok bf16\n"
    assert printed_by(command, DNNL_DEFAULT_FPMATH_MODE="any") == "ok any\n"


def times_of(command, *arguments):
    """By primitive and layout of the weights: an execution's microseconds, and what asking again adds."""
    printed = printed_by([*command, *arguments], OMP_NUM_THREADS="1")
    print(printed)
    return {(name, layout): (float(a), float(b)) for name, layout, a, b in map(str.split, printed.splitlines())}


def test_the_cost_of_asking_again(tmp_path):
    times = times_of(build("timing_program.cpp", "host", tmp_path, options=["-O2"]), "tiny", "100000")
    assert len(times) == 4 and all(added < 2 for _, added in times.values())


def test_the_cost_of_plain_weights(tmp_path):
    program = build("timing_program.cpp", "rv64", tmp_path, options=["-O2"])[-1]
    times = times_of([ROOT / "bench/meter/k1-run", "--sysroot", ROOT / "build/sysroot", program], "large", "2")
    for name in ("matmul", "convolution"):
        assert times[name, "any"][0] < times[name, "plain"][0] / 1.5


def test_it_exports_all_of_the_api_and_nothing_else():
    headers = ("dnnl.h", "dnnl_common.h", "dnnl_debug.h", "dnnl_graph.h")
    text = "".join((HEADERS / "oneapi/dnnl" / name).read_text() for name in headers)
    symbols = subprocess.check_output(
        ["nm", "-Dj", "--defined-only", ROOT / "build/host/librvgraph_dnnl.so"], text=True
    )
    assert set(symbols.split()) == set(re.findall(r"DNNL_API\s+\*?(dnnl_\w+)\(", text))
