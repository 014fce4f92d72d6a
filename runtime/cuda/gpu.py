"""One machine's use of one GPU.

All work goes to CuPy's current stream, and the host does not wait for it. A block of memory is
therefore released, and lent again, while kernels that use it are still queued. That is safe because
the queue keeps their order, even when the caller changes streams: the new one waits for the old.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import numpy as np

from tensorglass.runtime.core.devices import Device
from tensorglass.runtime.core.errors import DeviceError, Error
from tensorglass.runtime.core.garbage import without_collections
from tensorglass.runtime.cuda.discovery import find_card, load_cupy
from tensorglass.runtime.executable.gpu import STATUS_WORDS

_STATUS_BYTES = 8 * STATUS_WORDS
_CODES_FOR_EACH_CALL = 1 << 32
_OUT_OF_MEMORY = 2  # cudaErrorMemoryAllocation

# (which of the kernel's failures, counted from 1; value; limit)
Explain = Callable[[int, int, int], Error]


class Work(NamedTuple):
    """One launch, with its arguments."""

    function: Any  # a `cupy.cuda.Function`
    grid: tuple[int, ...]
    block: tuple[int, ...]
    shared_bytes: int
    words: tuple[np.int64, ...]
    can_fail: bool
    holds: object  # what keeps the memory behind `words` from being lent again

    def enqueue(self, stream: Any) -> None:
        self.function(
            self.grid, self.block, self.words, shared_mem=self.shared_bytes, stream=stream
        )


class Gpu:
    def __init__(self, device: Device) -> None:
        self.device, self.card = device, find_card(device)
        self._cupy = load_cupy()
        self._cuda = self._cupy.cuda
        self._runtime = self._cuda.runtime
        self._context = self._cuda.Device(device.id)
        self._lock = threading.RLock()
        self._depth = 0  # of `in_use`
        self._stream = self._cuda.get_current_stream(device.id)  # the one with our latest work
        self._recorded: list[Work] | None = None
        self._modules: list[Any] = []
        self._explanations: list[Explain] = []
        self._may_have_failed = True  # so that the first use clears the status
        with self._reporting():
            self._status = self.allocate(_STATUS_BYTES)

    def __del__(self) -> None:
        # The modules are unloaded next, and their kernels may still be queued.
        with suppress(Exception), self._context:
            self._stream.synchronize()

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Have the GPU to this thread. If a kernel may have failed, the outermost waits to see."""
        with self._lock, self._context, self._reporting():
            self._depth += 1
            try:
                if self._depth == 1:
                    self._begin()
                yield
                if self._depth == 1 and self._may_have_failed:
                    self.wait()
            finally:
                self._depth -= 1

    def _begin(self) -> None:
        stream = self._cuda.get_current_stream()
        if stream.ptr != self._stream.ptr:
            stream.wait_event(self._stream.record())
        self._stream = stream
        if self._may_have_failed:  # in a call that ended early, and is of no interest now
            self._may_have_failed = False
            self.clear(self._status.ptr, _STATUS_BYTES)

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except (self._runtime.CUDARuntimeError, self._cuda.driver.CUDADriverError) as error:
            remedy = "If it is about PTX, update the driver. If it persists, restart Python."
            raise DeviceError(f"CUDA failed on {self.device}: {error}.", remedy=remedy) from None

    def wait(self) -> None:
        """Wait for all our work, and raise the error of the first kernel that failed."""
        with self.in_use():
            status = np.zeros(STATUS_WORDS, np.int64)
            if self._may_have_failed:
                kind = self._runtime.memcpyDeviceToHost
                self._copy(status.ctypes.data, self._status.ptr, _STATUS_BYTES, kind)
            self._stream.synchronize()
            code, value, limit = status.tolist()
            if code:
                call, failure = divmod(code, _CODES_FOR_EACH_CALL)
                raise self._explanations[call](failure, value, limit)
            self._may_have_failed = False

    # Memory

    def allocate(self, size: int) -> Any:
        """Memory that is freed when the result is dropped. CuPy's own pool has no part in it."""
        try:
            with self._context:
                return self._cuda.Memory(size)
        except self._runtime.CUDARuntimeError as error:
            if error.status == _OUT_OF_MEMORY:
                raise MemoryError from None
            raise

    def view(self, address: int, shape: Sequence[int], dtype: np.dtype[Any], owner: object) -> Any:
        """A CuPy array, which keeps `owner` alive."""
        size = int(np.prod(shape, dtype=np.int64)) * dtype.itemsize
        memory = self._cuda.UnownedMemory(address, size, owner, self.device.id)
        with self._context:
            return self._cupy.ndarray(shape, dtype, self._cuda.MemoryPointer(memory, 0))

    def clear(self, address: int, size: int) -> None:
        with self.in_use():
            if size:
                self._runtime.memsetAsync(address, 0, size, self._stream.ptr)

    def copy(self, destination: int, source: int, size: int) -> None:
        with self.in_use():
            self._copy(destination, source, size, self._runtime.memcpyDeviceToDevice)

    def upload(self, destination: int, source: int, size: int) -> None:
        with self.in_use():
            self._copy(destination, source, size, self._runtime.memcpyHostToDevice)
            self._stream.synchronize()  # The host may change the source as soon as we return.

    def download(self, destination: int, source: int, size: int) -> None:
        with self.in_use():
            self._copy(destination, source, size, self._runtime.memcpyDeviceToHost)
            self.wait()

    def _copy(self, destination: int, source: int, size: int, kind: int) -> None:
        if size:
            self._runtime.memcpyAsync(destination, source, size, kind, self._stream.ptr)

    # Kernels

    def load(self, ptx: str) -> Any:
        """The driver assembles it for this card, and keeps the result in a cache of its own."""
        with self.in_use():
            module = self._cuda.Module()
            module.load(ptx.encode())
        self._modules.append(module)
        return module

    def status_words(self, explain: Explain) -> tuple[int, int]:
        """The last two arguments of one call in a program: see executable/gpu.py."""
        self._explanations.append(explain)
        return self._status.ptr, (len(self._explanations) - 1) * _CODES_FOR_EACH_CALL

    def launch(self, work: Work) -> None:
        with self.in_use():
            if self._recorded is None:
                self._may_have_failed |= work.can_fail
                work.enqueue(self._stream)
            else:
                self._recorded.append(work)

    @contextmanager
    def recording(self) -> Iterator[list[Work]]:
        """Launches go to the list, and not to the GPU."""
        with self.in_use():
            self._recorded = []
            try:
                yield self._recorded
            finally:
                self._recorded = None

    def as_graph(self, launches: Sequence[Work]) -> Callable[[], None]:
        """Return a function that makes all these launches at the price of one."""
        # Freeing memory would spoil the capture, and so would using the default stream.
        with self.in_use(), without_collections():
            stream = self._cuda.Stream(non_blocking=True)
            stream.begin_capture()
            try:
                for work in launches:
                    work.enqueue(stream)
            finally:
                graph = stream.end_capture()

        def launch_graph() -> None:
            with self.in_use():
                self._may_have_failed |= any(work.can_fail for work in launches)
                graph.launch(self._stream)

        return launch_graph

    def nanoseconds_of(self, launches: Sequence[Work]) -> int:
        """Make these launches, and time them by the GPU's own clock."""
        with self.in_use():
            start, end = self._cuda.Event(), self._cuda.Event()
            self._may_have_failed |= any(work.can_fail for work in launches)
            start.record(self._stream)
            for work in launches:
                work.enqueue(self._stream)
            end.record(self._stream)
            self.wait()
            return round(1e6 * float(self._cuda.get_elapsed_time(start, end)))
