"""How an uncaught `DiagnosticError` appears, in scripts and in notebooks.

The mistake is in the user's program, so the compiler's own frames would only bury it.
TENSORGLASS_BACKTRACE=1 brings them back.
"""

import os
import sys
import traceback
from types import TracebackType

from tensorglass.compiler.diagnostics.errors import DiagnosticError

VARIABLE = "TENSORGLASS_BACKTRACE"


def render_uncaught(error: DiagnosticError) -> list[str]:
    """The lines to show. The variable is read now, so a cell can change it at any time."""
    setting = os.environ.get(VARIABLE) or "0"
    if setting == "1" or (setting == "0" and "pytest" in sys.modules):
        return "".join(traceback.format_exception(error)).splitlines()
    lines = [*f"{type(error).__name__}: {error}".splitlines(), *getattr(error, "__notes__", ())]
    if setting == "0":
        return [*lines, f"Set {VARIABLE}=1 to see the Python backtrace."]
    return [*lines, f"ValueError: {VARIABLE} is {setting!r}, but must be 0 or 1."]


def install_handlers() -> None:
    previous = sys.excepthook

    def show(kind: type[BaseException], error: BaseException, frames: TracebackType | None) -> None:
        if isinstance(error, DiagnosticError):
            print(*render_uncaught(error), sep="\n", file=sys.stderr)
        else:
            previous(kind, error, frames)

    sys.excepthook = show
    # IPython ignores that hook, and asks the exception itself for a method of this name.
    DiagnosticError._render_traceback_ = render_uncaught  # type: ignore[attr-defined]
