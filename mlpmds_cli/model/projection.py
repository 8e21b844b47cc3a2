"""A model: a base map, an optional learned correction, and a domain."""

import hashlib
from dataclasses import dataclass, field, fields, is_dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mlpmds_cli.arrays import Bools, Floats
from mlpmds_cli.earth.azimuthal import Azimuthal
from mlpmds_cli.earth.coordinates import EQUATORIAL_RADIUS, canonical, cartesian
from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.mds.landmarks import Landmarks
from mlpmds_cli.model.domain import Box, Region, fade
from mlpmds_cli.model.network import Network
from mlpmds_cli.model.principal import Principal

# Rows at a time: few enough for the cache, many enough that threads seldom wait for the lock.
BLOCK_ROWS = 32_768


@dataclass(frozen=True)
class Model:
    """A map from coordinates to positions.

    The base is `linear @ chart.forward(coordinates) + offset`. A network whose `inputs` is "base"
    learned what MDS adds to that; any other learned the whole position. Either fades into the
    base outside the domain. `landmarks`, if any, place every point by themselves.

    `features` names the columns of a model that is not of the Earth. `facts` are for `info`.
    """

    chart: Azimuthal | Principal
    linear: Floats
    offset: Floats
    domain: Region | Box
    network: Network | None = None
    inputs: str = "base"
    landmarks: Landmarks | None = None
    metric: str = "geodesic"
    features: tuple[str, ...] = ()
    altitude: str | None = None
    seed: int = 0
    settings: dict[str, Any] = field(default_factory=dict)
    facts: dict[str, Any] = field(default_factory=dict)

    @property
    def dim(self) -> int:
        return len(self.linear)

    def project(self, coordinates: Floats) -> tuple[Floats, Bools]:
        """Positions, (dim, n), and whether each is in the domain; NaN and False for NaN input."""
        count = coordinates.shape[1]
        positions, inside = np.empty((self.dim, count)), np.empty(count, bool)
        with np.errstate(invalid="ignore"):
            for start in range(0, count, BLOCK_ROWS):
                rows = slice(start, start + BLOCK_ROWS)
                block = coordinates[:, rows]
                positions[:, rows], inside[rows] = self.finish(self.chart.forward(block), block)
        return positions, inside & ~np.isnan(positions[0])

    def finish(self, plane: Floats, coordinates: Floats) -> tuple[Floats, Bools]:
        """`project`, for one block of points whose place on the chart is known."""
        remoteness = self.domain.remoteness(coordinates if self.features else plane)
        inside = remoteness == 0
        if self.landmarks is not None:
            return self.landmarks.place(coordinates), inside
        positions = self.linear @ plane
        positions += self.offset
        if self.network is not None:
            correction = self.network(self.network_inputs(plane, coordinates))
            if self.inputs != "base":
                correction = correction - positions
            positions += correction if inside.all() else correction * fade(remoteness)
        return positions, inside

    def from_chart(self, plane: Floats) -> tuple[Floats, Bools]:
        """`project`, for one block of places given by their position on an azimuthal chart."""
        if self.inputs == "base" and self.landmarks is None:
            return self.finish(plane, plane)  # nothing looks at the coordinates
        assert isinstance(self.chart, Azimuthal)
        return self.finish(plane, self.chart.inverse(plane))

    def network_inputs(self, plane: Floats, coordinates: Floats) -> Floats:
        """What the network is shown of some points."""
        if self.features:
            return coordinates
        if self.inputs == "cartesian":
            return cartesian(coordinates if self.altitude else coordinates[:2]) / EQUATORIAL_RADIUS
        seen = plane if self.inputs == "base" else np.radians(canonical(coordinates[:2]))
        if not self.altitude:
            return seen
        heights = np.nan_to_num(coordinates[2]) if len(coordinates) > 2 else np.zeros(seen.shape[1])
        return np.vstack([seen, heights / (1 if self.inputs == "base" else EQUATORIAL_RADIUS)])

    def moved(self, linear: Floats, offset: Floats) -> "Model":
        """The same map after the rigid move `linear @ positions + offset`."""
        return replace(
            self,
            linear=linear @ self.linear,
            offset=linear @ self.offset + offset,
            network=self.network and self.network.moved(linear, offset * (self.inputs != "base")),
            landmarks=self.landmarks and self.landmarks.moved(linear, offset),
        )

    def weighted_by(self, column: str | None) -> "Model":
        """The same map, with the name of the column that weighed its rows, if one did."""
        return replace(self, facts=self.facts | {"weighted_by": column}) if column else self

    @property
    def is_earth_map(self) -> bool:
        """Whether it is a flat map of the Earth's surface, which has a scale and an inverse."""
        return not self.features and self.dim == 2 and not self.altitude

    def require_earth_map(self, what: str) -> tuple[Azimuthal, Region]:
        """The chart and domain of a flat map of the Earth's surface; an error for other models."""
        if not (isinstance(self.chart, Azimuthal) and isinstance(self.domain, Region)):
            fault = "maps features, not places"
        elif self.dim != 2:
            fault = f"has {self.dim} dimension{'s' * (self.dim > 1)}"
        elif self.altitude:
            fault = "depends on altitude"
        else:
            return self.chart, self.domain
        raise MlpmdsError(f"{what} needs a two-dimensional map of the Earth; this model {fault}")

    @cached_property
    def digest(self) -> str:
        """A hash of all that decides the positions."""
        hasher = hashlib.sha256(repr((self.inputs, self.features, self.altitude)).encode())
        for part in self.chart, self.linear, self.offset, self.domain, self.network, self.landmarks:
            _feed(hasher, part)
        return hasher.hexdigest()


def _feed(hasher: Any, part: Any) -> None:
    if is_dataclass(part):
        part = tuple(getattr(part, member.name) for member in fields(part))
    if isinstance(part, tuple):
        for member in part:
            _feed(hasher, member)
    elif isinstance(part, str):
        hasher.update(part.encode())
    elif part is not None:
        hasher.update(repr(np.shape(part)).encode() + np.asarray(part, "<f8").tobytes())
