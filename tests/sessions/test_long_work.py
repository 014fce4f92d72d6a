"""What makes long kernels and compilations stoppable changes no result, and spares short ones."""

import signal
import threading

import numpy as np
import pytest
from support.native import native

import tensorglass as tg
from tensorglass.runtime.core.processor import host_processor
from tensorglass.runtime.core.stopping import Stopped, stop_request
from tensorglass.runtime.cpu import llvm, long_compilations

LOOK = "load atomic i64"
COUNTING = """
    @kernel
    def main(count: i64[()], x: i64[3], y: Out[i64[2]]):
        for half in parallel(2):
            y[half] = 0
            for step in range(count[()]):
                y[half] = y[half] + i64(step) + x[x[step % 2]]
"""
INDICES = np.int64([1, 2, 7])


def kernel(*lines):
    header = "@kernel\ndef main(k: i64[()], x: f32[n, 64], y: Out[f32[n, 64]]):"
    return tg.parse(header + "".join(f"\n{' ' * at}{line}" for at, line in enumerate(lines, 1)))


_OUTER, _HALVE = "for i in range(n):", "y[i, 0] = y[i, 0] * 0.5"


@pytest.mark.parametrize(
    ("lines", "duration", "looks"),
    [
        (["for i in range(min(n, 1000)):", "for j in range(1000):", _HALVE], "brief", 0),
        ([_OUTER, "for j in range(64):", "y[i, j] = x[i, j]"], "brief", 0),
        ([_OUTER, "for j in range(n):", "y[i, 0] = y[i, 0] + x[j, 0]"], "sizes", 1),
        ([_OUTER, "for j in range(n * n):", _HALVE], "sizes", 2),
        (["for i in range(min(n, 2)):", "for j in range(10000000000):", _HALVE], "sizes", 2),
        ([_OUTER, "for j in range(k[()]):", _HALVE], "data", 2),
        ([_OUTER, "if k[()] > 0:", "for j in range(n * n):", _HALVE], "data", 2),
    ],
)
def test_only_loops_that_may_be_long_look_for_a_stop(lines, duration, looks):
    [built] = tg.compile(kernel(*lines)).kernels
    assert (built.duration, built.llvm_text.count(LOOK)) == (duration, looks)


def test_a_loop_in_chunks_makes_each_trip_once():
    main = native(COUNTING)
    for count in (-3, 0, 1, 2, 13_106, 13_107, 13_108, 100_001):
        total = sum(step + (2, 7)[step % 2] for step in range(count))
        assert main(np.int64(count), INDICES).tolist() == [total, total]


def test_a_long_kernel_still_reports_its_own_failure():
    main = native(COUNTING)
    for _ in range(3):
        with pytest.raises(IndexError, match="Index 9 is out of range"):
            main(np.int64(2**60), np.int64([1, 9, 0]))
        assert main(np.int64(1), INDICES).tolist() == [2, 2]


def test_a_stop_button_ends_a_kernel_on_another_thread():
    vm, request, raised = tg.VirtualMachine(tg.compile(tg.parse(COUNTING))), threading.Event(), []

    def run():
        stop_request.set(request)
        with pytest.raises(Stopped) as caught:
            vm["main"](np.int64(2**60), INDICES)
        raised.append(caught.type)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    request.set()
    thread.join(60)
    assert raised == [Stopped]


def test_a_handler_of_the_users_decides_whether_a_signal_ends_the_kernel():
    main, heard = native(COUNTING), []

    def give_up_the_third_time(*_):
        heard.append(True)
        if len(heard) == 3:
            raise TimeoutError

    previous = signal.signal(signal.SIGPROF, give_up_the_third_time)
    try:
        signal.setitimer(signal.ITIMER_PROF, 0.02, 0.02)
        with pytest.raises(TimeoutError):
            main(np.int64(2**60), INDICES)
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, previous)
    assert main(np.int64(1), INDICES).tolist() == [2, 2]


@pytest.mark.parametrize(
    ("blocks", "line", "lines", "is_long"),
    [
        (20, "%a = fadd <16 x float> %b, %c", 400, False),
        (30, "%a = fadd float %b, %c", 400, True),
        (1, "%a = fadd float %b, %c", 3000, True),
        (1, "%a = fadd <256 x float> %b, %c", 200, True),
    ],
)
def test_which_modules_get_a_process(blocks, line, lines, is_long):
    text = ("block:\n" + f"  {line}\n" * lines) * blocks
    assert long_compilations.may_take_long(text) == is_long


@pytest.mark.parametrize("python", [None, "no such program"], ids=["starts", "cannot"])
def test_a_process_makes_the_same_code(python, monkeypatch):
    text = tg.compile(tg.parse(COUNTING)).source("llvm")
    expected = llvm.compile_object(text, host_processor())
    monkeypatch.setattr(long_compilations, "_LONG_MODULE", 0)
    if python:
        monkeypatch.setattr("sys.executable", python)
    else:
        monkeypatch.delattr(llvm, "compile_object")
    assert long_compilations.compile_object(text, host_processor()) == expected
