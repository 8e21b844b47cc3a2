"""Read Parquet and write it with two more float columns: a projection that costs nothing."""

import sys

import pyarrow.parquet as pq

source, output = sys.argv[1:]
table = pq.read_table(source)
table = table.append_column("map_x", table["longitude"]).append_column("map_y", table["latitude"])
pq.write_table(table, output)
