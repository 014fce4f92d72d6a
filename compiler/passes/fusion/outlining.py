"""Moving a group of bindings into a function of its own. Equal groups share one function."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import replace

from tensorglass.compiler.arith.dims import symbols_of
from tensorglass.compiler.diagnostics.span import merge_origins
from tensorglass.compiler.ir.attrs import Attrs
from tensorglass.compiler.ir.calls import explicit_sizes
from tensorglass.compiler.ir.graph import Binding, FunctionRef, GraphFunction
from tensorglass.compiler.ir.module import IRModule
from tensorglass.compiler.ir.names import NameSupply
from tensorglass.compiler.ir.operator import OPERATORS, Kind
from tensorglass.compiler.ir.values import Constant, Operand, Value
from tensorglass.compiler.passes.fusion.grouping import ANCHORS, kind_of

_OPERATORS_IN_A_NAME = 4


class Outliner:
    def __init__(self, module: IRModule) -> None:
        self._names = NameSupply([*module.functions, *OPERATORS])
        self._functions: dict[Hashable, GraphFunction] = {}
        self._sites: dict[str, list[Sequence[Binding]]] = {}

    def outline(self, group: Sequence[Binding], is_fusion: bool = True) -> Binding:
        """Return the call that replaces a group, whose last member gives its result."""
        args, function = _as_function(group)
        key = _fingerprint(function)
        if key not in self._functions:
            name = self._names.fresh(_name_for(group if is_fusion else group[-1:]))
            self._functions[key] = replace(function, name=name)
        function = self._functions[key]
        origins = merge_origins(binding.origins for binding in group)
        self._sites.setdefault(function.name, []).append(group)
        sizes = Attrs({var.name: var for var in explicit_sizes(function)})
        return Binding(group[-1].results, FunctionRef(function.name), args, sizes, origins)

    def functions(self) -> list[GraphFunction]:
        """The new functions, each with the origins of all the places that call it."""
        return [_with_origins(each, self._sites[each.name]) for each in self._functions.values()]


def _with_origins(function: GraphFunction, sites: list[Sequence[Binding]]) -> GraphFunction:
    bindings = tuple(
        replace(binding, origins=merge_origins(site[position].origins for site in sites))
        for position, binding in enumerate(function.bindings)
    )
    origins = merge_origins(binding.origins for site in sites for binding in site)
    return replace(function, bindings=bindings, origins=origins)


def _as_function(group: Sequence[Binding]) -> tuple[tuple[Operand, ...], GraphFunction]:
    """The group's inputs, and the group with standard names for those and for its values."""
    dims = [dim for binding in group for arg in binding.args for dim in arg.type.shape]
    symbols = [*symbols_of(dims), *(var for binding in group for var in binding.attrs.symbols)]
    names = NameSupply(var.name for var in symbols)
    params: dict[Operand, Value] = {}
    renamed: dict[Operand, Operand] = {}
    bindings = []
    for binding in group:
        for arg in binding.args:
            if isinstance(arg, Constant) and arg.data.size == 1:
                renamed[arg] = arg  # a single number stays, and becomes an immediate
            elif arg not in renamed:
                stem = "w" if isinstance(arg, Constant) else "x"
                renamed[arg] = params[arg] = Value(names.fresh(f"{stem}{len(params)}"), arg.type)
        result = Value(names.fresh(binding.op.name), binding.result.type)
        args = tuple(renamed[arg] for arg in binding.args)
        bindings.append(replace(binding, results=(result,), args=args))
        renamed[binding.result] = result
    body = tuple(bindings)
    return tuple(params), GraphFunction("", (*params.values(),), body, (result,), is_fused=True)


def _fingerprint(function: GraphFunction) -> Hashable:
    def identify(arg: Operand) -> Hashable:
        return (arg.type, arg.data.tobytes()) if isinstance(arg, Constant) else arg.name

    calls = ((each.op, each.attrs, *map(identify, each.args)) for each in function.bindings)
    return function.params, tuple(calls)


def _name_for(group: Sequence[Binding]) -> str:
    """Such as "fused_conv_add_relu_7": the anchor first, and index maps only if that is all.

    The number is that of the group's result, so a change elsewhere in the graph renames nothing.
    """
    number = re.findall(r"_(\d+)$", group[-1].result.name)
    if len(group) == 1:
        return "_".join([group[0].op.name, "kernel", *number])
    computing = [binding for binding in group if kind_of(binding) is not Kind.INDEX_MAP]
    ordered = sorted(computing or group, key=lambda binding: kind_of(binding) not in ANCHORS)
    names = list(dict.fromkeys(binding.op.name for binding in ordered))
    return "_".join(["fused", *names[:_OPERATORS_IN_A_NAME], *number])
