"""MPSE as the paper states it: dense distance matrices, and SciPy's L-BFGS from random starts.

The gradient is analytic, the projections are kept orthonormal, and the best of three starts is
written. Usage: mpse_dense.py CLOUD.csv VIEWS.csv, or CLOUD.csv MATRIX.npy...
"""

import json
import sys

import numpy as np
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from threadpoolctl import threadpool_limits

threadpool_limits(1)  # the products are too small for threads, which only slow them down
output, *inputs = sys.argv[1:]
if inputs[0].endswith(".npy"):
    views = [(np.arange(len(matrix)), matrix) for matrix in map(np.load, inputs)]
else:
    rows = np.loadtxt(inputs[0], delimiter=",", skiprows=1)
    parts = [rows[rows[:, 0] == view] for view in np.unique(rows[:, 0])]
    views = [(part[:, 1].astype(int), cdist(part[:, 2:], part[:, 2:])) for part in parts]
count = 1 + max(points.max() for points, _ in views)
unit = np.sqrt(np.mean([np.mean(matrix**2) for _, matrix in views]))
views = [(points, matrix / unit) for points, matrix in views]
total = sum(np.sum(matrix**2) for _, matrix in views)


def objective(x):
    """A view is given by its ray r: the cloud's image is the cloud times I - r r' / r' r."""
    cloud, rays = x[: 3 * count].reshape(-1, 3), x[3 * count :].reshape(-1, 3)
    value, by_cloud, by_ray = 0.0, np.zeros_like(cloud), np.zeros_like(rays)
    for view, (points, wanted) in enumerate(views):
        length = np.linalg.norm(rays[view])
        ray = rays[view] / length
        depths = cloud[points] @ ray
        image = cloud[points] - np.outer(depths, ray)
        lengths = cdist(image, image)
        errors = lengths - wanted
        value += np.vdot(errors, errors)
        errors /= lengths + 1e-12
        pulls = 4 * (image * errors.sum(axis=1)[:, None] - errors @ image)
        by_cloud[points] += pulls
        by_ray[view] = -(depths @ pulls) / length
    return value / total * count, np.concatenate([by_cloud.ravel(), by_ray.ravel()]) / total * count


def start(random):
    # Long rays give a ray's parameters about the same curvature as a point's.
    rays = random.standard_normal(3 * len(views)) * np.sqrt(count / len(views)) / 3
    return np.concatenate([0.4 * random.standard_normal(3 * count), rays])


random = np.random.default_rng(0)
options = {"maxiter": 500, "ftol": 1e-7}
fits = [
    minimize(objective, start(random), jac=True, method="L-BFGS-B", options=options)
    for _ in range(3)
]
best = min(fits, key=lambda fit: fit.fun)
cloud = best.x[: 3 * count].reshape(-1, 3) * unit
np.savetxt(output, cloud, delimiter=",", header="x,y,z", comments="")
print(json.dumps({"stress": np.sqrt(best.fun / count)}))
