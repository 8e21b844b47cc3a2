"""The base map that a learned model starts from, and that it fades into outside its domain."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np

from mlpmds_cli.arrays import Floats
from mlpmds_cli.earth.azimuthal import Azimuthal
from mlpmds_cli.earth.coordinates import EQUATORIAL_RADIUS, canonical, cartesian
from mlpmds_cli.mds.charts import charts_for
from mlpmds_cli.mds.metrics import Metric
from mlpmds_cli.mds.orientation import fit_rigid, frame_chart, principal_frame
from mlpmds_cli.model.domain import Box, Region
from mlpmds_cli.model.projection import Stored
from mlpmds_cli.sampling.cells import Sample

_SUPPORT = 300
# A domain that comes within this share of the rim's distance surrounds the tear.
_NEAR_THE_RIM = 0.7


@dataclass(frozen=True)
class _Rigid:
    """A base position is `linear @ plane + offset`, where `plane` is a point's place on a chart."""

    linear: Floats
    offset: Floats

    def place(self, plane: Floats) -> Floats:
        positions = self.linear @ plane
        positions += self.offset
        return positions

    def moved(self, linear: Floats, offset: Floats) -> Self:
        return replace(self, linear=linear @ self.linear, offset=linear @ self.offset + offset)


@dataclass(frozen=True)
class AzimuthalBase(_Rigid):
    """For places, which have an altitude if `uses_altitude`."""

    chart: Azimuthal
    domain: Region
    uses_altitude: bool

    @classmethod
    def near(cls, sample: Sample, positions: Floats, metric: type[Metric]) -> Iterator["Base"]:
        """Bases for a sample's (dim, m) positions, the most promising first."""
        places, weights = sample.coordinates, sample.weights
        few, shares = metric.problem(places, weights / weights.sum()).coreset(1000)
        for chart in charts_for(places[:, few], shares, positions[:, few]):
            plane = chart.forward(places)
            linear, offset = fit_rigid(plane, positions, weights)
            # A fade that is wide beside the correction is too gentle to fold the map.
            largest = float(np.linalg.norm(linear @ plane + offset - positions, axis=0).max())
            yield cls(
                linear, offset, chart, Region.around(sample, chart, 3 * largest), len(places) > 2
            )

    @property
    def rim(self) -> float:
        """The chart's distance to the tear, where the Earth ends."""
        return np.pi * self.chart.radius

    def plane(self, coordinates: Floats) -> Floats:
        return self.chart.forward(coordinates)

    def remoteness(self, plane: Floats, coordinates: Floats) -> Floats:
        return self.domain.remoteness(plane)

    def network_inputs(self, kind: str, plane: Floats, coordinates: Floats) -> Floats:
        """What a network with these `inputs` is shown of some places."""
        places = coordinates if self.uses_altitude else coordinates[:2]
        if kind == "cartesian":
            return cartesian(places) / EQUATORIAL_RADIUS
        if kind == "polar":
            return np.vstack(
                [np.radians(canonical(places[:2])), np.nan_to_num(places[2:]) / EQUATORIAL_RADIUS]
            )
        return np.vstack([plane, np.nan_to_num(places[2:])]) if self.uses_altitude else plane

    def support(self, coordinates: Floats, random: "np.random.Generator") -> Floats:
        """Places between and round the given ones, out to where the correction has faded."""
        # Round the rim a whole circle of the chart is one place, and no target there is of any use.
        domain, rim = self.domain, 0.92 * np.pi * self.chart.radius
        spacing = np.sqrt(16 * domain.lattice(4, rim, 0.99).shape[1] / _SUPPORT)
        spread = domain.lattice(max(spacing, 1.0), rim, 0.99)
        near = self.plane(coordinates[:, random.integers(coordinates.shape[1], size=_SUPPORT)])
        near += (
            random.normal(size=near.shape)
            * domain.margin
            * 10 ** random.uniform(-2, -0.3, _SUPPORT)
        )
        support = self.chart.inverse(np.hstack([spread, near]))
        return np.pad(support, ((0, len(coordinates) - 2), (0, 0)))

    def tear(self) -> dict[str, Any] | None:
        """Where the globe is opened, if the domain surrounds that."""
        reach = np.hypot(*self.domain.lattice(1, self.rim)).max(initial=0) / self.rim
        latitude, longitude = self.chart.inverse(np.array([[0.0], [self.rim]]))[:, 0].tolist()
        tear = {"latitude": latitude, "longitude": longitude, "in_domain": bool(reach > 0.999)}
        return tear if reach > _NEAR_THE_RIM else None

    def facts(self, sample: Sample, positions: Floats, followed: bool) -> dict[str, Any]:
        """The origin of a sample's map, and the tear if the map has `followed` this base."""
        centre, _ = frame_chart(sample.coordinates, sample.weights, positions)
        return {"centre": asdict(centre), "tear": self.tear() if followed else None}

    def part(self) -> dict[str, Any]:
        return {"kind": "azimuthal", **asdict(self.chart)}

    def stored(self) -> Stored:
        domain = self.domain
        return Stored(
            {
                "linear": self.linear,
                "offset": self.offset,
                "centre": np.array([self.chart.latitude, self.chart.longitude]),
                "domain_corner": domain.corner,
                "domain_cell": domain.cell,
                "domain_values": domain.values,
                "domain_margin": domain.margin,
            }
        )

    @classmethod
    def restored(cls, stored: Stored) -> Self:
        arrays, uses_altitude = stored.arrays, bool(stored.details["altitude"])
        domain = Region(
            *(arrays[f"domain_{name}"] for name in ("corner", "cell", "values", "margin"))
        )
        chart = Azimuthal(*map(float, arrays["centre"]))
        return cls(arrays["linear"], arrays["offset"], chart, domain, uses_altitude)


@dataclass(frozen=True)
class PrincipalBase(_Rigid):
    """For features. The chart is their principal components, `axes @ features + origin`."""

    axes: Floats
    origin: Floats
    domain: Box

    @classmethod
    def near(cls, sample: Sample, positions: Floats, metric: type[Metric]) -> Iterator["Base"]:
        axes, origin = (
            each[: len(positions)] for each in principal_frame(sample.weights, sample.coordinates)
        )
        move = fit_rigid(axes @ sample.coordinates + origin, positions, sample.weights, mirror=True)
        yield cls(*move, axes, origin, Box.around(sample))

    def plane(self, coordinates: Floats) -> Floats:
        return self.axes @ coordinates + self.origin

    def remoteness(self, plane: Floats, coordinates: Floats) -> Floats:
        return self.domain.remoteness(coordinates)

    def network_inputs(self, kind: str, plane: Floats, coordinates: Floats) -> Floats:
        return coordinates

    def support(self, coordinates: Floats, random: "np.random.Generator") -> Floats:
        """Blends of pairs of the given rows."""
        blend = random.uniform(0, 0.5, count := coordinates.shape[1])
        return (1 - blend) * coordinates + blend * coordinates[:, random.permutation(count)]

    def facts(self, sample: Sample, positions: Floats, followed: bool) -> dict[str, Any]:
        return {}

    def part(self) -> dict[str, Any]:
        return {"kind": "principal components"}

    def stored(self) -> Stored:
        domain = self.domain
        return Stored(
            {
                "linear": self.linear,
                "offset": self.offset,
                "principal_axes": self.axes,
                "principal_offset": self.origin,
                "domain_low": domain.low,
                "domain_high": domain.high,
                "domain_margin": domain.margin,
            }
        )

    @classmethod
    def restored(cls, stored: Stored) -> Self:
        names = "linear", "offset", "principal_axes", "principal_offset"
        domain = Box(*(stored.arrays[f"domain_{name}"] for name in ("low", "high", "margin")))
        linear, offset, axes, origin = (stored.arrays[name] for name in names)
        return cls(linear, offset, axes, origin, domain)


Base = AzimuthalBase | PrincipalBase
