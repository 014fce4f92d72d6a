"""The GPU benchmark's own code, tried out on the simulator."""

import runpy
from pathlib import Path

import pytest
from gpu_models import Encoder, resnet

SCRIPT = Path(__file__).parents[2] / "benchmarks" / "gpu.py"


def test_every_case_agrees_and_no_simulated_time_is_judged(capsys):
    assert runpy.run_path(str(SCRIPT))["main"](["--simulate", "--small"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) == 4
    assert all("simulated" in line and "goal" not in line for line in lines)


@pytest.mark.parametrize(("build", "millions"), [(resnet, 25.56), (Encoder, 22.56)])
def test_the_models_have_as_many_weights_as_the_published_ones(build, millions):
    weights = sum(each.numel() for each in build().parameters())
    assert weights / 1e6 == pytest.approx(millions, abs=0.01)
