"""Read Parquet, apply PROJ's Lambert azimuthal projection on every core, and write it."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.parquet as pq
import pyproj

source, output = sys.argv[1:]
laea = pyproj.Transformer.from_pipeline("+proj=laea +ellps=WGS84 +lat_0=50 +lon_0=15")


def project(batch):
    x, y = laea.transform(batch["longitude"].to_numpy(), batch["latitude"].to_numpy())
    return batch.append_column("map_x", pa.array(x)).append_column("map_y", pa.array(y))


with ThreadPoolExecutor(os.cpu_count()) as pool:
    batches = pool.map(project, pq.read_table(source).to_batches(1 << 17))
    pq.write_table(pa.Table.from_batches(batches), output)
