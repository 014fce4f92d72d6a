"""The public names are those that docs/api.md promises, no fewer and no more."""

import difflib
import importlib
import json
import re
from pathlib import Path

import pytest
from promises import broken_promises, read_promises

import tensorglass as tg

ROOT = Path(__file__).parents[1]
PROMISED = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
NAMES = read_promises(PROMISED)
NAMESPACES = re.findall(r"(?m)^## tg\.(\w+)", PROMISED)


@pytest.fixture(scope="module")
def current():
    pytest.importorskip("torch")
    return importlib.import_module("api").page()


def test_no_promise_is_broken(current):
    assert len(NAMES) > 900
    assert not broken_promises(PROMISED, current), "Users' programs would break. Undo that change."


def test_the_reference_is_current(current):
    changes = "".join(
        difflib.unified_diff(PROMISED.splitlines(True), current.splitlines(True), n=0)
    )
    advice = "A new name is promised for ever. If that is meant, run python docs/api.py."
    assert not changes, f"{advice}\n{changes}"


def test_every_function_class_and_method_has_a_docstring(current):
    mark = importlib.import_module("api").NO_DOCSTRING
    assert not [line for line in current.splitlines() if mark in line]


@pytest.mark.parametrize("name", ["", *NAMESPACES])
def test_a_namespace_holds_only_its_public_names(name):
    if name == "pytorch":
        pytest.importorskip("torch")
    namespace = importlib.import_module(f"tensorglass.{name}") if name else tg
    held = {each for each in [*vars(namespace), *dir(namespace)] if not each.startswith("_")}
    prefix = f"tg.{name}." if name else "tg."
    extra = {each for each in held if prefix + each not in NAMES}
    # Python sets the three packages, and IPython looks for the function.
    allowed = {"compiler", "runtime", "workbench", "load_ipython_extension", *NAMESPACES}
    assert extra <= (set() if name else allowed)


def test_notebooks_import_no_internal_package():
    notebooks = list((ROOT / "notebooks").rglob("*.ipynb"))
    assert notebooks
    for path in notebooks:
        text = "".join("".join(cell["source"]) for cell in json.loads(path.read_bytes())["cells"])
        assert not re.search(r"\b(tensorglass|tg)\.(compiler|runtime|workbench)\b", text), path


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("f(a)", "f(a, b=1)"),
        ("f(a)", "f(a=1)"),
        ("f(a, /)", "f(renamed)"),
        ("f(*, a=1)", "f(a=1)"),
        ("f(*, a=1, b=2)", "f(*, b=2, c=3, a=1)"),
        ("f(*inputs, **by_name)", "f(*arrays, threads=None, **named)"),
        ("f()", "f()`, `g()"),
    ],
)
def test_an_addition_breaks_nothing(old, new):
    assert not broken_promises(f"- `{old}`: Old words.", f"- `{new}`: New words.")


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("f(a)", "g(a)", "f is gone"),
        ("f(a)", "f", "no longer a call"),
        ("f", "f()", "now a call"),
        ("f(a)", "f(b)", "a cannot be passed"),
        ("f(a)", "f(a, /)", "a cannot be passed"),
        ("f(a=1)", "f(*, a=1)", "a cannot be passed"),
        ("f(a, b=1)", "f(a, c=2, b=1)", "b cannot be passed"),
        ("f(**options)", "f()", "options cannot be passed"),
        ("f(a=1)", "f(a=2)", "default of a"),
        ("f(*, a=1)", "f(*, a)", "default of a"),
        ("f(a)", "f(a, *, b)", "b is new"),
        ("f(*inputs)", "f(first=None, *inputs)", "starred"),
        ("C`\n  - `.a`, `.b", "C`\n  - `.a`\n- `D`\n  - `.b", "C.b is gone"),
        ("run`\n  - `--seed=0", "run`\n  - `--seed=1", "run --seed=0 is gone"),
    ],
)
def test_a_break_is_named(old, new, complaint):
    assert complaint in broken_promises(f"- `{old}`", f"- `{new}`")[0]
