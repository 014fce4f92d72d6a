"""What a Jupyter kernel holds, as it compiles ever new programs and opens and closes explorers.

python benchmarks/endurance.py [CYCLES [EXPLORERS]]
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from live_kernel import LiveKernel, Usage, live_kernel

CYCLES, EXPLORERS = 1000, 200
READINGS = 10  # in each of the two parts

PROGRAMS = '''
import json
from itertools import islice
from tensorglass.workbench.views.registry import all_views

def program(number):
    """No two have the same sizes, numbers or weights, so none finds its kernels in a cache."""
    rows, width = "n" if number % 7 == 0 else 1 + number % 4, 9 + number
    random = np.random.default_rng(number)
    x, w = random.random((1 + number % 4, width), "f"), random.random((width, 8), "f")
    text = f"""
        @graph
        def main(x: f32[{rows}, {width}]):
            return relu(x @ const("w") + {number}.5)
    """
    return tg.parse(text, {"w": w}), x, x @ w + number + 0.5

def cycle(number):
    module, x, expected = program(number)
    device = tg.gpusim() if number % 10 == 1 else tg.cpu()
    if number % 4 == 2:
        executable = tg.trace(module, device.kind).executable
    else:
        executable = tg.compile(module, device.kind)
    vm = tg.VirtualMachine(executable, device, threads=1 + number % 3)
    for _ in range(3):
        np.testing.assert_allclose(vm["main"](x), expected, rtol=1e-4)
    if number % 5 == 3:
        assert vm.profile("main", x).rows

def print_questions(explorer):
    """Some that each view's front end asks."""
    views = [view for view in all_views() if view.offline and view.name != "llvm"]
    asked = [(v.name, *each) for v in views for each in islice(v.offline(explorer._session), 2)]
    print(json.dumps([explorer.model_id, [*asked, ("debugger", "look", {"branch": 0})]]))
'''


def run_cycles(kernel: LiveKernel, numbers: range) -> None:
    kernel.run(f"for number in {numbers}: cycle(number)", seconds=3600)


def use_explorers(kernel: LiveKernel, numbers: range) -> None:
    for number in numbers:
        kernel.run(f"explorer = tg.explore(program({number})[0])\ndisplay(explorer)")
        comm_id, questions = json.loads(kernel.printed("print_questions(explorer)"))
        kernel.send(comm_id, {"type": "hello"})
        for view, request, params in questions:
            question = {"type": "ask", "id": 0, "view": view, "request": request, "params": params}
            *_, reply = kernel.send(comm_id, question)
            if "error" in reply:
                raise RuntimeError(f"{view} cannot answer {request}: {reply['error']}")
        kernel.run("explorer.close()\ndel explorer")


def readings(kernel: LiveKernel, cycles: int, explorers: int) -> Iterator[tuple[str, Usage]]:
    kernel.run(PROGRAMS)
    yield "the imports", kernel.usage()
    parts = [("cycles", run_cycles, 0, cycles), ("explorers", use_explorers, cycles, explorers)]
    for name, work, first, count in parts:
        step = max(count // READINGS, 1)
        for done in range(0, count, step):
            work(kernel, range(first + done, first + done + step))
            yield f"{done + step:,} {name}", kernel.usage()


if __name__ == "__main__":
    given = [int(word) for word in sys.argv[1:]]
    print("| After | MB | Mappings | Threads | Children | Handles |\n|---|---|---|---|---|---|")
    with TemporaryDirectory() as folder, live_kernel(Path(folder)) as kernel:
        kernel.run(f"%env TENSORGLASS_CACHE={folder}")
        for name, usage in readings(kernel, *given, *(CYCLES, EXPLORERS)[len(given) :]):
            print("|", " | ".join(map(str, (name, *usage))), "|", flush=True)
