import re
import subprocess
from random import Random
from xml.etree import ElementTree

import numpy as np
import pytest

RVV = "--target", "rv64gcv_zvl256b"
TWO_PRODUCTS = "(float[4, 4] x) => (float[4, 4] y) { t = MatMul(x, x) y = MatMul(t, t) }"
PAIR = """(float[2, 64, 8] x, float[8, 48] w, float[48, 4] v) => (float[2, 64, 4] y) {
    t = MatMul(x, w) r = Relu(t) y = MatMul(r, v) }"""


def steps_of(report):
    """With each loop's steps in its place."""
    steps = [step for partition in report["partitions"] for step in partition["steps"]]
    return [inner for step in steps for inner in step.get("steps", [step])]


@pytest.fixture
def rule(tmp_path):
    def save(text):
        (tmp_path / "mine.yaml").write_text(f"rules: {{mine: {{{text}}}}}")
        return "--patterns", "mine.yaml"

    return save


def test_the_demo_is_fused_and_runs_on_rvv(rvgraph, digits):
    report = rvgraph.json("explain", *digits, *RVV)
    assert all(partition["supported"] for partition in report["partitions"])
    assert {step["kernel"] for step in steps_of(report)} <= {"rvv", "none"}
    convolutions = [step for step in steps_of(report) if step["primitive"] == "convolution"]
    assert [step["post_ops"].count("relu") for step in convolutions] == [1, 1]
    portable = rvgraph.json("explain", *digits, "--target", "generic")
    assert {step["kernel"] for step in steps_of(portable)} <= {"generic", "none"}


def test_removing_a_rule_changes_the_partitions_and_not_the_results(rvgraph, model, tmp_path):
    """The rule is the user's, and joins two ops that no shipped rule does."""
    path = model(TWO_PRODUCTS)
    (tmp_path / "with.yaml").write_text("rules:\n  mine:\n    fuse: MatMul -> MatMul\n")
    (tmp_path / "without.yaml").write_text("rules:\n  other:\n    fuse: MaxPool -> MaxPool\n")
    x = np.arange(16, dtype=np.float32).reshape(4, 4)
    for file, patterns in ("with.yaml", ["mine"]), ("without.yaml", ["single", "single"]):
        report = rvgraph.json("explain", path, "--patterns", file)
        assert [partition["pattern"] for partition in report["partitions"]] == patterns
        np.testing.assert_array_equal(rvgraph.run(path, {"x": x}, "--patterns", file), x @ x @ x @ x)


def test_switching_off_shipped_rules_changes_the_partitions_and_not_the_results(rvgraph, digits, held_out):
    def outcome(*words):
        partitions = rvgraph.json("explain", *digits, *words)["partitions"]
        return partitions, rvgraph.run(digits[0], {"pixels": held_out[0][:1]}, *words, output="probabilities")

    fused, expected = outcome()
    rule = next(partition["pattern"] for partition in fused if "Convolution" in partition["ops"])
    for words in ("--disable-rule", rule), ("--no-fusion",):
        partitions, got = outcome(*words)
        assert len(partitions) > len(fused)
        assert rule not in [partition["pattern"] for partition in partitions]
        np.testing.assert_allclose(got, expected, atol=1e-6)


def test_an_edge_names_the_closest_rule(rvgraph, model):
    path = model(TWO_PRODUCTS)
    (edge,) = rvgraph.json("explain", path)["edges"]
    assert (edge["from"], edge["to"], edge["tensor"]) == (0, 1, "t")
    assert edge["rule"] and edge["check"]
    assert f"to partition 1 by 't': closest rule {edge['rule']}: {edge['check']}" in rvgraph("explain", path)


def test_each_idle_rule_of_the_user_says_what_stopped_it(rvgraph, model, tmp_path):
    path = model("(float[4] x) => (float[4] y, float[4] e) { e = Exp(x) n = Neg(e) y = Abs(n) }")
    (tmp_path / "mine.yaml").write_text("""rules:
      fires: {fuse: Negate -> Abs, priority: 2}
      late: {fuse: Exp -> Negate, priority: 1}
      other: {fuse: Exp -> Tanh, priority: 3}
      absent: {fuse: MaxPool -> Abs, priority: 3}
      chain: {fuse: "Negate{1,2} -> Abs", priority: 0}
      off: {fuse: MaxPool -> Abs, enabled: false}
      shared: {match: Abs(-Exp(x)), replace: Exp(x)}
      narrow: {match: Abs(-x), replace: Abs(x), where: x.rank == 2}
    """)
    idle = rvgraph.json("explain", path, "--patterns", "mine.yaml")["idle_rules"]
    checks = {entry["rule"]: entry["check"] for entry in idle}
    assert sorted(checks) == ["absent", "chain", "late", "narrow", "other", "shared"]
    assert "no op for it to start at" in checks["absent"]
    assert "the rule 'fires' took Negate" in checks["late"]
    assert "the rule 'fires' took Negate" in checks["chain"]
    assert "'x.rank == 2' does not hold" in checks["narrow"]
    assert "it wants Tanh, and found " in checks["other"]
    assert "reads the result of Exp" in checks["shared"]
    assert f"rule late applied nowhere: {checks['late']}" in rvgraph("explain", path, "--patterns", "mine.yaml")


def test_asm_lists_vector_code_for_each_rvv_step(rvgraph, digits):
    listings = re.split(r"^# partition ", rvgraph("explain", *digits, *RVV, "--format", "asm"), flags=re.M)[1:]
    steps = [step for part in rvgraph.json("explain", *digits, *RVV)["partitions"] for step in part["steps"]]
    for listing, step in zip(listings, steps, strict=True):
        assert step["primitive"] in listing.splitlines()[0]
        assert ("vset" in listing) == (step["kernel"] == "rvv")


def test_each_format_shows_a_loop_with_its_tile_and_its_steps(rvgraph, model, rule):
    words = "explain", model(PAIR), *RVV, *rule("fuse: MatMul -> ReLU -> MatMul, tile: 5")
    ((loop,),) = [partition["steps"] for partition in rvgraph.json(*words)["partitions"]]
    assert (loop["primitive"], loop["kernel"], loop["shape"]) == ("loop", "rvv", [2, 64, 4])
    assert (loop["axes"], loop["tile"], loop["cached_bytes"]) == ([0, 1], [1, 5, 4], 5 * 48 * 4)
    assert [(step["primitive"], step["post_ops"]) for step in loop["steps"]] == [("matmul", ["relu"]), ("matmul", [])]
    assert loop["bytes"] == sum(step["bytes"] for step in loop["steps"]) == 4 * (128 * 8 + 8 * 48 + 48 * 4 + 128 * 4)
    lines = r"loop +over axes 0, 1 of f32\[2,64,4\] in tiles of \[1,5,4\]: 960 bytes stay in cache\n"
    lines += r".*matmul \(\w+, rvv\) \+ relu\n.*matmul \(\w+, rvv\)\n"
    picture = "\n".join(drawn(rvgraph(*words, "--format", "dot"))[0]) + "\n"
    for text in rvgraph(*words), rvgraph(*words, "--format", "asm"), picture:
        assert re.search(lines, text) and "only grouped" not in text


def test_a_loop_is_generic_if_any_of_its_steps_is(rvgraph, model, rule):
    words = "explain", model(PAIR), "--target", "generic", *rule("fuse: MatMul -> ReLU -> MatMul, tile: 5")
    assert [step["kernel"] for step in rvgraph.json(*words)["partitions"][0]["steps"]] == ["generic"]


@pytest.mark.parametrize(
    ("body", "text", "why_apart", "why_grouped"),
    [
        ("t = MatMul(x, x) y = MatMul(t, x)", "fuse: MatMul -> MatMul", "stays in cache", "runs apart"),
        ("t = Softmax<axis=0>(x) y = Softmax(t)", "fuse: SoftMax -> SoftMax, tile: 2", "needs all", "runs apart"),
        (
            "t = Softmax(x) u = Softmax<axis=0>(x) y = Concat<axis=0>(t, u)",
            "fuse: 'Concat(SoftMax, SoftMax)'",
            "",
            "no step",
        ),
    ],
)
def test_a_partition_that_is_only_grouped_says_why(rvgraph, model, rule, body, text, why_apart, why_grouped):
    words = "explain", model(f"(float[4, 4] x) => (float[?, 4] y) {{ {body} }}"), *rule(text)
    (partition,) = rvgraph.json(*words)["partitions"]
    reason = partition["steps"][0].get("why_apart", "")
    assert why_apart in reason and bool(reason) == bool(why_apart)
    assert why_grouped in partition["why_only_grouped"]
    for shown in rvgraph(*words), " ".join(drawn(rvgraph(*words, "--format", "dot"))[0]):
        assert f"only grouped: {partition['why_only_grouped']}" in shown
        assert (f"apart from its reader: {reason}" in shown) == bool(reason)


@pytest.mark.parametrize(
    ("head", "primitives", "why_apart"),
    [
        ("t = Softmax<axis=0>(x)", ["softmax", "loop"], "needs all"),
        ("s = Softmax<axis=0>(x) t = MatMul(x, s)", ["loop", "softmax"], "a loop without its reader saves more"),
    ],
)
def test_a_step_that_only_another_loop_could_hold_says_why(rvgraph, model, rule, head, primitives, why_apart):
    """The product can share a loop over columns with the steps before it, or one over rows with the last."""
    path = model(f"(float[64, 64] x) => (float[64, 64] y) {{ {head} u = MatMul(x, t) y = Softmax(u) }}")
    (partition,) = rvgraph.json("explain", path, *rule("fuse: '(MatMul | SoftMax){2,4}', tile: 2"))["partitions"]
    assert [step["primitive"] for step in partition["steps"]] == primitives
    assert why_apart in partition["steps"][0]["why_apart"]


def test_ops_that_make_one_step_are_not_only_grouped(rvgraph, model):
    path = model("(float[4, 4] x) => (float[4, 4] y) { t = MatMul(x, x) y = Relu(t) }")
    (partition,) = rvgraph.json("explain", path)["partitions"]
    assert "why_only_grouped" not in partition and "only grouped" not in rvgraph("explain", path)


def drawn(dot):
    svg = ElementTree.fromstring(subprocess.check_output(["dot", "-Tsvg"], input=dot.encode()))
    return [element.text for element in svg.findall(".//{*}text")], svg.findall(".//{*}g[@class='cluster']")


def test_dot_draws_a_cluster_for_each_partition(rvgraph, digits):
    texts, clusters = drawn(rvgraph("explain", *digits, "--format", "dot"))
    assert len(clusters) == len(rvgraph.json("explain", *digits)["partitions"])
    assert {"pixels", "Convolution", "probabilities"} <= {text.split()[0] for text in texts}


def test_names_stay_text(rvgraph, model):
    quoted, controls = 'é"] \\N &amp; <b>%s\\', "a\n\x1b[2J\tb"
    path = model(TWO_PRODUCTS, {"x": quoted, "t": controls, "y": "@@@"})
    path.write_bytes(path.read_bytes().replace(b"@@@", b"\xff\xc3y"))
    first, second = rvgraph.json("explain", path)["partitions"]
    assert (first["inputs"], first["outputs"], second["outputs"]) == ([quoted], [controls], ["\ufffd\ufffdy"])
    assert "'a\\x0a\\x1b[2J\\x09b'" in rvgraph("explain", path)
    assert {quoted, "\\xff\\xc3y"} <= set(drawn(rvgraph("explain", path, "--format", "dot"))[0])


def shown(name):
    """Each byte of a character that is not printable, or not XML's, is spelled out."""
    text = name.decode(errors="surrogateescape")
    hidden = "[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]"
    return re.sub(hidden, lambda m: "".join(f"\\x{byte:02x}" for byte in m[0].encode(errors="surrogateescape")), text)


def picture_of(rvgraph, model, name):
    """The labels and tooltips of a model whose output, and the op that makes it, have this name."""
    path = model("(float[4] x) => (float[4] y) { y = Exp(x) }", {"y": "@" * len(name)})
    path.write_bytes(path.read_bytes().replace(b"@" * len(name), name))
    dot = rvgraph("explain", path, "--format", "dot")
    svg = ElementTree.fromstring(subprocess.check_output(["dot", "-Tsvg"], input=dot.encode()))
    tooltips = [link.get("{http://www.w3.org/1999/xlink}title") for link in svg.findall(".//{*}a")]
    return [element.text for element in svg.findall(".//{*}text")], tooltips


def test_any_name_is_drawn_as_it_is_spelled(rvgraph, model):
    pieces = [each.encode() for each in "\ufffe\uffff\ufdd0\U0010ffff\x85\x01\r\n\\\\\"'<>&;{}|%é😀NGlnr"]
    pieces += [b"&amp;", b"&#1;", b"]]>", b"--", b"\xff", b"\xc3", b"\xed\xa0\x80", b"\xc0\x80", b"\xf4\x90\x80\x80"]
    random = Random(0)
    for _ in range(10):
        name = b"name" + b"".join(random.choices(pieces, k=50))
        labels, tooltips = picture_of(rvgraph, model, name)
        assert shown(name) in labels and tooltips == [shown(name)]


@pytest.mark.parametrize("piece", ["W", "😀", "\x01", "&"])
def test_long_names_are_drawn_by_their_ends(rvgraph, model, piece):
    name = f"first{piece * 20000}last".encode()
    labels, tooltips = picture_of(rvgraph, model, name)
    assert sum(bool(re.search(r"first.+\.\.\..+last$", text)) for text in labels + tooltips) == 2


def test_no_loop_cuts_a_few_channels_out_of_each_pixel(rvgraph, model):
    """Only the channels can be cut around this mean, and each tile would read all cache lines."""
    text = "(float[1, 56, 56, 40] x) => (float[] y) { y = MeanVarianceNormalization <axes = [1, 2]> (x) }"
    report = rvgraph.json("explain", model(text), "--target=rv64gcv_zvl256b")
    assert "loop" not in [step["primitive"] for partition in report["partitions"] for step in partition["steps"]]
