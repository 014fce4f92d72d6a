"""The manual's examples run and print what it shows, and its names and links lead somewhere.

Each page's blocks run in order, in one folder. A `text` block right after one is what it prints.

    python    runs, and sees the variables of the blocks before it
    ipython   runs as a notebook's cell
    sh        its `tensorglass` and `cc` commands run; the others install, test or measure
    py        a fragment of the compiler's own source, which does not run
"""

import re
import runpy
import shlex
from functools import reduce
from pathlib import Path

import pytest
from support import fake_cupy
from support.exported import gcc
from support.readers_files import write_readers_files
from traitlets.config import Config

import tensorglass as tg
from tensorglass.workbench import cli
from tensorglass.workbench.cli.arguments import parse_arguments

ROOT = Path(__file__).parents[1]
PAGES = {
    path: path.read_text(encoding="utf-8")
    for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
}
EXAMPLE = re.compile(r"(?ms)^```(python|ipython|sh)\n(.*?)^```\n(?:\n```text\n(.*?)^```)?")
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def run_python(code, variables):
    script = Path(f"example_{len(list(Path().glob('example_*.py')))}.py").absolute()
    script.write_text(code, encoding="utf-8")  # Decorators read their source from a file.
    variables.update(runpy.run_path(str(script), variables))


def run_cell(code, variables):
    from IPython.core.interactiveshell import InteractiveShell

    shell = InteractiveShell(config=Config(HistoryManager={"enabled": False}), ipython_dir=".")
    try:
        shell.push({name: value for name, value in variables.items() if name[0] != "_"})
        shell.extension_manager.load_extension("tensorglass")
        shell.run_cell(code, store_history=True).raise_error()
    finally:
        shell.restore_sys_module_state()


def run_commands(code, variables):
    for line in code.splitlines():
        match shlex.split(line, comments=True):
            case ["tensorglass", *arguments] if "lab" in arguments or "--scheduler" in arguments:
                parse_arguments(arguments)  # These need servers, and have tests of their own.
            case ["tensorglass", "tune", *arguments]:
                assert cli.main(["tune", *arguments, "--trials", "1"]) == 0, line
            case ["tensorglass", *arguments]:
                assert cli.main(arguments) == 0, line
            case ["cc", *arguments]:
                gcc(Path.cwd(), *arguments)


RUNNERS = {"python": run_python, "ipython": run_cell, "sh": run_commands}


@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLE.search(PAGES[page])], ids=lambda page: page.name
)
def test_examples_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_readers_files(tmp_path)
    if page.name == "cuda.md":
        fake_cupy.install(monkeypatch)
    variables = {"get_config": Config}  # as in nbgrader_config.py
    for language, code, shown in EXAMPLE.findall(PAGES[page]):
        assert not re.search(r"\b(tensorglass|tg)\.(compiler|runtime|workbench)\b", code)
        RUNNERS[language](code, variables)
        printed = capsys.readouterr().out
        assert not shown or printed.strip() == shown.strip()


@each_page
def test_names_and_paths_exist(page):
    added = re.findall(r"(?m)^(?:def )?(\w+)(?:\(| = define)", PAGES[page])  # by a guide
    for name in set(re.findall(r"(?<![\w.-])tg\.(\w+(?:\.\w+)?)", PAGES[page])):
        if name.split(".")[-1] not in added:
            reduce(getattr, name.split("."), tg)
    folders = "benchmarks|compiler|docs|notebooks|runtime|tests|workbench"
    for path in re.findall(rf"(?<![\w./-])(?:{folders})/[\w./-]*\w", prose_and_commands(page)):
        assert (ROOT / path).exists(), path
    for goal in re.findall(r"(?m)(?:^|`)make ([\w-]+)(?:`| +#|$)", PAGES[page]):
        assert f"\n{goal}:" in (ROOT / "Makefile").read_text(encoding="utf-8")


def prose_and_commands(page):
    return re.sub(r"(?ms)^```(?!sh)\w+\n.*?^```", "", PAGES[page])


@each_page
def test_links(page):
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", PAGES[page])
    for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_readme_leads_to_every_page():
    listed = re.findall(r"\(docs/(\w+\.md)", PAGES[ROOT / "README.md"])
    assert {page.name for page in PAGES} - {*listed} == {"README.md"}


def test_every_pass_is_listed():
    manual = (ROOT / "docs" / "passes.md").read_text(encoding="utf-8")
    for step in tg.trace(tg.examples.stroke_classifier()).steps:
        assert f"| `{step.name}" in manual


def test_table_of_onnx_operators_is_current():
    generator = runpy.run_path(str(ROOT / "docs" / "onnx_operators.py"))
    is_current = generator["PAGE"].read_text(encoding="utf-8") == generator["page"]()
    assert is_current, "Run python docs/onnx_operators.py."
