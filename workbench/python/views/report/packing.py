"""Store a great deal of repetitive JSON in little space.

Most of a program is the same from one step to the next, but the copies lie too far apart for gzip
to find. So each long string, list and object goes into a table once, and "@" with its number in
the table stands for it. An entry refers only to earlier ones, so one pass unpacks them all.
"""

import base64
import gzip
import json
from collections.abc import Callable

from tensorglass.workbench.views.registry import JSON

_SHORT = 24  # characters: anything shorter costs less in place

_encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode


class Packer:
    def __init__(self, clean: Callable[[str], str]) -> None:
        """Every string that is added passes through `clean`."""
        self.size = 0
        self._clean = clean
        self._table: dict[str, str] = {}  # from an entry's JSON to the reference
        self._strings: dict[str, str] = {}  # from each string seen to what stands for it

    def add(self, value: JSON) -> JSON:
        """What stands for `value`: a reference, or a short value that may hold some."""
        if isinstance(value, str):
            return self._add_string(value)
        packed: JSON
        if isinstance(value, dict):
            packed = {self._clean(str(key)): self.add(item) for key, item in value.items()}
        elif isinstance(value, list | tuple):
            packed = [self.add(item) for item in value]
        else:
            return value
        text = _encode(packed)
        return packed if len(text) < _SHORT else self._reference(text)

    def _add_string(self, string: str) -> str:
        if string not in self._strings:
            clean = self._clean(string)
            fits = len(clean) < _SHORT and not clean.startswith("@")
            self._strings[string] = clean if fits else self._reference(_encode(clean))
        return self._strings[string]

    def _reference(self, text: str) -> str:
        if text not in self._table:
            self._table[text] = f"@{len(self._table)}"
            self.size += len(text)
        return self._table[text]

    def pack(self, rest: JSON) -> str:
        """The pair of the table and `rest`, compressed, in base64."""
        text = f"[[{','.join(self._table)}],{_encode(rest)}]"
        return base64.b64encode(gzip.compress(text.encode(), compresslevel=6, mtime=0)).decode()
