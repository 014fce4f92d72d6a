"""Two profiles side by side, with confidence intervals.

Fusion renames and regroups kernels, so calls are aligned by origin: those that share one, directly
or through others, compute the same part of the model and make one row. Each call is in one row.

An interval is that of a median, from the sign test, which assumes nothing about the noise. Two
machines with the same code still differ a little, by where their memory lies, and no number of runs
averages that away. So a difference is clear only if its whole interval lies beyond a margin.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from math import comb
from typing import Any

import numpy as np

from tensorglass.runtime.core.dtypes import Array
from tensorglass.runtime.core.hooks import find_hook
from tensorglass.runtime.core.linking import linked_sets
from tensorglass.runtime.profiling.agreement import Agreement
from tensorglass.runtime.profiling.profile import Profile
from tensorglass.runtime.profiling.rows import Row
from tensorglass.runtime.profiling.tables import Table, Tabular, duration

CONFIDENCE = 0.99
_MARGIN = 0.02  # of the whole run
_PART_MARGIN, _LEAST_PART_MARGIN = 0.10, 0.002  # of a part, and of the whole run
_CLOCK_US = 1.0

UNCLEAR = "no clear difference"


@dataclass(frozen=True)
class Change:
    """The whole run, or a part of the model. The interval is None if there were too few runs."""

    origins: tuple[str, ...]
    before: tuple[int, ...]  # indices into each profile's rows
    after: tuple[int, ...]
    before_us: float
    after_us: float
    change_us: float
    interval_us: tuple[float, float] | None
    verdict: str  # "faster", "slower" or "no clear difference"

    @property
    def label(self) -> str:
        first, *others = self.origins or ("Whole run",)
        return f"{first} and {len(others)} more" if others else first

    @property
    def interval_text(self) -> str:
        return " to ".join(map(_signed, self.interval_us)) if self.interval_us else "too few runs"


@dataclass(frozen=True, repr=False)
class Comparison(Tabular):
    before: Profile
    after: Profile
    whole: Change  # of the runs that nothing watched
    parts: tuple[Change, ...]  # the clear ones first, and the largest first among them
    is_interleaved: bool
    outputs: Agreement | None = None

    @property
    def verdict(self) -> str:
        """Whether the second is "faster" or "slower", or else "no clear difference"."""
        return self.whole.verdict

    @property
    def _runs(self) -> str:
        if self.is_interleaved:
            return f"{len(self.after.profiled_us)} of each, interleaved"
        return "not interleaved, so a change in the machine's load counts too"

    def summary(self) -> dict[str, str]:
        """The main findings, as text under their titles."""
        figures = {
            "Change": f"{_signed(self.whole.change_us)}, {self.verdict}",
            f"{CONFIDENCE:.0%} interval": self.whole.interval_text,
            "Runs": self._runs,
        }
        return figures | ({"Outputs": str(self.outputs)} if self.outputs else {})

    def as_table(self) -> Table:
        headings = ("Part", "Before", "After", "Change", f"{CONFIDENCE:.0%} interval", "Verdict")
        changes = (self.whole, *self.parts)
        lines = [
            (
                *(each.label, duration(each.before_us), duration(each.after_us)),
                *(_signed(each.change_us), each.interval_text, each.verdict),
            )
            for each in changes
        ]
        notes = [f"Runs: {self._runs}.", *[f"Outputs {self.outputs}."] * bool(self.outputs)]
        tips = ["\n".join(each.origins) for each in changes]
        return Table(headings, lines, (1, 2, 3, 4), notes, tips)

    def plot(self, *, top: int | None = 25, ax: Any = None) -> Any:
        """Draw each part's change and its interval with matplotlib."""
        return find_hook("comparison.plot")(self, top, ax)


def compare_profiles(before: Profile, after: Profile, is_interleaved: bool = False) -> Comparison:
    """If the runs took turns, each is compared with its partner, which met the same noise."""

    def change(samples: Sequence[Array], risk: float, margin: float) -> tuple[Any, ...]:
        a, b = (float(np.median(each)) for each in samples)
        if is_interleaved:
            count = min(map(len, samples))
            differences = samples[1][-count:] - samples[0][-count:]
            middle, interval = float(np.median(differences)), median_interval(differences, risk)
        else:
            old, new = (median_interval(each, risk / 2) for each in samples)
            middle, interval = b - a, old and new and (new[0] - old[1], new[1] - old[0])
        low, high = interval or (0, 0)
        margin = max(margin, _CLOCK_US)
        verdict = "slower" if low > margin else "faster" if high < -margin else UNCLEAR
        return a, b, middle, interval, verdict

    profiles, risk = (before, after), 1 - CONFIDENCE
    latencies = [np.array(each.latencies_us or [each.total_us]) for each in profiles]
    whole = Change((), (), (), *change(latencies, risk, _MARGIN * before.latency_us))
    calls = [
        (side, index, row)
        for side, profile in enumerate(profiles)
        for index, row in enumerate(profile.rows)
        if row.is_work
    ]
    aligned, parts = linked_sets(calls, lambda call: _keys(call[2])), []
    for members in aligned:
        sides = [tuple(index for side, index, _ in members if side == n) for n in (0, 1)]
        samples = [_summed(*each) for each in zip(profiles, sides, strict=True)]
        margin = max(_PART_MARGIN * np.median(samples[0]), _LEAST_PART_MARGIN * before.latency_us)
        origins = tuple(dict.fromkeys(key for *_, row in members for key in _keys(row)))
        # The parts share the risk, or one of a hundred would always seem to have changed.
        figures = change(samples, risk / len(aligned), margin)
        parts.append(Change(origins, sides[0], sides[1], *figures))
    parts.sort(key=lambda each: (each.verdict == UNCLEAR, -abs(each.change_us)))
    return Comparison(before, after, whole, tuple(parts), is_interleaved)


def median_interval(samples: Array, risk: float) -> tuple[float, float] | None:
    """Each sample lies below the true median as often as a coin shows heads."""
    count = len(samples)
    tails = accumulate(comb(count, heads) / 2**count for heads in range(count // 2))
    outside = sum(2 * tail <= risk for tail in tails) - 1
    if outside < 0:
        return None
    ordered = np.sort(samples)
    return float(ordered[outside]), float(ordered[-1 - outside])


def _keys(row: Row) -> tuple[str, ...]:
    return row.origins or (row.name,)


def _summed(profile: Profile, calls: Sequence[int]) -> Array:
    """The time of these calls together, in each run."""
    total = np.zeros(len(profile.profiled_us) or 1)
    for row in (profile.rows[index] for index in calls):
        total += row.samples_us if len(row.samples_us) == len(total) else row.duration_us
    return total


def _signed(microseconds: float) -> str:
    return ("+" if microseconds >= 0 else "\N{MINUS SIGN}") + duration(abs(microseconds))
