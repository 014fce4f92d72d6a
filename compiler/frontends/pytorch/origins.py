"""Where a node of PyTorch's graph came from: its module, and the lines that led to it."""

import ast
import linecache
import re
from dataclasses import replace
from pathlib import Path

import torch

from tensorglass.compiler.diagnostics.span import Span
from tensorglass.compiler.frontends.scopes import scope_from_paths
from tensorglass.compiler.text.decorators import source_name

_FRAME = re.compile(r'File "(.+)", line (\d+), in .*\n(?: {4}(.*))?')
_GENERATED = "<eval_with_key>"
_TORCH_FOLDER = Path(torch.__file__).parent

Listing = tuple[tuple[int, str], ...]


class Locator:
    """Finds the spans of one model. It reads each source file once."""

    def __init__(self, title: str) -> None:
        self.title = title
        self._functions: dict[str, dict[range, Listing]] = {}
        self._stacks: dict[str, Span] = {}

    def span_of(self, node: torch.fx.Node, name: str) -> Span:
        """The node is called after its module and its own `name`, as "blocks.0.conv/relu"."""
        paths = [dotted_path(path) for path, _ in (node.meta.get("nn_module_stack") or {}).values()]
        stack = node.meta.get("stack_trace") or ""
        if stack not in self._stacks:
            self._stacks[stack] = self._innermost_line(stack)
        label = "/".join(filter(None, [*paths[-1:], name]))
        return replace(self._stacks[stack], node=label, scope=scope_from_paths(paths))

    def _innermost_line(self, stack: str) -> Span:
        frames = [each for each in _FRAME.findall(stack) if not each[0].startswith(_GENERATED)]
        # The line in `nn.Linear.forward` says less than the one that called it.
        own = [each for each in frames if not Path(each[0]).is_relative_to(_TORCH_FOLDER)]
        lines = [self._line(file, int(number), code) for file, number, code in own or frames[-1:]]
        return replace(lines[-1], callers=tuple(lines[:-1])) if lines else Span(self.title)

    def _line(self, file: str, number: int, code: str) -> Span:
        text, function = code, Listing()
        # A saved program may be older than the file, or come from another machine.
        if code and (current := linecache.getline(file, number).rstrip()).strip() == code.strip():
            text, function = current, self._function_around(file, number)
        indent = len(text) - len(text.lstrip())
        return Span(source_name(file), number, indent, len(text), text, function=function)

    def _function_around(self, file: str, number: int) -> Listing:
        if file not in self._functions:
            self._functions[file] = _functions_in(linecache.getlines(file))
        functions = self._functions[file]
        around = min((lines for lines in functions if number in lines), key=len, default=range(0))
        return functions.get(around, ())


def _functions_in(lines: list[str]) -> dict[range, Listing]:
    """By the numbers of their lines. A method is listed under the first line of its class."""
    try:
        tree = ast.parse("".join(lines))
    except SyntaxError:  # a notebook's cell may hold more than Python
        return {}
    functions = {}
    for parent in ast.walk(tree):
        heading = [parent.lineno] if isinstance(parent, ast.ClassDef) else []
        for node in ast.iter_child_nodes(parent):
            if isinstance(node, ast.FunctionDef):
                own = range(node.lineno, (node.end_lineno or node.lineno) + 1)
                functions[own] = tuple((at, lines[at - 1].rstrip()) for at in (*heading, *own))
    return functions


def dotted_path(path: str) -> str:
    """torch.compile spells the module "layers.0" as Python would, "L['self'].layers[0]"."""
    if not re.search(r"\b[LG]\['", path):
        return path
    plumbing = ("getattr", "_modules", "_parameters", "_buffers")
    words = [word for word in re.findall(r"\w+", path) if word not in plumbing]
    return ".".join(words[2:])
