"""Scopes, targets and instructions in the text of a kernel."""

import numpy as np
import pytest
from support.native import floats, native

import tensorglass as tg
from tensorglass.compiler.ir.accesses import with_param_scopes

TEXT = """\
@kernel(target="npu -cores=2")
def double(x: f32[4] @ "/B", y: Out[f32[4]] @ "/2nd_bank"):
    prefetch(x.flat[0])
    t = alloc(f32[4], scope="scratchpad")
    u = alloc(f32[4], scope="")
    for i in tensorized(4, "twice"):
        t[i] = x[i]
        u[i] = t[i] * 2.0
        y[i] = u[i]
"""


def kernel(text=TEXT):
    return tg.parse(text).kernels[0]


def test_scopes_a_target_and_an_instruction_read_back():
    assert [param.scope for param in kernel().params] == ["B", "2nd_bank"]
    assert kernel().target == "npu -cores=2"
    assert str(kernel()).strip() == TEXT.strip()


@pytest.mark.parametrize(
    "old, new",
    [("/B", "/C"), (' @ "/2nd_bank"', ""), ("scratchpad", "s"), ("npu", "cpu"), ("twice", "two")],
)
def test_each_is_part_of_equality(old, new):
    other = kernel(TEXT.replace(old, new))
    assert tg.structural_equal(kernel(), kernel())
    assert not tg.structural_equal(kernel(), other)
    assert kernel() != other


def test_a_decorated_function_takes_them_too():
    @tg.kernel(target="npu")
    def copy(x: tg.f32[4] @ "/A", y: tg.Out[tg.f32[4]] @ "/B", z: 'Out[f32[4]] @ "/C"'):  # noqa: F722, F821
        for i in range(4):
            y[i] = x[i]
            z[i] = x[i]

    assert [param.scope for param in copy.params] == ["A", "B", "C"]
    assert copy.target == "npu"


def test_parameters_get_new_scopes_everywhere():
    text = TEXT.replace('(target="npu -cores=2")', "")
    moved = with_param_scopes(kernel(text), ["", ""])
    tg.verify(tg.IRModule([moved]))
    assert moved == kernel(text.replace(' @ "/B"', "").replace(' @ "/2nd_bank"', ""))
    np.testing.assert_array_equal(native(moved)(floats(4)), floats(4) * 2)


@pytest.mark.parametrize(
    "old, new, message",
    [
        ('"/B"', '"B"', "is a slash, then"),
        ('"/B"', '"/"', "is a slash, then"),
        ('"/B"', '"/a b"', "is a slash, then"),
        ('"/B"', "3", "is a slash, then"),
        ('"/B"', '"/local"', "cannot be in the scope local"),
        ('"/B"', '"/register"', "cannot be in the scope register"),
        ('"scratchpad"', "3", "A scope has letters"),
        ('"npu -cores=2"', "3", "must be a string"),
        (', "twice"', "", "name of an instruction"),
        ('"twice"', '"a(b"', "cannot be a name"),
    ],
)
def test_mistakes_are_named(old, new, message):
    with pytest.raises(tg.DiagnosticError, match=message):
        kernel(TEXT.replace(old, new))
