"""Why the data leave a point's place open. Each method lists its own reasons."""

from enum import IntEnum

import numpy as np

from mlpmds_cli.arrays import Ints


class Reason(IntEnum):
    """Members are numbered from 0, which stands for a point that is determined."""

    @property
    def label(self) -> str:
        return self.name.lower().replace("_", " ")

    @classmethod
    def labels(cls) -> list[str | None]:
        """What the column `doubt` says for each number."""
        return [reason.label if reason else None for reason in cls]

    @classmethod
    def tally(cls, doubts: Ints) -> dict[str, int]:
        """How many points have each reason, if any do."""
        counts = np.bincount(doubts, minlength=len(cls)).tolist()
        return {reason.label: counts[reason] for reason in cls if reason and counts[reason]}
