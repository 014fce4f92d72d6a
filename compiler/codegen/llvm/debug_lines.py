"""Tells which statement of a kernel each LLVM or machine instruction came from.

We describe the kernel to LLVM as a source file in which statement N of `loops.walk` stands on line
N + 1. LLVM carries the line through all its passes, as it would for a debugger, and the line
never changes which instructions it picks. When it hoists an instruction, merges two, or makes one
up, it gives line 0, which we read as "not known".

Only the views ask for lines. But every module declares the source file, because that alone makes
LLVM describe its stack frames, and it moves no instruction past such a description.
"""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

_FILE_NAME = "statements"


class CodeLine(NamedTuple):
    text: str
    statement: int | None = None


@dataclass
class DebugLines:
    """The metadata of one module. `!0` is taken, so the numbers start at 1."""

    nodes: dict[str, int] = field(default_factory=dict)
    emission: str = "LineTablesOnly"

    def function(self, name: str) -> str:
        """The scope of a function's locations."""
        type_ = self._node("!DISubroutineType(types: !0)")
        return self._node(
            f'distinct !DISubprogram(name: "{name}", file: {self._file()}, type: {type_}, '
            f"spFlags: DISPFlagDefinition, unit: {self._unit()})"
        )

    def location(self, statement: int, function: str) -> str:
        return self._node(f"!DILocation(line: {statement + 1}, scope: {function})")

    def text(self) -> list[str]:
        version = self._node('!{i32 2, !"Debug Info Version", i32 3}')
        roots = [f"!llvm.dbg.cu = !{{{self._unit()}}}", f"!llvm.module.flags = !{{{version}}}"]
        return [*roots, *(f"!{number} = {node}" for node, number in self.nodes.items())]

    def _file(self) -> str:
        return self._node(f'!DIFile(filename: "{_FILE_NAME}", directory: "")')

    def _unit(self) -> str:
        fields = f"language: DW_LANG_C, file: {self._file()}, emissionKind: {self.emission}"
        return self._node(f"distinct !DICompileUnit({fields})")

    def _node(self, text: str) -> str:
        return f"!{self.nodes.setdefault(text, len(self.nodes) + 1)}"


_LOCATION = re.compile(r"^(!\d+) = (?:distinct )?!DILocation\(line: (\d+)", re.MULTILINE)
_ATTACHMENT = re.compile(r",? !dbg (!\d+)")


def read_llvm(text: str) -> list[CodeLine]:
    """The lines of an LLVM module, without its metadata."""
    line_numbers = dict(_LOCATION.findall(text))
    lines = []
    for line in text.splitlines():
        if found := _ATTACHMENT.search(line):
            plain = line[: found.start()] + line[found.end() :]
            lines.append(CodeLine(plain, _statement(line_numbers.get(found[1], "0"))))
        elif not line.startswith("!"):
            lines.append(CodeLine(line))
    return lines


_MACHINE_LOCATION = re.compile(r",? debug-location !\d+")
_MACHINE_LINE = re.compile(rf"; {_FILE_NAME}:(\d+)$")


def read_machine_ir(text: str) -> list[CodeLine]:
    """The lines of a function, as the passes after instruction selection print it."""
    lines = []
    for line in text.splitlines():
        found = _MACHINE_LINE.search(line)
        plain = _MACHINE_LOCATION.sub("", line[: found.start()] if found else line)
        lines.append(CodeLine(plain, _statement(found[1]) if found else None))
    return lines


_DEBUG_SECTION = re.compile(r"^\s*\.section\s+(\.debug_|__DWARF)", re.MULTILINE)
_DEBUG_ONLY = re.compile(r"\s*\.(file|cfi_\w+)\b|\.?L(tmp|func_begin)\d+:")


def read_assembly(text: str) -> list[CodeLine]:
    """The lines of assembly, without those that are only there for the debugger."""
    lines = []
    statement = None
    for line in _DEBUG_SECTION.split(text, maxsplit=1)[0].splitlines():
        words = line.split()
        if words[:1] == [".loc"]:
            statement = _statement(words[2])
        elif not _DEBUG_ONLY.match(line):
            lines.append(CodeLine(line, statement if is_instruction(line) else None))
    return lines


def read_ptx(text: str) -> list[CodeLine]:
    """LLVM breaks the longest instructions into several lines, which are joined here."""
    joined = re.sub(r"\n\t\t(?=\{)", " ", text)
    return read_assembly(re.sub(r"(?m)^\$L__(tmp|func_begin|func_end)\d+:\n", "", joined))


def is_instruction(assembly_line: str) -> bool:
    return re.match(r"\s+[\w@]", assembly_line) is not None


def _statement(line_number: str) -> int | None:
    return int(line_number) - 1 if int(line_number) else None
