"""What a converter can do while it translates one node of PyTorch's graph."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from tensorglass.compiler import ops
from tensorglass.compiler.arith.dims import Dim
from tensorglass.compiler.arith.expr import Expr
from tensorglass.compiler.diagnostics.span import Span
from tensorglass.compiler.frontends.emitter import Emitter, Tensor
from tensorglass.compiler.frontends.onnx.converters.elementwise import as_dtype, size_as
from tensorglass.compiler.frontends.pytorch.sizes import Sizes
from tensorglass.compiler.frontends.pytorch.tensors import real_dtype_of
from tensorglass.compiler.ir.builder import GraphBuilder
from tensorglass.compiler.ir.graph import GraphFunction
from tensorglass.compiler.ir.values import Constant
from tensorglass.runtime.core.dtypes import to_numpy

# A number is Python's own, a symbolic size, or else a tensor without axes.
Number = Tensor | Expr | float


@dataclass(frozen=True)
class Node(Emitter):
    fx: torch.fx.Node
    span: Span
    builder: GraphBuilder
    sizes: Sizes
    outlined: dict[str, GraphFunction]

    @property
    def operator(self) -> str:
        return str(getattr(self.fx.target, "__name__", self.fx.target)).partition(".")[0]

    @property
    def example(self) -> Any:
        """The first result as PyTorch traced it: a tensor without data, or a number."""
        traced = self.fx.meta["val"]
        return traced[0] if isinstance(traced, tuple | list) else traced

    @property
    def dtype(self) -> str:
        """That of the result. Taking it from PyTorch spares us its rules of promotion."""
        return real_dtype_of(self.example)

    @property
    def shape(self) -> list[Dim]:
        dims = [self.sizes.of(size) for size in self.example.shape]
        if None in dims:
            what = f"the shape {tuple(self.example.shape)}"
            raise self.unsupported(what, "Fix the sizes that it depends on.")
        return [dim for dim in dims if dim is not None]

    def uses_result(self, position: int) -> bool:
        """For an operator with several results, each of which a node of its own takes out."""
        return any(user.args[1] == position and user.users for user in self.fx.users)

    def operand(self, value: Number, dtype: str) -> Tensor:
        if isinstance(value, Tensor):
            return as_dtype(value, dtype)
        if isinstance(value, Expr):
            return size_as(value, dtype)
        if not isinstance(value, int | float):
            raise self.unsupported(f"the operand {value!r}")
        with np.errstate(all="ignore"):  # as in PyTorch, -1 is a uint8 and 1e300 a float32
            return Constant("constant", np.array(value).astype(to_numpy(dtype)))

    def operands(self, dtype: str, *values: Number) -> list[Tensor]:
        """Tensors of one dtype that broadcast together."""
        return self.broadcast(*(self.operand(value, dtype) for value in values))

    def expand(self, x: Tensor, shape: list[Dim] | tuple[Dim, ...]) -> Tensor:
        if x.type.shape == tuple(shape):
            return x
        return ops.broadcast_to(self.fit_broadcast(x, shape), shape=shape)

    def as_size(self, number: Tensor | Dim) -> Dim:
        """An integer as a size. If the data decides it, the VM reads it when the program runs."""
        if not isinstance(number, Tensor):
            return number
        return self.read_size(as_dtype(number, "i64"))
