"""The rewrites of a pass that recorded none, found by comparing its input with its output.

Before:                         After:
    a = sum(x, axes=(0,))           a = sum(x, axes=(0,))
    b = sum(x, axes=(1,))           return relu(a)
    return relu(b)

Both functions are walked back from their results, for as long as just one argument differs. Where
they part is the rewrite: `sum(x, axes=(1,)) -> sum(x, axes=(0,))`.
"""

from collections.abc import Hashable, Iterator

from tensorglass.compiler.diagnostics.report import Rewrite
from tensorglass.compiler.ir.graph import GraphFunction
from tensorglass.compiler.ir.module import IRModule
from tensorglass.compiler.ir.values import Operand
from tensorglass.compiler.passes.rewriting.constants import identity_of
from tensorglass.compiler.passes.rewriting.describe import describe

_RULE = "your pass"


def inferred_rewrites(before: IRModule, after: IRModule) -> list[Rewrite]:
    found = (
        texts
        for old in before.graphs
        if isinstance(new := after.functions.get(old.name), GraphFunction)
        for texts in _differences(old, new)
    )
    return [Rewrite(_RULE, *texts) for texts in dict.fromkeys(found)]


class _Numbered:
    """A function whose values get the same number if they are computed alike, whatever the name."""

    def __init__(self, function: GraphFunction, numbers: dict[Hashable, int]) -> None:
        self.function, self.producers = function, function.producers()
        self._numbers = numbers
        self._keys: dict[Operand, Hashable] = {
            param: position for position, param in enumerate(function.params)
        }
        for binding in function.bindings:
            call = binding.op, binding.attrs, tuple(map(self.number, binding.args))
            self._keys |= {result: (call, at) for at, result in enumerate(binding.results)}

    def number(self, operand: Operand) -> int:
        key = self._keys.get(operand, identity_of(operand))
        return self._numbers.setdefault(key, len(self._numbers))

    def text(self, root: Operand, other: "_Numbered") -> str:
        """What the other function computes too is only named."""
        shared = set(map(other.number, other.producers))
        own = [
            binding
            for binding in self.function.bindings
            if root in binding.results or shared.isdisjoint(map(self.number, binding.results))
        ]
        return describe([root], own)


def _differences(before: GraphFunction, after: GraphFunction) -> Iterator[tuple[str, str]]:
    numbers: dict[Hashable, int] = {}
    old, new = _Numbered(before, numbers), _Numbered(after, numbers)
    for was, now in zip(before.results, after.results, strict=False):
        if old.number(was) != new.number(now):
            while deeper := _only_difference(old, was, new, now):
                was, now = deeper
            yield old.text(was, new), new.text(now, old)


def _only_difference(
    old: _Numbered, was: Operand, new: _Numbered, now: Operand
) -> tuple[Operand, Operand] | None:
    """Of two like calls, the one pair of computed arguments that differ."""
    left, right = old.producers.get(was), new.producers.get(now)
    if left is None or right is None or (left.op, left.attrs) != (right.op, right.attrs):
        return None
    pairs = dict.fromkeys(zip(left.args, right.args, strict=False))
    unlike = [(a, b) for a, b in pairs if old.number(a) != new.number(b)]
    return unlike[0] if len(unlike) == 1 and unlike[0][0] in old.producers else None
