"""Tissot's measures of a model, summed up over a map's rows."""

from typing import Any

import numpy as np

from mlpmds_cli.arrays import Floats
from mlpmds_cli.model.distortion import tissot
from mlpmds_cli.model.projection import Model
from mlpmds_cli.quality.figures import percentiles
from mlpmds_cli.quality.lottery import Lottery

_ROWS = 50_000
_LEVELS = {"min": 0.0, "p5": 0.05, "p50": 0.5, "p95": 0.95, "max": 1.0}


def summarize_distortion(
    model: Model, coordinates: Floats, weights: Floats, seed: int
) -> dict[str, Any]:
    """Weighted percentiles of each measure at (2, n) degrees, and how many rows are on a fold."""
    rows, shares = Lottery(weights).choose(_ROWS, np.random.default_rng(seed))
    rows, draws = np.unique(rows, return_inverse=True)  # a row drawn twice is one row
    shares = np.asarray(np.bincount(draws, shares), dtype=float)
    measures = tissot(model, coordinates.take(rows, axis=1))
    return {
        "rows": len(rows),
        "folded_rows": int(np.count_nonzero(measures["scale_area"] <= 0)),
        **{name: percentiles(values, shares, _LEVELS) for name, values in measures.items()},
    }
