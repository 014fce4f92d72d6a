"""Steps that only move elements."""

import numpy as np
from support.random_graphs.arithmetic import axis_of, condition
from support.random_graphs.builder import is_fixed, require

_END = 2**63 - 1


def transpose(b, x):
    require(x.rank >= 2)
    return b.node("Transpose", x, perm=b.random.sample(range(x.rank), x.rank), kind="moves")


def reshape(b, x):
    shape, form = x.shape, b.pick(["flatten", "unsqueeze", "squeeze", "split", "computed"])
    if form == "unsqueeze":
        return b.node("Unsqueeze", x, b.constant([b.random.randint(0, x.rank)]), kind="moves")
    axis = axis_of(b, x) % x.rank
    if form == "flatten":
        return b.node("Flatten", x, axis=axis, kind="moves")
    if form == "squeeze":
        require(1 in shape)
        return b.node("Squeeze", x, b.constant([shape.index(1)]), kind="moves")
    if form == "split":
        factor = b.pick([2, 2, 3, 4, 8])
        require(is_fixed(*shape[axis:]) and shape[axis] % factor == 0 and 0 not in shape)
        sizes = [*[0] * axis, *b.random.sample([factor, shape[axis] // factor], 2)]
        return b.node("Reshape", x, b.constant([*sizes, *shape[axis + 1 :]]), kind="moves")
    # As exporters do it: the sizes in another order, and two of them merged.
    sizes = b.node("Shape", x, kind="moves")
    order = b.random.sample(range(x.rank), x.rank) if b.chance(0.5) else range(x.rank)
    parts = [b.node("Gather", sizes, b.constant([each]), kind="moves") for each in order]
    if axis and b.chance(0.7):
        parts[axis - 1 : axis + 1] = [b.node("Mul", parts[axis - 1], parts[axis])]
    return b.node("Reshape", x, b.node("Concat", *parts, axis=0), allowzero=1, kind="moves")


def slice_(b, x):
    axes = sorted({axis_of(b, x) % x.rank for _ in range(b.pick([1, 1, 2]))})
    bounds = []
    for axis in axes:
        choices = [(1, _END, 1), (0, -1, 1), (0, _END, 2), (1, _END, 3), (-1, -_END, -1)]
        choices += [(-1, 0, -2), (-9, _END, 1), (2, 12, 1)]
        if is_fixed(size := x.shape[axis]):
            start, stop = sorted(b.random.randint(0, size) for _ in range(2))
            choices += [(start, stop + 1, b.pick([1, 1, 2]))] * 6
        bounds.append(b.pick(choices))
    starts, stops, steps = (b.constant(each) for each in zip(*bounds, strict=True))
    return b.node("Slice", x, starts, stops, b.constant(axes), steps, kind="moves")


def split(b, x):
    axis = axis_of(b, x)
    require(is_fixed(size := x.shape[axis]))
    first = b.pick([size // 2, b.random.randint(0, size)])
    sizes = b.constant([first, size - first])
    one, other = b.node("Split", x, sizes, axis=axis, results=2, kind="moves")
    b.values.append(other)
    return one


def pad(b, x):
    require(x.rank)
    mode = b.pick(["constant"] * 4 + ["edge", "reflect", "wrap"])
    require(mode == "constant" or all(array.size for array in x.arrays))
    widths = [b.pick([0, 0, 0, 1, 1, 2]) for _ in range(2 * x.rank)]
    if x.rank >= 3 and b.chance(0.6):  # of an image, which a convolution may absorb
        widths[:2] = widths[x.rank : x.rank + 2] = [0, 0]
    if mode != "constant":
        sizes = np.minimum(*(array.shape for array in x.arrays))
        require((np.reshape(widths, (2, -1)) < sizes).all())
    fill = b.pick([None, b.constant(1, x.dtype)])
    return b.node("Pad", x, b.constant(widths), fill, mode=mode, kind="moves")


def concat(b, x):
    axis = axis_of(b, x) % x.rank

    def others(value):
        return value.dtype, value.shape[:axis], value.shape[axis + 1 :], value.rank

    parts = [x]
    for _ in range(b.pick([1, 1, 2])):
        if b.chance(0.5):
            parts.append(b.pick([x, *(each for each in b.values if others(each) == others(x))]))
        else:
            parts.append(b.operand([*x.shape[:axis], b.size(), *x.shape[axis + 1 :]], x.dtype))
    return b.node("Concat", *b.random.sample(parts, len(parts)), axis=axis, kind="moves")


def _indices(b, x, axis, shape):
    size = min(array.shape[axis] for array in x.arrays)
    require(size)
    dtype = b.pick([np.int64, np.int32])
    if is_fixed(*shape) and b.chance(0.5):
        return b.constant(b.numbers.integers(-size, size, shape), dtype)
    return b.input(shape, lambda sizes: np.asarray(b.numbers.integers(-size, size, sizes), dtype))


def gather(b, x):
    axis = axis_of(b, x) % x.rank
    if b.chance(0.25):
        indices = _indices(b, x, axis, [*x.shape[:axis], b.pick([1, 3]), *x.shape[axis + 1 :]])
        return b.node("GatherElements", x, indices, axis=axis, kind="moves")
    indices = _indices(b, x, axis, b.pick([[], [b.size()], [b.size()], [2, 3]]))
    return b.node("Gather", x, indices, axis=axis, kind="moves")


def scatter(b, x):
    axis = axis_of(b, x) % x.rank
    reduction = b.pick(["none", "add", "max"])
    require(x.dtype.kind != "b" or reduction != "add")
    shape = [*x.shape[:axis], 1 if reduction == "none" else 3, *x.shape[axis + 1 :]]
    indices, updates = _indices(b, x, axis, shape), b.operand(shape, x.dtype)
    return b.node("ScatterElements", x, indices, updates, axis=axis, reduction=reduction)


def repeat(b, x):
    if b.chance(0.4):
        require(x.rank)
        return b.node("Tile", x, b.constant([b.pick([1, 1, 2, 3]) for _ in x.shape]), kind="moves")
    sizes = [b.pick([1, 5]) if size == 1 else 1 for size in x.shape]
    return b.node("Expand", x, b.constant([*b.pick([[], [2], [3]]), *sizes]), kind="moves")


def triangle(b, x):
    return b.node("Trilu", x, b.constant(b.pick([-1, 0, 2])), upper=b.pick([0, 1]), kind="moves")


def resize(b, x):
    require(x.rank == 4 and x.dtype == np.float32 and all(array.size for array in x.arrays))
    scales = b.constant([1, 1, b.pick([1, 2, 3]), 2], np.float32)
    return b.node("Resize", x, None, scales, mode=b.pick(["nearest", "linear"]))


def positions(b, x):
    """Add to each element its position, counted up to a size that is read from the shape."""
    require(x.rank and x.dtype in (np.float32, np.int64))
    size = b.node("Gather", b.node("Shape", x, kind="moves"), b.constant(-1))
    counted = b.node("Range", b.constant(0), size, b.constant(1))
    return b.node("Add", x, b.node("CastLike", counted, x, kind="moves"))


def filter_(b, x):
    """The data decides a size."""
    require(x.rank and not b.is_in_loop)
    if b.chance(0.5):
        return b.node("NonZero", condition(b, x))
    axis = axis_of(b, x)
    kept = b.operand([x.shape[axis]], bool, weights=0)
    return b.node("Compress", x, kept, axis=axis, kind="moves")
