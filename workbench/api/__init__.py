"""Tensorglass: a tensor compiler that shows everything it does.

Each public name is imported on first use. That keeps `import tensorglass` quick, and lets a
saved executable run without loading the compiler.
"""

import sys
from importlib import import_module
from typing import Any

from tensorglass.runtime.core.dtypes import DTYPES
from tensorglass.runtime.core.garbage import without_collections
from tensorglass.runtime.core.hooks import provide_hook

_MODULES = {
    "accelerator": "workbench.accelerator",
    "arith": "compiler.arith",
    "course": "workbench.course",
    "examples": "workbench.examples",
    "instruments": "compiler.passes.instruments",
    "ops": "compiler.ops",
    "passes": "compiler.passes",
    "profiling": "workbench.profiling",
    "pytorch": "compiler.pytorch",
    "te": "compiler.te",
    "tuning": "compiler.tuning",
}

_NAMES = {
    "Allocator": "runtime.core.allocators",
    "ConstantMemoryPools": "compiler.passes.memory.pools",
    "DiagnosticError": "compiler.diagnostics.errors",
    "Error": "runtime.core.errors",
    "IRModule": "compiler.ir.module",
    "NO_OP": "runtime.vm.instrument",
    "OnnxBackend": "compiler.driver.onnx_backend",
    "PassContext": "compiler.passes.infrastructure.context",
    "PlacementError": "compiler.placement.solver",
    "PooledAllocator": "runtime.core.allocators",
    "PoolInfo": "compiler.passes.memory.pools",
    "PoolOverflowError": "compiler.packing.overflow",
    "SKIP_RUN": "runtime.vm.instrument",
    "Schedule": "compiler.schedule.schedule",
    "Target": "compiler.target",
    "VirtualDevice": "compiler.ir.virtual_device",
    "VirtualMachine": "runtime.vm",
    "WorkspaceMemoryPools": "compiler.passes.memory.pools",
    "check_gpu": "compiler.driver.gpu_checking.check",
    "compile": "compiler.driver.build",
    "compile_torch": "compiler.pytorch",
    "cpu": "runtime.core.devices",
    "cuda": "runtime.core.devices",
    "gpusim": "runtime.core.devices",
    "explore": "workbench.widgets.explorer",
    "from_onnx": "compiler.frontends.onnx",
    "from_torch": "compiler.pytorch",
    "get_global_func": "runtime.core.registry",
    "graph": "compiler.text.decorators",
    "interpret": "compiler.interpreter",
    "kernel": "compiler.text.decorators",
    "list_global_func_names": "runtime.core.registry",
    "load": "runtime.executable",
    "load_torch": "compiler.pytorch",
    "lower": "compiler.driver.build",
    "pack_buffers": "compiler.packing.pack_buffers",
    "parse": "compiler.text.parser",
    "place": "compiler.passes.placement.place_operators",
    "plan_devices": "compiler.passes.placement.plan_devices",
    "playground": "workbench.widgets.playground",
    "profile": "workbench.profiling",
    "register_device": "runtime.core.devices",
    "register_func": "runtime.core.registry",
    "register_target": "compiler.target",
    "register_packer": "compiler.packing.packers",
    "remove_global_func": "runtime.core.registry",
    "structural_equal": "compiler.ir.equality",
    "trace": "compiler.driver.build",
    "tune": "compiler.tuning",
    "verify": "compiler.ir.verifier",
    # The annotations of `@graph` and `@kernel` functions.
    **dict.fromkeys([*DTYPES, "index", "Out"], "compiler.text.annotations"),
}

# `import *` must neither hide built-ins nor need PyTorch.
_NOT_IN_ALL = {"bool", "compile", "compile_torch", "from_torch", "load_torch", "pytorch"}
__all__ = sorted({*_MODULES, *_NAMES} - _NOT_IN_ALL)

provide_hook("display", "tensorglass.workbench.views.displays:display_of")
provide_hook("ir.print", "tensorglass.compiler.text.printer:print_ir")
provide_hook("progress.notebook", "tensorglass.workbench.widgets.progress_line:open_progress_line")
provide_hook("memory.plot", "tensorglass.workbench.views.memory.figure:plot_memory")
provide_hook("profile.plot", "tensorglass.workbench.views.profile.figures:plot_profile")
provide_hook("comparison.plot", "tensorglass.workbench.views.profile.figures:plot_comparison")
provide_hook("sweep.plot", "tensorglass.workbench.views.profile.figures:plot_sweep")


def load_ipython_extension(shell: Any) -> None:
    """`%load_ext tensorglass` adds the cell magics."""
    import_module("tensorglass.workbench.magics").register(shell)


@without_collections()
def __getattr__(name: str) -> Any:
    if name in _MODULES:
        value = import_module(f"tensorglass.{_MODULES[name]}")
    elif name in _NAMES:
        value = getattr(import_module(f"tensorglass.{_NAMES[name]}"), name)
    else:
        raise AttributeError(f"module 'tensorglass' has no attribute {name!r}")
    globals()[name] = value
    return value


def __dir__() -> list[str]:
    return sorted([*_MODULES, *_NAMES])


# The JupyterLab extension leaves this mark on the kernels that it listens to.
if hasattr(sys, "tensorglass_panel"):
    import_module("tensorglass.workbench.extension.link").connect()
