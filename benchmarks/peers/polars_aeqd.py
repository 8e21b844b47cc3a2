"""Stream a Parquet file through the spherical azimuthal equidistant formula, in Polars."""

import math
import sys

import polars as pl

source, output = sys.argv[1:]
RADIUS, NORTH, EAST = 6_371_008.8, math.radians(50), math.radians(15)
latitude, turn = pl.col("latitude").radians(), pl.col("longitude").radians() - EAST
rise, level = pl.col("rise"), pl.col("level")
x, y = level * pl.col("sine"), math.cos(NORTH) * rise - math.sin(NORTH) * level * pl.col("cosine")
angle = (math.sin(NORTH) * rise + math.cos(NORTH) * level * pl.col("cosine")).clip(-1, 1).arccos()
(
    pl.scan_parquet(source)
    .with_columns(rise=latitude.sin(), level=latitude.cos(), sine=turn.sin(), cosine=turn.cos())
    .with_columns(angle=angle)
    .with_columns(factor=RADIUS * pl.col("angle") / pl.col("angle").sin())
    .with_columns(map_x=pl.col("factor") * x, map_y=pl.col("factor") * y)
    .drop("rise", "level", "sine", "cosine", "angle", "factor")
    .sink_parquet(output, compression="snappy")
)
