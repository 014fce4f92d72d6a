"""Threads that compile and run at once, and forks in the midst of them."""

import gc
import itertools
import multiprocessing
import os
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from support.native import IS_FULL_RUN, assert_close, floats

import tensorglass as tg

THREADS = 4
SIZES = itertools.count(3)  # so that no cache has the program


def program(size):
    return tg.parse(f"@graph\ndef main(x: f32[n, {size}]):\n    return relu(x + 1.0) * x")


def main_of(executable):
    return tg.VirtualMachine(executable, threads=2)["main"]


def check(main, size, rows=2):
    x = floats(rows, size)
    for _ in range(3):
        assert_close(main(x), np.maximum(x + 1, 0) * x)


def at_once(work):
    """Run `work(number)` in several threads, which take very short turns."""
    start, interval = threading.Barrier(THREADS), sys.getswitchinterval()
    sys.setswitchinterval(1e-4)
    try:
        with ThreadPoolExecutor(THREADS) as pool:
            return list(pool.map(lambda number: (start.wait(), work(number))[1], range(THREADS)))
    finally:
        sys.setswitchinterval(interval)


def in_a_new_process(function):
    search_path = [Path(__file__).parent, Path(__file__).parents[1], *sys.path]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, search_path))}
    script = f"from {Path(__file__).stem} import *; {function.__name__}()"
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", script]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)
    assert (done.returncode, done.stderr) == (0, "")


def start_together():
    """The threads also race to import the compiler, and to load the runtime's own native code."""
    executables = at_once(lambda number: tg.compile(program(5 + number % 2)))
    at_once(lambda number: check(main_of(executables[number]), 5 + number % 2))


def test_threads_that_start_in_a_new_process():
    in_a_new_process(start_together)


def test_each_thread_traces_under_its_own_context():
    def trace(number):
        disabled = ["FuseOps"] * (number % 2)
        with tg.PassContext(disabled=disabled):
            traces = [tg.trace(program(size)) for size in (9, 10 + number)]
        check(main_of(traces[1].executable), 10 + number)
        return [([s.name for s in t.steps], t.executable.source("llvm")) for t in traces]

    together = at_once(trace)
    assert together == [trace(number) for number in range(THREADS)]
    assert ["FuseOps" in traces[0][0] for traces in together] == [True, False] * 2


def test_parsing_at_once_leaves_the_warning_filters_alone():
    filters = list(warnings.filters)
    at_once(lambda number: [program(number) for _ in range(100)])
    assert warnings.filters == filters


def test_threads_share_a_machine_while_others_compile_and_profile():
    vm = tg.VirtualMachine(tg.compile(program(300)), threads=2)

    def work(number):
        for turn in range(4):
            check(vm["main"], 300, rows=100 + (number + turn) % 3)
        if number % 2:
            check(main_of(tg.compile(program(20 + number))), 20 + number)
        else:
            sampler, x = vm.sampler("main", floats(99, 300)), floats(99, 300)
            sampler.take()
            assert_close(sampler.result, np.maximum(x + 1, 0) * x)

    at_once(work)
    assert vm.allocator().counters.live_bytes == 0


def fork_among_busy_threads():
    main = main_of(tg.compile(program(300)))
    check(main, 300, rows=500)
    stop = threading.Event()

    def compile_and_run():
        size = next(SIZES)
        check(main_of(tg.compile(program(size))), size)

    def in_the_child():
        assert gc.isenabled()
        check(main, 300, rows=500)
        compile_and_run()

    def repeat(work):
        while not stop.is_set():
            work()

    with ThreadPoolExecutor() as pool:
        busy = [pool.submit(repeat, w) for w in (compile_and_run, lambda: check(main, 300, 500))]
        try:
            for _ in range(100 if IS_FULL_RUN else 4):
                child = multiprocessing.get_context("fork").Process(target=in_the_child)
                child.start()
                child.join(60)
                child.kill()
                assert child.exitcode == 0
        finally:
            stop.set()
    assert [each.result() for each in busy] == [None, None]


def test_a_forked_child_compiles_and_runs_whatever_other_threads_were_doing():
    in_a_new_process(fork_among_busy_threads)
