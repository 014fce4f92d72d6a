"""Compiling so that Ctrl-C never waits for long.

A call into LLVM cannot be cut short, but a process can be ended. Starting one costs more than
compiling a usual kernel, so only the modules that may take a second or more go there.
"""

import base64
import json
import re
import sys
from dataclasses import asdict
from typing import Literal

from tensorglass.runtime.core.processor import Processor
from tensorglass.runtime.cpu import llvm
from tensorglass.runtime.cpu.llvm_process import read_job, run_child

Product = Literal["object", "assembly", "optimised"]

# In instructions. LLVM's time grows with the length of a module, and with the square of a block's.
_LONG_MODULE = 10_000
_LONG_BLOCK = 2_500
_REGISTER_LANES = 16  # an instruction on a wider vector becomes several

_LABEL = re.compile(r":\n")
_WIDE_VECTOR = re.compile(r"<(\d\d+) x .*")  # the first on its line


def compile_object(llvm_text: str, processor: Processor) -> bytes:
    return _make("object", llvm_text, processor)


def compile_assembly(llvm_text: str, processor: Processor) -> str:
    return _make("assembly", llvm_text, processor).decode()


def optimised_text(llvm_text: str, processor: Processor) -> str:
    return _make("optimised", llvm_text, processor).decode()


def may_take_long(llvm_text: str) -> bool:
    blocks = [_instructions(block) for block in _LABEL.split(llvm_text)]
    return sum(blocks) > _LONG_MODULE or max(blocks) > _LONG_BLOCK


def _instructions(block: str) -> int:
    widths = map(int, _WIDE_VECTOR.findall(block))
    return block.count("\n") + sum((lanes - 1) // _REGISTER_LANES for lanes in widths)


def _make(product: Product, llvm_text: str, processor: Processor) -> bytes:
    if not may_take_long(llvm_text):
        return _make_here(product, llvm_text, processor)
    job = {"product": product, "text": llvm_text, "processor": asdict(processor)}
    remedy = "Unroll less, or use narrower vectors."
    try:
        encoded, _ = run_child(__name__, job, None, processor, remedy)
    except OSError:  # No process can be started.
        return _make_here(product, llvm_text, processor)
    return base64.b64decode(encoded)


def _make_here(product: Product, llvm_text: str, processor: Processor) -> bytes:
    if product == "object":
        return llvm.compile_object(llvm_text, processor)
    if product == "assembly":
        return llvm.compile_assembly(llvm_text, processor).encode()
    with llvm.optimised(llvm_text, processor) as module:
        return str(module).encode()


if __name__ == "__main__":
    _job = read_job()
    _made = _make_here(_job["product"], _job["text"], Processor(**_job["processor"]))
    json.dump(base64.b64encode(_made).decode(), sys.stdout)
