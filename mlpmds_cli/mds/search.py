"""The search for the lowest minimum: several starts on a coarse problem, then finer and finer."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from mlpmds_cli.arrays import Floats, Ints
from mlpmds_cli.mds.classical import classical_layout
from mlpmds_cli.mds.loss import MOST_DOUBLE, Loss, loss_of
from mlpmds_cli.mds.objectives import Objective, objective_named
from mlpmds_cli.mds.placement import Derivatives, Placer
from mlpmds_cli.mds.problem import Problem
from mlpmds_cli.mds.solvers import ITERATIONS, Layout
from mlpmds_cli.progress import progress
from mlpmds_cli.settings import MdsSettings
from mlpmds_cli.threads import ordered_map

log = logging.getLogger(__name__)

_COARSEST = 200
# One anchor for this many points makes placing them cost about one pass over all pairs.
_POINTS_AN_ANCHOR = 40
_PLACED_AT_ONCE = 2**19


@dataclass(frozen=True)
class Search:
    """Solves problems under one set of settings.

    Given a `start` for any problem, it finds the minimum nearest to that, and tries no other.
    """

    settings: MdsSettings
    seed: int = 0
    jobs: int | None = None
    start: Callable[[Problem], Floats] | None = None

    @property
    def objective(self) -> Objective:
        return objective_named(self.settings.objective)

    def loss(self, problem: Problem) -> Loss:
        return loss_of(problem.distances, problem.weights, self.objective, self.jobs)

    def solve(self, problem: Problem) -> tuple[Layout, Floats | None]:
        """The layout of items with positive weights, and the eigenvalues if it is classical."""
        if self.settings.solver != "classical":
            return self._minimize(problem, 1e-9 if len(problem) <= MOST_DOUBLE else 1e-5), None
        positions, eigenvalues = classical_layout(
            problem.distances.for_all_pairs(), problem.weights, self.settings.dim, self.jobs
        )
        positions = problem.unmirrored(positions)
        return Layout(positions, *self.loss(problem)(positions), 1, True), eigenvalues

    def extend(
        self, problem: Problem, indices: Ints, anchors: Ints, anchored: Floats, weights: Floats
    ) -> tuple[Floats, Floats]:
        """Positions and Hessians of more items, each placed against anchors that have theirs."""
        guide = problem.guide(anchors, anchored, weights)

        def place(some: Ints) -> tuple[Floats, Derivatives]:
            placer = Placer(problem.distances, some, anchors, self.objective)
            nearest = placer.nearest()
            start = anchored[:, nearest] + guide[:, some] - guide[:, anchors[nearest]]
            return placer.place(start, anchored, weights, steps=4)

        positions, derivatives = zip(*self._in_chunks(place, indices, len(anchors)), strict=True)
        return np.hstack(positions), np.vstack([each.hessians for each in derivatives])

    def _minimize(self, problem: Problem, tolerance: float) -> Layout:
        count, loss = len(problem), self.loss(problem)

        def iterate(start: Floats, hessians: Floats | None = None) -> Layout:
            hessians = self._hessians(problem, start) if hessians is None else hessians
            solve = ITERATIONS[self.settings.solver]
            return solve(
                loss, start, problem.weights, hessians, tolerance, self.settings.max_passes
            )

        if count > 2 * _COARSEST:
            anchors, weights = problem.coreset(max(_COARSEST, count // _POINTS_AN_ANCHOR))
            anchored = self._minimize(problem.take(anchors, weights), 1e-4).positions
            start, hessians = self.extend(problem, np.arange(count), anchors, anchored, weights)
            # Under a relative objective near pairs rule, and the anchors are not near.
            layout = iterate(start, None if self.objective.relative else hessians)
        elif self.start is not None:
            layout = iterate(self.start(problem))
        else:
            layouts = list(map(iterate, problem.starts(self.settings.dim, loss, self.seed)))
            least = min(layout.loss for layout in layouts)
            layout = next(layout for layout in layouts if layout.loss <= least * (1 + 1e-6))
        log.debug("MDS of %d points: loss %.7g after %d passes", count, layout.loss, layout.passes)
        return layout

    def _hessians(self, problem: Problem, positions: Floats) -> Floats:
        every, distances = np.arange(len(problem)), problem.distances.for_all_pairs()

        def measure(some: Ints) -> Floats:
            placer = Placer(distances, some, every, self.objective)
            return placer.derivatives(positions[:, some], positions, problem.weights).hessians

        return np.vstack(list(self._in_chunks(measure, every, len(every))))

    def _in_chunks(
        self, function: Callable[[Ints], Any], items: Ints, anchors: int
    ) -> Iterator[Any]:
        chunks = np.array_split(items, min(len(items), -(-len(items) * anchors // _PLACED_AT_ONCE)))
        with progress("MDS, placing", len(items), "points") as advance:
            for chunk, result in zip(chunks, ordered_map(function, chunks, self.jobs), strict=True):
                advance(len(chunk))
                yield result
