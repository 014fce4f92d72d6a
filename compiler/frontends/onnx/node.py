"""What a converter can do while it translates one node."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from onnx import GraphProto, NodeProto

from tensorglass.compiler import ops
from tensorglass.compiler.arith.dims import Dim, as_dim, product
from tensorglass.compiler.arith.expr import Expr, Var
from tensorglass.compiler.diagnostics.errors import DiagnosticError
from tensorglass.compiler.diagnostics.span import Span
from tensorglass.compiler.frontends.onnx.partial_values import PartialValues
from tensorglass.compiler.ir.builder import GraphBuilder
from tensorglass.compiler.ir.graph import GraphFunction
from tensorglass.compiler.ir.operator import Call, Term, as_tensor
from tensorglass.compiler.ir.values import Operand
from tensorglass.compiler.ops.index_maps import fill_in_shape
from tensorglass.compiler.ops.symbolic import is_small
from tensorglass.runtime.core.dtypes import is_integer

Tensor = Call | Operand  # either has a `.type`

# Later opsets turned many attributes into inputs. One parameter of a converter takes both forms.
Setting = Operand | Sequence[int]


@dataclass(frozen=True)
class Subgraph:
    """An attribute that is a graph."""

    proto: GraphProto
    # Takes an operand for each of its inputs, adds its bindings, and returns its outputs.
    emit: Callable[..., list[Operand]]


@dataclass(frozen=True)
class Node:
    proto: NodeProto
    span: Span
    builder: GraphBuilder
    values: PartialValues
    outlined: dict[str, GraphFunction]  # the functions that branches and loops have become

    def emit(self, term: Term, name: str | None = None) -> Operand:
        """Add bindings for `term`, with this node as their origin."""
        first = len(self.builder.bindings)
        result = self.builder.emit(term, (self.span,), name)
        for binding in self.builder.bindings[first:]:
            self.values.track(binding)
        return result

    def unsupported(self, what: str, remedy: str = "") -> DiagnosticError:
        return DiagnosticError(
            f"{self.proto.op_type} with {what} is not supported.",
            self.span,
            remedy or "Export the model without it.",
        )

    def invalid(self, problem: str) -> DiagnosticError:
        remedy = "Check the model, and the shapes given for its inputs."
        return DiagnosticError(f"{self.proto.op_type} {problem}.", self.span, remedy)

    def require(self, attribute: str, value: object, *allowed: object) -> None:
        if value not in allowed:
            supported = " or ".join(map(repr, allowed))
            raise self.unsupported(f"{attribute}={value!r}", f"Only {supported} is.")

    def elements(self, setting: Setting, what: str) -> list[Any]:
        """The contents of a small input, which must be known now, if only symbolically."""
        if isinstance(setting, Sequence):
            return list(setting)
        known = self.values.of(setting)
        if known is None:
            raise self.unsupported(
                f"{what} known only at run time",
                "Make that input a constant, or fix the sizes that it depends on with shapes=.",
            )
        return list(known.flat)

    def scalar(self, operand: Operand, what: str) -> Any:
        elements = self.elements(operand, what)
        if len(elements) != 1:
            raise self.invalid(f"needs one number as its {what}, but got {operand.type}")
        return elements[0]

    def known_sizes(self, setting: Setting, what: str) -> list[Dim | None]:
        """The contents of a small input, with None for each element that the data decides."""
        if isinstance(setting, Sequence):
            return list(setting)
        if not is_integer(setting.type.dtype):
            raise self.invalid(f"needs integers as its {what}, but got {setting.type}")
        if not is_small(setting.type):
            raise self.unsupported(
                f"{setting.type} as its {what}", "Give it a short, fixed length."
            )
        return list(self.values.partly(setting).flat)

    def sizes(self, setting: Setting, what: str) -> list[Dim]:
        """What the data decides is read when the program runs, and must not be negative."""
        return [
            self.read_size(item(setting, position), what) if size is None else size
            for position, size in enumerate(self.known_sizes(setting, what))
        ]

    def new_size(self, hint: str = "size") -> Var:
        return Var(self.builder.names.fresh(hint))

    def read_size(self, number: Term, hint: str = "size") -> Var:
        """A new size, which takes its value from an integer scalar when the program runs."""
        size = self.new_size(hint)
        self.emit(ops.read_sizes(number, shape=(size,)))
        return size

    def integers(self, setting: Setting, what: str) -> list[int]:
        self.elements(setting, what)  # refuses those that the data decides
        sizes = self.known_sizes(setting, what)
        numbers = [size for size in sizes if isinstance(size, int)]
        if numbers != sizes:
            raise self.unsupported(f"the symbolic {what} {sizes}", "Fix those sizes with shapes=.")
        return numbers

    def fit(self, x: Tensor, wanted: dict[int, Dim]) -> Tensor:
        """`x` with the wanted sizes on some axes. What cannot be proved is checked at run time.

        Sizes that certainly differ are left for the operator to refuse, in its own words.
        """
        shape = list(x.type.shape)
        for axis, size in wanted.items():
            if -len(shape) <= axis < len(shape) and isinstance(as_dim(shape[axis] - size), Expr):
                shape[axis] = size
        is_same = tuple(shape) == x.type.shape
        return x if is_same else self.emit(ops.match_shape(x, shape=shape))

    def broadcast(self, *xs: Tensor, skip: int = 0) -> list[Tensor]:
        """Fit tensors to each other for broadcasting, leaving their last `skip` axes alone."""
        common = broadcast_sizes(*(x.type.shape for x in xs))
        return [self.fit_broadcast(x, common, skip) for x in xs]

    def fit_broadcast(self, x: Tensor, shape: Sequence[Dim], skip: int = 0) -> Tensor:
        axes = range(-min(x.type.rank, len(shape)), -skip)
        return self.fit(x, {axis: shape[axis] for axis in axes if x.type.shape[axis] != 1})

    def reshape(self, x: Tensor, shape: Sequence[Dim]) -> Tensor:
        """Reshape, checking at run time if the numbers of elements are not provably equal."""
        complete = fill_in_shape(x.type.shape, tuple(shape))
        size = product(complete)
        if isinstance(as_dim(size - x.type.size), Expr):
            x = self.fit(ops.reshape(x, shape=(x.type.size,)), {0: size})
        return ops.reshape(x, shape=complete)


def item(setting: Setting, position: int) -> Tensor:
    """One element of a small integer input, as an i64 scalar."""
    if isinstance(setting, Sequence):
        return as_tensor(setting[position])
    return ops.cast(ops.gather(ops.reshape(setting, shape=(-1,)), position), dtype="i64")


def plainest(sizes: Sequence[Dim]) -> Dim:
    """Of sizes that must be equal, the one to go on with: a number, or else a lone symbol."""
    return min(sizes, key=lambda size: (isinstance(size, Expr), not isinstance(size, Var)))


def broadcast_sizes(*shapes: Sequence[Dim]) -> list[Dim]:
    """The shape that these broadcast to, supposing that no symbolic size needs repeating."""
    return [
        plainest([s[axis] for s in shapes if len(s) >= -axis and s[axis] != 1] or [1])
        for axis in range(-max(map(len, shapes)), 0)
    ]
