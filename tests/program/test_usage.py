import re

import pytest

COMMANDS = ["run", "explain", "bench", "patterns list", "patterns check", "patterns suggest", "support", "doctor"]


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help_and_the_manual_has_its_options(rvgraph, root, command):
    text = rvgraph(*command.split(), "--help")
    assert command in rvgraph("--help")
    assert text.startswith(f"usage: rvgraph {command}")
    manual = (root / "docs/program.md").read_text()
    assert [option for option in re.findall(r"^  (--[a-z-]+)", text, re.MULTILINE) if option not in manual] == []


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "usage: rvgraph COMMAND"),
        ("walk", "'walk' is not a whole command"),
        ("patterns", "'patterns' is not a whole command"),
        ("run", "MODEL is missing"),
        ("run a b", "unexpected argument 'b'"),
        ("run m --runs 3", "unknown option '--runs'"),
        ("run m -xy", "unknown option '-x'"),
        ("run m --input", "--input needs a value"),
        ("run m --input x.npy", "'x.npy' is not of the form NAME=FILE.npy"),
        ("run m --input x=a --input x=b", "'x' is given twice"),
        ("bench m --runs 0", "--runs: '0' is not a whole number from 1"),
        ("bench m --threads 2x", "--threads: '2x' is not a whole number"),
        ("bench m --format dot", "'dot' is not one of text|json"),
        ("explain m --fpmath fast", "'fast' is not one of strict|"),
        ("explain m --shape x=1x", "'1x' is not a shape"),
        ("explain m --shape x=-1", "'-1' is not a shape"),
        ("explain m --shape x=99999999999999999999", "is not a shape"),
        ("explain m --shape x=1x1x1x1x1x1x1x1x1", "more than 8 dimensions"),
    ],
)
def test_wrong_usage_exits_with_2(rvgraph, words, message):
    assert message in rvgraph(*words.split(), status=2)


def test_failures_exit_with_1_and_name_the_cause(rvgraph, digits):
    assert "absent.onnx" in rvgraph("run", "absent.onnx", status=1)
    assert "rv99" in rvgraph("support", "--target", "rv99", status=1)
    assert "no_such_rule" in rvgraph("explain", *digits, "--disable-rule", "no_such_rule", status=1)
    assert "pass --input pixels=FILE.npy" in rvgraph("run", *digits, status=1)
    assert "--shape pixels=" in rvgraph("bench", digits[0], status=1)
    assert "no input 'image'; it has 'pixels'" in rvgraph("bench", digits[0], "--shape", "image=1", status=1)
    assert "it has 'probabilities'" in rvgraph("run", *digits, "--output", "y=y.npy", status=1)
    assert "is f32[?,1,8,8], but --shape has the shape [8,8]" in rvgraph(
        "bench", digits[0], "--shape", "pixels=8x8", status=1
    )


def test_lost_output_is_a_failure(rvgraph, digits):
    with open("/dev/full", "w") as full:
        assert "No space left" in rvgraph("support", stdout=full, status=1)
        assert "No space left" in rvgraph("explain", *digits, stdout=full, status=1)


def test_support_gives_the_same_table_as_text_and_json(rvgraph):
    words = "support", "--target", "rv64gcv_zvl128b"
    table = rvgraph.json(*words)
    assert table["target"] == "rv64gcv_zvl128b"
    supported = {(row["primitive"], row["direction"]) for row in table["support"] if row["f32"] == "native"}
    assert ("convolution", "forward_inference_bias") in supported
    assert supported == set(re.findall(r"^(\w+) +(\w+) +f32\b", rvgraph(*words), re.MULTILINE))


def test_patterns_list_and_check(rvgraph, tmp_path):
    (tmp_path / "good.yaml").write_text("rules:\n  mine:\n    fuse: MatMul -> ReLU\n")
    (tmp_path / "bad.yaml").write_text("rules:\n  mine:\n    fuse: MatMul -> Relu\n")
    assert "1 rule is valid" in rvgraph("patterns", "check", "good.yaml")
    assert "mine  (fuse" not in rvgraph("patterns", "list")
    listing = rvgraph("patterns", "list", "--patterns", "good.yaml", "--disable-rule", "mine")
    assert re.search(
        r"^mine  \(fuse, priority 100, good.yaml:\d, disabled\)\n    MatMul -> ReLU$", listing, re.MULTILINE
    )
    assert re.search("bad.yaml:3:21.*Relu.*ReLU", rvgraph("patterns", "check", "bad.yaml", status=1))
