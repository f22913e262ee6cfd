"""Times the cases of op_cases.py against one pass over their bytes."""

import ast
import re
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import measure
import numpy as np
import onnx
import onnx.parser
import onnxruntime
from cases import Case
from measure import ON_BOARD, PROGRAM, ROOT
from onnx import helper
from op_cases import CASES, OPSETS, PARTIAL_READERS, SHAPE_READERS, TENSORS, UNCHECKED
from workloads import Builder

BYTES_PER_US = 64 / 14 * 1600  # a cache line in 14 cycles
OPERAND = re.compile(r"\[[^]]*]|[^ ,]+")


def operand(b: Builder, text: str, *, channels_last: bool) -> str:
    if text[0] in "[-0123456789":
        return b.const(np.array(ast.literal_eval(text), np.float32 if "." in text else np.int64))
    if text == '""':
        return ""
    values = TENSORS[text.rstrip("0123456789")](np.random.default_rng(zlib.crc32(text.encode())))
    if text.isupper():
        return b.const(values)
    if channels_last and values.ndim == 4 and text != "grid":
        return b.nchw(b.feed(text, np.ascontiguousarray(values.transpose(0, 2, 3, 1))))
    return b.feed(text, values)


def outputs_of(text: str) -> list[str]:
    return text.split(" = ")[0].split(", ") if text.startswith("y") else ["y"]


def case_of(text: str, image_outputs: list[str] | None = None) -> Case:
    """With `image_outputs`, those and the inputs of rank 4 are channels-last."""

    def make(b: Builder) -> onnx.ModelProto:
        head, operands = text.removesuffix(")").split("(")
        node = onnx.parser.parse_node(f"{head}()" if text.startswith("y") else f"y = {head}()")
        node.input.extend(
            operand(b, word, channels_last=image_outputs is not None) for word in OPERAND.findall(operands)
        )
        b.nodes.append(node)
        for name in image_outputs or []:
            node.output[outputs_of(text).index(name)] = f"nchw_{name}"
            b.nodes.append(helper.make_node("Transpose", [f"nchw_{name}"], [name], perm=[0, 2, 3, 1]))
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in b.inputs.items()
        ]
        outputs = [helper.make_empty_tensor_value_info(name) for name in outputs_of(text)]
        graph = helper.make_graph(b.nodes, "case", inputs, outputs, b.constants)
        opsets = [
            helper.make_opsetid("", OPSETS.get(node.op_type, 23)),
            helper.make_opsetid("com.microsoft", 1),
        ]
        return helper.make_model(graph, ir_version=10, opset_imports=opsets)

    return Case(f"op {zlib.crc32(text.encode()):08x} {'nchw' if image_outputs is None else 'nhwc'}", make)


def agrees(got: np.ndarray, expected: np.ndarray, *, is_quantized: bool) -> bool:
    tolerance = {np.float32: 1e-4, np.float16: 2e-3}.get(expected.dtype.type, 0)
    allowed = 1 if is_quantized else tolerance * np.abs(expected.astype(np.float64)).max()
    return got.shape == expected.shape and bool(np.abs(got.astype(np.float64) - expected).max() <= allowed)


@dataclass
class Timing:
    us: float
    pass_us: float
    steps: int
    image_outputs: list[str]
    has_images: bool


def timed(text: str, case: Case) -> Timing:
    folder, names = measure.folder_of(case), outputs_of(text)
    inputs = {file.stem: np.load(file) for file in folder.glob("inputs/*.npy")}
    files = [f"--output={name}={folder / name}.npy" for name in names]
    measure.output_of([*measure.meter("--plain"), PROGRAM, "run", *measure.arguments(case), "--threads=1", *files])
    results = {name: np.load(folder / f"{name}.npy") for name in names}
    if not text.startswith(UNCHECKED):
        expected = measure.onnx_runtime_session(case, optimise=False).run(names, inputs)
        is_quantized = "QLinear" in text
        if not all(
            agrees(results[name], x, is_quantized=is_quantized) for name, x in zip(names, expected, strict=True)
        ):
            raise measure.WrongResultError(f"{text} ({case.name}): the result differs from ONNX Runtime's")

    written, read = sum(x.nbytes for x in results.values()), sorted(x.nbytes for x in inputs.values())
    if text.startswith(PARTIAL_READERS + SHAPE_READERS):
        read[-1] = written if text.startswith(PARTIAL_READERS) else 0
    report = measure.bench(case, [*measure.meter(), PROGRAM])
    return Timing(
        report["median_us"],
        (written + sum(read)) / BYTES_PER_US,
        sum(step["kernel"] != "none" for step in report["steps"]),
        [name for name, x in results.items() if x.ndim == 4],
        any(x.ndim == 4 for x in inputs.values()),
    )


def measure_row(text: str) -> tuple[float, str]:
    """Its lower speed, and its cells."""
    timings = [first := timed(text, case_of(text))]
    if first.has_images:
        timings.append(timed(text, case_of(text, first.image_outputs)))
    cells = [f"{timing.us:,.0f} | {timing.pass_us / timing.us:.0%}" for timing in timings] + ["- | -"]
    steps = max(timing.steps for timing in timings)
    row = f"`{text.removeprefix(', '.join(outputs_of(text)) + ' = ')}` | {first.pass_us:,.0f}"
    row += f" | {cells[0]} | {cells[1]} | {steps}"
    return min(timing.pass_us / timing.us for timing in timings), row


def measure_rows(wants: Callable[[str], bool], jobs: int) -> list[str]:
    onnxruntime.set_default_logger_severity(3)
    with ThreadPoolExecutor(1 if ON_BOARD else jobs) as pool:
        return [row for _, row in sorted(pool.map(measure_row, filter(wants, CASES)))]


def untimed_operators() -> list[str]:
    imported = re.findall(r'^    \{"([\w.]+)"', (ROOT / "src/import/onnx/operators.c").read_text(), re.MULTILINE)
    timed_names = {name for text in CASES for name in re.findall(r"([\w.]+)(?: <|\()", text)}
    return [name for name in imported if name not in timed_names]
