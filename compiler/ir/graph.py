"""Graph IR: a function is a flat list of bindings, each of which names the result of one call.

    @graph
    def main(x: f32[n, 8], w: f32[8, 4]) -> f32[n, 4]:
        y = matmul(x, w)
        z = relu(y)
        return z

Every value is defined once, before its uses, so passes walk the list and never recurse. There
are no nested blocks either: each arm of an `if`, and each inner `def`, is a function of its own.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from tensorglass.compiler.arith.dims import symbols_of
from tensorglass.compiler.arith.expr import Var
from tensorglass.compiler.diagnostics.span import Origins
from tensorglass.compiler.ir.attrs import Attrs
from tensorglass.compiler.ir.operator import Operator
from tensorglass.compiler.ir.printable import Printable
from tensorglass.compiler.ir.values import Constant, Operand, TensorType, Value
from tensorglass.compiler.ir.virtual_device import UNCONSTRAINED, VirtualDevice
from tensorglass.runtime.core.once import cached_property


@dataclass(frozen=True)
class FunctionRef:
    """Names another function of the same module: a graph function or a kernel."""

    name: str

    @property
    def functions(self) -> tuple[str, ...]:
        return (self.name,)


@dataclass(frozen=True)
class Branch:
    """`then(*args) if condition else otherwise(*args)`. The condition is the first argument."""

    then: str
    otherwise: str
    name = "if"

    @property
    def functions(self) -> tuple[str, ...]:
        return self.then, self.otherwise


@dataclass(frozen=True)
class Closure:
    """Makes a value of a function. The arguments are captured, as its first parameters."""

    function: str
    name = "closure"

    @property
    def functions(self) -> tuple[str, ...]:
        return (self.function,)


@dataclass(frozen=True)
class Invoke:
    """Calls the closure that is the first argument."""

    name = "invoke"
    functions = ()


Control = FunctionRef | Branch | Closure | Invoke


@dataclass(frozen=True)
class Binding:
    results: tuple[Value, ...]
    op: Operator | Control
    args: tuple[Operand, ...]
    # For a function: those of its sizes that the arguments' shapes do not give.
    attrs: Attrs = field(default_factory=Attrs)
    origins: Origins = field(default=(), compare=False)

    @property
    def result(self) -> Value:
        """The only result. Operators always have one; functions may have several."""
        [result] = self.results
        return result


@dataclass(frozen=True)
class SizeRange:
    """The values that a symbolic size may take, both ends included. Checked at entry."""

    symbol: Var
    lowest: int
    highest: int


@dataclass(frozen=True, repr=False)
class GraphFunction(Printable):
    name: str
    params: tuple[Value, ...]
    bindings: tuple[Binding, ...]
    results: tuple[Operand, ...]
    bounds: tuple[SizeRange, ...] = ()
    is_fused: bool = False  # a group made by fusion, which will become one kernel
    # What callers call the parameters, if not by their names here: ONNX allows any text.
    input_names: tuple[str, ...] = ()
    origins: Origins = field(default=(), compare=False)
    # Where each result is, if that is stated or planned for any of them.
    result_places: tuple[VirtualDevice, ...] = ()
    # Set by `@graph` on a function that calls others, so that it can stand for a whole module.
    callees: tuple[Printable, ...] = field(default=(), compare=False)

    @property
    def input_types(self) -> tuple[TensorType, ...]:
        return tuple(param.type for param in self.params)

    @property
    def result_types(self) -> tuple[TensorType, ...]:
        return tuple(result.type for result in self.results)

    def place_of_result(self, position: int) -> VirtualDevice:
        is_stated = len(self.result_places) == len(self.results)
        return self.result_places[position] if is_stated else UNCONSTRAINED

    @cached_property
    def sizes(self) -> tuple[Var, ...]:
        """The symbolic sizes that a caller provides: all but those bound by the bindings."""
        provided = dict.fromkeys(symbols_of(d for type_ in self.input_types for d in type_.dims))
        bound: set[Var] = set()
        for binding in self.bindings:
            new = [var for var in binding.attrs.symbols if var not in provided and var not in bound]
            if isinstance(binding.op, Operator) and binding.op.binds_sizes:
                bound.update(new)
            else:
                provided.update(dict.fromkeys(new))
        return tuple(provided)

    def operands(self) -> Iterator[Operand]:
        """Every use of a value or constant, in order, ending with the function's results."""
        for binding in self.bindings:
            yield from binding.args
        yield from self.results

    def constants(self) -> list[Constant]:
        """The constants that it reads, each once."""
        return list(dict.fromkeys(use for use in self.operands() if isinstance(use, Constant)))

    def producers(self) -> dict[Operand, Binding]:
        """The binding that defines each value. Parameters and constants have none."""
        return {result: binding for binding in self.bindings for result in binding.results}

    def consumers(self) -> defaultdict[Operand, list[Binding]]:
        """The bindings that use each operand. Being returned does not count."""
        users: defaultdict[Operand, list[Binding]] = defaultdict(list)
        for binding in self.bindings:
            for arg in dict.fromkeys(binding.args):
                users[arg].append(binding)
        return users
