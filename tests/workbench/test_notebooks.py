from pathlib import Path

import nbformat
from nbclient import NotebookClient

ROOT = Path(__file__).parents[2]
TOUR = ROOT / "notebooks" / "tour.ipynb"

# Runs after the tour, in its kernel.
CHECKS = """
import onnxruntime

assert probabilities.argmax(axis=1).tolist() == [0, 1, 2, 3, 4, 5]
nearest = (similarity - np.eye(len(sentences))).argmax(axis=1)
assert nearest.tolist() == [1, 0, 3, 2, 5, 4]

inputs = tokenize(sentences[0])
[expected] = onnxruntime.InferenceSession(model_path).run(None, inputs)
assert abs(encoder["main"](**inputs) - expected).max() <= 1e-4 * abs(expected).max()

diff = explorer.view("diff")
for index, step in enumerate(explorer.trace.steps):
    explorer.step = index
    assert f"After {step.name}" in diff._repr_mimebundle_()[0]["text/html"]
"""


def execute(notebook, folder):
    return NotebookClient(notebook, timeout=900, resources={"metadata": {"path": folder}}).execute()


def count_shown(cell, mime_type):
    return sum(mime_type in output.get("data", {}) for output in cell.outputs)


def test_the_tour_runs_and_is_right(tmp_path):
    tour = nbformat.read(TOUR, as_version=4)
    tour.cells.append(nbformat.v4.new_code_cell(CHECKS))
    code = [cell for cell in execute(tour, tmp_path).cells if cell.cell_type == "code"]
    assert sum(count_shown(cell, "text/html") for cell in code if "explore(" in cell.source) >= 2
    assert [count_shown(cell, "image/png") for cell in code if ".plot(" in cell.source] == [1]
    assert len(nbformat.writes(tour)) < 2_000_000


def test_a_chart_shows_once_wherever_it_is_made(tmp_path):
    setup = (
        "from tensorglass.runtime.profiling import Profile, Row\n"
        "profile = Profile('main', (Row('a', 'kernel', 'cpu:0', 5, 0, 0, '', ()),), {})"
    )
    sources = [setup, "profile.plot()", "chart = profile.plot()", "chart", "profile.plot()\n1"]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
    shown = [count_shown(cell, "image/png") for cell in execute(notebook, tmp_path).cells]
    assert shown == [0, 1, 1, 1, 1]
