"""`rvgraph patterns suggest`. Each claim that it prints is checked by compiling with its output."""

import re

import pytest
import yaml

BOARD = "--target", "rv64gcv_zvl256b"
NORMED = "{0}p = MatMul({1}, w) {0}r = Relu({0}p) {0} = LayerNormalization({0}r, g)"
WEIGHTS = "float[32, 32] w, float[32] g"


def blocks(**rows):
    """A product and a layer norm for each name, side by side."""
    inputs = ", ".join(f"float[{count}, 32] {name}x" for name, count in rows.items())
    outputs = ", ".join(f"float[{count}, 32] {name}" for name, count in rows.items())
    return f"({inputs}, {WEIGHTS}) => ({outputs}) {{ {' '.join(NORMED.format(name, f'{name}x') for name in rows)} }}"


def moved(report):
    return sum(step["bytes"] for partition in report["partitions"] for step in partition["steps"])


def loops(report, rule):
    made = [partition for partition in report["partitions"] if partition["pattern"] == rule]
    return sum(any(step["primitive"] == "loop" for step in partition["steps"]) for partition in made)


@pytest.fixture
def suggest(rvgraph, tmp_path):
    """Gives the text, its rules, and the report with all of them."""

    def run(path, *words):
        def explain(text):
            (tmp_path / "suggested.yaml").write_text(text)
            return rvgraph.json("explain", path, *BOARD, *words, "--patterns", "suggested.yaml")

        text = rvgraph("patterns", "suggest", path, *BOARD, *words)
        rules, before, after = yaml.safe_load(text)["rules"], moved(explain("rules: {}")), explain(text)
        claims = [(int(a), int(b)) for a, b in re.findall(r"it saves (\d+) bytes, with a loop in (\d+)", text)]
        assert [saved for saved, _ in claims] == sorted((saved for saved, _ in claims), reverse=True)
        for (name, rule), claim in zip(rules.items(), claims, strict=True):
            alone = explain(yaml.safe_dump({"rules": {name: rule}}))
            assert (before - moved(alone), loops(alone, name)) == claim and min(claim) > 0
            assert loops(after, name)
        assert f"steps move {before} bytes" in text
        assert f"with these rules {moved(after)}." in text if rules else "nothing to gain" in text
        return text, rules, after

    return run


def test_one_rule_serves_like_edges(suggest, model):
    text, rules, _ = suggest(model(blocks(a=20000, b=30000, c=20000, d=25000, small=4)))
    assert len(rules) == 1
    assert f"saves {2 * 95000 * 32 * 4} bytes" in text and "from MatMul 'ap' to LayerNorm 'a'" in text
    assert "and 1 more" in text and "small" not in text


def test_rules_come_best_first_and_grow(suggest, model):
    path = model(f"""(float[20000, 32] a, float[90000, 32] b, {WEIGHTS}) => (float[20000, 32] y, float[90000, 32] z) {{
        {NORMED.format("n", "a")} y = LogSoftmax(n)
        s = Softmax(b) z = LayerNormalization(s, g) }}""")
    _, rules, report = suggest(path)
    assert [rule["fuse"].split()[0] for rule in rules.values()] == ["SoftMax", "MatMul"]
    assert sorted(len(step["steps"]) for part in report["partitions"] for step in part["steps"]) == [2, 3]


def test_the_writers_of_a_concatenation_join_its_reader(suggest, model):
    path = model("""(float[20000, 16] a, float[20000, 16] b, float[32] g) => (float[20000, 32] y) {
        s = Softmax(a) t = LogSoftmax(b) c = Concat<axis = 1>(s, t) y = LayerNormalization(c, g) }""")
    assert moved(suggest(path)[2]) == 4 * (2 * 20000 * 32 + 32)


def test_a_rule_leaves_a_better_fusion_alone(suggest, model, tmp_path):
    """The same two ops would also be taken from the user's loop of four, where they are larger."""
    path = model(f"""(float[20000, 32] a, float[90000, 32] b, {WEIGHTS}) => (float[20000, 32] y, float[90000, 32] z) {{
        {NORMED.format("y", "a")}
        s = Softmax(b) {NORMED.format("n", "s")} z = LogSoftmax(n) }}""")
    rule = "fuse: SoftMax -> MatMul -> ReLU -> LayerNorm -> LogSoftmax"
    (tmp_path / "mine.yaml").write_text(f"rules: {{matmul_layernorm: {{{rule}}}}}")
    _, rules, report = suggest(path, "--patterns", "mine.yaml")
    assert len(rules) == 1 and "matmul_layernorm" not in rules
    assert loops(report, "matmul_layernorm") == 1 and len(report["partitions"]) == 2


@pytest.mark.parametrize("graph", [blocks(a=4), "(float[4] x) => (float[4] y) { y = Relu(x) }"])
def test_it_says_when_there_is_nothing_to_gain(suggest, model, graph):
    assert suggest(model(graph))[1] == {}


def test_its_own_rules_leave_nothing_to_gain(suggest, model, tmp_path):
    path = model(blocks(a=20000))
    (tmp_path / "mine.yaml").write_text(suggest(path)[0])
    assert suggest(path, "--patterns", "mine.yaml")[1] == {}


def test_the_search_is_bounded_and_says_so(suggest, model):
    small = range(1, 50)
    inputs, outputs = (", ".join(f"float[{rows}, 32] {name}{rows}" for rows in small) for name in "xy")
    body = " ".join(f"s{rows} = Softmax(x{rows}) y{rows} = LogSoftmax(s{rows})" for rows in small)
    ports = f"(float[20000, 32] x, {WEIGHTS}, {inputs}) => (float[20000, 32] y, {outputs})"
    text, rules, _ = suggest(model(f"{ports} {{ {NORMED.format('y', 'x')} {body} }}"))
    assert len(rules) == 1 and "Only the 40 rules" in text


def test_names_stay_in_their_comments(suggest, model):
    name = "é\n  a: {fuse: Abs}\r\x85\u2028  b: 1\u2029  c: 2\ufffe\ufeff\t#@@"
    path = model(blocks(a=20000), {"a": name})
    path.write_bytes(path.read_bytes().replace(b"@@", b"\xff\xc3"))
    text, rules, _ = suggest(path)
    assert list(rules) == ["matmul_layernorm"] and "'é\\x0a  a: {fuse: Abs}\\x0d" in text


def test_slips_are_refused(rvgraph, model, tmp_path):
    path = model(blocks(a="N"))
    assert "--shape ax=" in rvgraph("patterns", "suggest", path, status=1)
    words = path, "--shape", "ax=20000x32"
    assert "fusion is off" in rvgraph("patterns", "suggest", *words, "--no-fusion", status=1)
    rvgraph("compile", *words, "-o", "model.rvg")
    assert "use its model" in rvgraph("patterns", "suggest", "model.rvg", status=1)
    rvgraph("patterns", "suggest", *words, "--cache", "cache")
    assert not list(tmp_path.glob("cache/*"))
