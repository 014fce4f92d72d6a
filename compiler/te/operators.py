"""Between tensor expressions and graph operators, in both directions."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, overload

from tensorglass.compiler.arith.expr import Expr, apply
from tensorglass.compiler.diagnostics.errors import ShapeError
from tensorglass.compiler.ir.operator import OPERATORS, Kind, Operator, register_operator
from tensorglass.compiler.ir.values import TensorType
from tensorglass.compiler.te.tensor import Tensor, compute, placeholder
from tensorglass.runtime.core.errors import BadTypeError, BadValueError

Formula = Callable[..., Tensor]

# Fusion only substitutes formulas, so any of these is safe to claim. Other passes take the word of
# an index map or a selection that it changes no element.
_USERS_KINDS = ("elementwise", "reduction", "row", "contraction", "opaque")


def tensor_of(
    op: Operator, inputs: Sequence[Tensor], attrs: Mapping[str, Any], result: TensorType, name: str
) -> Tensor:
    """The tensor expression of one call of an operator."""
    element = op.compute
    assert element is not None
    return compute(result.shape, lambda *index: element(index, *inputs, **attrs), name)


@overload
def operator(formula: Formula, *, kind: str = "opaque") -> Operator: ...
@overload
def operator(*, kind: str) -> Callable[[Formula], Operator]: ...
def operator(formula: Formula | None = None, *, kind: str = "opaque") -> Any:
    """Decorator: make a graph operator from a function of tensors.

        @te.operator
        def shifted(x, *, by=1):
            return te.compute(x.shape, lambda i: x[(i + by) % x.shape[0]])

    Its keyword-only parameters are its attributes. Its type comes from the formula.
    With a `kind`, such as "elementwise", it is fused like the built-in operators of that kind.
    """
    if kind not in _USERS_KINDS:
        raise BadValueError(
            f"An operator cannot be of the kind {kind!r}.",
            remedy=f"Choose from {', '.join(map(repr, _USERS_KINDS))}.",
        )
    if formula is None:
        return partial(operator, kind=kind)
    if not callable(formula):
        raise BadTypeError(
            f"An operator is made from a function, but got {formula!r}.",
            remedy='Give its kind by keyword, as in kind="elementwise".',
        )
    return register_operator(_operator_of(formula, Kind(kind)))


def _operator_of(formula: Formula, kind: Kind) -> Operator:
    name = formula.__name__
    if name in OPERATORS and OPERATORS[name].is_trusted:
        raise BadValueError(f"{name} is a built-in operator.", remedy="Choose another name.")

    def tensor(*inputs: Tensor, **attrs: Any) -> Tensor:
        result = formula(*inputs, **attrs)
        if not isinstance(result, Tensor):
            raise ShapeError(
                f"The operator {name} returned a {type(result).__name__}.",
                remedy="Return the result of te.compute(...).",
            )
        return result

    def type_rule(*types: TensorType, **attrs: Any) -> TensorType:
        return tensor(*(placeholder(each.shape, each.dtype) for each in types), **attrs).type

    def element(index: tuple[Expr, ...], *inputs: Tensor, **attrs: Any) -> Expr:
        return tensor(*map(_with_checked_reads, inputs), **attrs)[index]

    type_rule.__signature__ = inspect.signature(formula)  # type: ignore[attr-defined]
    return Operator(name, kind, type_rule, element, is_trusted=False)


def _with_checked_reads(x: Tensor) -> Tensor:
    """Once it is fused, a computed input has no buffer whose bounds could be checked later."""
    if x.body is None:
        return x

    def element(*index: Expr) -> Expr:
        return x[[apply("checked", i, size) for i, size in zip(index, x.shape, strict=True)]]

    return compute(x.shape, element, x.name)
