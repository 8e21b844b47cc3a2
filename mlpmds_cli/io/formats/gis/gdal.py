"""What reading and writing through GDAL share."""

import logging
import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa
from pyogrio import errors

from mlpmds_cli.errors import MlpmdsError

logger = logging.getLogger(__name__)

# A layer has one geometry. The name of a field that holds another ends in this.
OTHER_GEOMETRY = "_wkb"
# Python's filters of warnings are those of all its threads.
_CATCHING = threading.RLock()
_FAILURES = (
    errors.DataSourceError,
    errors.DataLayerError,
    pa.ArrowException,
    OSError,
    UnicodeError,
)
_OUR_PATH = re.compile(r"[^\s'\"`]*mlpmds-\w+/data\d*")
_HARMLESS = r"Measured \(M\)|does not support open option|Non-conformant content"


@contextmanager
def complaints(file: str, failure: str, harmless: str = _HARMLESS) -> Iterator[None]:
    """Log GDAL's warnings about a file, and raise its errors as one line that begins `failure`."""
    with _CATCHING, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", RuntimeWarning)
        try:
            yield
        except _FAILURES as error:
            raise MlpmdsError(f"{failure}: {_tidy(error)}") from error
    for warning in caught:
        if not re.search(f"{_HARMLESS}|{harmless}", str(warning.message)):
            logger.warning("%s: %s", file, _tidy(warning.message))


def _tidy(message: object) -> str:
    text = " ".join(_OUR_PATH.sub("", str(message)).split())
    return text.partition("; It might help")[0][:200]
