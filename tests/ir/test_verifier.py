"""Each fault is one that a pass could make."""

from dataclasses import replace

import pytest

import tensorglass as tg
from tensorglass.compiler.arith.buffer import Buffer
from tensorglass.compiler.arith.expr import Apply, Load, Ramp, Var, as_expr, const
from tensorglass.compiler.ir.attrs import Attrs
from tensorglass.compiler.ir.graph import Branch, FunctionRef
from tensorglass.compiler.ir.loops import Allocate, For, If, Kernel, Store
from tensorglass.compiler.ir.values import TensorType

MODULE = tg.parse("""@graph
def main(x: f32[n, 4]):
    a = exp(x)
    b = sum(a, axes=1)
    return b
""")
MAIN = MODULE["main"]
EXP, SUM = MAIN.bindings
WRONG = replace(EXP.result, type=TensorType(("n", 5), "f32"))


@pytest.mark.parametrize(
    ("bindings", "message", "line"),
    [
        ((SUM, EXP), "a is used before it is defined", 4),
        ((EXP,), "b is used before it is defined", 2),
        ((EXP, EXP, SUM), "a is defined twice", 3),
        ((replace(EXP, results=(WRONG,)), SUM), r"stored as f32\[n, 5\], but is f32\[n, 4\]", 3),
        ((EXP, replace(SUM, args=(WRONG,))), "Update every use", 4),
        ((replace(EXP, args=()), SUM), "This call of exp is wrong", 3),
        ((replace(EXP, args=(1.0,)), SUM), "a float stands where", 3),
        ((EXP, replace(SUM, attrs=Attrs({"axes": -1}))), "should be spelled", 4),
        ((replace(EXP, op=FunctionRef("gone")), SUM), "no function called gone", 3),
        ((replace(EXP, results=(replace(EXP.result, name="a.b"),)),), "cannot be a name", 3),
        ((replace(EXP, results=(replace(EXP.result, offset=2),)),), "misaligned", 3),
    ],
)
def test_faults_in_graphs(bindings, message, line):
    with pytest.raises(tg.DiagnosticError, match=f"(?s)function main.*{message}") as caught:
        tg.verify(tg.IRModule([replace(MAIN, bindings=bindings)]))
    assert caught.value.span.line == line


def test_a_fault_with_no_origins_still_names_its_binding():
    bare = replace(MAIN, bindings=(replace(EXP, origins=()), replace(SUM, origins=())), origins=())
    tg.verify(bare)
    with pytest.raises(tg.DiagnosticError, match=r"main, at `b = sum\(...\)`"):
        tg.verify(replace(bare, bindings=bare.bindings[::-1]))


def test_a_branch_names_functions_that_exist():
    branch = replace(EXP, op=Branch("main", "absent"))
    with pytest.raises(tg.DiagnosticError, match="no function called absent"):
        tg.verify(replace(MAIN, bindings=(branch,), results=EXP.results))


@pytest.mark.parametrize("params", ["x: f32[2 * n]", "x: f32[2], *, n: index"])
def test_the_inputs_of_main_must_give_its_sizes(params):
    text = f"@graph\ndef main({params}): return arange(size=n)"
    tg.verify(tg.parse(text.replace("main", "helper")))
    with pytest.raises(tg.DiagnosticError, match="no input gives the size n"):
        tg.verify(tg.parse(text))


i, n = Var("i"), Var("n")
x, y, t = Buffer("x", (n, 4), "f32"), Buffer("y", (n,), "f32"), Buffer("t", (), "f32", "local")
ONE = const(1, "f32")
SET = Store(y[0], ONE)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ((Store(t[()], ONE),), "t is not declared"),
        ((For(i, n, (Allocate(t),)), Store(t[()], ONE)), "t is not declared"),
        ((Store(replace(y, shape=(4,))[0], ONE),), "is used, but .* is declared"),
        ((Store(x[0, 0], ONE),), "x is an input"),
        ((Store(y[0], const(1, "f64")),), "the value stored is f64"),
        ((Store(y[0], Apply("add", (ONE, const(1, "f64")))),), "cannot combine f32 with f64"),
        ((Store(y[0], Load(x, (n, n, n))),), "x has 2 axes, but 3 indices"),
        ((Store(Load(y, (const(0, "i32"),)), ONE),), "indexed by another dtype"),
        ((Store(y[0], x[0, Ramp(4)]),), "4 lanes are stored in the 1"),
        ((Store(y[Ramp(4)], x[Ramp(2), Ramp(4)]),), "vectors of different lengths"),
        ((If(Ramp(8) < n, (Store(y[Ramp(4)], ONE),)),), "under a mask of 8"),
        ((If(Ramp(8) < n, (), (SET,)),), "under a mask of 8"),
        ((If(Ramp(8) < n, (If(Ramp(4) < n, ()),)),), "under a mask of 8"),
        ((If(n, ()),), "must be a bool"),
        ((For(i, Ramp(4), ()),), "not a single index"),
        ((For(i, n, (For(i, n, ()),)),), "the counter i hides"),
        ((For(n, as_expr(2), ()),), "the counter n hides"),
        ((For(i, n, ()), Store(y[i], ONE)), "i is used outside its loop"),
        ((For(i, n, (Allocate(replace(t, shape=(i,))),)),), "depends on a loop counter"),
        ((Allocate(replace(t, name="n")),), "names both"),
        ((Allocate(replace(t, name="my t")),), "cannot be a name"),
        ((For(Var("for"), n, ()),), "cannot be a name"),
        ((For(i, 4, ()),), "not a well-formed statement"),
        ((For(i, n, (), "quick"),), "not a well-formed statement"),
        ((For(i, n, [SET]),), "a body is a list"),
    ],
)
def test_faults_in_kernels(body, message):
    with pytest.raises(tg.DiagnosticError, match=f"kernel k: .*{message}"):
        tg.verify(Kernel("k", (x,), (y,), body))


def test_unrolled_bodies_may_allocate_a_name_again():
    wider = replace(t, dtype="f64")
    body = (Allocate(t), Store(t[()], ONE), Allocate(wider), Store(wider[()], const(1, "f64")))
    tg.verify(Kernel("k", (x,), (y,), body))
    with pytest.raises(tg.DiagnosticError, match="is declared"):
        tg.verify(Kernel("k", (x,), (y,), (*body, Store(t[()], ONE))))
