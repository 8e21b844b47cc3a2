"""The experiments' tables: the gazetteer, the parts of an embedding, and Greece."""

from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pyproj
from scipy.spatial import KDTree

from benchmarks.inputs import PLACES
from mlpmds_cli.earth.coordinates import canonical, normals
from mlpmds_cli.io.files.streams import check_outputs
from mlpmds_cli.io.points.source import open_points
from mlpmds_cli.settings import ReadOptions

AXES = ["latitude", "longitude", "altitude"]


def coordinates_of(table: pa.Table) -> np.ndarray:
    return np.array([table[axis].to_numpy() for axis in AXES[:2]])


@cache
def _real_places() -> tuple[pa.Table, KDTree]:
    places = pq.read_table(PLACES)
    return places, KDTree(normals(coordinates_of(places)).T)


def labelled(table: pa.Table) -> pa.Table:
    """With the continent and country of the nearest real place, as not every input has them."""
    places, tree = _real_places()
    nearest = tree.query(normals(coordinates_of(table)).T, workers=-1)[1]
    for name in "continent", "country":
        table = table.append_column(name, places[name].take(nearest))
    return table


def copy_gazetteer(source: Path | str, read: ReadOptions, output: Path) -> int:
    """Write the usable rows of any point table under fixed column names; give their number."""
    check_outputs([output], [source])
    batch = open_points([source], read).read(carry=False)
    coordinates = canonical(batch.coordinates[:, batch.usable])
    coordinates = np.pad(coordinates, ((0, len(AXES) - len(coordinates)), (0, 0)))
    pq.write_table(labelled(pa.table(list(coordinates), AXES)), output)
    return coordinates.shape[1]


def split(table: pa.Table, shares: dict[str, float]) -> dict[str, pa.Table]:
    """Random parts with no row in common. Tables of one length are split alike."""
    order = np.random.default_rng(0).permutation(len(table))
    ends = np.round(np.cumsum(list(shares.values())) * len(table)).astype(int)
    parts = zip(shares, np.split(order, ends), strict=False)
    return {name: table.take(np.sort(rows)) for name, rows in parts}


def greek_rows(gazetteer: Path, sample: Path, size: int) -> pa.Table:
    """At most `size` random rows in Greece, none of them in the sample."""
    table = pq.read_table(gazetteer, columns=AXES, filters=pc.field("country") == "GR")
    ours, seen = ([1, 1j] @ coordinates_of(each) for each in (table, pq.read_table(sample)))
    unseen = np.flatnonzero(~np.isin(ours, seen))
    return table.take(np.sort(np.random.default_rng(0).permutation(unseen)[:size]))


def in_space(table: pa.Table) -> pa.Table:
    """The rows with PROJ's metres east, north and up as their map: the true straight lines."""
    local = pyproj.Transformer.from_pipeline(
        "+proj=pipeline +ellps=WGS84 +step +proj=cart +step +proj=topocentric +lat_0=39 +lon_0=23"
    )
    latitudes, longitudes, altitudes = (table[axis].to_numpy() for axis in AXES)
    positions = local.transform(longitudes, latitudes, altitudes)
    for name, values in zip(("map_x", "map_y", "map_z"), positions, strict=True):
        table = table.append_column(name, pa.array(values))
    return table
