"""Describe the work of a finished kernel, so that a profile needs no hardware counters.

This counts what is executed: the padding of partial tiles, and all the lanes of a masked vector.
Work that only a test of the data sets off is left out, and so is a loop whose extent is data.
"""

from collections.abc import Iterator, Mapping

from tensorglass.compiler.arith.expr import Apply, Const, Expr, Load, Var
from tensorglass.compiler.arith.walk import conjuncts, subexpressions
from tensorglass.compiler.ir.flops import is_flop
from tensorglass.compiler.ir.loops import Body, For, If, Kernel, Store
from tensorglass.runtime.core.dtypes import is_float, size_in_bytes
from tensorglass.runtime.executable.work import OPERATIONS, Formula, Nest


def describe_work(kernel: Kernel) -> tuple[Nest, ...]:
    positions = {buffer.name: position for position, buffer in enumerate(kernel.params)}

    def nests(
        body: Body, numbers: Mapping[Var, int], extents: list[Formula], conditions: list[Formula]
    ) -> Iterator[Nest]:
        if stores := [stmt for stmt in body if isinstance(stmt, Store)]:
            yield _nest(stores, positions, extents, conditions)
        for stmt in body:
            if isinstance(stmt, For) and (extent := formula_of(stmt.extent, numbers)) is not None:
                inner = {**numbers, stmt.var: len(kernel.sizes) + len(extents)}
                yield from nests(stmt.body, inner, [*extents, extent], conditions)
            elif isinstance(stmt, If) and stmt.condition.reads_memory:
                yield from nests(stmt.orelse and stmt.body, numbers, extents, conditions)
            elif isinstance(stmt, If):
                tests = (formula_of(each, numbers) for each in conjuncts(stmt.condition))
                holds = [each for each in tests if each is not None]
                yield from nests(stmt.body, numbers, extents, [*conditions, *holds])
                test = formula_of(stmt.condition, numbers)  # None for a mask: both sides then run
                fails: list[Formula] = [] if test is None else [["not", test]]
                yield from nests(stmt.orelse, numbers, extents, [*conditions, *fails])

    return tuple(nests(kernel.body, {var: n for n, var in enumerate(kernel.sizes)}, [], []))


def _nest(
    stores: list[Store],
    positions: Mapping[str, int],
    extents: list[Formula],
    conditions: list[Formula],
) -> Nest:
    flops, traffic, steps = 0, [0] * len(positions), list[int]()
    for store in stores:
        nodes = subexpressions(store.value, only=lambda n: n.reads_memory or is_float(n.dtype))
        for node in (store.target, *nodes):
            if isinstance(node, Load) and node.buffer.name in positions:
                traffic[positions[node.buffer.name]] += node.lanes * size_in_bytes(node.dtype)
                steps.append(node.lanes)
            elif is_flop(node):
                flops += node.lanes
                steps.append(node.lanes)
    scalar_steps = steps.count(1)
    return Nest(extents, conditions, flops, scalar_steps, sum(steps) - scalar_steps, traffic)


def formula_of(expr: Expr, numbers: Mapping[Var, int]) -> Formula | None:
    """None unless it is plain arithmetic on sizes and counters."""
    match expr:
        case Const(value) if not is_float(expr.dtype):
            return int(value)
        case Var() if expr in numbers:
            return ["var", numbers[expr]]
        case Apply(op, operands) if op in OPERATIONS:
            parts = [formula_of(each, numbers) for each in operands]
            return None if None in parts else [op, *parts]
    return None
