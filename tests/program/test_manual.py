"""The rules that the README and the tutorial show do what those pages say."""

import re
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest


@pytest.mark.parametrize("page", ["README.md", "docs/patterns.md"])
def test_the_first_rule_of_a_page_makes_a_loop_and_lowers_the_scratch(rvgraph, root, tmp_path, page):
    subprocess.run([sys.executable, root / "examples/patterns/make_block.py"], cwd=tmp_path, check=True)
    (tmp_path / "mine.yaml").write_text(re.search("```yaml\n(.*?)```", (root / page).read_text(), re.S)[1])
    mine, explain = (
        ("--patterns", "mine.yaml"),
        ("explain", "block.onnx", "--target", "rv64gcv_zvl256b", "--threads", "1"),
    )
    before, after = rvgraph.json(*explain), rvgraph.json(*explain, *mine)
    apart, (loop,) = ([step for part in report["partitions"] for step in part["steps"]] for report in (before, after))
    assert [step["primitive"] for step in apart] == ["matmul", "normalization"]
    assert [step["primitive"] for step in loop["steps"]] == ["matmul", "normalization"]
    assert loop["bytes"] == sum(step["bytes"] for step in apart) - 2 * 3136 * 96 * 4
    assert after["scratchpad_bytes"] < before["scratchpad_bytes"] / 3

    inputs = dict(zip(("x", "skip"), np.random.default_rng(0).standard_normal((2, 3136, 96), np.float32), strict=True))
    (wanted,) = onnxruntime.InferenceSession(tmp_path / "block.onnx").run(None, inputs)
    np.testing.assert_allclose(rvgraph.run("block.onnx", inputs, *mine), wanted, atol=1e-5)
