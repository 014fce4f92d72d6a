"""Gives an object its rich display in a notebook, though the workbench is what draws it."""

from tensorglass.runtime.core.hooks import find_hook


class Displayable:
    def _repr_mimebundle_(self, **options: object) -> dict[str, str]:
        bundle: dict[str, str] = find_hook("display")(self)
        return bundle
