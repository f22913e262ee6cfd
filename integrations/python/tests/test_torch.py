import copy
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import timm
import torch
import transformers
from rvgraph.torch.overlap import overlapping
from torch import nn
from torch.nn import functional as F
from torch.testing import assert_close


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.manual_seed(0)
    torch.compiler.reset()


def compiled(model, dynamic=None, **options):
    """The compiled model, and the list that gets the coverage of each graph."""
    coverage = []
    options["on_compile"] = coverage.append
    return torch.compile(model, backend="rvgraph", fullgraph=True, dynamic=dynamic, options=options), coverage


def share_taken(coverage):
    taken, left = (sum(getattr(each, side).total() for each in coverage) for side in ("taken", "left"))
    print(f"{taken} ops taken, {left} left: {[dict(each.left) for each in coverage]}")
    return taken / (taken + left)


def computed_by_pytorch(coverage):
    """The names of the ops that were left, but for views and constants."""
    names = {name.split(".")[name.startswith("aten.")] for each in coverage for name in each.left}
    return names - {
        "alias",
        "detach",
        "expand",
        "permute",
        "select",
        "slice",
        "squeeze",
        "unsqueeze",
        "view",
        "_unsafe_view",
        "full",
        "scalar_tensor",
    }


@pytest.mark.parametrize("freeze", [False, True])
@torch.no_grad()
def test_pretrained_resnet18(freeze):
    model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    fast, coverage = compiled(model, freeze=freeze)
    images = torch.randn(1, 3, 224, 224)
    assert_close(fast(images), model(images), atol=2e-4, rtol=1e-4)
    assert share_taken(coverage) > 0.9


@torch.no_grad()
def test_pretrained_bert_encoder_at_changing_lengths():
    name = "sentence-transformers/all-MiniLM-L6-v2"
    model, tokenize = (
        transformers.BertModel.from_pretrained(name).eval(),
        transformers.AutoTokenizer.from_pretrained(name),
    )
    fast, coverage = compiled(model)
    for longer in "A graph is cut into partitions.", "Each partition runs as kernels that were generated for it.":
        tokens = tokenize(["Vectors.", longer], padding=True, return_tensors="pt")
        assert_close(fast(**tokens).last_hidden_state, model(**tokens).last_hidden_state, atol=1e-4, rtol=1e-4)
    assert share_taken(coverage) > 0.9


def convolutional():
    stem = nn.Conv2d(1, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2)
    return nn.Sequential(*stem, nn.Conv2d(8, 8, 3, 2, 1, groups=2), nn.SiLU(), nn.Flatten(), nn.Linear(32, 10))


def perceptron():
    return nn.Sequential(nn.Flatten(), nn.Linear(64, 32), nn.LayerNorm(32), nn.GELU(), nn.Dropout(), nn.Linear(32, 10))


@pytest.mark.parametrize("make", [convolutional, perceptron])
def test_twenty_training_steps_give_eager_losses(root, make):
    lines = (root / "examples/digits/held_out.csv").read_text().split()
    table = torch.tensor([[int(field) for field in line.split(",")] for line in lines])
    images, labels = table[:, :64].reshape(-1, 1, 8, 8) / 16, table[:, 64]

    def train(model):
        torch.manual_seed(1)
        optimizer, losses = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9), []
        for _ in range(20):
            optimizer.zero_grad()
            losses.append(F.cross_entropy(model(images), labels))
            losses[-1].backward()
            optimizer.step()
        return torch.stack(losses).detach()

    model = make()
    fast, coverage = compiled(copy.deepcopy(model))
    expected = train(model)
    assert_close(train(fast), expected, atol=1e-3, rtol=0)
    assert_close(list(fast.buffers()), list(model.buffers()), atol=1e-3, rtol=1e-3)
    assert expected[-1] < expected[0] / 2
    assert len(coverage) == 2 and all(
        each.taken["aten.mm.default"] + each.taken["aten.addmm.default"] for each in coverage
    )
    assert share_taken(coverage) > 0.6
    assert "aten.convolution_backward.default" not in coverage[1].left


def fused_step(model):
    with torch.enable_grad():
        model(torch.randn(2, 1, 8, 8)).sum().backward()
    torch.optim.AdamW(model.parameters(), 0.1, fused=True).step()


def batch_norm_update(model):
    model.train()(torch.randn(2, 1, 8, 8) + 9)
    model.eval()


COUNTED_CHANGES = {
    "in place": lambda model, _: model[0].weight.mul_(2),
    "a buffer": lambda model, _: model[1].running_mean.add_(1),
    "loading": lambda model, _: model.load_state_dict(convolutional().state_dict()),
    "a new parameter": lambda model, _: setattr(model[0], "weight", nn.Parameter(torch.randn(8, 1, 3, 3))),
}
CHANGES = COUNTED_CHANGES | {
    "a fused optimiser": lambda model, _: fused_step(model),
    "batch norm": lambda model, _: batch_norm_update(model),
    "data": lambda model, _: model[0].weight.data.mul_(2),
    "one element of an earlier view": lambda _, view: view[-1:, -1:].fill(1000),
}


@pytest.mark.parametrize(
    ("options", "changes"),
    [({}, CHANGES), ({"freeze": True}, CHANGES), ({"freeze": True, "check_frozen": False}, COUNTED_CHANGES)],
)
@torch.no_grad()
def test_weights_that_change_are_seen(options, changes):
    model, x = convolutional().eval(), torch.randn(8, 1, 8, 8)
    view = model[-1].weight.detach().numpy()
    fast, coverage = compiled(model, **options)
    stale = []
    for name, change in changes.items():
        before = fast(x)
        change(model, view)
        assert not torch.allclose(before, model(x), atol=1e-4, rtol=1e-4), name
        stale += [] if torch.allclose(fast(x), model(x), atol=1e-4, rtol=1e-4) else [name]
    assert stale == []
    assert len(coverage) == 1 + len(changes) * bool(options)


@torch.no_grad()
def test_buffers_that_the_graph_updates_are_not_frozen():
    model, x = convolutional().train(), torch.randn(2, 1, 8, 8)
    twin = copy.deepcopy(model)
    fast, coverage = compiled(twin, freeze=True)
    for _ in range(3):
        assert_close((fast(x), *twin.buffers()), (model(x), *model.buffers()), atol=1e-4, rtol=1e-4)
    assert len(coverage) == 1


@torch.no_grad()
def test_all_shapes_share_the_frozen_weights(resident_bytes):
    model = nn.Linear(4096, 4096)
    fast, _ = compiled(model, dynamic=False, freeze=True)
    sizes = []
    for batch in range(5, 11):
        x = torch.randn(batch, 4096)
        assert_close(fast(x), model(x), atol=1e-4, rtol=1e-4)
        sizes.append(resident_bytes())
    assert sizes[-1] - sizes[0] < model.weight.nbytes


@torch.no_grad()
def test_a_weight_that_is_read_once_is_not_hashed():
    model, tokens = nn.Sequential(nn.Embedding(9, 64), nn.Linear(64, 8, bias=False)), torch.tensor([3])
    fast, coverage = compiled(model, freeze=True)
    for weight in model.parameters():
        weight.data.mul_(2)
        assert_close(fast(tokens), model(tokens))
    assert len(coverage) == 1


def test_the_default_context_has_no_more_threads_than_cores(monkeypatch):
    cores = len(os.sched_getaffinity(0))
    monkeypatch.setattr(torch, "get_num_threads", lambda: 4 * cores + 16)
    before = len(os.listdir("/proc/self/task"))
    compiled(torch.relu)[0](torch.ones(4))
    assert len(os.listdir("/proc/self/task")) - before < 4 * cores + 15


def test_a_compiled_shape_does_not_wait_for_another():
    compiling, finish = threading.Event(), threading.Event()

    def pause(_):
        if threading.current_thread() is not threading.main_thread():
            compiling.set()
            assert finish.wait(10)

    fast = torch.compile(lambda x: x.exp(), backend="rvgraph", dynamic=True, options={"on_compile": pause})
    known, new = torch.randn(3), torch.randn(50_000)
    fast(known)
    with ThreadPoolExecutor(1) as pool:
        other = pool.submit(fast, new)
        assert compiling.wait(10)
        assert_close(fast(known), known.exp())
        finish.set()
        assert_close(other.result(), new.exp())


def test_an_unsupported_op_stays_with_pytorch():
    def function(x):
        return (torch.cumsum(x.relu().t(), 0) * x.t()).sigmoid()

    fast, coverage = compiled(function)
    x = torch.randn(5, 7)
    assert_close(fast(x), function(x))
    assert "aten.cumsum.default" in coverage[0].left
    assert len(coverage[0].graphs) == 2


def test_a_negative_index_is_refused_as_in_eager_mode():
    fast, _ = compiled(nn.Embedding(4, 2))
    with pytest.raises(ValueError, match="index"):
        fast(torch.tensor([0, -1]))


def test_views_strides_and_mutation_stay_pytorchs():
    def function(x):
        y = x.exp()
        x.add_(1)
        return y, y[1:, ::2], y.t().as_strided((2, 2), (1, 2), 1), x.t() * 2

    x = torch.randn(4, 6)
    twin = x.clone()
    got, expected = compiled(function)[0](x), function(twin)
    assert_close((x, *got), (twin, *expected), check_stride=True)
    assert got[1].untyped_storage().data_ptr() == got[0].data_ptr()


def test_a_lazily_negated_view_keeps_its_sign():
    x = torch.randn(5, dtype=torch.complex64).conj().imag
    assert_close(compiled(lambda x: x.exp())[0](x), x.exp())


@pytest.mark.parametrize("dynamic", [False, True])
@torch.no_grad()
def test_unaligned_tensors(dynamic):
    def unaligned(values):
        memory = torch.frombuffer(bytearray(values.nbytes + 1), dtype=values.dtype, offset=1)
        return memory.view(values.shape).copy_(values)

    def function(x, cache, rows):
        cache[rows] = model(x)
        return cache.sum(0)

    model = nn.Linear(8, 8)
    model.weight = nn.Parameter(unaligned(model.weight))
    arguments = torch.randn(6, 8), torch.randn(9, 8), torch.arange(2, 8)
    twins = [unaligned(each) for each in arguments]
    assert all(each.data_ptr() % 2 for each in twins)
    assert_close((compiled(function, dynamic, freeze=True)[0](*twins), *twins), (function(*arguments), *arguments))


def test_a_long_chain_of_views():
    def function(x):
        x = x.exp()
        for _ in range(500):
            x = x[1:]
        return x.sin(), x.cumsum(0)

    x = torch.randn(503)
    assert_close(compiled(function)[0](x), function(x))


def test_a_mode_of_inductors_is_passed_over():
    x = torch.randn(3)
    assert_close(torch.compile(lambda x: x.exp(), backend="rvgraph", mode="max-autotune")(x), x.exp())


LAYERS = nn.Sequential(nn.Linear(8, 16), nn.LayerNorm(16), nn.GELU(), nn.Linear(16, 8, bias=False))
TABLE, FILTER = torch.randn(100, 8), torch.randn(4, 8, 3)


def heads(x):
    return x.unflatten(2, (2, 4)).transpose(1, 2)


OPEN = {
    "layers": LAYERS,
    "sizes as numbers": lambda x: [x.sum(1) / x.shape[1], x + (x.shape[0] * x.shape[1] - 1), x > x.shape[0] - 3],
    "positions": lambda x: x + F.embedding(torch.arange(1, x.shape[1] + 1), TABLE) + TABLE[: x.shape[1]],
    "slices": lambda x: [x[:, 1:] - x[:, :-1], x[:, -1] + x[-1, 0], x[:, ::2] * 2, x[:, x.shape[1] // 2 :] + 1],
    "concatenations": lambda x: [torch.cat([x, x[:, :1] + 1], 1), torch.cat([x, x]), F.pad(x, (0, 0, 2, 1))],
    "merged axes": lambda x: x.exp().reshape(-1, 2).sum(0) / x.shape[0],
    "strides": lambda x: [x.transpose(0, 1).exp(), x.permute(2, 0, 1) + 1, x.mT.contiguous()],
    "reductions": lambda x: [x.mean(1), x.var(1), x.softmax(1), x.amax((0, 1))],
    "convolutions": lambda x: F.max_pool2d(F.conv1d(x.mT, FILTER, stride=2, padding=1)[:, None], 3, 2, 1),
    "attention": lambda x: [
        F.scaled_dot_product_attention(heads(x), heads(x), heads(x)),
        F.scaled_dot_product_attention(heads(x), heads(x)[:, :1], heads(x)[:, 1:], is_causal=True, enable_gqa=True),
        F.scaled_dot_product_attention(heads(x[:, -1:]), heads(x), heads(x), x[:, None, None, :, 0] > 0),
    ],
    "updates": lambda x: x.slice_scatter(x[:, :2] * 2, 1, x.shape[1] - 2),
}


@pytest.mark.parametrize("name", OPEN)
@torch.no_grad()
def test_one_compilation_serves_all_sizes(name):
    fast, coverage = compiled(OPEN[name])
    for batch, length in (3, 11), (2, 40), (5, 13), (13, 13):
        x = torch.randn(batch, length, 8)
        torch._dynamo.mark_dynamic(x, (0, 1))
        assert_close(fast(x), OPEN[name](x), check_stride=name == "strides")
    assert len(coverage) == 1
    assert not computed_by_pytorch(coverage)


@torch.no_grad()
def test_open_inputs_may_have_any_strides():
    fast, _ = compiled(lambda x: x.exp() + x.sum(0), dynamic=True)
    for n in 3, 5:
        x = torch.randn(n + 4, 2 * n, n + 8)
        for view in x, x.permute(1, 2, 0), x[1:, ::2, 2:], x[:, :1].expand(-1, n, -1):
            assert_close(fast(view), view.exp() + view.sum(0), check_stride=True)


@torch.no_grad()
def test_bounds_grow_by_doubling():
    fast, coverage = compiled(lambda x: x.exp(), dynamic=True)
    for size in *range(2, 40_000, 999), 3:
        x = torch.randn(size)
        assert_close(fast(x), x.exp())
    assert len(coverage) == 4


@torch.no_grad()
def test_what_cannot_be_open_is_compiled_for_each_size():
    def function(x):
        return [F.interpolate(x, scale_factor=1.5), F.interpolate(x, size=(7, 7))]

    fast, coverage = compiled(function, dynamic=True)
    for shape, count in ((2, 4, 5), 1), ((6, 4, 5), 2), ((7, 4, 5), 2), ((2, 8, 5), 3), ((2, 8, 5), 3):
        x = torch.randn(shape[0], 3, *shape[1:])
        assert_close(fast(x), function(x))
        assert len(coverage) == count
    assert not any(each.left for each in coverage)


@pytest.fixture(scope="module")
def decoder():
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    return transformers.AutoModelForCausalLM.from_pretrained(name, num_hidden_layers=2, dtype=torch.float32).eval()


def with_compiled_forward(model, **options):
    twin = copy.copy(model)
    twin.forward, coverage = compiled(model.forward, **options)
    return twin, coverage


def generate(model, prompt, count=12, **options):
    options |= {"attention_mask": (prompt > 0).long(), "pad_token_id": 0, "do_sample": False}
    return model.generate(prompt, min_new_tokens=count, max_new_tokens=count, **options)


@pytest.mark.parametrize(("batch", "cache"), [(1, "dynamic"), (2, "dynamic"), (1, "static")])
def test_generate_gives_eagers_tokens_in_four_compilations(decoder, batch, cache):
    fast, coverage = with_compiled_forward(decoder)
    for length, count in (7, 12), (12, 7), (15, 4 if cache == "static" else 60):
        prompt = torch.randint(100, 9000, (batch, length))
        prompt[1:, :3] = 0  # padding
        tokens, expected = (generate(model, prompt, count, cache_implementation=cache) for model in (fast, decoder))
        assert tokens.tolist() == expected.tolist()
    assert len(coverage) <= 4
    assert share_taken(coverage) > 0.95


@pytest.mark.parametrize(("options", "most"), [({}, 1.5), ({"freeze": True}, 1)])
def test_the_time_of_a_token_against_eager_mode(decoder, options, most):
    fast, prompt = with_compiled_forward(decoder, **options)[0], torch.randint(100, 9000, (1, 7))

    def seconds(model):
        start = time.perf_counter()
        generate(model, prompt, 32)
        return time.perf_counter() - start

    ours, eager = map(min, zip(*((seconds(fast), seconds(decoder)) for _ in range(6)), strict=True))
    print(f"{ours / 32 * 1000:.1f} ms a token, and {eager / 32 * 1000:.1f} in eager mode")
    assert ours <= most * eager


def by_slice(cache, rows, start):
    cache[:, :, start : start + rows.shape[2]] = rows


def by_index(cache, rows, start):
    cache[:, :, torch.arange(rows.shape[2]) + start] = rows


def by_index_copy(cache, rows, start):
    cache.index_copy_(2, torch.arange(rows.shape[2]) + start, rows)


@pytest.mark.parametrize("update", [by_slice, by_index, by_index_copy])
@torch.no_grad()
def test_a_cache_is_updated_in_place(update, resident_bytes):
    def step(cache, rows, start):
        update(cache, rows.sin(), start)
        return cache[:, :, :64].sum(2)

    fast, coverage = compiled(step)
    cache, twin = (torch.from_numpy(np.zeros((1, 2, 1 << 20, 32), np.float32)) for _ in range(2))  # not yet resident
    for start in range(2, 30, 3):
        rows = torch.randn(1, 2, start + 1, 32)
        before, version = resident_bytes(), cache._version
        assert_close(fast(cache, rows, start), step(twin, rows, start))
        assert resident_bytes() - before < cache.nbytes / 2 and cache._version > version
    assert_close(cache[:, :, :64], twin[:, :, :64])
    assert len(coverage) == 2 and not coverage[1].left


@torch.no_grad()
def test_a_cache_is_not_overwritten_while_its_old_value_is_needed():
    def read_later(cache, rows):
        new = cache.index_copy(0, torch.arange(2), rows)
        difference = new.cumsum(0) - cache
        cache.index_copy_(0, torch.arange(2), rows)
        return difference

    def read_alongside(cache, rows):
        old = cache.clone()
        cache[:2] = cache[1:3] + rows
        return cache - old

    def returned(cache, rows):
        cache[:2] = rows
        return cache.clone()

    for function in read_later, read_alongside, returned:
        cache, rows = torch.randn(5, 4), torch.randn(2, 4)
        twin = cache.clone()
        result = compiled(function)[0](cache, rows)
        assert_close((result, cache), (function(twin, rows), twin))
        assert result.data_ptr() != cache.data_ptr()


@pytest.mark.parametrize("start", [0, 3, 4])
@torch.no_grad()
def test_a_later_call_may_pass_a_view_of_the_cache(start):
    def step(cache, rows, other):
        result = (rows * 2).cumsum(0) + other
        cache[4:6] = rows
        return result

    fast, coverage = compiled(step)
    cache, rows = torch.randn(8, 4), torch.randn(2, 4)
    twin = cache.clone()
    fast(cache.clone(), rows, torch.randn(2, 4))
    assert_close(
        (fast(cache, rows, cache[start : start + 2]), cache), (step(twin, rows, twin[start : start + 2]), twin)
    )
    assert_close((fast(cache, cache[:2], rows), cache), (step(twin, twin[:2], rows), twin))
    assert len(coverage) == 1


def test_only_tensors_whose_spans_meet_overlap():
    x = torch.zeros(6, 4)
    assert not overlapping([x[2:4], x[:2], x[4:, ::2]], range(3))
    assert overlapping([x[2], x[:4, 0], x[1], x[4], x[5], x[5, 3]], range(6)) == {0, 1, 2, 4, 5}


TRAINED = {
    "attention": lambda x: [
        F.scaled_dot_product_attention(x, x.sin(), x.cos(), scale=0.3),
        F.scaled_dot_product_attention(x, x[:, :2, :5].sin(), x[:, 2:, :5].cos(), is_causal=True, enable_gqa=True),
        F.scaled_dot_product_attention(x, x.sin(), x.cos(), x[:, :1, :, :1].detach() > x[:, :1].detach().abs()),
    ],
    "attention with dropout": lambda x: [F.scaled_dot_product_attention(x, x.sin(), x.cos(), dropout_p=0.3)],
    "max pools": lambda x: [
        F.max_pool2d(x.relu(), 3, 2, 1),
        F.max_pool2d(x.round().detach() + x - x.detach(), 2, 1, dilation=2),
        F.max_pool2d(x + torch.where(x < 1, -torch.inf, 0), 3, 2, 1, ceil_mode=True),
        F.max_pool2d(x + torch.where(x == x.amax((2, 3), True), torch.nan, 0), 2),
    ],
    "average pools": lambda x: [
        F.avg_pool2d(x, 3, 2, 1),
        F.avg_pool2d(x, 3, 1, 1, count_include_pad=False),
        F.adaptive_avg_pool2d(x, (2, 3)),
    ],
    "group norms": lambda x: [F.group_norm(x, 2, x[0, :, 0, 0], x[1, :, 0, 0]), F.group_norm(x, 4)],
    "dropout": lambda x: [F.dropout(x, 0.3), F.dropout(x.mT, 0.5), F.dropout(x, 1.0)],
}


def results_and_gradients(function, x):
    torch.manual_seed(1)
    results = function(x)
    return results, torch.autograd.grad(results, x, [torch.randn(each.shape) for each in results])


@pytest.mark.parametrize("name", TRAINED)
def test_training_ops_match_eager_mode(name):
    fast, coverage = compiled(TRAINED[name])
    for batch in 2, 3:
        x = torch.randn(batch, 4, 6, 6, requires_grad=True)
        got, expected = results_and_gradients(fast, x), results_and_gradients(TRAINED[name], x)
        assert_close(got, expected, atol=1e-4, rtol=1e-4, equal_nan=True)
    assert computed_by_pytorch(coverage) == ({"draw_mask"} if "dropout" in name else set())


def test_training_at_changing_sizes_compiles_once():
    model = nn.Sequential(nn.Embedding(50, 16), nn.TransformerEncoderLayer(16, 2, 32, dropout=0, batch_first=True))
    fast, coverage = compiled(model, dynamic=True)

    def gradients(model, tokens):
        return torch.autograd.grad(model(tokens).sin().sum(), list(model.parameters()))

    for shape in (3, 7), (4, 9), (5, 6):
        tokens = torch.randint(50, shape)
        assert_close(gradients(fast, tokens), gradients(model, tokens), atol=1e-4, rtol=1e-4)
    assert len(coverage) == 2 and not computed_by_pytorch(coverage)


@pytest.mark.parametrize("mask", [None, "src_mask", "src_key_padding_mask"])
@pytest.mark.parametrize(("activation", "norm_first"), [("gelu", False), ("relu", True)])
@torch.no_grad()
def test_an_encoder_layer_that_pytorch_runs_as_one_op(activation, norm_first, mask):
    """It does so in inference, for an even number of heads."""
    model = nn.TransformerEncoderLayer(16, 2, 32, activation=activation, batch_first=True, norm_first=norm_first).eval()
    for parameter in model.parameters():
        parameter.normal_(0, 0.3)
    fast, coverage = compiled(model)
    for length in 7, 9, 12:
        x, later = torch.randn(3, length, 16), torch.ones(length, length, dtype=torch.bool).triu(1)
        masks = {mask: later if mask == "src_mask" else later[2:5].clone()} if mask else {}
        assert_close(fast(x, **masks), model(x, **masks), atol=1e-4, rtol=1e-4)
    assert not computed_by_pytorch(coverage)


@pytest.mark.parametrize("options", [{}, {"need_weights": False}, {"average_attn_weights": False}], ids=str)
@torch.no_grad()
def test_attention_that_pytorch_runs_as_one_op(options):
    model, x = nn.MultiheadAttention(16, 2, batch_first=True).eval(), torch.randn(3, 7, 16)
    fast, coverage = compiled(lambda x: model(x, x, x, **options))
    assert_close(fast(x), model(x, x, x, **options), atol=1e-4, rtol=1e-4)
    assert not computed_by_pytorch(coverage)


def test_the_gradient_of_a_pool_that_stays_with_pytorch():
    def function(x):
        return [F.max_pool2d(x, 3, 2)]

    x = torch.randn(4, 7, 7, dtype=torch.float64, requires_grad=True)
    assert_close(results_and_gradients(compiled(function)[0], x), results_and_gradients(function, x))


@pytest.mark.parametrize("dynamic", [False, True])
def test_fast_dropout(dynamic):
    fast, coverage = compiled(lambda x: [F.dropout(x, 0.25), F.dropout(x, 0.25)], dynamic, fast_dropout=True)
    x = torch.ones(200, 500, requires_grad=True)
    (first, second), (gradient,) = results_and_gradients(fast, x)
    assert_close(first.unique(), torch.tensor([0, 4 / 3]))
    dropped = [first == 0, second == 0, (first == 0) & (second == 0), (first == 0) & (fast(x)[0] == 0)]
    assert [each.float().mean().item() for each in dropped] == pytest.approx([1 / 4, 1 / 4, 1 / 16, 1 / 16], abs=0.006)
    assert torch.equal(gradient == 0, dropped[2])
    assert torch.equal(results_and_gradients(fast, x)[0][0], first)
    assert computed_by_pytorch(coverage) == {"draw_seed"}


TAKEN = {
    "pads": lambda x: [
        F.pad(x, (1, -2, 0, 3), value=7),
        *(F.pad(x, (1, 2, 2, 0), mode=mode) for mode in ("constant", "reflect", "replicate")),
    ],
    "nearest resizes": lambda x: [
        F.interpolate(x, size=(9, 11)),
        *(F.interpolate(x, scale_factor=s) for s in (2, 3, 1.6, 0.7)),
    ],
    "activations": lambda x: [
        f(x) for f in (F.gelu, F.silu, F.mish, F.hardswish, F.hardsigmoid, F.elu, F.selu, F.relu6)
    ],
    "more activations": lambda x: [F.leaky_relu(x), F.gelu(x, approximate="tanh"), x.clamp(1, -1)],
    "functions": lambda x: [f(x) for f in (torch.erf, torch.sin, torch.cos, torch.log, torch.rsqrt, torch.round)],
    "arithmetic": lambda x: [torch.sub(x, x[0], alpha=3), 1 - x, 2 / x, x**3, 2**x, x.maximum(x[:, :1]), x.floor()],
    "promotion": lambda x: [(x > 0) * 2.5, (x > 0).long() + 2**40, torch.arange(6) / 4 + x, x.bool(), (x.relu() != 0)],
    "masks": lambda x: x.masked_fill(~(x > 0) & (x <= -1), -torch.inf).softmax(1),
    "halves": lambda x: [x.half() * 1e-5 * 1e5, (x.bfloat16() + 1).float(), x.half().transpose(0, 2).contiguous()],
    "reductions": lambda x: [x.sum(), x.mean((0, 2)), x.amax(-1, True), x.amin(1), x.var(1), x.log_softmax(0)],
    "views": lambda x: torch.cat([*x.split([1, 3], 1)[::-1], x[:, -1, None].expand(-1, 2, -1, -1)], 1)[..., 1::2] + 1,
    "gathers": lambda x: [x.index_select(2, torch.arange(1, 5, 2)), F.embedding(torch.arange(3), x[0, 0])],
    "products": lambda x: [x @ x.mT + 1, torch.addmm(x[0, 0, 0], x[0, 1], x[0, 2], beta=2, alpha=3)],
    "convolutions": lambda x: [
        F.conv2d(x, x[:, :2, :3, :2], x[:, 0, 0, 0], 2, 1, 2, 2),
        F.conv1d(x[0], x[1, :, :, :3]),
    ],
    "transposed": lambda x: F.conv_transpose2d(x, x.reshape(4, 8, 3, 3), None, 2, 1, 1, groups=2),
    "pools": lambda x: [F.max_pool2d(x, 3, 2, ceil_mode=True), F.avg_pool2d(x, 3, 2, 1), F.adaptive_avg_pool2d(x, 2)],
    "a window in the padding": lambda x: F.max_pool2d(x[..., :5], 2, 2, 1, ceil_mode=True),
    "norms": lambda x: [F.layer_norm(x, (6, 6)), F.group_norm(x, 2, x[0, :, 0, 0]), F.rms_norm(x, (6,))],
    "grouped queries": lambda x: [
        F.scaled_dot_product_attention(x, x[:, :2], x[:, 2:], enable_gqa=True),
        F.scaled_dot_product_attention(x, x[:, :2], x[:, 2:], is_causal=True, enable_gqa=True),
        F.scaled_dot_product_attention(x[:, :, :1], x[:, :1], x[:, 3:], x[:, :, :1] > 0, enable_gqa=True),
        F.scaled_dot_product_attention(
            x[:, :, :2], *(x[:, i::2].repeat_interleave(2, 1) for i in (0, 1)), x[0, 0, :2, :1]
        ),
    ],
    "updates": lambda x: [
        x.index_copy(2, torch.arange(1, 5, 2), x[:, :, :2] + 1),
        x.index_add(1, torch.arange(3) * 0 + 1, x[:, :3]),
        x.index_put([torch.arange(4).view(2, 2) * 0 - 1], x[0, 0], accumulate=True),
        x.slice_scatter(x[..., :2], -1, -5, None, 3),
        x.select_scatter(x[0], 0, -1),
    ],
    "attention": lambda x: [
        F.scaled_dot_product_attention(x, x[:, :, :4], x[:, :, 2:], is_causal=True),
        F.scaled_dot_product_attention(x, x, x, x[:1, :1] > 1, scale=0.3),
    ],
}
LEFT = {
    "a resize of doubles": lambda x: F.interpolate(x.double(), scale_factor=2),
    "other indices": lambda x: x[:, :, torch.arange(3), torch.arange(3)],
    "truncation": lambda x: (x * 3).long() + 1,
    "wrapping": lambda x: (x > 0).to(torch.int8) * 100 * 3,
    "sums of masks": lambda x: (x > 0) + (x > 1),
    "softplus": lambda x: F.softplus(x * 20),
    "comparisons of halves": lambda x: (x * 0 + 0.1).half() == 0.1,
    "doubles": lambda x: x.double().exp(),
    "indices": lambda x: F.max_pool2d(x, 2, return_indices=True),
    "a masked update": lambda x: x.index_put([x > 0], x[0, 0, 0, 0]),
    "empty": lambda x: x[:0] + 1,
    "uneven windows": lambda x: F.adaptive_avg_pool2d(x, 4),
}


@pytest.mark.parametrize("name", [*TAKEN, *LEFT])
@torch.no_grad()
def test_ops_match_eager_mode(name):
    function = TAKEN.get(name) or LEFT[name]
    fast, coverage = compiled(function)
    x = torch.randn(2, 4, 6, 6)
    assert_close(fast(x), function(x), equal_nan=True)
    assert bool(coverage[0].left) == (name in LEFT), coverage[0].left
