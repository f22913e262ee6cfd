"""Scaled dot-product attention and its gradients. Neighbouring heads of queries may share a head of keys."""

import math

from ...graph import Tensor
from ..dims import Size, is_open
from .table import Call, Outputs, converts, require, shape_of

FEW_QUERIES = 32  # as in the pass form_attention: with more, packing the keys for a product repays itself


def for_each_query_head(call: Call, q: Tensor, shared: Tensor) -> Tensor:
    """The library's rules remove the copy."""
    (batch, heads, *rest), query_heads = shape_of(shared), shape_of(q)[1]
    if heads == query_heads:
        return shared
    repeats = call.broadcast(
        call.reshape(shared, [batch, heads, 1, *rest]), [batch, heads, query_heads // heads, *rest]
    )
    return call.reshape(repeats, [batch, query_heads, *rest])


def summed_over_groups(call: Call, gradient: Tensor, shared: Tensor) -> Tensor:
    (batch, heads, *rest), query_heads = shape_of(shared), shape_of(gradient)[1]
    if heads == query_heads:
        return gradient
    return call.op("ReduceSum", call.reshape(gradient, [batch, heads, query_heads // heads, *rest]), axes=[2])


def checked_scale(q: Tensor, dropout_p: float, mask: Tensor | None, scale: float | None) -> float:
    require(dropout_p == 0, "it has dropout")
    require(mask is None or mask.type.dtype.kind == "f", "its mask is not additive")
    return float(shape_of(q)[-1] ** -0.5 if scale is None else scale)


def scores_of(call: Call, q: Tensor, k: Tensor, is_causal: bool, mask: Tensor | None, scale: float) -> Tensor:
    scores = call.op("Multiply", call.op("MatMul", q, for_each_query_head(call, q, k), transpose_b=True), scale)
    if mask is not None:
        scores = call.op("Add", scores, mask)
    if is_causal:
        row, column = (call.op("GenIndex", scores, axis=axis) for axis in (-2, -1))
        scores = call.select(call.graph.op("GreaterEqual", row, column), scores, -math.inf)
    return scores


def reads_a_cache(queries: Size, keys: Size) -> bool:
    return queries != keys and (is_open(queries) or queries <= FEW_QUERIES)


@converts("_scaled_dot_product_flash_attention_for_cpu")
def attention(
    call: Call,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    dropout_p: float = 0,
    is_causal: bool = False,
    attn_mask: Tensor | None = None,
    scale: float | None = None,
) -> Outputs:
    """Training uses the second output: the logarithm of each softmax's sum."""
    scale = checked_scale(q, dropout_p, attn_mask, scale)
    if 1 not in call.used and (is_causal or reads_a_cache(shape_of(q)[2], shape_of(k)[2])):
        mask = attn_mask and call.broadcast(attn_mask, [*shape_of(attn_mask)[:-1], shape_of(k)[2]])
        return call.op("Attention", q, k, v, mask, scale=scale, causal="top_left" if is_causal else "none"), None
    scores = scores_of(call, q, k, is_causal, attn_mask, scale)
    weights, *sums = call.op_with_outputs("SoftMax", [scores], 1 + (1 in call.used), axis=-1, mode="inf_as_zero")
    y = call.op("MatMul", weights, for_each_query_head(call, q, v))
    return y, call.reshape(sums[0], shape_of(q)[:-1]) if sums else None


@converts("_scaled_dot_product_flash_attention_for_cpu_backward")
def attention_backward(
    call: Call,
    dy: Tensor,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    y: Tensor,
    log_sums: Tensor,
    dropout_p: float,
    is_causal: bool,
    attn_mask: Tensor | None = None,
    scale: float | None = None,
) -> Outputs:
    """In the form of the rule sdpa_backward."""
    scale = checked_scale(q, dropout_p, attn_mask, scale)
    scores = scores_of(call, q, k, is_causal, attn_mask, scale)
    weights = call.op("Exp", call.op("Subtract", scores, call.reshape(log_sums, [*shape_of(log_sums), 1])))
    d_weights = call.op("MatMul", dy, for_each_query_head(call, q, v), transpose_b=True)
    mean = call.op("ReduceSum", call.op("Multiply", dy, y), axes=[-1], keep_dims=True)
    d_scores = call.op("Multiply", call.op("Multiply", weights, call.op("Subtract", d_weights, mean)), scale)
    return (
        call.op("MatMul", d_scores, for_each_query_head(call, q, k)),
        summed_over_groups(call, call.op("MatMul", d_scores, q, transpose_a=True), k),
        summed_over_groups(call, call.op("MatMul", weights, dy, transpose_a=True), v),
    )


@converts("_safe_softmax")
def safe_softmax(call: Call, x: Tensor, dim: int, *_: object, **__: object) -> Tensor:
    """PyTorch spells attention out with this where it has dropout."""
    return call.op("SoftMax", x, axis=dim, mode="inf_as_zero")
