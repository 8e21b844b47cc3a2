"""Models as NPZ files: plain arrays, and a record for all that is not a number."""

import base64
import io
import tempfile
import zlib
from pathlib import Path
from typing import IO

from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.artifacts.records import MAX_MODEL_BYTES, Record, read_arrays, write_npz
from mlpmds_cli.io.files.paths import PathLike, input_name
from mlpmds_cli.io.files.streams import atomic_output
from mlpmds_cli.model.model import Model, digest_of
from mlpmds_cli.model.projection import Stored

# The key under which the record of a map of shapes holds its model.
MODEL_FILE = "model_file"


def save_model(path: PathLike, model: Model) -> None:
    """Write a model, whole or not at all."""
    with atomic_output(path) as file:
        _write(file, model)


def _write(file: IO[bytes], model: Model) -> None:
    stored = model.stored()
    details = {"model": model.digest, **stored.details, "facts": model.facts}
    write_npz(file, stored.arrays, Record("model", model.settings, model.seed, details))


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


def packed_model(model: Model) -> str:
    """The model's file, deflated and in Base64."""
    _write(file := io.BytesIO(), model)
    return base64.b64encode(zlib.compress(file.getvalue())).decode()


def unpacked_model(text: str, holder: str) -> Model:
    """The opposite of `packed_model`, with every check of `load_model`."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.npz")
        try:
            path.write_bytes(
                zlib.decompressobj().decompress(base64.b64decode(text), MAX_MODEL_BYTES)
            )
            return load_model(path)
        except (ValueError, zlib.error) as error:
            raise MlpmdsError(f"the model in {holder} cannot be read; give `model`") from error
