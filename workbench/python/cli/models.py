"""From a file to an executable, and the `compile` and `report` commands.

The compiler is imported inside the functions that need it: a saved executable runs without it.
"""

from __future__ import annotations

import sys
from argparse import Namespace
from collections.abc import Callable, Iterable
from time import perf_counter
from typing import TYPE_CHECKING, TypeVar

from tensorglass.runtime.core.errors import BadValueError, FormatError, MissingFileError
from tensorglass.runtime.core.files import as_path, open_for_reading, read_text
from tensorglass.runtime.executable import Executable, load
from tensorglass.runtime.executable.container import MAGIC
from tensorglass.workbench.cli.arrays import read_arrays
from tensorglass.workbench.cli.pools import pools_of

if TYPE_CHECKING:
    from tensorglass.compiler.driver.tracing import Trace
    from tensorglass.compiler.ir.module import IRModule
    from tensorglass.compiler.passes.infrastructure.context import PassContext

Product = TypeVar("Product")

_COMPILER_FLAGS = "target opt-level weights records pool constant-pool pool-algorithm"


def compile_model(arguments: Namespace) -> None:
    from tensorglass.compiler.driver.build import compile, lower, trace

    writes_files = arguments.output is not None or arguments.export_c is not None
    if not writes_files and arguments.print is None:
        remedy = "Give -o FILE, --export-c FOLDER or --print FORM."
        raise BadValueError("There is nothing to do.", remedy=remedy)
    if arguments.name is not None and arguments.export_c is None:
        raise BadValueError("--name is for an export.", remedy="Add --export-c FOLDER.")
    check_outputs([arguments.output], [arguments.model, arguments.weights, arguments.records])
    module = _read_shaped_module(arguments)
    if arguments.print == "ir":
        print(module, end="")
    elif arguments.print == "lowered":
        print(_build(lower, module, arguments), end="")
    if not writes_files and arguments.print in ("ir", "lowered"):
        return
    start = perf_counter()
    if arguments.print == "memory":
        traced = _build(trace, module, arguments)
        print(traced.memory)
        executable = traced.executable
    else:
        executable = _build(compile, module, arguments)
    if arguments.output is not None:
        executable.save(arguments.output)
        facts = f"{len(executable.kernels)} kernels for {executable.processor.name}"
        print(f"Wrote {arguments.output}: {facts}, {perf_counter() - start:.1f} s", file=sys.stderr)
    if arguments.export_c is not None:
        paths = executable.export_c(arguments.export_c, arguments.name or "model")
        names = ", ".join(path.name for path in paths)
        print(f"Wrote {arguments.export_c}: {names}", file=sys.stderr)
    if arguments.print == "bytecode":
        print(executable.as_text())
    elif arguments.print in ("llvm", "asm", "ptx"):
        print(executable.source(arguments.print))


def report_model(arguments: Namespace) -> None:
    from tensorglass.compiler.driver.build import attempt
    from tensorglass.workbench.session.session import session_of
    from tensorglass.workbench.views.report import require_exportable, write_report

    check_outputs([arguments.output], [arguments.model, arguments.weights, arguments.records])
    module = _read_shaped_module(arguments)
    require_exportable(module)
    trace = _build(attempt, module, arguments)
    write_report(session_of(trace), arguments.output)
    size = as_path(arguments.output).stat().st_size / 1e6
    print(f"Wrote {arguments.output}: {len(trace.steps)} steps, {size:.1f} MB", file=sys.stderr)
    if trace.failure:  # The report shows it too, after the last good step.
        raise trace.failure.error


def tune_model(arguments: Namespace) -> None:
    from tensorglass.compiler.tuning.entry import tune

    check_outputs([arguments.log], [arguments.model, arguments.weights])
    module = _read_shaped_module(arguments)
    with _context(arguments):
        outcome = tune(
            module,
            arguments.target or "cpu",
            arguments.trials,
            arguments.tuner,
            arguments.log,
            arguments.scheduler,
            key=arguments.key,
            seconds=arguments.seconds,
            threads=arguments.threads,
            random_state=arguments.seed,
        )
    print(outcome.table())
    print(f"To use the winners, compile with --records {arguments.log}", file=sys.stderr)


def trace_for(arguments: Namespace) -> Trace:
    from tensorglass.compiler.driver.build import trace

    if _kind_of(arguments.model) == "executable":
        raise BadValueError(
            f"{arguments.model} is already compiled, so its passes and its IR are not known.",
            remedy="Name the .onnx or .tgir file, or leave out --html and --kind passes.",
        )
    return _build(trace, _read_module(arguments), arguments)


def executable_for(arguments: Namespace) -> Executable:
    """Load the file that the command names, or compile it."""
    if _kind_of(arguments.model) != "executable":
        from tensorglass.compiler.driver.build import compile

        return _build(compile, _read_module(arguments), arguments)
    for flag in _COMPILER_FLAGS.split():
        if getattr(arguments, flag.replace("-", "_")) is not None:
            raise BadValueError(
                f"{arguments.model} is already compiled.",
                remedy=f"Give --{flag} to `tensorglass compile`.",
            )
    return load(arguments.model)


def check_outputs(outputs: Iterable[str | None], inputs: Iterable[str | None]) -> None:
    """Refuse, before any slow work, an output that has no folder or would replace another file."""
    taken = {as_path(path).resolve() for path in inputs if path is not None}
    for output in (path for path in outputs if path is not None):
        path = as_path(output).resolve()
        if path in taken:
            raise BadValueError(
                f"{output} would be overwritten: the command names it twice.",
                remedy="Give the output another name.",
            )
        if not path.parent.is_dir():
            raise MissingFileError(
                f"Cannot write {output}: its folder does not exist.", remedy="Create it first."
            )
        taken.add(path)


def _kind_of(path: str) -> str:
    with open_for_reading(path) as file:
        start = file.read(len(MAGIC))
    suffix = as_path(path).suffix.lower()
    if start == MAGIC or suffix == ".tgx":
        return "executable"
    if suffix not in (".onnx", ".tgir"):
        raise FormatError(
            f"{path} is neither a model nor a Tensorglass executable.",
            remedy="The name of an ONNX model ends in .onnx, and that of IR text in .tgir.",
        )
    return suffix[1:]


def _read_shaped_module(arguments: Namespace) -> IRModule:
    """For the commands in which --shape can mean nothing but the model's own shapes."""
    if _kind_of(arguments.model) == "tgir" and arguments.shape:
        raise BadValueError("IR text states its own shapes.", remedy="Edit it, and drop --shape.")
    return _read_module(arguments)


def _read_module(arguments: Namespace) -> IRModule:
    from tensorglass.compiler.text.parser import parse

    kind = _kind_of(arguments.model)
    if kind == "executable":
        raise BadValueError(
            f"{arguments.model} is already compiled.", remedy="Use it with `tensorglass run`."
        )
    if kind == "onnx":
        from tensorglass.compiler.frontends.onnx import from_onnx

        if arguments.weights is not None:
            raise BadValueError("An ONNX model has its own weights.", remedy="Drop --weights.")
        return from_onnx(arguments.model, shapes=dict(arguments.shape))
    weights = {} if arguments.weights is None else read_arrays(arguments.weights)
    if not isinstance(weights, dict):
        raise FormatError(f"{arguments.weights} has no names.", remedy="Save it with numpy.savez.")
    return parse(read_text(arguments.model), weights, source_name=arguments.model)


def _build(driver: Callable[..., Product], module: IRModule, arguments: Namespace) -> Product:
    """Call `compile`, `lower` or `trace` as the flags say."""
    with _context(arguments):
        return driver(module, arguments.target or "cpu", pools_of(arguments), arguments.records)


def _context(arguments: Namespace) -> PassContext:
    from tensorglass.compiler.passes.infrastructure.context import PassContext

    return PassContext() if arguments.opt_level is None else PassContext(arguments.opt_level)
