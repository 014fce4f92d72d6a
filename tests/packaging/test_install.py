"""Installed outside the checkout, the package is whole."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import venv
import zipfile
from pathlib import Path

import pytest
from lessons import HOW_TOS, NOTEBOOKS, SOURCES, STUDENT_VERSIONS
from support.native import IS_FULL_RUN

from tensorglass.workbench.cli import main

ROOT = Path(__file__).parents[2]

COURSE = {"tour.ipynb", "nbgrader_config.py"} | {
    path.relative_to(NOTEBOOKS).as_posix() for path in [*SOURCES, *STUDENT_VERSIONS, *HOW_TOS]
}
# What a checkout gathers while a class is taught from it.
PRIVATE = [
    "gradebook.db",
    "grades.csv",
    "student/.ipynb_checkpoints/lesson-checkpoint.ipynb",
    "release/lesson/lesson.ipynb",
    *(f"{step}/student_1/lesson/lesson.ipynb" for step in ["submitted", "autograded", "feedback"]),
]

CHECKS = """
import pathlib, sys
import tensorglass as tg
from tensorglass.workbench.cli.lab import notebook_folder
from tensorglass.workbench.views.assets import read_asset
from tensorglass.workbench.views.registry import all_views

package = pathlib.Path(tg.__file__).parent
assert package.is_relative_to(sys.prefix), package
assert (package / "py.typed").exists()
assert notebook_folder(None) == pathlib.Path("tensorglass-notebooks").resolve()
assert all(read_asset(view.script) for view in all_views()) and read_asset("frame.js")
assert all(getattr(tg, name) for name in tg.__all__)

vm = tg.VirtualMachine(tg.compile(tg.examples.stroke_classifier()), threads=2)
print(vm["main"](tg.examples.stroke_images()).argmax(axis=1))
"""


def run(*command, cwd, **environment):
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(
        command, cwd=cwd, env=inherited | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def repository(tmp_path):
    """A new repository with the working tree's sources, and nothing that was built from them."""
    copy = tmp_path / "source tree"
    built = shutil.ignore_patterns("static", "dist", "lib", "node_modules", "__pycache__")
    for name in ["compiler", "runtime", "workbench", "notebooks", ".dev"]:
        shutil.copytree(ROOT / name, copy / name, symlinks=True, ignore=built)
    for path in (copy / "notebooks" / name for name in PRIVATE):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("private")
    for name in ["pyproject.toml", "README.md", ".gitignore"]:
        shutil.copy(ROOT / name, copy)
    identity = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    for command in [["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Add the sources"]]:
        run("git", *identity, *command, cwd=copy)
    return copy


def check_installation(requirement, folder):
    home = folder / "venv"
    venv.create(home, symlinks=True)
    python = home / "bin" / "python"
    pip = [sys.executable, "-m", "pip", "--python", python]
    run(*pip, "install", "--no-deps", requirement, cwd=folder)
    # Lend our dependencies. A folder named in a .pth file has its own .pth files ignored, so the
    # editable install stays out of sight.
    [packages] = home.glob("lib/python*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    cache = {"TENSORGLASS_CACHE": str(folder / "cache")}
    assert run(python, "-c", CHECKS, cwd=folder, **cache) == "[0 1 2 3 4 5]\n"
    copied = folder / "tensorglass-notebooks"
    assert {path.relative_to(copied).as_posix() for path in copied.rglob("*.*")} == COURSE
    report = run(home / "bin" / "tensorglass", "doctor", cwd=folder, **cache)
    assert "agrees with the interpreter" in report
    assert f"ok: {home / 'share/jupyter/labextensions/tensorglass'}" in report


def notebooks_among(names):
    return {name.split("/notebooks/", 1)[1] for name in names if "/notebooks/" in name}


def test_a_wheel_built_from_the_sdist(repository, tmp_path):
    run(sys.executable, "-m", "build", "--outdir", tmp_path, repository, cwd=tmp_path)
    [sdist], [wheel] = tmp_path.glob("*.tar.gz"), tmp_path.glob("*.whl")
    with tarfile.open(sdist) as sources, zipfile.ZipFile(wheel) as package:
        assert notebooks_among(sources.getnames()) == notebooks_among(package.namelist()) == COURSE
    check_installation(wheel, tmp_path)


@pytest.mark.skipif(not IS_FULL_RUN, reason="builds the same front end once more")
def test_a_git_url(repository, tmp_path):
    check_installation(f"git+{repository.as_uri()}", tmp_path)


@pytest.mark.parametrize("project", ["ui", "labextension"])
def test_a_lock_file_names_no_registry(project):
    lock = json.loads((ROOT / "workbench" / project / "package-lock.json").read_text())
    assert [name for name, package in lock["packages"].items() if "resolved" in package] == []


def test_doctor_notices_a_missing_extension(monkeypatch, capsys, tmp_path):
    monkeypatch.setattr("jupyter_core.paths.jupyter_path", lambda *_: [tmp_path])
    assert main(["doctor"]) == 1
    assert "JupyterLab cannot find the extension" in capsys.readouterr().out


def test_make_refuses_an_old_python(tmp_path):
    old = tmp_path / "python3.9"
    old.write_text('#!/bin/sh\n[ "$1" = -V ] && echo "Python 3.9.2"\n')
    old.chmod(0o755)
    command = ["make", "-f", ROOT / "Makefile", ".venv/bin/pip", f"PYTHON={old}"]
    alone = os.environ | {"MAKEFLAGS": ""}  # not the flags of the make that runs these tests
    done = subprocess.run(command, cwd=tmp_path, env=alone, capture_output=True, text=True)
    assert done.returncode != 0
    assert "needs Python 3.11 or later" in done.stderr and "Python 3.9.2" in done.stderr
    assert not (tmp_path / ".venv").exists()
