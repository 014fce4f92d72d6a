"""NumPy's broadcasting: shapes line up at the right, and an axis of size 1 repeats.

A symbolic size never repeats, even if it turns out to be 1, because the kernel's indices are
fixed when it is compiled.
"""

from collections.abc import Sequence

from tensorglass.compiler.arith.dims import Dim
from tensorglass.compiler.arith.expr import as_expr
from tensorglass.compiler.ir.values import TensorType
from tensorglass.compiler.ops.checks import mismatch
from tensorglass.compiler.ops.definition import Index


def broadcast_shapes(op: str, *shapes: tuple[Dim, ...]) -> tuple[Dim, ...]:
    result: list[Dim] = [1] * max(map(len, shapes))
    for shape in shapes:
        for axis, dim in enumerate(shape, start=len(result) - len(shape)):
            if result[axis] == 1:
                result[axis] = dim
            elif dim not in (1, result[axis]):
                listed = " with ".join(map(str, shapes))
                raise mismatch(
                    f"{op} cannot broadcast {listed}: {result[axis]} meets {dim}.",
                    result[axis],
                    dim,
                    "Counting from the last axis, sizes must be equal, or one of them 1.",
                )
    return tuple(result)


def require_broadcasts_to(op: str, x: TensorType, shape: tuple[Dim, ...]) -> None:
    cause = f"{op} cannot broadcast {x} to {shape}."
    if x.rank > len(shape):
        raise mismatch(cause, x.rank, len(shape), "Broadcasting adds axes, and never removes any.")
    for dim, wanted in zip(reversed(x.shape), reversed(shape), strict=False):
        if dim not in (1, wanted):
            raise mismatch(cause, dim, wanted, "Only an axis of size 1 can be repeated.")


def broadcast_index(index: Index, shape: Sequence[Dim]) -> Index:
    """Where a tensor of `shape` is read for the element of the result at `index`."""
    own = index[len(index) - len(shape) :]
    return tuple(as_expr(0) if dim == 1 else i for i, dim in zip(own, shape, strict=True))
