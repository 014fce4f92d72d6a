"""Patterns are ordinary terms with holes in them: `add(multiply(x, 2), y)`.

- A wildcard matches any operand or attribute. Used twice, it must match the same thing twice.
- A number matches a scalar constant.
- A commutative operator matches with its operands either way round.
- An attribute that is left out must have its default, just as if the pattern were a program.
"""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorglass.compiler.diagnostics.errors import ShapeError
from tensorglass.compiler.ir.graph import Binding
from tensorglass.compiler.ir.operator import Call, Operator, as_tensor
from tensorglass.compiler.ir.values import Constant, Operand, Value
from tensorglass.compiler.passes.rewriting.constants import identity_of, is_number
from tensorglass.compiler.passes.rewriting.rewriter import Rewriter
from tensorglass.runtime.core.errors import UnknownNameError


@dataclass(frozen=True, eq=False, repr=False)
class Wildcard:
    name: str
    is_constant: bool = False  # matches constants only

    def __repr__(self) -> str:
        return self.name


def wildcard(name: str) -> Wildcard:
    """A part of a pattern that matches anything, and the same thing wherever it appears."""
    return Wildcard(name)


def wildcards(*names: str) -> tuple[Wildcard, ...]:
    """A wildcard for each name, as in `x, y = wildcards("x", "y")`."""
    return tuple(map(Wildcard, names))


def any_constant(name: str) -> Wildcard:
    """A wildcard that matches only a constant. Its array is `match[c].data`."""
    return Wildcard(name, is_constant=True)


def any_attributes(op: Operator) -> dict[str, Wildcard]:
    """A wildcard for each attribute, as in `conv(x, w, **any_attributes(conv))`."""
    return {name: Wildcard(name) for name in op.defaults}


# What each wildcard, and each call of the pattern, has matched so far.
Found = dict[Wildcard | Call, Any]


@dataclass(frozen=True)
class Match:
    """Where a rule's pattern fits. `match[x]` is what a wildcard or an inner call matched."""

    root: Binding  # the binding that the whole pattern matched
    graph: Rewriter
    found: Found

    def __getitem__(self, part: Wildcard | Call) -> Any:
        """The operand or attribute for a wildcard, or the value for a call within the pattern."""
        if part not in self.found:
            raise UnknownNameError(
                f"`{part}` is not a part of the pattern that matched.",
                remedy="Ask with the very wildcard or call that the pattern was built from.",
            )
        return self.found[part]

    @property
    def inner_calls(self) -> list[Call]:
        """The calls of the pattern, but for the outermost."""
        calls = (part for part in self.found if isinstance(part, Call))
        return [call for call in calls if self[call] != self.root.result]

    @property
    def inner_values(self) -> tuple[Value, ...]:
        return tuple(dict.fromkeys(self[call] for call in self.inner_calls))

    def has_other_users(self, part: Wildcard | Call) -> bool:
        """Whether something outside the match needs this part, which would then stay alive."""
        value = self[part]
        bindings = [self.root, *filter(None, map(self.graph.producer, self.inner_values))]
        return self.graph.count_uses(value) > sum(each.args.count(value) for each in bindings)


def find_matches(pattern: Call, root: Binding, graph: Rewriter) -> Iterator[Match]:
    """Yield each way in which the pattern fits. This recurses over the pattern, not the graph."""
    for found in _match_call(pattern, root, graph, {}):
        yield Match(root, graph, found)


def _match_call(pattern: Call, binding: Binding, graph: Rewriter, found: Found) -> Iterator[Found]:
    if binding.op is not pattern.op or len(binding.args) != len(pattern.args):
        return
    found = found | {pattern: binding.result}
    for args in (
        (binding.args, binding.args[::-1]) if pattern.op.is_commutative else (binding.args,)
    ):
        for extended in _match_args(pattern.args, args, graph, found):
            if (complete := _match_attrs(pattern, binding, dict(extended))) is not None:
                yield complete


def _match_args(
    patterns: Sequence[Any], args: Sequence[Operand], graph: Rewriter, found: Found, start: int = 0
) -> Iterator[Found]:
    if start == len(args):
        yield found
        return
    pattern, arg = patterns[start], args[start]
    ways: Iterator[Found] | list[Found]
    if isinstance(pattern, Wildcard | Call) and pattern in found:
        ways = [found] if identity_of(found[pattern]) == identity_of(arg) else []
    elif isinstance(pattern, Wildcard):
        fits = isinstance(arg, Constant) or not pattern.is_constant
        ways = [found | {pattern: arg}] if fits else []
    elif isinstance(pattern, Call):
        producer = graph.producer(arg)
        ways = _match_call(pattern, producer, graph, found) if producer else []
    elif isinstance(pattern, int | float | np.number):
        ways = [found] if is_number(arg, float(pattern)) and _acts_as_scalar(arg, args) else []
    else:
        literal: Any = as_tensor(pattern)
        ways = [found] if identity_of(literal) == identity_of(arg) else []
    for extended in ways:
        yield from _match_args(patterns, args, graph, extended, start + 1)


def _acts_as_scalar(constant: Operand, args: Sequence[Operand]) -> bool:
    """A constant of shape (1, 1) does not, beside a vector: broadcasting would add an axis."""
    ranks = (arg.type.rank for arg in args if arg is not constant)
    return constant.type.rank <= max(ranks, default=0)


def _match_attrs(pattern: Call, binding: Binding, found: Found) -> Found | None:
    wanted = {}
    for name, default in pattern.op.defaults.items():
        actual = binding.attrs[name]
        part = pattern.attrs.get(name, actual if default is inspect.Parameter.empty else default)
        _capture(part, actual, found)
        wanted[name] = fill(part, found)
    if wanted == dict(binding.attrs):
        return found
    # The pattern may spell an attribute in another way, such as -1 for the last axis.
    try:
        _, attrs = pattern.op.infer([arg.type for arg in binding.args], wanted)
    except ShapeError:
        return None
    return found if attrs == binding.attrs else None


def _capture(part: Any, actual: Any, found: Found) -> None:
    """Give each new wildcard in an attribute its value. The caller then compares the whole."""
    if isinstance(part, Wildcard):
        found.setdefault(part, actual)
    elif isinstance(part, tuple | list):
        items = actual if isinstance(actual, tuple) else ()
        for position, item in enumerate(part):
            _capture(item, items[position] if position < len(items) else None, found)


def fill(template: Any, found: Found) -> Any:
    """Put what was matched in place of the wildcards. A matched call is reused, not built again."""
    if isinstance(template, Wildcard | Call) and template in found:
        return found[template]
    if isinstance(template, Call):
        attrs = {name: fill(value, found) for name, value in template.attrs.items()}
        return Call(template.op, fill(template.args, found), attrs)
    if isinstance(template, tuple | list):
        return tuple(fill(item, found) for item in template)
    return template


def parts_of(template: Any) -> Iterator[Wildcard | Call]:
    """Every wildcard and call in a pattern."""
    if isinstance(template, Wildcard | Call):
        yield template
    if isinstance(template, Call):
        yield from parts_of((*template.args, *template.attrs.values()))
    elif isinstance(template, tuple | list):
        for item in template:
            yield from parts_of(item)
