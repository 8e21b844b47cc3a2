"""A projection, what it maps, and how it was made. docs/formats.md has its stored form."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count, takewhile
from typing import Any

import numpy as np

from mlpmds_cli.arrays import Bools, Floats
from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.lookup import lookup
from mlpmds_cli.model.projection import Projection, Stored
from mlpmds_cli.model.spaces import Space, space_of
from mlpmds_cli.units import format_count

KINDS = {
    "corrected": "model.learned:Corrected",
    "direct": "model.learned:Direct",
    "landmarks": "model.learned:Triangulated",
    "gridded": "model.gridded:Gridded",
    "polynomial": "design.projections:PolynomialProjection",
    "standard": "design.projections:StandardProjection",
}
_BASE_ARRAYS = (
    *("principal_axes", "principal_offset", "linear", "offset", "domain_corner", "domain_cell"),
    *("domain_values", "domain_low", "domain_high", "domain_margin", "input_shift", "input_scale"),
)


@dataclass(frozen=True)
class Model:
    """`settings` has each stage's by its name, and `facts` are for `info`; both are JSON."""

    projection: Projection
    space: Space
    seed: int = 0
    settings: dict[str, Any] = field(default_factory=dict)
    facts: dict[str, Any] = field(default_factory=dict)

    @property
    def dim(self) -> int:
        return self.projection.dim

    def project(self, coordinates: Floats) -> tuple[Floats, Bools]:
        """Positions, (dim, n), and whether each is in the domain; NaN and False for NaN input."""
        return self.projection.forward(coordinates)

    def weighted_by(self, column: str | None) -> "Model":
        """The same map, with the name of the column that weighed its rows, if one did."""
        return replace(self, facts=self.facts | {"weighted_by": column}) if column else self

    @property
    def is_earth_map(self) -> bool:
        """Whether it is a flat map of the Earth's surface, which has a scale and an inverse."""
        return self.space.has_north and self.dim == 2 and not self.space.altitude

    def earth_map(self, purpose: str) -> Projection:
        """The projection, or an error that says why it will not do for this purpose."""
        if self.is_earth_map:
            return self.projection
        fault = (
            "depends on altitude" if self.dim == 2 else f"has {format_count(self.dim, 'dimension')}"
        )
        raise MlpmdsError(
            f"{purpose} needs a two-dimensional map of the Earth; this model "
            + (fault if self.space.has_north else self.space.no_earth_map)
        )

    def stored(self) -> Stored:
        """All that decides the positions."""
        space = self.space
        about = {
            "metric": space.metric.name,
            "features": list(space.features),
            "altitude": space.altitude,
        }
        return Stored({}, about | {"inputs": "base"}) | self.projection.stored()

    @classmethod
    def restored(cls, stored: Stored, seed: int, settings: dict[str, Any]) -> "Model":
        details = stored.details
        space = space_of(details["features"], details["altitude"], details["metric"])
        # The first release did not name the kind.
        kind = "corrected" if details["inputs"] == "base" else "direct"
        kind = details.get(
            "projection", "landmarks" if "landmark_linear" in stored.arrays else kind
        )
        projection = lookup(KINDS, kind, "the kind of model").restored(stored, space)
        return cls(projection, space, seed, settings, dict(details["facts"]))

    @cached_property
    def digest(self) -> str:
        return digest_of(self.stored())

    @property
    def crs_name(self) -> str:
        """By this a CRS is known to be this model's."""
        return f"mlpmds map {self.digest[:12]}"


def digest_of(stored: Stored) -> str:
    """The SHA-256 of a model's stored form."""
    details = stored.details
    head = details["inputs"], tuple(details["features"]), details["altitude"]
    hasher = hashlib.sha256(repr(head).encode())
    for part in _hashed(dict(stored.arrays), details):
        if isinstance(part, str):
            hasher.update(part.encode())
        else:
            hasher.update(repr(np.shape(part)).encode() + np.asarray(part, "<f8").tobytes())
    return hasher.hexdigest()


def _hashed(arrays: dict[str, Any], details: dict[str, Any]) -> Iterator[Any]:
    """The texts and arrays of the hash, in the order that format version 1 fixed."""
    yield from arrays.pop("centre", ())
    layers = takewhile(arrays.__contains__, (f"layer_{index}" for index in count()))
    yield from (arrays.pop(name) for name in [*_BASE_ARRAYS, *layers] if name in arrays)
    yield details.get("activation", "")
    if "landmark_linear" in arrays:
        yield from (arrays.pop("landmark_coordinates"), details["metric"], not details["features"])
        yield from (arrays.pop("landmark_linear"), arrays.pop("landmark_offset"))
    for name in sorted(arrays):
        yield from (name, arrays[name])
    if "parameters" in details:
        yield json.dumps([details["projection"], details["parameters"]], sort_keys=True)
