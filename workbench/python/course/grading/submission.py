"""Find each student's work, whatever it is called, and hand nbgrader a sound notebook of it."""

import glob
import os
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from nbconvert.exporters import NotebookExporter
from nbformat import NotebookNode
from nbgrader.api import Gradebook
from nbgrader.utils import find_all_files

from tensorglass.workbench.course.grading.mentions import answered_in, checked_in
from tensorglass.workbench.course.grading.reading import read_cells
from tensorglass.workbench.course.grading.record import Record
from tensorglass.workbench.course.grading.restoring import restore, teacher_cells

_FILES_OF_NBGRADER = ["timestamp.txt", "submission_secret.txt"]


class SubmissionReader(NotebookExporter):
    """nbgrader reads a file through its exporter, before any preprocessor could repair it."""

    def __init__(self, parent: Any, **options: Any) -> None:
        super().__init__(parent=parent, **options)  # type: ignore[no-untyped-call]
        self.folders = parent.coursedir
        # nbgrader has listed the notebooks that are there. Have it grade those that should be.
        parent.assignments.update(_notebooks_due(self.folders))

    def from_filename(self, filename: str, resources: Any = None, **options: Any) -> Any:
        names = resources["nbgrader"]
        step = self.folders.submitted_directory
        folder = Path(self.folders.format_path(step, names["student"], names["assignment"]))
        if Path(filename).parent != folder:  # nbgrader is reading back what we gave it
            return super().from_filename(filename, resources, **options)

        with Gradebook(self.folders.db_url, self.folders.course_id) as gradebook:
            original = gradebook.find_notebook(names["notebook"], names["assignment"])
            teachers = teacher_cells(original)
            due = {f"{notebook.name}.ipynb" for notebook in original.assignment.notebooks}
        strays = [name for name in submitted_files(self.folders, folder) if name not in due]
        notebook = _notebook_for(Path(filename), strays, teachers)
        return self.from_notebook_node(notebook, resources, **options)  # type: ignore[no-untyped-call]


def submitted_files(folders: Any, folder: Path) -> list[str]:
    paths = map(Path, find_all_files(str(folder), folders.ignore + _FILES_OF_NBGRADER))
    return sorted(path.relative_to(folder).as_posix() for path in paths if path.is_file())


def _notebooks_due(folders: Any) -> dict[str, list[str]]:
    """For each submitted folder that the command line selects, the notebooks that belong in it."""
    due = {}
    with Gradebook(folders.db_url, folders.course_id) as gradebook:
        for assignment in gradebook.assignments:
            if not fnmatchcase(assignment.name, folders.assignment_id):
                continue
            names = [notebook.name for notebook in assignment.notebooks]
            names = [name for name in names if fnmatchcase(name, folders.notebook_id)]
            step = folders.submitted_directory
            for folder in glob.glob(folders.format_path(step, folders.student_id, assignment.name)):
                due[folder] = [os.path.join(folder, f"{name}.ipynb") for name in names]
    return {folder: paths for folder, paths in due.items() if paths}


def _notebook_for(due: Path, strays: list[str], teachers: dict[str, NotebookNode]) -> NotebookNode:
    file = due.name if due.is_file() else _renamed(due.parent, strays, teachers)
    if not file:
        return restore([], teachers, Record("", [f"{due.name} was not submitted."]))
    cells, damage = read_cells(due.parent / file)
    notes = [] if file == due.name else [f"{file} was graded in place of {due.name}."]
    return restore(cells, teachers, Record(file, [*notes, damage] if damage else notes))


def _renamed(folder: Path, strays: list[str], teachers: dict[str, NotebookNode]) -> str:
    """The file with most in common with the teacher's notebook, or "" if none has anything."""
    exercises = {name for cell in teachers.values() for name in checked_in(cell.source)}

    def likeness(file: str) -> int:
        cells, _ = read_cells(folder / file)
        names = {name for cell in cells for name in (cell.name, *answered_in(cell.source))}
        return len(names & (teachers.keys() | exercises))

    # A browser may save `lesson.ipynb` as `lesson.ipynb.txt` or `lesson.json`.
    candidates = [file for file in strays if ".ipynb" in file.lower() or file.endswith(".json")]
    best = max(candidates, key=likeness, default="")
    return best if best and likeness(best) else ""
