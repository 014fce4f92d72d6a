"""What a converter of any front end can do while it translates one node."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from tensorglass.compiler import ops
from tensorglass.compiler.arith.dims import Dim, as_dim, product
from tensorglass.compiler.arith.expr import Expr, Var
from tensorglass.compiler.diagnostics.errors import DiagnosticError
from tensorglass.compiler.diagnostics.span import Span
from tensorglass.compiler.ir.builder import GraphBuilder
from tensorglass.compiler.ir.graph import GraphFunction
from tensorglass.compiler.ir.operator import Call, Term
from tensorglass.compiler.ir.values import Constant, Operand
from tensorglass.compiler.ops.index_maps import fill_in_shape

Tensor = Call | Operand  # either has a `.type`


class Emitter(ABC):
    span: Span
    builder: GraphBuilder
    outlined: dict[str, GraphFunction]  # the functions that branches and loops have become

    @property
    @abstractmethod
    def operator(self) -> str:
        """The node's operator, as its framework calls it."""

    def emit(self, term: Term, name: str | None = None) -> Operand:
        """Add bindings for `term`, with this node as their origin."""
        return self.builder.emit(term, (self.span,), name)

    def unsupported(self, what: str, remedy: str = "") -> DiagnosticError:
        return DiagnosticError(
            f"{self.operator} with {what} is not supported.",
            self.span,
            remedy or "Export the model without it.",
        )

    def invalid(self, problem: str) -> DiagnosticError:
        remedy = "Check the model, and the shapes given for its inputs."
        return DiagnosticError(f"{self.operator} {problem}.", self.span, remedy)

    def require(self, attribute: str, value: object, *allowed: object) -> None:
        if value not in allowed:
            supported = " or ".join(map(repr, allowed))
            raise self.unsupported(f"{attribute}={value!r}", f"Only {supported} is.")

    def is_surely_true(self, flag: Operand) -> bool:
        return isinstance(flag, Constant) and bool(flag.data.item())

    def new_size(self, hint: str = "size") -> Var:
        return Var(self.builder.names.fresh(hint))

    def read_size(self, number: Term, hint: str = "size") -> Var:
        """A new size, which takes its value from an integer scalar when the program runs."""
        size = self.new_size(hint)
        self.emit(ops.read_sizes(number, shape=(size,)))
        return size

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


def plainest(sizes: Sequence[Dim]) -> Dim:
    """Of sizes that must be equal, the one to go on with: a number, or else a lone symbol."""
    return min(sizes, key=lambda size: (isinstance(size, Expr), not isinstance(size, Var)))


def broadcast_sizes(*shapes: Sequence[Dim]) -> list[Dim]:
    """The shape that these broadcast to, supposing that no symbolic size needs repeating."""
    return [
        plainest([s[axis] for s in shapes if len(s) >= -axis and s[axis] != 1] or [1])
        for axis in range(-max(map(len, shapes)), 0)
    ]
