"""The debugger as text: why it stopped, the code around that place, and what that code uses."""

from collections.abc import Iterator, Sequence, Set

from tensorglass.runtime.core.errors import Error
from tensorglass.runtime.executable import Call, Constant, Function, If, Instruction, Register, Ret
from tensorglass.runtime.executable.text import instruction_text
from tensorglass.runtime.vm.debugging.places import Site

_LINES_AROUND = 3
_CALLERS_SHOWN = 4

_HEADLINES = {
    "start": "Ready to start at {site}.",
    "step": "Stopped before {site}.",
    "breakpoint": "Stopped at a breakpoint, before {site}.",
    "nan": "Stopped at a NaN, before {site}.",
    "paused": "Paused before {site}.",
    "error": "Failed at {site}.",
    "finished": "Finished after {executed:,} instructions.",
}


def headline(status: str, stack: Sequence[Site], executed: int, finding: object) -> str:
    """`finding` is the error or the NaN, if that is why it stopped."""
    site = " in ".join(map(str, stack[: _CALLERS_SHOWN + 1])) or "the transfer of a tensor"
    if len(stack) > _CALLERS_SHOWN + 1:
        site += f", {len(stack):,} calls deep"
    text = _HEADLINES[status].format(site=site, executed=executed)
    if status == "error" and not isinstance(finding, Error):
        return f"{text}\n{type(finding).__name__}: {finding}"
    return f"{text}\n{finding}" if status in ("error", "nan") else text


def operand_name(operand: Register | Constant) -> str:
    return f"{'r' if isinstance(operand, Register) else 'c'}{operand.index}"


def operand_names(instruction: Instruction) -> list[str]:
    """The registers and the constants that an instruction uses."""
    match instruction:
        case Call(args=args):
            return [operand_name(each) for each in args if isinstance(each, Register | Constant)]
        case Ret(register) | If(register, _):
            return [operand_name(register)]
    return []


def excerpt(function: Function, position: int, breakpoints: Set[Site]) -> Iterator[str]:
    first = max(position - _LINES_AROUND, 0)
    shown = function.instructions[first : position + _LINES_AROUND + 1]
    for at, instruction in enumerate(shown, first):
        mark = "*" if Site(function.name, at) in breakpoints else " "
        arrow = "->" if at == position else "  "
        yield f"{mark}{arrow}{at:5}  {instruction_text(instruction)}"
