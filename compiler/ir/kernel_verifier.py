"""Checks that a kernel is well formed. Whether its indices stay in range is another question."""

from typing import NoReturn, get_args

from tensorglass.compiler.arith.buffer import PRIVATE_SCOPES, Buffer, is_scope
from tensorglass.compiler.arith.dims import as_dim, symbols_of
from tensorglass.compiler.arith.expr import Apply, Cast, Const, Expr, Load, Ramp, Var, apply
from tensorglass.compiler.arith.scalar_ops import SCALAR_OPS
from tensorglass.compiler.diagnostics.errors import DiagnosticError, located_at
from tensorglass.compiler.ir.gpu import misplaced_statements
from tensorglass.compiler.ir.loops import (
    Allocate,
    Barrier,
    Body,
    For,
    If,
    Kernel,
    LoopKind,
    Prefetch,
    Stmt,
    Store,
)
from tensorglass.compiler.ir.names import is_identifier
from tensorglass.compiler.ir.values import TensorType
from tensorglass.runtime.core.dtypes import DTYPES, INDEX, size_in_bytes

MAX_LANES = 256


def verify_kernel(kernel: Kernel) -> None:
    with located_at(kernel.origins):
        _KernelVerifier(kernel).run()


def same_layout(first: Buffer, second: Buffer) -> bool:
    """Whether their elements would lie exactly on top of each other."""
    same_width = size_in_bytes(first.dtype) == size_in_bytes(second.dtype)
    return same_width and first.size == second.size


class _KernelVerifier:
    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.stmt: Stmt | None = None  # the one being checked
        self.buffers: dict[str, Buffer] = {}
        self.sizes: frozenset[Var] = frozenset()
        self.variables: frozenset[Var] = frozenset()  # the sizes, and the counters in scope
        # Each expression found well typed, with the buffers that it reads.
        self.checked: dict[Expr, tuple[Buffer, ...]] = {}

    def fail(self, cause: str, remedy: str = "") -> NoReturn:
        origins = getattr(self.stmt, "origins", ())
        raise DiagnosticError(
            f"In the kernel {self.kernel.name}: {cause}", origins[0] if origins else None, remedy
        )

    def check_sharing(self) -> None:
        kernel = self.kernel
        if type(kernel.scratch) is not int or not 0 <= kernel.scratch <= len(kernel.outputs):
            self.fail("scratch must be a number of its outputs.")
        if not isinstance(kernel.in_place, tuple):
            self.fail("in_place must be a tuple of positions of inputs.")
        for at in kernel.in_place:
            is_input = type(at) is int and 0 <= at < len(kernel.inputs) and kernel.outputs
            if not is_input or not same_layout(kernel.inputs[at], kernel.outputs[0]):
                self.fail(f"input {at!r} cannot share the first output's bytes.", "Drop in_place.")

    def run(self) -> None:
        self.check_form(self.kernel.body)
        self.stmt = None
        self.check_sharing()
        shapes = [dim for buffer in self.kernel.params for dim in buffer.shape]
        self.sizes = self.variables = frozenset((*self.kernel.sizes, *symbols_of(shapes)))
        for name in (self.kernel.name, *(var.name for var in self.sizes)):
            self.check_name(name)
        for buffer in self.kernel.params:
            if buffer.name in self.buffers:
                self.fail(f"two parameters are called {buffer.name}.", "Rename one.")
            if buffer.scope in PRIVATE_SCOPES:
                cause = f"the parameter {buffer.name} cannot be in the scope {buffer.scope}."
                self.fail(cause, "Only alloc(...) gives that scope. Leave it out, or name another.")
            if buffer.dtype == INDEX:
                self.fail(f"the parameter {buffer.name} is not a tensor in global memory.")
            self.declare(buffer)
        self.check_body(self.kernel.body, mask_lanes=1)
        for stmt, cause, remedy in misplaced_statements(self.kernel.body):
            self.stmt = stmt
            self.fail(cause, remedy)

    def check_form(self, body: Body) -> None:
        """Everything else takes for granted that statements are made of the right classes."""
        if not isinstance(body, tuple):
            self.fail(f"a body is a {type(body).__name__}.", "Make it a tuple of statements.")
        for stmt in body:
            self.stmt = stmt
            match stmt:
                case For(Var(), Expr(), inner, kind) if kind in get_args(LoopKind):
                    self.check_form(inner)
                case If(Expr(), inner, orelse):
                    self.check_form(inner)
                    self.check_form(orelse)
                case Store(Load(), Expr()) | Allocate(Buffer()) | Prefetch(Buffer(), Expr()):
                    pass
                case Barrier():
                    pass
                case _:
                    remedy = "Build it from expressions; tg.arith.const wraps a number."
                    self.fail(f"a {type(stmt).__name__} is not a well-formed statement.", remedy)

    def check_name(self, name: str) -> None:
        if not is_identifier(name):
            self.fail(f"{name!r} cannot be a name.", "Use letters, digits and underscores.")

    def declare(self, buffer: Buffer) -> None:
        self.check_name(buffer.name)
        if not is_scope(buffer.scope) or buffer.dtype not in (INDEX, *DTYPES):
            self.fail(f"{buffer.name} has an unknown scope or dtype.")
        if buffer.rank == 0 and Var(buffer.name) in self.variables:
            self.fail(f"{buffer.name} names both a scalar and a size or counter.", "Rename one.")
        for dim in buffer.shape:
            if isinstance(dim, Expr) and (dim.reads_memory or not dim.variables <= self.sizes):
                cause = f"the shape of {buffer.name} depends on a loop counter or on data."
                self.fail(cause, "Allocate for the largest case.")
        try:
            TensorType(buffer.shape, "i8")
        except DiagnosticError:
            self.fail(f"{buffer.name} cannot have the shape {buffer.shape}.")
        if any(as_dim(dim) != dim for dim in buffer.shape):
            self.fail(f"the shape of {buffer.name} is not in normal form.", "Apply as_dim to it.")
        self.buffers[buffer.name] = buffer

    def check_body(self, body: Body, mask_lanes: int) -> None:
        outside = self.buffers
        if any(isinstance(stmt, Allocate) for stmt in body):
            self.buffers = dict(outside)
        for stmt in body:
            self.stmt = stmt
            match stmt:
                case For():
                    self.check_loop(stmt, mask_lanes)
                case If():
                    self.check_branch(stmt, mask_lanes)
                case Store():
                    self.check_store(stmt, mask_lanes)
                case Prefetch(buffer, index):
                    self.check_expr(index)
                    if buffer not in self.kernel.inputs or index.dtype != INDEX:
                        self.fail("prefetch takes an element of an input.")
                case Allocate(buffer):
                    if any(buffer.name == param.name for param in self.kernel.params):
                        self.fail(f"{buffer.name} is already a parameter.", "Choose another name.")
                    self.declare(buffer)
        self.buffers = outside

    def check_loop(self, loop: For, mask_lanes: int) -> None:
        self.check_name(loop.var.name)
        if loop.kind == "tensorized":
            self.check_name(loop.instruction)
        elif loop.instruction:
            self.fail(f"the {loop.kind} loop {loop.var} names an instruction.", "Tensorize it.")
        self.check_expr(loop.extent)
        if loop.extent.dtype != INDEX or loop.extent.lanes > 1:
            self.fail(f"the extent `{loop.extent}` is not a single index.")
        namesake = self.buffers.get(loop.var.name)
        if loop.var in self.variables or (namesake is not None and namesake.rank == 0):
            cause = f"the counter {loop.var} hides a size, a scalar or another counter."
            self.fail(cause, "Choose another name.")
        outside = self.variables
        self.variables = outside | {loop.var}
        self.check_body(loop.body, mask_lanes)
        self.variables = outside

    def check_branch(self, branch: If, mask_lanes: int) -> None:
        condition = branch.condition
        self.check_expr(condition)
        if condition.dtype != "bool":
            cause = f"a condition must be a bool, but `{condition}` is {condition.dtype}."
            self.fail(cause, "Compare it with something, as in `x != 0`.")
        if len({condition.lanes, mask_lanes} - {1}) > 1:
            self.fail(f"`{condition}` has {condition.lanes} lanes, under a mask of {mask_lanes}.")
        self.check_body(branch.body, max(mask_lanes, condition.lanes))
        self.check_body(branch.orelse, max(mask_lanes, condition.lanes))

    def check_store(self, store: Store, mask_lanes: int) -> None:
        target, value = store.target, store.value
        self.check_expr(target)
        self.check_expr(value)
        if target.buffer in self.kernel.inputs:
            cause = f"{target.buffer.name} is an input, and cannot be stored to."
            self.fail(cause, "Mark it Out[...], or store to a buffer from alloc(...).")
        if value.dtype != target.dtype:
            cause = f"`{target}` is {target.dtype}, but the value stored is {value.dtype}."
            self.fail(cause, f"Convert it with {target.dtype}(...).")
        if value.lanes not in (1, target.lanes):
            cause = f"{value.lanes} lanes are stored in the {target.lanes} of `{target}`."
            self.fail(cause, "Index the target with a ramp as long, or fold with reduce_add(...).")
        if mask_lanes not in (1, target.lanes):
            self.fail(f"`{target}` has {target.lanes} lane(s), under a mask of {mask_lanes}.")

    def check_expr(self, expr: Expr) -> None:
        for buffer in self.buffers_read(expr):
            declared = self.buffers.get(buffer.name)
            if declared is None:
                self.fail(f"the buffer {buffer.name} is not declared here.", "Allocate it first.")
            if declared is not buffer and declared != buffer:
                self.fail(f"{buffer} is used, but {declared} is declared.")
        if not expr.variables <= self.variables:
            [stray, *_] = sorted(expr.variables - self.variables, key=repr)
            self.fail(f"the counter {stray} is used outside its loop.")

    def buffers_read(self, expr: Expr) -> tuple[Buffer, ...]:
        if expr not in self.checked:
            if not all(isinstance(operand, Expr) for operand in expr.operands):
                self.fail("an operand is not an expression.", "tg.arith.const wraps a number.")
            read = [buffer for part in expr.operands for buffer in self.buffers_read(part)]
            self.check_node(expr)
            read += [expr.buffer] if isinstance(expr, Load) else []
            self.checked[expr] = tuple({id(buffer): buffer for buffer in read}.values())
        return self.checked[expr]

    def check_node(self, expr: Expr) -> None:
        match expr:
            case Apply(op, operands) if op in SCALAR_OPS:
                try:
                    apply(op, *operands)
                except DiagnosticError as error:
                    self.fail(f"in `{expr}`, {error.cause}", error.remedy)
            case Load(buffer, indices):
                if len(indices) not in (buffer.rank, 1):
                    self.fail(f"{buffer.name} has {buffer.rank} axes, but {len(indices)} indices.")
                if any(index.dtype != INDEX for index in indices):
                    self.fail(f"`{expr}` is indexed by another dtype.", "Convert with index(...).")
                if len({index.lanes for index in indices} - {1}) > 1:
                    self.fail(f"`{expr}` is indexed by vectors of different lengths.")
            case Ramp(lanes) if lanes > MAX_LANES:
                self.fail(
                    f"a vector has over {MAX_LANES} lanes.", "Loop over several shorter ones."
                )
            case Const() | Cast() | Ramp():
                pass
            case _ if type(expr) is not Var:
                self.fail(f"a {type(expr).__name__} of this kind does not belong in a kernel.")
