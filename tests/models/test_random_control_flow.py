"""Seeded random loops, scans and branches, nested in one another, against ONNX Runtime.

Every float tensor is [rows, WIDTH], so any may meet any other. `SEEDS=first:end` draws others.
"""

import os
import random
from itertools import count

import numpy as np
import onnx
import onnx.parser
import pytest
from program import assert_near, compiled, run, run_in_onnxruntime

WIDTH = 6
ROWS = f"float[rows, {WIDTH}]"

# {a} and {b} are operands, {y} is the result, and {y}1 and so on are its own.
FORMULAS = [
    "{y} = Identity({a})",
    "{y} = Tanh({a})",
    "{y} = Mul({a}, {b})",
    "{y}1 = Sub({a}, {b}) {y} = Sin({y}1)",
    "{y}1 = MatMul({a}, w) {y}2 = Add({y}1, {b}) {y} = Tanh({y}2)",
    "{y} = MatMul({a}, quantized)",
    "{y} = Add({a}, bytes)",
    "{y} = Softmax({a})",
    "{y}1 = Transpose({b}) {y}2 = MatMul({a}, {y}1) {y}3 = Softmax({y}2) {y} = MatMul({y}3, {b})",
    "{y}1 = ReduceMean({a}, zero) {y} = Sub({b}, {y}1)",
    "{y}1 = Concat <axis = 1> ({a}, {b}) {y} = Slice({y}1, one, past, one)",
    "{y}1 = Slice({a}, zero, one, one) {y}2 = Slice({b}, one, past, one) {y} = Concat <axis = 1> ({y}2, {y}1)",
    "{y} = Gather <axis = 1> ({a}, order)",
    '{y}1 = Slice({b}, zero, one) {y} = ScatterND <reduction = "add"> ({a}, corner, {y}1)',
    "{y}1 = Unsqueeze({a}, zero) {y}2 = Transpose <perm = [0, 2, 1]> ({y}1) {y}3 = Conv <pads = [1, 1]> ({y}2, filters)"
    " {y}4 = Squeeze({y}3, zero) {y} = Transpose({y}4)",
    "{y}1 = Shape({a}) {y}2 = ConstantOfShape({y}1) {y} = Max({y}2, {b})",
]
LAYER = "{y}1 = Unsqueeze({a}, one) {y}2 = RNN <hidden_size = 6> ({y}1, layer, layer) {y} = Squeeze({y}2, inner)"


class Drawing(random.Random):
    def __init__(self, seed):
        super().__init__(seed)
        self.numbers = count()

    def names(self, how_many):
        return [f"t{next(self.numbers)}_" for _ in range(how_many)]

    def nodes(self, known, depth):
        """Adds the names of its results to `known`."""
        text = ""
        for turn in range(self.randint(1, 4)):
            if depth < 2 and (self.random() < 0.25 or depth == turn == 0):
                text += self.choice([self.loop, self.scan, self.branch])(known, depth + 1)
            else:
                formula = LAYER if self.random() < 0.03 else self.choice(FORMULAS)
                a, b, [y] = self.choice(known[-3:]), self.choice(known), self.names(1)
                text += formula.format(a=a, b=b, y=y) + "\n"
                known.append(y)
        return text

    def body(self, known, outputs, depth):
        known = list(known)
        text = self.nodes(known, depth)
        return text + "".join(f"{name} = Identity({self.choice(known[-4:])})\n" for name in outputs)

    def is_positive(self, name, tensor):
        return f"{name}1 = ReduceMean <keepdims = 0> ({tensor}) {name} = Greater({name}1, threshold)\n"

    def branch(self, known, depth):
        [condition], results, graphs = self.names(1), self.names(self.randint(1, 2)), []
        for side in "then", "else":
            outputs = self.names(len(results))
            graphs.append(f"{side}_branch = g () => ({typed(outputs)}) {{ {self.body(known, outputs, depth)} }}")
        text = self.is_positive(condition, self.choice(known))
        known += results
        return text + f"{', '.join(results)} = If <{', '.join(graphs)}> ({condition})\n"

    def loop(self, known, depth):
        states = self.randint(1, 3)
        [i, go, on, stack, total], inputs, outputs, results = map(self.names, [5, states, states + 1, states])
        body = self.body(known + inputs, outputs, depth)
        stops = depth == 1 and "RNN" not in body and self.random() < 0.4
        body += self.is_positive(on, outputs[0]) if stops else f"{on} = Identity({go})\n"
        firsts = ", ".join(self.choices(known, k=states))
        known += [*results, total]
        return f"""{", ".join(results)}, {stack} = Loop <body = g (int64 {i}, bool {go}, {typed(inputs)})
            => (bool {on}, {typed(outputs)}) {{ {body} }}> (trips{self.randint(1, 4)}, yes, {firsts})
            {total} = ReduceMax <keepdims = 0> ({stack}, zero)\n"""

    def scan(self, known, depth):
        [state, row, last, sequence, stack, total], outputs = self.names(6), self.names(2)
        body, first, rows = (
            self.body([*known, state, row], outputs, depth),
            self.choice(known),
            self.choices(known, k=3),
        )
        text = "".join(f"{sequence}{i} = Unsqueeze({name}, one)\n" for i, name in enumerate(rows))
        known += [last, total]
        return f"""{text} {sequence} = Concat <axis = 1> ({sequence}0, {sequence}1, {sequence}2)
            {last}, {stack} = Scan <num_scan_inputs = 1, scan_input_axes = [1],
                scan_input_directions = [{self.randint(0, 1)}], scan_output_directions = [{self.randint(0, 1)}],
                body = g ({typed([state, row])}) => ({typed(outputs)}) {{ {body} }}> ({first}, {sequence})
            {total} = Gather({stack}, trips2)\n"""


def typed(names):
    return ", ".join(f"{ROWS} {name}" for name in names)


def draw_model(seed):
    generator, known = np.random.default_rng(seed), ["x", "u"]
    nodes = Drawing(seed).nodes(known, 0)
    outputs = known[2:][-3:]
    model = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["": 21]>
        g ({typed("xu")}) => ({typed(outputs)}) {{
        quantized = DequantizeLinear(codes, scale)
        rounded = QuantizeLinear(u, scale)
        bytes = DequantizeLinear(rounded, scale)
        {nodes}
    }}""")
    shapes = {"w": (WIDTH, WIDTH), "filters": (WIDTH, WIDTH, 3), "layer": (1, WIDTH, WIDTH)}
    constants = {name: generator.uniform(-0.4, 0.4, shape).astype(np.float32) for name, shape in shapes.items()}
    constants |= {"codes": generator.integers(-30, 30, (WIDTH, WIDTH), np.int8), "order": generator.permutation(WIDTH)}
    constants |= {"zero": [0], "one": [1], "inner": [1, 2], "past": [WIDTH + 1], "corner": [[0]], "yes": True}
    constants |= {"scale": np.float32(1 / 64), "threshold": np.float32(0.01)} | {f"trips{n}": n for n in range(1, 5)}
    model.graph.initializer.extend(onnx.numpy_helper.from_array(np.array(v), name) for name, v in constants.items())
    return model, outputs


@pytest.mark.parametrize("seed", range(*map(int, os.environ.get("SEEDS", "0:60").split(":"))))
def test_random_control_flow(tmp_path, seed):
    (model, outputs), path, generator = draw_model(seed), tmp_path / "model.onnx", np.random.default_rng(seed)
    onnx.save(model, path)
    program = compiled(path, tmp_path, {"rows": "1..9"}) if seed % 2 else path
    for rows in 1, 4, 7:
        inputs = {name: generator.uniform(-1, 1, (rows, WIDTH)).astype(np.float32) for name in "xu"}
        for ours, theirs in zip(run(program, inputs, names=outputs), run_in_onnxruntime(path, inputs), strict=True):
            assert_near(ours + 1, theirs + 1, 1e-3)
