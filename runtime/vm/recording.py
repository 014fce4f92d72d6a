"""Make a plan for replay.py, by watching the interpreter run a function once."""

import ctypes
import weakref
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from time import perf_counter
from typing import Any

from tensorglass.runtime.builtins.tensors import Tensor, Workspace
from tensorglass.runtime.core.allocators import Storage
from tensorglass.runtime.core.devices import HOST
from tensorglass.runtime.cpu.call_table import (
    ABSOLUTE,
    FIRST_REGION,
    KernelCall,
    Slot,
    encode_table,
)
from tensorglass.runtime.cpu.kernels import LoadedKernel, new_context
from tensorglass.runtime.executable import Builtin, Call, Function, Goto, If, TensorSpec
from tensorglass.runtime.executable.signatures import BUILTINS, COPIES
from tensorglass.runtime.vm.interpreter import Interpreter
from tensorglass.runtime.vm.replay import Allocation, Piece, Plan, Result
from tensorglass.runtime.vm.steps import RESULT, Frame, Step, sizes_among

# Python sees Ctrl-C only between pieces, so a piece ends once its kernels have taken this long.
PIECE_SECONDS = 0.02

# These read the elements of a tensor in Python, and a plan only calls kernels.
_READ_ELEMENTS = {
    *(Builtin.READ_SIZE, Builtin.RESHAPE_BY, Builtin.TENSOR_IN, Builtin.ALLOC_STORAGE),
    *(Builtin.CALL_REGISTERED, *COPIES),
}


def is_straight(function: Function, kernels: Iterable[str]) -> bool:
    """Tell whether this is a run of calls of these kernels, which its inputs' shapes decide."""
    callees = {call.function for call in function.calls}
    takes_tensors = all(isinstance(each.spec, TensorSpec) for each in function.parameters)
    jumps = any(isinstance(each, Goto | If) for each in function.instructions)
    plain = BUILTINS.keys() - _READ_ELEMENTS - {Builtin.INVOKE_CLOSURE, Builtin.TICK}
    return takes_tensors and not jumps and callees <= plain | set(kernels)


def can_record(function: Function, interpreter: Interpreter) -> bool:
    # A plan has one allocator, and takes its inputs where they are.
    devices = {each.device for each in function.calls} | {p.device for p in function.parameters}
    is_on_host = devices <= {"", str(HOST)} and interpreter.memory.allocator.location == HOST
    is_in_one_memory = is_on_host or (devices <= {""} and not interpreter.memory.allocator.gpu)
    return is_in_one_memory and is_straight(function, interpreter.kernels)


def record(
    interpreter: Interpreter, name: str, arguments: Sequence[Tensor]
) -> tuple[Any, Plan | None]:
    """Run a function. Return its result, and a plan unless that is more than a list of tensors."""
    # A region is recognised by its owner, and one array may have been passed twice.
    arguments = [replace(each, owner=each.numpy()) for each in arguments]
    recorder = _Recorder(interpreter, name, arguments)
    try:
        result = interpreter.run(name, arguments, {name: recorder.steps()})
    finally:
        recorder.watched.clear()
    return result, recorder.plan(result)


@dataclass
class _Draft:
    """A piece that is being recorded."""

    allocations: list[Allocation] = field(default_factory=list)
    calls: list[KernelCall] = field(default_factory=list)
    releases: list[int] = field(default_factory=list)
    seconds: float = 0.0
    may_take_long: bool = False


class _Recorder:
    def __init__(self, interpreter: Interpreter, name: str, arguments: Sequence[Tensor]) -> None:
        self.interpreter = interpreter
        self.prepared = interpreter.functions[name]
        self.drafts = [_Draft()]
        self.watched: list[weakref.ref[Storage]] = []
        # Each owner's region and address. By `id`, because keeping an owner would keep its memory.
        self.regions: dict[int, tuple[int, int]] = {}
        self.next_region = FIRST_REGION
        for tensor in arguments:
            self.add_region(tensor.owner, tensor.address)

    def add_region(self, owner: object, address: int) -> int:
        region = self.next_region
        self.next_region += 1
        self.regions[id(owner)] = (region, address)
        return region

    def slot_of(self, value: Tensor | int) -> Slot:
        if isinstance(value, int):
            return Slot(ABSOLUTE, value)
        region, base = self.regions.get(id(value.owner), (ABSOLUTE, 0))
        return Slot(region, value.address - base)

    def steps(self) -> list[Step]:
        """The usual steps, with those that allocate or call a kernel also taking notes."""
        steps = list(self.prepared.steps)
        for position, call in enumerate(self.prepared.function.instructions):
            if not isinstance(call, Call):
                continue
            if kernel := self.interpreter.kernels.get(call.function):
                steps[position] = self.noting_kernel(kernel, call, position)
            elif self.allocates(call):
                steps[position] = self.noting_allocation(call, position)
        return steps

    def allocates(self, call: Call) -> bool:
        if call.function == Builtin.OPEN_POOL:
            # A pool that stays in place needs no region: its addresses go into the table.
            return call.args[0] not in self.interpreter.pools.fixed
        return call.function in (Builtin.ALLOC_WORKSPACE, Builtin.ALLOC_TENSOR)

    def noting_kernel(self, kernel: LoadedKernel, call: Call, position: int) -> Step:
        fetch = self.prepared.fetcher(call.args)

        def step(frame: Frame) -> None:
            if self.drafts[-1].seconds > PIECE_SECONDS:
                self.drafts.append(_Draft())
            draft = self.drafts[-1]
            draft.calls.append(KernelCall(kernel, list(map(self.slot_of, fetch(frame))), position))
            start = perf_counter()
            self.prepared.steps[position](frame)
            draft.seconds += perf_counter() - start
            draft.may_take_long |= kernel.may_take_long(sizes_among(fetch(frame)))

        return step

    def noting_allocation(self, call: Call, position: int) -> Step:
        def step(frame: Frame) -> None:
            # A piece allocates first. Doing that ahead of a release would need more memory.
            if self.drafts[-1].releases:
                self.drafts.append(_Draft())
            self.prepared.steps[position](frame)
            made = frame[RESULT if call.dst is None else call.dst.index]
            if isinstance(made, Workspace):
                owner, storage, alignment = made, made.storage, made.alignment
                size = storage.block.size if alignment > 1 else made.size
            else:
                owner, storage, alignment, size = made.owner, made.owner, 1, made.nbytes
            region = self.add_region(owner, made.address)
            self.drafts[-1].allocations.append((region, size, alignment - 1, position))
            self.watched.append(weakref.ref(storage, lambda _: self.note_release(region)))

        return step

    def note_release(self, region: int) -> None:
        self.drafts[-1].releases.append(region)

    def plan(self, result: Any) -> Plan | None:
        tensors = result if isinstance(result, tuple) else (result,)
        if not all(isinstance(each, Tensor) for each in tensors):
            return None
        results: list[Result] = []
        handed_out: set[int] = set()
        for tensor in tensors:
            slot = self.slot_of(tensor)
            is_shared = not isinstance(tensor.owner, Storage) or slot.region in handed_out
            results.append(Result(tensor, slot, is_shared))
            handed_out.add(slot.region)
        state = (ctypes.c_int64 * self.next_region)(*new_context(self.interpreter.pool))
        pieces: list[Piece] = [
            (
                each.allocations,
                each.calls,
                encode_table(each.calls),
                each.may_take_long,
                each.releases,
            )
            for each in self.drafts
        ]
        return Plan(
            function=self.prepared.function,
            allocator=self.interpreter.memory.allocator,
            walk=self.interpreter.walk_table,
            new_state=partial(type(state).from_buffer_copy, bytes(state)),
            pieces=pieces,
            results=results,
            returns_tuple=isinstance(result, tuple),
        )
