"""Link object code into this process."""

import itertools
import weakref
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from tensorglass.runtime.core.errors import FormatError
from tensorglass.runtime.core.interrupts import deferred_interrupt
from tensorglass.runtime.core.resources import require_room
from tensorglass.runtime.cpu.llvm import WORKING_BYTES, initialised_llvm, is_intact

# A linker keeps 8 KB for each library that it has ever loaded, so it is replaced now and then.
_LIBRARIES_PER_LINKER = 64

_library_numbers = itertools.count()


class Library:
    """One loaded object file. Its code is unloaded when this object is dropped.

    Each library has a namespace of its own, so two of them may export the same symbol.
    """

    def __init__(self, name: str, object_code: bytes, symbols: Sequence[str]) -> None:
        remedy = "Compile the model again."
        if not is_intact(object_code):
            raise FormatError(f"The object code of {name} is damaged.", remedy=remedy)
        require_room(WORKING_BYTES, f"load the code of {name}")
        builder = initialised_llvm().JITLibraryBuilder()
        builder.add_object_img(object_code)
        builder.add_current_process()  # For the C library and libm.
        for symbol in symbols:
            builder.export_symbol(symbol)
        number = next(_library_numbers)
        with deferred_interrupt():
            linker = _linker(number // _LIBRARIES_PER_LINKER)
            try:
                self._tracker = builder.link(linker, f"tensorglass.{number}")
            except RuntimeError as error:
                raise FormatError(f"Cannot link {name}: {error}", remedy=remedy) from None
            # Not at exit, when other threads may still be running the code.
            weakref.finalize(self, _unload, self._tracker, linker).atexit = False

    def address_of(self, symbol: str) -> int:
        return int(self._tracker[symbol])


def _unload(tracker: Any, linker: Any) -> None:
    """The linker comes along so that it is freed after its last library, and never before."""
    tracker.close()


@lru_cache(maxsize=1)
def _linker(generation: int) -> Any:
    # JITLink keeps an object's code and data close together, as the small code model requires.
    return initialised_llvm().create_lljit_compiler(use_jit_link=True, suppress_errors=True)
