"""A strict stand-in for the part of CuPy that Tensorglass uses, to test CUDA without a GPU.

It takes every liberty that CUDA may. Work waits in its stream until something waits for it, and no
stream waits for another unless it is told to. New memory holds rubbish, and the host cannot read a
device's address. Launches really compute: see gpu_threads.py.
"""

import ctypes
import re
import sys
import threading
from bisect import bisect_right
from collections import Counter, deque
from itertools import count
from types import ModuleType, SimpleNamespace

import numpy as np
from support.gpu_threads import host_version

from tensorglass.runtime.cuda.kernels import CudaKernel

GUARD, RUBBISH = 512, 0xFF
KERNEL_MILLISECONDS = 0.25  # what each launch adds to the device's clock
HOST_TO_DEVICE, DEVICE_TO_HOST, DEVICE_TO_DEVICE = 1, 2, 3


class CUDARuntimeError(RuntimeError):
    def __init__(self, status, text):
        super().__init__(text)
        self.status = status


class CUDADriverError(RuntimeError):
    pass


class Current(threading.local):
    """The current device and streams are each thread's own."""

    def __init__(self):
        self.device, self.outer_devices, self.streams = 0, [], {}


def install(monkeypatch, capabilities=(80, 80), memory_bytes=1 << 30, driver=12090):
    """Put a fresh one in `sys.modules`, and return it. `.calls` counts what it was asked to do."""
    global _own, _all
    _all = SimpleNamespace(
        capabilities=capabilities,
        memory_bytes=memory_bytes,
        driver=driver,
        allocations={},  # by address, in rising order
        next_address=1 << 60,
        streams=[],
        sources={},  # the LLVM text of each PTX module
        calls=Counter(),
        faults=[],
        clock=0.0,
        is_running=False,
    )
    _own = Current()
    _all.default_streams = [Stream(device=n, ptr=0) for n in range(len(capabilities))]
    load_kernel = CudaKernel.__init__

    def noting_source(self, kernel, allocator):
        _all.sources[kernel.gpu.ptx] = kernel.llvm_text
        load_kernel(self, kernel, allocator)

    monkeypatch.setattr(CudaKernel, "__init__", noting_source)
    cupy = ModuleType("cupy")
    vars(cupy).update(ndarray=ndarray, asarray=asarray, from_dlpack=from_dlpack, system=_all)
    cupy.__version__, cupy.calls = "14.0.0", _all.calls
    classes = (Device, Stream, Event, Memory, UnownedMemory, MemoryPointer, Module)
    cupy.cuda = SimpleNamespace(
        **{each.__name__: each for each in (*classes, get_current_stream, get_elapsed_time)},
        driver=SimpleNamespace(CUDADriverError=CUDADriverError),
        runtime=SimpleNamespace(
            **{
                f.__name__: f
                for f in (getDeviceCount, getDeviceProperties, memcpyAsync, memsetAsync)
            },
            CUDARuntimeError=CUDARuntimeError,
            driverGetVersion=lambda: driver,
            memcpyHostToDevice=HOST_TO_DEVICE,
            memcpyDeviceToHost=DEVICE_TO_HOST,
            memcpyDeviceToDevice=DEVICE_TO_DEVICE,
        ),
    )
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    return cupy


# Devices


def getDeviceCount():
    if _all.driver < 12000:
        raise CUDARuntimeError(35, "cudaErrorInsufficientDriver")
    if not _all.capabilities:
        raise CUDARuntimeError(100, "cudaErrorNoDevice")
    return len(_all.capabilities)


def getDeviceProperties(device):
    major, minor = divmod(_all.capabilities[device], 10)
    return {
        "name": b"Stand-in",
        "major": major,
        "minor": minor,
        "totalGlobalMem": 2 * _all.memory_bytes,
    }


class Device:
    def __init__(self, device):
        assert 0 <= device < getDeviceCount()
        self.id = device

    def __enter__(self):
        _own.outer_devices.append(_own.device)
        _own.device = self.id

    def __exit__(self, *_):
        _own.device = _own.outer_devices.pop()


# Streams


class Stream:
    _pointers = count(0x1000)

    def __init__(self, non_blocking=False, *, device=None, ptr=None):
        self.device_id = _own.device if device is None else device
        self.ptr = next(self._pointers) if ptr is None else ptr
        self.queue, self.captured, self.system = deque(), None, _all
        _all.streams.append(self)

    @staticmethod
    def from_external(stream):
        version, ptr = stream.__cuda_stream__()
        assert version == 0
        return _stream_at(ptr)

    def __enter__(self):
        assert self.device_id == _own.device
        _own.streams.setdefault(self.device_id, []).append(self)
        return self

    def __exit__(self, *_):
        _own.streams[self.device_id].pop()

    def add(self, work):
        assert self.device_id == _own.device, "The stream belongs to another device."
        (self.queue if self.captured is None else self.captured).append(work)

    def run(self, until=lambda: False):
        was_running, self.system.is_running = self.system.is_running, True
        try:
            while self.queue and not until():
                self.queue.popleft()()
        except Exception as error:
            self.system.faults.append(error)  # since a finaliser may swallow it
            raise
        finally:
            self.system.is_running = was_running

    def synchronize(self):
        assert self.captured is None
        self.system.calls["synchronize"] += 1
        if not self.system.is_running:  # as it may be when the garbage collector gets here
            self.run()

    def record(self):
        event = Event()
        event.record(self)
        return event

    def wait_event(self, event):
        self.add(lambda: event.stream.run(until=lambda: event.time is not None))

    def begin_capture(self):
        assert self.ptr, "The default stream cannot be captured."
        self.captured = []

    def end_capture(self):
        works, self.captured = self.captured, None

        def launch(stream):
            _all.calls["graph launch"] += 1
            for work in works:
                stream.add(work)

        return SimpleNamespace(launch=launch)


def get_current_stream(device_id=-1):
    device = _own.device if device_id == -1 else device_id
    return (_own.streams.get(device) or [_all.default_streams[device]])[-1]


def _stream_at(ptr):
    [stream] = [s for s in _all.streams if (s.ptr, s.device_id) == (ptr, _own.device)]
    return stream


class Event:
    def record(self, stream):
        self.stream, self.time = stream, None
        stream.add(lambda: setattr(self, "time", _all.clock))


def get_elapsed_time(start, end):
    assert end.time is not None, "cudaErrorNotReady"
    return end.time - start.time


# Memory


class Memory:
    def __init__(self, size):
        self.size, self.device_id, self.ptr, self.system = size, _own.device, 0, _all
        held = sum(
            b.size - 2 * GUARD for d, b in list(_all.allocations.values()) if d == _own.device
        )
        if held + size > _all.memory_bytes:
            raise CUDARuntimeError(2, "cudaErrorMemoryAllocation: out of memory")
        if size:
            _all.calls["malloc"] += 1
            self.ptr = _all.next_address
            _all.next_address += (size // GUARD + 2) * GUARD
            padded = np.full(size + 3 * GUARD, RUBBISH, np.uint8)
            backing = padded[-padded.ctypes.data % GUARD :][: size + 2 * GUARD]
            _all.allocations[self.ptr] = (self.device_id, backing)

    def __del__(self):
        """cudaFree waits for the device."""
        if self.ptr and not self.system.is_running:
            for stream in self.system.streams:
                stream.run()
            del self.system.allocations[self.ptr]


class PooledMemory(Memory):
    """That of CuPy's own arrays. Once dropped, it serves the next work on its stream."""

    def __init__(self, size):
        super().__init__(size)
        self.stream = get_current_stream()

    def __del__(self):
        if self.ptr:
            ptr, allocations = self.ptr, self.system.allocations
            self.stream.queue.append(lambda: allocations.pop(ptr))


class UnownedMemory:
    def __init__(self, ptr, size, owner, device_id=-1):
        assert device_id >= 0 or ptr
        self.ptr, self.size, self.owner, self.device_id = ptr, size, owner, device_id


class MemoryPointer:
    def __init__(self, mem, offset):
        self.mem, self.ptr = mem, mem.ptr + offset


def _allocation_at(address, device):
    starts = list(_all.allocations)
    start = starts[max(bisect_right(starts, address) - 1, 0)] if starts else 0
    home, backing = _all.allocations.get(start, (None, np.empty(0)))
    assert 0 <= address - start <= backing.size - 2 * GUARD, f"{address:#x} is not allocated."
    assert home == device, f"{address:#x} is on another device."
    return backing, GUARD + address - start


def _bytes_at(address, size, device):
    if not size:
        return np.empty(0, np.uint8)
    backing, offset = _allocation_at(address, device)
    assert offset + size <= backing.size - GUARD, "This runs past the end of its allocation."
    return backing[offset : offset + size]


def memcpyAsync(dst, src, size, kind, stream):
    device = _own.device
    _all.calls[{1: "upload", 2: "download", 3: "copy"}[kind]] += 1

    def end(address, is_on_host):
        assert (address < 1 << 60) == is_on_host, "The copy is not of the kind that it says."
        return address if is_on_host else _bytes_at(address, size, device).ctypes.data

    ends = ((dst, kind == DEVICE_TO_HOST), (src, kind == HOST_TO_DEVICE))
    _stream_at(stream).add(lambda: ctypes.memmove(*(end(*each) for each in ends), size))


def memsetAsync(ptr, value, size, stream):
    device = _own.device
    _stream_at(stream).add(lambda: _bytes_at(ptr, size, device).fill(value))


# Kernels


class Module:
    def load(self, ptx):
        assert type(ptx) is bytes
        text, self.device, self.state = ptx.decode(), _own.device, {"is_loaded": True}
        if _all.capabilities[self.device] < int(re.search(r"\.target sm_(\d+)", text)[1]):
            raise CUDADriverError("CUDA_ERROR_NO_BINARY_FOR_GPU")
        if text not in _all.sources or ".version 99" in text:
            raise CUDADriverError("CUDA_ERROR_UNSUPPORTED_PTX_VERSION")
        self.ptx, self.code = text, host_version(_all.sources[text])

    def __del__(self):
        vars(self).get("state", {})["is_loaded"] = False

    def get_function(self, name):
        params, most = re.search(
            rf"(?s)\.entry {name}\((.*?)\)\s*\.maxntid ([\d, ]+)", self.ptx
        ).groups()
        sizes = re.findall(r"\.param \.[ub](\d+)", params)

        def launch(grid, block, args, shared_mem=0, stream=None):
            assert type(grid) is type(block) is tuple and all(type(n) is int for n in grid + block)
            assert [str(8 * each.itemsize) for each in args] == sizes and self.device == _own.device
            assert np.prod(block) <= np.prod([int(n) for n in most.split(",")]) and not shared_mem
            assert grid[0] < 2**31 and max(grid[1:]) < 2**16
            _all.calls["launch"] += 1
            assert all(grid), "CuPy would launch one block in place of none."
            details = (self.code, self.state, self.device, name, grid, block, list(map(int, args)))
            (stream or get_current_stream()).add(lambda: _run_kernel(*details))

        return launch


def _run_kernel(code, module, device, name, grid, block, words):
    assert module["is_loaded"], "The module was unloaded before its kernel ran."
    words, touched = list(words), []
    for at, type_ in enumerate(code.signatures[name]):
        assert (type_ == "ptr") == (words[at] >= 1 << 60) or not words[at]
        if type_ == "ptr" and words[at]:
            assert words[at] % 16 == 0
            backing, offset = _allocation_at(words[at], device)
            words[at] = backing.ctypes.data + offset
            touched.append(backing)
    code.launch(name, grid, block, words)
    assert all((b[:GUARD] == RUBBISH).all() and (b[-GUARD:] == RUBBISH).all() for b in touched)
    _all.clock += KERNEL_MILLISECONDS


# Arrays


class ndarray:
    def __init__(self, shape, dtype=float, memptr=None, strides=None):
        self.shape, self.dtype = tuple(shape), np.dtype(dtype)
        self.size = int(np.prod(self.shape))
        self.nbytes = self.size * self.dtype.itemsize
        self.data = memptr or MemoryPointer(PooledMemory(self.nbytes), 0)
        self.device, self.strides = Device(self.data.mem.device_id), strides
        self.flags = SimpleNamespace(
            c_contiguous=strides is None or self._elements().flags.c_contiguous
        )

    def _elements(self):
        """They are not up to date until the stream has run."""
        if not self.size:
            return np.empty(self.shape, self.dtype)
        _bytes_at(self.data.ptr, 1 if self.strides else self.nbytes, self.device.id)
        backing, offset = _allocation_at(self.data.ptr, self.device.id)
        return np.ndarray(self.shape, self.dtype, backing, offset, self.strides)

    def _viewed(self, change):
        whole = self._elements()
        part = change(whole)
        offset = self.data.ptr - self.data.mem.ptr + (part.ctypes.data - whole.ctypes.data)
        return ndarray(part.shape, part.dtype, MemoryPointer(self.data.mem, offset), part.strides)

    def __getitem__(self, key):
        return self._viewed(lambda elements: elements[key])

    def reshape(self, *shape):
        return self._viewed(lambda elements: elements.reshape(*shape))

    def view(self, dtype):
        return self._viewed(lambda elements: elements.view(dtype))

    def copy(self):
        copy = ndarray(self.shape, self.dtype)
        assert copy.device.id == self.device.id
        ends = (copy._elements(), self._elements())
        get_current_stream().add(lambda: np.copyto(*ends))
        return copy

    def set(self, array):
        assert (array.shape, array.dtype) == (self.shape, self.dtype)
        ends = (self._elements(), array.copy())
        get_current_stream().add(lambda: np.copyto(*ends))

    def get(self):
        get_current_stream(self.device.id).synchronize()
        return self._elements().copy()

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def __dlpack_device__(self):
        return 2, self.device.id

    def __dlpack__(self, *, stream=None):
        return self


def asarray(array):
    made = ndarray(array.shape, array.dtype)
    made.set(array)
    get_current_stream().synchronize()
    return made


def from_dlpack(tensor):
    kind, device = tensor.__dlpack_device__()
    assert (kind, device) == (2, _own.device)
    return tensor.__dlpack__(stream=get_current_stream().ptr or 1)


class ForeignTensor:
    """Another library's tensor, of which only DLPack tells."""

    def __init__(self, array, refusal=None):
        self._array, self._refusal = array, refusal

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()

    def __dlpack__(self, *, stream=None):
        if self._refusal:
            raise BufferError(self._refusal)
        return self._array
