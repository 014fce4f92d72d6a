"""What can be checked of the Binder image without Docker."""

import json
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_repo2docker_accepts_the_repository():
    # Python's version is among what it checks.
    command = [sys.executable, "-m", "repo2docker", "--no-build", "--user-id=1000", "--user-name=u"]
    done = subprocess.run([*command, ROOT], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "RUN ./binder/postBuild" in done.stdout
    version = (ROOT / "binder" / "runtime.txt").read_text().strip().removeprefix("python-")
    assert f"environment for python={version}" in done.stderr


def test_the_build_asks_for_extras_that_exist_and_opens_the_tour(tmp_path):
    """Runs the script with a `python` that only prints its arguments, and the real `jupyter`."""
    python = tmp_path / "python"
    python.write_text('#!/bin/sh\necho "$@"\n')
    python.chmod(0o755)
    path = os.pathsep.join([str(tmp_path), str(Path(sys.executable).parent), os.defpath])
    environment = os.environ | {"PATH": path, "JUPYTERLAB_WORKSPACES_DIR": str(tmp_path)}
    script = ROOT / "binder" / "postBuild"
    done = subprocess.run([script], cwd=ROOT, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr

    # pip only warns of an extra that does not exist.
    [extras] = re.findall(r"-m pip install .* \.\[(.*)\]", done.stdout)
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    assert {"course", "tune"} <= set(extras.split(",")) <= project["optional-dependencies"].keys()

    [saved] = tmp_path.glob("default-*.jupyterlab-workspace")
    state = json.loads(saved.read_text())["data"]
    opened = state[state["layout-restorer:data"]["main"]["current"]]["data"]["path"]
    assert (ROOT / opened).samefile(ROOT / "notebooks" / "tour.ipynb")
