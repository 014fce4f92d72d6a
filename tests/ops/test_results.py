"""Each way of running an operator gives the result that PyTorch or NumPy does."""

import pytest
from support.operator_cases import CASES, SIZES, assert_same

import tensorglass as tg
from tensorglass.compiler import te
from tensorglass.compiler.ir.builder import GraphBuilder
from tensorglass.compiler.ir.graph import GraphFunction
from tensorglass.compiler.te.operators import tensor_of


def over(cases):
    return pytest.mark.parametrize("case", cases, ids=str)


def only_binding(case):
    [binding] = case.module()["main"].bindings
    return binding


@over(CASES)
def test_reference_and_type(case):
    binding = only_binding(case)
    result = case.op.reference(*case.arrays(), **binding.attrs.substitute(SIZES))
    assert_same(result, case.expected())
    assert result.shape == binding.result.type.substitute(SIZES).shape


@over(CASES)
def test_stored_attributes_are_already_canonical(case):
    binding = only_binding(case)
    assert case.op.infer(case.types, dict(binding.attrs)) == (binding.result.type, binding.attrs)


@over([case for case in CASES if case.op.compute])
def test_compute(case):
    binding = only_binding(case)
    inputs = [te.placeholder(type_.shape, type_.dtype) for type_ in case.types]
    kernel = te.kernel(inputs, tensor_of(case.op, inputs, binding.attrs, binding.result.type, "y"))
    assert_same(tg.interpret(kernel, *case.arrays()), case.expected())


@over([case for case in CASES if case.op.decompose])
def test_decomposition(case):
    binding = only_binding(case)
    builder = GraphBuilder(arg.name for arg in binding.args)
    result = builder.emit(case.op.decompose(*binding.args, **binding.attrs))
    assert result.type == binding.result.type
    assert all(part.op.compute for part in builder.bindings)
    function = GraphFunction("main", binding.args, tuple(builder.bindings), (result,))
    assert_same(tg.interpret(function, *case.arrays()), case.expected())


@over(CASES)
def test_text_reads_back(case):
    module = case.module()
    assert tg.structural_equal(tg.parse(str(module)), module)


@over(CASES)
def test_compiled(case):
    vm = tg.VirtualMachine(tg.compile(case.module()), tg.cpu())
    assert_same(vm["main"](*case.arrays()), case.expected())
