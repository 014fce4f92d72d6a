"""The compiled program as data: what the compiler writes and the virtual machine reads."""

from tensorglass.runtime.executable.bytecode import (
    Bound,
    Call,
    Constant,
    Function,
    Goto,
    If,
    Instruction,
    Operand,
    Parameter,
    PlainSpec,
    Register,
    Ret,
    Spec,
    TensorSpec,
    TupleSpec,
)
from tensorglass.runtime.executable.executable import Executable, load
from tensorglass.runtime.executable.gpu import GpuCode, Launch
from tensorglass.runtime.executable.kernel import Failure, Kernel
from tensorglass.runtime.executable.pools import MappedTensor, Pool, Pools
from tensorglass.runtime.executable.signatures import Builtin

__all__ = [
    "Bound",
    "Builtin",
    "Call",
    "Constant",
    "Executable",
    "Failure",
    "Function",
    "Goto",
    "GpuCode",
    "If",
    "Instruction",
    "Kernel",
    "Launch",
    "MappedTensor",
    "Operand",
    "Parameter",
    "PlainSpec",
    "Pool",
    "Pools",
    "Register",
    "Ret",
    "Spec",
    "TensorSpec",
    "TupleSpec",
    "load",
]
