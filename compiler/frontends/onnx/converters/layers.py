"""Matrix products and normalisation layers."""

from tensorglass.compiler import ops
from tensorglass.compiler.arith.dims import as_dim, product
from tensorglass.compiler.frontends.emitter import Emitter, Tensor, plainest
from tensorglass.compiler.frontends.onnx.converters.elementwise import as_dtype, widened
from tensorglass.compiler.frontends.onnx.node import Node
from tensorglass.compiler.frontends.onnx.registry import converter
from tensorglass.compiler.ir.operator import Term
from tensorglass.compiler.ir.values import Operand
from tensorglass.compiler.ops.broadcasting import require_broadcasts_to
from tensorglass.compiler.ops.checks import as_axis


@converter("MatMul")
def matmul(node: Emitter, a: Tensor, b: Tensor) -> Tensor:
    if a.type.rank and b.type.rank:
        rows = -2 if b.type.rank > 1 else -1
        inner = plainest([a.type.shape[-1], b.type.shape[rows]])
        a, b = node.broadcast(node.fit(a, {-1: inner}), node.fit(b, {rows: inner}), skip=2)
    return ops.matmul(a, b)


def turned(x: Tensor) -> Tensor:
    """Swap the last two axes, if there are two."""
    axes = list(range(x.type.rank))
    return ops.transpose(x, axes=(*axes[:-2], *reversed(axes[-2:])))


@converter("Gemm")
def gemm(
    node: Node,
    a: Operand,
    b: Operand,
    c: Operand | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Term:
    if a.type.rank < 1 or b.type.rank != 2:
        raise node.invalid(f"needs vectors and a matrix, but got {a.type} and {b.type}")
    product = matmul(node, turned(a) if transA else a, turned(b) if transB else b)
    product = product if alpha == 1 else ops.multiply(product, alpha)
    if c is None or beta == 0:
        return product
    addend = node.fit_broadcast(c, product.type.shape)
    require_broadcasts_to("Gemm", addend.type, product.type.shape)
    return ops.add(product, addend if beta == 1 else ops.multiply(addend, beta))


def per_channel(node: Emitter, vector: Tensor, x: Tensor) -> Tensor:
    """A vector with a number for each channel of `x`, shaped to broadcast against it."""
    if x.type.rank < 2:
        raise node.invalid(f"needs a channel axis, but got {x.type}")
    return node.reshape(vector, (x.type.shape[1],) + (1,) * (x.type.rank - 2))


def scale_channels(node: Node, x: Tensor, scale: Tensor, bias: Tensor) -> Term:
    return ops.add(ops.multiply(x, per_channel(node, scale, x)), per_channel(node, bias, x))


@converter("BatchNormalization")
def batch_normalization(
    node: Node,
    x: Operand,
    *statistics: Operand,
    epsilon: float = 1e-5,
    momentum: float = 0.9,  # only training uses it
    spatial: int = 1,
    training_mode: int = 0,
) -> Term:
    if training_mode or any(node.proto.output[1:]):
        raise node.unsupported("training mode", "Call model.eval() before exporting.")
    # Without `spatial`, each element of an item has statistics of its own, as a channel does.
    channels = x if spatial else node.reshape(x, (*x.type.shape[:1], product(x.type.shape[1:])))
    count = plainest([*channels.type.shape[1:2], *(each.type.size for each in statistics)])
    fitted = node.fit(channels, {1: count})
    vectors = [as_dtype(node.fit(as_vector(each), {0: count}), x.type.dtype) for each in statistics]
    result = ops.batch_norm(fitted, *vectors, epsilon=epsilon)
    return result if spatial else ops.reshape(result, shape=x.type.shape)


def as_vector(x: Tensor) -> Tensor:
    return x if x.type.rank == 1 else ops.reshape(x, shape=(x.type.size,))


@converter("InstanceNormalization")
def instance_normalization(
    node: Node, x: Operand, scale: Operand, bias: Operand, *, epsilon: float = 1e-5
) -> Term:
    fitted = node.fit(x, {1: scale.type.size})
    normalized = ops.normalize(fitted, axes=tuple(range(2, x.type.rank)), epsilon=epsilon)
    return scale_channels(node, normalized, scale, bias)


@converter("LayerNormalization")
def layer_normalization(
    node: Node,
    x: Operand,
    scale: Operand,
    bias: Operand | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> list[Term]:
    node.require("stash_type", stash_type, 1)  # statistics in at least float32
    operands = node.broadcast(x, scale, *([] if bias is None else [bias]))
    no_bias = [0] if bias is None else []
    axes = tuple(range(as_axis(axis, x.type.rank), x.type.rank))
    mean = ops.mean(widened(x), axes=axes, keepdims=True)
    return [
        ops.layer_norm(*operands, *no_bias, axis=axis, epsilon=epsilon),
        as_dtype(mean, "f32"),
        as_dtype(inverse_root_mean_square(ops.subtract(widened(x), mean), axes, epsilon), "f32"),
    ]


def inverse_root_mean_square(x: Tensor, axes: tuple[int, ...], epsilon: float) -> Tensor:
    mean_square = ops.mean(ops.multiply(x, x), axes=axes, keepdims=True)
    return ops.divide(1, ops.sqrt(ops.add(mean_square, epsilon)))


@converter("GroupNormalization", since=21)
def group_normalization(
    node: Node,
    x: Operand,
    scale: Operand,
    bias: Operand,
    *,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Term:
    node.require("stash_type", stash_type, 1)
    fitted = node.fit(x, {1: scale.type.size})
    if x.type.rank < 2 or num_groups < 1:
        raise node.invalid(f"cannot make {num_groups} groups of the channels of {x.type}")
    batch, channels, *space = fitted.type.shape
    groups = node.reshape(fitted, (batch, num_groups, as_dim(channels // num_groups), *space))
    normalized = ops.normalize(groups, axes=tuple(range(2, x.type.rank + 1)), epsilon=epsilon)
    return scale_channels(node, node.reshape(normalized, fitted.type.shape), scale, bias)


@converter("RMSNormalization")
def rms_normalization(
    node: Node,
    x: Tensor,
    scale: Tensor,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Term:
    node.require("stash_type", stash_type, 1)
    x, scale = node.broadcast(x, scale)
    axes = tuple(range(as_axis(axis, x.type.rank), x.type.rank))
    wide = widened(x)
    normalized = ops.multiply(wide, inverse_root_mean_square(wide, axes, epsilon))
    return ops.multiply(as_dtype(normalized, scale.type.dtype), scale)


@converter("LpNormalization")
def lp_normalization(node: Node, x: Operand, *, axis: int = -1, p: int = 2) -> Term:
    node.require("p", p, 1, 2)
    total = ops.sum(ops.abs(x) if p == 1 else ops.multiply(x, x), axes=axis, keepdims=True)
    norm = node.emit(total if p == 1 else ops.sqrt(total))
    return ops.where(ops.equal(norm, 0), 0, ops.divide(x, norm))


@converter("LRN")
def local_response_normalization(
    node: Node, x: Operand, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Term:
    if x.type.rank < 2 or size < 1:
        raise node.invalid(f"cannot take {size} neighbouring channels of {x.type}")
    # Seen as an image of one channel, its neighbouring channels are a window to pool over.
    batch, channels, *space = x.type.shape
    wide = widened(x)
    squares = ops.reshape(ops.multiply(wide, wide), shape=(batch, 1, channels, product(space)))
    padding = (((size - 1) // 2, size // 2), (0, 0))
    sums = ops.sum_pool(squares, window=(size, 1), strides=1, padding=padding)
    energy = ops.add(ops.multiply(ops.reshape(sums, shape=x.type.shape), alpha / size), bias)
    return as_dtype(ops.divide(wide, ops.power(energy, beta)), x.type.dtype)
