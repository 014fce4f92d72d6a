"""Between tensor expressions and graph operators, in both directions."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tensorglass.compiler.arith.expr import Expr
from tensorglass.compiler.diagnostics.errors import ShapeError
from tensorglass.compiler.ir.operator import OPERATORS, Kind, Operator, register_operator
from tensorglass.compiler.ir.values import TensorType
from tensorglass.compiler.te.tensor import Tensor, compute, placeholder
from tensorglass.runtime.core.errors import BadValueError


def tensor_of(
    op: Operator, inputs: Sequence[Tensor], attrs: Mapping[str, Any], result: TensorType, name: str
) -> Tensor:
    """The tensor expression of one call of an operator."""
    element = op.compute
    assert element is not None
    return compute(result.shape, lambda *index: element(index, *inputs, **attrs), name)


def operator(formula: Callable[..., Tensor]) -> Operator:
    """Decorator: make a graph operator from a function of tensors.

        @te.operator
        def shifted(x, *, by=1):
            return te.compute(x.shape, lambda i: x[(i + by) % x.shape[0]])

    Its keyword-only parameters are its attributes. Its type comes from the formula.
    """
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
        return tensor(*inputs, **attrs)[index]

    type_rule.__signature__ = inspect.signature(formula)  # type: ignore[attr-defined]
    return register_operator(Operator(name, Kind.OPAQUE, type_rule, element, is_trusted=False))
