"""`%%tensorglass_profile`: profile the model that a cell calls, or a cell of IR text."""

import argparse
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from IPython.core.error import UsageError
from IPython.core.magic import no_var_expand
from IPython.core.magic_arguments import MagicArgumentParser

from tensorglass.compiler.driver import tracing
from tensorglass.compiler.driver.tracing import Trace
from tensorglass.runtime.vm import VirtualMachine, machine
from tensorglass.workbench.magics.options import read_options

_MAGIC = "%%tensorglass_profile"

Call = tuple[VirtualMachine, tuple[object, ...], dict[str, object]]


def make_parser() -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = MagicArgumentParser(  # type: ignore[no-untyped-call]
        prog=_MAGIC.replace("%%", "%"),  # the help formatter adds the other
        description='Run the cell, and profile its last call of some vm["main"]. '
        "A cell that starts with @graph or @kernel is IR text, which is compiled and profiled.",
    )
    add = parser.add_argument
    add("name", nargs="?", default="profile", help="the variable that gets the profile")
    add("-i", "--inputs", nargs="+", default=[], metavar="VARIABLE", help="the inputs of IR text")
    add("--threads", type=int, metavar="N", help="default: those of the machine")
    add("--seconds", type=float, default=1.0, help="how long to measure (default 1)")
    add("-q", "--quiet", action="store_true", help="do not show the profile")
    return parser


def register(shell: Any, read_module: Callable[[str], object]) -> None:
    parser = make_parser()

    @no_var_expand
    def tensorglass_profile(line: str, cell: str) -> object:
        from tensorglass.workbench.profiling import profile

        options = _options(parser, line, shell.user_ns)
        program: Any
        by_name: dict[str, Any] = {}
        if _is_ir(cell):
            program, inputs = read_module(cell), tuple(shell.user_ns[n] for n in options.inputs)
        else:
            with _watching() as (calls, traces):
                shell.ex(shell.transform_cell(cell))
            if not calls:
                raise UsageError(
                    f'The cell has no call such as vm["main"](x) for {_MAGIC} to time.'
                )
            [(vm, inputs, by_name)] = calls
            program, options.threads = _source_of(vm, traces, shell), options.threads or vm.threads
        found = profile(
            program, *inputs, threads=options.threads, seconds=options.seconds, **by_name
        )
        shell.user_ns[options.name] = found
        return None if options.quiet else found

    tensorglass_profile.__doc__ = parser.format_help()
    shell.register_magic_function(tensorglass_profile, "cell")


def _options(parser: argparse.ArgumentParser, line: str, variables: Any) -> argparse.Namespace:
    options = read_options(parser, line, example=f"{_MAGIC} profile")
    for name in options.inputs:
        if name not in variables:
            raise UsageError(f"--inputs names {name!r}, which is no variable of the notebook.")
    return options


def _is_ir(cell: str) -> bool:
    code = (line for line in map(str.strip, cell.splitlines()) if line and line[0] != "#")
    return next(code, "").startswith(("@graph", "@kernel"))


@contextmanager
def _watching() -> Iterator[tuple[list[Call], list[Trace]]]:
    """Keep the block's last call of a "main", and the traces of what it compiles."""
    calls: list[Call] = []
    traces: list[Trace] = []

    def noting(vm: VirtualMachine, name: str, entry: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arrays: object, **by_name: object) -> Any:
            calls[:] = [(vm, arrays, by_name)]
            return entry(*arrays, **by_name)

        return call if name == "main" else entry

    tracing.watchers.append(traces.append)
    machine.wrappers.append(noting)
    try:
        yield calls, traces
    finally:
        machine.wrappers.remove(noting)
        tracing.watchers.remove(traces.append)


def _source_of(vm: VirtualMachine, traces: list[Trace], shell: Any) -> Trace | VirtualMachine:
    """The trace that made the machine's executable, if the cell or a variable has it."""
    from tensorglass.workbench.widgets.explorer import Explorer

    for value in shell.user_ns.values():
        if isinstance(value, Explorer) and value.comm is not None:
            traces += value.branches
        elif isinstance(value, Trace):
            traces.append(value)
    built = (each for each in traces if each.has_code)
    return next((each for each in built if each.executable is vm.executable), vm)
