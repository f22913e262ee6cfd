import os
import re

import onnxruntime
import pytest


def test_fuse(start):
    printed = start("example_fuse")()
    assert "1 partition" in printed
    assert printed.endswith("y = [[5.5, 0], [14.5, 5]]\n")


def test_primitive(start, root):
    printed = start("example_primitive")()
    assert printed == "y = [[5.5, 0], [14.5, 5]]\ny = [[11, 0], [29, 10]]\n1 miss, 1 hit\n"
    page, source = ((root / name).read_text() for name in ("docs/primitives.md", "examples/primitive.c"))
    assert re.search("```c\n(.*?)```", page, re.S)[1] in source
    assert printed in page


def test_append(start):
    rows = ["3 rows: 111 222 333 444", "5 rows: 122 244 366 488", "6 rows: 123 246 369 492"]
    assert start("example_append")().splitlines() == rows


def test_classify(start, digits, held_out):
    pixels, labels = held_out
    predicted = onnxruntime.InferenceSession(digits[0]).run(None, {"pixels": pixels})[0].argmax(1)
    *_, label_line, predicted_line, _, total = start("example_classify")(
        digits[0], digits[0].with_name("held_out.csv")
    ).splitlines()
    assert label_line.split() == ["label", *(f"{label:.0f}" for label in labels[:8])]
    assert predicted_line.split() == ["predicted", *map(str, predicted[:8])]
    assert total.startswith(f"{(predicted == labels).sum()} of 300 right")
    assert (predicted == labels).mean() > 0.95


@pytest.mark.skipif(bool(os.environ.get("RUNNER")), reason="it takes 40 s under emulation")
def test_learn(start, root):
    printed = start("example_learn")(root / "examples/digits/training.csv", root / "examples/digits/held_out.csv")
    assert int(printed.split(" of 300 ")[0]) > 0.95 * 300
