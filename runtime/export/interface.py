"""What the C program sees. The header, the example and the run function all follow this."""

from dataclasses import dataclass
from enum import IntEnum

from tensorglass.runtime.core.dtypes import is_signed, size_in_bytes
from tensorglass.runtime.export.names import distinct_identifiers, identifier
from tensorglass.runtime.export.program import Program, Region, Tensor


class Status(IntEnum):
    OK = 0
    NULL_POINTER = 1
    MISALIGNED = 2
    BAD_INDEX = 3
    DIVISION_BY_ZERO = 4
    CHECK_FAILED = 5


@dataclass(frozen=True)
class Port:
    """An input or an output."""

    name: str  # as the model has it
    tensor: Tensor

    @property
    def c_type(self) -> str:
        """What C has no type for is passed as its bits."""
        dtype = self.tensor.dtype
        integer = f"{'' if is_signed(dtype) else 'u'}int{8 * size_in_bytes(dtype)}_t"
        return {"f32": "float", "f64": "double"}.get(dtype, integer)


@dataclass(frozen=True)
class Interface:
    """Each of the three dictionaries is a struct of pointers, by the names of its fields."""

    prefix: str
    pools: dict[str, Region]
    inputs: dict[str, Port]
    outputs: dict[str, Port]
    io_in_workspace: bool

    @property
    def arguments(self) -> dict[str, dict[str, Region]]:
        """The structs that the run function takes, with the region behind each field."""
        if self.io_in_workspace:
            return {"pools": self.pools}
        inputs, outputs = (
            {field: port.tensor.region for field, port in ports.items()}
            for ports in (self.inputs, self.outputs)
        )
        return {"pools": self.pools, "inputs": inputs, "outputs": outputs}

    @property
    def constant_pools(self) -> dict[str, Region]:
        """Those that hold something."""
        return {f: pool for f, pool in self.pools.items() if pool.kind == "constant" and pool.size}

    def macro(self, *words: str) -> str:
        return "_".join([self.prefix, *words]).upper()

    def data_symbol(self, pool: str) -> str:
        return f"{self.prefix}_{pool}_data"


def interface_of(program: Program, name: str) -> Interface:
    taken = {"stack"}  # the fields share one family of macros, and STACK_BYTES is in it

    def ports(tensors: list[tuple[str, Tensor]], fallback: str) -> dict[str, Port]:
        fields = distinct_identifiers((name for name, _ in tensors), fallback, taken)
        return {field: Port(*each) for field, each in zip(fields, tensors, strict=True)}

    fields = distinct_identifiers((pool.name for pool in program.pools), "pool", taken)
    pools = dict(zip(fields, program.pools, strict=True))
    outputs, inputs = ports(program.outputs, "output"), ports(program.inputs, "input")
    return Interface(identifier(name, "model"), pools, inputs, outputs, program.io_in_workspace)
