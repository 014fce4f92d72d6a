"""Running a graph whose weights are inputs, as fast as if they were constants.

Constant weights are folded, laid out and packed once, at compile time. So we compile with a copy
of the weights as constants, and use that build for as long as they stay the same. While they keep
changing, a second build reads them as inputs.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from threading import Lock

import torch

from tensorglass.compiler import ops
from tensorglass.compiler.frontends.pytorch.tensors import as_array, copied_weights
from tensorglass.compiler.ir.graph import GraphFunction
from tensorglass.compiler.ir.module import IRModule, main_of
from tensorglass.compiler.ir.values import Operand
from tensorglass.compiler.pytorch.fingerprints import fingerprints
from tensorglass.compiler.pytorch.runner import Runner
from tensorglass.runtime.core.once import cached_property
from tensorglass.runtime.executable import Executable

STEADY_CALLS = 10  # after so many calls with the same new weights, those become the constants


class FreezingRunner:
    def __init__(
        self,
        module: IRModule,
        weights: Mapping[int, tuple[str, torch.Tensor]],
        build: Callable[[IRModule], Executable],
    ) -> None:
        """`weights` are the parameters of "main" that are weights, by their positions."""
        main = main_of(module)
        self._module, self._main, self._build = module, main, build
        self._weights = {
            at: name for at, (name, weight) in weights.items() if _repays_freezing(main, at, weight)
        }
        self._frozen: tuple[list[bytes], Runner] | None = None
        self._latest: list[bytes] = []
        self._repeats = 0
        self._lock = Lock()

    def __call__(self, inputs: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        seen = fingerprints([inputs[at] for at in self._weights])
        with self._lock:
            self._repeats = self._repeats + 1 if seen == self._latest else 1
            self._latest = seen
            if not self._frozen or (self._repeats == STEADY_CALLS and seen != self._frozen[0]):
                self._frozen = seen, Runner(self._build(self._with_constants(inputs)))
            expected, frozen = self._frozen
        if seen != expected:
            return self._general(inputs)
        return frozen([x for at, x in enumerate(inputs) if at not in self._weights])

    @cached_property
    def _general(self) -> Runner:
        return Runner(self._build(self._module))

    def _with_constants(self, inputs: Sequence[torch.Tensor]) -> IRModule:
        main = self._main
        constants: dict[Operand, Operand] = {
            main.params[at]: copied_weights(name, inputs[at]) for at, name in self._weights.items()
        }

        def frozen(operands: Sequence[Operand]) -> tuple[Operand, ...]:
            return tuple(constants.get(each, each) for each in operands)

        rewritten = replace(
            main,
            params=tuple(param for param in main.params if param not in constants),
            bindings=tuple(replace(each, args=frozen(each.args)) for each in main.bindings),
            results=frozen(main.results),
        )
        return self._module.with_functions([rewritten])


def _repays_freezing(main: GraphFunction, position: int, weight: torch.Tensor) -> bool:
    """Checking a table of embeddings would read all of it, where looking up reads a few rows."""
    param = main.params[position]
    users = (binding for binding in main.bindings if param in binding.args)
    is_only_looked_up = all(user.op is ops.gather and user.args[0] == param for user in users)
    flags = as_array(weight).flags
    is_read_in_place = flags.c_contiguous and flags.aligned
    return param.type.is_static and not (is_only_looked_up and is_read_in_place)
