"""What `eval` and `plot` share: a map's own model."""

from typing import TYPE_CHECKING

from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.artifacts.maps import MapFile

if TYPE_CHECKING:
    from mlpmds_cli.model.projection import Model


def model_of(file: MapFile, path: str, purpose: str) -> "Model":
    """The flat model of the Earth at `path`, unless the map is known to be of another."""
    from mlpmds_cli.io.artifacts.models import load_model

    model = load_model(path)
    model.require_earth_map(purpose)
    if file.detail("model") not in (None, model.digest) or file.in_metres is False:
        raise MlpmdsError(
            f"{file.name} was made with another model than {path}; give its own model, or "
            "project its rows again"
        )
    return model
