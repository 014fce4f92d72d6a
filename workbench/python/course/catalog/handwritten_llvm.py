"""An answer that is LLVM IR: it is verified, compiled for this machine, and run."""

import ctypes
from itertools import product
from typing import Any

import numpy as np

from tensorglass.runtime.cpu.llvm import compile_object, host_processor, initialised_llvm
from tensorglass.runtime.cpu.loader import Library
from tensorglass.workbench.course.base import Exercise

Arrays = list[list[int]]

_HEADER = "define i64 @argmax(ptr %x, i64 %n)"
_FORBIDDEN = ("alloca", "store", "call")
_MARGIN = 8  # elements on each side, so that a slip by one gives a wrong answer and not a crash


def arrays_to_search(random: np.random.Generator) -> Arrays:
    """Every short array comes first, so the first failure needs no shrinking."""
    short = [list(each) for length in range(5) for each in product((-2, 0, 3), repeat=length)]
    return short + [random.integers(-(2**40), 2**40, length).tolist() for length in range(1, 40)]


class Argmax(Exercise):
    """All the arrays are one case, since a wrong loop would hang on each of them."""

    def attempt(self, answer: Any, case: Arrays) -> Any:
        return answer()

    def validity(self, case: Arrays, result: Any) -> str | None:
        if not isinstance(result, str):
            return f"The answer must be a text, but is a {type(result).__name__}."
        try:
            module = initialised_llvm().parse_assembly(result)
            module.verify()
        except RuntimeError as error:
            return f"LLVM refuses it: {str(error).strip()}"
        defined = (each for each in module.functions if not each.is_declaration)
        if ("argmax", "i64 (ptr, i64)") in ((f.name, str(f.global_value_type)) for f in defined):
            return None
        return f"The text must have a function that starts with `{_HEADER}`."

    def equivalence(self, case: Arrays, result: str) -> str | None:
        library = Library("your function", compile_object(result, host_processor()), ["argmax"])
        signature = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_int64)
        argmax = signature(library.address_of("argmax"))
        for values in case:
            padded = np.pad(np.array(values, np.int64), _MARGIN, constant_values=2**62)
            actual = argmax(padded[_MARGIN:].ctypes.data, len(values))
            expected = int(np.argmax(values)) if values else -1
            if actual != expected:
                return f"For `{values}` it returns {actual}, and should return {expected}."
        return None

    def goal(self, case: Arrays, result: str) -> str | None:
        module = initialised_llvm().parse_assembly(result)
        blocks = [block for function in module.functions for block in function.blocks]
        opcodes = [instruction.opcode for block in blocks for instruction in block.instructions]
        left = [f"{opcodes.count(each)} `{each}`" for each in _FORBIDDEN if each in opcodes]
        return f"It still has {' and '.join(left)} instructions." if left else None

    def describe(self, case: Arrays, result: Any) -> dict[str, str]:
        if not isinstance(result, str):
            return {}
        # LLVM's complaints name lines by their numbers.
        lines = enumerate(result.splitlines(), start=1)
        return {"Your text": "\n".join(f"{number:3} {line}" for number, line in lines)}
