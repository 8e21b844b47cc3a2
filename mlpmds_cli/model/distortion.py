"""A map's derivative, and Tissot's measures of distortion."""

import numpy as np

from mlpmds_cli.arrays import Floats
from mlpmds_cli.model.domain import fade
from mlpmds_cli.model.projection import BLOCK_ROWS, Model


def chart_jacobian(model: Model, plane: Floats) -> Floats:
    """The derivative of the map in (2, n) positions on its azimuthal chart; (2, 2, n).

    It is exact for a corrected base. Other kinds of model get central differences.
    """
    _, domain = model.require_earth_map("Distortion")
    if model.inputs != "base" or model.landmarks is not None:
        steps = 0.05 * domain.cell * np.eye(2)[:, :, None]
        rises = [model.from_chart(plane + h)[0] - model.from_chart(plane - h)[0] for h in steps]
        return np.stack(rises, axis=1) / (0.1 * domain.cell)
    slopes = np.repeat(model.linear[:, :, None], plane.shape[1], axis=2)
    if model.network is not None:
        remoteness = domain.remoteness(plane)
        slopes += fade(remoteness) * model.network.input_jacobian(plane)
        fading = plane[:, remoteness > 0]
        slopes[..., remoteness > 0] += model.network(fading)[:, None] * domain.fade_gradient(fading)
    return slopes


def jacobian(model: Model, coordinates: Floats) -> Floats:
    """Map metres, x and y, for each metre east and north at (2, n) degrees; (2, 2, n)."""
    chart, _ = model.require_earth_map("Distortion")
    slopes = np.empty((2, 2, coordinates.shape[1]))
    with np.errstate(invalid="ignore"):
        for start in range(0, coordinates.shape[1], BLOCK_ROWS // 4):
            rows = slice(start, start + BLOCK_ROWS // 4)
            block = coordinates[:2, rows]
            outer = chart_jacobian(model, chart.forward(block))
            slopes[..., rows] = np.einsum("abn,bcn->acn", outer, chart.jacobian(block))
    return slopes


def tissot(model: Model, coordinates: Floats) -> dict[str, Floats]:
    """For each point: the largest and smallest scale, the area scale, and the largest angle error.

    The angle is in degrees. A negative area scale marks a fold.
    """
    (a, b), (c, d) = jacobian(model, coordinates)
    turning, flipping = np.hypot(a + d, c - b) / 2, np.hypot(a - d, c + b) / 2
    largest, smallest = turning + flipping, np.abs(turning - flipping)
    return {
        "scale_max": largest,
        "scale_min": smallest,
        "scale_area": a * d - b * c,
        "angle_distortion": np.degrees(2 * np.arcsin((largest - smallest) / (largest + smallest))),
    }
