"""What `mpse` and `simulate` can be told. Nothing heavy is imported, so the help can show it."""

from dataclasses import dataclass

STANDARD_PROJECTIONS = ("axes", "cylinder", "turntable")
MAX_VIEWS = 500
MAX_DIM = 8
# DeepLabCut's own `pcutoff`.
MIN_LIKELIHOOD = 0.6


@dataclass(frozen=True)
class MpseSettings:
    """The cloud's and the views' dimensions, and what the fit may do.

    `plain` keeps wrong matches and orthographic cameras. `max_pairs` is how many pairs of keypoints
    a pass may visit. `focal_length`, in the keypoints' unit, asks for pinhole cameras with it.
    """

    dim: int = 3
    view_dim: int = 2
    plain: bool = False
    fit_scales: bool = False
    mirror: bool = False
    max_pairs: int = 100_000_000
    focal_length: float | None = None


@dataclass(frozen=True)
class SimulationSettings:
    """How to look at a cloud. `noise` is a share of its diameter; `seen_by` overrides `visible`.

    `distance` puts pinhole cameras that many diameters from the cloud's centre.
    """

    views: int = 5
    view_dim: int = 2
    visible: float = 1.0
    seen_by: int | None = None
    noise: float = 0.0
    wrong: float = 0.0
    zoom: float = 0.0
    distance: float | None = None
