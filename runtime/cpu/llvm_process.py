"""Run LLVM in a process of its own, to watch it work.

LLVM's options hold for a whole process and cannot be unset, its dumps go to standard error, it
aborts on code that it cannot compile, and it cannot be interrupted. None of that may touch a
notebook's kernel.
"""

import json
import os
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, Literal, NamedTuple

from tensorglass.runtime.core.errors import BadValueError
from tensorglass.runtime.core.processor import Processor
from tensorglass.runtime.cpu import llvm

Phase = Literal["ir", "machine"]  # before instruction selection, and from there on

_SECONDS_FOR_EACH_MODULE = 120


class Observed(NamedTuple):
    outputs: list[str]  # for each module: its assembly, or its IR if only that phase was run
    dump: str  # what LLVM printed after each pass


def observe(modules: Sequence[str], processor: Processor, dumping: Phase | None = None) -> Observed:
    """Compile the texts of LLVM modules just as `llvm.compile_object` does."""
    job = {"modules": modules, "processor": asdict(processor), "dumping": dumping}
    remedy = "Choose another kernel or architecture."
    return Observed(*run_child(__name__, job, len(modules), processor, remedy))


def run_child(
    module: str, job: object, module_count: int | None, processor: Processor, remedy: str
) -> tuple[Any, str]:
    """Run one of our modules, which reads and writes JSON. Also return what LLVM printed.

    Without a count of modules there is no time limit.
    """
    seconds = None if module_count is None else _SECONDS_FOR_EACH_MODULE * max(module_count, 1)
    command, environment = python_command(module)
    pipes: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(
        command, env=environment, encoding="utf-8", errors="replace", **pipes
    ) as child:
        try:
            output, printed = child.communicate(json.dumps(job) + "\n", seconds)
        except subprocess.TimeoutExpired:
            cause = f"LLVM was stopped after {seconds} seconds."
            raise BadValueError(cause, remedy=remedy) from None
        finally:
            child.kill()
            child.wait()
    if child.returncode:
        reason = _complaint(printed) or f"it ended with status {child.returncode}"
        raise BadValueError(f"LLVM cannot compile this for {processor.name}: {reason}", remedy)
    return json.loads(output), printed


def read_job() -> Any:
    """In the child. One line, since a process that forks meanwhile would keep the pipe open."""
    return json.loads(sys.stdin.readline())


def python_command(module: str) -> tuple[list[str], dict[str, str]]:
    """The command and the environment that run one of our modules, from this same installation."""
    search_path = os.pathsep.join(filter(None, map(str, sys.path)))
    return [sys.executable, "-P", "-m", module], {**os.environ, "PYTHONPATH": search_path}


def _complaint(stderr: str) -> str:
    lines = stderr.strip().splitlines()
    errors = [line for line in lines if "error:" in line.lower()]
    return "".join((errors or lines)[-1:])[:300]


def _compile(modules: list[str], processor: Processor, dumping: Phase | None) -> list[str]:
    def set_option(option: str) -> None:
        llvm.initialised_llvm().set_option("tensorglass", option)

    # Otherwise an instruction with no line would seem to have the line of the one before it.
    set_option("-use-unknown-locations=Enable")
    if dumping == "ir":
        set_option("-print-changed")
        set_option("-print-module-scope")  # the lines are in the module's metadata
    outputs = []
    for text in modules:
        with llvm.optimised(text, processor) as module:
            if dumping == "machine":
                set_option("-print-changed")
            machine = llvm.target_machine(processor)
            outputs.append(str(module if dumping == "ir" else machine.emit_assembly(module)))
    return outputs


if __name__ == "__main__":
    _job = read_job()
    json.dump(
        _compile(_job["modules"], Processor(**_job["processor"]), _job["dumping"]), sys.stdout
    )
