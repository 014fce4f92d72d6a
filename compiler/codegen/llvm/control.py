"""A loop as LLVM's basic blocks."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TypeVar

from tensorglass.compiler.codegen.llvm.expressions import Scope
from tensorglass.compiler.codegen.llvm.failures import leave_if_stopped
from tensorglass.compiler.codegen.llvm.writer import FunctionWriter, Operand, literal
from tensorglass.compiler.ir.loops import For

AnyScope = TypeVar("AnyScope", bound=Scope)


@contextmanager
def counted_loop(loop: For, begin: Operand, end: Operand, scope: AnyScope) -> Iterator[AnyScope]:
    """What the block writes runs once for each value of the counter, in the scope that it gets."""
    out, name = scope.out, loop.var.name
    counter = Operand("i64", "%" + out.names.fresh(name))
    following = Operand("i64", "%" + out.names.fresh(f"{name}_next"))
    top, bottom, after = (out.names.fresh(f"{part}_{name}") for part in ("for", "next", "end"))
    entering = out.block
    out.do(f"br {out.binary('icmp slt', begin, end)}, label %{top}, label %{after}")
    out.start_block(top)
    out.do(f"{counter.text} = phi i64 [{begin.text}, %{entering}], [{following.text}, %{bottom}]")
    inner = replace(scope.nested(), bounds=scope.bounds.within(loop.var, loop.extent))
    inner.lasting[loop.var] = counter
    yield inner
    out.do(f"br label %{bottom}")
    out.start_block(bottom)
    out.do(f"{following.text} = add nsw {counter}, 1")
    out.do(f"br {out.binary('icmp slt', following, end)}, label %{top}, label %{after}")
    out.start_block(after)


@contextmanager
def stoppable_chunks(
    out: FunctionWriter, begin: Operand, end: Operand, length: int
) -> Iterator[tuple[Operand, Operand]]:
    """Cut a range into chunks, and look for a request to stop before each. The block gets one."""
    first, last = (Operand("i64", "%" + out.names.fresh(f"chunk_{x}")) for x in ("begin", "end"))
    top, bottom, after = (out.names.fresh(f"{part}_chunk") for part in ("for", "next", "end"))
    entering = out.block
    out.do(f"br label %{top}")
    out.start_block(top)
    out.do(f"{first.text} = phi i64 [{begin.text}, %{entering}], [{last.text}, %{bottom}]")
    leave_if_stopped(out)
    ahead = out.binary("add nsw", first, literal(length, "i64"))
    out.do(f"{last.text} = select {out.binary('icmp slt', ahead, end)}, {ahead}, {end}")
    yield first, last
    out.do(f"br label %{bottom}")
    out.start_block(bottom)
    out.do(f"br {out.binary('icmp slt', last, end)}, label %{top}, label %{after}")
    out.start_block(after)
