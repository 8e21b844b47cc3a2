"""scikit-learn's haversine DBSCAN at each eps in km; saves the last one's labels, and no more."""

import sys

import numpy as np
import pyarrow.parquet as pq
from sklearn.cluster import DBSCAN

RADIUS_KM = 6371.0087714

source, output, *steps = sys.argv[1:]
table = pq.read_table(source, columns=["latitude", "longitude"])
radians = np.radians(np.column_stack(table.columns))
for eps_km in map(float, steps):
    scan = DBSCAN(eps_km / RADIUS_KM, min_samples=1, metric="haversine", n_jobs=-1)
    labels = scan.fit_predict(radians)
np.save(output, labels)
