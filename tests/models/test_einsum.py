"""Seeded random equations against NumPy, with diagonals, broadcasts, constants and open dimensions."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from program import assert_near, run


@pytest.mark.parametrize("seed", range(150))
def test_random_equation(tmp_path, seed):
    random = np.random.default_rng(seed)
    dtype = random.choice([np.float32, np.float32, np.float16, np.int32])
    sizes = {label: int(random.choice([0, 1, 2, 3, 5], p=[0.02, 0.1, 0.3, 0.3, 0.28])) for label in "abcdEF"}
    terms = ["".join(random.choice(list(sizes), random.integers(5))) for _ in range(random.integers(1, 6))]
    labels = sorted(set("".join(terms)))
    equation = ",".join(terms) + "->" + "".join(random.permutation(labels)[: random.integers(len(labels) + 1)])
    equation = equation.split("->")[0] if seed % 7 == 0 else equation
    opened = [label for label in labels if sizes[label] > 1 and seed % 2 and random.random() < 0.4]

    arrays, ports, constants = {}, [], []
    for number, term in enumerate(terms):
        own = {label: 1 if label not in opened and random.random() < 0.1 else sizes[label] for label in sizes}
        x = arrays[f"x{number}"] = random.uniform(-3, 3, [own[label] for label in term]).astype(dtype)
        if number and not set(term) & set(opened) and random.random() < 0.3:
            constants.append(numpy_helper.from_array(x, f"x{number}"))
        else:
            shape = [label if label in opened else own[label] for label in term]
            ports.append(helper.make_tensor_value_info(f"x{number}", helper.np_dtype_to_tensor_dtype(x.dtype), shape))
    node = helper.make_node("Einsum", arrays, ["y"], equation=equation)
    graph = helper.make_graph([node], "einsum", ports, [helper.make_empty_tensor_value_info("y")], constants)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)]), tmp_path / "model.onnx")

    bounds = [f"--dim={label}=1..7" for label in opened]
    (got,) = run(tmp_path / "model.onnx", {port.name: arrays[port.name] for port in ports}, *bounds)
    wanted = np.einsum(equation, *(x.astype(np.float64) for x in arrays.values())).astype(dtype)
    assert_near(got, wanted, {np.float32: 1e-4, np.float16: 2e-3, np.int32: 0}[dtype])
