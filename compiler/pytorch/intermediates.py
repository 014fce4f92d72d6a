"""The values between the operators of an imported model, which fusion never stores."""

from collections.abc import Sequence
from dataclasses import replace

import torch

from tensorglass.compiler.driver import build
from tensorglass.compiler.driver.tracing import Trace
from tensorglass.compiler.ir.module import main_of
from tensorglass.compiler.pytorch.runner import Runner


def intermediates(trace: Trace, inputs: Sequence[torch.Tensor]) -> dict[str, torch.Tensor]:
    """Compile the model again, under the same options, with each node's last value as a result."""
    main = main_of(trace.source)
    last = {
        binding.origins[0].node: binding.results[0]
        for binding in main.bindings
        if binding.origins[0].node and binding.results[0].type.tensors == (binding.results[0].type,)
    }
    exposed = trace.source.with_functions([replace(main, results=(*last.values(), *main.results))])
    with trace.context:
        executable = build.compile(exposed, trace.targets)
    return dict(zip(last, Runner(executable)(inputs), strict=False))
