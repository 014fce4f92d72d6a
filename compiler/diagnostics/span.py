"""Where a piece of IR came from."""

from collections.abc import Iterable
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Span:
    """A stretch of one line of the user's source, or one node of an imported model."""

    source: str  # a file name, or a name such as "cell 3"
    line: int = 0  # counted from 1; 0 for an ONNX node
    column: int = 0  # counted from 0, in characters
    end_column: int = 0
    text: str = ""  # the whole line, kept because a cell may be edited before an error is shown
    node: str = ""  # the node's name in an imported model
    # The model's modules around the node, the outermost first.
    scope: tuple[str, ...] = field(default=(), compare=False)
    # A node of a PyTorch model has a line too, and the lines whose calls led to that one.
    callers: tuple["Span", ...] = field(default=(), compare=False, repr=False)
    # The Python function around such a line, and its class's heading, as (number, text) pairs.
    function: tuple[tuple[int, str], ...] = field(default=(), compare=False, repr=False)

    @property
    def label(self) -> str:
        """The short form, for lists and tables."""
        return self.node or str(self)

    def __str__(self) -> str:
        place = f"{self.source}, line {self.line}" if self.line else self.source
        return f'{place}, node "{self.node}"' if self.node else place


# A node made from several others, by fusion for example, keeps the spans of them all.
Origins = tuple[Span, ...]


def merge_origins(groups: Iterable[Origins]) -> Origins:
    """Join origins in order, keeping each span once."""
    return tuple(dict.fromkeys(span for origins in groups for span in origins))
