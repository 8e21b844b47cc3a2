"""Whether a map lies on top of itself, as the chord map of a globe does."""

import numpy as np

from mlpmds_cli.arrays import Floats
from mlpmds_cli.quality.lottery import Lottery
from mlpmds_cli.quality.neighbours import build_tree
from mlpmds_cli.quality.spaces import Space

# A neighbour on the map is a stranger when it is truly this many times as far away, and also
# further than this share of the typical distance between rows.
STRANGER_RATIO = 5
_FAR_SHARE = 0.1
_ROWS = 5000
_NEIGHBOURS = 5


def overlap(
    space: Space,
    positions: Floats,
    lottery: Lottery,
    scale: float,
    random: np.random.Generator,
) -> tuple[float, tuple[int, int] | None]:
    """The share of rows with a stranger among their neighbours on the map, and the worst pair.

    `scale` turns map distances into true ones, so that the map's unit does not matter.
    """
    rows, shares = lottery.choose(_ROWS, random)
    crowd = np.unique(rows)
    ranks = np.arange(1, min(_NEIGHBOURS + 1, len(crowd)) + 1)
    mapped, found = build_tree(positions[:, crowd]).query(positions[:, rows].T, k=ranks)
    first, second = np.repeat(rows, len(ranks)), crowd[found.ravel()]
    true = space.distances(first, second)
    partners = random.permutation(rows)
    far = _FAR_SHARE * space.distances(rows, partners).mean()
    strangers = (true > STRANGER_RATIO * scale * mapped.ravel()) & (true > far)
    worst = np.argmax(true * strangers)
    share = float(np.average(strangers.reshape(found.shape).any(axis=1), weights=shares))
    return share, (first[worst], second[worst]) if strangers.any() else None
