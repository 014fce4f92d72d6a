"""The control-flow graphs of real kernels: from their loops, or from the LLVM IR made of those."""

import re

from tensorglass.compiler.arith.expr import Expr
from tensorglass.compiler.arith.walk import loads
from tensorglass.compiler.codegen.llvm.kernels import ENTRY_SYMBOL, generate_llvm
from tensorglass.compiler.driver.build import lower
from tensorglass.compiler.ir.loops import Body, For, If, Kernel, Store, expressions
from tensorglass.compiler.target import Target
from tensorglass.compiler.text.parser import parse
from tensorglass.workbench.course.catalog.flow_graphs import ENTRY, FlowGraph, Statement
from tensorglass.workbench.session.llvm_passes import blocks_of, functions_of

# Each has a variable called `total`, for which lesson 7 places phis.
KERNELS = (
    """
    @kernel
    def climb(x: f32[n], y: Out[f32[1]]):
        previous = 0.0
        total = 0.0
        rises = 0.0
        for i in range(n):
            current = x[i]
            if current > previous:
                total = total + current - previous
                rises = rises + 1.0
            previous = current
        y[0] = total
    """,
    """
    @kernel
    def row_lengths(x: f32[m, n], y: Out[f32[m]]):
        longest = 0.0
        for i in range(m):
            total = 0.0
            for k in range(n):
                total = total + x[i, k] * x[i, k]
            if total > 0.0:
                y[i] = sqrt(total)
            else:
                y[i] = 0.0
            longest = max(longest, total)
    """,
    """
    @kernel
    def delayed(x: f32[n], y: Out[f32[n]]):
        old = 1.0
        older = 0.0
        total = 0.0
        old = 0.0
        for i in range(n):
            y[i] = total
            if x[i] < 0.0:
                total = older
            elif x[i] > 1.0:
                total = total + older
            older = old
            old = x[i]
        for j in range(n):
            if y[j] > total:
                y[j] = total
    """,
)


def flow_of_loops(text: str) -> FlowGraph:
    """Its variables are the kernel's scalars and counters. Arrays and sizes are left out."""
    [kernel] = parse(text).kernels
    builder = _Builder(kernel)
    builder.add(kernel.body, ENTRY)
    return builder.graph


class _Builder:
    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.graph = FlowGraph({ENTRY: []}, {ENTRY: []})

    def add(self, body: Body, block: str) -> str:
        """Append statements to a block. Return the block in which they end."""
        statements, successors = self.graph.statements, self.graph.successors
        for stmt in body:
            read = self._read_by(*expressions(stmt))
            match stmt:
                case Store(target):
                    statements[block].append((None if target.indices else target.buffer.name, read))
                case If():
                    statements[block].append((None, read))
                    ends = [self.add(stmt.body, self._new_block("then", block)), block]
                    if stmt.orelse:
                        ends[1] = self.add(stmt.orelse, self._new_block("else", block))
                    block = self._new_block("join", *ends)
                case For(var):
                    statements[block].append((var.name, ()))
                    test = self._new_block("test", block)
                    statements[test].append((None, (var.name, *read)))
                    end = self.add(stmt.body, self._new_block("body", test))
                    statements[end].append((var.name, (var.name,)))
                    successors[end].append(test)
                    block = self._new_block("after", test)
        return block

    def _new_block(self, role: str, *predecessors: str) -> str:
        block = f"{role}{len(self.graph.successors)}"
        self.graph.statements[block], self.graph.successors[block] = [], []
        for each in predecessors:
            self.graph.successors[each].append(block)
        return block

    def _read_by(self, *exprs: Expr) -> tuple[str, ...]:
        scalars = {load.buffer.name for load in loads(*exprs) if not load.indices}
        counters = {var for expr in exprs for var in expr.variables} - set(self.kernel.sizes)
        return tuple(sorted(scalars | {var.name for var in counters}))


def flow_of_llvm(text: str, variable: str) -> FlowGraph:
    """The blocks that LLVM is given for a kernel. Their only statements are a variable's stores."""
    target = Target("cpu -arch=x86-64-v3")
    [kernel] = lower(parse(text), target).kernels
    blocks = blocks_of(functions_of(generate_llvm(kernel, target.processor)[0])[ENTRY_SYMBOL])
    store = re.compile(rf"\s*store .*, ptr %{variable}\b")
    statements: dict[str, list[Statement]] = {
        block.name: [(variable, ()) for line in block.instructions if store.match(line.text)]
        for block in blocks
    }
    return FlowGraph(statements, {block.name: block.successors for block in blocks}).pruned()
