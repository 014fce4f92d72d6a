"""The text that the IR editor shows, and what is wrong with what the user makes of it."""

from tensorglass.compiler.diagnostics.errors import Diagnostic, DiagnosticError
from tensorglass.compiler.driver.editing import SOURCE_NAME, changed_functions
from tensorglass.compiler.ir.graph import GraphFunction
from tensorglass.compiler.ir.loops import walk
from tensorglass.compiler.ir.module import Function, IRModule
from tensorglass.compiler.ir.verifier import verify
from tensorglass.compiler.text.printer import print_function
from tensorglass.runtime.core.errors import Error
from tensorglass.workbench.session.session import Session
from tensorglass.workbench.views.registry import JSON

# A module with more bindings and statements is edited one function at a time.
LARGEST_WHOLE_MODULE = 300


def text(session: Session, branch: int, after: int | None, function: str | None) -> JSON:
    """One function, or for None the whole module if that is small."""
    module = session.trace(branch).module_after(after)
    is_small = sum(map(_size, module.functions.values())) <= LARGEST_WHOLE_MODULE
    if function not in module.functions:
        first = "main" if "main" in module else next(iter(module.functions), None)
        function = None if is_small else first
    shown = [module[function]] if function else module.functions.values()
    return {
        "text": "\n\n".join(print_function(each, module) for each in shown) + "\n",
        "function": function,
        "functions": list(module.functions),
        "isSmall": is_small,
    }


def problems(session: Session, branch: int, after: int | None, text: str) -> JSON:
    module = session.trace(branch).module_after(after)
    try:
        changed = checked_changes(text, module)
    except DiagnosticError as error:
        errors = [each for each in error.diagnostics if each.level == "error"]
        return {"problems": list(map(_problem, errors)), "changed": []}
    except Error as error:
        problem = _problem(Diagnostic("error", error.cause, None, error.remedy))
        return {"problems": [problem], "changed": []}
    return {"problems": [], "changed": [function.name for function in changed]}


def checked_changes(text: str, module: IRModule) -> list[Function]:
    """The functions that a text changes. Raises if they, or their callers, do not fit."""
    changed = changed_functions(text, module)
    if changed:
        verify(module.with_functions(changed))
    return changed


def _problem(diagnostic: Diagnostic) -> JSON:
    span, message = diagnostic.span, f"{diagnostic.message} {diagnostic.remedy}".strip()
    if span and span.source == SOURCE_NAME and span.line:
        return {"message": message, "span": [span.line, span.column, span.end_column]}
    return {"message": f"{message} ({span})" if span else message, "span": None}


def _size(function: Function) -> int:
    if isinstance(function, GraphFunction):
        return len(function.bindings)
    return sum(1 for _ in walk(function.body))
