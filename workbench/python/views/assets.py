"""The built front end."""

from pathlib import Path

from tensorglass.runtime.core.errors import MissingFileError

STATIC = Path(__file__).parents[1] / "static"


def read_asset(name: str) -> str:
    """A file of the front end, such as "frame.js" or "views/graph.js"."""
    path = STATIC / name
    if STATIC.resolve() not in path.resolve().parents or not path.is_file():
        raise MissingFileError(
            f"The workbench's front end has no file {name}.",
            remedy="Install Tensorglass again: in a checkout, run `pip install -e .`.",
        )
    return path.read_text(encoding="utf-8")
