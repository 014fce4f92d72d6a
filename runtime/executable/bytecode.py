"""The four instructions of the virtual machine, and the functions made of them.

A register holds a size (an integer), a tensor, a workspace, a tuple or a closure. A function's
first registers hold its arguments. Registers may be written more than once.
"""

from dataclasses import dataclass
from enum import StrEnum

from tensorglass.runtime.core.once import cached_property


@dataclass(frozen=True)
class Register:
    index: int


@dataclass(frozen=True)
class Constant:
    """A tensor of the executable's constant pool."""

    index: int


# An int is an immediate size. A str is a dtype, a name or a message for a builtin.
Operand = Register | Constant | int | str


@dataclass(frozen=True)
class Call:
    """Call a kernel, a builtin or a bytecode function, and put the result in `dst`, if any.

    Equal kernels are shared, so what belongs to one call site is kept here: `origins` are the
    ONNX nodes or source places that it came from, and `flops` its useful operations. `device` says
    where a kernel runs or a builtin allocates, as in "cpu:1/A". Empty means the primary device.
    """

    dst: Register | None
    function: str
    args: tuple[Operand, ...] = ()
    origins: tuple[str, ...] = ()
    flops: int | Register = 0
    device: str = ""


@dataclass(frozen=True)
class Ret:
    result: Register


@dataclass(frozen=True)
class Goto:
    """Jump `offset` instructions, counted from this one."""

    offset: int


@dataclass(frozen=True)
class If:
    """Fall through if `condition` holds a non-zero size. Otherwise jump like `Goto`."""

    condition: Register
    offset: int


Instruction = Call | Ret | Goto | If


@dataclass(frozen=True)
class TensorSpec:
    """What a tensor argument must be.

    Each dimension is a number, the name of a symbol, or None if the bytecode checks it.
    """

    dtype: str
    shape: tuple[int | str | None, ...]

    def __str__(self) -> str:
        sizes = ", ".join("?" if size is None else str(size) for size in self.shape)
        return f"{self.dtype}[{sizes}]"


@dataclass(frozen=True)
class TupleSpec:
    fields: tuple["Spec", ...]

    def __str__(self) -> str:
        return f"tuple[{', '.join(map(str, self.fields))}]"


class PlainSpec(StrEnum):
    SIZE = "size"  # the value of the symbol that has the parameter's name
    CLOSURE = "closure"


Spec = TensorSpec | TupleSpec | PlainSpec


@dataclass(frozen=True)
class Parameter:
    name: str
    spec: Spec
    device: str = ""  # as in a Call


@dataclass(frozen=True)
class Bound:
    """The values that a symbol may take. Both ends are included."""

    symbol: str
    lower: int = 0
    upper: int | None = None

    def __str__(self) -> str:
        upper = "" if self.upper is None else f" <= {self.upper}"
        return f"{self.lower} <= {self.symbol}{upper}"


@dataclass(frozen=True)
class Function:
    name: str
    parameters: tuple[Parameter, ...]
    instructions: tuple[Instruction, ...]
    bounds: tuple[Bound, ...] = ()

    @cached_property
    def calls(self) -> tuple[Call, ...]:
        return tuple(each for each in self.instructions if isinstance(each, Call))

    @cached_property
    def register_count(self) -> int:
        written = [call.dst.index + 1 for call in self.calls if call.dst is not None]
        return max([len(self.parameters), *written])
