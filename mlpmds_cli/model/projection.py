"""What every kind of model can do, and the plain form in which it is stored."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, Self, runtime_checkable

import numpy as np

from mlpmds_cli.arrays import Bools, Floats, row_blocks
from mlpmds_cli.earth.tissot import scales

if TYPE_CHECKING:
    from pyproj import CRS

# Points in, and points out with whether each is in the domain.
Placing = Callable[[Floats], tuple[Floats, Bools]]


@dataclass(frozen=True)
class Stored:
    """Named arrays, and details that fit in JSON."""

    arrays: dict[str, Any] = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)

    def __or__(self, other: "Stored") -> "Stored":
        return Stored(self.arrays | other.arrays, self.details | other.details)


class CrsRequest(NamedTuple):
    """A CRS of this `name` for a map this wide, within `tolerance` metres or a default.

    PROJ will look for any side file at `side_path`. Trial files go in `scratch`.
    """

    name: str
    width: float
    tolerance: float | None
    side_path: Path
    scratch: Path
    seed: int


class Exported(NamedTuple):
    """A CRS, the same as a PROJ pipeline, and its errors in metres at places of the domain."""

    crs: "CRS"
    pipeline: str
    errors: Floats
    tolerance: float
    side_file: str | None = None
    triangles: int = 0


class Projection(Protocol):
    """A function from (P, n) coordinates to (dim, n) positions, and the domain that it is for.

    `inverse`, `jacobian`, `tear`, `grid` and `crs` are only asked of a flat map of the Earth.
    Each class also has `restored(stored, space)`, the opposite of `stored`.
    """

    @property
    def dim(self) -> int: ...

    @property
    def outline(self) -> Floats:
        """Degrees, (2, n), along the edges of any region that it was made for; NaN ends a line."""

    def forward(self, coordinates: Floats) -> tuple[Floats, Bools]:
        """Positions, and whether each is in the domain; NaN and False for NaN."""

    def inverse(self, positions: Floats) -> tuple[Floats, Bools]:
        """Degrees, and whether each is in the domain; NaN where no place has the position."""

    def jacobian(self, coordinates: Floats) -> Floats:
        """Map metres, x and y, for each metre east and north; (2, 2, n)."""

    @property
    def tear(self) -> Floats | None:
        """Degrees, (2, 1), of the place that the map spreads over its whole rim, if it has one."""

    def grid(self, nodes: int) -> tuple[Floats, Bools]:
        """Degrees, (2, rows, columns), of a grid over the domain, and which nodes are on Earth."""

    def moved(self, linear: Floats, offset: Floats) -> Self:
        """The same map after the rigid move `linear @ positions + offset`."""

    def crs(self, request: CrsRequest) -> Exported: ...

    def stored(self) -> Stored: ...

    def parts(self) -> dict[str, Any]:
        """What it is made of, as JSON for `info`."""


@runtime_checkable
class ExactCrs(Protocol):
    """A projection that is a CRS by itself, with no side file."""

    def named_crs(self, name: str) -> "CRS": ...


class Tissot(NamedTuple):
    """At each place: the greatest and the least scale, the area scale, and the largest angle error.

    The scales are the singular values a and b of the Jacobian. The area scale is its determinant,
    which is negative in a fold, and the angle is 2 arcsin((a - b) / (a + b)) in degrees.
    """

    scale_max: Floats
    scale_min: Floats
    scale_area: Floats
    angle_distortion: Floats


def tissot(projection: Projection, coordinates: Floats) -> Tissot:
    """Tissot's measures at (2, n) degrees."""
    slopes = np.empty((2, 2, coordinates.shape[1]))
    with np.errstate(invalid="ignore"):
        for rows in row_blocks(coordinates.shape[1], 8):
            slopes[..., rows] = projection.jacobian(coordinates[:2, rows])
    greatest, signed = scales(slopes)
    least = np.abs(signed)
    angle = np.degrees(2 * np.arcsin((greatest - least) / (greatest + least)))
    return Tissot(greatest, least, greatest * signed, angle)
