"""The `lab` command: JupyterLab, opened on the tour, with the course beside it."""

import os
import sys
from argparse import Namespace
from contextlib import chdir
from pathlib import Path

from tensorglass.runtime.core.files import as_path, make_folder, write_bytes

TOUR = "tour.ipynb"
DEFAULT_FOLDER = "tensorglass-notebooks"

_PACKAGE = Path(__file__).resolve().parents[2]
# In a checkout the same folder may hold a class's submissions and marks, which stay there.
_COPIED = (TOUR, "nbgrader_config.py", "source/*/*.ipynb", "student/*.ipynb", "howto/*.ipynb")


def open_lab(arguments: Namespace) -> None:
    folder = notebook_folder(arguments.folder)
    print(f"Opening {folder / TOUR}", file=sys.stderr)
    options = [f"--ServerApp.root_dir={folder}", f"--LabApp.default_url=/lab/tree/{TOUR}"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.append("--allow-root")  # In a container there is often no other user.

    from jupyterlab.labapp import LabApp

    with chdir(folder):  # where nbgrader's Formgrader tab looks for its course
        LabApp.launch_instance([*options, *arguments.jupyter])  # type: ignore[no-untyped-call]


def notebook_folder(chosen: str | None) -> Path:
    """A checkout's own notebooks, or a folder with copies of them. No file is ever replaced."""
    bundled = _PACKAGE / "notebooks"
    if not bundled.is_dir():  # This file lies in workbench/python/cli of a checkout.
        bundled = _PACKAGE.parent / "notebooks"
        if chosen is None:
            return bundled
    folder = as_path(chosen).resolve() if chosen else _default_folder()
    for pattern in _COPIED:
        for original in sorted(bundled.glob(pattern)):
            name = original.relative_to(bundled)
            is_hidden = any(part.startswith(".") for part in name.parts)  # such as a checkpoint
            if not is_hidden and not os.path.lexists(folder / name):
                make_folder(folder / name.parent, remedy="Choose another with --folder.")
                write_bytes(folder / name, original.read_bytes())
    return folder


def _default_folder() -> Path:
    """The copy that the user is already in, if any, so that copies do not nest."""
    here = Path.cwd()
    around = (folder for folder in (here, *here.parents) if folder.name == DEFAULT_FOLDER)
    return next(around, here / DEFAULT_FOLDER).resolve()
