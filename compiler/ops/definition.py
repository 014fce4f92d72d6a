"""How a built-in operator is defined."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tensorglass.compiler.arith.expr import Expr
from tensorglass.compiler.ir.operator import Kind, Operator, register_operator
from tensorglass.compiler.ir.values import TensorType
from tensorglass.runtime.core.dtypes import Array, holds_floats

Index = tuple[Expr, ...]  # the position of one element


def define(
    name: str,
    kind: Kind,
    type_rule: Callable[..., TensorType],
    compute: Callable[..., Expr] | None,
    reference: Callable[..., Any],
    **properties: Any,
) -> Operator:
    """Register an operator. `properties` are the other fields of `Operator`."""

    def quiet_reference(*arrays: Array, **attrs: Any) -> Array:
        # Infinities, NaNs and wrapped integers are results like any other, not warnings.
        with np.errstate(all="ignore"):
            return np.asarray(reference(*arrays, **attrs))

    operator = Operator(name, kind, type_rule, compute, quiet_reference, **properties)
    call = f"{name}({', '.join(operator.signature.parameters)})"
    vars(operator)["__doc__"] = f"{call}, of the kind {kind.value!r}. See docs/operators.md."
    return register_operator(operator)


def widened(array: Array) -> Array:
    """Floats as float64, which keeps a reference's own rounding small. Integers stay exact."""
    return array.astype(np.float64, copy=False) if holds_floats(array) else array
