"""A graph function's signature in the terms of the VM, whose checks the interpreter uses too."""

from tensorglass.compiler.arith.expr import Var
from tensorglass.compiler.ir.calls import explicit_sizes
from tensorglass.compiler.ir.graph import GraphFunction
from tensorglass.compiler.ir.handles import FunctionType, HiddenType, TupleType
from tensorglass.compiler.ir.values import TensorType
from tensorglass.compiler.ir.virtual_device import memory_of
from tensorglass.runtime import executable as vm


def signature_of(function: GraphFunction) -> vm.Function:
    """A function with no instructions. Sizes come first, so that a closure can capture them."""
    sizes = [vm.Parameter(var.name, vm.PlainSpec.SIZE) for var in explicit_sizes(function)]
    names = function.input_names or [param.name for param in function.params]
    params = [
        vm.Parameter(name, _spec(param.type), memory_of(param.place))
        for name, param in zip(names, function.params, strict=True)
    ]
    bounds = (vm.Bound(each.symbol.name, each.lowest, each.highest) for each in function.bounds)
    return vm.Function(function.name, (*sizes, *params), (), tuple(bounds))


def _spec(type_: TensorType) -> vm.Spec:
    if isinstance(type_, FunctionType):
        return vm.PlainSpec.CLOSURE
    if isinstance(type_, HiddenType):
        return vm.TensorSpec(type_.element, (None,) * type_.axes)
    if isinstance(type_, TupleType):
        return vm.TupleSpec(tuple(map(_spec, type_.fields)))
    # A size such as `n + 1` is left for the function itself to check.
    dims = (
        d if isinstance(d, int) else d.name if isinstance(d, Var) else None for d in type_.shape
    )
    return vm.TensorSpec(type_.dtype, tuple(dims))
