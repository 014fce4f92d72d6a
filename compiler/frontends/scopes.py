"""From the full names of nested PyTorch modules to the scope of a span."""

from collections.abc import Sequence
from itertools import pairwise, starmap


def scope_from_paths(paths: Sequence[str]) -> tuple[str, ...]:
    """["", "encoder", "encoder.layers.0"] is ("encoder", "layers.0")."""
    return tuple(filter(None, starmap(_own_name, pairwise(["", *paths]))))


def _own_name(outer: str, inner: str) -> str:
    """A number alone says little, so the first module of the list "layers" is "layers.0"."""
    name = inner.removeprefix(f"{outer}.")
    return f"{outer.rpartition('.')[2]}.{name}" if outer and name.isdigit() else name
