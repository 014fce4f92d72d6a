"""LLVM's own passes, read from what it prints after each one while it compiles a kernel."""

import re
from dataclasses import dataclass
from functools import lru_cache

from tensorglass.compiler.codegen.llvm.debug_lines import CodeLine, read_llvm, read_machine_ir
from tensorglass.runtime.core.processor import Processor
from tensorglass.runtime.cpu.llvm_process import Phase, observe

_BANNER = re.compile(r"^(?:; )?\*\*\* (IR .*) \*\*\*$", re.MULTILINE)
_AFTER = re.compile(r"IR Dump After (.*) on (?:loop %(\S+) in function )?(\w+)( omitted .*)?")

# The numbers of metadata and attributes shift as passes run, and would drown the real changes.
_NUMBERING = re.compile(r", !llvm\.loop !\d+|(?<=!invariant\.load) !\d+| #\d+|\s+; preds = .*")
_SLOT_INDEX = re.compile(r"^(\d+B)?\t")


@dataclass(frozen=True)
class LlvmStep:
    """One run of one pass, on one function or on one of its loops."""

    name: str
    function: str
    loop: str
    before: tuple[CodeLine, ...]  # empty for instruction selection, which starts from the IR
    after: tuple[CodeLine, ...]

    @property
    def is_changed(self) -> bool:
        if self.before is self.after:
            return False
        return [line.text for line in self.before] != [line.text for line in self.after]


@lru_cache(maxsize=4)
def llvm_steps(module: str, processor: Processor, phase: Phase) -> list[LlvmStep]:
    """The passes that run on the text of a module, in order."""
    _, *parts = _BANNER.split(observe([module], processor, phase).dump)
    latest = functions_of(module) if phase == "ir" else {}
    steps = []
    for banner, dump in zip(parts[::2], parts[1::2], strict=True):
        if banner == "IR Dump At Start":
            latest |= functions_of(dump)
        elif found := _AFTER.fullmatch(banner):
            name, loop, function, is_omitted = found.groups()
            before = latest.get(function, ())
            if not is_omitted:
                read = functions_of(dump)[function] if phase == "ir" else _machine_function(dump)
                latest[function] = read
            after = latest.get(function, ())
            steps.append(LlvmStep(name.removesuffix("Pass"), function, loop or "", before, after))
    return steps


def functions_of(module: str) -> dict[str, tuple[CodeLine, ...]]:
    """The lines of each function that the text of a module defines."""
    functions = {}
    name = ""
    lines: list[CodeLine] = []
    for line in read_llvm(module):
        if opening := re.match(r"define .*?@(\w+)", line.text):
            name, lines = opening[1], []
        if name and line.text:
            lines.append(CodeLine(_NUMBERING.sub("", line.text), line.statement))
        if line.text == "}":
            functions[name], name = tuple(lines), ""
    return functions


def _machine_function(dump: str) -> tuple[CodeLine, ...]:
    lines = (CodeLine(_SLOT_INDEX.sub("", text), n) for text, n in read_machine_ir(dump))
    kept = (line for line in lines if line.text.strip() and not line.text.startswith(("#", ";")))
    return tuple(kept)


@dataclass(frozen=True)
class Block:
    name: str
    instructions: list[CodeLine]
    successors: list[str]


_LABEL = re.compile(r"(bb\.\d+)\b.*:$|([\w.-]+):$")
_TARGET = re.compile(r"label %([\w.-]+)")


def blocks_of(function: tuple[CodeLine, ...]) -> list[Block]:
    """The control-flow graph of a function, in either phase. The entry comes first."""
    blocks: list[Block] = []
    for line in function:
        text = line.text.strip()
        if label := _LABEL.match(line.text):
            blocks.append(Block(label[1] or label[2], [], []))
        elif blocks and text.startswith("successors:"):
            blocks[-1].successors.extend(dict.fromkeys(re.findall(r"bb\.\d+", text)))
        elif blocks and text != "}" and not text.startswith("liveins:"):
            blocks[-1].instructions.append(line)
            blocks[-1].successors.extend(_TARGET.findall(text))
    return blocks
