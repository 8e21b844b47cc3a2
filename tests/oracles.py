"""Inputs, and answers that owe nothing to the code under test."""

from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyproj import Geod, Transformer
from scipy.optimize import minimize
from scipy.spatial.distance import pdist, squareform

ROOT = Path(__file__).parent.parent
PLACES = ROOT / "data_samples" / "places.parquet"
DUMP = ROOT / "data_samples" / "geonames_GR_NA.txt"
REGIONS = ROOT / "data_samples" / "regions.geojson"
GEOD = Geod(ellps="WGS84")


def places(*countries, most=None):
    """Latitude and longitude, (2, n), of some countries' real places; of all without any."""
    table = pq.read_table(PLACES)
    if countries:
        table = table.filter(pc.field("country").isin(countries))
    coordinates = columns(table, "latitude", "longitude")
    return coordinates[:, :: 1 + len(table) // most] if most else coordinates


def columns(table, *names):
    table = table if isinstance(table, pa.Table) else pq.read_table(table)
    return np.array([table[name].to_numpy() for name in names])


def positions(path):
    return columns(path, "map_x", "map_y")


def write_points(path, coordinates, **more):
    pq.write_table(pa.table({"lat": coordinates[0], "lon": coordinates[1], **more}), path)
    return path


def ground(first, second):
    """Geodesic metres between two (2, n) sets of degrees."""
    return GEOD.inv(first[1], first[0], second[1], second[0])[2]


def geodesics(coordinates):
    """All pairs, in the order of `pdist`."""
    first, second = np.triu_indices(coordinates.shape[1], 1)
    return ground(coordinates[:, first], coordinates[:, second])


def rmse(layout, true):
    return np.sqrt(np.mean((pdist(layout.T) - true) ** 2))


def polished(layout, true):
    """The RMS error after SciPy has lowered the stress of a layout as far as it can."""
    matrix, scale = squareform(true), rmse(layout, true)

    def stress(step):
        points = layout + scale * step.reshape(layout.shape)
        on_map = squareform(pdist(points.T))
        forces = (on_map - matrix) / np.maximum(on_map, 1e-300)
        gradient = 4 * (points * forces.sum(axis=1) - points @ forces) / scale
        return np.sum((on_map - matrix) ** 2) / scale**2, gradient.ravel()

    best = minimize(stress, np.zeros(layout.size), jac=True, method="L-BFGS-B")
    return rmse(layout + scale * best.x.reshape(layout.shape), true)


def voyage(*ports, fixes=150):
    """A generated track along the geodesics between (latitude, longitude) ports."""
    legs = [GEOD.npts(start[1], start[0], end[1], end[0], fixes) for start, end in pairwise(ports)]
    return np.vstack(legs).T[::-1]


def tissot_scales(crs, coordinates):
    """The largest and smallest scale of a CRS, (2, n), from short geodesics through PROJ."""
    transformer = Transformer.from_crs(4326, crs, always_xy=True)
    latitude, longitude = coordinates

    def at(azimuth):
        end = GEOD.fwd(longitude, latitude, azimuth + 0 * latitude, 20 + 0 * latitude)
        return np.array(transformer.transform(*end[:2]))

    slopes = np.stack([at(90) - at(270), at(0) - at(180)], axis=-1).swapaxes(0, 1) / 40
    return np.linalg.svd(slopes, compute_uv=False).T
