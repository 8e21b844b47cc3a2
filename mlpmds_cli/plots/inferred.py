"""The projection that a map's own rows imply, for a figure that has no model."""

from typing import NamedTuple

import numpy as np

from mlpmds_cli.arrays import Bools, Floats, row_blocks
from mlpmds_cli.earth.coordinates import normals
from mlpmds_cli.plots.spline import infer_normals
from mlpmds_cli.plots.viewport import Viewport

_NODES = 120
_STARTS, _STEPS = 600, 4


class Inferred(NamedTuple):
    """Upward vectors, (3, rows, columns), at the nodes of a grid; NaN where unsettled."""

    x: Floats
    y: Floats
    up: Floats

    @classmethod
    def of(cls, coordinates: Floats, positions: Floats, viewport: Viewport) -> "Inferred | None":
        """None if the rows settle nothing."""
        x, y = np.linspace(viewport.low, viewport.high, _NODES).T
        nodes = np.reshape(np.meshgrid(x, y), (2, -1))
        up = infer_normals(coordinates, positions, nodes, viewport.width)
        return None if np.isnan(up).all() else cls(x, y, up.reshape(3, len(y), len(x)))

    def project(self, coordinates: Floats) -> tuple[Floats, Bools]:
        """Newton's method from node to node; NaN where it ends on none that is settled."""
        wanted, up = normals(coordinates), self.up / np.linalg.norm(self.up, axis=0)
        north, east = (each.reshape(3, -1) for each in np.gradient(up, axis=(1, 2)))
        up = up.reshape(3, -1)
        # The columns and rows that a small change of the upward vector takes.
        normal = np.cross(east, north, axis=0)
        undo = np.array([np.cross(north, normal, axis=0), np.cross(normal, east, axis=0)])
        undo /= np.sum(normal * normal, axis=0) + 1e-300
        starts = np.append(0, np.flatnonzero(np.isfinite(undo[0, 0])))
        starts = starts[:: len(starts) // _STARTS + 1]
        nodes, known = np.zeros(wanted.shape[1], int), np.nan_to_num(up[:, starts])
        for rows in row_blocks(len(nodes), len(starts)):
            nodes[rows] = starts[np.argmax(wanted[:, rows].T @ known, axis=1)]
        for _ in range(_STEPS):
            misses = wanted - up[:, nodes]
            steps = np.einsum("akn,kn->an", undo[..., nodes], misses)
            found = np.array(np.divmod(nodes, _NODES))[::-1] + steps
            column, row = np.round(np.nan_to_num(found).clip(0, _NODES - 1)).astype(int)
            nodes = row * _NODES + column
        settled = (abs(steps).max(axis=0) < 1.5) & (np.linalg.norm(misses, axis=0) < 1)
        low, cell = np.array([self.x[:1], self.y[:1]]), np.diff([self.x[:2], self.y[:2]])
        return np.where(settled, low + cell * found, np.nan), settled
