"""Evenly spaced points along paths whose edges are straight in degrees, with no jump at 180."""

import numpy as np

from mlpmds_cli.arrays import Floats, Ints, ranges

# Very many long edges share this many new points, so that memory follows the input's size.
_MOST_POINTS = 1_000_000


def spaced(vertices: Floats, paths: Ints, step: float) -> tuple[Floats, Ints]:
    """(2, n) vertices and the path of each, with points added every `step` degrees of arc."""
    joined = np.append(paths[1:] == paths[:-1], False)
    edges = np.diff(vertices, axis=1, append=0) * joined
    widest = np.cos(np.radians(np.clip(0, *np.sort([vertices[0], vertices[0] + edges[0]], axis=0))))
    # Near a pole a short edge is still a curve: none may span more than a degree of longitude.
    pieces = np.maximum(np.hypot(edges[0], edges[1] * widest) / step, abs(edges[1]))
    counts = np.ceil(pieces / max(1, pieces.sum() / _MOST_POINTS)).clip(1).astype(int)
    edge, piece = ranges(counts)
    return vertices[:, edge] + edges[:, edge] * (piece / counts[edge]), paths[edge]
