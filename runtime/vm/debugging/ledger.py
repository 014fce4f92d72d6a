"""Whose values the memory holds, which the bytes themselves do not tell.

A new tensor holds whatever its memory held before. A tensor in a workspace stays in its register
long after its bytes have gone to another. Neither may be shown as values, or searched for NaNs.

Every reference here is weak, so that memory is released just when it would be without a debugger.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any
from weakref import WeakKeyDictionary

from tensorglass.runtime.builtins.tensors import Tensor, Workspace
from tensorglass.runtime.core.allocators import Storage
from tensorglass.runtime.executable import Builtin, Kernel


class State(StrEnum):
    UNWRITTEN = "not yet written"
    WRITTEN = "written"
    OVERWRITTEN = "overwritten"


@dataclass(eq=False)
class _Entry:
    """A tensor's views share its entry."""

    state: State
    bytes_in_workspace: range | None = None


class Ledger:
    def __init__(self) -> None:
        self._entries = WeakKeyDictionary[Tensor, _Entry]()
        # For each workspace, the tensors whose values are in it now.
        self._occupants = WeakKeyDictionary[Storage, list[_Entry]]()

    def state(self, tensor: Tensor) -> State:
        return self._entry(tensor).state

    def workspace_offset(self, tensor: Tensor) -> int | None:
        if self._entry(tensor).bytes_in_workspace is None:
            return None
        assert isinstance(tensor.owner, Workspace)
        return tensor.address - tensor.owner.address

    def note_builtin(self, name: str, arguments: Sequence[Any], result: Any) -> None:
        match name:
            case Builtin.ALLOC_TENSOR:
                self._entries[result] = _Entry(State.UNWRITTEN)
            case Builtin.TENSOR_AT:
                offset = arguments[1]
                place = range(offset, offset + result.nbytes)
                self._entries[result] = _Entry(State.UNWRITTEN, place)
            case Builtin.RESHAPE | Builtin.RESHAPE_BY | Builtin.TENSOR_IN:
                self._entries[result] = self._entry(arguments[0])
            case Builtin.COPY | Builtin.COPY_TO_DEVICE:
                pairs = zip(tensors_in(arguments[0]), tensors_in(result), strict=True)
                for (_, original), (_, copy) in pairs:
                    self._entries[copy] = _Entry(self.state(original))
            case Builtin.COPY_INTO:
                self.note_writing(result)
                self._entry(result).state = self.state(arguments[0])

    def outputs(self, kernel: Kernel, arguments: Sequence[Any]) -> list[int]:
        """The positions of the arguments that a kernel is about to write.

        Outputs are the last tensors. Unless the kernel says how many it has, they are those at the
        end that are still unwritten, or else the very last one, which is then updated in place.
        """
        tensors = [at for at, each in enumerate(arguments) if isinstance(each, Tensor)]
        count = 0
        while count < len(tensors) and self.state(arguments[tensors[~count]]) is State.UNWRITTEN:
            count += 1
        return tensors[-(kernel.outputs or count or 1) :]

    def note_writing(self, tensor: Tensor) -> None:
        """A kernel starts on this output. Even if it fails, what lay there before is lost."""
        entry = self._entry(tensor)
        if not (ours := entry.bytes_in_workspace):
            return
        assert isinstance(tensor.owner, Workspace)
        remaining = [entry]
        for other in self._occupants.get(tensor.owner.storage, ()):
            if other is entry or not (theirs := other.bytes_in_workspace):
                continue
            if theirs.start < ours.stop and ours.start < theirs.stop:
                other.state = State.OVERWRITTEN
            else:
                remaining.append(other)
        self._occupants[tensor.owner.storage] = remaining

    def note_written(self, tensor: Tensor) -> None:
        self._entry(tensor).state = State.WRITTEN

    def _entry(self, tensor: Tensor) -> _Entry:
        # Arguments, constants and the results of registered functions come with their values.
        return self._entries.setdefault(tensor, _Entry(State.WRITTEN))


def tensors_in(value: Any, name: str = "") -> Iterator[tuple[str, Tensor]]:
    """A tensor, or each one within a tuple, with a name such as "r3[0]"."""
    if isinstance(value, Tensor):
        yield name, value
    elif isinstance(value, tuple):
        for index, field in enumerate(value):
            yield from tensors_in(field, f"{name}[{index}]")
