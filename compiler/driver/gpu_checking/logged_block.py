"""Make one block of a launch into a CPU kernel that logs what its threads do to memory.

Before:                         After, as one thread sees it:
    row[t] = x[b, t]                log(site 1, tx, step, checked(b * 64 + tx, n * 64))
                                    log(site 2, tx, step, checked(tx, 64))
                                    row[tx] = x[b * 64 + tx]

A site is one transfer, allocation or barrier. The step stands for the counters of the loops around
it, so the lanes of a warp that have the same site and step make one request together.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import reduce
from operator import and_
from typing import Literal

from tensorglass.compiler.arith.buffer import Buffer
from tensorglass.compiler.arith.expr import Expr, ExprLike, Load, apply, as_expr, cast
from tensorglass.compiler.arith.simplifier import TRUE
from tensorglass.compiler.codegen.simulation import Threads, has_barrier
from tensorglass.compiler.diagnostics.span import Origins
from tensorglass.compiler.driver.gpu_checking.report import IrLine
from tensorglass.compiler.driver.gpu_checking.sites import Transfer, transfers, warp_transfers
from tensorglass.compiler.ir.launches import Launch
from tensorglass.compiler.ir.loops import (
    Allocate,
    Barrier,
    Body,
    For,
    If,
    Kernel,
    Stmt,
    Store,
    map_statements,
)
from tensorglass.runtime.core.dtypes import INDEX

MOST_THREADS = 1 << 16  # An entry's first word is `site * MOST_THREADS + thread`.
ENTRY_WORDS = 3  # that, the step and the element
CAPACITY = 1 << 23  # entries

# These names are no identifiers, so no kernel has them.
LOG = Buffer("the log", (CAPACITY * ENTRY_WORDS,), "i64")
LENGTH = Buffer("the length", (), "i64")

_STEP_FACTOR = 1_000_003  # more than the extent of any loop whose accesses the log can hold

# The transfers of this thread that need not be logged again.
_Known = set[Transfer]


@dataclass(frozen=True)
class Site:
    kind: Literal["transfer", "allocation", "barrier"]
    line: IrLine | None = None
    transfer: Transfer | None = None
    buffer: Buffer | None = None
    decides_barrier: bool = False  # it is read by a condition, or an extent, around a barrier


class LoggedBlock:
    """`kernel` runs one block. The counters of the block loops are among its sizes."""

    def __init__(self, source: Kernel, launch: Launch, lines: Mapping[Origins, IrLine]) -> None:
        self.sites = [Site("barrier")]  # the first is unused: an entry of zeros is no entry
        self.depends_on_data = False
        self._lines = lines
        self._threads = threads = Threads.of(launch, source)
        program = self._logged(threads.program(launch), (), as_expr(0, "i64"), set())
        body = map_statements(threads.taking_turns(program), self._with_marker)
        between_launches = [stmt.buffer for stmt in source.body if isinstance(stmt, Allocate)]
        outputs = (*source.outputs, *between_launches, LOG, LENGTH)
        self.kernel = replace(source, outputs=outputs, body=body)

    def _logged(self, body: Body, masks: tuple[Expr, ...], step: Expr, known: _Known) -> Body:
        logged: list[Stmt] = []
        for stmt in body:
            if isinstance(stmt, For) and stmt.kind == "tensorized":
                pairs = warp_transfers(stmt)
                entries = [s for store, each in pairs for s in self._log(each, store, step, known)]
                logged.append(replace(stmt, body=(*entries, *stmt.body)))
                continue
            for transfer in transfers(stmt, masks):
                logged += self._log(transfer, stmt, step, known)
            if isinstance(stmt, For):
                self.depends_on_data |= stmt.extent.reads_memory
                _forget_all_but_private(known)
                inner_step = step * _STEP_FACTOR + cast(stmt.var, "i64")
                stmt = replace(stmt, body=self._logged(stmt.body, masks, inner_step, set(known)))
            elif isinstance(stmt, If):
                stmt = self._logged_branch(stmt, masks, step, known)
            elif isinstance(stmt, Allocate):
                known -= {each for each in known if each.buffer == stmt.buffer}
            elif isinstance(stmt, Barrier):
                _forget_all_but_private(known)
            logged.append(stmt)
        return tuple(logged)

    def _logged_branch(self, stmt: If, masks: tuple[Expr, ...], step: Expr, known: _Known) -> If:
        self.depends_on_data |= stmt.condition.reads_memory
        if stmt.condition is TRUE:
            return replace(stmt, body=self._logged(stmt.body, masks, step, known))
        sides = []
        for condition, side in ((stmt.condition, stmt.body), (~stmt.condition, stmt.orelse)):
            inner = masks if condition.lanes == 1 else (*masks, condition)
            sides.append(self._logged(side, inner, step, set(known)))
        _forget_all_but_private(known)
        return replace(stmt, body=sides[0], orelse=sides[1])

    def _log(self, transfer: Transfer, stmt: Stmt, step: Expr, known: _Known) -> Body:
        """Nothing for a load that the GPU would not repeat, or a private element met before."""
        is_fixed = not any(each.reads_memory for each in (transfer.first, *transfer.guards))
        self.depends_on_data |= not is_fixed
        if transfer.is_write and not transfer.is_private:
            _forget_all_but_private(known)
        elif transfer in known or replace(transfer, guards=()) in known:
            return ()
        elif is_fixed:
            known |= {transfer, replace(transfer, is_write=False)}
        line, buffer = self._lines[stmt.origins], transfer.buffer
        site = Site("transfer", line, transfer, buffer, has_barrier(stmt))
        first = apply("checked", transfer.first, as_expr(buffer.size - transfer.width + 1))
        entry = self._entry(site, self._threads.number, step, first)
        return (If(reduce(and_, transfer.guards), entry),) if transfer.guards else entry

    def _with_marker(self, stmt: Stmt) -> Stmt | Body:
        if isinstance(stmt, Allocate):
            return (stmt, *self._entry(Site("allocation", buffer=stmt.buffer), as_expr(0)))
        return self._entry(Site("barrier"), as_expr(0)) if isinstance(stmt, Barrier) else stmt

    def _entry(self, site: Site, thread: Expr, *rest: ExprLike) -> Body:
        """If the element is out of bounds, the kernel stops with just the first words written."""
        words = (thread + len(self.sites) * MOST_THREADS, *rest)
        self.sites.append(site)
        length = Load(LENGTH, ())
        start = apply("min", cast(length, INDEX), CAPACITY - 1) * ENTRY_WORDS
        stores = [Store(LOG[start + at], cast(word, "i64")) for at, word in enumerate(words)]
        return (*stores, Store(length, length + 1))


def _forget_all_but_private(known: _Known) -> None:
    known -= {each for each in known if not each.is_private}
