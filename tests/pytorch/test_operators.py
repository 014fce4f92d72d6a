"""Every converter agrees with eager PyTorch.

Each group of cases is captured once. The interpreter runs it, since the operators that it consists
of have tests as compiled code. The full suite compiles it too.
"""

import os
from functools import cache

import numpy as np
import pytest
import torch
from support.torch_cases import GROUPS, evaluate, inputs
from support.torch_models import Function, assert_close
from torch.utils import _pytree as pytree

import tensorglass as tg

IS_FULL = os.environ.get("TENSORGLASS_TEST_FULL") == "1"


@cache
def outcomes(group):
    tensors = inputs()
    model = Function(lambda given: evaluate(GROUPS[group], given))
    module, expected = tg.from_torch(model, (tensors,)), model(tensors)
    arrays = [tensor.numpy() for tensor in tensors.values()]
    results = [tg.interpret(module, *arrays)]
    if IS_FULL:
        results.append(tg.VirtualMachine(tg.compile(module))["main"](*arrays))
    structure = pytree.tree_structure(expected)
    as_tensors = ([torch.tensor(np.asarray(array)) for array in each] for each in results)
    return module, expected, [pytree.tree_unflatten(each, structure) for each in as_tensors]


@pytest.mark.parametrize(
    ("group", "case"), [(group, case) for group, cases in GROUPS.items() for case in cases]
)
def test_an_operator_agrees_with_eager_execution(group, case):
    _, expected, results = outcomes(group)
    for result in results:
        assert_close(result[case], expected[case])


@pytest.mark.parametrize("group", GROUPS)
def test_an_imported_module_survives_its_text(group):
    """A rebuild for another device starts from the text."""
    module, _, _ = outcomes(group)
    assert tg.structural_equal(tg.parse(str(module), module.constants), module)
