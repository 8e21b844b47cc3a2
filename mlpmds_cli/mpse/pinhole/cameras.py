"""Pinhole cameras, in a form that passes smoothly through the orthographic ones.

A point is a homogeneous (x, w), so that it can cross infinity while it is fitted. Its image is

    u = c + v (1 + a |v|^2),   v = ((R x)_xy + t w) / (k (R x)_z + m w)

with a rotation R and a translation (t, m) for each view, and the intrinsics k = 1 / focal length,
principal point c and radial distortion a. With k = 0 a view is orthographic, at the scale 1 / m.
Changing the sign of k and of z gives the same images.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mlpmds_cli.arrays import Bools, Floats, Ints, squared_lengths
from mlpmds_cli.mpse.cameras import rotations
from mlpmds_cli.mpse.observations import Observations

POSE = 6


@dataclass(frozen=True)
class Pinholes:
    """(K, 3, 3) rotations, (K, 3) translations, and the intrinsics (k, c_u, c_v, a).

    A view's intrinsics are the (4,) `shared` ones plus its `own`, (K, 4).
    """

    rotations: Floats
    translations: Floats
    shared: Floats
    own: Floats

    @cached_property
    def intrinsics(self) -> Floats:
        return self.shared + self.own

    @cached_property
    def matrices(self) -> Floats:
        """(K, 3, 4) P, with P (x, w) a multiple of (v, 1)."""
        matrices = np.concatenate([self.rotations, self.translations[:, :, None]], axis=2)
        matrices[:, 2, :3] *= self.intrinsics[:, :1]
        return matrices

    def of_views(self, views: Bools | Ints) -> "Pinholes":
        chosen = self.rotations[views], self.translations[views]
        return Pinholes(*chosen, self.shared, self.own[views])

    def moved(self, step: Floats, shared_step: Floats) -> "Pinholes":
        """After a (K, 6) step of the poses, or a (K, 10) one of their own intrinsics too."""
        turned = rotations(step, 3) @ self.rotations
        own = self.own + step[:, POSE:] if step.shape[1] > POSE else self.own
        return Pinholes(turned, self.translations + step[:, 3:POSE], self.shared + shared_step, own)

    def undistorted(self, seen: Observations) -> Floats:
        """(2, O) v of the keypoints, by Newton's method."""
        intrinsics = seen.spread(self.intrinsics)
        centred = seen.image - intrinsics[1:3]
        bend, ratio = (intrinsics[3] * squared_lengths(centred)).clip(-0.14, 1), 1.0
        for _ in range(3):
            ratio = (1 + 2 * bend * ratio**3) / (1 + 3 * bend * ratio**2)
        return centred * ratio


class Reprojection:
    """The (2, O) image of (4, N) points, their (O,) depths, and the image's Jacobians."""

    def __init__(self, seen: Observations, cameras: Pinholes, points: Floats) -> None:
        self.matrices, self.intrinsics = map(seen.spread, (cameras.matrices, cameras.intrinsics))
        self.seen, self.cameras, self.points = seen, cameras, points.take(seen.point, axis=1)
        rays = np.einsum("ijo,jo->io", self.matrices, self.points)
        self.depths = np.copysign(np.abs(rays[2]) + 1e-30, rays[2])
        self.ideal = (rays[:2] / self.depths).clip(-1e6, 1e6)
        self.squares = squared_lengths(self.ideal)
        self.image = self.intrinsics[1:3] + self.ideal * (1 + self.intrinsics[3] * self.squares)

    @cached_property
    def by_ray(self) -> Floats:
        """(2, 3, O) derivatives by P (x, w)."""
        ideal, radial = self.ideal, self.intrinsics[3]
        by_ideal = 2 * radial * ideal * ideal[:, None]
        by_ideal[[0, 1], [0, 1]] += 1 + radial * self.squares
        by_depth = -ideal * (1 + 3 * radial * self.squares)
        return np.concatenate([by_ideal, by_depth[:, None]], axis=1) / self.depths

    def by_point(self) -> Floats:
        """(2, 4, O)."""
        return np.einsum("iko,kjo->ijo", self.by_ray, self.matrices)

    def by_camera(self) -> Floats:
        """(2, 10, O) derivatives by a step of the pose, then of the intrinsics."""
        x, y, z = np.einsum("ijo,jo->io", self.seen.spread(self.cameras.rotations), self.points[:3])
        by_x, by_y, by_depth = self.by_ray.swapaxes(0, 1)
        by_z = by_depth * self.intrinsics[0]
        columns = np.zeros((2, POSE + 4, len(x)))
        turns = by_y * x - by_x * y, by_z * x - by_x * z, by_z * y - by_y * z
        columns[:, :3], columns[:, 3:POSE] = np.stack(turns, axis=1), self.by_ray * self.points[3]
        columns[:, POSE], columns[:, -1] = by_depth * z, self.ideal * self.squares
        columns[0, POSE + 1] = columns[1, POSE + 2] = 1
        return columns
