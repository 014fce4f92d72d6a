"""Cases with the same bindings as another, but smaller or plainer tensors."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from tensorglass.compiler.arith.dims import Dim
from tensorglass.compiler.arith.expr import Var
from tensorglass.compiler.driver.checking.cases import Case, with_operands
from tensorglass.compiler.ir.attrs import Attrs
from tensorglass.compiler.ir.graph import Binding
from tensorglass.compiler.ir.values import Constant, Operand, TensorType, Value
from tensorglass.compiler.passes.graph.infer_type import InferType
from tensorglass.compiler.passes.infrastructure.context import PassContext
from tensorglass.runtime.core.dtypes import Array, holds_floats
from tensorglass.runtime.core.errors import Error

Axis = tuple[int, int]  # a position in `tensors_of`, and an axis of that tensor

MOST_SPELLED = 256  # a reproducer writes out arrays of up to this many elements


def tensors_of(case: Case) -> list[tuple[Operand, Array]]:
    """All the data that a case starts from: its inputs, and then main's constants."""
    inputs = zip(case.main.params, case.inputs, strict=True)
    return [*inputs, *((constant, constant.data) for constant in case.main.constants())]


def axis_groups(case: Case) -> list[list[Axis]]:
    """Axes that may have to shrink together: those of one size, and then each fixed one alone."""
    groups: defaultdict[Dim, list[Axis]] = defaultdict(list)
    for position, (operand, _) in enumerate(tensors_of(case)):
        for axis, dim in enumerate(operand.type.shape):
            groups[dim].append((position, axis))
    shared = [axes for dim, axes in groups.items() if isinstance(dim, int) and len(axes) > 1]
    return [*groups.values(), *([axis] for axes in shared for axis in axes)]


def length_of(case: Case, axis: Axis) -> int:
    return int(tensors_of(case)[axis[0]][1].shape[axis[1]])


def resized(case: Case, axes: Collection[Axis], length: int, from_end: bool) -> Case | None:
    """Keep the first or last `length` elements along these axes. None if the types then clash."""
    kept = range(-length, 0) if from_end else range(length)
    arrays: dict[int, Array] = {}
    retyped: dict[Operand, Operand] = {}
    old_dims: set[Dim] = set()
    for position, (operand, array) in enumerate(tensors_of(case)):
        shape = list(operand.type.shape)
        for axis in (axis for axis in range(array.ndim) if (position, axis) in axes):
            arrays[position] = array = array.take(kept, axis)
            old_dims.add(shape[axis])
            # A symbolic size stays in the program: only its value changes.
            shape[axis] = shape[axis] if isinstance(shape[axis], Var) else length
        if isinstance(operand, Value):
            retyped[operand] = replace(operand, type=TensorType(shape, operand.type.dtype))
    smaller = with_arrays(case, arrays)
    main = with_operands(smaller.main, retyped)
    fixed = {dim for dim in old_dims if isinstance(dim, int)}
    main = replace(main, bindings=tuple(_reshaped(each, fixed, length) for each in main.bindings))
    try:
        module = InferType.run_instrumented(case.module.with_functions([main]), PassContext())
    except Error:
        return None
    return Case(module, smaller.inputs)


def _reshaped(binding: Binding, old: Collection[int], length: int) -> Binding:
    """A reshape or a broadcast spells its sizes out, so they must follow."""
    shape = binding.attrs.get("shape")
    if not isinstance(shape, tuple):
        return binding
    new = tuple(length if dim in old else dim for dim in shape)
    return replace(binding, attrs=Attrs({**binding.attrs, "shape": new}))


def with_arrays(case: Case, arrays: Mapping[int, Array]) -> Case:
    """Replace the data at some positions of `tensors_of`."""
    constants: dict[Operand, Operand] = {
        operand: Constant(operand.name, arrays[position])
        for position, (operand, _) in enumerate(tensors_of(case))
        if position in arrays and isinstance(operand, Constant)
    }
    inputs = tuple(arrays.get(position, array) for position, array in enumerate(case.inputs))
    return Case(case.module.with_functions([with_operands(case.main, constants)]), inputs)


def seeded_like(array: Array, seed: int) -> tuple[Array, str]:
    """A random array of the same type, and the Python that makes it again."""
    values: Array
    random, shape = np.random.default_rng(seed), array.shape
    if holds_floats(array):
        values, call = random.standard_normal(shape), f"standard_normal({shape})"
    else:
        values, call = random.integers(0, 2, shape), f"integers(0, 2, {shape})"
    python = f'np.random.default_rng({seed}).{call}.astype("{array.dtype}")'
    return values.astype(array.dtype), python
