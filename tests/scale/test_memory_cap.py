"""Under a cap on memory, work is either done or refused. The process never aborts."""

import os
import subprocess
import sys

import pytest
from support.capped import WORK
from support.native import IS_FULL_RUN

AMPLE = 1000
MEGABYTES = [*range(0, 80, 4), AMPLE] if IS_FULL_RUN else [2, 30, AMPLE]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_work_is_done_or_refused():
    command = [sys.executable, "-m", "support.capped", *map(str, MEGABYTES)]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    printed = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    before_llvm, *lines = printed.stdout.splitlines()
    assert before_llvm == "100, onnx: out of memory"
    outcomes = dict(line.split(": ", 1) for line in lines)
    for name in WORK:
        seen = [outcomes.get(f"{cap}, {name}", "aborted") for cap in MEGABYTES]
        assert seen[0] == "out of memory"
        assert seen[-1] == "done" or (name == "runaway" and "250,000 nodes" in seen[-1])
        assert set(seen) == {seen[0], seen[-1]}, (name, seen)
