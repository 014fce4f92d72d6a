"""Measure the plan of memory of each published model: python benchmarks/memory.py [names]"""

import argparse
import gc

from real_models import MODELS, Model

import tensorglass as tg

MEMORY_PASSES = ("AllowInPlace", "HoistScratch", "OrderBindings", "PlanMemory")
WARM_UP_RUNS = 3  # interpreted, recorded, replayed


def allocations_in_a_run(vm: tg.VirtualMachine, inputs: dict[str, object]) -> tuple[int, int]:
    """The blocks that one run takes from the allocator, and the number of its results."""
    for _ in range(WARM_UP_RUNS):
        vm["main"](**inputs)
    counters = vm.allocator().counters
    before = counters.hits + counters.misses
    results = vm["main"](**inputs)
    return counters.hits + counters.misses - before, len(results) if type(results) is tuple else 1


def measure(model: Model) -> str:
    inputs = model.make_inputs()
    module = tg.from_onnx(model.fetch(), shapes={name: x.shape for name, x in inputs.items()})
    trace = tg.trace(module, pools=tg.WorkspaceMemoryPools([tg.PoolInfo("ram", external=True)]))
    seconds = [
        sum(step.seconds for step in trace.steps if step.name == name) for name in MEMORY_PASSES
    ]
    plan, executable = trace.memory["main"], trace.executable
    vm = tg.VirtualMachine(executable, pools=executable.allocate_pools())
    allocations, results = allocations_in_a_run(vm, inputs)
    heap_users = sum("aligned_alloc" in kernel.llvm_text for kernel in executable.kernels)
    cells = [
        model.title,
        f"{executable.pools['ram'].size:,}",
        f"{plan.pressure:,}",
        f"{plan.ratio:.3f}",
        f"{sum(seconds):.3f} s ({', '.join(f'{each:.3f}' for each in seconds)})",
        f"{allocations} for {results} result(s)",
        str(heap_users),
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"among {', '.join(MODELS)}; by default, all")
    names = parser.parse_args().names or list(MODELS)
    if unknown := set(names) - set(MODELS):
        parser.error(f"there is no model {min(unknown)}")
    print(
        f"| Model | Workspace | Memory pressure | Ratio | Planning ({', '.join(MEMORY_PASSES)}) "
        "| Allocations in a run | Kernels that use the heap |"
    )
    print("|---|---|---|---|---|---|---|")
    for name in names:
        print(measure(MODELS[name]), flush=True)
        gc.collect()


if __name__ == "__main__":
    main()
