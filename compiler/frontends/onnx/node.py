"""What a converter can do while it translates one ONNX node."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from onnx import GraphProto, NodeProto

from tensorglass.compiler import ops
from tensorglass.compiler.arith.dims import Dim
from tensorglass.compiler.diagnostics.span import Span
from tensorglass.compiler.frontends.emitter import Emitter, Tensor
from tensorglass.compiler.frontends.onnx.partial_values import PartialValues
from tensorglass.compiler.ir.builder import GraphBuilder
from tensorglass.compiler.ir.graph import GraphFunction
from tensorglass.compiler.ir.operator import Term, as_tensor
from tensorglass.compiler.ir.values import Operand
from tensorglass.compiler.ops.symbolic import is_small
from tensorglass.runtime.core.dtypes import is_integer

# Later opsets turned many attributes into inputs. One parameter of a converter takes both forms.
Setting = Operand | Sequence[int]


@dataclass(frozen=True)
class Subgraph:
    """An attribute that is a graph."""

    proto: GraphProto
    # Takes an operand for each of its inputs, adds its bindings, and returns its outputs.
    emit: Callable[..., list[Operand]]


@dataclass(frozen=True)
class Node(Emitter):
    proto: NodeProto
    span: Span
    builder: GraphBuilder
    values: PartialValues
    outlined: dict[str, GraphFunction]

    @property
    def operator(self) -> str:
        return self.proto.op_type

    def emit(self, term: Term, name: str | None = None) -> Operand:
        first = len(self.builder.bindings)
        result = super().emit(term, name)
        for binding in self.builder.bindings[first:]:
            self.values.track(binding)
        return result

    def is_surely_true(self, flag: Operand) -> bool:
        known = self.values.of(flag)
        return known is not None and bool(known.item())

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

    def integers(self, setting: Setting, what: str) -> list[int]:
        self.elements(setting, what)  # refuses those that the data decides
        sizes = self.known_sizes(setting, what)
        numbers = [size for size in sizes if isinstance(size, int)]
        if numbers != sizes:
            raise self.unsupported(f"the symbolic {what} {sizes}", "Fix those sizes with shapes=.")
        return numbers


def item(setting: Setting, position: int) -> Tensor:
    """One element of a small integer input, as an i64 scalar."""
    if isinstance(setting, Sequence):
        return as_tensor(setting[position])
    return ops.cast(ops.gather(ops.reshape(setting, shape=(-1,)), position), dtype="i64")
