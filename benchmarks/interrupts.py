"""How long a notebook waits after Ctrl-C, in each kind of long work.

python benchmarks/interrupts.py
"""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from live_kernel import live_kernel

PROGRAMS = '''
import traceback
from onnx import helper

def machine(text, target="cpu"):
    device = tg.gpusim() if target == "gpusim" else tg.cpu()
    return tg.VirtualMachine(tg.compile(tg.parse(text), target), device, threads=2)

def halving(loops):
    """For ever, if the count is FOR_EVER. Ten halvings of 1024 leave 1."""
    return f"""
        @kernel
        def main(count: i64[()], x: f32[4, 1], y: Out[f32[4, 1]]):
            for i in {loops[0]}(4):
                for j in {loops[1]}(1):
                    y[i, j] = x[i, j]
                    for step in range(count[()]):
                        y[i, j] = y[i, j] * 0.5
    """

def halves(main):
    return (main(TEN, X) == 1).all()

FOR_EVER, TEN, X = np.int64(2**60), np.int64(10), np.full((4, 1), 1024, np.float32)
SERIAL, PARALLEL = halving(["range", "range"]), halving(["parallel", "range"])
ON_GPU = halving(["block_x", "thread_x"])
RECURSIVE = """
    @graph
    def main(count: i64[()], x: f32[4, 1]) -> f32[4, 1]:
        if count < i64(2):
            return x * f32(0.5)
        half = divide(count, i64(2))
        return main(half, main(count - half, x))
"""
PRODUCT = "@graph\\ndef main(x: f32[n, k], y: f32[k, m]):\\n    return x @ y"
TRIPLES = """
    @kernel
    def main(x: f32[n], y: Out[f32[n]]):
        for i in range(n):
            y[i] = 0.0
            for j in range(n):
                for k in range(n):
                    y[i] = y[i] + x[j] * x[k]
"""
STRAIGHT = "@kernel\\ndef main(x: f32[3001], y: Out[f32[3000]]):\\n" + "".join(
    f"    y[{i}] = x[{i}] * x[{i + 1}]\\n" for i in range(3000)
)

def chain(length):
    nodes = [helper.make_node("Softmax", [f"v{i}"], [f"v{i + 1}"]) for i in range(length)]
    ends = [[helper.make_tensor_value_info(f"v{i}", 1, [1, 8])] for i in (0, length)]
    return helper.make_model(helper.make_graph(nodes, "chain", *ends))

def compiles():
    return halves(machine(SERIAL)["main"])
'''


class Case(NamedTuple):
    before: str
    work: str  # It is far from its end when the interrupt comes.
    after: str  # It must then be true.
    seconds: float = 0.2  # of work, before the interrupt


_CALL, _HALVES = "vm['main'](FOR_EVER, X)", "halves(vm['main'])"
_WARM = "for _ in range(3): halves(vm['main'])"

CASES = {
    "importing": Case("model = chain(2000)", "while True: tg.from_onnx(model)", "compiles()"),
    "compiling": Case("m = tg.from_onnx(chain(500))", "while True: tg.compile(m)", "compiles()"),
    "tracing": Case("m = tg.from_onnx(chain(500))", "while True: tg.trace(m)", "compiles()"),
    "inside LLVM": Case(
        "from tensorglass.compiler.codegen.llvm.kernels import generate_llvm\n"
        "from tensorglass.compiler.codegen.object_cache import compile_cached\n"
        "host = tg.Target().processor\n"
        "text, _ = generate_llvm(tg.lower(tg.parse(STRAIGHT)).kernels[0], host)",
        "compile_cached(text, host)",
        "'run_child' in str(traceback.extract_tb(sys.last_traceback)) and compiles()",
        seconds=0.6,
    ),
    "a loop of bytecode": Case("vm = machine(RECURSIVE)", _CALL, _HALVES),
    "a serial kernel": Case("vm = machine(SERIAL)", _CALL, _HALVES),
    "a parallel kernel": Case("vm = machine(PARALLEL)", _CALL, _HALVES),
    "a replayed kernel": Case(f"vm = machine(PARALLEL)\n{_WARM}", _CALL, _HALVES),
    "a kernel whose sizes were small so far": Case(
        "vm = machine(TRIPLES)\nfor _ in range(3): vm['main'](np.ones(3, 'f'))",
        "vm['main'](np.ones(10**6, 'f'))",
        "(vm['main'](np.ones(3, 'f')) == 9).all()",
    ),
    "a large product": Case(
        "vm = machine(PRODUCT)\n"
        "small, large = np.ones((8, 8), np.float32), np.ones((8000, 8000), np.float32)",
        "vm['main'](large, large)",
        "(vm['main'](small, small) == 8).all()",
        seconds=1,
    ),
    "the simulator": Case("vm = machine(ON_GPU, 'gpusim')", _CALL, _HALVES),
    "the simulator's checks": Case(
        "m = tg.parse(ON_GPU.replace('y[i, j] = y[i, j] * 0.5', 'total = total * 0.5')"
        ".replace('y[i, j] = x[i, j]', 'total = x[i, j]') + ' ' * 16 + 'y[i, j] = total')\n"
        "tg.check_gpu(m, TEN, X)",
        "tg.check_gpu(m, FOR_EVER, X)",
        "halves(lambda *inputs: tg.check_gpu(m, *inputs).result)",
    ),
    "the interpreter": Case(
        "m = tg.parse(SERIAL)",
        "tg.interpret(m, FOR_EVER, X)",
        "halves(lambda *inputs: tg.interpret(m, *inputs))",
    ),
    "profiling": Case(
        "vm = machine(PARALLEL)\nvm.profile('main', TEN, X)",
        "vm.profile('main', FOR_EVER, X)",
        "halves(vm['main']) and vm.profile('main', TEN, X).rows",
    ),
    "tuning": Case(
        "m = tg.parse('@graph\\ndef main(x: f32[96, 96]):\\n    return x @ x')",
        "tg.tune(m, trials=10_000, tuner='random', log=None)",
        "compiles()",
        seconds=2,
    ),
}


if __name__ == "__main__":
    print("| Interrupted in | Raises | Wait | Processor time | The next cell works |")
    print("|---|---|---|---|---|")
    with TemporaryDirectory() as folder, live_kernel(Path(folder)) as kernel:
        kernel.run(f"%env TENSORGLASS_CACHE={folder}")
        kernel.run(PROGRAMS)
        for name, case in CASES.items():
            kernel.run(case.before)
            error, wait, work = kernel.interrupt(case.work, case.seconds)
            works = kernel.printed(f"print(bool({case.after}))").strip()
            print(f"| {name} | {error} | {wait:.2f} s | {work:.2f} s | {works} |", flush=True)
