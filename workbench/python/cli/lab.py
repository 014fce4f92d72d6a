"""The `lab` command: JupyterLab, opened on the tour."""

import os
import sys
from argparse import Namespace
from pathlib import Path

from tensorglass.runtime.core.errors import FileAccessError
from tensorglass.runtime.core.files import as_path, write_bytes

TOUR = "tour.ipynb"
DEFAULT_FOLDER = "tensorglass-notebooks"

_PACKAGE = Path(__file__).resolve().parents[2]


def open_lab(arguments: Namespace) -> None:
    folder = notebook_folder(arguments.folder)
    print(f"Opening {folder / TOUR}", file=sys.stderr)
    options = [f"--ServerApp.root_dir={folder}", f"--LabApp.default_url=/lab/tree/{TOUR}"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.append("--allow-root")  # In a container there is often no other user.

    from jupyterlab.labapp import LabApp

    LabApp.launch_instance([*options, *arguments.jupyter])  # type: ignore[no-untyped-call]


def notebook_folder(chosen: str | None) -> Path:
    """A checkout's own notebooks, or a folder with copies of them. No file is ever replaced."""
    bundled = _PACKAGE / "notebooks"
    if not bundled.is_dir():  # This file lies in workbench/python/cli of a checkout.
        bundled = _PACKAGE.parent / "notebooks"
        if chosen is None:
            return bundled
    folder = as_path(chosen or DEFAULT_FOLDER).resolve()
    if chosen is None and folder.parent.name == DEFAULT_FOLDER:
        folder = folder.parent
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise FileAccessError(
            f"Cannot make the folder {folder}: {error.strerror}.",
            remedy="Choose another with --folder.",
        ) from None
    for notebook in bundled.glob("*.ipynb"):
        if not os.path.lexists(folder / notebook.name):
            write_bytes(folder / notebook.name, notebook.read_bytes())
    return folder
