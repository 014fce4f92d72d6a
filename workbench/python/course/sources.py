"""`course.source`: the compiler's own source, from wherever the package is installed."""

import ast
from dataclasses import dataclass
from html import escape
from pathlib import Path

import tensorglass
from tensorglass.compiler.text.source import suggestion
from tensorglass.runtime.core.errors import MissingFileError, UnknownNameError
from tensorglass.workbench.views.plain_html import code_box

_PACKAGE = Path(tensorglass.__file__).parent


@dataclass(frozen=True)
class Source:
    title: str
    text: str

    def __repr__(self) -> str:
        return f"# {self.title}\n{self.text}"

    def _repr_html_(self) -> str:
        return f"<div><b>{escape(self.title)}</b>{code_box(self.text, 'python')}</div>"


def source(path: str, name: str = "") -> Source:
    """A file, by its path in the repository, or one definition in it, such as "Class.method"."""
    file = _PACKAGE / str(path).replace("workbench/python/", "workbench/")
    if file.suffix != ".py" or not file.is_file():
        remedy = 'Name it as in "compiler/passes/graph/fold_constant.py".'
        raise MissingFileError(f"Tensorglass has no source file {path}.", remedy=remedy)
    text = file.read_text(encoding="utf-8")
    if not name:
        return Source(path, text.rstrip())
    definitions = _definitions(ast.parse(text).body)
    if name not in definitions:
        remedy = suggestion(name, definitions, f"It has: {', '.join(definitions)}.")
        raise UnknownNameError(f"{path} does not define {name}.", remedy=remedy)
    node = definitions[name]
    first = min(each.lineno for each in [node, *getattr(node, "decorator_list", ())])
    lines = text.splitlines()[first - 1 : node.end_lineno]
    return Source(f"{path}, lines {first} to {node.end_lineno}", "\n".join(lines))


def _definitions(body: list[ast.stmt], prefix: str = "") -> dict[str, ast.stmt]:
    found: dict[str, ast.stmt] = {}
    for node in body:
        match node:
            case (
                ast.FunctionDef(name=name)
                | ast.ClassDef(name=name)
                | ast.Assign(targets=[ast.Name(id=name)])
                | ast.AnnAssign(target=ast.Name(id=name))
            ):
                found[prefix + name] = node
                if isinstance(node, ast.ClassDef):
                    found |= _definitions(node.body, f"{prefix}{name}.")
    return found
