"""What the commands that learn a map say of it."""

import math

from mlpmds_cli.pipeline import Training
from mlpmds_cli.quality.estimate import Estimate, ScaleAt


def training_lines(training: Training) -> list[str]:
    """What a held-out share and an alignment found."""
    lines = []
    if held := training.holdout:
        lines.append(
            f"On {held.points:,} held-out points: RMSE-D {held.rmse_d}, RMSE-DM {held.rmse_dm}."
        )
    if shift := training.shift:
        lines.append(
            f"Points move from the earlier map by {shift.rms} RMS, and at most {shift.largest}."
        )
    return lines


def mapped_line(rows: str, outside: int | None) -> str:
    """If no map was written, it is not known how many rows are `outside`."""
    beyond = f"; {outside:,} outside the model's domain" if outside else ""
    return f"{'Learned from' if outside is None else 'Mapped'} {rows}{beyond}."


def map_lines(rows: str, outside: int | None, estimate: Estimate, more: list[str]) -> list[str]:
    """The rows of a new map, `more` lines, its scale, and last its error."""
    lines = [mapped_line(rows, outside), *more]
    if (least := estimate.least_scale) and (greatest := estimate.greatest_scale):
        lines.append(f"Scale: from {_scale_at(least)} to {_scale_at(greatest)}.")
    error = (
        f"Distance error: {estimate.rmse} RMS overall; "
        f"{100 * estimate.neighbour_relative_error:.2g}% (median) between rows about "
        f"{estimate.neighbour_distance} apart."
    )
    return [*lines, error]


def _scale_at(found: ScaleAt) -> str:
    """With enough digits to show how far the scale is from 1."""
    scale, north, east = found
    digits = min(max(2 - math.ceil(math.log10(abs(scale - 1) + 1e-9)), 2), 6)
    place = f"{abs(north):.2f}{'NS'[north < 0]} {abs(east):.2f}{'EW'[east < 0]}"
    return f"{scale:.{digits}f} at {place}"
