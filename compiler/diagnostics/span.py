"""Where a piece of IR came from."""

from collections.abc import Iterable
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Span:
    """A stretch of one line of the user's source, or one node of an imported model."""

    source: str  # a file name, or a name such as "cell 3"
    line: int = 0  # counted from 1; 0 for an imported node
    column: int = 0  # counted from 0, in characters
    end_column: int = 0
    text: str = ""  # the whole line, kept because a cell may be edited before an error is shown
    node: str = ""  # the node's name in an imported model
    # The model's modules around the node, the outermost first.
    scope: tuple[str, ...] = field(default=(), compare=False)

    @property
    def label(self) -> str:
        """The short form, for lists and tables."""
        return self.node or str(self)

    def __str__(self) -> str:
        if self.node:
            return f'{self.source}, node "{self.node}"'
        return f"{self.source}, line {self.line}" if self.line else self.source


# A node made from several others, by fusion for example, keeps the spans of them all.
Origins = tuple[Span, ...]


def merge_origins(groups: Iterable[Origins]) -> Origins:
    """Join origins in order, keeping each span once."""
    return tuple(dict.fromkeys(span for origins in groups for span in origins))
