"""Models as NPZ files: plain arrays, and a record for all that is not a number."""

from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.artifacts.records import Record, read_arrays, write_arrays
from mlpmds_cli.io.files.paths import PathLike, input_name
from mlpmds_cli.model.model import Model, digest_of
from mlpmds_cli.model.projection import Stored


def save_model(path: PathLike, model: Model) -> None:
    """Write a model, whole or not at all."""
    stored = model.stored()
    details = {"model": model.digest, **stored.details, "facts": model.facts}
    write_arrays(path, stored.arrays, Record("model", model.settings, model.seed, details))


def load_model(path: PathLike) -> Model:
    """Read a model, and check it against the hash that it was saved with."""
    arrays, record = read_arrays(path, "model")
    stored = Stored({name: array[()] for name, array in arrays.items()}, record.details)
    try:
        if digest_of(stored) == record.details["model"]:
            return Model.restored(stored, record.seed or 0, record.settings)
    except MlpmdsError as error:
        raise MlpmdsError(f"{input_name(path)} needs a later release: {error}") from error
    except (KeyError, TypeError, ValueError):
        pass
    raise MlpmdsError(f"{input_name(path)} is a damaged model: it does not match its own hash")
