"""What `--fpmath f16` makes of an f32 model, as `explain` and a compiled file show it."""

import pytest

MODEL = """(float[16, 32] x, float[32, 32] w, int64[16, 32] positions) => (float[16, 32] y, float[16, 32] z) {
    a = MatMul(x, w) r = Relu(a) y = MatMul(r, w) p = Cast<to = 1>(positions) z = MatMul(p, w) }"""


def products_in_f16(report):
    steps = [step for part in report["partitions"] for outer in part["steps"] for step in outer.get("steps", [outer])]
    return sum(step.get("computes_in_f16", False) for step in steps if step["primitive"] == "matmul")


@pytest.mark.parametrize(
    ("target", "mode", "count"), [("rv64gcv_zvfh", "f16", 2), ("rv64gcv_zvfh", "strict", 0), ("rv64gcv", "f16", 0)]
)
def test_products_of_activations_are_in_f16_and_that_of_positions_is_not(rvgraph, model, target, mode, count):
    words = model(MODEL), "--target", f"{target}_zvl256b", "--fpmath", mode
    assert products_in_f16(rvgraph.json("explain", *words)) == count
    assert rvgraph("explain", *words).count("rvv, f16)") == count
