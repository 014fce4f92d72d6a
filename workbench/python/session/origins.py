"""Numbers for origins, so that the browser can compare them."""

from collections.abc import Iterable
from html import escape
from threading import Lock

from tensorglass.compiler.diagnostics.span import Span


class OriginTable:
    """Numbers each span when it is first seen. A number never changes."""

    def __init__(self) -> None:
        self._ids: dict[Span, int] = {}
        self._spans: list[Span] = []
        self._lock = Lock()  # A kernel may answer several front ends at once.

    def __len__(self) -> int:
        return len(self._spans)

    def ids(self, spans: Iterable[Span]) -> list[int]:
        with self._lock:
            return list(dict.fromkeys(map(self._id, spans)))

    def span(self, id: int) -> Span:
        return self._spans[id]

    def attributes(self, spans: Iterable[Span], node: str = "") -> str:
        """The HTML attributes that make an element selectable."""
        origins = f'data-origins="{" ".join(map(str, self.ids(spans)))}"'
        return f'{origins} data-node="{escape(node)}"' if node else origins

    def _id(self, span: Span) -> int:
        number = self._ids.setdefault(span, len(self._spans))
        if number == len(self._spans):
            self._spans.append(span)
        return number
