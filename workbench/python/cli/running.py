"""The `run` command."""

import sys
from argparse import Namespace
from typing import TYPE_CHECKING, Any

import numpy as np

from tensorglass.runtime.core.dtypes import Array, dtype_name
from tensorglass.runtime.core.errors import BadValueError
from tensorglass.runtime.cuda.arrays import on_host
from tensorglass.runtime.executable import TensorSpec
from tensorglass.runtime.vm import VirtualMachine
from tensorglass.runtime.vm.machine import self_contained
from tensorglass.runtime.vm.options import thread_count
from tensorglass.workbench.cli.arrays import read_inputs, split_input, write_arrays
from tensorglass.workbench.cli.models import check_outputs, executable_for, trace_for
from tensorglass.workbench.session.random_inputs import random_inputs

if TYPE_CHECKING:  # A saved executable runs without the compiler.
    from tensorglass.compiler.driver.tracing import Trace


def run_model(arguments: Namespace) -> None:
    vm, _, positional, named = prepare(arguments, outputs=[arguments.output])
    result = vm["main"](*positional, **named)
    arrays = {f"output_{index}": array for index, array in enumerate(_flattened(result))}
    if arguments.output is not None:
        write_arrays(arguments.output, arrays)
    for name, array in arrays.items():
        print(f"{name}: {TensorSpec(dtype_name(array.dtype), array.shape)}")
        print(np.array2string(array, threshold=64, precision=5, max_line_width=100))


def prepare(
    arguments: Namespace, outputs: list[str | None], needs_trace: bool = False
) -> tuple[VirtualMachine, "Trace | None", list[Array], dict[str, Array]]:
    """The machine and its arguments. What can be checked before compiling is checked first."""
    input_files = [split_input(text)[1] for text in arguments.input]
    check_outputs(outputs, [arguments.model, arguments.weights, *input_files])
    threads = thread_count(arguments.threads)
    positional, named = read_inputs(arguments.input)
    trace = trace_for(arguments) if needs_trace else None
    executable = trace.executable if trace else executable_for(arguments)
    if executable.mapped:
        raise BadValueError(
            f"{arguments.model} takes no arguments: an application writes its inputs into a pool.",
            remedy="Compile it without --io-in-workspace, or use vm.map_inputs() in Python.",
        )
    vm = self_contained(executable, threads)
    if not arguments.input:
        positional, notes = random_inputs(vm, dict(arguments.shape), arguments.seed)
        if notes:
            heading = f"No --input was given, so the inputs are random (seed {arguments.seed}):"
            print(heading, *notes, sep="\n  ", file=sys.stderr)
    return vm, trace, positional, named


def _flattened(result: Any) -> list[Array]:
    if isinstance(result, tuple):
        return [array for field in result for array in _flattened(field)]
    return [np.asarray(on_host(result))]
