"""C's `fmod`, which is exact. LLVM's own for a GPU is `x - trunc(x / y) * y`, which is not.

This is long division in binary: double the divisor while it fits, then halve it again, and
subtract it wherever it fits. None of those steps rounds.
"""

from tensorglass.compiler.codegen.llvm.writer import FunctionWriter, Operand

_DEFINITION = """\
define internal double @long_division(double %x, double %y) alwaysinline {
entry:
  %size = call double @llvm.fabs.f64(double %x)
  %divisor = call double @llvm.fabs.f64(double %y)
  %is_finite = fcmp olt double %size, 0x7FF0000000000000
  %is_positive = fcmp ogt double %divisor, 0.0
  %is_defined = and i1 %is_finite, %is_positive
  %fits = fcmp ole double %divisor, %size
  %divides = and i1 %is_defined, %fits
  br i1 %divides, label %doubling, label %at_once
at_once:
  %whole = select i1 %is_defined, double %x, double 0x7FF8000000000000
  ret double %whole
doubling:
  %multiple = phi double [%divisor, %entry], [%doubled, %doubling]
  %doubled = fmul double %multiple, 2.0
  %still_fits = fcmp ole double %doubled, %size
  br i1 %still_fits, label %doubling, label %halving
halving:
  %step = phi double [%multiple, %doubling], [%halved, %halving]
  %rest = phi double [%size, %doubling], [%left, %halving]
  %less = fsub double %rest, %step
  %step_fits = fcmp ole double %step, %rest
  %left = select i1 %step_fits, double %less, double %rest
  %halved = fmul double %step, 0.5
  %goes_on = fcmp ogt double %step, %divisor
  br i1 %goes_on, label %halving, label %done
done:
  %signed = call double @llvm.copysign.f64(double %left, double %x)
  ret double %signed
}"""
_NEEDED = (
    "declare double @llvm.fabs.f64(double)",
    "declare double @llvm.copysign.f64(double, double)",
)


def fmod(out: FunctionWriter, x: Operand, y: Operand) -> Operand:
    """Of two f64, or of two vectors of them."""
    out.module.declarations |= dict.fromkeys((_DEFINITION, *_NEEDED))
    if x.lanes == 1:
        return out.compute(f"call double @long_division({x}, {y})", "double", hint="fmod")
    result = Operand("double", "poison", x.lanes)
    for lane in range(x.lanes):
        pair = (out.compute(f"extractelement {each}, i64 {lane}", "double") for each in (x, y))
        insertion = f"insertelement {result}, {fmod(out, *pair)}, i64 {lane}"
        result = out.compute(insertion, "double", x.lanes)
    return result
