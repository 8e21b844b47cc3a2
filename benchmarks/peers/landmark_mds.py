"""Landmark MDS on a sphere in chunked float64 NumPy, with the landmarks of a saved model."""

import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.sparse.linalg import eigsh

RADIUS = 6_371_008.7714
# Rows at a time: few enough that a chunk's distances stay in the cache.
CHUNK = 64


def unit_vectors(latitude, longitude):
    north, east = np.radians(latitude), np.radians(longitude)
    flat = np.cos(north)
    return np.column_stack([flat * np.cos(east), flat * np.sin(east), np.sin(north)])


def squared_angles(points, landmarks):
    block = points @ landmarks.T
    np.arccos(np.clip(block, -1, 1, out=block), out=block)
    return np.square(block, out=block)


source, model, output = sys.argv[1:]
landmarks = unit_vectors(*np.load(model)["landmark_coordinates"])
squares = squared_angles(landmarks, landmarks)
means = squares.mean(axis=0)
values, vectors = eigsh(-0.5 * (squares - means - means[:, None] + means.mean()), 2, which="LA")
factors = -0.5 * RADIUS * vectors / np.sqrt(values)

table = pq.read_table(source)
points = unit_vectors(table["latitude"].to_numpy(), table["longitude"].to_numpy())
positions = np.empty((len(points), 2))
for start in range(0, len(points), CHUNK):
    rows = slice(start, start + CHUNK)
    positions[rows] = squared_angles(points[rows], landmarks) @ factors
y, x = (positions - means @ factors).T
pq.write_table(
    table.append_column("map_x", pa.array(x)).append_column("map_y", pa.array(y)), output
)
