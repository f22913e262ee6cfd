"""What a call costs beside ONNX Runtime's, on models that compute next to nothing. With -s, it prints the figures."""

import itertools
import time

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest
import rvgraph


def least_us(runs, make_feed, sizes):
    """They take short turns, so that a busy machine slows all alike."""
    times = [[] for _ in runs]
    for _ in range(150):
        feeds = [make_feed(size) for size in itertools.islice(sizes, 10)]
        for run, taken in zip(runs, times, strict=True):
            started = time.thread_time()
            for feed in feeds:
                run(feed)
            taken.append((time.thread_time() - started) * 1e6 / len(feeds))
    return map(min, times)


def save_model(path, input_count, output_count, dim):
    """The inputs are shared out among the outputs."""
    nodes = (
        f"y{i} = Neg(x{i % input_count})"
        if input_count <= output_count
        else f"y{i} = Sum({', '.join(f'x{j}' for j in range(i, input_count, output_count))})"
        for i in range(output_count)
    )
    inputs = ", ".join(f"float[1, {dim}] x{i}" for i in range(input_count))
    outputs = ", ".join(f"float[1, {dim}] y{i}" for i in range(output_count))
    text = f'<ir_version: 10, opset_import: ["": 21]> g ({inputs}) => ({outputs}) {{ {" ".join(nodes)} }}'
    onnx.save(onnx.parser.parse_model(text), path)
    return path


@pytest.mark.parametrize(("inputs", "outputs"), [(1, 1), (30, 30), (59, 1), (1, 59)])
@pytest.mark.parametrize("shapes", ["fixed", "open", "new"])
def test_a_call_costs_no_more_than_onnx_runtimes(tmp_path, shapes, inputs, outputs):
    """Shapes that are new in every call may cost more, within a bound."""
    path = save_model(tmp_path / "model.onnx", inputs, outputs, 4 if shapes == "fixed" else "n")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    model, peer = rvgraph.load(path, rvgraph.Context(threads=1)), onnxruntime.InferenceSession(path, options)
    sizes = itertools.count(1501, -1) if shapes == "new" else itertools.repeat(4)

    def make_feed(size):
        return {f"x{i}": np.full((1, size), i, np.float32) for i in range(inputs)}

    first = make_feed(next(sizes))
    np.testing.assert_array_equal(list(model.run(first).values()), peer.run(None, first), strict=True)
    ours, theirs = least_us([model.run, lambda feed: peer.run(None, feed)], make_feed, sizes)
    print(f"\n{inputs} + {outputs} ports, {shapes} shapes: {ours:.1f} us, and ONNX Runtime {theirs:.1f} us")
    assert ours <= theirs * (2.5 if shapes == "new" else 1)
