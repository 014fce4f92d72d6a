"""Put chosen operators on a device or in a scope, as a hand edit of each line would.

Before:                         After, for ops="matmul":
    a = matmul(x, w)                a: f32[4, 8] @ "cpu:1" = matmul(x, w)
    b = relu(a)                     b = relu(a)

Unlike on_device, this draws no other computation along. PlanDevices then inserts the copies.
"""

import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Any

from tensorglass.compiler import ops as operators
from tensorglass.compiler.ir.attrs import Attrs
from tensorglass.compiler.ir.builder import as_module
from tensorglass.compiler.ir.graph import Binding, GraphFunction
from tensorglass.compiler.ir.module import Function, IRModule
from tensorglass.compiler.ir.operator import Operator
from tensorglass.compiler.ir.values import Constant, Operand, Value
from tensorglass.compiler.ir.virtual_device import VirtualDevice
from tensorglass.compiler.passes.infrastructure.base import Pass
from tensorglass.compiler.passes.infrastructure.context import PassContext
from tensorglass.compiler.passes.infrastructure.registry import PassInfo
from tensorglass.compiler.placement.constraints import annotation_of
from tensorglass.runtime.core.errors import BadTypeError, BadValueError, UnknownNameError

Names = str | Operator | Iterable[str | Operator]


@dataclass(frozen=True)
class PlaceOperators(Pass):
    """An operator is chosen if it passes each of the tests that are given."""

    device: Any
    nodes: Names = ()  # the names of ONNX nodes, or of values: "y" or "main/y"
    modules: Names = ()  # "encoder.layer.3" is that module and all inside it
    ops: Names = ()  # the names of operators, or of their kinds
    where: Callable[[Binding], object] | None = None
    info = PassInfo("PlaceOperators")

    def transform_module(self, module: IRModule, context: PassContext) -> IRModule:
        place = VirtualDevice(self.device)
        if place.is_open:
            raise BadValueError("No device or scope is named.", remedy='Pass device="cpu:1".')
        graphs = [function for function in module.graphs if not function.is_fused]
        chosen = self._chosen(graphs)
        return module.with_functions(_placed(each, chosen[each.name], place) for each in graphs)

    def _chosen(self, graphs: list[GraphFunction]) -> dict[str, set[Operand]]:
        everything = [(f.name, each) for f in graphs for each in _candidates(f)]
        chosen = everything
        tests = (
            ("node or value", self.nodes, _node_names),
            ("module", self.modules, _module_names),
            ("operator or kind", self.ops, _operator_names),
        )
        for noun, given, names_of in tests:
            if wanted := {_dotted(name) if noun == "module" else name for name in _listed(given)}:
                _require_known(noun, wanted, {n for each in everything for n in names_of(*each)})
                chosen = [each for each in chosen if not wanted.isdisjoint(names_of(*each))]
        if self.where is not None:
            if not callable(self.where):
                raise BadTypeError(f"`where` must be a function of a binding, not {self.where!r}.")
            chosen = [(name, b) for name, b in chosen if isinstance(b, Binding) and self.where(b)]
        if not chosen:
            cause = "No operator passes all of these tests."
            raise BadValueError(cause, remedy="To place several sets, call tg.place for each.")
        values: dict[str, set[Operand]] = {function.name: set() for function in graphs}
        for name, each in chosen:
            values[name].update(each.results if isinstance(each, Binding) else [each])
        return values


def place(
    mod: IRModule | Function,
    device: Any = None,
    *,
    scope: str = "",
    nodes: Names = (),
    modules: Names = (),
    ops: Names = (),
    where: Callable[[Binding], object] | None = None,
) -> IRModule:
    """Return the module with the chosen operators, or all, on a device or in a scope."""
    wanted = VirtualDevice(device, memory_scope=scope)
    return PlaceOperators(wanted, nodes, modules, ops, where)(as_module(mod))


def _candidates(function: GraphFunction) -> list[Binding | Value]:
    return [*function.params, *function.bindings]


def _node_names(function: str, each: Binding | Value) -> list[str]:
    values = each.results if isinstance(each, Binding) else [each]
    nodes = [span.node for span in each.origins if span.node] if isinstance(each, Binding) else []
    return [*nodes, *(f"{prefix}{v.name}" for v in values for prefix in ("", f"{function}/"))]


def _module_names(function: str, each: Binding | Value) -> list[str]:
    """The modules around it. If the exporter recorded none, the names of its weights tell."""
    if not isinstance(each, Binding):
        return []
    paths = [".".join(span.scope) for span in each.origins if span.scope]
    paths = paths or [a.name.rpartition(".")[0] for a in each.args if isinstance(a, Constant)]
    parts = [_dotted(path).split(".") for path in paths if path]
    return [".".join(path[:depth]) for path in parts for depth in range(1, len(path) + 1)]


def _operator_names(function: str, each: Binding | Value) -> list[str]:
    op = each.op if isinstance(each, Binding) else None
    return [op.name, op.kind.value] if isinstance(op, Operator) else [op.name] if op else []


def _dotted(path: str) -> str:
    """ "/encoder/layers/layers.0" and "encoder.layers.0" are one module."""
    return re.sub(r"(^|\.)([^.]+)\.\2(?=\.\d)", r"\1\2", path.replace("/", ".").strip("."))


def _listed(names: object) -> list[str]:
    items = [names] if isinstance(names, str) or not isinstance(names, Iterable) else names
    listed: list[Any] = [each.name if isinstance(each, Operator) else each for each in items]
    if not all(isinstance(each, str) for each in listed):
        raise BadTypeError(f"Expected a name or a list of names, but got {names!r}.")
    return listed


def _require_known(noun: str, wanted: Collection[str], known: set[str]) -> None:
    for name in sorted(set(wanted) - known):
        close = get_close_matches(name, known) or sorted(known, key=lambda n: (len(n), n))[:8]
        remedy = f"Some that exist: {', '.join(map(repr, close)) or 'none'}."
        raise UnknownNameError(f"The program has no {noun} called {name!r}.", remedy=remedy)


def _placed(function: GraphFunction, chosen: set[Operand], place: VirtualDevice) -> GraphFunction:
    if not chosen:
        return function
    new: dict[Operand, Value] = {}

    def define(value: Value) -> Value:
        if value in chosen:
            is_same_device = place.device_type is None or place == value.place.device_only()
            new[value] = replace(
                value, place=place.default(value.place) if is_same_device else place
            )
        return new.get(value, value)

    params, bindings = tuple(map(define, function.params)), []
    from_inputs: set[Operand] = set(function.params)
    from_shapes: set[Operand] = set()
    for binding in function.bindings:
        results = binding.results
        if binding.op is operators.shape_of or (
            from_inputs.isdisjoint(binding.args) and not from_shapes.isdisjoint(binding.args)
        ):
            from_shapes.update(results)  # exporters' arithmetic on shapes stays on the host
        elif binding.op is operators.on_device:
            from_inputs.update(results)
            if binding.args[0] in chosen or binding.result in chosen:  # overrule the annotation
                stated = (
                    place.default(annotation_of(binding)) if place.device_type is None else place
                )
                binding = replace(binding, attrs=Attrs({**binding.attrs, "device": str(stated)}))
        else:
            from_inputs.update(() if from_inputs.isdisjoint(binding.args) else results)
            results = tuple(map(define, results))
        args = tuple(new.get(arg, arg) for arg in binding.args)
        bindings.append(replace(binding, results=results, args=args))
    returned = tuple(new.get(result, result) for result in function.results)
    return replace(function, params=params, bindings=tuple(bindings), results=returned)
