"""Fourier transforms, as products with a matrix of sines and cosines.

That takes n * n steps for a length of n, but they are those of a matmul, and speech models use
short frames. A complex number is a last axis of size 2.
"""

import math

import numpy as np

from tensorglass.compiler import ops
from tensorglass.compiler.arith.dims import Dim, as_dim
from tensorglass.compiler.arith.expr import apply
from tensorglass.compiler.frontends.emitter import Emitter, Tensor
from tensorglass.compiler.frontends.onnx.converters.elementwise import as_dtype, floor_mod, size_as
from tensorglass.compiler.frontends.onnx.converters.indexing import counter, cut
from tensorglass.compiler.frontends.onnx.node import Node
from tensorglass.compiler.frontends.onnx.registry import converter
from tensorglass.compiler.frontends.onnx.tensors import dtype_of
from tensorglass.compiler.ir.operator import Term
from tensorglass.compiler.ir.values import Operand
from tensorglass.compiler.ops.checks import as_axis


def rotations(length: Dim, inputs: Dim, outputs: Dim, is_inverse: bool) -> Tensor:
    """The matrix (inputs, 2, outputs, 2) that turns input j by j * k / length for output k."""
    period = size_as(as_dim(apply("max", length, 1)), "i64")
    steps = ops.cast(ops.arange(size=length), dtype="f64")
    angles = ops.divide(ops.multiply(steps, 2 * math.pi), as_dtype(period, "f64"))
    turn = floor_mod(ops.multiply(counter(inputs, 3), counter(outputs, 1)), period)
    identity = np.eye(2).reshape(2, 1, 2)
    quarter = np.array([[0.0, 1.0], [-1.0, 0.0]]).reshape(2, 1, 2) * (1 if is_inverse else -1)
    cosines, sines = (ops.gather(wave(angles), turn) for wave in (ops.cos, ops.sin))
    return ops.add(ops.multiply(cosines, identity), ops.multiply(sines, quarter))


def transform(node: Emitter, x: Tensor, length: Dim, is_inverse: bool, is_onesided: bool) -> Tensor:
    """Transform along the last axis but one. Samples that are missing count as zeros."""
    *outer, given, parts = x.type.shape
    if parts not in (1, 2):
        raise node.invalid(f"needs a last axis of size 1 or 2, but got {x.type}")
    half, gives_real = as_dim(length // 2 + 1), is_inverse and is_onesided
    inputs = as_dim(apply("min", given, half if gives_real else length))
    outputs = half if is_onesided and not is_inverse else length
    matrix = rotations(length, inputs, outputs, is_inverse)
    if gives_real:  # each frequency also stands for its mirror image, unless it is its own
        doubled = ops.multiply(counter(inputs, 3), 2)
        is_single = ops.logical_or(
            ops.equal(doubled, 0), ops.equal(doubled, size_as(length, "i64"))
        )
        matrix = ops.where(is_single, matrix, ops.multiply(matrix, 2))
    if is_inverse:
        matrix = ops.divide(matrix, size_as(length, "f64"))
    result_parts = 1 if gives_real else 2
    matrix = cut(matrix, {1: (0, parts, 1), 3: (0, result_parts, 1)})
    used = node.fit(cut(x, {len(outer): (0, inputs, 1)}), {-2: inputs})
    sums = ops.matmul(
        ops.reshape(as_dtype(used, "f64"), shape=(*outer, inputs * parts)),
        ops.reshape(matrix, shape=(inputs * parts, outputs * result_parts)),
    )
    return as_dtype(ops.reshape(sums, shape=(*outer, outputs, result_parts)), x.type.dtype)


def one_size(node: Node, operand: Operand, what: str) -> Dim:
    node.scalar(operand, what)
    (size,) = node.sizes(operand, what)
    if isinstance(size, int) and size < 1:
        raise node.invalid(f"needs a {what} above 0, but got {size}")
    return size


@converter("DFT", since=20)
def dft(
    node: Node,
    x: Operand,
    dft_length: Operand | None = None,
    axis: Operand | int | None = None,
    *,
    inverse: int = 0,
    onesided: int = 0,
) -> Term:
    rank = x.type.rank
    given = node.scalar(axis, "axis") if isinstance(axis, Operand) else axis
    along = as_axis(-2 if given is None else given, rank)
    if along == rank - 1:
        raise node.invalid("cannot transform along the last axis, which holds complex numbers")
    length = x.type.shape[along]
    if dft_length is not None:
        length = one_size(node, dft_length, "dft_length")
    elif inverse and onesided:
        length = as_dim(2 * (length - 1))
    order = [*(other for other in range(rank - 1) if other != along), along, rank - 1]
    result = transform(node, ops.transpose(x, axes=order), length, bool(inverse), bool(onesided))
    return ops.transpose(result, axes=[order.index(other) for other in range(rank)])


@converter("DFT")
def dft_with_axis_attribute(
    node: Node, x: Operand, dft_length: Operand | None = None, *, axis: int = 1, **attributes: int
) -> Term:
    return dft(node, x, dft_length, axis, **attributes)


@converter("STFT")
def stft(
    node: Node,
    signal: Operand,
    frame_step: Operand,
    window: Operand | None = None,
    frame_length: Operand | None = None,
    *,
    onesided: int = 1,
) -> Term:
    if signal.type.rank not in (2, 3):
        raise node.invalid(f"needs a batch of signals, but got {signal.type}")
    batch, samples, *parts = signal.type.shape  # PyTorch leaves out the last axis of real ones
    length = samples if window is None else window.type.size
    length = length if frame_length is None else one_size(node, frame_length, "frame_length")
    step = one_size(node, frame_step, "frame_step")
    starts = ops.multiply(counter(as_dim((samples - length) // step + 1), 1), size_as(step, "i64"))
    shaped = ops.reshape(signal, shape=(batch, samples, *(parts or [1])))
    frames = ops.gather(shaped, ops.add(starts, counter(length, 0)), axis=1)
    if window is not None:
        frames = ops.multiply(frames, node.reshape(window, (length, 1)))
    return transform(node, frames, length, is_inverse=False, is_onesided=bool(onesided))


@converter("MelWeightMatrix")
def mel_weight_matrix(
    node: Node,
    num_mel_bins: Operand,
    dft_length: Operand,
    sample_rate: Operand,
    lowest: Operand,
    highest: Operand,
    *,
    output_datatype: int = 1,
) -> Term:
    """A triangle for each band. Their corners are spaced evenly in log(1 + hertz / 700)."""
    bands, length = (
        one_size(node, num_mel_bins, "num_mel_bins"),
        one_size(node, dft_length, "dft_length"),
    )
    low, high = (
        ops.log(ops.add(ops.divide(as_dtype(x, "f64"), 700), 1)) for x in (lowest, highest)
    )
    step = ops.divide(ops.subtract(high, low), size_as(bands + 2, "f64"))
    pitches = ops.add(ops.multiply(as_dtype(counter(bands + 2, 0), "f64"), step), low)
    hertz = ops.multiply(ops.subtract(ops.exp(pitches), 1), 700)
    scaled = ops.multiply(hertz, size_as(length + 1, "f64"))
    corners = node.emit(ops.floor(ops.divide(scaled, as_dtype(sample_rate, "f64"))))
    left, middle, right = (cut(corners, {0: (first, first + bands, 1)}) for first in range(3))
    at = as_dtype(counter(as_dim(length // 2 + 1), 1), "f64")
    foot = ops.where(ops.less(at, middle), left, right)
    slope = ops.relu(ops.divide(ops.subtract(at, foot), ops.subtract(middle, foot)))
    is_between = ops.logical_and(ops.less(left, at), ops.less(at, right))
    weights = ops.where(ops.equal(at, middle), 1, ops.where(is_between, slope, 0))
    return as_dtype(weights, dtype_of(output_datatype, "The result of MelWeightMatrix"))
