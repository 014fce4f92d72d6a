"""Whatever a reader is given, the outcome is success or a `tg.Error`. See support/fuzzing."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from support.native import IS_FULL_RUN

# The mutants of each reader in the quick and the full run, and the last stage that some must reach.
RUNS = {
    "ir": (120, 3000, "interpreted"),
    "kernels": (150, 3000, "run"),
    "onnx": (120, 1000, "run"),
    "onnx_node_tests": (0, 3000, "run"),
    "executable": (200, 5000, "linked"),
    "profile": (80, 3000, "read"),
    "tuning": (200, 4000, "applied"),
    "buffers": (300, 5000, "read"),
    "report": (60, 3000, "read"),
    "notebook": (60, 3000, "read"),
    "arrays": (300, 5000, "run"),
    "torch_export": (80, 2000, "read"),
}
COUNTS = {name: run[IS_FULL_RUN] for name, run in RUNS.items() if run[IS_FULL_RUN]}

# The reader of CSV files gets a fault of each kind, one after the other.
PLANTED = """
import ctypes, json, threading
from support.fuzzing import files, harness
from tensorglass.compiler.packing import table

def spin():
    sum(range(10**15))  # in native code, which no Python handler could interrupt

faults = [None, lambda: ctypes.string_at(0), spin, lambda: {}["stray"], threading.Event().wait,
          lambda: bytearray(2**32)]
trial, read_text = files.buffer_tables(), table.read_text
harness.CLOCK_TO_CPU = 4

def run(fault):
    table.read_text = lambda *args: (fault and fault(), read_text(*args))[1]
    is_slow = fault in (spin, faults[4])
    return vars(harness.fuzz(trial, [0] if is_slow else [0, 1], seconds=0.1 if is_slow else 60))

print(json.dumps([run(fault) for fault in faults]))
"""


def output_of(*arguments):
    """From a fresh process, since one that has threads is not safe to fork."""
    tests = Path(__file__).parents[1]
    environment = os.environ | {"PYTHONHASHSEED": "0"}
    command = [sys.executable, *arguments]
    return json.loads(subprocess.check_output(command, cwd=tests, env=environment))


@pytest.fixture(scope="module")
def findings():
    return output_of("-m", "support.fuzzing", *(f"{name}:{n}" for name, n in COUNTS.items()))


@pytest.mark.parametrize("reader", COUNTS)
def test_no_mutant_does_harm(reader, findings):
    assert findings[reader]["faults"] == []
    counts = findings[reader]["counts"]
    assert counts["trials"] == COUNTS[reader]
    # Otherwise the mutants have stopped getting past the first check.
    assert counts["read"] > counts["trials"] / 30 and counts[RUNS[reader][2]]


def test_planted_faults_are_noticed():
    sound, crash, loop, stray, deadlock, memory = (f["faults"] for f in output_of("-c", PLANTED))
    assert sound == []
    assert [fault[:2] for fault in crash] == [[0, "crash"], [1, "crash"]]
    assert "string_at" in crash[0][2]
    assert [fault[1] for fault in (*loop, *deadlock)] == ["hang", "hang"]
    assert [fault[2].split()[0] for fault in stray] == ["KeyError"] * 2
    assert [fault[2].split()[0] for fault in memory] == ["MemoryError"] * 2
