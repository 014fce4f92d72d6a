"""A branch's bytecode as lines, with the numbers of their origins."""

from dataclasses import dataclass, field

from tensorglass.runtime.executable import Call, Function
from tensorglass.workbench.session.lines import bytecode_lines
from tensorglass.workbench.session.session import Session


@dataclass(frozen=True)
class CodeLine:
    site: tuple[str, int | None]  # A function's heading has no position.
    text: str
    origins: list[int]


@dataclass
class Code:
    functions: dict[str, Function]
    lines: list[CodeLine] = field(default_factory=list)
    # By function and register: the origins of the first instruction that sets it.
    register_origins: dict[tuple[str, str], list[int]] = field(default_factory=dict)


def code_of(session: Session, branch: int) -> Code:
    return session.remember(("debugger code", branch), lambda: _read(session, branch))


def _read(session: Session, branch: int) -> Code:
    trace = session.trace(branch)
    executable = trace.executable
    printed = (line for line in bytecode_lines(executable, trace.steps[-1].after) if line.text)
    code = Code({function.name: function for function in executable.functions})
    for function in executable.functions:
        code.lines.append(CodeLine((function.name, None), next(printed).text, []))
        for position, instruction in enumerate(function.instructions):
            line = next(printed)
            origins = session.origins.ids(line.origins)
            _, text = line.text.split(maxsplit=1)  # The front end draws the position.
            code.lines.append(CodeLine((function.name, position), text, origins))
            if isinstance(instruction, Call) and instruction.dst:
                register = f"r{instruction.dst.index}"
                code.register_origins.setdefault((function.name, register), origins)
    return code
