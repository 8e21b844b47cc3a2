"""The two kinds of designed map: a polynomial on an azimuthal base, and a standard projection.

A point that a map cannot place is NaN. The domain is the region, and the cells that touch it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from mlpmds_cli.arrays import Bools, Floats, row_blocks, squared_lengths
from mlpmds_cli.design.bases import BASES, Base
from mlpmds_cli.design.footprint import Bounds, Footprint
from mlpmds_cli.design.polynomial import Polynomial
from mlpmds_cli.earth.tissot import differences, neighbours, product
from mlpmds_cli.model.projection import CrsRequest, Exported, Stored
from mlpmds_cli.model.spaces import Space

if TYPE_CHECKING:
    from pyproj import CRS, Transformer

_EXACT_METRES = 0.001


def _in_blocks(function: Callable[[Floats], Floats], points: Floats) -> Floats:
    blocks = row_blocks(points.shape[1], 8) or [slice(0)]
    with np.errstate(all="ignore"):
        return np.concatenate([function(points[:2, rows]) for rows in blocks], axis=-1)


def midpoint_jacobian(outer: Floats) -> Floats:
    """F (2 I - F)^-1, for (2, 2, n) matrices F of trace 2. It is F^2 / det F, of determinant 1."""
    (a, b), (c, d) = outer
    return product(outer, outer) / (a * d - b * c)


@dataclass(frozen=True, kw_only=True)
class Designed(ABC):
    """A map onto a plane, then `linear @ plane + offset`. The footprint is on that plane."""

    bounds: Bounds
    footprint: Footprint
    outline: Floats
    linear: Floats = field(default_factory=lambda: np.eye(2))
    offset: Floats = field(default_factory=lambda: np.zeros((2, 1)))

    @abstractmethod
    def _to_plane(self, coordinates: Floats) -> Floats: ...

    @abstractmethod
    def _from_plane(self, plane: Floats) -> Floats: ...

    @abstractmethod
    def _plane_jacobian(self, coordinates: Floats) -> Floats: ...

    @abstractmethod
    def _plane_steps(self) -> list[str]: ...

    @abstractmethod
    def stored(self) -> Stored: ...

    @abstractmethod
    def parts(self) -> dict[str, Any]: ...

    @property
    def dim(self) -> int:
        return 2

    @property
    def tear(self) -> None:
        """The map ends, or is cut, far from its region."""
        return None

    def forward(self, coordinates: Floats) -> tuple[Floats, Bools]:
        count = coordinates.shape[1]
        positions, inside = np.empty((2, count)), np.empty(count, bool)
        with np.errstate(all="ignore"):
            for rows in row_blocks(count, 8):
                plane = self._to_plane(coordinates[:2, rows])
                positions[:, rows] = self.linear @ plane + self.offset
                inside[rows] = self.footprint.contains(plane)
        return positions, inside

    def inverse(self, positions: Floats) -> tuple[Floats, Bools]:
        with np.errstate(invalid="ignore"):
            plane = np.linalg.inv(self.linear) @ (positions - self.offset)
        coordinates = _in_blocks(self._from_plane, plane)
        return coordinates, self.footprint.contains(plane) & ~np.isnan(coordinates[0])

    def jacobian(self, coordinates: Floats) -> Floats:
        return product(self.linear, _in_blocks(self._plane_jacobian, coordinates))

    def grid(self, nodes: int) -> tuple[Floats, Bools]:
        plane = self.footprint.lattice(nodes)
        coordinates = _in_blocks(self._from_plane, plane.reshape(2, -1)).reshape(plane.shape)
        return coordinates, ~np.isnan(coordinates[0])

    def moved(self, linear: Floats, offset: Floats) -> Self:
        offset = linear @ self.offset + np.reshape(offset, (2, 1))
        return replace(self, linear=linear @ self.linear, offset=offset)

    def steps(self) -> list[str]:
        """The map exactly, as PROJ's steps. The first is a standard projection with no datum."""
        if np.array_equal(self.linear, np.eye(2)) and not self.offset.any():
            return self._plane_steps()
        names = "s11", "s12", "s21", "s22", "xoff", "yoff"
        terms = map("+{}={!r}".format, names, np.append(self.linear, self.offset).tolist())
        return [*self._plane_steps(), f"+proj=affine {' '.join(terms)}"]

    def named_crs(self, name: str) -> "CRS":
        from mlpmds_cli.earth.crs import build_crs

        return build_crs(self.steps(), name, self.bounds)

    def crs(self, request: CrsRequest) -> Exported:
        from mlpmds_cli.earth.crs import forward_of, pipeline

        crs, places = self.named_crs(request.name), self.grid(200)[0].reshape(2, -1)
        positions, inside = self.forward(places)
        misses = (
            forward_of(crs, places[:, inside.argmax()])(places[:, inside]) - positions[:, inside]
        )
        return Exported(crs, pipeline(self.steps()), np.hypot(*misses), _EXACT_METRES)

    def _stored(self, kind: str, arrays: dict[str, Any], parameters: dict[str, Any]) -> Stored:
        footprint = self.footprint
        arrays = arrays | {"linear": self.linear, "offset": self.offset, "outline": self.outline}
        arrays |= {
            "footprint_corner": footprint.corner,
            "footprint_size": footprint.size,
            "footprint_cells": footprint.cells,
        }
        parameters = parameters | {"bounds": list(self.bounds)}
        return Stored(arrays, {"projection": kind, "parameters": parameters})

    @staticmethod
    def _restored(stored: Stored) -> dict[str, Any]:
        arrays = stored.arrays
        return {name: arrays[name] for name in ("linear", "offset", "outline")} | {
            "bounds": Bounds(*stored.details["parameters"]["bounds"]),
            "footprint": Footprint(
                arrays["footprint_corner"], arrays["footprint_size"], arrays["footprint_cells"]
            ),
        }


@dataclass(frozen=True, kw_only=True)
class PolynomialProjection(Designed):
    """The map `outer(inner^-1(base))`, with the base's metres counted in `unit`s.

    It is defined where `inner^-1(base)` lies in their rectangle. Only an equal-area map has an
    `inner`: with a field v of no divergence, `inner` is m - v(m) and `outer` is m + v(m). The two
    have the same Jacobian determinant, 1 + det v', so the map keeps areas exactly.
    """

    base: Base
    unit: float
    outer: Polynomial
    inner: Polynomial | None = None

    def _in_rectangle(self, coordinates: Floats) -> Floats:
        points = self.base.forward(coordinates) / self.unit
        if self.inner:
            return self.inner.solve(points)
        points[:, (abs(points) > self.outer.sides).any(axis=0)] = np.nan
        return points

    def _to_plane(self, coordinates: Floats) -> Floats:
        return self.outer(self._in_rectangle(coordinates)) * self.unit

    def _from_plane(self, plane: Floats) -> Floats:
        points = self.outer.solve(plane / self.unit)
        return self.base.inverse((self.inner(points) if self.inner else points) * self.unit)

    def _plane_jacobian(self, coordinates: Floats) -> Floats:
        outer = self.outer.jacobian(self._in_rectangle(coordinates))
        warp = midpoint_jacobian(outer) if self.inner else outer
        return product(warp, self.base.jacobian(coordinates))

    def _plane_steps(self) -> list[str]:
        inner = [f"+inv {self.inner.step(self.unit)}"] if self.inner else []
        guarded = [*self.outer.guard(self.unit), self.outer.step(self.unit)]
        return self.base.steps(self.bounds) + inner + guarded

    def parts(self) -> dict[str, Any]:
        base = self.base
        return {
            "base": {"kind": base.name, "latitude": base.latitude, "longitude": base.longitude},
            "polynomial_degree": self.outer.coefficients.shape[-1] - 1,
            "area_of_use": self.bounds._asdict(),
        }

    def stored(self) -> Stored:
        arrays = {"outer": self.outer.coefficients, "sides": self.outer.sides}
        if self.inner:
            arrays["inner"] = self.inner.coefficients
        base = [self.base.name, self.base.latitude, self.base.longitude]
        return self._stored("polynomial", arrays, {"base": base, "unit": self.unit})

    @classmethod
    def restored(cls, stored: Stored, space: Space) -> Self:
        arrays, parameters = stored.arrays, stored.details["parameters"]
        name, *centre = parameters["base"]
        return cls(
            base=BASES[name](*centre),
            unit=parameters["unit"],
            outer=Polynomial(arrays["outer"], arrays["sides"]),
            inner=Polynomial(arrays["inner"], arrays["sides"]) if "inner" in arrays else None,
            **cls._restored(stored),
        )


@dataclass(frozen=True, kw_only=True)
class StandardProjection(Designed):
    """One of PROJ's ordinary projections, such as `+proj=tmerc +lon_0=24 +k_0=0.9996`."""

    definition: str

    @cached_property
    def _transformer(self) -> "Transformer":
        from mlpmds_cli.earth.crs import standard_transformer

        return standard_transformer(self.definition)

    def _to_plane(self, coordinates: Floats) -> Floats:
        from mlpmds_cli.earth.crs import through

        return through(self._transformer)(coordinates)

    def _from_plane(self, plane: Floats) -> Floats:
        """PROJ's inverse, less its own miss. Off the map it may give a place that is not there."""

        def back(plane: Floats) -> Floats:
            return np.array(self._transformer.transform(plane[0], plane[1], direction="INVERSE"))[
                ::-1
            ]

        miss = self._to_plane(back(plane)) - plane
        return np.where(squared_lengths(miss) < 1, back(plane - miss), np.nan)

    def _plane_jacobian(self, coordinates: Floats) -> Floats:
        return differences(self._to_plane(neighbours(coordinates)))

    def _plane_steps(self) -> list[str]:
        return [self.definition]

    def parts(self) -> dict[str, Any]:
        return {"proj": f"{self.definition} +datum=WGS84", "area_of_use": self.bounds._asdict()}

    def stored(self) -> Stored:
        return self._stored("standard", {}, {"definition": self.definition})

    @classmethod
    def restored(cls, stored: Stored, space: Space) -> Self:
        return cls(definition=stored.details["parameters"]["definition"], **cls._restored(stored))
