"""A debugger on a trace's executable, which Python and the Debugger view share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tensorglass.compiler.driver.checking.inputs import untried_inputs
from tensorglass.compiler.ir.module import IRModule
from tensorglass.runtime.executable import Executable
from tensorglass.runtime.vm.debugger import Debugger
from tensorglass.runtime.vm.machine import self_contained


@dataclass(frozen=True)
class Debugging:
    debugger: Debugger
    # The inputs are kept so that another branch can be debugged on the same.
    inputs: Sequence[object]
    by_name: Mapping[str, object]
    seed: int | None  # None if the inputs are the user's own


def start_debugging(
    executable: Executable,
    module: IRModule,
    inputs: Sequence[object],
    by_name: Mapping[str, object],
    seed: int = 0,
) -> Debugging:
    """With no inputs, they are made up from `seed`."""
    vm = self_contained(executable)
    if not inputs and not by_name:
        return Debugging(vm.debug("main", *untried_inputs(module, seed)), (), {}, seed)
    debugger = vm.debug("main", *inputs, **by_name)
    named = {name: _kept(value) for name, value in by_name.items()}
    return Debugging(debugger, [_kept(value) for value in inputs], named, None)


def _kept(value: object) -> object:
    return value.copy() if isinstance(value, np.ndarray) else value
