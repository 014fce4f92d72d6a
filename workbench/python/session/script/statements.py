"""The top-level statements of a notebook or a file, and the names that each binds and reads.

The source is only parsed here, never run.
"""

import ast
import linecache
import symtable
import sys
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from tensorglass.runtime.core.once import cached_property

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_MUTATORS = {"append", "extend", "insert", "remove", "pop", "clear", "add", "update", "sort"}


@dataclass(frozen=True, eq=False)
class Statement:
    text: str
    node: ast.stmt

    @cached_property
    def _table(self) -> symtable.SymbolTable:
        try:
            return symtable.symtable(self.text, "<statement>", "exec")
        except SyntaxError:  # a cell may hold what Python could parse, but never ran
            return symtable.symtable("", "<statement>", "exec")

    @cached_property
    def binds(self) -> set[str]:
        symbols = self._table.get_symbols()
        return {each.get_name() for each in symbols if each.is_assigned() or each.is_imported()}

    @cached_property
    def reads(self) -> set[str]:
        """The names that it needs as it runs. Those in a comprehension are among them."""
        names = {each.get_name() for each in self._table.get_symbols() if each.is_referenced()}
        if isinstance(self.node, ast.AugAssign):
            names |= self.binds
        nested = _global_names(self._table)
        return names | (nested - self.reads_later)

    @cached_property
    def reads_later(self) -> set[str]:
        """The names that its functions look up when they are called."""
        functions = [n for n in ast.walk(self.node) if isinstance(n, ast.FunctionDef | ast.Lambda)]
        inside = {n.id for each in functions for n in ast.walk(each) if isinstance(n, ast.Name)}
        return _global_names(self._table) & inside

    @cached_property
    def changes(self) -> set[str]:
        """The names whose objects it changes, as `RULES.append(rule)` does."""
        changed = set()
        for node in () if isinstance(self.node, _DEFINITIONS) else ast.walk(self.node):
            match node:
                case ast.Attribute(ast.Name(name), method) if method in _MUTATORS:
                    is_call_alone = any(
                        isinstance(each, ast.Expr) and getattr(each.value, "func", None) is node
                        for each in ast.walk(self.node)
                    )
                    changed |= {name} if is_call_alone else set()
                case ast.Subscript(ast.Name(name), _, ast.Store() | ast.Del()):
                    changed.add(name)
                case ast.Attribute(ast.Name(name), _, ast.Store()):
                    changed.add(name)
        return changed

    def calls(self, function: str) -> bool:
        called = (node.func for node in ast.walk(self.node) if isinstance(node, ast.Call))
        return any(function in (getattr(f, "id", ""), getattr(f, "attr", "")) for f in called)


def statements_of(variables: Mapping[str, Any]) -> list[Statement]:
    """All that has run with these global variables, in order: a notebook's cells, or a file."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if shell and variables is shell.user_global_ns:
        sources = list(shell.history_manager.input_hist_parsed)
    else:
        sources = ["".join(linecache.getlines(variables.get("__file__") or ""))]
    return [statement for source in sources for statement in split(source)]


def split(source: str) -> Iterator[Statement]:
    try:
        with warnings.catch_warnings(action="ignore"):
            nodes = ast.parse(source).body
    except (SyntaxError, ValueError):
        return
    lines = source.replace("\r\n", "\n").split("\n")
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            # One name each, so that a script imports no more than it needs.
            for alias in node.names:
                single = type(node)(**{**vars(node), "names": [alias]})
                yield Statement(ast.unparse(single), single)
        elif isinstance(node, _DEFINITIONS):
            first = min(each.lineno for each in [node, *node.decorator_list])
            yield Statement("\n".join(lines[first - 1 : node.end_lineno]), node)
        else:
            own = [line.encode() for line in lines[node.lineno - 1 : node.end_lineno]]
            own[-1] = own[-1][: node.end_col_offset]  # `ast` counts bytes
            yield Statement(b"\n".join(own)[node.col_offset :].decode(), node)


def _global_names(table: symtable.SymbolTable) -> set[str]:
    """The global names that the scopes inside a table refer to."""
    names = set()
    for inner in table.get_children():
        names |= {each.get_name() for each in inner.get_symbols() if each.is_global()}
        names |= _global_names(inner)
    return names
