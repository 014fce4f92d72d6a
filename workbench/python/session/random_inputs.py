"""Make up inputs for a model, so that it can be run and timed without data."""

from collections.abc import Mapping
from typing import cast

import numpy as np

from tensorglass.runtime.core.dtypes import Array, is_float
from tensorglass.runtime.core.errors import (
    BadValueError,
    DivisionByZeroError,
    OutOfRangeError,
    UnknownNameError,
)
from tensorglass.runtime.core.random_arrays import SAFE_INTEGERS, random_array
from tensorglass.runtime.executable import Function, TensorSpec
from tensorglass.runtime.vm import VirtualMachine

Shape = tuple[int, ...]
Shapes = Mapping[str, Shape]


def random_inputs(vm: VirtualMachine, shapes: Shapes, seed: int) -> tuple[list[Array], list[str]]:
    """Arguments that "main" accepts, and a description of each."""
    vm["main"]  # Raises the VM's own error if there is none.
    main = next(each for each in vm.executable.functions if each.name == "main")
    specs = _concrete_specs(main, shapes)
    for integers in SAFE_INTEGERS:
        random = np.random.default_rng(seed)
        inputs = [
            random_array(cast(Shape, spec.shape), spec.dtype, integers, random)
            for spec in specs.values()
        ]
        has_integers = any(not is_float(spec.dtype) for spec in specs.values())
        if not has_integers or _accepts(vm, inputs):
            break
    else:
        raise BadValueError(
            "The model fails on made-up integers, whether they are 0 or 1.",
            remedy="Give it real inputs, in Python or with --input.",
        )
    choices = " or ".join(map(str, integers))
    return inputs, [
        f"{name}: {spec}, {'standard normal' if is_float(spec.dtype) else choices}"
        for name, spec in specs.items()
    ]


def _concrete_specs(function: Function, shapes: Shapes) -> dict[str, TensorSpec]:
    """A symbol takes its size from `shapes`, and failing that is as near to 1 as it may be."""
    specs = {}
    for parameter in function.parameters:
        if not isinstance(parameter.spec, TensorSpec):
            raise BadValueError(
                f"{parameter.name} is a tuple.", remedy="Give the inputs in Python."
            )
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


def _accepts(vm: VirtualMachine, inputs: list[Array]) -> bool:
    try:
        vm["main"](*inputs)
    except (OutOfRangeError, DivisionByZeroError):
        return False
    return True
