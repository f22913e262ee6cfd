"""Tiny seeded language models with a cache, and ONNX Runtime's tokens for them."""

import numpy as np
import onnx
import onnx.parser
import onnxruntime

VOCABULARY, WIDTH, HEAD, POSITIONS = 97, 32, 16, 2200
STATES = "present*", "past_key_values*"

# As onnxruntime-genai's builder writes it.
GROUPED_START = """
    x0 = Gather(table, input_ids)
    sums = ReduceSum(attention_mask, one)
    last64 = Sub(sums, one)
    last = Cast<to = 6>(last64)
    shape = Shape(attention_mask)
    total64 = Gather(shape, second)
    total = Cast<to = 6>(total64)
"""
# The same with the lengths as inputs, so that the value of one decides shapes.
COUNTED_START = "x0 = Gather(table, input_ids)"
GROUPED_ATTENTION = """
    a{n}, present{n}key, present{n}value = com.microsoft.GroupQueryAttention
        <num_heads = 2, kv_num_heads = 1, do_rotary = 1>
        (q{n}, k{n}, v{n}, past{n}key, past{n}value, last, total, cos, sin)
"""
# In standard operators, as PyTorch exports it.
PLAIN_START = """
    words = Gather(table, input_ids)
    places = Gather(position_table, position_ids)
    x0 = Add(words, places)
    shape = Shape(attention_mask)
    total = Gather(shape, second)
    key_places = Range(first, total, second)
    query_places = Unsqueeze(position_ids, one_three)
    seen = LessOrEqual(key_places, query_places)
    bias = Where(seen, zero, lowest)
"""
PLAIN_ATTENTION = """
    heads{n} = Reshape(q{n}, split)
    queries{n} = Transpose<perm = [0, 2, 1, 3]>(heads{n})
    keys{n} = Unsqueeze(k{n}, one)
    values{n} = Unsqueeze(v{n}, one)
    present{n}key = Concat<axis = 2>(past{n}key, keys{n})
    present{n}value = Concat<axis = 2>(past{n}value, values{n})
    turned{n} = Transpose<perm = [0, 1, 3, 2]>(present{n}key)
    scores{n} = MatMul(queries{n}, turned{n})
    masked{n} = Add(scores{n}, bias)
    weights{n} = Softmax(masked{n})
    mixed{n} = MatMul(weights{n}, present{n}value)
    back{n} = Transpose<perm = [0, 2, 1, 3]>(mixed{n})
    a{n} = Reshape(back{n}, merge)
"""
LAYER = """
    q{n} = MatMul(x{n}, wq{n})
    k{n} = MatMul(x{n}, wk{n})
    v{n} = MatMul(x{n}, wv{n})
    ATTENTION
    o{n} = MatMul(a{n}, wo{n})
    sum{n} = Add(x{n}, o{n})
    x{next} = Sin(sum{n})
"""
FORMS = {
    "grouped": (GROUPED_START, GROUPED_ATTENTION),
    "counted": (COUNTED_START, GROUPED_ATTENTION),
    "plain": (PLAIN_START, PLAIN_ATTENTION),
}


def constants(layers):
    random = np.random.default_rng(0)

    def normal(rows, columns, scale):
        return random.standard_normal((rows, columns), np.float32) * np.float32(scale)

    angles = np.outer(np.arange(POSITIONS), 1e3 ** -np.linspace(0, 1, HEAD // 2))
    arrays = {"cos": np.cos(angles).astype("f"), "sin": np.sin(angles).astype("f")}
    arrays |= {"table": normal(VOCABULARY, WIDTH, 1), "position_table": normal(POSITIONS, WIDTH, 1)}
    arrays |= {"head": normal(WIDTH, VOCABULARY, 1), "zero": np.float32(0), "lowest": np.float32(-1e9)}
    arrays |= {"first": 0, "second": 1, "one": [1], "one_three": [1, 3]}
    arrays |= {"split": [0, 0, -1, HEAD], "merge": [0, 0, WIDTH]}
    for n in range(layers):
        for name, columns in ("wq", WIDTH), ("wk", HEAD), ("wv", HEAD), ("wo", WIDTH):
            arrays[f"{name}{n}"] = normal(WIDTH, columns, 0.2)
    return arrays


def save(path, form, layers=2):
    start, attention = FORMS[form]
    caches = [(n, kind) for n in range(layers) for kind in ("key", "value")]
    inputs = ["int64[batch, length] input_ids"]
    inputs += ["int32[batch] last", "int32 total"] if form == "counted" else ["int64[batch, total] attention_mask"]
    inputs += ["int64[batch, length] position_ids"] * (form == "plain")
    inputs += [f"float[batch, 1, past, {HEAD}] past{n}{kind}" for n, kind in caches]
    outputs = [f"float[batch, length, {VOCABULARY}] logits"]
    outputs += [f"float[batch, 1, total, {HEAD}] present{n}{kind}" for n, kind in caches]
    body = start + "".join(LAYER.replace("ATTENTION", attention).format(n=n, next=n + 1) for n in range(layers))
    proto = onnx.parser.parse_model(
        f"""<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>
        decoder ({", ".join(inputs)}) => ({", ".join(outputs)}) {{ {body} logits = MatMul(x{layers}, head) }}"""
    )
    graph, read = proto.graph, {name for node in proto.graph.node for name in node.input}
    for name, values in constants(layers).items():
        if name in read:
            graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(values), name))
    dotted = {f"past{n}{kind}": f"past_key_values.{n}.{kind}" for n, kind in caches}
    dotted |= {f"present{n}{kind}": f"present.{n}.{kind}" for n, kind in caches}
    for port in *graph.input, *graph.output:
        port.name = dotted.get(port.name, port.name)
    for names in (names for node in graph.node for names in (node.input, node.output)):
        names[:] = [dotted.get(name, name) for name in names]
    onnx.save(proto, path)
    return path


def step_inputs(names, tokens, past):
    """Those among `names` that are not caches, for these tokens after `past` others."""
    total = past + len(tokens)
    inputs = {"input_ids": [tokens], "attention_mask": np.ones((1, total)), "position_ids": [range(past, total)]}
    inputs = {name: np.array(values, np.int64) for name, values in inputs.items()}
    inputs |= {"last": np.array([total - 1], np.int32), "total": np.array(total, np.int32)}
    return {name: values for name, values in inputs.items() if name in names}


def with_caches(run, names):
    """From a function of all inputs that gives all outputs by name, one that keeps the caches and gives the logits."""
    caches = {name: np.zeros((1, 1, 0, HEAD), "f") for name in names if name.startswith("past")}

    def step(inputs):
        outputs = run(inputs | caches)
        caches.update({name: outputs[name.replace("past_key_values", "present")] for name in caches})
        return outputs["logits"]

    return step


def stepper(session):
    """`with_caches` for a session of ONNX Runtime, and the names of its inputs."""
    inputs, outputs = ([port.name for port in ports] for ports in (session.get_inputs(), session.get_outputs()))
    return with_caches(lambda feed: dict(zip(outputs, session.run(None, feed), strict=True)), inputs), inputs


def logits_along(step, names, prompt, tokens):
    """The last logits after the prompt, and after each further token."""
    rows = [step(step_inputs(names, prompt, 0))[0, -1]]
    for past, token in enumerate(tokens, len(prompt)):
        rows.append(step(step_inputs(names, [token], past))[0, -1])
    return np.array(rows)


def reference(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return stepper(onnxruntime.InferenceSession(path, options))


def greedy_tokens(path, prompt, count):
    (step, names), tokens, new, past = reference(path), [], prompt, 0
    while len(tokens) < count:
        tokens.append(int(step(step_inputs(names, new, past))[0, -1].argmax()))
        past, new = past + len(new), tokens[-1:]
    return tokens
