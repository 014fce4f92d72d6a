"""Plain values as Python source. Whatever a user's text holds, it stays inside its quotes."""

import math
import os

import numpy as np

LARGEST_ARRAY = 256  # elements


class NotALiteralError(Exception):
    """The value is more than plain data, or is too large to write out."""


def literal(value: object) -> str:
    """An expression for a value. It may use NumPy, as `np`."""
    match value:
        case np.generic():
            return f"np.{value.dtype.name}({literal(value.item())})"
        case np.ndarray() if value.size <= LARGEST_ARRAY and value.dtype.kind in "biuf":
            array = f"np.array({literal(value.tolist())}, {literal(value.dtype.name)})"
            return array if value.size else f"{array}.reshape({value.shape})"
        case os.PathLike():
            return literal(os.fspath(value))
        case float() if not math.isfinite(value):
            return f'float("{value}")'
        case str():
            return '"' + _escaped(value).replace('"', '\\"') + '"'
        case dict() if type(value) is dict:
            pairs = (f"{literal(key)}: {literal(item)}" for key, item in value.items())
            return f"{{{', '.join(pairs)}}}"
        case list() if type(value) is list:
            return f"[{', '.join(map(literal, value))}]"
        case tuple() if type(value) is tuple:
            return f"({', '.join(map(literal, value))}{',' * (len(value) == 1)})"
    if type(value) in (type(None), bool, int, float, bytes):
        return repr(value)
    raise NotALiteralError


def text_block(text: str) -> str:
    """A string literal that keeps the lines of a text."""
    lines = "\n".join(map(_escaped, text.split("\n")))
    if '"""' in lines or lines.endswith('"'):
        lines = lines.replace('"', '\\"')
    return f'"""\\\n{lines}"""'


def comment(text: str) -> str:
    return f"# {_escaped(text)}"


def _escaped(text: str) -> str:
    return "".join(c if c.isprintable() and c != "\\" else repr(c)[1:-1] for c in text)
