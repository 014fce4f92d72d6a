"""A function as lines of text, each of which knows the node that it shows."""

import re
from collections import defaultdict
from dataclasses import dataclass

from tensorglass.compiler.diagnostics.span import Origins, Span
from tensorglass.compiler.ir.graph import Binding, FunctionRef, GraphFunction
from tensorglass.compiler.ir.loops import Allocate, For, Kernel, Stmt, walk
from tensorglass.compiler.ir.module import Function, IRModule
from tensorglass.compiler.text.printer import function_lines
from tensorglass.runtime.core.once import cached_property
from tensorglass.runtime.executable import Call, Executable

# A string, or a name that is neither called nor the keyword of an argument.
_WORD = re.compile(r"""("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\b[^\W\d]\w*\b(?![(=]))""")


@dataclass(eq=False)
class Line:
    number: int  # counted from 1
    text: str
    origins: Origins = ()
    key: str = ""  # as in a selection's "nodes"
    defines: tuple[str, ...] = ()
    is_operator: bool = False
    is_fused_call: bool = False
    local_names: frozenset[str] = frozenset()  # of the whole function

    @cached_property
    def names(self) -> list[str]:
        """The local names that the line mentions, in order."""
        return [word for word in self._words[1::2] if word in self.local_names]

    @cached_property
    def skeleton(self) -> str:
        """The text without those names, which renaming therefore leaves alone."""
        return "".join("_" if word in self.local_names else word for word in self._words)

    @cached_property
    def _words(self) -> list[str]:
        return _WORD.split(self.text)


def lines_of(function: Function, module: IRModule, is_final: bool) -> list[Line]:
    """Statements have keys only in a kernel that is final: as it stands at code generation."""
    printed = list(function_lines(function, module))
    local_names = frozenset(name for line in printed for name in _defined(line.node))
    positions = defaultdict[int, list[int]](list)  # Unrolling may use one statement several times.
    if is_final and isinstance(function, Kernel):
        for position, stmt in reversed(list(enumerate(walk(function.body)))):
            positions[id(stmt)].append(position)
    lines = []
    for number, (text, node) in enumerate(printed, 1):
        line = Line(number, text, node.origins if node else (), local_names=local_names)
        line.defines = _defined(node) if node is not function or text.startswith("def") else ()
        if isinstance(node, Binding):
            line.key = " ".join(f"{function.name}/{result.name}" for result in node.results)
            line.is_operator = not isinstance(node.op, FunctionRef)
            callee = None if line.is_operator else module.functions.get(node.op.name)
            line.is_fused_call = isinstance(callee, GraphFunction) and callee.is_fused
        elif positions.get(id(node)) and text.strip() != "else:":
            line.key = f"{function.name}#{positions[id(node)].pop()}"
        lines.append(line)
    return lines


def bytecode_lines(executable: Executable, module: IRModule) -> list[Line]:
    """The bytecode keeps only the labels of its origins. `module` says what they stand for."""
    spans = defaultdict[str, dict[Span, None]](dict)
    for binding in (each for graph in module.graphs for each in graph.bindings):
        for span in binding.origins:
            spans[span.label][span] = None
    instructions = (each for function in executable.functions for each in function.instructions)
    lines = []
    for number, text in enumerate(executable.as_text().splitlines(), 1):
        instruction = next(instructions) if text.lstrip()[:1].isdigit() else None
        labels = instruction.origins if isinstance(instruction, Call) else ()
        lines.append(Line(number, text, tuple(span for label in labels for span in spans[label])))
    return lines


def _defined(node: Function | Binding | Stmt | None) -> tuple[str, ...]:
    match node:
        case Binding(results=results):
            return tuple(result.name for result in results)
        case GraphFunction() | Kernel():
            sizes = (size for type_ in node.input_types for size in type_.shape)
            symbols = (str(size) for size in sizes if str(size).isidentifier())
            return (*(param.name for param in node.params), *symbols)
        case For(var=var):
            return (var.name,)
        case Allocate(buffer=buffer):
            return (buffer.name,)
    return ()
