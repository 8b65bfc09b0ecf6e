"""Forward-backward over the arcs of an acyclic lattice."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kaldiplug.arrays import Floats, Ints
from kaldiplug.errors import InputError

MAX_ARC_SCORE = 1e9  # in magnitude; float64 path sums then keep enough precision


@dataclass(frozen=True, eq=False)
class ArcGraph:
    """The topology of a lattice, whose nodes are numbered from 0 to `node_count` - 1.

    Attributes:
        node_count: The number of nodes.
        sources: The source node of each arc, (arc_count,).
        destinations: The destination node of each arc, (arc_count,).
        start: The initial node.
        end: The final node.
    """

    node_count: int
    sources: Ints
    destinations: Ints
    start: int
    end: int

    @cached_property
    def depths(self) -> Ints:
        """The arc count of the longest path to each node, (node_count,). A cycle is an error."""
        successors: list[list[int]] = [[] for _ in range(self.node_count)]
        for source, destination in np.column_stack([self.sources, self.destinations]).tolist():
            successors[source].append(destination)
        in_degrees = np.bincount(self.destinations, minlength=self.node_count).tolist()
        depths = [0] * self.node_count
        queue = [node for node, degree in enumerate(in_degrees) if not degree]
        for node in queue:  # breadth-first, so a node's deepest predecessor is visited last
            for successor in successors[node]:
                in_degrees[successor] -= 1
                if not in_degrees[successor]:
                    depths[successor] = depths[node] + 1
                    queue.append(successor)
        if len(queue) < self.node_count:
            raise InputError("the lattice has a cycle; is it a decoding graph?")
        return np.array(depths)

    def compute_posteriors(self, scores: Floats, one_best: bool = False) -> Floats:
        """Return the posterior (arc_count,) of each arc, given its log-likelihood in `scores`.

        A score may be minus infinity. With `one_best`, the best path has 1, and other arcs 0.
        """
        if not (np.isneginf(scores) | (np.abs(scores) < MAX_ARC_SCORE)).all():
            raise InputError(f"an arc's score is NaN, or exceeds {MAX_ARC_SCORE:g} in magnitude")
        source_depths = self.depths[self.sources]
        order = np.argsort(source_depths, kind="stable")
        levels = np.split(order, np.flatnonzero(np.diff(source_depths[order])) + 1)
        add = np.maximum if one_best else np.logaddexp

        def propagate(origin: int, tails: Ints, heads: Ints, step: int) -> Floats:
            totals = np.full(self.node_count, -np.inf)
            totals[origin] = 0
            for arcs in levels[::step]:
                add.at(totals, heads[arcs], totals[tails[arcs]] + scores[arcs])
            return totals

        backward = propagate(self.end, self.destinations, self.sources, -1)
        if np.isneginf(backward[self.start]):
            raise InputError("no path leads from the lattice's start to its end")
        completions = scores + backward[self.destinations]
        if one_best:
            return self._trace_best_path(completions)
        forward = propagate(self.start, self.sources, self.destinations, 1)
        return np.exp(np.minimum(forward[self.sources] + completions - backward[self.start], 0))

    def _trace_best_path(self, completions: Floats) -> Floats:
        """Return the best path's arc indicators, given each arc's best score up to the end."""
        order = np.argsort(completions)
        best_arcs = dict(zip(self.sources[order].tolist(), order.tolist(), strict=True))
        indicators, node = np.zeros(len(order)), self.start
        while node != self.end:
            indicators[best_arcs[node]] = 1
            node = int(self.destinations[best_arcs[node]])
        return indicators
