"""Matrix products, attention and normalisation, each in the form that fusion makes fast."""

import math
from collections.abc import Sequence
from typing import Any

from tensorglass.compiler import ops
from tensorglass.compiler.arith.dims import Dim, as_dim
from tensorglass.compiler.frontends.emitter import Tensor
from tensorglass.compiler.frontends.onnx.converters.elementwise import as_dtype, size_as, widened
from tensorglass.compiler.frontends.onnx.converters.indexing import diagonals
from tensorglass.compiler.frontends.onnx.converters.layers import matmul, per_channel, turned
from tensorglass.compiler.frontends.pytorch.converters.arithmetic import scaled
from tensorglass.compiler.frontends.pytorch.node import Node, Number
from tensorglass.compiler.frontends.pytorch.registry import converter
from tensorglass.compiler.ir.operator import Term

# Whole, a product keeps its leading axes. PyTorch would merge them, between two reshapes.
converter("matmul.default", "mm", "bmm")(matmul)


@converter("linear.default")
def linear(node: Node, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    product = matmul(node, x, turned(weight))
    return product if bias is None else ops.add(*node.broadcast(product, bias))


@converter("bilinear.default")
def bilinear(node: Node, a: Tensor, b: Tensor, weight: Tensor, bias: Tensor | None) -> Term:
    """A linear layer over the product of each element of `a` with each of `b`."""
    outer, (_, rows, columns) = a.type.shape[:-1], weight.type.shape
    products = ops.multiply(
        node.reshape(a, (*outer, rows, 1)), node.reshape(b, (*outer, 1, columns))
    )
    flat_weight = ops.reshape(weight, shape=(weight.type.shape[0], rows * columns))
    return linear(node, ops.reshape(products, shape=(*outer, rows * columns)), flat_weight, bias)


@converter("addmm", "baddbmm.default")
def add_product(
    node: Node, addend: Tensor, a: Tensor, b: Tensor, *, beta: Number, alpha: Number
) -> Term:
    product = scaled(node, matmul(node, a, b), alpha)
    if isinstance(beta, int | float) and beta == 0:  # then not even a NaN comes through
        return product
    return ops.add(*node.broadcast(product, scaled(node, addend, beta)))


@converter("scaled_dot_product_attention.default")
def attention(
    node: Node,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    dropout_p: float,
    is_causal: bool,
    *,
    scale: Number | None,
    enable_gqa: bool = False,
) -> Tensor:
    """The scale and the mask become the epilogue of the first product."""
    query, key, value = map(widened, (query, key, value))
    dtype, depth = query.type.dtype, query.type.shape[-1]
    if enable_gqa:
        key, value = (_shared_heads(each, query.type.shape[-3]) for each in (key, value))
    if scale is None:
        scale = depth**-0.5 if isinstance(depth, int) else ops.power(size_as(depth, dtype), -0.5)
    scores = scaled(node, matmul(node, query, turned(key)), scale)
    if is_causal:
        scores = ops.where(ops.less_equal(diagonals(*scores.type.shape[-2:]), 0), scores, -math.inf)
    if mask is None:
        return matmul(node, ops.softmax(scores), value)
    if mask.type.dtype == "bool":
        mask = ops.where(mask, node.operand(0, dtype), -math.inf)
    bias = node.emit(node.fit_broadcast(as_dtype(mask, dtype), scores.type.shape))
    result = matmul(node, ops.softmax(ops.add(scores, bias)), value)
    # A query that may look at nothing gives zeros, where the softmax gives NaN.
    sees_nothing = ops.equal(ops.max(bias, axes=-1, keepdims=True), -math.inf)
    return ops.where(sees_nothing, 0, result)


def _shared_heads(x: Tensor, wanted: Dim) -> Tensor:
    """Repeat each head for the several queries' heads that share it."""
    *outer, heads, length, depth = x.type.shape
    if heads == wanted:
        return x
    single = ops.reshape(x, shape=(*outer, heads, 1, length, depth))
    copies = ops.broadcast_to(single, shape=(*outer, heads, as_dim(wanted // heads), length, depth))
    return ops.reshape(copies, shape=(*outer, wanted, length, depth))


@converter("_scaled_dot_product_flash_attention_for_cpu.default")
def flash_attention(
    node: Node,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    dropout_p: float,
    is_causal: bool,
    *,
    attn_mask: Tensor | None,
    scale: Number | None,
) -> list[Term]:
    """Under torch.compile, PyTorch has already chosen its own kernel for the same function."""
    options = (attn_mask, dropout_p, is_causal)
    return [attention(node, query, key, value, *options, scale=scale, enable_gqa=True)]


def _affine(x: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    x = x if weight is None else ops.multiply(x, as_dtype(weight, x.type.dtype))
    return x if bias is None else ops.add(x, as_dtype(bias, x.type.dtype))


def _channel_affine(node: Node, x: Tensor, *vectors: Tensor | None) -> Tensor:
    return _affine(x, *(each and per_channel(node, each, x) for each in vectors))


@converter("native_layer_norm")
def layer_norm(
    node: Node, x: Tensor, shape: Sequence[Dim], weight: Any, bias: Any, epsilon: float
) -> list[Term]:
    x = widened(x)
    if weight is None or bias is None:
        normalized = ops.normalize(x, axes=tuple(range(-len(shape), 0)), epsilon=epsilon)
        return [_affine(normalized, weight, bias)]
    vectors = node.operands(x.type.dtype, weight, bias)
    return [ops.layer_norm(x, *vectors, axis=-len(shape), epsilon=epsilon)]


@converter("_fused_rms_norm")
def rms_norm(
    node: Node, x: Tensor, shape: Sequence[Dim], weight: Tensor | None, epsilon: float | None
) -> list[Term]:
    x = widened(x)
    if epsilon is None:
        epsilon = 2.0**-23 if x.type.dtype == "f32" else 2.0**-52
    square = ops.mean(ops.multiply(x, x), axes=tuple(range(-len(shape), 0)), keepdims=True)
    return [
        _affine(ops.multiply(x, ops.divide(1, ops.sqrt(ops.add(square, epsilon)))), weight, None)
    ]


@converter("native_group_norm")
def group_norm(
    node: Node, x: Tensor, weight: Any, bias: Any, n: Dim, c: Dim, hw: Dim, groups: int, eps: float
) -> list[Term]:
    batch, channels, *space = x.type.shape
    x, spatial = widened(x), tuple(range(2, x.type.rank))
    if groups == channels:  # without reshapes, the layout of a convolution can pass through
        normalized = ops.normalize(x, axes=spatial, epsilon=eps)
    elif groups == 1:
        normalized = ops.normalize(x, axes=(1, *spatial), epsilon=eps)
    else:
        grouped = ops.reshape(x, shape=(batch, groups, as_dim(channels // groups), *space))
        rows = ops.normalize(grouped, axes=(*spatial, x.type.rank), epsilon=eps)
        normalized = ops.reshape(rows, shape=x.type.shape)
    return [_channel_affine(node, normalized, weight, bias)]


@converter("_native_batch_norm_legit_no_training")
def batch_norm(
    node: Node, x: Tensor, weight: Any, bias: Any, mean: Any, var: Any, momentum: Any, eps: float
) -> list[Term]:
    x = widened(x)
    vectors = (1 if weight is None else weight, 0 if bias is None else bias, mean, var)
    operands = (node.expand(node.operand(v, x.type.dtype), mean.type.shape) for v in vectors)
    return [ops.batch_norm(x, *operands, epsilon=eps)]


@converter("_native_batch_norm_legit.no_stats")
def batch_norm_without_statistics(
    node: Node, x: Tensor, weight: Any, bias: Any, training: bool, momentum: Any, epsilon: float
) -> list[Term]:
    """A layer that keeps no statistics measures the batch, in inference too."""
    normalized = ops.normalize(widened(x), axes=(0, *range(2, x.type.rank)), epsilon=epsilon)
    return [_channel_affine(node, normalized, weight, bias)]


@converter("instance_norm.default")
def instance_norm(
    node: Node,
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    mean: Tensor | None,
    variance: Tensor | None,
    measures_input: bool,
    momentum: float,
    epsilon: float,
    cudnn_enabled: bool,
) -> Term:
    if not measures_input:
        return batch_norm(node, x, weight, bias, mean, variance, momentum, epsilon)[0]
    normalized = ops.normalize(widened(x), axes=tuple(range(2, x.type.rank)), epsilon=epsilon)
    return _channel_affine(node, normalized, weight, bias)
