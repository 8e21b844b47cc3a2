"""A map of travel times in scikit-learn: SMACOF on the table, then the paper's 300x300 network."""

import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from sklearn.manifold import MDS
from sklearn.neural_network import MLPRegressor
from sklearn.preprocessing import StandardScaler

source, routes, dim, output = sys.argv[1:]
table, (origins, destinations, minutes) = pq.read_table(source), pq.read_table(routes).columns
ids = np.unique(origins)
matrix = np.zeros((len(ids), len(ids)))
matrix[np.searchsorted(ids, origins), np.searchsorted(ids, destinations)] = minutes
scaling = MDS(int(dim), metric="precomputed", n_init=1, init="random", random_state=0)
layout = scaling.fit_transform((matrix + matrix.T) / 2)
places = StandardScaler().fit_transform(np.column_stack([table["latitude"], table["longitude"]]))
known = places[np.searchsorted(table["id"], ids)]
network = MLPRegressor(hidden_layer_sizes=(300, 300), random_state=0).fit(known, layout)
blocks = np.array_split(places, 1 + len(places) // 10_000)
for axis, values in enumerate(np.vstack([network.predict(block) for block in blocks]).T):
    table = table.append_column(f"map_{'xyz'[axis] if axis < 3 else axis + 1}", pa.array(values))
pq.write_table(table, output)
