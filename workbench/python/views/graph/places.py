"""Where each operator belongs among the model's modules.

Places are worked out once, from the program as it was before any pass, and handed on through
names and origins. That is why groups stay put while the passes work inside them.
"""

import re
from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import groupby, takewhile
from typing import Literal, NamedTuple

from tensorglass.compiler.diagnostics.span import Span
from tensorglass.compiler.ir.graph import Binding
from tensorglass.compiler.ir.values import Constant, Operand

MAX_DEPTH = 12

Scope = tuple[str, ...]  # such as ("encoder", "layer.0", "attention")


class Level(NamedTuple):
    kind: Literal["module", "repeat"]
    label: str
    copies: int = 1


class Place(NamedTuple):
    path: tuple[Level, ...] = ()
    position: int = 0  # in the original program


class Places:
    def __init__(self, bindings: Sequence[Binding]) -> None:
        scopes = [_recorded_scope(each) for each in bindings]
        if not any(scopes):
            scopes = _scopes_from_weights(bindings)
        scopes = [scope[:MAX_DEPTH] for scope in scopes]
        self.has_modules = any(scopes)
        paths = _with_repeats(bindings, scopes)
        self._by_name: dict[str, tuple[Binding, Place]] = {}
        self._by_span: dict[Span, Place] = {}
        for position, (binding, scope) in enumerate(zip(bindings, scopes, strict=True)):
            place = Place(paths[scope], position)
            self._by_name[binding.results[0].name] = binding, place
            self._by_span.update(dict.fromkeys(binding.origins, place))

    def of(self, binding: Binding) -> Place | None:
        original, place = self._by_name.get(binding.results[0].name, (None, None))
        # A pass may give the name of a value that is gone to an unrelated one.
        if original and all(span in binding.origins for span in original.origins[:1]):
            return place
        # The rewriter lists last the operator that it replaced.
        return next(filter(None, map(self._by_span.get, reversed(binding.origins))), None)


def _recorded_scope(binding: Binding) -> Scope:
    scope = binding.origins[0].scope if binding.origins else ()
    # An exporter that folds a batch norm into a convolution files the result under the batch norm.
    owner = _owner_of_weights(binding) if len(scope) > 1 else ()
    is_sibling = len(owner) > 1 and owner[-2] == scope[-2]
    return (*scope[:-1], owner[-1]) if is_sibling else scope


def _scopes_from_weights(bindings: Sequence[Binding]) -> list[Scope]:
    """An operator that reads `layer.0.conv.weight` is in the module `layer.0.conv`."""
    own = [_owner_of_weights(binding) for binding in bindings]
    if not any(own):
        return own
    readers = defaultdict(list)
    for position, binding in enumerate(bindings):
        for arg in binding.args:
            readers[arg].append(position)

    # Exporters rename a weight that they transpose, but the bias that follows still has its name.
    for position, binding in enumerate(bindings):
        has_weights = any(isinstance(arg, Constant) and arg.type.rank > 1 for arg in binding.args)
        if has_weights and not own[position] and len(following := readers[binding.results[0]]) == 1:
            own[position] = own[following[0]]

    # One with no weights, such as a relu or a residual add, continues the module around the latest
    # of its inputs.
    scopes = list(own)
    positions: dict[Operand, int] = {}
    for position, binding in enumerate(bindings):
        inputs = [positions[arg] for arg in binding.args if arg in positions]
        if inputs and not own[position]:
            latest = max(inputs)
            scopes[position] = own[latest][:-1] if own[latest] else scopes[latest]
        positions.update(dict.fromkeys(binding.results, position))

    # What precedes all weights, such as a mask, goes to the module that holds all of its readers.
    for position in reversed(range(len(bindings))):
        following = readers[bindings[position].results[0]]
        if following and not scopes[position]:
            scopes[position] = _shared([scopes[reader] for reader in following])
    return scopes


def _owner_of_weights(binding: Binding) -> Scope:
    for arg in binding.args:
        if isinstance(arg, Constant) and arg.data.size > 1:
            # A number stays with the name before it: "layer.0" is one module.
            parts = re.split(r"/|\.(?!\d+(?:[./]|$))", arg.name)[:-1]
            if scope := tuple(filter(None, parts)):
                return scope
    return ()


def _shared(scopes: Sequence[Scope]) -> Scope:
    levels = takewhile(lambda names: len(set(names)) == 1, zip(*scopes, strict=False))
    return tuple(names[0] for names in levels)


def _with_repeats(
    bindings: Sequence[Binding], scopes: Sequence[Scope]
) -> dict[Scope, tuple[Level, ...]]:
    """The path to each scope, with one more level around each run of like modules.

    Modules are alike if only a number tells their names apart, and they apply the same operators
    to weights of the same shapes.
    """
    contents: defaultdict[Scope, list[Hashable]] = defaultdict(list)
    for binding, scope in zip(bindings, scopes, strict=True):
        if scope:
            shapes = [arg.data.shape for arg in binding.args if isinstance(arg, Constant)]
            for depth in range(1, len(scope) + 1):
                contents[scope[:depth]].append((binding.op.name, *shapes))
    children = defaultdict(list)
    for scope in contents:
        children[scope[:-1]].append(scope)

    def likeness(scope: Scope) -> Hashable:
        return scope[-1].rstrip("0123456789"), tuple(contents[scope])

    paths: dict[Scope, tuple[Level, ...]] = {(): ()}
    for parent in sorted(children, key=len):
        for _, alike in groupby(children[parent], likeness):
            run = list(alike)
            repeat = Level("repeat", f"{run[0][-1]} … {run[-1][-1]}", len(run))
            around = (*paths[parent], repeat) if len(run) > 1 else paths[parent]
            paths.update({scope: (*around, Level("module", scope[-1])) for scope in run})
    return paths
