"""Calls between functions: their types, and how the callee's symbolic sizes get their values."""

from collections.abc import Mapping, Sequence

from tensorglass.compiler.arith.dims import Dim, symbols_of
from tensorglass.compiler.arith.expr import Expr, Var
from tensorglass.compiler.diagnostics.errors import ShapeError
from tensorglass.compiler.ir.graph import (
    Branch,
    Closure,
    Control,
    FunctionRef,
    GraphFunction,
    Invoke,
)
from tensorglass.compiler.ir.handles import FunctionType, Handle, returned_as
from tensorglass.compiler.ir.loops import Kernel
from tensorglass.compiler.ir.module import Function
from tensorglass.compiler.ir.values import TensorType
from tensorglass.runtime.core.dtypes import is_float


def explicit_sizes(callee: Function, given: int | None = None) -> list[Var]:
    """The sizes that a call must pass by name, because no input has one as a whole dimension.

    A closure is `given` only the first few inputs.
    """
    tensors = (each for type_ in callee.input_types[:given] for each in type_.tensors)
    dims = {dim for type_ in tensors for dim in type_.shape}
    return [var for var in callee.sizes if var not in dims]


def bind_sizes(
    callee: Function, types: Sequence[TensorType], attrs: Mapping[str, Dim]
) -> dict[Var, Dim]:
    """Check the arguments of a call, and return the callee's sizes in the caller's terms."""
    if len(types) != len(callee.input_types):
        raise ShapeError(
            f"{callee.name} takes {len(callee.input_types)} tensor(s), but got {len(types)}.",
            remedy="Pass one for each input. A kernel's outputs are returned, not passed.",
        )
    # Simplifying a kernel can take away its last use of a size, which its callers still pass.
    return bind_first(callee, types, attrs, allows_spare=isinstance(callee, Kernel))


def bind_first(
    callee: Function,
    types: Sequence[TensorType],
    attrs: Mapping[str, Dim],
    allows_spare: bool = True,
) -> dict[Var, Dim]:
    """Like `bind_sizes`, for the first few inputs or all, and with sizes that others may need."""
    expected = callee.input_types[: len(types)]
    explicit = explicit_sizes(callee, len(types))
    is_size = [type(value) is int or isinstance(value, Expr) for value in attrs.values()]
    names = {var.name for var in explicit}
    is_complete = names <= set(attrs) if allows_spare else names == set(attrs)
    if not is_complete or not all(is_size):
        needed = ", ".join(f"{var}=..." for var in explicit) or "no sizes"
        raise ShapeError(
            f"{callee.name} takes {needed} by name, but got {', '.join(attrs) or 'none'}.",
            remedy="Pass, as whole numbers, just the sizes that the inputs' shapes do not give.",
        )
    sizes = {var: attrs[var.name] for var in explicit}
    if any(isinstance(size, int) and size < 0 for size in sizes.values()):
        raise ShapeError(f"{callee.name} got a negative size.", remedy="Sizes start from 0.")

    def mismatch(position: int, wanted: TensorType) -> ShapeError:
        return ShapeError(
            f"The parameter {callee.params[position].name} of {callee.name} expects {wanted}, "
            f"but got {types[position]}.",
            remedy="Reshape or cast the argument, or change the parameter's type.",
        )

    for position, (wanted, given) in enumerate(zip(expected, types, strict=True)):
        if not learn_sizes(wanted.tensors, given.tensors, sizes):
            raise mismatch(position, wanted)
    for position, (wanted, given) in enumerate(zip(expected, types, strict=True)):
        if wanted.substitute(sizes) != given:
            raise mismatch(position, wanted.substitute(sizes))
    return sizes


def learn_sizes(
    wanted: Sequence[TensorType], given: Sequence[TensorType], sizes: dict[Var, Dim]
) -> bool:
    """Give each symbol that is a whole dimension a value, if the ranks agree."""
    if [each.rank for each in wanted] != [each.rank for each in given]:
        return False
    for ours, theirs in zip(wanted, given, strict=True):
        for dim, actual in zip(ours.shape, theirs.shape, strict=True):
            if isinstance(dim, Var):
                sizes.setdefault(dim, actual)
    return True


def call_result_types(
    op: Control,
    types: Sequence[TensorType],
    attrs: Mapping[str, Dim],
    functions: Mapping[str, Function],
) -> tuple[TensorType, ...]:
    for name in op.functions:
        if name not in functions:
            raise ShapeError(f"There is no function called {name}.", remedy="Add it to the module.")
    callees = [functions[name] for name in op.functions]
    match op:
        case FunctionRef():
            return _results(callees[0], bind_sizes(callees[0], types, attrs))
        case Branch():
            return _branch_types(callees, types, attrs)
        case Closure():
            [callee] = callees
            _require_ordinary(callee, len(types) <= len(callee.params), len(types))
            sizes = bind_first(callee, types, attrs)
            waiting = [each.substitute(sizes) for each in callee.input_types[len(types) :]]
            return (FunctionType(waiting, _results(callee, sizes)),)
        case Invoke():
            if not types or not isinstance(closure := types[0], FunctionType):
                raise ShapeError("Only a function can be called.", remedy="Pass a closure first.")
            if tuple(types[1:]) != closure.params or attrs:
                given = ", ".join([*map(str, types[1:]), *attrs])
                raise ShapeError(f"A {closure} cannot take ({given}).", remedy="Check the types.")
            return closure.results


def _results(callee: Function, sizes: Mapping[Var, Dim]) -> tuple[TensorType, ...]:
    for result in callee.result_types:
        if not sizes.keys() >= set(symbols_of(result.dims)):
            raise ShapeError(
                f"{callee.name} returns {result}, whose size its caller cannot know.",
                remedy="Bind that size in the caller, and pass it in.",
            )
    return tuple(type_.substitute(sizes) for type_ in callee.result_types)


def _branch_types(
    arms: Sequence[Function], types: Sequence[TensorType], attrs: Mapping[str, Dim]
) -> tuple[TensorType, ...]:
    test = types[0] if types else None
    if test is None or isinstance(test, Handle) or test.size != 1 or is_float(test.dtype):
        raise ShapeError(
            f"A condition must be one bool or one integer, but is {test}.",
            remedy="Compare and reduce it, or choose elements with where(condition, a, b).",
        )
    for arm in arms:
        _require_ordinary(arm, len(arm.params) == len(types) - 1, len(types) - 1)
    then, otherwise = (_results(arm, bind_first(arm, types[1:], attrs)) for arm in arms)
    if then != otherwise:
        raise ShapeError(
            f"One arm gives {returned_as(then)}, and the other {returned_as(otherwise)}.",
            remedy="Both must give the same types.",
        )
    return then


def _require_ordinary(callee: Function, takes_them: bool, count: int) -> None:
    if not isinstance(callee, GraphFunction) or callee.is_fused:
        cause = f"{callee.name} can only be called directly, as it is a kernel or a fused group."
        raise ShapeError(cause, remedy="Wrap the call in a graph function.")
    if not takes_them:
        cause = f"{callee.name} takes {len(callee.params)} tensor(s), but got {count}."
        raise ShapeError(cause, remedy="Pass one for each input.")
