"""Short programs that call the library, or GeoPandas for the same job. Each prints its call's time.

Usage: in_python.py PROGRAM ARGUMENT...
"""

import sys
import time
from functools import partial


def to_crs(layer, crs):
    import geopandas

    return partial(geopandas.read_parquet(layer).to_crs, crs)


def transform_geometry(layer, model):
    import geopandas

    from mlpmds_cli import MLPMDS

    return partial(MLPMDS.load(model).transform_geometry, geopandas.read_parquet(layer))


def design_crs(layer, name):
    import geopandas

    from mlpmds_cli import design_crs

    return partial(design_crs, geopandas.read_parquet(layer).query("name == @name"))


def travel_times(addresses, routes, dim, output):
    import pandas as pd

    from mlpmds_cli import MLPMDS

    def call():
        frame, estimator = pd.read_parquet(addresses), MLPMDS(dim=int(dim))
        positions = estimator.fit(frame, distances=pd.read_parquet(routes)).transform(frame)
        frame[estimator.get_feature_names_out()] = positions
        frame.to_parquet(output)

    return call


call = globals()[sys.argv[1]](*sys.argv[2:])
start = time.perf_counter()
call()
print(time.perf_counter() - start)
