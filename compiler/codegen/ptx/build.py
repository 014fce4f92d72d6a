"""A GPU kernel as the runtime stores it: its PTX, and how to launch each entry."""

from tensorglass.compiler.arith.dims import Dim
from tensorglass.compiler.arith.expr import apply, as_expr
from tensorglass.compiler.codegen.object_cache import compile_cached
from tensorglass.compiler.codegen.ptx.kernels import generate_gpu_llvm, launch_symbol
from tensorglass.compiler.codegen.work import describe_work, formula_of
from tensorglass.compiler.diagnostics.errors import DiagnosticError, located_at
from tensorglass.compiler.ir.launches import launches, temporaries
from tensorglass.compiler.ir.loops import Kernel
from tensorglass.compiler.target.gpus import Gpu
from tensorglass.runtime import executable as vm
from tensorglass.runtime.core.dtypes import size_in_bytes
from tensorglass.runtime.cpu.llvm import without_checksum
from tensorglass.runtime.executable.work import Formula


def build_for_cuda(kernel: Kernel, gpu: Gpu) -> vm.Kernel:
    with located_at(kernel.origins):
        stored = []
        for number, launch in enumerate(launches(kernel)):
            (x, y, z), (width, height, depth) = launch.grid, launch.block
            grid = (_of_sizes(x, kernel), _of_sizes(y, kernel), _of_sizes(z, kernel))
            stored.append(vm.Launch(launch_symbol(number), grid, (width, height, depth)))
        sizes = []
        for buffer in temporaries(kernel):
            size = as_expr(size_in_bytes(buffer.dtype))
            for dim in buffer.shape:
                size *= apply("max", dim, 0)
            sizes.append(_of_sizes(size, kernel))
    text, failures = generate_gpu_llvm(kernel, gpu)
    ptx = f"// {kernel.name}\n{without_checksum(compile_cached(text, gpu.processor)).decode()}"
    code = vm.GpuCode(gpu.arch, ptx, tuple(stored), len(kernel.sizes), tuple(sizes))
    return vm.Kernel(
        kernel.name,
        "",
        b"",
        f"; {kernel.name}\n{text}",
        failures,
        outputs=len(kernel.outputs),
        work=describe_work(kernel),
        gpu=code,
    )


def _of_sizes(amount: Dim, kernel: Kernel) -> Formula:
    formula = formula_of(as_expr(amount), {var: at for at, var in enumerate(kernel.sizes)})
    if formula is None:
        raise DiagnosticError(
            f"To launch {kernel.name}, the host would have to work out `{amount}`.",
            remedy="Use only +, -, *, //, %, min and max of sizes.",
        )
    return formula
