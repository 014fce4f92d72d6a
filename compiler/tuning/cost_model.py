"""Gradient-boosted trees that predict a candidate's speed, as a share of its workload's best."""

from collections.abc import Callable, Mapping, Sequence
from math import inf, log2, nan
from typing import Any

import numpy as np

from tensorglass.compiler.records.record import Key, Record
from tensorglass.compiler.tuning.checks import import_extra
from tensorglass.runtime.core.dtypes import Array

Features = Mapping[str, float]

FEWEST_SAMPLES = 8
_ROUNDS = 50
_OTHERS_WEIGHT = 0.3  # of a record of another workload
_PARAMETERS = {"max_depth": 5, "eta": 0.2, "min_child_weight": 0.2, "lambda": 0.5, "nthread": 1}
_WORKLOAD = "log2 of the workload's operations"


def require_xgboost() -> Any:
    return import_extra("xgboost", 'choose tuner="random" or "genetic"')


def knob_features(name: str, value: Any) -> dict[str, float]:
    """A number stands for itself, a split for its extents, and anything else is there or not."""
    if isinstance(value, tuple):
        parts = (knob_features(f"{name}.{at}", each) for at, each in enumerate(value))
        return {key: number for part in parts for key, number in part.items()}
    return {name: float(value)} if isinstance(value, int | float) else {f"{name}={value}": 1.0}


def config_features(record: Record) -> Features:
    parts = (knob_features(name, value) for name, value in record.knobs.items())
    return {key: number for part in parts for key, number in part.items()}


def quickest(record: Record) -> float:
    """Noise only ever adds time, so the quickest repeat says most about the code."""
    return min(record.result.costs) if record.cost < inf else inf


class CostModel:
    """Fitted once. A record for which `describe` gives nothing is left out."""

    def __init__(
        self,
        own: Key,
        flops: int,
        records: Sequence[Record],
        describe: Callable[[Record], Features],
    ) -> None:
        best: dict[Key, float] = {}
        for record in records:
            best[record.key] = min(quickest(record), best.get(record.key, inf))
        usable = ((each, describe(each)) for each in records if best[each.key] < inf)
        samples = [(record, features) for record, features in usable if features]
        self.is_fitted = len(samples) >= FEWEST_SAMPLES
        self.best_seconds, self._flops = best.get(own, inf), flops
        self.names = [_WORKLOAD, *sorted({name for _, each in samples for name in each})]
        if self.is_fitted:
            rows = self.rows([features for _, features in samples])
            rows[:, 0] = [log2(1 + max(record.flops, 0)) for record, _ in samples]
            speeds = np.array([best[record.key] / quickest(record) for record, _ in samples])
            shares = np.array([1 if record.key == own else _OTHERS_WEIGHT for record, _ in samples])
            # What matters is the order of the fast ones.
            data = require_xgboost().DMatrix(
                rows, speeds, weight=shares * (0.2 + speeds), nthread=1
            )
            self._trees = require_xgboost().train(_PARAMETERS, data, _ROUNDS)

    def rows(self, candidates: Sequence[Features]) -> Array:
        """A feature that a candidate lacks is NaN, which the trees have a branch for."""
        table = np.array([[each.get(name, nan) for name in self.names] for each in candidates])
        table[:, 0] = log2(1 + self._flops)
        return table

    def predict(self, rows: Array) -> Array:
        return np.asarray(self._trees.inplace_predict(rows))
