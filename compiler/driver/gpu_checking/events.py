"""A stretch of the log, as one array for each field of its entries."""

from dataclasses import dataclass, fields, replace

import numpy as np

from tensorglass.runtime.core.dtypes import Array


@dataclass(frozen=True)
class Events:
    """They are in the order in which they happened."""

    site: Array
    block: Array  # its number in the grid, counting along x first
    thread: Array  # likewise, in the block
    step: Array
    element: Array
    phase: Array  # grows at each barrier, and from one block to the next

    def __len__(self) -> int:
        return len(self.site)

    def __getitem__(self, chosen: Array) -> "Events":
        return Events(*(getattr(self, each.name)[chosen] for each in fields(self)))

    @staticmethod
    def joined(parts: list["Events"]) -> "Events":
        columns = ([getattr(part, each.name) for part in parts] for each in fields(Events))
        return Events(*map(np.concatenate, columns))

    def by_element(self, widths: Array) -> "Events":
        """One event for each element of a vector. `widths` is indexed by site."""
        counts = widths[self.site]
        if (counts == 1).all():
            return self
        source = np.repeat(np.arange(len(self)), counts)
        lane = np.arange(len(source)) - (np.cumsum(counts) - counts)[source]
        repeated = self[source]
        return replace(repeated, element=repeated.element + lane)


def packed(*columns: Array) -> Array:
    """One number for each row, the same for two rows only if they are equal."""
    keys = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        span = int(column.max(initial=0)) - int(column.min(initial=0)) + 1
        if span * (int(keys.max(initial=0)) + 1) >= 2**63:
            keys, column, span = _ranks(keys), _ranks(column), len(column)
        keys = keys * span + (column - column.min(initial=0))
    return keys


def _ranks(values: Array) -> Array:
    return np.unique(values, return_inverse=True)[1]
