"""Write the generated town: addresses on made-up streets, and the minutes to drive between some.

Streets are slow, two ring roads and four avenues are fast, and a river has three bridges.
"""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import csv
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import Delaunay

CENTRE = np.array([45.0, 5.0])
KM_A_DEGREE = np.array([111.13, 78.85])


class Town:
    """`km` is each junction's place north and east of the centre."""

    def __init__(self, junctions: int, seed: int = 0) -> None:
        random = np.random.default_rng(seed)
        radius, angle = (
            10 * random.random(junctions) ** 0.7,
            random.uniform(0, 2 * np.pi, junctions),
        )
        self.km = (radius * [np.sin(angle), np.cos(angle)]).T
        triangles = Delaunay(self.km).simplices
        start, end = np.unique([triangles.ravel(), np.roll(triangles, 1, 1).ravel()], axis=1)
        north, east = ((self.km[start] + self.km[end]) / 2).T
        ring = np.abs(np.abs(np.hypot(north, east) - 5.5) - 2) < 0.25
        avenue = np.minimum(np.abs(north), np.abs(east)) < 0.2
        speed = np.select([ring, avenue], [80, 55], 25) * random.uniform(0.85, 1.15, len(start))
        bank = self.km[:, 0] > 1.5 + np.sin(self.km[:, 1] / 2)
        bridge = np.abs(east[:, None] - [-7.4, 0, 3]).min(axis=1) < 0.3
        kept = (bank[start] == bank[end]) | bridge
        minutes = 60 * np.linalg.norm(self.km[start] - self.km[end], axis=1) / speed
        self.streets = coo_array((minutes[kept], (start[kept], end[kept])), (junctions,) * 2)

    def addresses(self, km: np.ndarray) -> pa.Table:
        latitude, longitude = (CENTRE + km / KM_A_DEGREE).round(5).T
        return pa.table({"id": np.arange(len(km)), "latitude": latitude, "longitude": longitude})

    def routes(self, ids: np.ndarray) -> pa.Table:
        """What a router would say of every pair of these junctions, both ways."""
        minutes = dijkstra(self.streets.tocsr(), indices=ids)[:, ids].round(1)
        ends = {"from_id": np.repeat(ids, len(ids)), "to_id": np.tile(ids, len(ids))}
        return pa.table(ends | {"minutes": minutes.ravel()})


if __name__ == "__main__":
    folder, town = Path(__file__).parent, Town(3000)
    csv.write_csv(town.addresses(town.km), folder / "addresses.csv")
    for name, ids in ("routes", np.arange(250)), ("other-routes", np.arange(250, 350)):
        pq.write_table(town.routes(ids), folder / f"{name}.parquet", compression="zstd")
