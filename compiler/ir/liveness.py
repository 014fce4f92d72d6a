"""How long the memory of each value of a graph function must last."""

from collections.abc import Container

from tensorglass.compiler.ir.graph import Binding, FunctionRef, GraphFunction
from tensorglass.compiler.ir.handles import Handle
from tensorglass.compiler.ir.operator import Operator
from tensorglass.compiler.ir.values import Operand


def storage_owners(function: GraphFunction) -> dict[Operand, Operand]:
    """For each view, the operand whose bytes it shows."""
    owners: dict[Operand, Operand] = {}
    for binding in function.bindings:
        if isinstance(binding.op, Operator) and binding.op.is_view:
            owners[binding.result] = owners.get(binding.args[0], binding.args[0])
    return owners


def last_uses(function: GraphFunction) -> dict[Operand, int]:
    """The position of the last binding that needs each operand, or a view of it.

    What the function returns is needed at position `len(function.bindings)`.
    """
    owners = storage_owners(function)
    uses = [(*binding.results, *binding.args) for binding in function.bindings]
    last: dict[Operand, int] = {}
    for position, operands in enumerate([*uses, function.results]):
        for operand in operands:
            last[operand] = last[owners.get(operand, operand)] = position
    return last


def needed_until(function: GraphFunction, kernels: Container[str]) -> dict[Operand, int]:
    """Like `last_uses`, but it also follows whatever may hold on to a tensor.

    A tuple or a closure keeps what it is given, and another graph function may return it.
    """
    last = dict.fromkeys(function.results, len(function.bindings))
    for position, binding in reversed(list(enumerate(function.bindings))):
        ends = [last.setdefault(result, position) for result in binding.results]
        end = max([position, *ends]) if _may_alias(binding, kernels) else position
        for arg in binding.args:
            last[arg] = max(last.get(arg, 0), end)
    return last


def _may_alias(binding: Binding, kernels: Container[str]) -> bool:
    if isinstance(op := binding.op, Operator):
        if op.is_copy:
            return isinstance(binding.result.type, Handle)
        return op.is_view or op.takes_handles
    return not isinstance(op, FunctionRef) or op.name not in kernels


def escaping(function: GraphFunction, kernels: Container[str]) -> set[Operand]:
    """The operands whose memory may be needed after their last use here.

    A tuple or a closure keeps what it is given, and another graph function may return it.
    """
    kept = list(function.results)
    for binding in function.bindings:
        op = binding.op
        if isinstance(op, Operator):
            keeps = isinstance(binding.result.type, Handle)
        else:
            keeps = not isinstance(op, FunctionRef) or op.name not in kernels
        kept += binding.args if keeps else ()
    owners = storage_owners(function)
    return {*kept, *(owners.get(operand, operand) for operand in kept)}
