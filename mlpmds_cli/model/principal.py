"""The base map for ordinary numeric columns: their principal components."""

from dataclasses import dataclass

from mlpmds_cli.arrays import Floats
from mlpmds_cli.mds.orientation import principal_frame


@dataclass(frozen=True)
class Principal:
    """`axes @ features + offset`, with (components, P) orthonormal axes."""

    axes: Floats
    offset: Floats

    @classmethod
    def fit(cls, features: Floats, weights: Floats, components: int) -> "Principal":
        axes, offset = principal_frame(weights, features)
        return cls(axes[:components], offset[:components])

    def forward(self, features: Floats) -> Floats:
        return self.axes @ features + self.offset
