"""Memory that borders on a page which may not be touched, so that a stray access is a crash.

A vector tail that reads too far usually gets the right answer, until the day that a tensor ends
where the process's memory does. Here every tensor does. Run such code through `in_child`.
"""

import copy
import ctypes
import faulthandler
import mmap
import os
import pickle
import resource
import signal
import traceback
import warnings
from unittest import mock

import numpy as np

import tensorglass as tg
from tensorglass.runtime.core.allocators import ALLOCATOR_KINDS, Allocator, round_up

SIDES = ("end", "start")  # of the tensor that touches the page

_PROT_NONE = 0
_mprotect = ctypes.CDLL(None, use_errno=True).mprotect
_mprotect.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]


def guarded_bytes(size, side="end"):
    """Untouched zeros, which take no memory until they are written."""
    page, room = mmap.PAGESIZE, round_up(size, mmap.PAGESIZE)
    pages = np.frombuffer(mmap.mmap(-1, room + 2 * page, flags=mmap.MAP_PRIVATE), np.uint8)
    for guard in (0, page + room):
        if _mprotect(pages.ctypes.data + guard, page, _PROT_NONE):
            raise OSError(ctypes.get_errno(), "mprotect failed")
    start = {"start": page, "end": page + room - size}[side]
    return np.ndarray((size,), np.uint8, buffer=pages, offset=start)


def guarded(array, side="end"):
    """A dense copy. It is aligned for its dtype, so a machine reads it where it is."""
    array = np.asarray(array)
    placed = np.ndarray(array.shape, array.dtype, buffer=guarded_bytes(array.nbytes, side))
    placed[...] = array
    return placed


def guarded_machine(executable, side="end", threads=2):
    """A machine whose constants, results and workspaces are guarded.

    Planned tensors share one workspace: disable PlanMemory to give each a page of its own.
    """

    class GuardedAllocator(Allocator):
        def new_memory(self, size):
            memory = guarded_bytes(size, side)
            memory[:] = 0xFF  # NaN, or -1, wherever a kernel forgets to write
            return memory

    executable = copy.copy(executable)
    executable.constants = tuple(guarded(each, side) for each in executable.constants)
    with mock.patch.dict(ALLOCATOR_KINDS, guarded=GuardedAllocator):
        return tg.VirtualMachine(executable, executable.devices, "guarded", threads)


def run_guarded(executable, *inputs, side="end", threads=2):
    machine = guarded_machine(executable, side, threads)
    return machine["main"](*(guarded(each, side) for each in inputs))


class CrashError(AssertionError):
    pass


def in_child(function, *args, seconds=600):
    """Call a function in a fork, and return its result. A crash or a hang is a `CrashError`."""
    reading, writing = os.pipe()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # The child starts threads of its own.
        child = os.fork()
    if child == 0:
        try:
            _answer(writing, function, args, seconds)
        finally:
            os._exit(0)
    os.close(writing)
    with open(reading, "rb") as pipe:
        answer = pipe.read()
    if (code := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])) < 0:
        raise CrashError(f"The process died of {signal.Signals(-code).name}.")
    failure, result = pickle.loads(answer)
    if failure:
        raise AssertionError(failure)
    return result


def _answer(descriptor, function, args, seconds):
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    faulthandler.disable()  # Some tests expect the crash.
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.alarm(seconds)
    try:
        answer = pickle.dumps((None, function(*args)))
    except BaseException:
        answer = pickle.dumps((traceback.format_exc(), None))
    with open(descriptor, "wb") as pipe:
        pipe.write(answer)
