"""The run function as LLVM IR: it checks its pointers, then takes the steps one after another."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count

from tensorglass.runtime.core.dtypes import size_in_bytes
from tensorglass.runtime.executable.kernel import CONTEXT_TYPE, ContextField, Failure
from tensorglass.runtime.export.interface import Interface, Status
from tensorglass.runtime.export.names import llvm_string
from tensorglass.runtime.export.program import (
    CallKernel,
    Clear,
    Copy,
    Else,
    EndIf,
    Program,
    Region,
    Step,
    Tensor,
    Then,
)

_HELPERS = """
; In place of the thread pool: one task covers the whole loop.
define internal i32 @serial_for(ptr %pool, ptr %task, ptr %closure, ptr %context, i64 %count)
    nounwind {
  %status = call i32 %task(ptr %closure, ptr %context, i64 0, i64 %count)
  ret i32 %status
}

define internal void @report(ptr %failure, ptr %message, i64 %value, i64 %limit) nounwind {
  %is_wanted = icmp ne ptr %failure, null
  br i1 %is_wanted, label %fill, label %done
fill:
  %limit_field = getelementptr i64, ptr %failure, i32 1
  %message_field = getelementptr i64, ptr %failure, i32 2
  store i64 %value, ptr %failure
  store i64 %limit, ptr %limit_field
  store ptr %message, ptr %message_field
  br label %done
done:
  ret void
}

declare void @llvm.memmove.p0.p0.i64(ptr, ptr, i64, i1)
declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)
"""

_FAILURES = {
    "index": (Status.BAD_INDEX, "An index is out of range for {}."),
    "division": (Status.DIVISION_BY_ZERO, "Integer division by zero in {}."),
    "assertion": (Status.CHECK_FAILED, "A check failed: {}."),
}


def run_function_text(program: Program, interface: Interface, symbols: dict[str, str]) -> str:
    """`symbols` has the name under which each kernel will be linked."""
    out = _Writer(symbols)
    calls = [step for step in program.steps if isinstance(step, CallKernel)]
    out.start(max((len(call.tensors) + len(call.sizes) for call in calls), default=0))
    for struct, fields in interface.arguments.items():
        out.load_pointers(struct, fields)
    for step in program.steps:
        out.take(step)
    parameters = ", ".join(f"ptr %{name}" for name in [*interface.arguments, "failure"])
    header = f"define i32 @{interface.prefix}_run({parameters}) nounwind {{"
    kernels = [f"declare i32 @{symbol}(ptr, ptr)" for symbol in symbols.values()]
    messages = [
        f"{name} = private constant {llvm_string(text)}" for text, name in out.messages.items()
    ]
    return "\n".join([header, *out.lines, "ret i32 0", "}", *kernels, *messages, _HELPERS])


class _Writer:
    def __init__(self, symbols: dict[str, str]) -> None:
        self.symbols = symbols
        self.lines: list[str] = []
        self.numbers = count()
        self.bases: dict[Region, str] = {}
        self.messages: dict[str, str] = {}
        self.open_branches: list[int] = []

    def compute(self, instruction: str) -> str:
        name = f"%v{next(self.numbers)}"
        self.lines.append(f"{name} = {instruction}")
        return name

    def start(self, slot_count: int) -> None:
        self.lines += [
            f"%slots = alloca [{slot_count} x i64], align 8",
            f"%context = alloca {CONTEXT_TYPE}, align 8",
            f"store {CONTEXT_TYPE} zeroinitializer, ptr %context",
        ]
        self.lines.append(f"store ptr @serial_for, ptr {self.field(ContextField.PARALLEL_FOR)}")

    def field(self, field: ContextField) -> str:
        return self.compute(f"getelementptr {CONTEXT_TYPE}, ptr %context, i32 0, i32 {field.value}")

    def load_pointers(self, struct: str, fields: dict[str, Region]) -> None:
        """A region of no bytes is never touched, so its pointer is not even read."""
        if any(region.size for region in fields.values()):
            with self.leaving_if(f"icmp eq ptr %{struct}, null"):
                self.fail(Status.NULL_POINTER, f"{struct} is null.")
        for position, (field, region) in enumerate(fields.items()):
            if not region.size:
                continue
            slot = self.compute(f"getelementptr ptr, ptr %{struct}, i32 {position}")
            base = self.bases[region] = self.compute(f"load ptr, ptr {slot}")
            with self.leaving_if(f"icmp eq ptr {base}, null"):
                self.fail(Status.NULL_POINTER, f"{struct}->{field} is null.")
            address = self.compute(f"ptrtoint ptr {base} to i64")
            excess = self.compute(f"urem i64 {address}, {region.alignment}")
            with self.leaving_if(f"icmp ne i64 {excess}, 0"):
                message = f"{struct}->{field} is not aligned to {region.alignment} bytes."
                self.fail(Status.MISALIGNED, message)

    def address(self, tensor: Tensor) -> str:
        base = self.bases.get(tensor.region, "null")
        return self.compute(f"getelementptr i8, ptr {base}, i64 {tensor.offset}")

    def take(self, step: Step) -> None:
        pointers = [f"ptr {self.address(tensor)}" for tensor in step.tensors]
        match step:
            case CallKernel():
                self.call_kernel(step, [*pointers, *(f"i64 {size}" for size in step.sizes)])
            case Copy((source, _)):
                arguments = f"{pointers[1]}, {pointers[0]}, i64 {source.nbytes}, i1 false"
                self.lines.append(f"call void @llvm.memmove.p0.p0.i64({arguments})")
            case Clear((tensor,)):
                arguments = f"{pointers[0]}, i8 0, i64 {tensor.nbytes}, i1 false"
                self.lines.append(f"call void @llvm.memset.p0.i64({arguments})")
            case Then((condition,)):
                integer = f"i{8 * size_in_bytes(condition.dtype)}"
                value = self.compute(f"load {integer}, {pointers[0]}")
                holds = self.compute(f"icmp ne {integer} {value}, 0")
                self.open_branches.append(n := next(self.numbers))
                self.lines += [f"br i1 {holds}, label %then{n}, label %else{n}", f"then{n}:"]
            case Else():
                n = self.open_branches[-1]
                self.lines += [f"br label %end{n}", f"else{n}:"]
            case EndIf():
                n = self.open_branches.pop()
                self.lines += [f"br label %end{n}", f"end{n}:"]

    def call_kernel(self, call: CallKernel, arguments: list[str]) -> None:
        # A slot has 64 bits everywhere. A 32-bit address fills its first half, and is read there.
        for position, argument in enumerate(arguments):
            slot = self.compute(f"getelementptr i64, ptr %slots, i32 {position}")
            self.lines.append(f"store {argument}, ptr {slot}")
        self.compute(f"call i32 @{self.symbols[call.kernel.name]}(ptr %slots, ptr %context)")
        for code, failure in enumerate(call.kernel.failures, start=1):
            with self.leaving_if(f"icmp eq i64 {self.read(ContextField.FAILURE)}, {code}"):
                value, limit = self.read(ContextField.VALUE), self.read(ContextField.LIMIT)
                self.fail(*_explained(failure, call.origins), value, limit)

    def read(self, field: ContextField) -> str:
        return self.compute(f"load i64, ptr {self.field(field)}")

    @contextmanager
    def leaving_if(self, test: str) -> Iterator[None]:
        """What the block writes runs only if the test holds, and must return."""
        is_bad, n = self.compute(test), next(self.numbers)
        self.lines += [f"br i1 {is_bad}, label %bad{n}, label %good{n}", f"bad{n}:"]
        yield
        self.lines.append(f"good{n}:")

    def fail(self, status: Status, message: str, value: str = "0", limit: str = "0") -> None:
        name = self.messages.setdefault(message, f"@message.{len(self.messages)}")
        self.lines += [
            f"call void @report(ptr %failure, ptr {name}, i64 {value}, i64 {limit})",
            f"ret i32 {status.value}",
        ]


def _explained(failure: Failure, origins: tuple[str, ...]) -> tuple[Status, str]:
    status, template = _FAILURES[failure.kind]
    place = f" ({', '.join(origins)})" if origins else ""
    return status, template.format(failure.description.rstrip(".") + place)
