"""Learn the flat map on which a set of places has the truest distances.

The names below load when they are first used, so that importing the package costs nothing.
"""

import importlib
from typing import TYPE_CHECKING, Any

from mlpmds_cli.errors import MlpmdsError

if TYPE_CHECKING:
    from mlpmds_cli.api.design import design_crs
    from mlpmds_cli.api.estimators import MLPMDS, LandmarkMDS
    from mlpmds_cli.mpse.distances import embed_distances
    from mlpmds_cli.mpse.keypoints import embed_keypoints
    from mlpmds_cli.mpse.settings import MpseSettings

__all__ = [
    "MLPMDS",
    "LandmarkMDS",
    "MlpmdsError",
    "MpseSettings",
    "design_crs",
    "embed_distances",
    "embed_keypoints",
]
_HOMES = {
    "MLPMDS": "api.estimators",
    "LandmarkMDS": "api.estimators",
    "MpseSettings": "mpse.settings",
    "design_crs": "api.design",
    "embed_distances": "mpse.distances",
    "embed_keypoints": "mpse.keypoints",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
