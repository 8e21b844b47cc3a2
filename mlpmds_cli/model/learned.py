"""The projections that are learned over a base map: by a network, or by landmarks."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from mlpmds_cli.arrays import Bools, Floats, row_blocks
from mlpmds_cli.mds.landmarks import Landmarks
from mlpmds_cli.model.bases import AzimuthalBase, Base
from mlpmds_cli.model.domain import fade
from mlpmds_cli.model.inverse import Inverse
from mlpmds_cli.model.network import Network
from mlpmds_cli.model.projection import CrsRequest, Exported, Stored
from mlpmds_cli.model.spaces import Space
from mlpmds_cli.sampling.cells import Sample


@dataclass(frozen=True)
class OnBase:
    """What they share. One that `follows_base` is as smooth as that, and has its tear."""

    base: Base
    follows_base: ClassVar[bool] = False

    @property
    def dim(self) -> int:
        return len(self.base.linear)

    @property
    def outline(self) -> Floats:
        return np.empty((2, 0))

    def _place(self, plane: Floats, coordinates: Floats, remoteness: Floats) -> Floats:
        """The positions of one block of points."""
        raise NotImplementedError

    def forward(self, coordinates: Floats) -> tuple[Floats, Bools]:
        count = coordinates.shape[1]
        positions, inside = np.empty((self.dim, count)), np.empty(count, bool)
        with np.errstate(invalid="ignore"):
            # Few enough rows for the cache, many enough that threads seldom wait for the lock.
            for rows in row_blocks(count, 1):
                block = coordinates[:, rows]
                positions[:, rows], inside[rows] = self._finish(self.base.plane(block), block)
        return positions, inside & ~np.isnan(positions[0])

    def _finish(self, plane: Floats, coordinates: Floats) -> tuple[Floats, Bools]:
        remoteness = self.base.remoteness(plane, coordinates)
        return self._place(plane, coordinates, remoteness), remoteness == 0

    def facts(self, sample: Sample) -> dict[str, Any]:
        """What `info` says of the map of a sample: its size, its origin, and any tear."""
        positions, _ = self.forward(sample.coordinates)
        size = {"points": len(sample.weights), "width": float(np.ptp(positions, axis=1).max())}
        return size | self.base.facts(sample, positions, self.follows_base)

    @property
    def _earth(self) -> AzimuthalBase:
        assert isinstance(self.base, AzimuthalBase)
        return self.base

    def from_chart(self, plane: Floats) -> tuple[Floats, Bools]:
        """`forward`, for one block of places given by their position on the chart."""
        return self._finish(plane, self._earth.chart.inverse(plane))

    def chart_jacobian(self, plane: Floats) -> Floats:
        """The derivative of `from_chart`, (2, 2, n), by central differences."""
        step = 0.05 * self._earth.domain.cell
        steps = step * np.eye(2)[:, :, None]
        rises = [self.from_chart(plane + h)[0] - self.from_chart(plane - h)[0] for h in steps]
        return np.stack(rises, axis=1) / (2 * step)

    def jacobian(self, coordinates: Floats) -> Floats:
        chart = self._earth.chart
        outer = self.chart_jacobian(chart.forward(coordinates))
        return np.einsum("abn,bcn->acn", outer, chart.jacobian(coordinates))

    def inverse(self, positions: Floats) -> tuple[Floats, Bools]:
        return self._inverse(positions)

    @cached_property
    def _inverse(self) -> Inverse:
        return Inverse(self._earth, self.from_chart, self.chart_jacobian)

    @property
    def tear(self) -> Floats | None:
        return self._earth.chart.inverse(np.array([[0.0], [self._earth.rim]]))

    def grid(self, nodes: int) -> tuple[Floats, Bools]:
        base = self._earth
        lattice, cell = base.domain.lattice(1, base.rim), base.domain.cell
        low, high = lattice.min(axis=1) - cell, lattice.max(axis=1) + cell
        counts = np.ceil(nodes * (high - low) / np.max(high - low)).astype(int) + 2
        plane = np.array(np.meshgrid(*map(np.linspace, low, high, counts)))
        coordinates = base.chart.inverse(plane.reshape(2, -1)).reshape(plane.shape)
        return coordinates, np.hypot(*plane) < 0.998 * base.rim

    def crs(self, request: CrsRequest) -> Exported:
        from mlpmds_cli.model.mesh import Mesher
        from mlpmds_cli.model.mesh_crs import mesh_crs

        smooth = self.follows_base and not self._earth.tear()
        return mesh_crs(Mesher(self._earth, self.forward, self.inverse), request, smooth)


@dataclass(frozen=True)
class Direct(OnBase):
    """A network that gives the whole position from "cartesian" or "polar" `inputs`."""

    network: Network
    inputs: str

    def _correction(self, outputs: Floats, on_base: Floats) -> Floats:
        return outputs - on_base

    def _place(self, plane: Floats, coordinates: Floats, remoteness: Floats) -> Floats:
        positions = self.base.place(plane)
        outputs = self.network(self.base.network_inputs(self.inputs, plane, coordinates))
        correction = self._correction(outputs, positions)
        positions += correction * fade(remoteness) if remoteness.any() else correction
        return positions

    def moved(self, linear: Floats, offset: Floats) -> Self:
        network = self.network.moved(linear, offset * (not self.follows_base))
        return replace(self, base=self.base.moved(linear, offset), network=network)

    def parts(self) -> dict[str, Any]:
        network = self.network
        about = {
            "layers": network.widths,
            "activation": network.activation,
            "weights": network.size,
        }
        return {
            "base": self.base.part() if self.follows_base else {"kind": "none"},
            "network": {"inputs": self.inputs, **about},
            "domain_margin": float(self.base.domain.margin),
        }

    def stored(self) -> Stored:
        network = self.network
        arrays = {"input_shift": network.shift, "input_scale": network.scale}
        arrays |= {f"layer_{index}": layer for index, layer in enumerate(network.layers)}
        kind = "corrected" if self.follows_base else "direct"
        details = {"projection": kind, "inputs": self.inputs, "activation": network.activation}
        return self.base.stored() | Stored(arrays, details)

    @classmethod
    def restored(cls, stored: Stored, space: Space) -> Self:
        arrays, details = stored.arrays, stored.details
        depth = sum(name.startswith("layer_") for name in arrays)
        layers = tuple(arrays[f"layer_{index}"] for index in range(depth))
        network = Network(
            arrays["input_shift"], arrays["input_scale"], layers, details["activation"]
        )
        return cls(space.base.restored(stored), network, details["inputs"])


class Corrected(Direct):
    """The default: base + fade x network, where the network learned what MDS adds to the base."""

    follows_base = True

    def _correction(self, outputs: Floats, on_base: Floats) -> Floats:
        return outputs

    def from_chart(self, plane: Floats) -> tuple[Floats, Bools]:
        return self._finish(plane, plane)  # nothing looks at the coordinates

    def chart_jacobian(self, plane: Floats) -> Floats:
        """Exact: linear + fade x network' + network x fade'."""
        domain = self._earth.domain
        remoteness = domain.remoteness(plane)
        slopes = self.base.linear[:, :, None] + fade(remoteness) * self.network.input_jacobian(
            plane
        )
        fading = plane[:, remoteness > 0]
        slopes[..., remoteness > 0] += self.network(fading)[:, None] * domain.fade_gradient(fading)
        return slopes


@dataclass(frozen=True)
class Triangulated(OnBase):
    """Landmark MDS. The landmarks place every point, and the base only gives the domain."""

    landmarks: Landmarks

    def _place(self, plane: Floats, coordinates: Floats, remoteness: Floats) -> Floats:
        return self.landmarks.place(coordinates)

    @property
    def tear(self) -> None:
        """The far side of the Earth lies over the near side."""

    def moved(self, linear: Floats, offset: Floats) -> Self:
        return type(self)(self.base.moved(linear, offset), self.landmarks.moved(linear, offset))

    def parts(self) -> dict[str, Any]:
        about = {"kind": "landmarks", "landmarks": self.landmarks.coordinates.shape[1]}
        return {"base": about, "domain_margin": float(self.base.domain.margin)}

    def stored(self) -> Stored:
        known = self.landmarks
        arrays = {"landmark_coordinates": known.coordinates, "landmark_linear": known.linear}
        arrays["landmark_offset"] = known.offset
        return self.base.stored() | Stored(arrays, {"projection": "landmarks"})

    @classmethod
    def restored(cls, stored: Stored, space: Space) -> Self:
        names = "landmark_coordinates", "landmark_linear", "landmark_offset"
        coordinates, linear, offset = (stored.arrays[name] for name in names)
        return cls(
            space.base.restored(stored), Landmarks(coordinates, space.metric, linear, offset)
        )
