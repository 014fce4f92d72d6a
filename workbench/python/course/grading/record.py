"""What happened to a submission. It travels in the metadata of the autograded notebook."""

from dataclasses import asdict, dataclass, field
from html import escape
from typing import Any, Self

from nbformat import NotebookNode, from_dict

from tensorglass.runtime.core.stored import JsonReader, require_version

VERSION = 1

_KEY = "tensorglass"
_READER = JsonReader("The record of grading", "Run nbgrader autograde --force.")


@dataclass
class Record:
    file: str  # the submitted file that was graded, or "" if there was none
    notes: list[str] = field(default_factory=list)  # what was repaired, ignored or stopped
    has_work: bool = False  # whether any cell of the student's could be read

    @classmethod
    def of(cls, notebook: dict[str, Any]) -> Self | None:
        metadata = _READER.read(dict[str, object], notebook.get("metadata", {}), "metadata")
        if _KEY not in metadata:
            return None
        saved = _READER.read(dict[str, object], metadata[_KEY])
        require_version(saved.get("version"), VERSION, _READER.subject)
        return _READER.read(cls, saved)

    def save_in(self, notebook: NotebookNode) -> None:
        # A file's name need not be valid text, and the notebook could then not be written.
        self.file, *self.notes = [valid_text(text) for text in (self.file, *self.notes)]
        notebook.metadata[_KEY] = {"version": VERSION, **asdict(self)}

    def as_cell(self) -> NotebookNode:
        """The notes, for the top of the student's feedback."""
        items = "".join(f"<li>{escape(' '.join(note.split()))}</li>" for note in self.notes)
        source = f"<div><b>Notes from grading</b><ul>{items}</ul></div>"
        cell = {"cell_type": "markdown", "id": "grading-notes", "metadata": {}, "source": source}
        node: NotebookNode = from_dict(cell)  # type: ignore[no-untyped-call]
        return node


def valid_text(text: str) -> str:
    """Without halves of surrogate pairs."""
    return text.encode("utf-8", "replace").decode()
