"""Opening a model's file, for a double click in the file browser."""

import ast
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tensorglass.compiler.diagnostics.errors import DiagnosticError
from tensorglass.compiler.diagnostics.span import Span
from tensorglass.compiler.driver.build import attempt
from tensorglass.compiler.ir.module import IRModule
from tensorglass.compiler.text.parser import parse
from tensorglass.compiler.text.source import Source
from tensorglass.runtime.core.errors import FormatError
from tensorglass.runtime.core.files import read_text
from tensorglass.workbench.cli.arrays import read_arrays
from tensorglass.workbench.session.session import Session, session_of

_NAMES_SHOWN = 5


@dataclass
class Opened:
    """A compilation, or else a text that cannot be compiled, with the reason and its line."""

    session: Session | None = None
    problem: dict[str, Any] = field(default_factory=dict)


def open_file(path: Path) -> Opened:
    if path.suffix.lower() == ".onnx":
        from tensorglass.compiler.frontends.onnx import from_onnx

        return Opened(session_of(attempt(from_onnx(path))))
    text = read_text(path)
    try:
        return Opened(session_of(attempt(_parse(text, path))))
    except DiagnosticError as error:
        place = error.diagnostics[0].span
        line = place.line if place else 0
        return Opened(problem={"message": str(error), "text": text, "line": line})


def version_of(path: Path) -> object:
    """A value that changes when the file or its weights do."""
    files = [each for each in (path, _weights_beside(path)) if each.exists()]
    return [(each, each.stat().st_mtime_ns, each.stat().st_size) for each in files]


def _weights_beside(path: Path) -> Path:
    return path.with_suffix(".npz")


def _parse(text: str, path: Path) -> IRModule:
    beside = _weights_beside(path)
    weights = read_arrays(str(beside)) if beside.exists() else {}
    if not isinstance(weights, dict):
        raise FormatError(f"{beside} has no names.", remedy="Save it with numpy.savez.")
    used = _weights_used(Source(text, path.name))
    if missing := [name for name in used if name not in weights]:
        names = ", ".join(missing[:_NAMES_SHOWN]) + (", ..." if missing[_NAMES_SHOWN:] else "")
        raise DiagnosticError(
            f"Only the text can be shown, because weights are missing ({len(missing)}): {names}.",
            used[missing[0]],
            f"Put them beside it: numpy.savez({beside.name!r}, **module.constants)",
        )
    return parse(text, weights, source_name=path.name)


def _weights_used(source: Source) -> dict[str, Span]:
    """The parser stops at the first weight that is missing, and the reader wants to know of all."""
    used: dict[str, Span] = {}
    for function in source.statements():
        for node in ast.walk(function):
            match node:
                case ast.Call(ast.Name("const"), [ast.Constant(str(name))]):
                    used.setdefault(name, Span(source.name, source.span(node).line))
    return used
