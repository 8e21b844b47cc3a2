"""The MLP-MDS paper's recipe in scikit-learn: SMACOF on 3,000 rows, then a 300x300 network."""

import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from sklearn.manifold import MDS
from sklearn.metrics.pairwise import haversine_distances
from sklearn.neural_network import MLPRegressor

source, output = sys.argv[1:]
table = pq.read_table(source)
radians = np.radians([table["latitude"], table["longitude"]]).T
latitude, longitude = radians.T
vectors = np.column_stack(
    [np.cos(latitude) * np.cos(longitude), np.cos(latitude) * np.sin(longitude), np.sin(latitude)]
)
chosen = np.random.default_rng(0).choice(len(table), 3000, replace=False)
scaling = MDS(metric="precomputed", n_init=1, init="random", random_state=0)
layout = scaling.fit_transform(haversine_distances(radians[chosen]))
network = MLPRegressor(hidden_layer_sizes=(300, 300), random_state=0).fit(vectors[chosen], layout)
blocks = np.array_split(vectors, 1 + len(vectors) // 10_000)
x, y = 6_371_008.8 * np.vstack([network.predict(block) for block in blocks]).T
pq.write_table(
    table.append_column("map_x", pa.array(x)).append_column("map_y", pa.array(y)), output
)
