"""The manual's examples run and print what it shows, and its links lead somewhere."""

import re
import runpy
from pathlib import Path

import pytest

import tensorglass as tg

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# The examples on the other pages name files that only the reader has.
SELF_CONTAINED = [
    "README.md",
    "docs/exercises.md",
    "docs/export.md",
    "docs/extending.md",
    "docs/language.md",
    "docs/memory.md",
    "docs/numbers.md",
    "docs/passes.md",
    "docs/profiling.md",
    "docs/placement.md",
    "docs/pytorch.md",
    "docs/schedules.md",
    "docs/gpu.md",
    "docs/simulator.md",
    "docs/packing.md",
    "docs/tuning.md",
]


@pytest.mark.parametrize("page", SELF_CONTAINED)
def test_examples_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    text = (ROOT / page).read_text(encoding="utf-8")
    examples = re.findall(r"(?s)```python\n(.*?)```\n(?:\n```text\n(.*?)```)?", text)
    assert examples
    namespace = {}
    for number, (code, shown) in enumerate(examples):
        script = tmp_path / f"example_{number}.py"  # decorators read their source from a file
        script.write_text(code, encoding="utf-8")
        namespace = runpy.run_path(str(script), namespace)
        printed = capsys.readouterr().out
        assert not shown or printed.strip() == shown.strip()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text("utf-8"))
    for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_every_pass_is_listed():
    manual = (ROOT / "docs" / "passes.md").read_text(encoding="utf-8")
    for step in tg.trace(tg.examples.stroke_classifier()).steps:
        assert f"| `{step.name}" in manual


def test_table_of_onnx_operators_is_current():
    generator = runpy.run_path(str(ROOT / "docs" / "onnx_operators.py"))
    is_current = generator["PAGE"].read_text(encoding="utf-8") == generator["page"]()
    assert is_current, "Run python docs/onnx_operators.py."
