"""The node tests of the onnx package. Each passes as compiled code, or is a known refusal."""

import re
import tomllib
from pathlib import Path
from random import Random

import numpy as np
import pytest
from support.native import IS_FULL_RUN
from support.node_suite import node_cases, outcome_of

import tensorglass as tg

LISTED = tomllib.loads(Path(__file__).with_name("node_refusals.toml").read_text(encoding="utf-8"))
REFUSALS = {f"test_{name}": words for words, names in LISTED.items() for name in names}

# These expect NumPy's f32 rounding error of 2e-7 where the true result is 0, and allow only 1e-7.
INEXACT = ("test_dft_inverse", "test_dft_inverse_opset19")

PARTS = 8
SHARE = 0.1  # of the cases, in a run that is not full


def chosen_names():
    """A case of each operator, and a share of all the others."""
    cases = node_cases()
    names = sorted(cases.keys() - REFUSALS.keys() - set(INEXACT))
    if IS_FULL_RUN:
        return names
    Random(0).shuffle(names)
    lone_nodes = [name for name in names if len(cases[name].model.graph.node) == 1]
    one_of_each = {cases[name].model.graph.node[0].op_type: name for name in lone_nodes}
    return sorted({*one_of_each.values(), *names[: int(SHARE * len(names))]})


@pytest.mark.parametrize("part", range(PARTS))
def test_cases_pass(part):
    outcomes = {name: outcome_of(node_cases()[name]) for name in chosen_names()[part::PARTS]}
    assert outcomes
    assert {name: each for name, each in outcomes.items() if each[0] != "pass"} == {}


def test_known_refusals_give_their_reason():
    for name, words in REFUSALS.items():
        outcome, reason = outcome_of(node_cases()[name])
        assert (outcome, words in reason) == ("refused", True), f"{name}: {outcome} {reason}"


@pytest.mark.parametrize("name", INEXACT)
def test_inexact_case_agrees_with_numpy_in_f64(name):
    case = node_cases()[name]
    inputs, _ = case.data_sets[0]
    (actual,) = tg.OnnxBackend.prepare(case.model).run(list(inputs))
    exact = np.fft.ifft(inputs[0].astype(np.float64) @ [1, 1j], axis=1)
    np.testing.assert_allclose(actual @ [1, 1j], exact, rtol=1e-7, atol=1e-12)


def test_random_results_can_be_asked_for():
    model = node_cases()["test_bernoulli"].model
    chances = np.arange(10, dtype=np.float64) % 2
    (drawn,) = tg.OnnxBackend.prepare(model, random=True).run([chances])
    assert drawn.tolist() == chances.tolist()


def test_manual_gives_the_counts():
    cases = node_cases().values()
    passed = len(cases) - len(REFUSALS) - len(INEXACT)
    page = (Path(__file__).parents[2] / "docs" / "onnx.md").read_text(encoding="utf-8")
    shown = re.findall(r"(?m)^\| ([\d,]+) \|", page)
    assert shown == [f"{count:,}" for count in (passed, len(REFUSALS), len(INEXACT))]
