"""Expressions as LLVM instructions."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from typing import Self

from tensorglass.compiler.arith.bounds import Bounds, inequalities
from tensorglass.compiler.arith.buffer import Buffer
from tensorglass.compiler.arith.expr import Apply, Cast, Const, Expr, Load, Ramp, Var, as_expr, cast
from tensorglass.compiler.arith.polynomial import Polynomial, polynomial_of
from tensorglass.compiler.arith.scalar_ops import LANE_REDUCTIONS
from tensorglass.compiler.arith.simplifier import FALSE, TRUE
from tensorglass.compiler.arith.walk import is_op, subexpressions
from tensorglass.compiler.codegen.approximations import APPROXIMATIONS
from tensorglass.compiler.codegen.llvm import arithmetic, halves, memory
from tensorglass.compiler.codegen.llvm.dot_products import (
    DotProduct,
    add_dot_product,
    find_dot_product,
)
from tensorglass.compiler.codegen.llvm.failures import fail_if
from tensorglass.compiler.codegen.llvm.writer import (
    FunctionWriter,
    Operand,
    literal,
    memory_type,
    value_type,
)
from tensorglass.compiler.ir.accesses import flat_index
from tensorglass.runtime.core.dtypes import HALVES, INDEX, is_signed
from tensorglass.runtime.executable.kernel import Failure

_DESCRIPTION_LENGTH = 80


@dataclass(frozen=True)
class Scope:
    """One point of a function being written: what is known there, and how to compute more."""

    out: FunctionWriter
    inputs: Collection[Buffer]
    addresses: ChainMap[Buffer, Operand]
    # Values in hand. `fleeting` has those that read writable memory, and a store empties it.
    lasting: ChainMap[object, Operand]
    fleeting: dict[object, Operand] = field(default_factory=dict)
    needs_blend: ChainMap[Buffer, bool] = field(default_factory=ChainMap)
    bounds: Bounds = field(default_factory=Bounds)
    mask: Operand | None = None  # the lanes that are active; at least one always is
    is_speculative: bool = False  # the values may never be needed, so they must not fail

    def nested(self) -> Self:
        """The scope of a block that may be skipped, whose values must not be used after it."""
        return replace(
            self,
            addresses=self.addresses.new_child(),
            needs_blend=self.needs_blend.new_child(),
            lasting=self.lasting.new_child(),
            fleeting={},
        )

    def where(self, condition: Expr) -> tuple[Operand, Self]:
        """Whether `condition` holds in any active lane, and the scope of just those lanes."""
        holds = self.value(condition)
        inner = replace(self.nested(), bounds=self.bounds.assuming(condition))
        if holds.lanes == 1:
            return holds, inner
        mask = self._in_active_lanes(holds)
        return self.out.any_lane(mask), replace(inner, mask=mask)

    def value(self, expr: Expr, lanes: int | None = None) -> Operand:
        """Compute an expression, repeating a scalar in every one of `lanes`."""
        is_widened = lanes is not None and lanes != expr.lanes
        key = (expr, lanes) if is_widened else expr
        known = self.fleeting.get(key) or self.lasting.get(key)
        if known is None:
            known = self._repeated(expr, lanes or 1) if is_widened else None
            known = known or self._compute(expr)
            is_writable = isinstance(expr, Load) and expr.buffer not in self.inputs
            is_fleeting = is_writable or (expr.reads_memory and not self._is_lasting(expr))
            (self.fleeting if is_fleeting else self.lasting)[key] = known
        return known

    def _repeated(self, expr: Expr, lanes: int) -> Operand:
        if isinstance(expr, Cast) and (source := expr.value.dtype) in HALVES:
            # x86 loads a lone half into part of a register, and waits for the rest of that.
            return arithmetic.convert(self.out, self.value(expr.value, lanes), source, expr.dtype)
        return self.out.broadcast(self.value(expr), lanes)

    def _is_lasting(self, expr: Expr) -> bool:
        return all(not part.reads_memory or part in self.lasting for part in expr.operands)

    def _compute(self, expr: Expr) -> Operand:
        out = self.out
        match expr:
            case Const(value, dtype) if dtype in HALVES:
                return halves.half_literal(value, dtype)
            case Const(value, dtype):
                return literal(value, value_type(dtype))
            case Ramp(lanes):
                counted = ", ".join(f"i64 {lane}" for lane in range(lanes))
                return Operand("i64", f"<{counted}>", lanes) if lanes > 1 else literal(0, "i64")
            case Load() if _is_whole_register(expr) and (stride := _even_stride(expr)):
                return self._load_column(expr, stride)
            case Load(buffer) if (first := _first_of_every_other(expr)) is not None:
                address, mask = self.address(first), self.mask_for(expr.lanes)
                return memory.load_every_other(out, buffer, address, expr.lanes, mask)
            case Load(buffer):
                mask = None if _is_whole_register(expr) else self.mask_for(expr.lanes)
                address = self.address(expr)
                return memory.load(out, buffer, address, expr.lanes, mask, buffer in self.inputs)
            case Cast(value, dtype):
                return arithmetic.convert(out, self.value(value), value.dtype, dtype)
            case Apply(op, operands) if operands[0].dtype in HALVES:
                in_f32 = Apply(op, tuple(cast(operand, "f32") for operand in operands))
                return self.value(cast(in_f32, expr.dtype))
            case Apply("if_else", (condition, if_true, if_false)):
                return self._choose(condition, if_true, if_false, expr.lanes)
            case Apply("and", (left, right)) if not _is_harmless(right):
                return self._choose(left, right, FALSE, expr.lanes)
            case Apply("or", (left, right)) if not _is_harmless(right):
                return self._choose(left, TRUE, right, expr.lanes)
            case Apply("lt" | "le") if found := _lane_limit(expr):
                return arithmetic.compare_lanes(out, found[0], self.value(found[1]), expr.lanes)
            case Apply("add", (sums, step)) if dot := self._readable_dot_product(step):
                factors = map(replace(self, mask=None).value, dot.factors)
                return add_dot_product(out, self.value(sums, expr.lanes), *factors)
            case Apply("checked"):
                return self._check(expr, "an axis")
            case Apply("floordiv" | "mod" | "truncdiv"):
                return self._divide(expr)
            case Apply(op, (vector,)) if op in LANE_REDUCTIONS:
                fold = LANE_REDUCTIONS[op]
                return arithmetic.fold_lanes(out, fold, expr.dtype, self._unmasked().value(vector))
            case Apply(op, (x,)) if op in APPROXIMATIONS and x.dtype == "f32":
                self.value(x)
                return self.value(APPROXIMATIONS[op](x))
            case Apply(op, operands):
                values = [self.value(operand, expr.lanes) for operand in operands]
                return arithmetic.operate(out, op, operands[-1].dtype, values)
        raise AssertionError(f"{expr} has no value here")

    def _unmasked(self) -> Self:
        """A fold takes all of its lanes. The vectors in hand may hold only the active ones."""
        if self.mask is None:
            return self
        scalars = {key: value for key, value in self.lasting.items() if value.lanes == 1}
        return replace(self, mask=None, lasting=ChainMap(scalars), fleeting={})

    def _readable_dot_product(self, step: Expr) -> DotProduct | None:
        dot = find_dot_product(step, self.out.module.processor)
        return dot if dot and (self.mask is None or dot.is_in_range(self.bounds)) else None

    def _load_column(self, element: Load, stride: int) -> Operand:
        """Every 16th element is every other one of every 8th. The columns of a tile share those
        halves, so turning 16 by 16 over takes just 64 shuffles."""
        half, lanes = stride // 2, element.lanes
        start = polynomial_of(flat_index(element)).offset
        is_odd = start // half % 2
        starts = (start + half * (step - is_odd) for step in (0, lanes))
        first, second = (Load(element.buffer, (Ramp(lanes) * half + each,)) for each in starts)
        return memory.every_other(self.out, self.value(first), self.value(second), is_odd)

    def mask_for(self, lanes: int) -> Operand | None:
        return self.mask if self.mask is not None and self.mask.lanes == lanes else None

    def _in_active_lanes(self, holds: Operand) -> Operand:
        mask = self.mask_for(holds.lanes)
        return holds if mask is None else self.out.binary("and", mask, holds)

    def _choose(self, condition: Expr, if_true: Expr, if_false: Expr, lanes: int) -> Operand:
        """Compute each side only where it is chosen."""
        sides = []
        for holds, side in ((condition, if_true), (~condition, if_false)):
            if _is_harmless(side):
                sides.append(self.value(side, lanes))
                continue
            is_needed, inner = self.where(holds)
            skipping = self.out.block
            with self.out.only_if(is_needed, "chosen"):
                value, computing = inner.value(side, lanes), self.out.block
            phi = f"phi {value.type} [{value.text}, %{computing}], [zeroinitializer, %{skipping}]"
            sides.append(self.out.compute(phi, value.element, lanes))
        return self.out.select(self.value(condition), *sides)

    def _check(self, check: Expr, description: str) -> Operand:
        index, extent = (self.value(operand, check.lanes) for operand in check.operands)
        negative = self.out.binary("icmp slt", index, arithmetic.like(0, index))
        outside = self.out.binary("or", negative, self.out.binary("icmp sge", index, extent))
        wide = [arithmetic.convert(self.out, n, check.dtype, "i64") for n in (index, extent)]
        fail_if(self.out, self._in_active_lanes(outside), Failure("index", description), *wide)
        return index

    def divide_early(self, roots: Iterable[Expr]) -> None:
        """Before a loop, do those of its divisions by a size that it does not change.

        They are slow, and LLVM will not move one that might be by zero. That test stays behind.
        """
        speculative = replace(self.nested(), is_speculative=True)
        for node in subexpressions(*roots):
            if is_op(node, "floordiv", "mod") and ("early", node) not in self.lasting:
                is_known = node.lanes == 1 and all(var in self.lasting for var in node.variables)
                is_pure = not node.reads_memory and not any(
                    is_op(part, "checked") for part in subexpressions(node)
                )
                if is_known and is_pure and node.operands[1].variables:
                    self.lasting["early", node] = speculative.value(node)

    def _divide(self, expr: Apply) -> Operand:
        value, divisor = (self.value(operand, expr.lanes) for operand in expr.operands)
        if not _is_nonzero_constant(expr.operands[1]):
            is_zero = self.out.binary("icmp eq", divisor, arithmetic.like(0, divisor))
            failure = Failure("division", str(expr)[:_DESCRIPTION_LENGTH])
            if not self.is_speculative:
                fail_if(self.out, self._in_active_lanes(is_zero), failure)
            if early := self.lasting.get(("early", expr)):
                return early
            divisor = self.out.select(is_zero, arithmetic.like(1, divisor), divisor)
        # Division is simpler without signs, and most indices provably have none.
        indices = expr.operands if expr.dtype == INDEX else ()
        intervals = [self.bounds.interval(polynomial_of(operand)) for operand in indices]
        is_natural = bool(intervals) and all(lowest >= 0 for lowest, _ in intervals)
        is_small = is_natural and all(highest < 2**31 for _, highest in intervals)
        processor = self.out.module.processor
        if is_small and (processor.is_microcontroller or processor.is_gpu):
            # There, a division of 64 bits takes many instructions.
            narrow = [self.out.convert("trunc", each, "i32") for each in (value, divisor)]
            result = arithmetic.divide(self.out, expr.op, False, *narrow)
            return self.out.convert("zext", result, "i64")
        signed = is_signed(expr.dtype) and not is_natural
        return arithmetic.divide(self.out, expr.op, signed, value, divisor)

    def address(self, element: Load) -> Operand:
        """One address if the lanes are consecutive elements, and otherwise one for each lane."""
        buffer = element.buffer
        position = polynomial_of(flat_index(element))
        for atom in position.atoms:
            if isinstance(atom, Apply) and atom.op == "checked" and atom not in self.lasting:
                self.fleeting[atom] = self._check(atom, f"an axis of {buffer.name}")
        varying, uniform = position.partition(lambda term: any(a.lanes > 1 for a in term))

        # Add the terms of outer loops first, so that LLVM can hoist those sums, and the constant
        # last, where it becomes part of the load instruction.
        address = self.addresses[buffer]
        counters = list(self.bounds.extents)
        for depth in range(len(counters)):
            if uniform.is_constant:
                break
            outer, uniform = _terms_outside(uniform, counters[depth:])
            address = self._offset(address, buffer, outer)
        address = self._offset(address, buffer, uniform - uniform.offset)
        address = self._offset(address, buffer, Polynomial.constant(uniform.offset))
        if element.lanes == 1 or varying == Polynomial.atom(Ramp(element.lanes)):
            return address
        return self._step(address, buffer, self.value(varying.to_expr(), element.lanes))

    def _offset(self, address: Operand, buffer: Buffer, offset: Polynomial) -> Operand:
        if not offset.terms:
            return address
        elements = self.value(offset.to_expr())
        if (address, elements) not in self.lasting:
            self.lasting[address, elements] = self._step(address, buffer, elements)
        return self.lasting[address, elements]

    def _step(self, address: Operand, buffer: Buffer, elements: Operand) -> Operand:
        instruction = f"getelementptr {memory_type(buffer.dtype)}, {address}, {elements}"
        return self.out.compute(instruction, "ptr", elements.lanes, f"{buffer.name}_at")

    def store(self, target: Load, value: Expr) -> None:
        lanes = target.lanes
        stored, mask = self.value(value, lanes), self.mask_for(lanes)
        if mask is not None and _is_whole_register(target):
            # A masked store needs an address, but a blend of the old and the new does not.
            if self.needs_blend.get(target.buffer, True):
                stored = self.out.select(mask, stored, self.value(target))
            mask = None
        memory.store(self.out, target.buffer, self.address(target), stored, mask)
        self.fleeting.clear()


def _terms_outside(position: Polynomial, counters: list[Var]) -> tuple[Polynomial, Polynomial]:
    """The terms, but for the constant, that mention none of `counters`; and the rest."""
    return position.partition(
        lambda term: bool(term) and all(atom.variables.isdisjoint(counters) for atom in term)
    )


def _lane_limit(test: Expr) -> tuple[str, Expr] | None:
    """Most masks compare the number of the lane with a limit. Return how, and the limit."""
    ramp = Polynomial.atom(Ramp(test.lanes))
    for margin in inequalities(test) if test.lanes > 1 else ():
        varying, uniform = margin.partition(lambda term: any(a.lanes > 1 for a in term))
        if varying == ramp * -1:
            return "sle", uniform.to_expr()
        if varying == ramp:
            return "sge", (uniform * -1).to_expr()
    return None


def _is_nonzero_constant(expr: Expr) -> bool:
    return isinstance(expr, Const) and expr.value != 0


def _is_harmless(expr: Expr) -> bool:
    """Whether computing it where it is not needed can neither fail nor read out of range."""
    if expr.reads_memory:
        return False
    if isinstance(expr, Apply) and expr.op in ("checked", "floordiv", "mod", "truncdiv"):
        return (
            expr.op != "checked"
            and _is_nonzero_constant(expr.operands[1])
            and _is_harmless(expr.operands[0])
        )
    return all(map(_is_harmless, expr.operands))


def _even_stride(element: Load) -> int:
    """The stride, if this is a column of a tile whose rows are a power of two long; else 0."""
    position, ramp = polynomial_of(flat_index(element)), Ramp(element.lanes)
    stride = position.terms.get((ramp,), 0)
    size = element.buffer.size
    is_column = (
        position.atoms == [ramp] and position.offset % (stride * element.lanes or 1) < stride
    )
    is_column = is_column and isinstance(size, int) and size % (stride * element.lanes) == 0
    return stride if is_column and stride > 1 and stride.bit_count() == 1 else 0


def _first_of_every_other(element: Load) -> Load | None:
    """If the lanes read every other element, the one that the first lane reads."""
    if element.lanes % 2 or element.buffer.scope == "register":
        return None
    first = (
        polynomial_of(flat_index(element)) - Polynomial.atom(Ramp(element.lanes)) * 2
    ).to_expr()
    return Load(element.buffer, (first,)) if first.lanes == 1 else None


def _is_whole_register(element: Load) -> bool:
    """Whether every lane, active or not, lies inside a buffer that lives in registers."""
    if element.buffer.scope != "register" or element.variables or not element.indices:
        return False
    position = polynomial_of(flat_index(element))
    return Bounds().is_below(position, polynomial_of(as_expr(element.buffer.size)))
