"""The nodes of a function's graph: its inputs, its operators and its outputs.

Fusion and lowering hide operators inside other functions. Here they are put back in view, under
the names and with the origins that they had at each call before they were hidden.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from tensorglass.compiler.diagnostics.span import Origins
from tensorglass.compiler.ir.calls import bind_sizes
from tensorglass.compiler.ir.graph import Binding, FunctionRef, GraphFunction
from tensorglass.compiler.ir.module import Function, IRModule
from tensorglass.compiler.ir.values import Operand, Value

Change = Literal["", "added", "removed", "changed"]


@dataclass(eq=False)
class Node:
    kind: Literal["input", "operator", "output"]
    name: str
    args: tuple[Operand, ...]
    results: tuple[Operand, ...]
    binding: Binding | None = None
    callee: Function | None = None  # the kernel or function that computes it, if not the caller
    is_stored: bool = True  # False if fusion keeps its result in registers
    change: Change = ""
    sources: list[tuple[Node, Operand]] = field(default_factory=list, repr=False)

    @property
    def id(self) -> str:
        return f"{'removed ' * (self.change == 'removed')}{self.kind} {self.name}"

    @property
    def title(self) -> str:
        return self.binding.op.name if self.binding else self.name

    @property
    def origins(self) -> Origins:
        return self.binding.origins if self.binding else ()


@dataclass(eq=False)
class Unit:
    """What runs as one: a lone node, or the nodes of a fused group. The last gives the result."""

    nodes: list[Node]
    change: Change = ""  # of the group as a whole


def units_of(history: Sequence[IRModule], name: str) -> list[Unit]:
    """The function `name` of the last module. The others are those that led to it."""
    module = history[-1]
    function = module.functions.get(name)
    if not isinstance(function, GraphFunction):
        return []
    hidden = _HiddenOperators(history, function)
    units = [Unit([Node("input", each.name, (), (each,))]) for each in function.params]
    for call in (each for each in function.bindings if each.results):
        callee = module.functions.get(call.op.name) if isinstance(call.op, FunctionRef) else None
        bindings = hidden.behind(call) if callee else [call]
        returned = {value.name for value in call.results}
        units.append(Unit([_operator(each, callee, returned) for each in bindings]))
    outputs = {result.name: result for result in function.results}
    units += [Unit([Node("output", each.name, (each,), (each,))]) for each in outputs.values()]
    return units


def nodes_in(units: Sequence[Unit]) -> Iterator[Node]:
    return (node for unit in units for node in unit.nodes)


def producers_in(units: Sequence[Unit]) -> dict[str, Node]:
    makers = (node for node in nodes_in(units) if node.kind != "output")
    return {value.name: node for node in makers for value in node.results}


def connect(units: Sequence[Unit]) -> None:
    producers = producers_in(units)
    for node in nodes_in(units):
        values = (arg for arg in dict.fromkeys(node.args) if isinstance(arg, Value))
        node.sources = [(producers[each.name], each) for each in values if each.name in producers]


def _operator(binding: Binding, callee: Function | None, returned: set[str]) -> Node:
    name = binding.results[0].name
    return Node("operator", name, binding.args, binding.results, binding, callee, name in returned)


class _HiddenOperators:
    def __init__(self, history: Sequence[IRModule], function: GraphFunction) -> None:
        self.history = history
        self.function = function
        self.names = {value.name for each in function.bindings for value in each.results}
        self._positions: dict[int, dict[str, int]] = {}
        self._lives: dict[str, tuple[int, list[GraphFunction]]] = {}

    def behind(self, call: Binding) -> list[Binding]:
        """The operators that a call stands for, or just the call if they are not known."""
        birth, bodies = self._life_of(call.op.name)
        if birth and (not bodies or bodies[0] is bodies[-1]):
            count = len(bodies[0].bindings) if bodies else 1
            if replaced := self._replaced_by(call, self.history[birth - 1], count):
                return replaced
        is_group = bodies and bodies[-1].is_fused and len(call.results) == 1
        return _inlined(call, bodies[-1]) if is_group else [call]

    def _life_of(self, callee: str) -> tuple[int, list[GraphFunction]]:
        """When a function first appeared, and what it was for as long as it was a graph."""
        if callee not in self._lives:
            birth = len(self.history)
            while birth and callee in self.history[birth - 1]:
                birth -= 1
            forms = (module[callee] for module in self.history[birth:])
            self._lives[callee] = birth, [form for form in forms if isinstance(form, GraphFunction)]
        return self._lives[callee]

    def _replaced_by(self, call: Binding, module: IRModule, count: int) -> list[Binding] | None:
        """The `count` bindings of an earlier module that led from a call's arguments to its end."""
        earlier = module.functions.get(self.function.name)
        if not isinstance(earlier, GraphFunction) or len(call.results) != 1:
            return None
        if id(earlier) not in self._positions:
            numbered = enumerate(earlier.bindings)
            self._positions[id(earlier)] = {v.name: i for i, each in numbered for v in each.results}
        positions = self._positions[id(earlier)]
        given = {arg.name for arg in call.args if isinstance(arg, Value)}
        found: set[int] = set()
        waiting = [call.result.name]
        while waiting:
            name = waiting.pop()
            is_taken = name in self.names and name != call.result.name
            if is_taken or name not in positions or len(found) > count:
                return None
            if positions[name] not in found:
                found.add(positions[name])
                args = earlier.bindings[positions[name]].args
                waiting += (a.name for a in args if isinstance(a, Value) and a.name not in given)
        return [earlier.bindings[i] for i in sorted(found)] if len(found) == count else None


def _inlined(call: Binding, group: GraphFunction) -> list[Binding]:
    """A fused function's body, in terms of one call's values."""
    if not group.bindings or group.results != group.bindings[-1].results:
        return [call]
    sizes = bind_sizes(group, [arg.type for arg in call.args], call.attrs)
    renamed: dict[Operand, Operand] = dict(zip(group.params, call.args, strict=True))
    bindings = []
    for binding in group.bindings:
        results = tuple(
            Value(f"{call.result.name}.{value.name}", value.type.substitute(sizes))
            for value in binding.results
        )
        args = tuple(renamed.get(arg, arg) for arg in binding.args)
        renamed.update(zip(binding.results, results, strict=True))
        bindings.append(replace(binding, results=results, args=args, origins=call.origins))
    return [*bindings[:-1], replace(bindings[-1], results=call.results)]
