"""Read Parquet, apply PROJ's azimuthal equidistant on WGS84 at the centroid, and write it."""

import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pyproj

source, output = sys.argv[1:]
table = pq.read_table(source)
latitude, longitude = table["latitude"].to_numpy(), table["longitude"].to_numpy()
centre = {"lat_0": np.nanmean(latitude), "lon_0": np.nanmean(longitude)}
x, y = pyproj.Proj(proj="aeqd", ellps="WGS84", **centre)(longitude, latitude)
pq.write_table(
    table.append_column("map_x", pa.array(x)).append_column("map_y", pa.array(y)), output
)
