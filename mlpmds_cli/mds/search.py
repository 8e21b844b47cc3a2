"""The search for the lowest minimum: several starts on a coarse problem, then finer and finer."""

import logging
from dataclasses import dataclass, replace

import numpy as np

from mlpmds_cli.arrays import Floats, Ints, squared_lengths, sum_by
from mlpmds_cli.earth.azimuthal import Azimuthal
from mlpmds_cli.mds import pairs
from mlpmds_cli.mds.classical import classical_layout
from mlpmds_cli.mds.distances import ExactPoints, Points, Space, blur_of, formula_error
from mlpmds_cli.mds.orientation import earth_frame
from mlpmds_cli.mds.placement import Placer, Strain
from mlpmds_cli.mds.procrustes import fit_rigid
from mlpmds_cli.mds.solvers import Layout, solve_lbfgs, solve_smacof
from mlpmds_cli.mds.starts import azimuthal_starts, closest_azimuthal, general_starts
from mlpmds_cli.mds.stress import MOST_DOUBLE, Advance, Stress, for_all_pairs, ignore, stress_of
from mlpmds_cli.sampling.cells import partition, representatives
from mlpmds_cli.settings import OBJECTIVES, MdsSettings
from mlpmds_cli.threads import ordered_map

log = logging.getLogger(__name__)

_COARSEST = 200
# One anchor for this many points makes placing them cost about one pass over all pairs.
_POINTS_AN_ANCHOR = 40
_PLACED_AT_ONCE = 2**19
# A share of a distance.
_UNNOTICED = 2e-5


@dataclass(frozen=True)
class Problem:
    """Distinct items with their shares of the weight, and their degrees if they are places."""

    space: Space
    shares: Floats
    places: Floats | None = None

    @classmethod
    def of(
        cls, coordinates: Floats, shares: Floats, metric: str | None, on_earth: bool
    ) -> "Problem":
        """From (P, n) places or feature vectors."""
        if on_earth:
            return cls(Points.on_earth(coordinates, metric or "geodesic"), shares, coordinates)
        return cls(Points.in_space(coordinates), shares)

    def take(self, indices: Ints, shares: Floats | None = None) -> "Problem":
        return Problem(
            self.space.take(indices),
            self.shares[indices] if shares is None else shares,
            None if self.places is None else self.places[:, indices],
        )

    def exact(self) -> "Problem":
        """The same places, with exact geodesics."""
        return replace(self, space=ExactPoints(**vars(self.space)))

    def needs_exact(self, positions: Floats, objective: int = pairs.STRESS) -> bool:
        """Whether the error of the quick distances would show beside that of a layout.

        The formula's does for small clusters far apart, most of all near each other's antipodes.
        Rounding does under a relative objective, for a site with places far from it.
        """
        space = self.space
        if not isinstance(space, Points) or space.metric != pairs.GEODESIC or len(space) < 2:
            return False
        few, shares = self.stand_ins(_COARSEST)
        true, blur = space.distances(few, few, np.float64), blur_of(space, np.float64)
        on_map = np.sqrt(squared_lengths(positions[:, few, None] - positions[:, None, few]))
        rounding = blur_of(space, np.float32) * (objective != pairs.STRESS)
        quick = true + formula_error(true) + rounding * (rounding > _UNNOTICED * true)
        of_quick, of_layout = (
            shares @ pairs.misfit(objective, lengths, true, blur)[0] ** 2 @ shares
            for lengths in (quick, on_map)
        )
        return bool(of_quick > 1e-3 * of_layout)

    def unmirrored(self, positions: Floats) -> Floats:
        """A layout whose axes may point any way, turned to show places as seen from above."""
        if self.places is None:
            return positions
        return earth_frame(self.places, self.shares, positions)[0] @ positions

    def stand_ins(self, size: int) -> tuple[Ints, Floats]:
        """At most `size` of the items, and the shares with which they stand for all."""
        if isinstance(self.space, Points):
            vectors = self.space.vectors
        else:
            pivots = np.linspace(0, len(self.shares) - 1, 16).astype(int)
            vectors = self.space.distances(pivots, slice(None), np.float64)
        cells = partition(vectors, self.shares, size)
        return representatives(vectors, self.shares, cells), sum_by(cells, self.shares)


@dataclass(frozen=True)
class Search:
    """Solves problems under one set of settings, and tells `advance` of the pairs that it does.

    With a `start`, it finds the minimum nearest to that map of places, and tries no other.
    """

    settings: MdsSettings
    seed: int
    jobs: int | None
    advance: Advance = ignore
    start: Azimuthal | None = None

    @property
    def objective(self) -> int:
        return OBJECTIVES.index(self.settings.objective)

    def stress(self, problem: Problem) -> Stress:
        return stress_of(problem.space, problem.shares, self.objective, self.jobs, self.advance)

    def solve(self, problem: Problem) -> tuple[Layout, Floats | None]:
        """The layout of items with positive shares, and the eigenvalues if it is classical."""
        if self.settings.solver != "classical":
            tolerance = 1e-9 if len(problem.shares) <= MOST_DOUBLE else 1e-5
            return self._minimize(problem, tolerance), None
        positions, eigenvalues = classical_layout(
            for_all_pairs(problem.space), problem.shares, self.settings.dim, self.jobs
        )
        positions = problem.unmirrored(positions)
        return Layout(positions, *self.stress(problem)(positions), 1, True), eigenvalues

    def extend(
        self, problem: Problem, indices: Ints, anchors: Ints, anchored: Floats, shares: Floats
    ) -> tuple[Floats, Strain]:
        """Positions and strain of more items, each placed against anchors that have theirs."""
        guide = self._guide(problem, anchors, anchored, shares)

        def place(some: Ints) -> tuple[Floats, Strain]:
            placer = Placer(problem.space, some, anchors, self.objective)
            nearest = placer.nearest()
            start = anchored[:, nearest] + guide[:, some] - guide[:, anchors[nearest]]
            return placer.place(start, anchored, shares, steps=4)

        positions, strains = zip(
            *ordered_map(place, _chunks(indices, len(anchors)), self.jobs), strict=True
        )
        return np.hstack(positions), Strain.joined(strains)

    def _guide(self, problem: Problem, anchors: Ints, anchored: Floats, shares: Floats) -> Floats:
        """A rough layout of all items, to say on which side of its nearest anchor each one is."""
        if problem.places is None:
            return np.zeros((len(anchored), len(problem.shares)))
        unit = problem.space.unit
        chart = closest_azimuthal(problem.places[:, anchors], shares, anchored * unit, steps=2)
        plane = chart.forward(problem.places) / unit
        return fit_rigid(plane[:, anchors], anchored, shares)[0] @ plane

    def _minimize(self, problem: Problem, tolerance: float) -> Layout:
        count, stress = len(problem.shares), self.stress(problem)
        if count > 2 * _COARSEST:
            anchors, shares = problem.stand_ins(max(_COARSEST, count // _POINTS_AN_ANCHOR))
            anchored = self._minimize(problem.take(anchors, shares), 1e-4).positions
            start, strain = self.extend(problem, np.arange(count), anchors, anchored, shares)
            # Under a relative objective near pairs rule, and the anchors are not near.
            relative = self.objective != pairs.STRESS
            stiffness = self._stiffness(problem, start) if relative else strain.stiffness
            layout = self._iterate(problem, stress, start, stiffness, tolerance)
        else:
            layouts = [
                self._iterate(problem, stress, start, self._stiffness(problem, start), tolerance)
                for start in self._starts(problem, stress)
            ]
            least = min(layout.loss for layout in layouts)
            layout = next(layout for layout in layouts if layout.loss <= least * (1 + 1e-6))
        log.debug("MDS of %d points: loss %.7g after %d passes", count, layout.loss, layout.passes)
        return layout

    def _starts(self, problem: Problem, stress: Stress) -> list[Floats]:
        space, shares, dim = problem.space, problem.shares, self.settings.dim
        if self.start is not None and problem.places is not None:
            return [self.start.forward(problem.places) / space.unit]
        starts = []
        if problem.places is not None and dim == 2:
            starts += azimuthal_starts(problem.places, shares, space.unit, stress)
        if not starts or self.settings.metric == "euclidean":
            starts += map(problem.unmirrored, general_starts(space, shares, dim, self.seed))
        return starts

    def _stiffness(self, problem: Problem, positions: Floats) -> Floats:
        everything, space = np.arange(len(problem.shares)), for_all_pairs(problem.space)

        def measure(some: Ints) -> Floats:
            placer = Placer(space, some, everything, self.objective)
            return placer.strain(positions[:, some], positions, problem.shares).stiffness

        return np.vstack(
            list(ordered_map(measure, _chunks(everything, len(everything)), self.jobs))
        )

    def _iterate(
        self, problem: Problem, stress: Stress, start: Floats, stiffness: Floats, tolerance: float
    ) -> Layout:
        if self.settings.solver == "smacof":
            return solve_smacof(stress, start, tolerance / 10, self.settings.max_passes)
        return solve_lbfgs(
            stress, start, problem.shares, stiffness, tolerance, self.settings.max_passes
        )


def _chunks(indices: Ints, anchors: int) -> list[Ints]:
    return np.array_split(indices, min(len(indices), -(-len(indices) * anchors // _PLACED_AT_ONCE)))
