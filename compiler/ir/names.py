"""Names for values, buffers and sizes. Each is an identifier, so that the text form reads back."""

import keyword
import re
import unicodedata
from collections.abc import Callable, Iterable
from functools import lru_cache

_RESERVED = frozenset({*keyword.kwlist, "inf", "nan", "__debug__"})


@lru_cache(maxsize=1024)
def identifier(text: str) -> str:
    """Turn any text, such as the name of an ONNX tensor, into a plain identifier."""
    name = re.sub(r"[^A-Za-z0-9_]+", "_", text).strip("_") or "v"
    if name[0].isdigit():
        name = f"v{name}"
    return f"{name}_" if name in _RESERVED else name


def is_identifier(name: object) -> bool:
    """Whether the text form can spell a name, and would read it back unchanged."""
    if not isinstance(name, str) or not name.isidentifier() or name in _RESERVED:
        return False
    return unicodedata.is_normalized("NFKC", name)


class NameSupply:
    """Hands out identifiers, never the same one twice."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = dict.fromkeys(taken, 0)  # each with how many had been taken before it
        self._last_suffix: dict[str, int] = {}

    def taken_so_far(self) -> Callable[[str], bool]:
        """A test that later names will not pass. It copies nothing, so it costs nothing."""
        count = len(self._taken)
        return lambda name: self._taken.get(name, count) < count

    def reserve(self, name: str) -> None:
        self._taken.setdefault(name, len(self._taken))

    def fresh(self, hint: str) -> str:
        name = stem = identifier(hint)
        while name in self._taken:
            self._last_suffix[stem] = self._last_suffix.get(stem, 0) + 1
            name = f"{stem}_{self._last_suffix[stem]}"
        self.reserve(name)
        return name
