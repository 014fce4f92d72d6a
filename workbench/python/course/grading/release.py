"""What nbgrader would leave in a student's notebook, and must not."""

from typing import Any

from nbformat import NotebookNode
from nbgrader.preprocessors import NbGraderPreprocessor

TEACHER_TAG = "teacher"


class RemoveTeacherMaterial(NbGraderPreprocessor):  # type: ignore[misc]
    def preprocess(self, nb: NotebookNode, resources: Any) -> tuple[NotebookNode, Any]:
        nb.cells = [cell for cell in nb.cells if TEACHER_TAG not in cell.metadata.get("tags", ())]
        # Saved widgets outlive their outputs, and hold the programs that a solution made.
        nb.metadata.pop("widgets", None)
        for cell in nb.cells:
            cell.metadata.pop("execution", None)  # when the teacher last ran it
        return nb, resources
