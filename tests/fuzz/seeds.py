"""Writes valid inputs for the fuzzers to start from. usage: seeds.py PROGRAM CORPUS_FOLDER"""

import io
import json
import subprocess
import sys
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import onnx.parser
import yaml
from onnx.backend.test.case.node import collect_testcases

ROOT = Path(__file__).resolve().parents[2]
LARGEST = 4096
LOOPS = "rules: {all: {fuse: '(feeders | MatMul | SoftMax | normalization | Convolution | pooling){2,64}', tile: 1}}"
sys.path.insert(0, str(ROOT / "bench"))

import workloads as w  # noqa: E402

LAYERS = [
    lambda b: w.affine_chain(b, 2, 3, "HardSwish"),
    lambda b: w.encoder_layer(b, 8, 4, 2, 4),
    lambda b: w.gated_mlp(b, 2, 4, 4),
    lambda b: w.conv_add_relu(b, 4, 2),
    lambda b: w.inverted_residual(b, 4, 2, 2),
    lambda b: w.dense_int8(b, 2, 4, 4),
    lambda b: w.conv_int8(b, 4, 2, 2, 3),
    lambda b: b.op("MaxPool", b.conv(b.input("x", 1, 2, 6, 6), 2, 2, 3), kernel_shape=[2, 2]),
]

# Between them they have formulas, states, requirements, staged ports, a plan for one row and a scan.
OPEN_HEAD = '<ir_version: 10, opset_import: ["": 24, "com.microsoft": 1]> seed (float[b, n, 8] x, '
OPEN_MODELS = [
    """float[b, past, 8] old, float[8, 8] w) => (float[b, all, 8] new, float[b, n, 8] y) {
        k = MatMul(x, w) new = Concat<axis = 1>(old, k) t = Transpose<perm = [0, 2, 1]>(new)
        s = MatMul(x, t) p = Softmax(s) y = MatMul(p, new) }""",
    """float[b, 1, 6, 8] old, float[b, 1, 6, 8] values, int32[b] last) => (float[b, 1, 6, 8] new, float[b, n, 8] y)
        <int32 total = {6}> { y, new, more = com.microsoft.GroupQueryAttention<num_heads = 1, kv_num_heads = 1>
        (x, x, x, old, values, last, total) }""",
    """float[1, 8, 8] w, float[1, 8, 2] r, float[1, n, 2] old) => (float[b, 1, n, 2] y, float[1, n, 2] new) {
        y, new = LSTM<hidden_size = 2>(x, w, r, , , old) }""",
    """float[b, n, 2] old, float[4, 8, 3] w) => (float[b, n, 2] new, float[b, 4, half] y) { new = Relu(old)
        t = Transpose<perm = [0, 2, 1]>(x) y = Conv<strides = [2], pads = [1, 1]>(t, w) }""",
    """float[b, n, 2] old) => (float[b, n, 2] new, float[found] y) { new = Relu(old)
        i = NonZero(new) t = Transpose(i) g = GatherND(old, t) y = Concat<axis = 0>(g, g) }""",
]


def open_models():
    return [onnx.parser.parse_model(OPEN_HEAD + text).SerializeToString() for text in OPEN_MODELS]


def networks():
    for layer in LAYERS:
        builder = w.Builder("seed")
        yield builder.model(layer(builder)).SerializeToString()


def onnx_models():
    yield from networks()
    yield from open_models()
    with warnings.catch_warnings(action="ignore"):
        cases = collect_testcases()
    for case in cases:
        if case.model.ByteSize() < LARGEST and "expanded" not in case.name:
            yield case.model.SerializeToString()


def archives(program, folder):
    """Each network as it is, and as loops, which have rings where a window follows."""
    (folder / "loops.yaml").write_text(LOOPS)
    for model in [*networks(), *open_models()]:
        options = ["--state", "new=old", "--dim", "b=1..2", "--dim", "n=1..3"] * (model in open_models())
        options += ["--dim", "past=0..4"] * (b"past" in model)
        (folder / "seed.onnx").write_bytes(model)
        for target, patterns in product(["generic", "rv64gcv_zvfh_zvl256b"], [[], ["--patterns", "loops.yaml"]]):
            words = "compile", "seed.onnx", "--target", target, *patterns, *options, "-o", "seed.rvg"
            subprocess.run([program, *words], cwd=folder, check=True)
            yield (folder / "seed.rvg").read_bytes()


def rules():
    for path in sorted(ROOT.glob("patterns/*.yaml")):
        document = yaml.safe_load(path.read_text())
        yield yaml.safe_dump({"define": document.get("define", {})}).encode()
        for name, rule in document.get("rules", {}).items():
            yield yaml.safe_dump({"rules": {name: rule}}).encode()


def arrays():
    for number, dtype in enumerate(["<f4", ">f8", "<f2", "|i1", ">u2", "<i8", "|b1"]):
        file = io.BytesIO()
        values = np.arange(6).reshape(2, 3).astype(dtype, order="CF"[number % 2])
        np.lib.format.write_array(file, values, (1 + number % 3, 0))
        yield file.getvalue()


def dumps():
    def tensor(number, shape, dtype="f32"):
        return {"id": number, "dtype": dtype, "shape": shape, "stride": [-(2**63)], "layout_type": "strided"}

    def attr(value):
        names = {bool: "bool", int: "s64", float: "f32", str: "string"}
        return {"type": names[type(value[0])] + "[]" if isinstance(value, list) else names[type(value)], "value": value}

    image = tensor(1, [1, 4, 4, 2]) | {"stride": [32, 4, 1, 16]}
    for kind, inputs, attrs in [
        ("MatMul", [image, tensor(2, [3, 2]) | {"property_type": "constant"}], {"transpose_b": True}),
        ("Convolution", [image, tensor(2, [3, 3, 2, 2])], {"strides": [1, 2], "auto_pad": "SAME_UPPER", "groups": 1}),
        ("AvgPool", [image], {"kernel": [2, 2], "exclude_pad": False, "pads_begin": [1, 0]}),
        ("Dequantize", [tensor(1, [2, 2], "s8")], {"scales": [0.5], "zps": [1], "qtype": "per_tensor"}),
        ("LayerNorm", [image], {"epsilon": 0.1, "use_affine": False, "keep_stats": False}),
        ("Interpolate", [image], {"mode": "linear", "sizes": [3, 5]}),
        ("ReduceSum", [image], {"axes": [1, -1]}),
    ]:
        between, result = tensor(3, [-(2**63)]), tensor(4, [-(2**63)])
        attrs = {name: attr(value) for name, value in attrs.items()}
        first = {"id": 0, "name": "first", "kind": kind, "attrs": attrs, "inputs": inputs, "outputs": [between]}
        second = {"id": 1, "kind": "Add", "inputs": [between, between], "outputs": [result]}
        yield json.dumps({"version": "3.0.0", "fpmath_mode": "strict", "graph": [first, second]}).encode()


def main(program, corpus):
    targets = [b"generic", b"rv64gcv_zvl128b", b"RV64IMAFDCV1p0_zba_zvfh_zvfbfwma_zvl1024b"]
    corpus.mkdir(parents=True, exist_ok=True)
    seeds = {"api": [], "archive": archives(program, corpus), "json": dumps(), "npy": arrays()}
    for name, inputs in (seeds | {"onnx": onnx_models(), "patterns": rules(), "target": targets}).items():
        (corpus / name).mkdir(exist_ok=True)
        for number, content in enumerate(inputs):
            (corpus / name / f"seed-{number}").write_bytes(content)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), Path(sys.argv[2]))
