"""scikit-learn's MDS on the haversine matrix of a table. Prints the normalised stress."""

import sys

import numpy as np
import pyarrow.parquet as pq
from sklearn.manifold import MDS
from sklearn.metrics.pairwise import haversine_distances

table = pq.read_table(sys.argv[1])
distances = haversine_distances(np.radians([table["latitude"], table["longitude"]]).T)
scaling = MDS(metric="precomputed", n_init=1, init="random", random_state=0).fit(distances)
print(np.sqrt(2 * scaling.stress_ / np.vdot(distances, distances)))
