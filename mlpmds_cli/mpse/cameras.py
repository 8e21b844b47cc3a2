"""The ways in which cameras may move, and the standard sets of projections."""

import itertools
from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np

from mlpmds_cli.arrays import Floats
from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.mpse.observations import median


@dataclass(frozen=True)
class Freedom:
    """What a fit may change of each camera. A step is (K, p): `motion`, then zoom, then offset.

    `affine` is any projection; `turn` keeps it orthonormal, as variable projections are; `roll`
    only turns the image in its plane, which leaves every distance as a fixed projection gives it.
    """

    motion: Literal["affine", "turn", "roll"]
    zoom: bool = False

    def directions(self, cameras: Floats) -> Floats:
        """(K, p, q, d + 1) change of each camera for a unit of each parameter."""
        views, view_dim, width = cameras.shape
        linear = cameras[:, None, :, :-1]
        if self.motion == "turn":
            motions = linear @ _generators(width - 1)
        elif self.motion == "roll":
            motions = _generators(view_dim) @ linear
        else:
            motions = np.eye(linear[0].size).reshape(-1, view_dim, width - 1)
        count = motions.shape[-3]
        directions = np.zeros((views, count + self.zoom + view_dim, view_dim, width))
        directions[:, :count, :, :-1] = motions
        directions[:, count:-view_dim, :, :-1] = linear
        directions[:, -view_dim:, :, -1] = np.eye(view_dim)
        return directions

    def move(self, cameras: Floats, step: Floats) -> Floats:
        """The cameras after a step."""
        view_dim, linear = cameras.shape[1], cameras[:, :, :-1]
        if self.motion == "turn":
            linear = linear @ rotations(step, linear.shape[2])
        elif self.motion == "roll":
            linear = rotations(step, view_dim) @ linear
        else:
            linear = linear + step[:, :-view_dim].reshape(linear.shape)
        if self.zoom:
            linear = linear * np.exp(step[:, -view_dim - 1, None, None].clip(-20, 20))
        return with_offsets(linear, cameras[:, :, -1] + step[:, -view_dim:])

    def stress_gradient(self, moved: Floats, step: Floats, gradient: Floats) -> Floats:
        """The gradient by the step from that by the moved cameras. Stress has none for a roll."""
        view_dim, dim = moved.shape[1], moved.shape[2] - 1
        by_step = np.zeros_like(step)
        moment = moved[:, :, :-1].mT @ gradient[:, :, :-1]
        if self.motion == "turn":
            half = (rotations(step, dim) + np.eye(dim)) / 2
            generators = _generators(dim).reshape(-1, dim * dim)
            turned = (half @ moment @ half.mT).reshape(len(step), -1)
            by_step[:, : len(generators)] = turned @ generators.T
        if self.zoom:
            by_step[:, -view_dim - 1] = np.einsum("kii->k", moment)
        return by_step


@cache
def _generators(dim: int) -> Floats:
    """The skew matrices that turn one plane of axes each."""
    generators = np.zeros((dim * (dim - 1) // 2, dim, dim))
    for index, (first, second) in enumerate(itertools.combinations(range(dim), 2)):
        generators[index, first, second], generators[index, second, first] = -1, 1
    return generators


def rotations(step: Floats, dim: int) -> Floats:
    """Cayley's (I - S / 2)^-1 (I + S / 2), for the skew S of each step's first parameters."""
    generators, identity = _generators(dim).reshape(-1, dim * dim), np.eye(dim)
    skew = (step[:, : len(generators)] @ generators).reshape(-1, dim, dim)
    return 2 * np.linalg.inv(identity - skew / 2) - identity


def with_offsets(projections: Floats, offsets: Floats | float = 0.0) -> Floats:
    """Cameras from (K, q, d) projections and (K, q) offsets."""
    cameras = np.empty((*projections.shape[:2], projections.shape[2] + 1))
    cameras[:, :, :-1], cameras[:, :, -1] = projections, offsets
    return cameras


def orthonormal(matrices: Floats) -> Floats:
    """The nearest matrices with orthonormal rows: U V' of U S V'."""
    left, _, right = np.linalg.svd(matrices, full_matrices=False)
    return left @ right


def zooms(cameras: Floats, reference: Floats) -> Floats:
    """(K,) the size of each camera against another, with a median of 1."""
    sizes = [np.linalg.norm(each[:, :, :-1], axis=(1, 2)) for each in (cameras, reference)]
    logs = np.log(sizes[0] / sizes[1])
    return np.exp(logs - (median(logs) - median(-logs)) / 2)


def random_projections(views: int, view_dim: int, dim: int, random: np.random.Generator) -> Floats:
    """(K, q, d) orthonormal projections, in evenly likely directions."""
    return orthonormal(random.standard_normal((views, view_dim, dim)))


def standard_projections(name: str, views: int, view_dim: int, dim: int) -> Floats:
    """(K, q, d) projections of one of the `STANDARD_PROJECTIONS` in `mpse.settings`."""
    if name == "axes":
        planes = list(itertools.combinations(range(dim), view_dim))
        if views > len(planes):
            raise MlpmdsError(f"the set 'axes' has {len(planes)} projections, for {views} views")
        return np.eye(dim)[np.array(planes[:views])]
    if view_dim != dim - 1:
        raise MlpmdsError(f"the set {name!r} needs views of one dimension less than the cloud")
    angles = np.arange(views) / views * {"cylinder": np.pi, "turntable": 2 * np.pi}[name]
    projections = np.tile(np.eye(dim)[1:], (views, 1, 1))
    projections[:, 0, 0], projections[:, 0, 1] = np.cos(angles), np.sin(angles)
    return projections
