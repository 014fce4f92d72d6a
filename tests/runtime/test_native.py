"""Compiling and loading native code, and the thread pool."""

import gc
import math
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support.bytecode import (
    ADD,
    MULTIPLY,
    binary_program,
    elementwise,
    kernel,
    layer_program,
    parallel_kernel,
    run,
    take_program,
)

from tensorglass.runtime.core.errors import FormatError, OutOfRangeError
from tensorglass.runtime.cpu.llvm import Processor, compile_assembly
from tensorglass.runtime.cpu.thread_pool import ThreadPool, default_thread_count
from tensorglass.runtime.vm import VirtualMachine

ROUNDS = 20_000 if os.environ.get("TENSORGLASS_TEST_FULL") == "1" else 500

# a[i] += 1, so an iteration that runs twice or never shows.
COUNT = parallel_kernel("""
  %a.at = getelementptr i64, ptr %a, i64 %i
  atomicrmw add ptr %a.at, i64 1 monotonic""")

# out[i] = the thread that ran iteration i. Each waits until a[0] iterations have begun.
MEET = parallel_kernel(
    """
  %out.at = getelementptr i64, ptr %out, i64 %i
  %thread = call i64 @pthread_self()
  store i64 %thread, ptr %out.at
  atomicrmw sub ptr %a, i64 1 seq_cst
  br label %wait
wait:
  %tries = phi i64 [ 0, %loop ], [ %more.tries, %wait ]
  %more.tries = add i64 %tries, 1
  call i32 @usleep(i32 1000)
  %absent = load atomic i64, ptr %a seq_cst, align 8
  %incomplete = icmp sgt i64 %absent, 0
  %patient = icmp slt i64 %tries, 20000
  %again = and i1 %incomplete, %patient
  br i1 %again, label %wait, label %met
met:""",
    "declare i64 @pthread_self()\ndeclare i32 @usleep(i32)",
)


def counting_machine(threads):
    executable = binary_program(kernel("count", COUNT), ("i64", "n"), ("i64", "n"))
    return VirtualMachine(executable, threads=threads)


def meeting_machine(threads):
    executable = binary_program(kernel("meet", MEET), ("i64", 1), ("i64", "n"), "i64")
    return VirtualMachine(executable, threads=threads)


def meet(vm):
    """Return the thread of each iteration, in a loop that needs every thread at once."""
    return vm["main"](np.array([vm.threads]), np.zeros(vm.threads, np.int64)).tolist()


def workers_of(vm):
    idents = meet(vm)
    return [each for each in threading.enumerate() if each.ident in idents and each.daemon]


def run_script(script):
    environment = {
        **os.environ,
        "PYTHONPATH": os.pathsep.join(map(str, Path(__file__).parents[:2])),
    }
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", script]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    return done.returncode, done.stdout, done.stderr


def test_kernel_calls_libm():
    text = elementwise("call float @erff(float %x)", "declare float @erff(float)")
    x = np.linspace(-2, 2, 9, dtype=np.float32)
    result = run(binary_program(kernel("erf", text)), x, x)
    np.testing.assert_allclose(result, [math.erf(value) for value in x], atol=1e-6)


def test_executables_may_export_the_same_symbol():
    add = VirtualMachine(binary_program(kernel("k", ADD)))
    multiply = VirtualMachine(binary_program(kernel("k", MULTIPLY)))
    x = np.float32([3])
    assert (add["main"](x, x), multiply["main"](x, x)) == (6, 9)


def test_bad_object_code_is_an_error():
    good = kernel("add", ADD)
    unresolved = elementwise("call float @absent(float %x)", "declare float @absent(float)")
    for bad in (
        kernel("add", unresolved),
        replace(good, symbol="absent"),
        replace(good, object_code=b""),
        replace(good, object_code=good.object_code[:-40]),
        replace(good, object_code=good.object_code.replace(b"ELF", b"ELG")),
    ):
        with pytest.raises(FormatError, match="the kernel add"):
            VirtualMachine(binary_program(bad))


def test_llvm_neither_vectorises_nor_unrolls():
    assembly = compile_assembly(ADD, Processor("x86_64-unknown-linux-gnu", "haswell"))
    assert (assembly.count("vaddss"), assembly.count("vaddps")) == (1, 0)


def test_assembly_for_another_architecture():
    assert "fadd\ts" in compile_assembly(ADD, Processor("aarch64-unknown-linux-gnu", "generic"))


@pytest.mark.parametrize("threads", [1, 2, 3, 8])
def test_every_iteration_runs_once(threads):
    main = counting_machine(threads)["main"]
    generator = np.random.default_rng(threads)
    for count in [*range(20), 100_003, *generator.integers(0, 1500, ROUNDS)]:
        counts = np.zeros(count, np.int64)
        main(counts, counts)
        assert (counts == 1).all()


def test_all_workers_take_part_and_wake_from_sleep():
    vm = meeting_machine(4)
    for _ in range(3):
        assert len(set(meet(vm))) == 4
        time.sleep(0.02)


@pytest.mark.skipif(sys.platform != "linux", reason="Reads a thread's own clock.")
def test_idle_workers_use_no_processor_time():
    vm = meeting_machine(3)
    clocks = [time.pthread_getcpuclockid(worker.ident) for worker in workers_of(vm)]
    assert len(clocks) == 2
    for _ in range(40):
        before = list(map(time.clock_gettime_ns, clocks))
        time.sleep(0.25)
        if list(map(time.clock_gettime_ns, clocks)) == before:
            return
    pytest.fail("A worker is still spinning, or keeps waking up.")


def test_loop_finishes_when_no_worker_starts(monkeypatch):
    monkeypatch.setattr(ThreadPool, "start_workers", lambda pool: None)
    counts = np.zeros(1000, np.int64)
    counting_machine(7)["main"](counts, counts)
    assert (counts == 1).all()


def test_workers_leave_with_the_last_machine():
    vm = meeting_machine(5)
    workers = workers_of(vm)
    assert len(workers) == 4
    del vm
    gc.collect()
    for worker in workers:
        worker.join(60)
        assert not worker.is_alive()


def test_failure_in_any_share_is_reported():
    main = VirtualMachine(take_program(), threads=3)["main"]
    table = np.arange(10, dtype=np.float32)
    for position in range(0, 3000, 97):
        indices = np.ones(3000, np.int64)
        indices[position] = -position - 1
        with pytest.raises(OutOfRangeError, match=f"Index {-position - 1} "):
            main(table, indices)
    assert main(table, np.array([4, 5])).tolist() == [4, 5]


def test_threads_call_machines_at_once():
    weights = np.arange(5000, dtype=np.float32)
    machines = [VirtualMachine(layer_program(weights), threads=2) for _ in range(2)]

    def check(seed):
        x = np.full(5000, seed, np.float32)
        result = machines[seed % 2]["main"](x)
        return np.array_equal(result, (x + weights) * x + weights)

    with ThreadPoolExecutor(4) as executor:
        assert all(executor.map(check, range(ROUNDS)))


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="Needs processor affinity.")
def test_default_thread_count_respects_affinity():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        assert default_thread_count() == 1
    finally:
        os.sched_setaffinity(0, allowed)


def test_fork_interrupt_and_exit():
    script = """
import os, signal, sys, threading
from test_native import *

vm = meeting_machine(3)
meet(vm)  # With the call before the fork, this makes the child's call a replay.
counter = counting_machine(3)["main"]
counts = np.zeros(1_000_000, np.int64)

def count_for_ever():
    while True:
        counter(counts, counts)

threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
try:
    count_for_ever()
except KeyboardInterrupt:
    print("interrupted", len(set(counts.tolist())), len(set(meet(vm))), flush=True)

# The fork and the exit both happen while another thread is using the pool.
threading.Thread(target=count_for_ever, daemon=True).start()
time.sleep(0.05)
if os.fork() == 0:
    print("child", len(set(meet(vm))), flush=True)
    sys.exit()
print("status", os.wait()[1])
"""
    assert run_script(script) == (0, "interrupted 1 3\nchild 3\nstatus 0\n", "")
