"""Operators, and the terms that applying them builds.

`add(matmul(x, w), b)` computes nothing and changes nothing: it is a small tree of `Call`s.
The same trees serve as programs to emit, as patterns to match and as their replacements.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

import numpy as np

from tensorglass.compiler.arith.dims import Dim
from tensorglass.compiler.arith.expr import Expr, as_expr
from tensorglass.compiler.diagnostics.errors import ShapeError
from tensorglass.compiler.ir.attrs import Attrs
from tensorglass.compiler.ir.handles import Handle
from tensorglass.compiler.ir.values import Constant, Operand, TensorType, Value
from tensorglass.runtime.core.dtypes import Array, to_numpy
from tensorglass.runtime.core.once import cached_property


class Kind(Enum):
    """How an operator's result depends on its inputs. Fusion needs to know nothing more."""

    ELEMENTWISE = "elementwise"  # each element from the same position, after broadcasting
    INDEX_MAP = "index map"  # the one input's elements in other places: reshape, transpose, slice
    SELECTION = "selection"  # each element chosen by a test or a lookup: pad, concat, gather
    REDUCTION = "reduction"  # each element folds many: sum, pooling
    ROW = "row"  # reduces a row, then uses the result along that row: softmax
    CONTRACTION = "contraction"  # sums of products, with much reuse: matmul, convolution
    OPAQUE = "opaque"  # never fused


@dataclass(frozen=True)
class Loops:
    """An operator's kernel, written out in the text form, and how to call it."""

    text: str
    shapes: Sequence[tuple[Dim, ...]]  # each input is reshaped to one of these
    sizes: Mapping[str, Dim] = field(default_factory=dict)  # those that the shapes do not give


@dataclass(frozen=True, eq=False, repr=False)
class Operator:
    """A tensor operation. Its functions take the inputs by position and the attributes by name.

    The signature of `type_rule` is the operator's own: its positional parameters are the
    inputs, and its keyword-only parameters are the attributes, with their defaults.
    """

    name: str
    kind: Kind
    # (*types, **attrs): the result's type. Raises ShapeError.
    type_rule: Callable[..., TensorType]
    # (index, *tensors, **attrs): one element of the result, as a tensor expression.
    compute: Callable[..., Expr] | None = None
    # (*arrays, **attrs): the result by NumPy, with symbolic sizes already evaluated.
    reference: Callable[..., Array] | None = None
    # (*operands, **attrs): the same result as a term of simpler operators.
    decompose: Callable[..., Term] | None = None
    # (*types, **attrs): the whole kernel, where no formula gives one element.
    loops: Callable[..., Loops] | None = None
    # (*types, **attrs): the attributes that have a standard spelling, such as negative axes.
    canonical_attrs: Callable[..., dict[str, Any]] | None = None
    is_commutative: bool = False
    is_view: bool = False  # the result is the first input's very bytes, so it needs no kernel
    has_effects: bool = False  # never merged, folded or removed
    binds_sizes: bool = False  # a new symbol in its attributes gets its value here, at run time
    is_trusted: bool = True  # `compute` stays in range by construction, and needs no checks
    takes_handles: bool = False  # an input may be a tuple or a closure
    is_copy: bool = False  # the VM fills its result from its argument, with no kernel
    host_inputs: tuple[int, ...] = ()  # those that the VM reads itself, wherever the result is

    functions = ()  # it names none of the module's, unlike the other things that a binding applies

    def __repr__(self) -> str:
        return self.name

    @cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.type_rule)

    @cached_property
    def defaults(self) -> dict[str, Any]:
        """Every attribute, in order, with its default or `inspect.Parameter.empty`."""
        parameters = self.signature.parameters.values()
        return {p.name: p.default for p in parameters if p.kind is p.KEYWORD_ONLY}

    def __call__(self, *args: Any, **attrs: Any) -> Call:
        """Apply the operator. Arguments beyond its inputs are its attributes, in order."""
        kinds = [parameter.kind for parameter in self.signature.parameters.values()]
        if inspect.Parameter.VAR_POSITIONAL not in kinds:
            inputs = kinds.count(inspect.Parameter.POSITIONAL_OR_KEYWORD)
            names = [name for name in self.defaults if name not in attrs]
            if len(args) <= inputs + len(names):
                args, attrs = args[:inputs], dict(zip(names, args[inputs:], strict=False)) | attrs
        return Call(self, args, attrs)

    def infer(self, types: Sequence[TensorType], attrs: dict[str, Any]) -> tuple[TensorType, Attrs]:
        """Check a call. Return its type, and its attributes complete and in standard form."""
        try:
            self.signature.bind(*types, **attrs)
        except TypeError as error:
            raise ShapeError(
                f"This call of {self.name} is wrong: {error}.",
                remedy=f"Write {self.name}({', '.join(self.signature.parameters)}).",
            ) from None
        for type_ in () if self.takes_handles else types:
            if isinstance(type_, Handle):
                cause = f"{self.name} takes tensors, but got a {type_}."
                raise ShapeError(cause, remedy="Take a field as in t[0], or call the function.")
        complete = Attrs(self.defaults | attrs)
        if self.canonical_attrs:
            complete = Attrs({**complete, **self.canonical_attrs(*types, **complete)})
        return self.type_rule(*types, **complete), complete


@dataclass(frozen=True, eq=False)
class Call:
    """An operator applied to terms. In a pattern, any argument or attribute may be a wildcard."""

    op: Operator
    args: tuple[Any, ...]
    attrs: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def operands(self) -> tuple[Call | Operand, ...]:
        """The arguments as tensors. A plain number takes the dtype of the last tensor."""
        typed = [arg.type for arg in self.args if isinstance(arg, Call | Value | Constant)]
        # Conditions and indices do not count: they say nothing of the numbers beside them.
        dtypes = [
            each.dtype for each in typed if each.dtype != "bool" and not isinstance(each, Handle)
        ]
        op = self.op
        if op.kind is Kind.SELECTION or op.takes_handles or op.host_inputs or op.loops:
            dtypes = []
        return tuple(as_tensor(arg, dtypes[-1] if dtypes else None) for arg in self.args)

    @cached_property
    def inferred(self) -> tuple[TensorType, Attrs]:
        return self.op.infer([operand.type for operand in self.operands], self.attrs)

    @property
    def type(self) -> TensorType:
        return self.inferred[0]


Term = Call | Operand | Array | float


def as_tensor(term: Term, dtype: str | None = None) -> Call | Operand:
    """Wrap an array or a number as a constant. A number takes `dtype`, or else f32 or i64."""
    if isinstance(term, Call | Value | Constant):
        return term
    if isinstance(term, np.ndarray | np.generic):
        return Constant("constant", np.asarray(term))
    if not isinstance(term, int | float):
        raise ShapeError(f"Expected a tensor, but got `{term}`.", remedy="Check the arguments.")
    scalar: Any = as_expr(term, dtype)
    return Constant("constant", np.array(scalar.value, to_numpy(scalar.dtype)))


# Every operator that the text form can name. Defining one again replaces it, as a cell run twice
# would expect; modules that were built with the old one keep it.
OPERATORS: dict[str, Operator] = {}


def register_operator(operator: Operator) -> Operator:
    OPERATORS[operator.name] = operator
    return operator
