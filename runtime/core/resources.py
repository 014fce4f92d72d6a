"""Running out of memory or of stack ends in one of our errors, and never ends the process."""

import errno
import mmap
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from tensorglass.runtime.core.errors import Error, OutOfMemoryError, TooDeepError

# Expressions are walked by recursion, at up to ten frames a level. Python's default of 1,000 is too
# few for those that the text form allows, and this many still fit in the C stack of any thread.
FRAMES = 4000

# Python itself can crash or spin when even a small allocation fails, so work stops well before.
RESERVE_BYTES = 16 * 2**20
BYTES_PER_OPERATOR = 4096  # more than a reader or one pass takes

_MORE_MEMORY = "Use a smaller program, or free some memory, or raise its cap (`ulimit -v`)."
_earlier_limits: list[int] = []  # of all threads, so the last to leave restores the first


@contextmanager
def within_resources(task: str, operators: int = 0) -> Iterator[None]:
    """Around work whose size the user decides. `task` is such as "parse the text"."""
    require_room(operators * BYTES_PER_OPERATOR, task)
    _earlier_limits.append(sys.getrecursionlimit())
    sys.setrecursionlimit(max(FRAMES, sys.getrecursionlimit()))
    try:
        yield
    except (MemoryError, RecursionError, OSError) as error:
        # One with a note has been blamed on the user's own code, whose traceback they need.
        if isinstance(error, Error) or hasattr(error, "__notes__"):
            raise
        if isinstance(error, OSError) and error.errno != errno.ENOMEM:
            raise
        traceback.clear_frames(error.__traceback__)  # gives back what the work had taken
        if isinstance(error, RecursionError):
            remedy = "Split long expressions, and give their parts names or buffers of their own."
            raise TooDeepError(f"It is nested too deeply to {task}.", remedy=remedy) from None
        cause = f"There is not enough memory to {task}."
        raise OutOfMemoryError(cause, str(error), _MORE_MEMORY) from None
    finally:
        sys.setrecursionlimit(_earlier_limits.pop())


def require_room(byte_count: int, task: str) -> None:
    """Before work that would end the process if an allocation failed, as LLVM's does.

    The pages are never touched, so asking costs two system calls and no memory.
    """
    byte_count += RESERVE_BYTES
    try:
        mmap.mmap(-1, byte_count, access=mmap.ACCESS_COPY).close()
    except OSError:
        cause = f"There is not enough memory to {task}: it may need {byte_count:,} bytes more."
        raise OutOfMemoryError(cause, remedy=_MORE_MEMORY) from None
