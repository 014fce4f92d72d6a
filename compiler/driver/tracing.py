"""`trace`: a compilation with every step kept.

Modules are immutable and share their weights, so keeping one costs only a reference.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorglass.compiler.diagnostics.progress import report_progress, showing_progress
from tensorglass.compiler.driver.build import Program, compile
from tensorglass.compiler.interpreter import interpret
from tensorglass.compiler.passes.infrastructure.records import PassRecord, record_passes
from tensorglass.compiler.target import Target
from tensorglass.runtime.core.devices import cpu
from tensorglass.runtime.core.dtypes import Array
from tensorglass.runtime.core.errors import Error
from tensorglass.runtime.executable import Executable
from tensorglass.runtime.vm import VirtualMachine

# How far a float result may move, as a share of its largest value. Passes reorder sums.
TOLERANCE = 1e-4


@dataclass(frozen=True, repr=False)
class Trace:
    steps: tuple[PassRecord, ...]  # each has name, before, after, seconds, remarks and rewrites
    executable: Executable

    def __repr__(self) -> str:
        seconds = sum(step.seconds for step in self.steps)
        return f"<Trace: {len(self.steps)} steps, {seconds:.2f} s>"

    def first_wrong_step(self, *inputs: Any, **inputs_by_name: Any) -> PassRecord | None:
        """The first step after which "main" gives another result for these inputs, or fails.

        Each module is run by the interpreter, and last of all the native code by the VM.
        """
        native = VirtualMachine(self.executable, cpu())["main"]

        def run(step: PassRecord) -> Any:
            if step is self.steps[-1]:
                return native(*inputs, **inputs_by_name)
            return interpret(step.after, *inputs, **inputs_by_name)

        with showing_progress("Checking"):
            expected = interpret(self.steps[0].before, *inputs, **inputs_by_name)
            for step in self.steps:
                if step is not self.steps[-1] and step.after.functions == step.before.functions:
                    continue
                report_progress(step.name)
                try:
                    if not _agree(run(step), expected):
                        return step
                except Error:
                    return step
        return None


def trace(mod: Program, target: Target | str = "cpu") -> Trace:
    """Compile just as `compile` does, and keep what each pass did."""
    with record_passes() as records:
        executable = compile(mod, target)
    return Trace(tuple(records), executable)


def _agree(actual: Array | tuple[Any, ...], expected: Array | tuple[Any, ...]) -> bool:
    if isinstance(actual, tuple) or isinstance(expected, tuple):
        same_form = type(actual) is type(expected) and len(actual) == len(expected)
        return same_form and all(map(_agree, actual, expected))
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        return False
    if expected.dtype.kind != "f":
        return bool(np.array_equal(actual, expected))
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    return bool(np.allclose(actual, expected, rtol=0, atol=TOLERANCE * largest, equal_nan=True))
