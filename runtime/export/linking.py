"""Link the kernels and the run function into one object file, in a process of its own.

Every function but the run function becomes local to the object, so two models never clash.
"""

import base64
import json
import re
import sys
from dataclasses import asdict
from typing import NamedTuple

from tensorglass.runtime.core.processor import Processor
from tensorglass.runtime.cpu import llvm
from tensorglass.runtime.cpu.llvm_process import read_job, run_child
from tensorglass.runtime.executable import Kernel

# What LLVM's figure for a frame leaves out: a return address, and rounding to a cache line.
_FRAME_ALLOWANCE = 8 + 64
_RED_ZONE = 128  # on x86-64, the last function may work below its stack pointer


class Linked(NamedTuple):
    object_code: bytes
    stack_bytes: int  # at most, not counting the C library's own functions


def link(run_text: str, kernels: dict[str, Kernel], processor: Processor) -> Linked:
    """The keys of `kernels` are the symbols by which the run function calls them."""
    parts = [(symbol, kernel.symbol, kernel.llvm_text) for symbol, kernel in kernels.items()]
    job = {"run": run_text, "kernels": parts, "processor": asdict(processor)}
    remedy = "Compile the model again, or for another target."
    encoded, remarks = run_child(__name__, job, len(parts), processor, remedy)
    stack = _deepest_stack(remarks, set(kernels))
    red_zone = _RED_ZONE if processor.architecture == "x86_64" else 0
    return Linked(base64.b64decode(encoded), stack + red_zone)


def _deepest_stack(remarks: str, kernels: set[str]) -> int:
    """Nothing recurses, and one kernel runs at a time: add the largest to the other functions."""
    shared, by_kernel = 0, dict.fromkeys(kernels, 0)
    for size, function in re.findall(r"(\d+) stack bytes in function '([^']*)'", remarks):
        owner = function.partition(".")[0]
        if owner in kernels:
            by_kernel[owner] += int(size) + _FRAME_ALLOWANCE
        else:
            shared += int(size) + _FRAME_ALLOWANCE
    return shared + max(by_kernel.values(), default=0)


def _link(run_text: str, kernels: list[tuple[str, str, str]], processor: Processor) -> bytes:
    binding = llvm.initialised_llvm()
    binding.set_option("tensorglass", "-pass-remarks-analysis=prologepilog")  # the frames' sizes
    whole = binding.parse_assembly(run_text)
    for symbol, entry, text in kernels:
        part = binding.parse_assembly(text)
        for function in part.functions:
            if function.name == entry:
                function.name = symbol
            elif not function.is_declaration:
                function.name, function.linkage = f"{symbol}.{function.name}", "internal"
        whole.link_in(part)
        whole.get_function(symbol).linkage = "internal"
    with llvm.optimised(str(whole), processor) as module:
        return bytes(llvm.target_machine(processor).emit_object(module))


if __name__ == "__main__":
    _job = read_job()
    _object_code = _link(_job["run"], _job["kernels"], Processor(**_job["processor"]))
    json.dump(base64.b64encode(_object_code).decode(), sys.stdout)
