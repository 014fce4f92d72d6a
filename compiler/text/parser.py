"""From text to a module."""

import ast
import re
from collections.abc import Mapping
from typing import Any

from tensorglass.compiler.diagnostics.errors import DiagnosticError
from tensorglass.compiler.diagnostics.span import Span
from tensorglass.compiler.ir.module import Function, IRModule
from tensorglass.compiler.ir.ordering import dependencies_first
from tensorglass.compiler.text.constants import Constants
from tensorglass.compiler.text.graph_reader import GraphReader
from tensorglass.compiler.text.kernel_reader import KernelReader
from tensorglass.compiler.text.printer import HEADER, VERSION
from tensorglass.compiler.text.scope import Scope
from tensorglass.compiler.text.source import Source
from tensorglass.runtime.core.errors import BadTypeError, FormatError
from tensorglass.runtime.core.resources import within_resources
from tensorglass.runtime.core.stored import require_version

MAX_CALL_DEPTH = 1000

_OPTIONS = {
    "graph": ("fused", "bounds", "input_names"),
    "kernel": ("auto_schedule", "target", "in_place", "scratch"),
}


def parse(
    text: str, constants: Mapping[str, Any] | None = None, *, source_name: str = "<text>"
) -> IRModule:
    """Read a module from its text form. Nothing in the text is run.

    `constants` holds the arrays that `const("name")` refers to, and `source_name` is what
    errors and origins call the text.
    """
    return IRModule(parse_functions(text, constants, source_name, known={}))


@within_resources("parse the text")
def parse_functions(
    text: str,
    constants: Mapping[str, Any] | None,
    source_name: str,
    known: Mapping[str, Function],
    around: Mapping[str, object] | None = None,
) -> list[Function]:
    """The functions that a text defines. They may call each other, and those that are `known`.

    They see the Python variables in `around` just as a decorated function would.
    """
    if not isinstance(text, str):
        raise BadTypeError(
            f"parse takes a string, but got a {type(text).__name__}.",
            remedy='For a file, pass path.read_text(encoding="utf-8").',
        )
    if not isinstance(constants, Mapping | None):
        raise BadTypeError(
            f"The constants must be a dictionary, but are a {type(constants).__name__}.",
            remedy="Pass module.constants, or a dictionary from names to NumPy arrays.",
        )
    source = Source(text, source_name)
    _check_version(source)
    definitions = _definitions(source)
    weights = Constants(constants or {})
    functions = {name: function for name, function in known.items() if name not in definitions}
    for name in _callees_first(source, definitions):
        node, scope = definitions[name], Scope(source, around or {})
        with source.at(node):
            kind, options = _decorator(scope, node)
            if kind == "kernel":
                functions[name] = KernelReader(scope, node).read(**options)
            else:
                reader = GraphReader(scope, node, functions, weights, definitions)
                functions[name] = reader.read(**options)
    return [functions[name] for name in definitions]


def _check_version(source: Source) -> None:
    """The header is one of the comments before the first function, if it is there at all."""
    header = re.compile(r"\s*".join(HEADER.split()) + r"\s+([0-9]{1,9})")
    for number, line in enumerate(source.text.split("\n"), start=1):
        if stated := header.match(line.strip()):
            try:
                require_version(int(stated[1]), VERSION, "The text")
            except FormatError as error:
                place = Span(source.name, number)
                raise DiagnosticError(error.cause, place, error.remedy) from None
        elif line.strip()[:1] not in ("", "#"):
            return


def _definitions(source: Source) -> dict[str, ast.FunctionDef]:
    definitions: dict[str, ast.FunctionDef] = {}
    for node in source.statements():
        match node:
            case ast.FunctionDef(name) if name in definitions:
                raise source.error(node, f"Two functions are called {name}.", "Rename one.")
            case ast.FunctionDef(name):
                definitions[Scope(source, {}).name(node, name)] = node
            case ast.Expr(ast.Constant(str())):
                pass
            case _:
                remedy = "The text holds only functions, each marked @graph or @kernel."
                raise source.error(node, "Expected a function.", remedy)
    return definitions


def _callees_first(source: Source, definitions: Mapping[str, ast.FunctionDef]) -> list[str]:
    """A call's type comes from its callee, wherever in the text that stands."""
    calls = {name: _calls(source, node, definitions) for name, node in definitions.items()}
    order = dependencies_first(calls)
    depths: dict[str, int] = {}
    for name in order:
        depths[name] = 1 + max((depths.get(callee, 0) for callee in calls[name]), default=0)
        if depths[name] > MAX_CALL_DEPTH:
            cause = f"Calls are nested more than {MAX_CALL_DEPTH:,} deep."
            raise source.error(definitions[name], cause, "Merge some of the functions.")
    return order


def _calls(
    source: Source, function: ast.FunctionDef, definitions: Mapping[str, ast.FunctionDef]
) -> list[str]:
    """The functions that it may call or pass on. Naming one too many does no harm."""
    if _decorator(Scope(source, {}), function)[0] == "kernel":
        return []
    names = []
    pending: list[ast.AST] = [*function.body]
    while pending:
        match node := pending.pop():
            case ast.Name(name, ast.Load()) | ast.Attribute(ast.Name("module"), name):
                names += [name] if name in definitions else []
            case ast.AnnAssign(value=value):  # `max(n, 1)` in an annotation calls nothing
                pending += [value] if value else []
            case _:
                pending += ast.iter_child_nodes(node)
    return names


def _decorator(scope: Scope, function: ast.FunctionDef) -> tuple[str, dict[str, Any]]:
    """Whether a function is a "graph" or a "kernel", and with which options."""
    match function.decorator_list:
        case [ast.Call(marker, [], keywords)]:
            kind = scope.builtin_name(marker)
        case [marker]:
            kind, keywords = scope.builtin_name(marker), []
        case _:
            kind = ""
    if kind not in _OPTIONS:
        cause = f"{function.name} must be marked @graph or @kernel."
        raise scope.source.error(function, cause, "Put one of them on the line above.")
    options: dict[str, Any] = {}
    for keyword in keywords:
        if keyword.arg not in _OPTIONS[kind]:
            remedy = f"It takes {', '.join(_OPTIONS[kind])}."
            raise scope.source.error(keyword, f"@{kind} has no option {keyword.arg}.", remedy)
        options[keyword.arg] = _option(scope, keyword.value)
        if keyword.arg in ("fused", "auto_schedule") and type(options[keyword.arg]) is not bool:
            raise scope.source.error(keyword, f"{keyword.arg} must be True or False.")
    return kind, options


def _option(scope: Scope, node: ast.expr) -> Any:
    if not isinstance(node, ast.Dict):
        return scope.attribute(node)
    return {
        key.id if isinstance(key, ast.Name) else key and scope.attribute(key): scope.attribute(
            value
        )
        for key, value in zip(node.keys, node.values, strict=True)
    }
