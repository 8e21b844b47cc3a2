"""Put a model in the standard frame, or in that of an earlier model."""

from typing import NamedTuple

import numpy as np

from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.mds.orientation import frame_chart
from mlpmds_cli.mds.procrustes import fit_rigid
from mlpmds_cli.model.distortion import jacobian
from mlpmds_cli.model.projection import Model
from mlpmds_cli.sampling.sample import Sample


class Shift(NamedTuple):
    """How far a refit moves the sample's points that the earlier model knew, in map units."""

    rms: float
    largest: float


def upright(model: Model, sample: Sample) -> Model:
    """A flat map of the Earth with its origin and its north exactly as `frame_chart` says."""
    positions, _ = model.project(sample.coordinates)
    chart, turn = frame_chart(sample.coordinates, sample.weights, positions)
    origin = np.array([[chart.latitude], [chart.longitude]])
    x, y = jacobian(model, origin)[:, 1, 0]
    linear = turn @ np.array([[y, -x], [x, y]]) / np.hypot(x, y)
    return model.moved(linear, -linear @ model.project(origin)[0])


def check_alignable(earlier: Model, dim: int, features: int) -> None:
    """Refuse an earlier model whose map cannot be laid over one of this shape."""
    if (earlier.dim, len(earlier.features)) != (dim, features):
        what = f"{len(earlier.features)} features" if earlier.features else "places"
        raise MlpmdsError(
            f"`align_to` needs a model of the same kind; that one maps {what} "
            f"to {earlier.dim} dimension{'s' * (earlier.dim > 1)}"
        )


def aligned(model: Model, earlier: Model, sample: Sample) -> tuple[Model, Shift]:
    """The model, moved rigidly to lie nearest an earlier one where that one was trained."""
    check_alignable(earlier, model.dim, len(model.features))
    new, _ = model.project(sample.coordinates)
    old, known = earlier.project(sample.coordinates)
    shared = sample.weights * known
    weights = shared if np.count_nonzero(shared) > model.dim else sample.weights
    linear, offset = fit_rigid(new, old, weights, mirror=bool(model.features) or model.dim == 1)
    shifts = np.linalg.norm(linear @ new + offset - old, axis=0)
    rms = float(np.sqrt(np.average(shifts**2, weights=weights)))
    return model.moved(linear, offset), Shift(rms, float(shifts[weights > 0].max()))
