"""The tuner with a cost model. It narrows the space down in two steps:

1. Annealing walks through thousands of configs, scored by a model of the knobs' values alone.
2. The best of those are scheduled, which costs too much to do for all, and a model of their loops
   helps to pick the batch. It knows what a knob does, and not just that it has been tried.
"""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from math import ceil, inf

import numpy as np

from tensorglass.compiler.tuning.builder import Builder
from tensorglass.compiler.tuning.cost_model import (
    CostModel,
    Features,
    config_features,
    knob_features,
    quickest,
    require_xgboost,
)
from tensorglass.compiler.tuning.space import DEFAULT
from tensorglass.compiler.tuning.tasks import Task
from tensorglass.compiler.tuning.tuners import BATCH, Tuner
from tensorglass.runtime.core.dtypes import Array

_WALKERS, _STEPS = 64, 50
_FIRST_TEMPERATURE = 0.1
_SHORTLIST, _MOST_LOOKED_AT = 1.5, 6  # batches
_EXPLORING = 1 / 8  # of a batch, picked at random
_NEARBY = 1 / 4  # of a batch, one knob away from the best few
_MOST_OTHERS = 1500
_SLOWEST_SHARE = 0.01


class XGBTuner(Tuner):
    """Tries the configs that boosted trees, refitted after each batch, expect to be fast."""

    def __init__(self, task: Task, *, random_state: int = 0, batch_size: int = BATCH) -> None:
        super().__init__(task, random_state=random_state, batch_size=batch_size)
        require_xgboost()

    def candidates(self, size: int, builder: Builder) -> Iterator[int]:
        task, records = self.task, self.others[-_MOST_OTHERS:] + self.records
        by_knobs = CostModel(task.key, task.flops, records, config_features)
        # A built-in default is good already, and most of what lies far from it is not.
        if not by_knobs.is_fitted or (task.tunable and not self.trials):
            yield from self._near_the_best(20 * size) if task.tunable else ()
            return
        exploring = list(islice(self.random_indices(), round(_EXPLORING * size)))
        nearby = list(islice(self._unseen(self._near_the_best(20 * size)), round(_NEARBY * size)))
        promising = self._unseen(self._annealed(by_knobs))
        shortlist = self._shortlist(chain(exploring, nearby, promising), size, builder)
        if not shortlist:
            return
        digits = np.array([self.space.digits(index) for index in shortlist])
        speeds = by_knobs.predict(_rows_of(digits, self._tables(by_knobs)))
        by_loops = CostModel(task.key, task.flops, records, lambda record: record.features)
        if by_loops.is_fitted:
            speeds = (speeds + by_loops.predict(by_loops.rows(list(shortlist.values())))) / 2
        speed_of = dict(zip(shortlist, speeds.tolist(), strict=True))
        if by_knobs.best_seconds < inf:
            for index, speed in speed_of.items():
                self.predicted[index] = by_knobs.best_seconds / max(speed, _SLOWEST_SHARE)
        ranked = sorted(shortlist, key=lambda index: -speed_of[index])
        others = [index for index in ranked if index in exploring or index in nearby]
        best = [index for index in ranked if index not in others]
        yield from best[: size - len(others)] + others + best

    def _shortlist(self, wanted: Iterable[int], size: int, builder: Builder) -> dict[int, Features]:
        """The first of these that make a schedule, with their features. Refusals are quick."""
        shortlist: dict[int, Features] = {}
        waiting = islice(self._unseen(wanted), _MOST_LOOKED_AT * size)
        while indices := list(islice(waiting, ceil(_SHORTLIST * size) - len(shortlist))):
            described = builder.describe(self.task, [self.space[index] for index in indices])
            shortlist |= {i: each for i, each in zip(indices, described, strict=True) if each}
        return shortlist

    def _near_the_best(self, count: int) -> Iterator[int]:
        ranked = sorted(self.trials, key=lambda index: quickest(self.trials[index]))
        for _ in range(count):
            yield self.space.neighbour(self.random.choice(ranked[:3] or [DEFAULT]), self.random)

    def _annealed(self, model: CostModel) -> list[int]:
        """Every config that the walkers passed, the most promising first."""
        random = np.random.default_rng(self.random.getrandbits(32))
        lengths, tables = np.array(self.space.lengths), self._tables(model)
        starts = [
            *self._near_the_best(_WALKERS // 2),
            *islice(self.random_indices(), _WALKERS // 2),
        ]
        walkers = np.array([self.space.digits(index) for index in starts])
        scores = model.predict(_rows_of(walkers, tables))
        passed = dict(zip(map(tuple, walkers.tolist()), scores.tolist(), strict=True))
        for temperature in np.linspace(_FIRST_TEMPERATURE, 0, _STEPS):
            moved, knobs = walkers.copy(), random.integers(len(lengths), size=_WALKERS)
            moved[np.arange(_WALKERS), knobs] = random.integers(lengths[knobs])
            new = model.predict(_rows_of(moved, tables))
            passed.update(zip(map(tuple, moved.tolist()), new.tolist(), strict=True))
            # A step downhill is taken now and then, and ever more rarely.
            is_taken = new - scores >= -temperature * random.exponential(size=_WALKERS)
            walkers[is_taken], scores[is_taken] = moved[is_taken], new[is_taken]
        ranked = sorted(passed, key=lambda digits: -passed[digits])
        return [self.space.from_digits(digits) for digits in ranked]

    def _tables(self, model: CostModel) -> list[Array]:
        """For each knob, the model's row for each of its values."""
        knobs = self.space.knobs.items()
        return [
            model.rows([knob_features(name, each) for each in values]) for name, values in knobs
        ]


def _rows_of(digits: Array, tables: list[Array]) -> Array:
    """Each knob fills its own columns, and has NaN in the others, which `fmax` passes over."""
    return np.asarray(np.fmax.reduce([table[digits[:, at]] for at, table in enumerate(tables)]))
