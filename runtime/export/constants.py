"""Each constant pool as a file of raw bytes, and the assembly that puts those into a program.

A C compiler takes minutes and gigabytes over a large array. `.incbin` merely copies a file.
"""

from typing import BinaryIO

import numpy as np

from tensorglass.runtime.export.interface import Interface
from tensorglass.runtime.export.program import Region

_POOL = """
    .section .rodata.{symbol}, "a", %progbits
    .global {symbol}
    .type {symbol}, %object
    .balign {alignment}
{symbol}:
    .incbin "{file}"
    .size {symbol}, . - {symbol}
    .if . - {symbol} != {size}
    .error "{file} belongs to another export"
    .endif
"""
_INTRODUCTION = """\
/* Read-only data, which a microcontroller keeps in flash. Each pool has a section of its own,
   for a linker script to place. From another folder, assemble this with -I and this folder. */
"""
_NO_EXECUTABLE_STACK = '\n    .section .note.GNU-stack, "", %progbits\n'


def pool_file_name(interface: Interface, field: str) -> str:
    return f"{interface.prefix}_{field}.bin"


def assembly_text(interface: Interface) -> str:
    pools = [
        _POOL.format(
            symbol=interface.data_symbol(field),
            file=pool_file_name(interface, field),
            alignment=pool.alignment,
            size=pool.size,
        )
        for field, pool in interface.constant_pools.items()
    ]
    return "".join([_INTRODUCTION, *pools, _NO_EXECUTABLE_STACK])


def write_pool(file: BinaryIO, pool: Region) -> None:
    for offset, array in pool.contents.items():
        file.seek(offset)
        file.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    file.truncate(pool.size)
