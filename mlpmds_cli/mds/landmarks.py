"""Landmark MDS (de Silva and Tenenbaum): classical MDS of a few points, triangulation of the rest."""

from dataclasses import dataclass, replace

from mlpmds_cli.arrays import Floats


@dataclass(frozen=True)
class Landmarks:
    """A point's position is `linear @ (squared distances to the landmarks) + offset`.

    `coordinates` are the landmarks' (P, k) degrees or features; `linear` is (dim, k).
    """

    coordinates: Floats
    metric: str
    on_earth: bool
    linear: Floats
    offset: Floats

    def place(self, coordinates: Floats) -> Floats:
        """Positions, (dim, n), of (P, n) coordinates."""
        raise NotImplementedError

    def moved(self, linear: Floats, offset: Floats) -> "Landmarks":
        """The same after the rigid move `linear @ positions + offset`."""
        return replace(self, linear=linear @ self.linear, offset=linear @ self.offset + offset)
