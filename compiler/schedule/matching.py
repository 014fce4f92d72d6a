"""Whether a loop nest computes what an instruction's description does.

    for i in range(4):                      for row in range(4):
        c[i] = c[i] + a[i]                      y[t, row] = y[t, row] + x[t * 4 + row]

The two are walked side by side. They must be the same but for names, and for one offset into each
buffer that stands still while the nest runs: here c is y from [t, 0], and a is x from [t * 4].
"""

from dataclasses import dataclass, field, replace

from tensorglass.compiler.arith.buffer import Buffer
from tensorglass.compiler.arith.expr import Apply, Cast, Expr, Load, Var
from tensorglass.compiler.arith.polynomial import Polynomial, polynomial_of
from tensorglass.compiler.arith.walk import substitute
from tensorglass.compiler.ir.accesses import written_buffers
from tensorglass.compiler.ir.loops import Allocate, Body, For, If, Kernel, Stmt, Store, walk
from tensorglass.compiler.ir.simplify_loops import simplify_body
from tensorglass.runtime.core.dtypes import INDEX


class MismatchError(Exception):
    """Says how a nest differs from a description."""


def matched(nest: For, instruction: Kernel) -> For:
    """The nest, with each loop marked as the description's is. Raises `MismatchError`."""
    description = simplify_body(instruction.body)
    moving = {stmt.var for stmt in walk((nest,)) if isinstance(stmt, For)}
    matcher = _Matcher(instruction, moving)
    [result] = matcher.bodies((nest,), description)
    matcher.require_no_aliasing(written_buffers(description))
    assert isinstance(result, For)
    return result


@dataclass
class _Matcher:
    """In each method, `found` is the nest's part and `wanted` is the description's."""

    instruction: Kernel
    moving: set[Var]  # the counters of the nest
    # What the description's counters and buffers stand for.
    counters: dict[Var, Expr] = field(default_factory=dict)
    windows: dict[Buffer, tuple[Buffer, list[Polynomial]]] = field(default_factory=dict)

    def bodies(self, found: Body, wanted: Body) -> Body:
        if len(found) != len(wanted):
            raise _differs(_outline(*found), _outline(*wanted))
        return tuple(map(self.statements, found, wanted))

    def statements(self, found: Stmt, wanted: Stmt) -> Stmt:
        match found, wanted:
            case For() as found, For() as wanted:
                if found.kind not in ("serial", wanted.kind):
                    raise MismatchError(f"{found.var} is already {found.kind}")
                if found.extent is not substitute(wanted.extent, self.counters):
                    raise _differs(_outline(found), _outline(wanted))
                self.counters[wanted.var] = found.var
                return replace(found, kind=wanted.kind, body=self.bodies(found.body, wanted.body))
            case If() as found, If() as wanted:
                self.exprs(found.condition, wanted.condition)
                taken = self.bodies(found.body, wanted.body)
                return replace(found, body=taken, orelse=self.bodies(found.orelse, wanted.orelse))
            case Store() as found, Store() as wanted:
                self.elements(found.target, wanted.target)
                self.exprs(found.value, wanted.value)
                return found
            case Allocate(own), Allocate(described) if own.shape == described.shape:
                self.windows[described] = own, [Polynomial()] * own.rank
                return found
        raise _differs(_outline(found), _outline(wanted))

    def exprs(self, found: Expr, wanted: Expr) -> None:
        match found, wanted:
            case Load() as found, Load() as wanted:
                self.elements(found, wanted)
            case _ if not wanted.reads_memory:
                if not _is_equal(found, substitute(wanted, self.counters)):
                    raise _differs(f"`{found}`", f"`{wanted}`")
            case Apply() as found, Apply() as wanted if found.op == wanted.op:
                for pair in zip(found.operands, wanted.operands, strict=True):
                    self.exprs(*pair)
            case Cast(own), Cast(described) if found.dtype == wanted.dtype:
                self.exprs(own, described)
            case _:
                raise _differs(f"`{found}`", f"`{wanted}`")

    def elements(self, found: Load, wanted: Load) -> None:
        buffer, param = found.buffer, wanted.buffer
        if buffer.dtype != param.dtype:
            raise MismatchError(
                f"{buffer.name} is {buffer.dtype}, but {param.name} is {param.dtype}"
            )
        scope = buffer.scope or "global"
        if param in self.instruction.params and param.scope not in ("", scope):
            raise MismatchError(
                f"{buffer.name} is in the scope {scope}, but {param.name} must be in {param.scope}"
            )
        window = buffer, self.offsets(found, wanted)
        if self.windows.setdefault(param, window) != window:
            raise MismatchError(f"`{found}` lies apart from the other uses of {param.name}")

    def offsets(self, found: Load, wanted: Load) -> list[Polynomial]:
        """A parameter lies along the last axes of its buffer."""
        leading = len(found.indices) - len(wanted.indices)
        is_flat = any(len(each.indices) != each.buffer.rank for each in (found, wanted))
        if leading < 0 or is_flat:
            raise MismatchError(f"`{found}` does not have the axes of `{wanted}`")
        renamed = [polynomial_of(substitute(index, self.counters)) for index in wanted.indices]
        pairs = zip(found.indices, [Polynomial()] * leading + renamed, strict=True)
        offsets = [polynomial_of(index) - described for index, described in pairs]
        for atom in (atom for offset in offsets for atom in offset.atoms):
            if atom.reads_memory or atom.lanes > 1 or atom.variables & self.moving:
                raise MismatchError(f"`{found}` is not `{wanted}` plus a fixed offset")
        return offsets

    def require_no_aliasing(self, written: set[Buffer]) -> None:
        """Hardware may read and write its operands in any order."""
        for param, (buffer, _) in self.windows.items():
            for other, (shared, _) in self.windows.items():
                if param in written and other != param and shared == buffer:
                    raise MismatchError(
                        f"{buffer.name} would be both {param.name}, which is written, "
                        f"and {other.name}"
                    )


def _is_equal(left: Expr, right: Expr) -> bool:
    if left.dtype == right.dtype == INDEX:
        return polynomial_of(left) == polynomial_of(right)
    if isinstance(left, Apply) and isinstance(right, Apply) and left.op == right.op:
        return all(map(_is_equal, left.operands, right.operands))
    if isinstance(left, Cast) and isinstance(right, Cast) and left.dtype == right.dtype:
        return _is_equal(left.value, right.value)
    return left is right


def _differs(found: str, wanted: str) -> MismatchError:
    return MismatchError(f"the nest has {found} where the instruction has {wanted}")


def _outline(*body: Stmt) -> str:
    def head(stmt: Stmt) -> str:
        match stmt:
            case For(var, extent):
                return f"`for {var} in range({extent})`"
            case If(condition):
                return f"`if {condition}`"
            case Store(target):
                return f"a store to `{target}`"
            case Allocate(buffer):
                return f"an alloc of shape {buffer.shape}"
        return "a prefetch"

    return " and ".join(map(head, body)) or "nothing"
