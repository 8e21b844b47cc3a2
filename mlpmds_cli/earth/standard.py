"""The standard projections that a user would pick in place of a learned map, from PROJ."""

from functools import partial

import numpy as np
import pyproj

from mlpmds_cli.arrays import Floats
from mlpmds_cli.earth.coordinates import weighted_centre
from mlpmds_cli.earth.crs import Forward, standard_transformer

_WEB_MERCATOR_LIMIT = 85.0511287798066
# People stretch one UTM zone over a country several zones wide, but not over a continent.
_UTM_REACH_DEGREES = 15
_UTM_SHARE = 0.99


def standard_projections(coordinates: Floats, weights: Floats) -> dict[str, Forward]:
    """By name, functions from (2, n) degrees to (2, n) metres, centred on these weighted places."""
    latitude, longitude = map(float, weighted_centre(coordinates, weights))
    centre = {"lat_0": latitude, "lon_0": longitude}
    projections = {
        "azimuthal equidistant": _projection(proj="aeqd", **centre),
        "Lambert azimuthal": _projection(proj="laea", **centre),
    }
    zone = int((longitude + 180) // 6) % 60 + 1
    if _fits_utm(coordinates, weights, zone):
        name = f"UTM zone {zone}{'S' if latitude < 0 else 'N'}"
        projections[name] = _projection(proj="utm", zone=zone)
    projections["Web Mercator"] = _projection(_WEB_MERCATOR_LIMIT, proj="webmerc")
    return projections


def _fits_utm(coordinates: Floats, weights: Floats, zone: int) -> bool:
    from_meridian = (coordinates[1] - (6 * zone - 183) + 180) % 360 - 180
    fits = (abs(from_meridian) <= _UTM_REACH_DEGREES) & (abs(coordinates[0] - 2) <= 82)
    return bool(np.average(fits, weights=weights) >= _UTM_SHARE)


def _projection(latitude_limit: float = 90, **parameters: object) -> Forward:
    definition = " ".join(f"+{name}={value}" for name, value in parameters.items())
    return partial(_project, standard_transformer(definition), latitude_limit)


def _project(transformer: pyproj.Transformer, latitude_limit: float, coordinates: Floats) -> Floats:
    latitudes = coordinates[0].clip(-latitude_limit, latitude_limit)
    return np.array(transformer.transform(coordinates[1], latitudes))
