"""Many kernel calls for the price of one call from Python. call_table.ll walks the table.

Addresses change from one run to the next, so a table gives each argument as an offset into a
region: an input, a workspace or a result. A run brings its own state, an array of words that holds
the kernels' context and then the address of each region. A region is known by its index there.
"""

import ctypes
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from tensorglass.runtime.core.once import once
from tensorglass.runtime.cpu.kernels import LoadedKernel, NativeFunction
from tensorglass.runtime.cpu.llvm import compile_object, host_processor
from tensorglass.runtime.cpu.loader import Library
from tensorglass.runtime.executable.kernel import ContextField, Words

# The region that starts at zero. Its offsets are sizes, and the addresses of constants.
ABSOLUTE = len(ContextField)
FIRST_REGION = ABSOLUTE + 1


class Slot(NamedTuple):
    region: int
    offset: int


class KernelCall(NamedTuple):
    kernel: LoadedKernel
    slots: Sequence[Slot]
    position: int  # In the bytecode, for the message if it fails.


def encode_table(calls: Sequence[KernelCall]) -> Words:
    words = [max((len(call.slots) for call in calls), default=0)]
    for call in calls:
        words += (call.kernel.address, len(call.slots))
        for slot in call.slots:
            words += slot
    words.append(0)
    return (ctypes.c_int64 * len(words))(*words)


def table_walker() -> Callable[[Words, Words], int]:
    """Return `walk(table, state)`, which gives 0 or the number, from 1, of the call that failed."""
    return NativeFunction(_library().address_of("walk_table"))


@once
def _library() -> Library:
    text = Path(__file__).with_suffix(".ll").read_text("utf-8")
    return Library("the call table", compile_object(text, host_processor()), ["walk_table"])
