"""Small kernels and programs written in LLVM IR and bytecode, to test the runtime alone."""

from functools import cache

from tensorglass.runtime.cpu.llvm import compile_object, host_processor
from tensorglass.runtime.executable import (
    Builtin,
    Call,
    Constant,
    Executable,
    Failure,
    Function,
    Kernel,
    Parameter,
    Register,
    Ret,
    TensorSpec,
)
from tensorglass.runtime.executable.kernel import CONTEXT_TYPE
from tensorglass.runtime.vm import VirtualMachine

r0, r1, r2, r3, r4, r5, r6, r7 = map(Register, range(8))


def parallel_kernel(body, declarations=""):
    """Run `body` for each %i below the size in slot 3, with tensors %a, %b and %out.

    The body may branch to %fail, after defining %value.
    """
    fail = f"""
fail:
  %failure.at = getelementptr {CONTEXT_TYPE}, ptr %context, i64 0, i32 2
  %attempt = cmpxchg ptr %failure.at, i64 0, i64 1 monotonic monotonic
  %won = extractvalue {{ i64, i1 }} %attempt, 1
  br i1 %won, label %explain, label %failed
explain:
  %value.at = getelementptr {CONTEXT_TYPE}, ptr %context, i64 0, i32 3
  %limit.at = getelementptr {CONTEXT_TYPE}, ptr %context, i64 0, i32 4
  store i64 %value, ptr %value.at
  store i64 10, ptr %limit.at
  br label %failed
failed:
  ret i32 1"""
    return f"""{declarations}
define internal i32 @task(ptr %args, ptr %context, i64 %begin, i64 %end) {{
entry:
  %tensors = load {{ ptr, ptr, ptr }}, ptr %args
  %a = extractvalue {{ ptr, ptr, ptr }} %tensors, 0
  %b = extractvalue {{ ptr, ptr, ptr }} %tensors, 1
  %out = extractvalue {{ ptr, ptr, ptr }} %tensors, 2
  br label %loop
loop:
  %i = phi i64 [ %begin, %entry ], [ %following, %next ]
{body}
  br label %next
next:
  %following = add i64 %i, 1
  %more = icmp slt i64 %following, %end
  br i1 %more, label %loop, label %done
done:
  ret i32 0
{fail if "%fail" in body else ""}
}}

define i32 @kernel(ptr %args, ptr %context) {{
  %count.at = getelementptr i64, ptr %args, i64 3
  %count = load i64, ptr %count.at
  %fields = load {{ ptr, ptr }}, ptr %context
  %parallel_for = extractvalue {{ ptr, ptr }} %fields, 0
  %pool = extractvalue {{ ptr, ptr }} %fields, 1
  %status = call i32 %parallel_for(ptr %pool, ptr @task, ptr %args, ptr %context, i64 %count)
  ret i32 %status
}}
"""


def elementwise(computation, declarations=""):
    body = f"""
  %a.at = getelementptr float, ptr %a, i64 %i
  %b.at = getelementptr float, ptr %b, i64 %i
  %out.at = getelementptr float, ptr %out, i64 %i
  %x = load float, ptr %a.at
  %y = load float, ptr %b.at
  %z = {computation}
  store float %z, ptr %out.at"""
    return parallel_kernel(body, declarations)


ADD = elementwise("fadd float %x, %y")
MULTIPLY = elementwise("fmul float %x, %y")

# out[i] = a[b[i]], where a has ten elements.
TAKE = parallel_kernel("""
  %b.at = getelementptr i64, ptr %b, i64 %i
  %value = load i64, ptr %b.at
  %inside = icmp ult i64 %value, 10
  br i1 %inside, label %read, label %fail
read:
  %a.at = getelementptr float, ptr %a, i64 %value
  %out.at = getelementptr float, ptr %out, i64 %i
  %x = load float, ptr %a.at
  store float %x, ptr %out.at""")


@cache
def kernel(name, text, failures=(), processor=None):
    object_code = compile_object(text, processor or host_processor())
    return Kernel(name, "kernel", object_code, text, failures)


def tensor(name, dtype, *shape):
    return Parameter(name, TensorSpec(dtype, shape))


def program(parameters, instructions, kernels=(), constants=(), bounds=(), processor=None):
    main = Function("main", tuple(parameters), tuple(instructions), tuple(bounds))
    return Executable([main], constants, kernels, processor or host_processor())


def run(executable, *arrays):
    return VirtualMachine(executable)["main"](*arrays)


def binary_program(binary_kernel, first=("f32", "n"), second=("f32", "n"), result="f32"):
    """main(x, y) applies a kernel, whose result is as long as y."""
    return program(
        [tensor("x", *first), tensor("y", *second)],
        [
            Call(r2, Builtin.DIMENSION, (r1, 0)),
            Call(r3, Builtin.ALLOC_TENSOR, (result, r2)),
            Call(None, binary_kernel.name, (r0, r1, r3, r2), ("node/one", "node/two"), r2),
            Ret(r3),
        ],
        [binary_kernel],
    )


def take_program(kind="index", processor=None):
    take = kernel("take", TAKE, (Failure(kind, "axis 0 of x"),), processor)
    return binary_program(take, ("f32", 10), ("i64", "n"))


def layer_program(weights):
    """main(x) = (x + weights) * x + weights, with the intermediates in a workspace."""
    n = len(weights)
    return program(
        [tensor("x", "f32", n)],
        [
            Call(r1, Builtin.ALLOC_WORKSPACE, (8 * n,)),
            Call(r2, Builtin.TENSOR_AT, (r1, 0, "f32", n)),
            Call(None, "add", (r0, Constant(0), r2, n), ("first",), n),
            Call(r3, Builtin.TENSOR_AT, (r1, 4 * n, "f32", n)),
            Call(None, "multiply", (r2, r0, r3, n), ("second",), n),
            Call(r4, Builtin.ALLOC_TENSOR, ("f32", n)),
            Call(None, "add", (r3, Constant(0), r4, n), ("third",), n),
            Ret(r4),
        ],
        [kernel("add", ADD), kernel("multiply", MULTIPLY)],
        [weights],
    )
