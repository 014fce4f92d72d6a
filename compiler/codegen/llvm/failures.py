"""Stopping a kernel with an error status. runtime/executable/{kernel,gpu}.py have the rules."""

from tensorglass.compiler.codegen.llvm.writer import FunctionWriter, Operand, literal
from tensorglass.runtime.executable.kernel import CONTEXT_TYPE, ContextField, Failure

_ZERO = literal(0, "i64")


def context_field(out: FunctionWriter, field: ContextField) -> Operand:
    if out.module.processor.is_gpu:  # its status is just the last three fields
        word = field - ContextField.FAILURE
        return out.compute(f"getelementptr i64, ptr %failures, i64 {word}", "ptr", hint="word")
    address = f"getelementptr {CONTEXT_TYPE}, ptr %context, i32 0, i32 {field.value}"
    return out.compute(address, "ptr", hint=f"{field.name.lower()}_field")


def fail_if(
    out: FunctionWriter,
    is_bad: Operand,
    failure: Failure,
    value: Operand = _ZERO,
    limit: Operand = _ZERO,
) -> None:
    """Leave the function if any lane is bad, reporting `value` and `limit` of the first."""
    code = out.module.failures.setdefault(failure, len(out.module.failures) + 1)
    with out.only_if(out.any_lane(is_bad), "failure"):
        with out.only_if(_claim(out, code), "report"):
            for field, number in ((ContextField.VALUE, value), (ContextField.LIMIT, limit)):
                out.do(f"store {_in_first_lane(out, number, is_bad)}, {context_field(out, field)}")
        leave_with_failure(out)


def _claim(out: FunctionWriter, code: int) -> Operand:
    """Several threads may fail at once. Set the code, and tell whether this one was the first."""
    field = context_field(out, ContextField.FAILURE)
    if out.module.processor.is_microcontroller:  # it has one thread, and no 64-bit cmpxchg
        out.do(f"store i64 {code}, {field}")
        return literal(True, "i1")
    number = literal(code, "i64")
    if out.module.processor.is_gpu:  # many calls share one status
        number = out.binary("add", Operand("i64", "%call"), number)
    outcome = out.compute(f"cmpxchg {field}, i64 0, {number} monotonic monotonic", "{ i64, i1 }")
    return out.compute(f"extractvalue {outcome}, 1", "i1")


def leave_if_stopped(out: FunctionWriter) -> None:
    """The caller stops a kernel by setting its `failure`, as does another thread that fails."""
    field = context_field(out, ContextField.FAILURE)
    code = out.compute(f"load atomic i64, {field} monotonic, align 8", "i64", hint="failure")
    with out.only_if(out.binary("icmp ne", code, _ZERO), "stopped"):
        leave_with_failure(out)


def leave_with_failure(out: FunctionWriter) -> None:
    if not out.module.processor.is_gpu:  # a thread returns nothing
        out.do("store i32 1, ptr %status")
    out.do("br label %leave")
    out.start_block(out.names.fresh("unreached"))


def _in_first_lane(out: FunctionWriter, number: Operand, mask: Operand) -> Operand:
    if number.lanes == 1:
        return number
    bits = out.compute(f"bitcast {mask} to i{mask.lanes}", f"i{mask.lanes}")
    lane = out.intrinsic("cttz", bits, literal(True, "i1"))
    return out.compute(f"extractelement {number}, {lane}", number.element)
