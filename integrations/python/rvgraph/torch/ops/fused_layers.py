"""In inference, nn.MultiheadAttention and nn.TransformerEncoderLayer call one op each. These are their formulas."""

import torch
from torch import Tensor
from torch.nn import functional

from .table import DECOMPOSITIONS

KEY_PADDING = 1  # the type of a mask of [batch, keys]


def multi_head_attention(
    query: Tensor, key: Tensor, value: Tensor, width: int, heads: int, qkv_weight: Tensor, qkv_bias: Tensor,
    weight: Tensor, bias: Tensor, mask: Tensor | None = None, needs_weights: bool = True, averages: bool = True,
    mask_type: int | None = None,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    if query is key is value:
        projected = list(functional.linear(query, qkv_weight, qkv_bias).split(width, -1))
    else:
        projected = list(map(functional.linear, (query, key, value), qkv_weight.split(width), qkv_bias.split(width)))
    q, k, v = (x.unflatten(-1, (heads, -1)).transpose(1, 2) for x in projected)
    weights = query.new_empty(0)
    if mask is None and not needs_weights:
        attended = functional.scaled_dot_product_attention(q, k, v)
    else:
        scores = q @ k.transpose(2, 3) * (width // heads) ** -0.5
        if mask is not None:  # the op hides a key wherever the mask is not 0, even one of floats
            hidden = mask[:, None, None] if mask_type == KEY_PADDING and mask.ndim == 2 else mask
            scores = scores.masked_fill(hidden.bool(), -torch.inf)
        probabilities = scores.softmax(-1)
        attended = probabilities @ v
        if needs_weights:
            weights = probabilities.mean(1) if averages else probabilities
    return functional.linear(attended.transpose(1, 2).flatten(2), weight, bias), weights


def encoder_layer(
    x: Tensor, width: int, heads: int, qkv_weight: Tensor, qkv_bias: Tensor, weight: Tensor, bias: Tensor,
    uses_gelu: bool, normalizes_first: bool, epsilon: float, scale_1: Tensor, shift_1: Tensor, scale_2: Tensor,
    shift_2: Tensor, up_weight: Tensor, up_bias: Tensor, down_weight: Tensor, down_bias: Tensor,
    mask: Tensor | None = None, mask_type: int | None = None,
) -> Tensor:  # fmt: skip
    def attend(x: Tensor) -> Tensor:
        parameters = qkv_weight, qkv_bias, weight, bias
        return multi_head_attention(x, x, x, width, heads, *parameters, mask, False, False, mask_type)[0]

    def feed_forward(x: Tensor) -> Tensor:
        wide = functional.linear(x, up_weight, up_bias)
        return functional.linear(functional.gelu(wide) if uses_gelu else wide.relu(), down_weight, down_bias)

    for block, scale, shift in (attend, scale_1, shift_1), (feed_forward, scale_2, shift_2):
        if normalizes_first:
            x = x + block(functional.layer_norm(x, [width], scale, shift, epsilon))
        else:
            x = functional.layer_norm(x + block(x), [width], scale, shift, epsilon)
    return x


FORMULAS = {
    torch.ops.aten._native_multi_head_attention.default: multi_head_attention,
    torch.ops.aten._transformer_encoder_layer_fwd.default: encoder_layer,
}
DECOMPOSITIONS |= FORMULAS

# PyTorch 2.6 cannot tell the shapes of their results, and so could not trace them with symbolic sizes.
for op, formula in FORMULAS.items():
    if not op.has_kernel_for_dispatch_key(torch.DispatchKey.Meta):
        torch.library.register_fake(op, formula)
