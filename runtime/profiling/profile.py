"""A profile: the time of each call of a function, over several runs."""

from dataclasses import dataclass, fields, replace
from statistics import median, quantiles
from typing import Any

from tensorglass.runtime.core.errors import BadValueError
from tensorglass.runtime.core.hooks import find_hook
from tensorglass.runtime.core.processor import host_processor
from tensorglass.runtime.core.wording import counted
from tensorglass.runtime.cpu.thread_pool import MAX_THREADS
from tensorglass.runtime.profiling import ceilings as machine
from tensorglass.runtime.profiling.agreement import Agreement
from tensorglass.runtime.profiling.allocations import Lifetime
from tensorglass.runtime.profiling.chrome_trace import chrome_trace
from tensorglass.runtime.profiling.losses import Losses, find_losses
from tensorglass.runtime.profiling.rows import Group, Row, grouped
from tensorglass.runtime.profiling.storage import read_json, write_json
from tensorglass.runtime.profiling.tables import Table, Tabular, amount, csv_text, duration

_HEADINGS = ("Name", "Duration (us)", "Percent", "Device", "Count", "Argument Shapes")

_SIMULATED = "the times on gpusim are the CPU's, and say nothing about a GPU"


@dataclass(frozen=True, repr=False, eq=False)
class Profile(Tabular):
    """The measured calls of a function. `rows` are in the order of execution."""

    function: str
    rows: tuple[Row, ...]
    configuration: dict[str, Any]
    # Whole runs, which took turns: those that nothing watched, and those that the rows come from.
    latencies_us: tuple[float, ...] = ()
    profiled_us: tuple[float, ...] = ()
    overhead_us: float | None = None  # of a run, outside its kernels and copies
    warm_up_us: float | None = None
    passes: tuple[tuple[str, float], ...] = ()  # and their seconds, if the compilation was traced
    tensors: tuple[Lifetime, ...] = ()
    outputs: Agreement | None = None  # with those that were expected, if any were given
    ceilings: machine.Ceilings | None = None

    def __eq__(self, other: object) -> bool:
        """The ceilings do not count: saving adds them, once they are known."""
        names = [each.name for each in fields(Profile) if each.name != "ceilings"]
        return isinstance(other, Profile) and all(vars(self)[n] == vars(other)[n] for n in names)

    @property
    def total_us(self) -> float:
        """The sum of the rows' durations."""
        return sum(row.duration_us for row in self.rows)

    @property
    def kernels_us(self) -> float:
        return sum(row.duration_us for row in self.rows if row.kind == "kernel")

    @property
    def latency_us(self) -> float:
        """The median of the runs that nothing watched. If there were none, the calls' total."""
        return median(self.latencies_us) if self.latencies_us else self.total_us

    @property
    def threads(self) -> int:
        threads = self.configuration.get("threads")
        return threads if isinstance(threads, int) and 1 <= threads <= MAX_THREADS else 1

    def groups(self) -> list[Group]:
        """Merge calls of equal name, shapes and device. The slowest come first."""
        return grouped(self.rows)

    def summary(self) -> dict[str, str]:
        """The headline figures, in words. What was not measured is left out."""
        if self.overhead_us is None or self.warm_up_us is None:
            return {}
        figures = {}
        if self.latencies_us:
            low, _, high = quantiles(self.latencies_us * 2, method="inclusive")
            runs = counted(len(self.latencies_us), "run")
            spread = f"\N{PLUS-MINUS SIGN} {duration((high - low) / 2)}"
            figures["Uninstrumented"] = f"{duration(self.latency_us)} {spread}, median of {runs}"
        figures["Kernels"] = duration(self.kernels_us)
        copies = [row.duration_us for row in self.rows if row.is_copy]
        figures["Copies"] = duration(sum(copies)) if copies else "none"
        figures["VM overhead"] = duration(self.overhead_us)
        figures["Warm-up"] = duration(self.warm_up_us)
        if self.passes:
            figures["Compilation"] = duration(1e6 * sum(seconds for _, seconds in self.passes))
        useful, executed = (
            amount(sum(getattr(row, name) for row in self.rows), "FLOP")
            for name in ("flops", "executed_flops")
        )
        figures["Operations"] = f"{useful} useful, {executed} executed"
        threads = counted(self.threads, "thread")
        figures["Hardware"] = f"{self.configuration.get('processor')}, {threads}"
        if gpus := self.configuration.get("gpus"):
            figures["Hardware"] += f", {gpus}"
        if any(row.is_simulated for row in self.rows):
            figures = {"Simulated": _SIMULATED, **figures}
        return figures | ({"Outputs": str(self.outputs)} if self.outputs else {})

    def as_table(self) -> Table:
        groups, total_us = self.groups(), self.total_us
        lines = [
            (g.name, f"{g.duration_us:,.1f}", f"{g.percent:.1f}", g.device, str(g.count), g.shapes)
            for g in groups
        ]
        percent = "100.0" if total_us else "0.0"
        lines.append(("Total", f"{total_us:,.1f}", percent, "", str(len(self.rows)), ""))
        return Table(_HEADINGS, lines, (1, 2, 4), tips=["\n".join(g.origins) for g in groups])

    def _repr_html_(self) -> str:
        notes = [f"{name}: {text}" for name, text in self.summary().items()]
        return replace(self.as_table(), notes=notes).html()

    def machine_ceilings(self) -> machine.Ceilings:
        """Those that the profile holds, or else this machine's, which are measured on first use."""
        if self.ceilings:
            return self.ceilings
        processor = self.configuration.get("host", self.configuration.get("processor"))
        # The first version of the format had no busy times, nor the counts that go with them.
        is_old = any(
            row.kind == "kernel" and row.has_ceilings and not row.busy_us for row in self.rows
        )
        if processor != host_processor().name or is_old:
            raise BadValueError(
                "The profile holds no ceilings, and was not measured on this machine.",
                remedy="Profile again, and call profile.losses() before saving it.",
            )
        return machine.ceilings(self.threads)

    def losses(self) -> Losses:
        """Where time is lost: the kernels by their distance from their ceilings, with reasons."""
        return find_losses(self.rows, self.machine_ceilings())

    def plot(self, kind: str = "kernels", *, top: int | None = 25, ax: Any = None) -> Any:
        """Draw one of the plots with matplotlib, on `ax` or a new figure. Return the figure.

        The kinds are kernels, roofline, losses, timeline, memory, flame, latency and passes.
        """
        return find_hook("profile.plot")(self, kind, top, ax)

    def roofline(self, *, ax: Any = None) -> Any:
        """A matplotlib figure of each kernel under this machine's measured ceilings."""
        return self.plot("roofline", ax=ax)

    def to_csv(self) -> str:
        """Return a header and one line for each call, in the order of execution."""
        names = [each.name for each in fields(Row) if each.name != "samples_us"]
        return csv_text([names, *([getattr(row, name) for name in names] for row in self.rows)])

    def to_json(self) -> str:
        """Everything, with a version, so that `from_json` gives a profile that draws every plot."""
        data = {each.name: getattr(self, each.name) for each in fields(Profile)}
        if self.ceilings is None and self.configuration.get("host") == host_processor().name:
            data["ceilings"] = machine.measured.get(self.threads)
        return write_json(data)

    @staticmethod
    def from_json(text: str | bytes) -> "Profile":
        """Restore a profile from what `to_json` returned."""
        return read_json(text, Profile)

    def to_chrome_trace(self) -> str:
        """Return a typical run as trace events, which Perfetto and chrome://tracing open."""
        return chrome_trace(self.function, self.rows)
