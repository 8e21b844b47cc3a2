"""Score a map with pyproj and SciPy, on as many pairs and neighbours as `eval` takes.

Usage: geod_score.py MAP.parquet
"""

import sys

import numpy as np
import pyarrow.parquet as pq
import pyproj
from scipy.spatial import KDTree

table = pq.read_table(sys.argv[1], columns=["latitude", "longitude", "map_x", "map_y"])
latitude, longitude, x, y = (column.to_numpy() for column in table.columns)
north, east = np.radians(latitude), np.radians(longitude)
points = np.column_stack(
    [np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)]
)
random = np.random.default_rng(0)
asked = random.integers(len(x), size=min(10_000, len(x)))
tree = KDTree(points, balanced_tree=False, compact_nodes=False)
nearest = tree.query(points[asked], k=2, workers=-1)[1][:, 1]
ends = np.hstack([random.integers(len(x), size=(2, 250_000)), [asked, nearest]])
true = pyproj.Geod(ellps="WGS84").inv(
    longitude[ends[0]], latitude[ends[0]], longitude[ends[1]], latitude[ends[1]]
)[2]

middle = points.mean(axis=0)
centre = {
    "lat_0": np.degrees(np.arctan2(middle[2], np.hypot(*middle[:2]))),
    "lon_0": np.degrees(np.arctan2(middle[1], middle[0])),
}
rows, places = np.unique(ends, return_inverse=True)
maps = {"map": (x[rows], y[rows])}
for name, options in {"aeqd": centre, "laea": centre, "webmerc": {}}.items():
    project = pyproj.Proj(proj=name, ellps="WGS84", **options)
    maps[name] = project(longitude[rows], latitude[rows].clip(-89, 89))
for name, (map_x, map_y) in maps.items():
    mapped = np.hypot(*(np.diff(axis[places], axis=0)[0] for axis in (map_x, map_y)))
    errors = mapped * (1 if name == "map" else mapped @ true / (mapped @ mapped)) - true
    relative = np.abs(errors) / np.maximum(true, 1e-9)
    print(name, np.sqrt(np.mean(errors[:250_000] ** 2)), np.percentile(relative, [50, 90, 99]))
    print("  neighbours", np.median(relative[250_000:]))
