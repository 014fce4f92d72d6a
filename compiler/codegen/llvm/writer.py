"""Typed LLVM values, and the text of the functions and the module being written."""

import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from tensorglass.compiler.codegen.llvm.debug_lines import DebugLines
from tensorglass.compiler.ir.names import NameSupply
from tensorglass.runtime.core.dtypes import HALVES, is_float, size_in_bytes
from tensorglass.runtime.core.processor import Processor
from tensorglass.runtime.executable.kernel import Failure


@dataclass(frozen=True)
class Operand:
    """An LLVM value. It prints as instructions want it: `<16 x float> %sum`."""

    element: str  # the type of one lane
    text: str
    lanes: int = 1

    @property
    def type(self) -> str:
        return vector_of(self.element, self.lanes)

    def __str__(self) -> str:
        return f"{self.type} {self.text}"


def vector_of(element: str, lanes: int) -> str:
    return element if lanes == 1 else f"<{lanes} x {element}>"


def value_type(dtype: str) -> str:
    return "i1" if dtype == "bool" else memory_type(dtype)


def memory_type(dtype: str) -> str:
    if is_float(dtype) and dtype not in HALVES:
        return "float" if dtype == "f32" else "double"
    return f"i{8 * size_in_bytes(dtype)}"


def literal(value: float, element: str, lanes: int = 1) -> Operand:
    if element in ("float", "double"):
        # LLVM wants the exact bits of a double, and takes decimals only where they are exact.
        is_short = abs(value) < 2**24 and value * 256 == int(value * 256)
        text = f"{value:.8f}".rstrip("0") + "0" if is_short else _bits_of(value)
    else:
        text = ("true" if value else "false") if element == "i1" else str(int(value))
    return Operand(element, text if lanes == 1 else f"splat ({element} {text})", lanes)


def _bits_of(value: float) -> str:
    return "0x" + struct.pack(">d", value).hex().upper()


def overload(operand: Operand) -> str:
    """The suffix that picks an intrinsic's version for a type, such as "v16f32"."""
    element = {"float": "f32", "double": "f64", "ptr": "p0"}.get(operand.element, operand.element)
    return element if operand.lanes == 1 else f"v{operand.lanes}{element}"


@dataclass
class ModuleWriter:
    processor: Processor
    functions: list[str] = field(default_factory=list)
    declarations: dict[str, None] = field(default_factory=dict)
    failures: dict[Failure, int] = field(default_factory=dict)  # each with its code, from 1
    with_lines: bool = False
    names: NameSupply = field(default_factory=NameSupply)  # of the instructions' functions
    debug: DebugLines = field(default_factory=DebugLines)

    def text(self) -> str:
        metadata = ["!0 = !{}", *self.debug.text()]
        return "\n\n".join([*self.functions, "\n".join([*self.declarations, *metadata])]) + "\n"


class FunctionWriter:
    def __init__(self, module: ModuleWriter, name: str, params: list[str]) -> None:
        self.module = module
        self.name = name
        self.statement: int | None = None  # the one whose instructions are being written
        self.names = NameSupply([*params, "entry", "leave", "status"])
        self.block = "entry"
        self.prologue: list[str] = []  # stack slots go here, so that loops do not repeat them
        self.lines: list[str] = []

    def do(self, instruction: str) -> None:
        self.lines.append(self._line(instruction))

    def do_first(self, instruction: str) -> None:
        self.prologue.append(self._line(instruction))

    def _line(self, instruction: str) -> str:
        if not self.module.with_lines or self.statement is None:
            return f"  {instruction}"
        debug = self.module.debug
        return f"  {instruction}, !dbg {debug.location(self.statement, debug.function(self.name))}"

    def finish(self, header: str) -> None:
        if self.module.with_lines:
            header += f" !dbg {self.module.debug.function(self.name)}"
        lines = [f"{header} {{", "entry:", *self.prologue, *self.lines, "}"]
        self.module.functions.append("\n".join(lines))

    def compute(self, instruction: str, element: str, lanes: int = 1, hint: str = "") -> Operand:
        name = "%" + self.names.fresh(hint or re.split("[ .]", instruction)[0])
        self.do(f"{name} = {instruction}")
        return Operand(element, name, lanes)

    def binary(self, opcode: str, left: Operand, right: Operand) -> Operand:
        element = "i1" if opcode.startswith(("icmp", "fcmp")) else left.element
        return self.compute(f"{opcode} {left}, {right.text}", element, left.lanes)

    def convert(self, opcode: str, value: Operand, element: str) -> Operand:
        target = vector_of(element, value.lanes)
        return self.compute(f"{opcode} {value} to {target}", element, value.lanes)

    def select(self, condition: Operand, if_true: Operand, if_false: Operand) -> Operand:
        instruction = f"select {condition}, {if_true}, {if_false}"
        return self.compute(instruction, if_true.element, if_true.lanes)

    def call(
        self, function: str, args: list[Operand], element: str, lanes: int = 1, flags: str = ""
    ) -> Operand:
        """Call an intrinsic or a C function, and declare it."""
        result = vector_of(element, lanes)
        types = ", ".join(arg.type for arg in args)
        self.module.declarations[f"declare {result} @{function}({types})"] = None
        instruction = f"call {flags}{result} @{function}({', '.join(map(str, args))})"
        if element == "void":
            self.do(instruction)
            return Operand("void", "")
        hint = function.removeprefix("llvm.").removeprefix("vector.").split(".")[0]
        return self.compute(instruction, element, lanes, hint)

    def intrinsic(self, name: str, *args: Operand) -> Operand:
        """Call an intrinsic whose result has the type of its first argument."""
        first = args[0]
        return self.call(f"llvm.{name}.{overload(first)}", [*args], first.element, first.lanes)

    def broadcast(self, value: Operand, lanes: int) -> Operand:
        if value.lanes == lanes:
            return value
        if not value.text.startswith("%"):
            return Operand(value.element, f"splat ({value})", lanes)
        vector = vector_of(value.element, lanes)
        first = self.compute(f"insertelement {vector} poison, {value}, i64 0", value.element, lanes)
        shuffle = f"shufflevector {first}, {vector} poison, <{lanes} x i32> zeroinitializer"
        return self.compute(shuffle, value.element, lanes, "broadcast")

    def any_lane(self, mask: Operand) -> Operand:
        if mask.lanes == 1:
            return mask
        return self.call(f"llvm.vector.reduce.or.{overload(mask)}", [mask], "i1")

    def stack_slot(self, type_: str, hint: str, alignment: int = 8) -> Operand:
        name = "%" + self.names.fresh(hint)
        self.do_first(f"{name} = alloca {type_}, align {alignment}")
        return Operand("ptr", name)

    def start_block(self, label: str) -> None:
        self.lines.append(f"{label}:")
        self.block = label

    @contextmanager
    def only_if(self, condition: Operand, hint: str) -> Iterator[None]:
        """What the block writes runs only where the scalar `condition` holds."""
        taken, after = self.names.fresh(hint), self.names.fresh(f"after_{hint}")
        self.do(f"br {condition}, label %{taken}, label %{after}")
        self.start_block(taken)
        yield
        self.do(f"br label %{after}")
        self.start_block(after)
