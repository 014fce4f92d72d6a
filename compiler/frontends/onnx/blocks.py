"""Collecting bindings apart from the rest, and making a function of them.

The IR has no nested graphs. So the arm of an If or the body of a Loop is first imported in place,
where it can use every value and size around it, and what it did use then becomes parameters.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from tensorglass.compiler import ops
from tensorglass.compiler.arith.dims import Dim, symbols_of
from tensorglass.compiler.frontends.emitter import Emitter
from tensorglass.compiler.ir.values import Operand, Value
from tensorglass.compiler.text.outlining import Block, outline, read_from_outside

IsOuter = Callable[[str], bool]  # whether a value or size was there before a block began


@contextmanager
def inside(node: Emitter, block: Block) -> Iterator[None]:
    """Whatever is emitted meanwhile goes to the end of `block`."""
    outside, node.builder.bindings = node.builder.bindings, block.bindings
    try:
        yield
    finally:
        node.builder.bindings = outside


def captured_by(node: Emitter, is_outer: IsOuter, *blocks: Block) -> list[Value]:
    """The values that the blocks read, and an empty tensor for each size that none of them gives.

    Passing such a size by name would not do: a `match_shape` would take it for a new one.
    """
    values = read_from_outside(*blocks)
    tensors = [*values, *(param for block in blocks for param in block.params)]
    given = {dim for tensor in tensors for dim in tensor.type.shape}
    used = [
        *symbols_of(dim for tensor in tensors for dim in tensor.type.dims),
        *(size for block in blocks for each in block.bindings for size in each.attrs.symbols),
    ]
    for size in dict.fromkeys(used):
        if is_outer(size.name) and size not in given:
            empty = ops.broadcast_to(np.uint8(0), shape=(0, size))
            carrier = node.emit(empty, node.builder.names.fresh(f"with_{size}"))
            assert isinstance(carrier, Value)
            values.append(carrier)
    return values


def add_function(node: Emitter, name: str, block: Block, captured: Sequence[Value]) -> None:
    node.outlined[name] = outline(name, block, captured, (node.span,))


def function_name(node: Emitter, role: str) -> str:
    return node.builder.names.fresh(f"{node.span.node.rpartition('/')[2]}_{role}")


def is_known_outside(dim: Dim, is_outer: IsOuter) -> bool:
    return all(is_outer(size.name) for size in symbols_of([dim]))


def revealed(node: Emitter, hidden: Operand, shape: Sequence[Dim | None]) -> Operand:
    """A result whose sizes were hidden. Each None in `shape` becomes a new size."""
    sizes = [node.new_size() if dim is None else dim for dim in shape]
    return node.emit(ops.reveal_shape(hidden, shape=sizes))
