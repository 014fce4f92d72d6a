"""Link object code into this process."""

import itertools
from collections.abc import Sequence
from functools import cache
from typing import Any

from tensorglass.runtime.core.errors import FormatError
from tensorglass.runtime.cpu.llvm import initialised_llvm, is_intact

_library_numbers = itertools.count()


class Library:
    """One loaded object file. Its code is unloaded when this object is dropped.

    Each library has a namespace of its own, so two of them may export the same symbol.
    """

    def __init__(self, name: str, object_code: bytes, symbols: Sequence[str]) -> None:
        remedy = "Compile the model again."
        if not is_intact(object_code):
            raise FormatError(f"The object code of {name} is damaged.", remedy=remedy)
        builder = initialised_llvm().JITLibraryBuilder()
        builder.add_object_img(object_code)
        builder.add_current_process()  # For the C library and libm.
        for symbol in symbols:
            builder.export_symbol(symbol)
        try:
            self._tracker = builder.link(_linker(), f"tensorglass.{next(_library_numbers)}")
        except RuntimeError as error:
            raise FormatError(f"Cannot link {name}: {error}", remedy=remedy) from None

    def address_of(self, symbol: str) -> int:
        return int(self._tracker[symbol])


@cache
def _linker() -> Any:
    # JITLink keeps an object's code and data close together, as the small code model requires.
    return initialised_llvm().create_lljit_compiler(use_jit_link=True, suppress_errors=True)
