"""Makes functions of the blocks in a graph function's text: the arms of an `if`, and inner `def`s.

    if p:                           y = main_then(x, w) if p else main_else(x, w)
        y = matmul(x, w)
    else:                           def main_then(x, w): ...
        y = x                       def main_else(x, w): ...

What a block reads from outside becomes its first parameters.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from tensorglass.compiler.diagnostics.span import Origins
from tensorglass.compiler.ir.graph import Binding, GraphFunction
from tensorglass.compiler.ir.values import Operand, Value
from tensorglass.compiler.ir.virtual_device import VirtualDevice


@dataclass
class Block:
    bindings: list[Binding]
    results: Sequence[Operand] = ()
    params: tuple[Value, ...] = ()  # its own
    result_places: tuple[VirtualDevice, ...] = ()


def read_from_outside(*blocks: Block) -> list[Value]:
    found: dict[Value, None] = {}
    for block in blocks:
        own = {*block.params, *(value for each in block.bindings for value in each.results)}
        uses = (*(arg for each in block.bindings for arg in each.args), *block.results)
        found |= dict.fromkeys(use for use in uses if isinstance(use, Value) and use not in own)
    return list(found)


def outline(name: str, block: Block, outside: Sequence[Value], origins: Origins) -> GraphFunction:
    # What was stated about a value's place stays with its definition.
    captured = [Value(value.name, value.type) for value in outside]
    renamed: dict[Operand, Operand] = dict(zip(outside, captured, strict=True))

    def inside(operands: Sequence[Operand]) -> tuple[Operand, ...]:
        return tuple(renamed.get(each, each) for each in operands)

    return GraphFunction(
        name,
        (*captured, *block.params),
        tuple(replace(each, args=inside(each.args)) for each in block.bindings),
        inside(block.results),
        origins=origins,
        result_places=block.result_places,
    )
