"""Is the winner really faster? The best of many noisy trials is partly just the luckiest.

So the leading few run again, in turns with the default schedule. The best of those then runs
against the default once more, and these fresh times alone decide.
"""

from dataclasses import replace
from math import inf

import numpy as np

from tensorglass.compiler.records.record import Record, Result
from tensorglass.compiler.tuning.builder import Builder, Built
from tensorglass.compiler.tuning.cost_model import quickest
from tensorglass.compiler.tuning.runner import Runner
from tensorglass.compiler.tuning.space import DEFAULT
from tensorglass.compiler.tuning.tuners import Tuner
from tensorglass.runtime.core.dtypes import Array
from tensorglass.runtime.profiling.comparison import CONFIDENCE, median_interval

_FEWEST_FINALISTS, _MOST_FINALISTS, _TRIALS_FOR_A_FINALIST = 6, 32, 32
HEAT_ROUNDS, FINAL_ROUNDS = 9, 31
_MARGIN = 0.005  # equal code differs by about this, by where its memory lies


def finalist_count(tuner: Tuner) -> int:
    """The longer the search, the more of its leaders are merely lucky."""
    return min(max(len(tuner.trials) // _TRIALS_FOR_A_FINALIST, _FEWEST_FINALISTS), _MOST_FINALISTS)


def confirm(
    tuner: Tuner, builder: Builder, runner: Runner, earlier: Record | None = None
) -> Record | None:
    """The record that builds should use. None if the default does not run, or nothing does.

    The winner of an `earlier` verdict always takes part: it has shown that it is more than lucky.
    """
    task, trials = tuner.task, tuner.trials
    ranked = sorted((i for i in trials if trials[i].cost < inf), key=lambda i: quickest(trials[i]))
    if DEFAULT not in ranked:
        return None
    holders = [index for index in ranked if earlier and trials[index].knobs == earlier.knobs]
    leaders = [index for index in ranked if index != DEFAULT][: finalist_count(tuner)]
    indices = list(dict.fromkeys([DEFAULT, *holders, *leaders]))
    made = builder.build(task, [tuner.space[index] for index in indices])
    built = {i: each for i, each in zip(indices, made, strict=True) if isinstance(each, Built)}
    if DEFAULT not in built:
        return None
    if len(built) > 2:
        heat = dict(zip(built, runner.race(task, list(built.values()), HEAT_ROUNDS), strict=True))
        rivals = [index for index in built if index != DEFAULT]
        leader = min(rivals, key=lambda index: np.median(_ratios(heat[index], heat[DEFAULT])))
        built = {index: built[index] for index in (DEFAULT, leader)}
    final = runner.race(task, list(built.values()), FINAL_ROUNDS)
    default, rival = final[0], final[-1]
    usual = float(np.median(default.costs or trials[DEFAULT].result.costs))
    ratios = _ratios(rival, default)
    interval = median_interval(ratios, 1 - CONFIDENCE)
    is_faster = interval is not None and interval[1] < 1 - _MARGIN
    cost = usual * float(np.median(ratios)) if is_faster else usual
    winner = trials[list(built)[-1] if is_faster else DEFAULT]
    result = Result((cost,), elapsed=default.elapsed)
    return replace(winner, result=result, default_cost=usual, predicted=None, features={})


def _ratios(rival: Result, default: Result) -> Array:
    """In each round."""
    if inf in (rival.cost, default.cost):
        return np.array([inf])
    return np.asarray(np.divide(rival.costs, default.costs))
