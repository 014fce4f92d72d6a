"""Finding the first step of a compilation that changes the program's result."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from tensorglass.compiler.diagnostics.progress import report_progress, showing_progress
from tensorglass.compiler.interpreter import interpret
from tensorglass.compiler.ir.module import IRModule
from tensorglass.compiler.passes.infrastructure.records import PassRecord
from tensorglass.runtime.core.devices import cpu
from tensorglass.runtime.core.dtypes import Array
from tensorglass.runtime.core.errors import Error
from tensorglass.runtime.executable import Executable
from tensorglass.runtime.vm import VirtualMachine

# How far a float result may move, as a share of its largest value. Passes reorder sums.
TOLERANCE = 1e-4


def first_wrong_step(
    source: IRModule,
    steps: Sequence[PassRecord],
    executable: Executable | None,
    inputs: Sequence[Any],
    inputs_by_name: dict[str, Any],
) -> PassRecord | None:
    """The interpreter runs each module, and the VM the executable that the last step made."""
    checks: list[tuple[PassRecord, Callable[..., Any]]] = [
        (step, partial(interpret, step.after))
        for step in steps
        if step.after.functions != step.before.functions
    ]
    if executable:
        checks.append((steps[-1], VirtualMachine(executable, cpu())["main"]))
    with showing_progress("Checking"):
        expected = interpret(source, *inputs, **inputs_by_name)
        for step, run in checks:
            report_progress(step.name)
            try:
                if not agree(run(*inputs, **inputs_by_name), expected):
                    return step
            except Error:
                return step
    return None


def agree(actual: Array | tuple[Any, ...], expected: Array | tuple[Any, ...]) -> bool:
    if isinstance(actual, tuple) or isinstance(expected, tuple):
        same_form = type(actual) is type(expected) and len(actual) == len(expected)
        return same_form and all(map(agree, actual, expected))
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        return False
    if expected.dtype.kind != "f":
        return bool(np.array_equal(actual, expected))
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    return bool(np.allclose(actual, expected, rtol=0, atol=TOLERANCE * largest, equal_nan=True))
