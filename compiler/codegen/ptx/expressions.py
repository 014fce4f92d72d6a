"""Where expressions differ on a GPU: it has no masks, no gathers and no C library.

A vector that is whole, consecutive and aligned is one load or store. Any other goes lane by lane.
"""

from dataclasses import dataclass, replace

from tensorglass.compiler.arith.expr import Apply, Expr, Load, Ramp, cast
from tensorglass.compiler.arith.polynomial import Polynomial, polynomial_of
from tensorglass.compiler.arith.walk import in_lane, subexpressions
from tensorglass.compiler.codegen.approximations import APPROXIMATIONS
from tensorglass.compiler.codegen.llvm.arithmetic import convert, like
from tensorglass.compiler.codegen.llvm.expressions import Scope
from tensorglass.compiler.codegen.llvm.writer import (
    FunctionWriter,
    Operand,
    literal,
    memory_type,
    value_type,
    vector_of,
)
from tensorglass.compiler.codegen.ptx import functions, remainders
from tensorglass.compiler.ir.accesses import flat_index
from tensorglass.runtime.core.dtypes import size_in_bytes
from tensorglass.runtime.executable.gpu import TENSOR_ALIGNMENT

_FRACTION_BITS, _EXPONENT_BIAS = 52, 1023  # of f64


@dataclass(frozen=True)
class ThreadScope(Scope):
    """One point in the code of a GPU thread."""

    def _compute(self, expr: Expr) -> Operand:
        match expr:
            case Load() if self._is_one_access(expr):
                return self._load(expr)
            case Load():
                return self._load_lanes(expr)
            case Apply(op, operands) if op in functions.FUNCTIONS:
                if op not in APPROXIMATIONS or expr.dtype == "f64":
                    return self._call(expr)
            case Apply("fmod", operands):
                x, y = (self.value(cast(operand, "f64"), expr.lanes) for operand in operands)
                return convert(self.out, remainders.fmod(self.out, x, y), "f64", expr.dtype)
            case Apply(functions.FMA, operands):
                return self.out.intrinsic("fma", *(self.value(x, expr.lanes) for x in operands))
            case Apply(functions.POWER_OF_TWO | functions.EXPONENT | functions.FRACTION, (one,)):
                return _on_bits(self.out, expr.op, self.value(one))
        return super()._compute(expr)

    def _call(self, call: Apply) -> Operand:
        wide = [cast(operand, "f64") for operand in call.operands]
        formula = functions.FUNCTIONS[call.op](*wide)
        # From the leaves up, since a long series is too deep for recursion.
        for node in (*wide, *subexpressions(formula, only=lambda node: node not in wide)):
            self.value(node)
        return self.value(cast(formula, call.dtype))

    def _is_one_access(self, element: Load) -> bool:
        lanes = element.lanes
        if lanes == 1:
            return True
        first = polynomial_of(flat_index(element)) - Polynomial.atom(Ramp(lanes))
        is_consecutive = all(atom.lanes == 1 for atom in first.atoms)
        is_aligned = not any(scale % lanes for scale in first.terms.values())
        fits = TENSOR_ALIGNMENT % _bytes(element) == 0
        return is_consecutive and is_aligned and fits and self.mask_for(lanes) is None

    def _load(self, element: Load) -> Operand:
        out, type_ = self.out, memory_type(element.dtype)
        # What no thread writes may come through the read-only cache.
        note = ", !invariant.load !0" if element.buffer in self.inputs else ""
        source = f"{self.address(element)}, align {_bytes(element)}{note}"
        instruction = f"load {vector_of(type_, element.lanes)}, {source}"
        value = out.compute(instruction, type_, element.lanes, element.buffer.name)
        return out.binary("icmp ne", value, like(0, value)) if element.dtype == "bool" else value

    def _load_lanes(self, element: Load) -> Operand:
        out, type_ = self.out, value_type(element.dtype)
        vector = Operand(type_, "zeroinitializer", element.lanes)
        for lane in range(element.lanes):
            is_active, skipping = self._is_active(lane, element.lanes), out.block
            with out.only_if(is_active, "lane"):
                value, loading = self._alone().value(in_lane(element, lane)), out.block
            phi = f"phi {type_} [{value.text}, %{loading}], [zeroinitializer, %{skipping}]"
            insertion = f"insertelement {vector}, {out.compute(phi, type_)}, i64 {lane}"
            vector = out.compute(insertion, type_, element.lanes)
        return vector

    def store(self, target: Load, value: Expr) -> None:
        self.store_operand(target, self.value(value, target.lanes))

    def store_operand(self, target: Load, stored: Operand) -> None:
        out = self.out
        if target.dtype == "bool":
            stored = convert(out, stored, "bool", "u8")
        if self._is_one_access(target):
            out.do(f"store {stored}, {self.address(target)}, align {_bytes(target)}")
        else:
            # All the addresses come first, as a lane may overwrite what another one's index reads.
            addresses = [self._lane_address(target, lane) for lane in range(target.lanes)]
            for lane, address in enumerate(addresses):
                with out.only_if(self._is_active(lane, target.lanes), "lane"):
                    one = out.compute(f"extractelement {stored}, i64 {lane}", stored.element)
                    out.do(f"store {one}, {address}, align {size_in_bytes(target.dtype)}")
        self.fleeting.clear()

    def _lane_address(self, element: Load, lane: int) -> Operand:
        out, one = self.out, in_lane(element, lane)
        assert isinstance(one, Load)
        is_active, skipping = self._is_active(lane, element.lanes), out.block
        with out.only_if(is_active, "lane"):
            address, computing = self._alone().address(one), out.block
        return out.compute(f"phi ptr [{address.text}, %{computing}], [poison, %{skipping}]", "ptr")

    def _is_active(self, lane: int, lanes: int) -> Operand:
        if (mask := self.mask_for(lanes)) is None:
            return literal(True, "i1")
        return self.out.compute(f"extractelement {mask}, i64 {lane}", "i1")

    def _alone(self) -> Scope:
        return replace(self.nested(), mask=None)


def _bytes(element: Load) -> int:
    return element.lanes * size_in_bytes(element.dtype)


def _on_bits(out: FunctionWriter, op: str, x: Operand) -> Operand:
    def combined(opcode: str, bits: Operand, number: int) -> Operand:
        return out.binary(opcode, bits, like(number, bits))

    if op == functions.POWER_OF_TWO:
        # Converting NaN gives poison. Any integer will do for it, as the other factor is NaN too.
        n = out.compute(f"freeze {out.convert('fptosi', x, 'i64')}", "i64", x.lanes)
        bits = combined("shl", combined("add", n, _EXPONENT_BIAS), _FRACTION_BITS)
        return out.convert("bitcast", bits, "double")
    bits = out.convert("bitcast", x, "i64")
    if op == functions.EXPONENT:
        exponent = combined("sub", combined("lshr", bits, _FRACTION_BITS), _EXPONENT_BIAS)
        return out.convert("sitofp", exponent, "double")
    fraction = combined("and", bits, 2**_FRACTION_BITS - 1)
    one_and_fraction = combined("or", fraction, _EXPONENT_BIAS << _FRACTION_BITS)
    return out.convert("bitcast", one_and_fraction, "double")
