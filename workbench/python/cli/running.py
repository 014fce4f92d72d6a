"""The `run` and `profile` commands."""

from argparse import Namespace
from typing import Any

import numpy as np

from tensorglass.runtime.core.dtypes import Array, dtype_name
from tensorglass.runtime.core.errors import BadValueError
from tensorglass.runtime.core.files import as_path, atomic_write, write_text
from tensorglass.runtime.executable import TensorSpec
from tensorglass.runtime.profiling import Profile
from tensorglass.runtime.vm import VirtualMachine
from tensorglass.runtime.vm.options import thread_count
from tensorglass.workbench.cli.arrays import read_inputs, split_input, write_arrays
from tensorglass.workbench.cli.models import check_outputs, executable_for
from tensorglass.workbench.cli.random_inputs import random_inputs

_CHART_FORMATS = ("png", "svg", "pdf")


def run_model(arguments: Namespace) -> None:
    vm, positional, named = _prepare(arguments, outputs=[arguments.output])
    result = vm["main"](*positional, **named)
    arrays = {f"output_{index}": array for index, array in enumerate(_flattened(result))}
    if arguments.output is not None:
        write_arrays(arguments.output, arrays)
    for name, array in arrays.items():
        print(f"{name}: {TensorSpec(dtype_name(array.dtype), array.shape)}")
        print(np.array2string(array, threshold=64, precision=5, max_line_width=100))


def profile_model(arguments: Namespace) -> None:
    if arguments.plot is not None and _format_of(arguments.plot) not in _CHART_FORMATS:
        raise BadValueError(
            f"Cannot tell the format of {arguments.plot}.", remedy="End it in .png, .svg or .pdf."
        )
    outputs = [arguments.csv, arguments.json, arguments.plot]
    vm, positional, named = _prepare(arguments, outputs)
    profile: Profile = vm.profile("main", *positional, **named)
    if arguments.csv is not None:
        write_text(arguments.csv, profile.to_csv())
    if arguments.json is not None:
        write_text(arguments.json, profile.to_json())
    if arguments.plot is not None:
        _save_chart(profile, arguments.plot)
    print(profile.table())


def _prepare(
    arguments: Namespace, outputs: list[str | None]
) -> tuple[VirtualMachine, list[Array], dict[str, Array]]:
    """The machine and its arguments. What can be checked before compiling is checked first."""
    input_files = [split_input(text)[1] for text in arguments.input]
    check_outputs(outputs, [arguments.model, arguments.weights, *input_files])
    threads = thread_count(arguments.threads)
    positional, named = read_inputs(arguments.input)
    executable = executable_for(arguments)
    vm = VirtualMachine(
        executable, executable.devices, threads=threads, pools=executable.allocate_pools()
    )
    if not arguments.input:
        positional = random_inputs(vm, dict(arguments.shape), arguments.seed)
    return vm, positional, named


def _flattened(result: Any) -> list[Array]:
    if isinstance(result, tuple):
        return [array for field in result for array in _flattened(field)]
    return [np.asarray(result)]


def _format_of(path: str) -> str:
    return as_path(path).suffix.lower().removeprefix(".")


def _save_chart(profile: Profile, path: str) -> None:
    import matplotlib

    matplotlib.use("agg")  # No window is wanted, and there may be no screen.
    with atomic_write(path) as file:
        profile.plot().savefig(file, format=_format_of(path), dpi=200)
