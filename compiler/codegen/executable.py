"""The last step of the pipeline: putting the executable together."""

from tensorglass.compiler.codegen.bytecode import ConstantPool, generate_bytecode
from tensorglass.compiler.codegen.llvm.kernels import ENTRY_SYMBOL, generate_llvm
from tensorglass.compiler.codegen.object_cache import compile_cached
from tensorglass.compiler.diagnostics.progress import report_progress
from tensorglass.compiler.ir.module import IRModule
from tensorglass.compiler.passes import Pass, PassInfo
from tensorglass.compiler.passes.infrastructure.context import PassContext
from tensorglass.compiler.target import Target
from tensorglass.runtime import executable as vm


class GenerateCode(Pass):
    """A pass, so that instruments and traces see it. It leaves its product in `executable`."""

    info = PassInfo("GenerateCode", is_essential=True)
    executable: vm.Executable

    def __init__(self, target: Target) -> None:
        self.target = target

    def transform_module(self, module: IRModule, context: PassContext) -> IRModule:
        processor = self.target.processor
        pool: ConstantPool = {}
        functions = [generate_bytecode(function, module, pool) for function in module.graphs]
        kernels = []
        for number, kernel in enumerate(module.kernels, start=1):
            report_progress(f"kernel {number} of {len(module.kernels)}")
            text, failures = generate_llvm(kernel)
            object_code = compile_cached(text, processor)
            titled = f"; {kernel.name}\n{text}"
            kernels.append(vm.Kernel(kernel.name, ENTRY_SYMBOL, object_code, titled, failures))
        self.executable = vm.Executable(functions, [c.data for c in pool], kernels, processor)
        return module
