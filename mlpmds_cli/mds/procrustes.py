"""The rigid move that takes one point set closest to another."""

import numpy as np

from mlpmds_cli.arrays import Floats


def fit_rigid(
    source: Floats, target: Floats, weights: Floats | None = None, mirror: bool = False
) -> tuple[Floats, Floats]:
    """`linear` and `offset` with `linear @ source + offset` nearest `target` in least squares.

    Points are (dim, n) and `offset` is (dim, 1). `linear` is a rotation, or with `mirror` any
    orthogonal matrix; it is (target dim, source dim) where those differ.
    """
    shares = np.ones(source.shape[1]) if weights is None else weights
    shares = shares / shares.sum()
    source_mean, target_mean = (source @ shares)[:, None], (target @ shares)[:, None]
    covariance = ((target - target_mean) * shares) @ (source - source_mean).T
    left, _, right = np.linalg.svd(covariance, full_matrices=False)
    if not mirror and len(source) == len(target) and np.linalg.det(left @ right) < 0:
        left[:, -1] *= -1
    linear = left @ right
    return linear, target_mean - linear @ source_mean
