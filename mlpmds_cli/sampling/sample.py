"""What every sampler returns."""

from typing import NamedTuple

from mlpmds_cli.arrays import Floats


class Sample(NamedTuple):
    """Real rows that stand for all rows.

    `coordinates` is (P, m). Each point has the summed weight of the rows that it stands for, and
    a radius that holds them all, in metres or the features' units.
    """

    coordinates: Floats
    weights: Floats
    radii: Floats
