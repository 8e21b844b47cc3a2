"""Seconds for MLPMDS.transform and for two PROJ projections of the same arrays, as JSON."""

import json
import sys
import timeit

import numpy as np
import pyarrow.parquet as pq
from pyproj import Proj

from mlpmds_cli import MLPMDS

points, model = sys.argv[1:]
latitude, longitude = np.array(pq.read_table(points, columns=["latitude", "longitude"]).columns)
rows, estimator = np.column_stack([latitude, longitude]), MLPMDS.load(model, order="latlon")
centre = {"lat_0": latitude.mean(), "lon_0": longitude.mean(), "ellps": "WGS84"}
jobs = {
    "ours": lambda: estimator.transform(rows),
    "aeqd": lambda: Proj(proj="aeqd", **centre)(longitude, latitude),
    "laea": lambda: Proj(proj="laea", **centre)(longitude, latitude),
}
rounds = [[timeit.timeit(job, number=1) for job in jobs.values()] for _ in range(3)]
print(json.dumps(dict(zip(jobs, np.median(rounds, axis=0), strict=True))))
