"""A student works on an exercise in JupyterLab."""

from playwright.sync_api import expect
from support.lab import run_cell

EXERCISE = '''
from dataclasses import replace
import tensorglass as tg
from tensorglass import course

def no_repeats(before, after):
    calls = [(each.op, each.args, each.attrs) for each in after["main"].bindings]
    return "A call is left twice." if len(set(calls)) < len(calls) else None

program = """
@graph
def main(x: f32[6, 6]):
    t = tanh(x)
    a = sum(t, axes=(0,))
    b = sum(t, axes=(1,))
    return subtract(a, b), add(exp(x), exp(x))
"""
hints = ["Walk forwards.", "Compare `attrs` too."]
course.PassExercise("merging", cases=[program], goal=no_repeats, hints=hints, seconds=1)

def merging_by(key):
    def merge(function):
        twins = {}
        def merged(binding, graph):
            first = twins.setdefault(key(binding), binding.result)
            return first if first != binding.result else None
        return tg.passes.rewrite_bindings(function, merged)
    return merge
'''
CHECK = 'course.answer("merging")({})\ncourse.check("merging")'
CELLS = [
    EXERCISE,
    CHECK.format("lambda function: function"),
    CHECK.format("merging_by(lambda binding: (binding.op, binding.args))"),
    CHECK.format("lambda function: replace(function, bindings=function.bindings[1:])"),
    "def endless(function):\n    while True: pass\n" + CHECK.format("endless"),
    CHECK.format("merging_by(lambda binding: (binding.op, binding.args, binding.attrs))"),
]


def test_from_the_starter_to_full_marks(lab):
    lab.write_notebook("exercise.ipynb", CELLS)
    with lab.page("exercise.ipynb") as page:
        run_cell(page, 0)
        starter = run_cell(page, 1)
        for words in ("✓ Validity", "✓ Equivalence", "✗ Goal", "0 of 1 point"):
            expect(starter).to_contain_text(words)
        expect(starter.get_by_text("Hint 2 of 2")).to_be_hidden()
        starter.get_by_text("Hint 1 of 2").click()
        expect(starter.get_by_text("Walk forwards.")).to_be_visible()
        expect(starter.get_by_text("Hint 2 of 2")).to_be_visible()

        miscompile = run_cell(page, 2)
        for words in ("✗ Equivalence", "Rewrites", "Inputs", "Expected", "Actual"):
            expect(miscompile).to_contain_text(words)
        expect(miscompile.locator(".tg-frame").get_by_text("1 changed, 1 removed")).to_be_visible()
        expect(miscompile).to_contain_text("1 node · ")
        expect(miscompile).not_to_contain_text("tanh")

        expect(run_cell(page, 3)).to_contain_text("That was built at cell 4, line 1")
        expect(run_cell(page, 4)).to_contain_text("At cell 5, line 2")
        expect(run_cell(page, 5)).to_contain_text("1 of 1 point")
