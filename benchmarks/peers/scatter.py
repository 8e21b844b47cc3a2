"""Draw a map with matplotlib's `scatter`.

Usage: scatter.py MAP.parquet OUT.png coloured|plain|tuned

`coloured` gives each row its continent's colour, and `plain` has one colour. `tuned` is the
quickest that we found for the same picture: a call for each continent, with dots that have no edge.
"""

import sys

import pyarrow.compute as pc
import pyarrow.parquet as pq
from matplotlib.figure import Figure

source, target, way = sys.argv[1:]
table = pq.read_table(source, columns=["map_x", "map_y"] + ["continent"] * (way != "plain"))
figure = Figure(figsize=(9, 8), dpi=160)
axes = figure.add_subplot(aspect="equal")
if way == "plain":
    axes.scatter(table["map_x"], table["map_y"], s=1)
elif way == "coloured":
    codes = table["continent"].combine_chunks().dictionary_encode().indices
    axes.scatter(table["map_x"], table["map_y"], s=1, c=codes, cmap="tab10", linewidths=0)
else:
    for name in pc.unique(table["continent"]):
        rows = table.filter(pc.equal(table["continent"], name))
        axes.scatter(rows["map_x"], rows["map_y"], s=0.2, linewidths=0)
figure.savefig(target)
