"""Steps that make matrix products, convolutions and pools."""

import numpy as np
from support.random_graphs.builder import is_fixed, require


def _scale(*summed):
    """Of weights that keep the results near 1."""
    return max(np.prod([np.max(size) for size in summed]), 1) ** -0.5


def matmul(b, x):
    require(x.rank and x.dtype.kind != "b")
    inner, columns = x.shape[-1], b.pick([b.size(), b.size(), 48, 70])
    if x.dtype.itemsize == 1:
        dtype = b.pick([x.dtype, np.int8])
        # ONNX Runtime's products of bytes saturate on some processors, unless weights are small.
        require(is_fixed(inner, columns))
        weights = b.constant(b.data([inner, columns], dtype) // 4, dtype)
        zeros = [b.pick([None, b.constant(3, each.dtype)]) for each in (x, weights)]
        return b.node("MatMulInteger", x, weights, *zeros)
    if x.rank >= 2 and b.chance(0.2):
        other = b.pick([x, *(v for v in b.values if (v.shape, v.dtype) == (x.shape, x.dtype))])
        swapped = [*range(x.rank - 2), x.rank - 1, x.rank - 2]
        return b.node("MatMul", x, b.node("Transpose", other, perm=swapped, kind="moves"))
    if x.rank == 2 and b.chance(0.3):
        weights = b.operand([columns, inner], x.dtype, _scale(inner))
        bias = b.pick([None, b.operand([columns], x.dtype)])
        return b.node("Gemm", x, weights, bias, transB=1, alpha=b.pick([1.0, 0.5]))
    if x.rank >= 2 and b.chance(0.15):
        return b.node("MatMul", b.operand([columns, x.shape[-2]], x.dtype, _scale(x.shape[-2])), x)
    batch = [b.pick([1, size, size]) for size in x.shape[:-2]]
    shape = b.pick([[inner, columns]] * 4 + [[*batch, inner, columns]] * 2 + [[inner]])
    return b.node("MatMul", x, b.operand(shape, x.dtype, _scale(inner), weights=0.7))


def attention(b, x):
    require(x.rank >= 2 and x.dtype.kind == "f")
    keys = b.operand([*x.shape[:-2], x.shape[-1], b.size()], x.dtype, weights=0.1)
    scores = b.node("Mul", b.node("MatMul", x, keys), b.constant(0.25, x.dtype))
    values = b.operand([*x.shape[:-2], keys.shape[-1], b.size()], x.dtype, weights=0.1)
    return b.node("MatMul", b.node("Softmax", scores), values)


def _sliding(b, x, windows):
    """A window that fits the padded image in every feed. Otherwise the standard is silent."""
    require(x.rank >= 3 and all(0 not in array.shape[1:] for array in x.arrays))
    axes = x.rank - 2
    is_usual = b.chance(0.5)
    window = [b.pick(windows)] * axes if is_usual else [b.pick(windows) for _ in range(axes)]
    pads = [size // 2 if is_usual else b.random.randrange(size) for size in window * 2]
    strides = [b.pick([1, 1, 2])] * axes if is_usual else [b.pick([1, 2, 3]) for _ in window]
    dilations = [1 if is_usual else b.pick([1, 1, 2]) for _ in window]
    for axis in range(axes):
        padded = min(array.shape[2 + axis] for array in x.arrays) + pads[axis] + pads[axes + axis]
        require((window[axis] - 1) * dilations[axis] < padded)
    return {"kernel_shape": window, "pads": pads, "strides": strides, "dilations": dilations}


def convolve(b, x):
    options = _sliding(b, x, [1, 1, 2, 3, 3, 3, 5])
    channels = x.shape[1]
    require(is_fixed(channels) and x.dtype.kind == "f")
    groups = b.pick([1, 1, 1, channels, *(count for count in (2, 4) if channels % count == 0)])
    outputs = b.pick([1, 3, 8, 16, 20, 32, 64]) if groups == 1 else b.pick([1, 1, 2, 9]) * groups
    window = options["kernel_shape"]
    bias = b.pick([None, b.operand([outputs], x.dtype, weights=0.9)])
    scale = _scale(channels // groups, *window)
    if b.chance(0.1):
        weights = b.operand([channels, outputs // groups, *window], x.dtype, scale, weights=0.9)
        result = b.node("ConvTranspose", x, weights, bias, group=groups, **options)
        require(all(0 not in array.shape[1:] for array in result.arrays))
        return result
    weights = b.operand([outputs, channels // groups, *window], x.dtype, scale, weights=0.9)
    # Winograd's transforms round more than a direct sum does.
    winograd = 2e-5 * x.largest * (window == [3, 3])
    return b.node("Conv", x, weights, bias, group=groups, inner_error=winograd, **options)


def pool(b, x):
    options = _sliding(b, x, [1, 2, 2, 3, 3])
    del options["dilations"]
    if b.chance(0.2):
        return b.node(b.pick(["GlobalAveragePool", "GlobalMaxPool"]), x)
    if b.chance(0.5):
        return b.node("MaxPool", x, kind="moves", **options)
    return b.node("AveragePool", x, count_include_pad=b.pick([0, 1]), **options)
