"""Constants, shapes as data, and the operators that only rearrange axes."""

import math
from collections.abc import Sequence

import numpy as np

from tensorglass.compiler import ops
from tensorglass.compiler.arith.dims import Dim, as_dim, product
from tensorglass.compiler.arith.expr import Expr, apply
from tensorglass.compiler.frontends.emitter import Tensor
from tensorglass.compiler.frontends.onnx.converters.elementwise import as_dtype
from tensorglass.compiler.frontends.onnx.data_sizes import expanded_size, reshape_by, steps_between
from tensorglass.compiler.frontends.onnx.node import Node, Setting, item
from tensorglass.compiler.frontends.onnx.registry import converter
from tensorglass.compiler.ir.operator import Term
from tensorglass.compiler.ir.values import Constant, Operand
from tensorglass.compiler.ops.checks import as_axes, as_integer
from tensorglass.compiler.ops.reductions import without
from tensorglass.runtime.core.dtypes import Array, is_float, working_dtype


@converter("Constant")
def constant(
    node: Node,
    *,
    value: Array | None = None,
    value_float: float | None = None,
    value_floats: Sequence[float] | None = None,
    value_int: int | None = None,
    value_ints: Sequence[int] | None = None,
) -> Term:
    forms = [(value_float, "f4"), (value_floats, "f4"), (value_int, "i8"), (value_ints, "i8")]
    given = [np.asarray(data, dtype) for data, dtype in [(value, None), *forms] if data is not None]
    if len(given) != 1:
        raise node.invalid(f"needs one value, but has {len(given)}")
    return Constant(node.proto.output[0], given[0])


@converter("ConstantOfShape")
def constant_of_shape(node: Node, shape: Operand, *, value: Array | None = None) -> Term:
    element = np.zeros((), np.float32) if value is None else value
    if element.size != 1:
        raise node.invalid(f"needs one value, but has {element.size}")
    return ops.broadcast_to(element.reshape(()), shape=node.sizes(shape, "shape"))


@converter("Range")
def range_(
    node: Node, start: Operand, limit: Operand, delta: Operand, *, stash_type: int = 1
) -> Term:
    node.require("stash_type", stash_type, 1)  # halves are counted in f32
    inputs = (start, limit, delta)
    if len({each.type.dtype for each in inputs}) > 1 or any(x.type.size != 1 for x in inputs):
        raise node.invalid("needs three numbers of one dtype")
    first, end, step = (
        None if (x := node.values.of(each)) is None else x.item() for each in inputs
    )
    if step == 0:
        raise node.invalid("cannot count in steps of 0")
    if first is None or end is None or step is None or isinstance(step, Expr):
        count = steps_between(node, start, limit, delta)
    elif not is_float(start.type.dtype):
        distance = end - first if step > 0 else first - end
        count = (distance + abs(step) - 1) // abs(step)
    elif math.isfinite((end - first) / step):
        count = math.ceil((end - first) / step)
    else:
        raise node.invalid(f"cannot count from {first} to {end} in steps of {step}")
    working = working_dtype(start.type.dtype)
    values = as_dtype(ops.arange(size=as_dim(apply("max", count, 0))), working)
    values = values if step == 1 else ops.multiply(values, as_dtype(delta, working))
    values = values if first == 0 else ops.add(values, as_dtype(start, working))
    return as_dtype(values, start.type.dtype)


@converter("Shape")
def shape(node: Node, x: Operand, *, start: int = 0, end: int | None = None) -> Term:
    whole = ops.shape_of(x)
    return whole if (start, end) == (0, None) else ops.slice(whole, starts=(start,), stops=(end,))


@converter("Size")
def size(node: Node, x: Operand) -> Term:
    return ops.prod(ops.shape_of(x))


@converter("Reshape")
def reshape(node: Node, x: Operand, shape: Operand, *, allowzero: int = 0) -> Term:
    sizes = node.known_sizes(shape, "shape")
    if not allowzero:  # then 0 means "as in the input"
        if 0 in sizes[x.type.rank :]:
            raise node.invalid(f"cannot copy a size from an axis that {x.type} lacks")
        sizes = [x.type.shape[axis] if dim == 0 else dim for axis, dim in enumerate(sizes)]
    known = [size for size in sizes if size is not None]
    if known != sizes:
        return reshape_by(node, x, shape, sizes, copies_zeros=not allowzero)
    return node.reshape(x, known)


@converter("Flatten")
def flatten(node: Node, x: Operand, *, axis: int = 1) -> Term:
    as_integer("axis", axis, -x.type.rank, x.type.rank)
    return ops.reshape(x, shape=(product(x.type.shape[:axis]), product(x.type.shape[axis:])))


@converter("Squeeze")
def squeeze(node: Node, x: Operand, axes: Setting | None = None) -> Term:
    given = [] if axes is None else node.integers(axes, "axes")
    if not given and not x.type.is_static:
        raise node.unsupported(f"no axes, on {x.type},", "Fix its symbolic sizes with shapes=.")
    ones = [axis for axis, dim in enumerate(x.type.shape) if dim == 1]
    dropped = as_axes(tuple(given or ones), x.type.rank)
    fitted = node.fit(x, dict.fromkeys(dropped, 1))
    if any(fitted.type.shape[axis] != 1 for axis in dropped):
        raise node.invalid(f"cannot remove the axes {given} of {x.type}, whose sizes are not 1")
    return ops.reshape(fitted, shape=without(x.type.shape, dropped))


@converter("Unsqueeze")
def unsqueeze(node: Node, x: Operand, axes: Setting) -> Term:
    given = tuple(node.integers(axes, "axes"))
    sizes = list(x.type.shape)
    for axis in sorted(as_axes(given, x.type.rank + len(given))):
        sizes.insert(axis, 1)
    return ops.reshape(x, shape=sizes)


@converter("Transpose")
def transpose(node: Node, x: Operand, *, perm: Sequence[int] | None = None) -> Term:
    return ops.transpose(x, axes=perm)


@converter("Expand")
def expand(node: Node, x: Operand, shape: Operand) -> Term:
    """A size of 1 in `shape`, or none at all, leaves the input's size as it is."""
    known = node.known_sizes(shape, "shape")
    sizes: list[Dim] = [*[1] * (len(known) - x.type.rank), *x.type.shape]
    for position, wanted in enumerate(known):
        axis = position - len(known)
        if wanted is None:
            sizes[axis] = expanded_size(node, sizes[axis], item(shape, position))
        elif wanted != 1:
            sizes[axis] = wanted
    return ops.broadcast_to(node.fit_broadcast(x, sizes), shape=sizes)


@converter("Tile")
def tile(node: Node, x: Operand, repeats: Operand) -> Term:
    counts = node.sizes(repeats, "repeats")
    if len(counts) != x.type.rank:
        raise node.invalid(f"has {len(counts)} repeats for {x.type}")
    return tiled(x, counts)


def tiled(x: Tensor, counts: Sequence[Dim]) -> Term:
    """Put a new axis before each old one, repeat along it, and merge each pair."""
    pairs = list(zip(counts, x.type.shape, strict=True))
    spread: list[Dim] = [size for _, dim in pairs for size in (1, dim)]
    repeated = ops.broadcast_to(ops.reshape(x, shape=spread), shape=sum(pairs, ()))
    return ops.reshape(repeated, shape=list(map(product, pairs)))
