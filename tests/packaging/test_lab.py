"""`tensorglass lab` gives each user a copy of the notebooks, and never harms their work."""

from pathlib import Path

import pytest

from tensorglass.workbench.cli import lab, main

SHIPPED = [
    "howto/guide.ipynb",
    "nbgrader_config.py",
    "source/01_first/01_first.ipynb",
    "student/01_first.ipynb",
    "tour.ipynb",
]
LEFT_BEHIND = [
    "__pycache__/nbgrader_config.cpython-311.pyc",
    "gradebook.db",
    "source/.ipynb_checkpoints/draft-checkpoint.ipynb",
    "student/.ipynb_checkpoints/01_first-checkpoint.ipynb",
    "submitted/student_1/01_first/01_first.ipynb",
]


@pytest.fixture(autouse=True)
def installed_package(tmp_path, monkeypatch):
    for name in SHIPPED + LEFT_BEHIND:
        path = tmp_path / "package" / "notebooks" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(name)
    monkeypatch.setattr(lab, "_PACKAGE", tmp_path / "package")
    monkeypatch.chdir(tmp_path)


def contents(folder):
    files = [path for path in folder.rglob("*") if path.is_file()]
    return {path.relative_to(folder).as_posix(): path.read_text() for path in files}


def test_the_course_is_copied_and_nothing_else(tmp_path):
    folder = lab.notebook_folder("mes leçons/année 1")
    assert folder == tmp_path / "mes leçons" / "année 1"
    assert contents(folder) == {name: name for name in SHIPPED}


def test_only_missing_files_are_copied_again(tmp_path):
    folder = lab.notebook_folder("mine")
    work = dict.fromkeys(["tour.ipynb", "student/01_first.ipynb", "student/notes.txt"], "my work")
    for name, text in work.items():
        (folder / name).write_text(text)
    (folder / "howto/guide.ipynb").unlink()
    (folder / "nbgrader_config.py").unlink()
    (folder / "nbgrader_config.py").symlink_to(tmp_path / "elsewhere")

    lab.notebook_folder("mine")
    kept = {name: name for name in SHIPPED if name != "nbgrader_config.py"}
    assert contents(folder) == kept | work
    assert (folder / "nbgrader_config.py").is_symlink() and not (tmp_path / "elsewhere").exists()


@pytest.mark.parametrize("place", [".", "student"])
def test_a_run_from_inside_the_copy_opens_that_copy(place, tmp_path, monkeypatch):
    folder = lab.notebook_folder(None)
    assert folder == tmp_path / "tensorglass-notebooks"
    monkeypatch.chdir(folder / place)
    assert lab.notebook_folder(None) == folder


@pytest.mark.parametrize("name", ["mine", "mine/student"])
def test_a_file_in_the_way_is_named_and_kept(name, capsys):
    obstacle = Path(name).resolve()
    obstacle.parent.mkdir(exist_ok=True)
    obstacle.write_text("my work")
    assert main(["lab", "--folder", "mine"]) == 1
    assert f"{obstacle}: it is a file" in capsys.readouterr().err
    assert obstacle.read_text() == "my work"
