"""Does some work under caps on memory: python -m support.capped MEGABYTES...

Each cap is that much above what the process has already. It prints how each attempt ended, which
it can only do if nothing aborted it.
"""

import os
import resource
import signal
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from large_graphs import mlp, text_chain
from support import oversized

import tensorglass as tg

MEGABYTE = 2**20
WEIGHTS = {"w": np.ones((1000, 1000), np.float32)}
PRODUCT = oversized.function("main", 'x + sum(const("w") @ const("w"))')
LARGE_RESULT = oversized.function("main", "exp(broadcast_to(x, (2**20, 4)))")
MODEL, TEXT = mlp(30), text_chain(400)


def run(module, *inputs):
    return tg.VirtualMachine(tg.compile(module), threads=2)["main"](*inputs)


WORK = {
    "text": lambda: tg.trace(tg.parse(TEXT)),
    "onnx": lambda: run(tg.from_onnx(MODEL), np.ones((4, 16), np.float32)),
    "folding": lambda: tg.compile(tg.parse(PRODUCT, WEIGHTS)),
    "running": lambda: run(tg.parse(LARGE_RESULT), np.ones(4, np.float32)),
    "interpreting": lambda: tg.interpret(tg.parse(PRODUCT, WEIGHTS), np.ones(4, np.float32)),
    "runaway": lambda: tg.compile(tg.from_onnx(oversized.onnx_functions(40, calls=2))),
}


def outcome(work, megabytes):
    pages = int(Path("/proc/self/statm").read_text().split()[0])
    cap = pages * resource.getpagesize() + megabytes * MEGABYTE
    resource.setrlimit(resource.RLIMIT_AS, (cap, resource.getrlimit(resource.RLIMIT_AS)[1]))
    try:
        work()
    except tg.OutOfMemoryError:
        return "out of memory"
    except tg.Error as error:
        return error.cause
    except Exception as error:
        return f"a bare {error!r}"
    return "done"


def report(name, megabytes):
    with TemporaryDirectory() as os.environ["TENSORGLASS_CACHE"]:
        if (child := os.fork()) == 0:
            try:
                signal.alarm(300)
                print(f"{megabytes}, {name}: {outcome(WORK[name], megabytes)}", flush=True)
            finally:
                os._exit(0)
        os.waitpid(child, 0)


if __name__ == "__main__":
    entry_points = tg.compile, tg.from_onnx, tg.interpret, tg.parse, tg.VirtualMachine  # imports
    report("onnx", 100)  # too little to load LLVM
    tg.Target("cpu")  # loads it
    for megabytes in map(int, sys.argv[1:]):
        for name in WORK:
            report(name, megabytes)
