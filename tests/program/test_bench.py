import json
import re
from pathlib import Path

import pytest

PRODUCT = "(float[8, 16] x, float[16, 4] w) => (float[8, 4] y) { t = MatMul(x, w) y = Relu(t) }"


def test_it_reports_each_step(rvgraph, model):
    report = rvgraph.json("bench", model(PRODUCT), "--runs", "3", "--threads", "1")
    (step,) = [step for step in report["steps"] if step["primitive"] == "matmul"]
    assert (step["post_ops"], step["flops"], step["bytes"]) == (["relu"], 2 * 8 * 16 * 4, 4 * (128 + 64 + 32))
    assert step["gflops"] == pytest.approx(step["flops"] / step["median_us"] / 1000, rel=0.02, abs=0.001)
    assert 0 < step["median_us"] <= report["median_us"]
    assert report["min_us"] <= report["median_us"] <= report["max_us"]
    assert (report["runs"], report["threads"]) == (3, 1)
    assert report["load_us"] > 0
    assert re.search(r"^ +\d+ +[\d.]+ +[\d.]+ +896 .* matmul .* \+ relu$", rvgraph("bench", model(PRODUCT)), re.M)


def test_a_loop_is_timed_as_one_step_and_lists_its_own(rvgraph, model, tmp_path):
    (tmp_path / "mine.yaml").write_text("rules: {mine: {fuse: MatMul -> SoftMax, tile: 3}}")
    words = "bench", model(PRODUCT.replace("Relu", "Softmax")), "--patterns", "mine.yaml"
    (loop,) = rvgraph.json(*words, "--trace", "trace.json")["steps"]
    assert (loop["primitive"], loop["shape"], loop["tile"], loop["cached_bytes"]) == ("loop", [8, 4], [3, 4], 48)
    assert [(step["primitive"], step["bytes"]) for step in loop["steps"]] == [("matmul", 768), ("softmax", 128)]
    assert loop["median_us"] > 0 and loop["bytes"] == 896
    event = json.loads((tmp_path / "trace.json").read_text())["traceEvents"][1]
    assert (event["name"], event["args"]["steps"]) == ("loop", loop["steps"])
    lines = r" 896 .* loop over f32\[8,4\] in tiles of \[3,4\]\n +768 .* matmul .*\n +128 .* softmax "
    assert re.search(lines, rvgraph(*words))


def test_made_up_indices_are_in_range(rvgraph, model):
    path = model("(float[2, 3] table, int64[N] i) => (float[N, 3] y) { y = Gather(table, i) }")
    assert rvgraph.json("bench", path, "--shape", "i=50")["median_us"] > 0


def test_the_trace_nests_steps_in_runs(rvgraph, digits, tmp_path):
    steps = rvgraph.json("bench", *digits, "--runs", "2", "--trace", "trace.json")["steps"]
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert [event["name"] for event in events] == ["run", *(step["primitive"] for step in steps)] * 2
    run = events[len(steps) + 1]
    for event in events[len(steps) + 2 :]:
        assert event["ph"] == "X"
        assert run["ts"] <= event["ts"] and event["ts"] + event["dur"] <= run["ts"] + run["dur"]


def test_the_perf_map_names_generated_kernels(rvgraph, model):
    before = set(Path("/tmp").glob("perf-*.map"))
    if rvgraph.json("bench", model(PRODUCT), "--perf-map")["steps"][-1]["kernel"] != "rvv":
        pytest.skip("this CPU runs no generated code")
    (path,) = set(Path("/tmp").glob("perf-*.map")) - before
    text = path.read_text()
    path.unlink()
    assert re.search(r"^[0-9a-f]+ [0-9a-f]+ .*gemm", text, re.M)


def test_slow_steps_are_marked_only_where_the_limits_are_known(rvgraph, model, root):
    """An exact remainder takes over a hundred instructions. The meter is the K1 that the tests have."""
    path = model("(float[8192] x) => (float[8192] y, float[] z) { y = Mod <fmod = 1> (x, x) z = ReduceSum(x) }")
    words = "bench", path, "--threads=1", "--warmup=0", "--runs=1"
    if "limits   not known" in rvgraph(*words):
        assert not any({"slow", "of_limit"} & set(step) for step in rvgraph.json(*words)["steps"])
    if len(rvgraph.words) == 1:
        return
    rvgraph.words[:1] = root / "bench/meter/k1-run", "--sysroot", root / "build/sysroot"
    steps = {step["primitive"]: step for step in rvgraph.json(*words)["steps"]}
    assert (steps["eltwise"]["slow"], steps["reduction"]["slow"]) == (True, False)
    assert steps["eltwise"]["of_limit"] == pytest.approx(65536 / 7300 / steps["eltwise"]["median_us"], rel=0.01)
    assert re.findall(r"(\w+)  <-- slow", rvgraph(*words)) == ["fmod"]


@pytest.mark.parametrize(("side", "factor"), [(13, 3), (28, 2)])
def test_small_planes_are_enlarged_near_the_speed_of_memory(rvgraph, model, root, side, factor):
    if len(rvgraph.words) == 1:
        pytest.skip("it needs the meter")
    path = model(f"""(float[1, 16, {side}, {side}] x) => (float[1, 16, ?, ?] y)
        <float[4] scales = {{1, 1, {factor}, {factor}}}> {{ y = Resize(x, "", scales) }}""")
    rvgraph.words[:1] = root / "bench/meter/k1-run", "--sysroot", root / "build/sysroot"
    assert rvgraph.json("bench", path, "--threads=1", "--warmup=1", "--runs=1")["steps"][-1]["of_limit"] > 0.4
