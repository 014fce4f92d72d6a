"""`%%tensorglass`: a notebook cell that holds IR text. The cell is parsed, and never run."""

import argparse
from collections.abc import Mapping
from typing import Any

from IPython.core.error import UsageError
from IPython.core.magic import no_var_expand
from IPython.core.magic_arguments import MagicArgumentParser

from tensorglass.compiler.diagnostics.errors import DiagnosticError
from tensorglass.compiler.diagnostics.span import Span
from tensorglass.compiler.ir.module import IRModule
from tensorglass.compiler.target import Target
from tensorglass.compiler.text.parser import parse_functions
from tensorglass.runtime.core.errors import Error
from tensorglass.workbench.magics import profile
from tensorglass.workbench.magics.options import read_options, with_usage

_MAGIC = "%%tensorglass"


def register(shell: Any) -> None:
    parser = make_parser()

    @no_var_expand  # IPython would otherwise evaluate whatever the line has in braces
    def tensorglass(line: str, cell: str) -> object:
        return _read_cell(shell, _options(parser, line), cell)

    tensorglass.__doc__ = parser.format_help()
    shell.register_magic_function(tensorglass, "cell")
    unnamed = argparse.Namespace(**vars(parser.parse_args([])) | {"name": None})
    profile.register(shell, lambda cell: _read_cell(shell, unnamed, cell))


def make_parser() -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = MagicArgumentParser(  # type: ignore[no-untyped-call]
        prog=_MAGIC.replace("%%", "%"),  # the help formatter adds the other
        description="Read the cell as a module. It may use the notebook's arrays, numbers, "
        "kernels, graph functions and operators.",
    )
    add = parser.add_argument
    add("name", nargs="?", default="mod", help="the variable that gets the module (default: mod)")
    add("-e", "--explore", action="store_true", help="compile the module, and open the explorer")
    add("-t", "--target", help='explore it for this target, such as "cpu -arch=aarch64"')
    add("-c", "--constants", metavar="VARIABLE", help='a dictionary or module for const("name")')
    add("-q", "--quiet", action="store_true", help="do not show the module")
    return parser


def _options(parser: argparse.ArgumentParser, line: str) -> argparse.Namespace:
    options = read_options(parser, line, example=f"{_MAGIC} mod")
    if options.target is not None:
        try:
            options.target = Target(options.target)
        except ValueError as error:
            raise with_usage(error, parser) from None
    return options


def _read_cell(shell: Any, options: argparse.Namespace, cell: str) -> object:
    variables = shell.user_ns
    constants = _constants(variables, options.constants)
    place = _place_of_magic(shell.history_manager.input_hist_raw, cell)
    # So that lines are counted as the cell counts them. A pasted file may have brought its BOM.
    text = "\n" * place.line + cell.removeprefix("\ufeff")
    try:
        module = IRModule(parse_functions(text, constants, place.source, {}, around=variables))
        if not module.functions:
            raise DiagnosticError("The cell has no function.", place, "Add a @graph or a @kernel.")
        if options.name:
            variables[options.name] = module
        if options.explore or options.target:
            from tensorglass.workbench.widgets.explorer import explore  # widgets load slowly

            return explore(module, options.target)
    except DiagnosticError:
        raise
    except Error as error:
        raise DiagnosticError(error.cause, place, error.remedy) from None
    return None if options.quiet else module


def _constants(variables: Mapping[str, Any], name: str | None) -> Mapping[str, Any]:
    """What `const("w")` looks in: the notebook's variables, unless one of them is named."""
    if name is None:
        return variables
    holder = variables.get(name)
    if isinstance(holder, IRModule):
        return holder.constants
    if not isinstance(holder, Mapping):
        raise UsageError(f"--constants needs a dictionary or a module, and {name!r} is neither.")
    return holder


def _place_of_magic(history: list[str], cell: str) -> Span:
    """IPython hands over only the lines below the magic, and drops blank lines above it."""
    first_line = next((line.strip() for line in cell.splitlines() if line.strip()), "")
    for number, line in enumerate(history[-1].splitlines(), start=1):
        if line.lstrip().startswith(_MAGIC) and first_line in history[-1]:
            return Span(f"cell {len(history) - 1}", number)
    return Span("the cell", 1)  # it ran from code, or outside the history
