"""NVIDIA's assembler, from its wheel. It needs no GPU."""

import re
import subprocess
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest


def assemble(ptx, arch):
    """What `ptxas` reports of each entry: its registers, and the bytes that it keeps in memory."""
    package = find_spec("nvidia") and find_spec("nvidia.cuda_nvcc")
    if not package:
        pytest.skip("ptxas is not installed")
    program = Path(package.submodule_search_locations[0], "bin", "ptxas")
    with TemporaryDirectory() as folder:
        Path(folder, "kernel.ptx").write_text(ptx)
        command = [program, "-v", "-Werror", "-arch", arch, "kernel.ptx"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    pattern = r"(\d+) bytes stack frame, (\d+) bytes spill stores.*?Used (\d+) registers"
    found = re.findall(pattern, done.stderr, re.DOTALL)
    assert len(found) == ptx.count(".entry")
    return [
        dict(zip(("stack", "spilled", "registers"), map(int, each), strict=True)) for each in found
    ]
