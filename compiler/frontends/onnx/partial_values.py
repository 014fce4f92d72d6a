"""Following the known elements of small tensors in which the data decides the others.

In the shape `concat([1], count, [8])` only the middle size has to wait for the program to run.
That the first is 1 matters now, since it decides how the result broadcasts.
"""

from typing import Any

import numpy as np

from tensorglass.compiler import ops
from tensorglass.compiler.ir.graph import Binding
from tensorglass.compiler.ir.operator import Kind, Operator
from tensorglass.compiler.ir.values import Operand, TensorType
from tensorglass.compiler.ops.symbolic import SymbolicValues, is_small, symbolic_value
from tensorglass.runtime.core.dtypes import Array, is_float


class PartialValues(SymbolicValues):
    def __init__(self) -> None:
        super().__init__()
        self._partly_known: dict[Operand, Array] = {}

    def partly(self, operand: Operand) -> Array:
        """The elements of a small tensor, with None for each that is unknown."""
        known = self._partly_known.get(operand, self.of(operand))
        shape: Any = operand.type.shape  # whole numbers, as the tensor is small
        return np.full(shape, None) if known is None else known

    def track(self, binding: Binding) -> None:
        super().track(binding)
        op, result = binding.op, binding.results[0]
        types = [each.type for each in (result, *binding.args)]
        if not isinstance(op, Operator) or self.of(result) is not None or binding.attrs.symbols:
            return
        if not all(is_small(each) and not is_float(each.dtype) for each in types):
            return
        args = [self.partly(arg) for arg in binding.args]
        if op.reference and (op.kind is Kind.INDEX_MAP or op is ops.concat):
            self._partly_known[result] = op.reference(*args, **binding.attrs).astype(object)
        elif op.kind is Kind.ELEMENTWISE:
            self._partly_known[result] = _one_by_one(op, binding, args)


def _one_by_one(op: Operator, binding: Binding, args: list[Array]) -> Array:
    types = [TensorType((), arg.type.dtype) for arg in binding.args]
    args = list(np.broadcast_arrays(*args))
    result = np.full(args[0].shape, None)
    for index in np.ndindex(result.shape):
        elements = [None if arg[index] is None else np.array(arg[index], object) for arg in args]
        if (known := symbolic_value(op, elements, binding.attrs, types)) is not None:
            result[index] = known.item()
    return result
