"""What a row's coordinates are: a place on the Earth, or a row of numbers.

`space_of` decides that once. All that differs between the two is then asked of the `Space`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from mlpmds_cli.arrays import Floats
from mlpmds_cli.earth.coordinates import cartesian
from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.lookup import lookup
from mlpmds_cli.mds.metrics import Euclidean, Geodesic, Measured, Metric
from mlpmds_cli.model.bases import AzimuthalBase, Base, PrincipalBase
from mlpmds_cli.results import Length
from mlpmds_cli.sampling.samplers import Sampler
from mlpmds_cli.settings import FEATURE_SAMPLERS, METRICS, SAMPLERS, SampleSettings


@dataclass(frozen=True)
class Space:
    """The `metric` that a map is for, and the columns of its `features` or its `altitude`.

    `true_metric` is the one by which it is judged. If it `has_north`, it may not be mirrored, and
    its lengths are metres.
    """

    metric: type[Metric]
    features: tuple[str, ...] = ()
    altitude: str | None = None

    true_metric: ClassVar[type[Metric]]
    base: ClassVar[type[Base]]
    has_north: ClassVar[bool]
    no_earth_map: ClassVar[str] = "maps features, not places"

    @property
    def noun(self) -> str:
        """What a message calls its rows."""
        raise NotImplementedError

    def sampler(self, settings: SampleSettings, seed: int) -> Sampler:
        raise NotImplementedError

    def length(self, value: float) -> Length:
        return Length(float(value), self.has_north)

    def used(self, coordinates: Floats) -> Floats:
        """Those of the (P, n) coordinates that the map depends on."""
        return coordinates

    def vectors(self, coordinates: Floats) -> Floats:
        """The points where their distances are about Euclidean."""
        return coordinates


class Earth(Space):
    true_metric, base, has_north, noun = Geodesic, AzimuthalBase, True, "places"

    def sampler(self, settings: SampleSettings, seed: int) -> Sampler:
        return lookup(SAMPLERS, settings.method, "`method`")(settings, seed)

    def used(self, coordinates: Floats) -> Floats:
        return coordinates if self.altitude else coordinates[:2]

    def vectors(self, coordinates: Floats) -> Floats:
        return cartesian(coordinates)


class Travel(Earth):
    """Places whose distances were measured, in a unit of their own."""

    has_north, noun = False, "measured distances"
    no_earth_map = "is of measured distances"


class Features(Space):
    true_metric, base, has_north = Euclidean, PrincipalBase, False

    @property
    def noun(self) -> str:
        return f"{len(self.features)} features"

    def sampler(self, settings: SampleSettings, seed: int) -> Sampler:
        if settings.method in SAMPLERS.keys() - FEATURE_SAMPLERS:
            others = " or ".join(FEATURE_SAMPLERS)
            raise MlpmdsError(
                f"`method={settings.method}` is for places; with `features` use {others}"
            )
        return lookup(FEATURE_SAMPLERS, settings.method, "`method`")(settings, seed)


def space_of(features: Sequence[str], altitude: str | None, metric: str | None) -> Space:
    """The space of these columns. A map of the Earth's surface leaves the altitude out."""
    if features:
        if metric not in (None, Euclidean.name):
            raise MlpmdsError(f"`metric={metric}` is for places; features are Euclidean")
        return Features(Euclidean, tuple(features))
    if metric == Measured.name:
        return Travel(Measured)
    chosen: type[Metric] = lookup(METRICS, metric or Geodesic.name, "`metric`")
    return Earth(chosen, altitude=None if chosen.over_the_surface else altitude)
