"""The tuning options of `compile_torch` and of the backend."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from tensorglass.compiler.ir.module import IRModule
from tensorglass.compiler.records.logs import load_records
from tensorglass.compiler.records.record import Record
from tensorglass.compiler.target import Target
from tensorglass.compiler.tuning.campaign import TUNERS, require_choice
from tensorglass.compiler.tuning.checks import require_count
from tensorglass.compiler.tuning.entry import tune
from tensorglass.compiler.tuning.extraction import extract_tasks, sizes_for
from tensorglass.runtime.core.files import as_path


class Tuning:
    """It lasts over several builds, and tunes no kernel in more than one of them."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        self._trials, self._tuner = options["tuning_n_trials"], options["tuner"]
        self._patience, log = options["early_stopping"], options["tuning_log_file"]
        require_count("tuning_n_trials", self._trials, lowest=0)
        require_choice("tuner", self._tuner, list(TUNERS))
        if self._patience is not None:
            require_count("early_stopping", self._patience)
        self._log = None if log is None else as_path(log)
        self._winners: list[Record] = []
        self._sizes: dict[str, int] = {}

    def note_inputs(self, module: IRModule, inputs: Sequence[torch.Tensor]) -> None:
        """Kernels with symbolic sizes are measured at those of these inputs."""
        self._sizes |= sizes_for(module, [tuple(each.shape) for each in inputs])

    def records_for(self, module: IRModule, target: Target) -> list[Record] | None:
        """Tune if that was asked for, under the current context."""
        if self._trials:
            own = {var.name for graph in module.graphs for var in graph.sizes}
            sizes = {name: size for name, size in self._sizes.items() if name in own}
            done = {record.key for record in self._winners}
            tasks = [each for each in extract_tasks(module, target, sizes) if each.key not in done]
            self._winners += tune(
                tasks,
                trials=self._trials * len(tasks),
                tuner=self._tuner,
                log=self._log,
                threads=torch.get_num_threads(),
                early_stopping=self._patience,
                sharing="round-robin",
            )
        if self._log is not None and os.path.exists(self._log):
            return load_records(self._log)
        return self._winners if self._trials else None
