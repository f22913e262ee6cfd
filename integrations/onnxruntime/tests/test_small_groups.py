"""In a model that is split, a group must gain more time than entering it costs."""

import numpy as np
import onnx
import onnx.parser
import pytest
from provider import on_cpu, placement, session, values

GAP = "wide = Cast<to = 11>(a) root = Sqrt(wide) y = Cast<to = 1>(root)"  # rvgraph has no arithmetic in doubles
CHAIN = " ".join(f"t{i + 1} = {'Cos' if i % 2 else 'Sin'}(t{i})" for i in range(20))


@pytest.mark.parametrize(
    ("shape", "nodes", "is_taken"),
    [
        ("16", "a = Exp(x)", False),
        ("N, L, 576", "s = Sigmoid(x) a = Mul(s, s)", False),
        ("2048, 2048", "f = Flatten<axis = 0>(x) a = Squeeze(f)", False),
        ("1", "i = Cast<to = 7>(x) a = Gather(w, i)", False),
        ("2048, 2048", "a = Exp(x)", True),
        ("N, L, 576", "a = MatMul(x, w)", True),
        ("16", f"t0 = Exp(x) {CHAIN} a = Abs(t20)", True),
    ],
    ids=["few elements", "one token", "reshapes", "one row of a table", "many elements", "weights", "many nodes"],
)
def test_which_groups_are_taken(tmp_path, shape, nodes, is_taken):
    text = f'<ir_version: 10, opset_import: ["": 21]> g (float[{shape}] x) => (y) {{ {nodes} {GAP} }}'
    proto = onnx.parser.parse_model(text)
    proto.graph.initializer.append(onnx.numpy_helper.from_array(np.abs(values(576, 576)), "w"))
    model, x = proto.SerializeToString(), np.abs(values(*(int(n) if n.isdigit() else 1 for n in shape.split(", "))))
    for options, groups in ({}, int(is_taken)), ({"small_groups": "1"}, 1):
        used = session(model, tmp_path, **options)
        np.testing.assert_allclose(used.run(None, {"x": x})[0], on_cpu(model, {"x": x})[0], rtol=1e-4)
        assert placement(used)["rvgraph"] == groups
