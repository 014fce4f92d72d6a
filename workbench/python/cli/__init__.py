"""The `tensorglass` command. Each subcommand imports what it needs only once it is chosen."""

import io
import os
import sys
import warnings
from collections.abc import Sequence
from pkgutil import resolve_name

from tensorglass.runtime.core.errors import Error
from tensorglass.workbench.cli.arguments import parse_arguments

# A shell reports 128 plus the number of the signal that ended a program.
_INTERRUPTED = 130
_PIPE_CLOSED = 141


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Names may hold any character.
    arguments = parse_arguments(argv)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            resolve_name(f"tensorglass.workbench.cli.{arguments.handler}")(arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return _INTERRUPTED
    except BrokenPipeError:
        # Python flushes again as it exits, and would complain again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _PIPE_CLOSED
    except (Error, OSError, MemoryError) as error:
        if os.environ.get("TENSORGLASS_BACKTRACE") == "1":
            raise
        print(f"error: {str(error) or type(error).__name__}", file=sys.stderr)
        return 1
    return 0


def _show_warning(message: object, *details: object, **more: object) -> None:
    print(f"warning: {message}", file=sys.stderr)
