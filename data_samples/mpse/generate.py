"""Make the examples in this folder again: `python data_samples/mpse/generate.py`."""

import csv
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from pyproj import Geod

from mlpmds_cli.mpse.settings import SimulationSettings
from mlpmds_cli.stages.simulate import simulate

HERE = Path(__file__).parent


def write(name, rows):
    with (HERE / name).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows(rows)


def knot(count=400):
    """A generated trefoil knot, which differs from its mirror image, and five noisy views of it."""
    angle = np.linspace(0, 2 * np.pi, count, endpoint=False)
    radius = 2 + np.cos(3 * angle)
    points = np.array([radius * np.cos(2 * angle), radius * np.sin(2 * angle), np.sin(3 * angle)])
    write("knot.csv", [("point", *"xyz"), *((n, *xyz) for n, xyz in enumerate(points.T.round(4)))])
    views = HERE / "knot_views.csv"
    simulate(HERE / "knot.csv", views, settings=SimulationSettings(seen_by=3, noise=0.003))
    header, *rows = csv.reader(views.read_text().splitlines())
    write(views.name, [header, *((*row[:2], *np.array(row[2:], float).round(4)) for row in rows)])


def cities(count=14):
    """The largest places of Italy: kilometres apart, and how unlike they are in size and latitude.

    The second view is Euclidean in the standardised logarithm of population and latitude, and is
    scaled to the first one's mean, since the stress adds the two up.
    """
    places = pq.read_table(HERE.parent / "places.parquet", filters=[("country", "=", "IT")])
    places = places.sort_by([("population", "descending")]).slice(0, count)
    names = places["name"].to_pylist()
    latitude, longitude, population = (
        np.array(places[name].to_pylist(), float)
        for name in ("latitude", "longitude", "population")
    )
    ends = np.broadcast_arrays(longitude[:, None], latitude[:, None], longitude, latitude)
    kilometres = Geod(ellps="WGS84").inv(*ends)[2] / 1000
    traits = np.array([np.log(population), latitude])
    traits /= traits.std(axis=1, keepdims=True)
    unlikeness = np.linalg.norm(traits[:, :, None] - traits[:, None], axis=0)
    unlikeness *= kilometres.mean() / unlikeness.mean()
    for file, matrix in (("italy_distance.csv", kilometres), ("italy_profile.csv", unlikeness)):
        rows = ((name, *row) for name, row in zip(names, matrix.round(1), strict=True))
        write(file, [("place", *names), *rows])


if __name__ == "__main__":
    knot()
    cities()
