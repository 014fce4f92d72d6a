"""Which buffers conflict with which. Buffers are known by their position in the problem."""

import numpy as np
from numpy.typing import NDArray

from tensorglass.compiler.packing.problem import Problem

CROWD = 100  # with more neighbours than this, NumPy beats a Python loop over them


class ConflictGraph:
    """Thousands of buffers that are live together make millions of pairs. So lifetimes are
    turned into lists only for buffers with few neighbours; the others' are found on demand.
    """

    def __init__(self, problem: Problem) -> None:
        self._lowers = np.array([buffer.lower for buffer in problem.buffers], np.int64)
        self._uppers = np.array([buffer.upper for buffer in problem.buffers], np.int64)
        self._lists: dict[int, list[int]] = {}
        self.counts: list[int]
        if problem.conflicts is None:
            started = np.searchsorted(np.sort(self._lowers), self._uppers, side="left")
            ended = np.searchsorted(np.sort(self._uppers), self._lowers, side="right")
            self.counts = (started - ended - 1).tolist()
            self._list_few_neighbours(problem)
        else:
            number = {buffer.name: index for index, buffer in enumerate(problem.buffers)}
            self._lists = {index: [] for index in number.values()}
            for first, second in problem.conflicts:
                self._lists[number[first]].append(number[second])
                self._lists[number[second]].append(number[first])
            self.counts = [len(neighbours) for neighbours in self._lists.values()]

    def neighbours(self, index: int) -> list[int]:
        if index in self._lists:
            return self._lists[index]
        found: list[int] = self.neighbour_array(index).tolist()
        return found

    def neighbour_array(self, index: int) -> NDArray[np.intp]:
        if index in self._lists:
            return np.array(self._lists[index], np.intp)
        overlaps = (self._lowers < self._uppers[index]) & (self._uppers > self._lowers[index])
        overlaps[index] = False
        return np.flatnonzero(overlaps)

    def _list_few_neighbours(self, problem: Problem) -> None:
        events = []
        for index, buffer in enumerate(problem.buffers):
            events += [(buffer.lower, True, index), (buffer.upper, False, index)]
        live: set[int] = set()
        open_lists: dict[int, list[int]] = {}
        for _, starts, index in sorted(events):
            if not starts:
                live.remove(index)
                open_lists.pop(index, None)
                continue
            for neighbours in open_lists.values():
                neighbours.append(index)
            if self.counts[index] <= CROWD:
                open_lists[index] = self._lists[index] = sorted(live)
            live.add(index)
