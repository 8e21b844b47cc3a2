"""Standard projections, with their parameters tuned to a criterion and then rounded."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from pyproj.exceptions import ProjError

from mlpmds_cli.arrays import Floats
from mlpmds_cli.design.criteria import Criterion, RmsDistance
from mlpmds_cli.earth.coordinates import MEAN_RADIUS, displaced, normals, weighted_centre
from mlpmds_cli.earth.crs import Forward, standard_transformer, through

Parameters = dict[str, float]

_MOST_TRIALS = 80
# What rounding may cost, and what a less familiar projection must gain: a share, and an error.
_SLACK, _NEGLIGIBLE = 1.01, 1e-9


class Frame(NamedTuple):
    """Where a search starts: the middle of the places, and their reach in degrees of arc."""

    latitude: float
    longitude: float
    reach: float

    @classmethod
    def around(cls, middle: Floats, points: Floats) -> "Frame":
        chord = np.linalg.norm(normals(points).T - normals(middle), axis=1).max()
        return cls(float(middle[0]), float(middle[1]), float(np.degrees(chord)))

    def shifted(self, east: float, north: float) -> tuple[float, float]:
        steps = np.radians(self.reach) * MEAN_RADIUS * np.array([east, north])
        latitude, longitude = displaced(np.array(self[:2]), steps).tolist()
        return latitude, longitude


def _azimuthal(frame: Frame, east: float, north: float) -> Parameters:
    return dict(zip(("lat_0", "lon_0"), frame.shifted(east, north), strict=True))


def _transverse(frame: Frame, east: float) -> Parameters:
    return {"lat_0": frame.latitude, "lon_0": frame.shifted(east, 0)[1]}


def _oblique(frame: Frame, across: float, azimuth: float) -> Parameters:
    """With the grid turned by the azimuth, north is up. At 90 degrees PROJ takes another method."""
    latitude, longitude = frame.shifted(across * np.cos(azimuth), -across * np.sin(azimuth))
    alpha = float(np.clip((np.degrees(azimuth) + 90) % 180 - 90, -89.4, 89.4))
    return {"lat_0": latitude, "lonc": longitude, "alpha": alpha, "gamma": alpha}


def _conic(frame: Frame, north: float, spread: float) -> Parameters:
    first, second = frame.latitude + frame.reach * (north + abs(spread) * np.array([-1, 1]))
    return {"lat_0": frame.latitude, "lon_0": frame.longitude, "lat_1": first, "lat_2": second}


def _bonne(frame: Frame, east: float, north: float) -> Parameters:
    return dict(zip(("lat_1", "lon_0"), frame.shifted(east, north), strict=True))


def _cylindrical(frame: Frame, north: float) -> Parameters:
    return {"lon_0": frame.longitude, "lat_ts": abs(north) * frame.reach}


@dataclass(frozen=True)
class Family:
    """One of PROJ's projections that a .prj file can hold.

    `parameters` turns a few numbers of about 1 into PROJ's. `scalable` says that it has a `k_0`.
    """

    name: str
    proj: str
    parameters: Callable[..., Parameters]
    starts: tuple[tuple[float, ...], ...]
    scalable: bool = False

    def definition(self, parameters: Parameters) -> str:
        terms = (f"+{name}={value + 0:.10g}" for name, value in parameters.items())
        return f"+proj={self.proj} {' '.join(terms)}"


_CENTRED, _CONES = ((0.0, 0.0),), ((0.0, 0.1), (0.0, 0.4))
_AZIMUTHS = tuple((0.0, azimuth) for azimuth in np.arange(0.1, np.pi, np.pi / 12))
# In each list, the more familiar come first.
CONFORMAL = (
    Family("transverse Mercator", "tmerc", _transverse, ((0.0,),), scalable=True),
    Family("Mercator", "merc", _cylindrical, ((0.2,),)),
    Family("Lambert conformal conic", "lcc", _conic, _CONES),
    Family("stereographic", "stere", _azimuthal, _CENTRED, scalable=True),
    Family("oblique Mercator", "omerc", _oblique, _AZIMUTHS, scalable=True),
)
EQUAL_AREA = (
    Family("Lambert azimuthal equal-area", "laea", _azimuthal, _CENTRED),
    Family("cylindrical equal-area", "cea", _cylindrical, ((0.2,),)),
    Family("Albers equal-area conic", "aea", _conic, _CONES),
    Family("Bonne", "bonne", _bonne, _CENTRED),
)
EQUIDISTANT = (
    Family("azimuthal equidistant", "aeqd", _azimuthal, _CENTRED),
    Family("equidistant conic", "eqdc", _conic, _CONES),
)
FAMILIES = CONFORMAL + EQUAL_AREA + EQUIDISTANT


class Tuned(NamedTuple):
    family: Family
    parameters: Parameters
    error: float

    @property
    def definition(self) -> str:
        """A PROJ string with no datum."""
        return self.family.definition(self.parameters)

    @property
    def name(self) -> str:
        return f"tuned {self.family.name}"

    @property
    def forward(self) -> Forward:
        return through(standard_transformer(self.definition))


def _positions(family: Family, parameters: Parameters, criterion: Criterion) -> Floats:
    try:
        return through(standard_transformer(family.definition(parameters)))(criterion.coordinates)
    except ProjError:  # parameters past their range
        return np.full(criterion.coordinates.shape, np.nan)


def _error(family: Family, criterion: Criterion, rescale: bool, parameters: Parameters) -> float:
    positions = _positions(family, parameters, criterion)
    with np.errstate(all="ignore"):
        error = criterion.error(positions * (criterion.best_factor(positions) if rescale else 1))
    return error if error >= 0 else np.inf


def _tune(family: Family, frame: Frame, criterion: Criterion, rescale: bool) -> Tuned:
    def error(numbers: Iterable[float]) -> float:
        return _error(family, criterion, rescale, family.parameters(frame, *numbers))

    numbers, least = _nelder_mead(error, np.array(min(family.starts, key=error)))
    return Tuned(family, family.parameters(frame, *numbers), least)


def tune(
    families: Iterable[Family], frame: Frame, criterion: Criterion, rescale: bool = False
) -> list[Tuned]:
    """Each family at its best, the best first. Without `rescale` only a `k_0` scales one."""
    tuned = [_tune(family, frame, criterion, rescale or family.scalable) for family in families]
    handicaps = {one.family: _SLACK ** (rank / 2) for rank, one in enumerate(tuned)}
    usable = (one for one in tuned if one.error < np.inf)
    return sorted(usable, key=lambda one: max(one.error, _NEGLIGIBLE) * handicaps[one.family])


def rounded(tuned: Tuned, criterion: Criterion, rescale: bool = False) -> Tuned:
    """With the fewest decimals that cost next to nothing: first of the angles, then of `k_0`."""
    family = tuned.family

    def shortest(kept: Parameters, loose: Parameters, rescale: bool) -> Parameters:
        error = partial(_error, family, criterion, rescale)
        allowed = _SLACK * error(kept | loose) + _NEGLIGIBLE
        trials = (kept | {name: round(x, n) for name, x in loose.items()} for n in range(12))
        return next((trial for trial in trials if error(trial) <= allowed), kept | loose)

    parameters = shortest({}, tuned.parameters, rescale or family.scalable)
    if family.scalable:
        factor = criterion.best_factor(_positions(family, parameters, criterion))
        parameters = shortest(parameters, {"k_0": factor}, False)
    return Tuned(family, parameters, _error(family, criterion, rescale, parameters))


def tune_to_places(places: Floats, weights: Floats) -> Tuned | None:
    """The standard projection of least RMS distance error, at its best overall scale.

    The (2, n) weighted places may lie anywhere. If they are all at one spot there is none.
    """
    criterion = RmsDistance.among(places, weights)
    if not criterion.true.any():
        return None
    frame = Frame.around(weighted_centre(places, weights), criterion.coordinates)
    tuned = tune(FAMILIES, frame, criterion, rescale=True)
    return rounded(tuned[0], criterion, rescale=True) if tuned else None


def _nelder_mead(function: Callable[[Floats], float], start: Floats) -> tuple[Floats, float]:
    """The downhill simplex. Importing SciPy's takes longer than all the tuning."""

    def vertex(point: Floats) -> tuple[float, Floats]:
        return function(point), point

    simplex = [vertex(start), *map(vertex, start + 0.15 * np.eye(len(start)))]
    for _ in range(_MOST_TRIALS):
        simplex.sort(key=lambda corner: corner[0])
        (best, lowest), (worst, highest) = simplex[0], simplex[-1]
        if worst <= best * (1 + 2e-4) and (best == np.inf or abs(highest - lowest).max() < 0.02):
            break
        centre = np.mean([point for _, point in simplex[:-1]], axis=0)
        new = vertex(2 * centre - highest)
        if new[0] < best:
            new = min(new, vertex(3 * centre - 2 * highest), key=lambda corner: corner[0])
        elif new[0] >= simplex[-2][0]:
            new = vertex((centre + (new[1] if new[0] < worst else highest)) / 2)
        if new[0] < worst:
            simplex[-1] = new
        else:
            simplex[1:] = [vertex((lowest + point) / 2) for _, point in simplex[1:]]
    return min(simplex, key=lambda corner: corner[0])[::-1]
