"""What shows only in a fresh process: the order of imports, and loading without the source."""

import subprocess
import sys
import types

import pytest
import torch
from support.torch_models import Net, assert_close

import tensorglass as tg
from tensorglass.compiler.frontends.pytorch import requirement

# This process imported torch first. The other compiles and runs on two threads before it does.
OURS_FIRST = """
import sys
import tensorglass as tg
from tensorglass import *

classify = tg.VirtualMachine(tg.compile(tg.examples.stroke_classifier()), threads=2)["main"]
before = classify(tg.examples.stroke_images())
assert "torch" not in sys.modules

import torch
from tensorglass import pytorch

x = torch.load("x.pt")
modules = [
    torch.load("module.pt", weights_only=False),
    torch.export.load("parent.pt2").module(),
    tg.load_torch("folder"),
]
torch.save([module(x) for module in modules], "results.pt")
assert (classify(tg.examples.stroke_images()) == before).all()
"""


def test_everything_saved_loads_in_a_process_that_imports_us_first(tmp_path):
    x = torch.randn(4, 8)
    fast = tg.compile_torch(Net(), (x,), export_dir=tmp_path / "folder")
    torch.save(x, tmp_path / "x.pt")
    torch.save(fast, tmp_path / "module.pt")
    torch.export.save(torch.export.export(torch.nn.Sequential(fast), (x,)), tmp_path / "parent.pt2")
    done = subprocess.run([sys.executable, "-c", OURS_FIRST], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    assert_close(torch.load(tmp_path / "results.pt"), [Net()(x)] * 3)


@pytest.mark.parametrize(
    ("outcome", "message"),
    [
        (ModuleNotFoundError(name="torch"), r"(?s)is not installed.*tensorglass\[torch\]"),
        (ModuleNotFoundError("No module named 'sympy'", name="sympy"), "is installed, but.*sympy"),
        (OSError("libcudnn.so.9: cannot open"), "is installed, but.*libcudnn"),
        (types.SimpleNamespace(__version__="2.1.2+cpu"), r"2\.1\.2\+cpu is installed.*2\.4"),
    ],
)
def test_an_unusable_pytorch_shows_the_real_cause(monkeypatch, outcome, message):
    def import_module(name):
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    monkeypatch.setattr(requirement, "import_module", import_module)
    with pytest.raises(ImportError, match=message):
        requirement.require_torch()
