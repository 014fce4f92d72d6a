"""Make up inputs for a model, so that it can be run and timed without data."""

import sys
from collections.abc import Mapping

import numpy as np

from tensorglass.runtime.core.dtypes import Array, is_float, to_numpy
from tensorglass.runtime.core.errors import (
    BadValueError,
    DivisionByZeroError,
    OutOfMemoryError,
    OutOfRangeError,
    UnknownNameError,
)
from tensorglass.runtime.executable import Function, TensorSpec
from tensorglass.runtime.vm import VirtualMachine

Shapes = Mapping[str, tuple[int, ...]]

# An executable does not say what its integers are for, so these are tried in turn. Zero indexes
# even a table of one row, and one is a safe divisor.
_INTEGER_CHOICES = ((0, 1), (0,), (1,))


def random_inputs(vm: VirtualMachine, shapes: Shapes, seed: int) -> list[Array]:
    """Arguments that "main" accepts. A note on stderr says that they are made up."""
    vm["main"]  # Raises the VM's own error if there is none.
    main = next(each for each in vm.executable.functions if each.name == "main")
    specs = _concrete_specs(main, shapes)
    for integers in _INTEGER_CHOICES:
        random = np.random.default_rng(seed)
        inputs = [_random_array(spec, integers, random) for spec in specs.values()]
        has_integers = any(not is_float(spec.dtype) for spec in specs.values())
        if not has_integers or _accepts(vm, inputs):
            break
    else:
        raise BadValueError(
            "The model fails on made-up integers, whether they are 0 or 1.",
            remedy="Give it real data with --input.",
        )
    if specs:
        print(f"No --input was given, so the inputs are random (seed {seed}):", file=sys.stderr)
    for name, spec in specs.items():
        values = "standard normal" if is_float(spec.dtype) else " or ".join(map(str, integers))
        print(f"  {name}: {spec}, {values}", file=sys.stderr)
    return inputs


def _concrete_specs(function: Function, shapes: Shapes) -> dict[str, TensorSpec]:
    """A symbol takes its size from `shapes`, and failing that is as near to 1 as it may be."""
    specs = {}
    for parameter in function.parameters:
        if not isinstance(parameter.spec, TensorSpec):
            raise BadValueError(f"{parameter.name} is a tuple.", remedy="Run this from Python.")
        specs[parameter.name] = parameter.spec
    sizes: dict[object, int] = {bound.symbol: max(bound.lower, 1) for bound in function.bounds}
    for name, shape in shapes.items():
        if name not in specs:
            raise UnknownNameError(
                f"--shape names {name!r}, which is no input.", remedy=f"Inputs: {', '.join(specs)}."
            )
        sizes.update(zip(specs[name].shape, shape, strict=False))

    def shape_of(name: str) -> tuple[int, ...]:
        guess = tuple(d if isinstance(d, int) else sizes.get(d, 1) for d in specs[name].shape)
        return shapes.get(name, guess)

    return {name: TensorSpec(spec.dtype, shape_of(name)) for name, spec in specs.items()}


def _random_array(spec: TensorSpec, integers: tuple[int, ...], rng: np.random.Generator) -> Array:
    shape = [size for size in spec.shape if isinstance(size, int)]
    try:
        values = rng.standard_normal(shape) if is_float(spec.dtype) else rng.choice(integers, shape)
    except (MemoryError, OverflowError, ValueError):
        raise OutOfMemoryError(f"{spec} does not fit in memory.", remedy="Check --shape.") from None
    return np.asarray(values, to_numpy(spec.dtype))


def _accepts(vm: VirtualMachine, inputs: list[Array]) -> bool:
    try:
        vm["main"](*inputs)
    except (OutOfRangeError, DivisionByZeroError):
        return False
    return True
