"""Read a GIS file with GeoPandas, project it to a standard CRS, and write it."""

import sys

import geopandas

source, output = sys.argv[1:]
frame = geopandas.read_file(source, use_arrow=True).to_crs("+proj=eqearth +datum=WGS84")
if output.endswith("parquet"):
    frame.to_parquet(output)
else:
    frame.to_file(output, use_arrow=True)
