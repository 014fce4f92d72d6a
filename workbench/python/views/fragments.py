"""HTML that comes in pieces, so that a view of any program is small until the reader wants more."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from html import escape
from typing import TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Fragment:
    html: str = ""
    # For each button in the HTML, by its key: what takes the button's place when it is pressed.
    folds: dict[str, Callable[[], "Fragment"]] = field(default_factory=dict)


def join(parts: Iterable[Fragment | str]) -> Fragment:
    """Put fragments and plain HTML in a row."""
    fragments = [Fragment(part) if isinstance(part, str) else part for part in parts]
    folds = {key: unfold for each in fragments for key, unfold in each.folds.items()}
    return Fragment("".join(each.html for each in fragments), folds)


def fold(key: str, label: str, unfold: Callable[[], Fragment], on_sight: bool = False) -> Fragment:
    """A button that gives way to more HTML when pressed or, if `on_sight`, when scrolled to."""
    classes = "tg-fold tg-on-sight" if on_sight else "tg-fold"
    button = f'<button class="{classes}" data-fold="{escape(key)}">{escape(label)}</button>'
    return Fragment(button, {key: unfold})


def paged(
    items: Sequence[T], render: Callable[[T], Fragment], key: str, noun: str, size: int
) -> Fragment:
    """Render items until the HTML is `size` characters long, and fold the rest."""
    shown = []
    length = 0
    for item in items:
        if length >= size:
            break
        shown.append(render(item))
        length += len(shown[-1].html)
    if rest := items[len(shown) :]:
        unfold = partial(paged, rest, render, key, noun, size)
        label = count(len(rest), f"more {noun}")
        shown.append(fold(f"{key}+{len(rest)}", label, unfold, on_sight=True))
    return join(shown)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
