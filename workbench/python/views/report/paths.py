"""Keep the folders of this machine out of a report. Files keep their names."""

import os
import re
import sys
import tempfile
from collections.abc import Callable
from html import escape
from pathlib import PurePath

from tensorglass.compiler.ir.module import IRModule
from tensorglass.workbench.session.session import Session
from tensorglass.workbench.views.assets import STATIC

_FOLDER = r"""[^/\\\n<>"',:]*[^/\\\s<>"',:]"""  # one name in a path, which may have spaces inside


def sources_of(module: IRModule) -> list[str]:
    """The files and cells that a module came from."""
    nodes = [*module.functions.values(), *(b for graph in module.graphs for b in graph.bindings)]
    spans = (each for node in nodes for span in node.origins for each in (span, *span.callers))
    return list(dict.fromkeys(span.source for span in spans))


def path_remover(session: Session) -> Callable[[str], str]:
    """Only known folders are looked for: the name of an ONNX node looks just like a path."""
    source = session.trace(0).source
    arguments = source.recipe[1] if source.recipe else ()
    files = [str(each) for each in arguments if isinstance(each, str | os.PathLike)]
    named = [*sources_of(source), *files]
    # In a checkout, the package is made of links to the folders that hold its source.
    package, checkout = STATIC.parents[1], STATIC.resolve().parents[2]
    ours = [os.getcwd(), os.path.expanduser("~"), sys.prefix, tempfile.gettempdir()]
    folders = {*map(PurePath, ours), package, checkout}
    folders.update(PurePath(name).parent for name in named if PurePath(name).is_absolute())
    known = "|".join(_spellings([str(each) for each in folders if each.name]))
    patterns = [rf"(?<![\w.])(?:{known})(?![\w.-])(?:[/\\](?:{_FOLDER}[/\\])*)?"]
    for path in map(PurePath, named):
        if path.parent.name and not path.is_absolute():
            folder, file = ("|".join(_spellings([each])) for each in (str(path.parent), path.name))
            patterns.append(rf"(?:{folder})[/\\](?={file})")
    pattern = re.compile("|".join(patterns))
    return lambda text: pattern.sub("", text) if "/" in text or "\\" in text else text


def _spellings(names: list[str]) -> list[str]:
    """Patterns for the names as they stand in text, HTML and Python. The longest comes first."""
    forms = {
        form
        for name in names
        for form in (name, escape(name), escape(name, quote=False), repr(name)[1:-1])
    }
    return [re.escape(form) for form in sorted(forms, key=len, reverse=True)]
