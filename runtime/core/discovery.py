"""Finding what a folder defines, so that a new file there needs no entry in any list."""

from importlib import import_module
from pkgutil import iter_modules
from types import ModuleType


def import_folder(package: str) -> list[ModuleType]:
    """Import the modules of a package, in the order of their names."""
    files = iter_modules(import_module(package).__path__)
    return [import_module(f"{package}.{file.name}") for file in files]
