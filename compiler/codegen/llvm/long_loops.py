"""Which loops look out for a request to stop, so that Ctrl-C can end a long kernel.

    for i in range(n):                 may be long: it looks at the start of each trip
        for j in range(64):            64 * 256 trips are soon over
            for k in range(256): ...
        for k in range(n):             it walks along x, so it ends when x does
            total += x[i, k]
    for i in range(10**12):            long, with short trips: it looks between chunks of them
        total = total * 0.5 + 1.0

So the innermost loops, where the time goes, are the same as without. Time is counted in steps,
which are the stores and the operations on loaded values.
"""

from math import inf

from tensorglass.compiler.arith.bounds import Bounds
from tensorglass.compiler.arith.expr import Expr
from tensorglass.compiler.arith.polynomial import polynomial_of
from tensorglass.compiler.arith.walk import loads, subexpressions
from tensorglass.compiler.ir.loops import Body, For, If, Kernel, Stmt, Store, walk
from tensorglass.runtime.executable.kernel import Duration

_LONG_STEPS = 2**27  # a fraction of a second
_LIGHT_STEPS = 512  # A look before each trip would slow down a loop with fewer in its body.
_CHUNK_STEPS = 2**16


class LongLoops:
    def __init__(self, kernel: Kernel) -> None:
        self._trips_between_looks: dict[int, int] = {}  # by the identity of the loop
        self.duration: Duration = "brief"
        self._steps(kernel.body, Bounds())

    def trips_between_looks(self, loop: For) -> int | None:
        """None for a loop that never looks."""
        return self._trips_between_looks.get(id(loop))

    def _steps(self, body: Body, bounds: Bounds) -> float:
        """The most that a body can take. On the way, note its long loops."""
        steps = 0.0
        for stmt in body:
            match stmt:
                case Store(_, value):
                    steps += 1 + sum(1 for _ in subexpressions(value, only=_reads_memory))
                case If(condition, then, orelse):
                    steps += 1 + max(self._steps(then, bounds), self._steps(orelse, bounds))
                    if condition.reads_memory and any(map(self._is_long, walk((stmt,)))):
                        self.duration = "data"
                case For():
                    steps += self._loop_steps(stmt, bounds)
        return steps

    def _loop_steps(self, loop: For, bounds: Bounds) -> float:
        each_trip = 1 + self._steps(loop.body, bounds.within(loop.var, loop.extent))
        trips = max(bounds.interval(polynomial_of(loop.extent))[1], 1)
        is_light = each_trip < _LIGHT_STEPS
        if trips * each_trip > _LONG_STEPS and not (trips == inf and is_light and _walks(loop)):
            self._trips_between_looks[id(loop)] = _CHUNK_STEPS // int(each_trip) if is_light else 1
            extents = (stmt.extent for stmt in walk((loop,)) if isinstance(stmt, For))
            if any(map(_reads_memory, extents)):
                self.duration = "data"
            elif self.duration == "brief":
                self.duration = "sizes"
        return trips * each_trip

    def _is_long(self, stmt: Stmt) -> bool:
        return id(stmt) in self._trips_between_looks


def _reads_memory(expr: Expr) -> bool:
    return expr.reads_memory


def _walks(loop: For) -> bool:
    """Whether each trip goes on to another element of some buffer."""
    stores = (stmt for stmt in walk(loop.body) if isinstance(stmt, Store))
    accesses = (access for each in stores for access in (each.target, *loads(each.value)))
    indices = (index for access in accesses for index in access.indices)
    return any(loop.var in polynomial_of(index).atoms for index in indices)
