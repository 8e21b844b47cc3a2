"""A multilayer perceptron: its forward pass and its derivatives."""

from dataclasses import dataclass, replace

import numpy as np

from mlpmds_cli.arrays import Floats

_SIGNALS_AT_ONCE = 2**17


@dataclass(frozen=True, eq=False)
class Network:
    """Layers of (outputs, inputs + 1) weights, the last column the bias; the last layer is linear.

    It sees `(inputs - shift) / scale`. The activation `isru`, x / sqrt(1 + x^2), is as smooth as
    tanh and a third of its cost.
    """

    shift: Floats
    scale: float
    layers: tuple[Floats, ...]
    activation: str

    @classmethod
    def empty(cls, inputs: Floats, weights: Floats, dim: int, activation: str) -> "Network":
        """One hidden layer with no units yet, that sees (P, n) inputs at a spread of about one."""
        shift = np.average(inputs, axis=1, weights=weights)[:, None]
        spread = np.sqrt(np.average(np.sum((inputs - shift) ** 2, axis=0), weights=weights))
        spread = max(spread, 1e-3 * np.abs(inputs - shift).max()) or 1.0
        layers = np.zeros((0, len(inputs) + 1)), np.zeros((dim, 1))
        return cls(shift, float(spread), layers, activation)

    def __call__(self, inputs: Floats) -> Floats:
        """Outputs, (dim, n), of (P, n) inputs.

        It is all in float64. Rounding in float32 is a metre on a map of the world, which would be
        noise on a site within it.
        """
        outputs = np.empty((len(self.layers[-1]), inputs.shape[1]))
        step = max(64, _SIGNALS_AT_ONCE // max(map(len, self.layers)))
        for start in range(0, inputs.shape[1], step):
            outputs[:, start : start + step] = self.signals(inputs[:, start : start + step])[-1]
        return outputs

    def signals(self, inputs: Floats) -> list[Floats]:
        """What enters each layer, with a last row of ones, and then the outputs."""
        signals = [np.ones((len(inputs) + 1, inputs.shape[1]))]
        np.multiply(inputs - self.shift, 1 / self.scale, out=signals[0][:-1])
        for layer in self.layers[:-1]:
            signal = np.empty((len(layer) + 1, inputs.shape[1]))
            signal[-1] = 1
            self._activate(layer @ signals[-1], signal[:-1])
            signals.append(signal)
        last = self.layers[-1]
        # For few outputs BLAS is twice as fast a row at a time, since it then packs nothing.
        outputs = (last[:, None] @ signals[-1])[:, 0] if len(last) < 4 else last @ signals[-1]
        return [*signals, outputs]

    def _activate(self, sums: Floats, out: Floats) -> None:
        if self.activation == "tanh":
            np.tanh(sums, out=out)
        elif self.activation == "relu":
            np.maximum(sums, 0, out=out)
        else:
            np.square(sums, out=out)
            out += 1
            np.divide(sums, np.sqrt(out, out=out), out=out)

    def _slopes(self, signal: Floats) -> Floats:
        """The activation's derivative, from its result."""
        if self.activation == "relu":
            return (signal[:-1] > 0).astype(signal.dtype)
        rest = 1 - signal[:-1] * signal[:-1]
        return rest if self.activation == "tanh" else rest * np.sqrt(np.abs(rest))

    def _backward(self, signals: list[Floats], seeds: Floats) -> list[Floats]:
        """The derivative of `seeds . outputs` in each layer's sums, first layer first."""
        deltas = [seeds]
        for layer, signal in zip(self.layers[:0:-1], signals[-2:0:-1], strict=True):
            deltas.append((layer[:, :-1].T @ deltas[-1]) * self._slopes(signal))
        return deltas[::-1]

    def input_jacobian(self, inputs: Floats) -> Floats:
        """Each output's derivative in each input; (dim, P, n)."""
        signals = self.signals(inputs)
        first = self.layers[0][:, :-1].T / self.scale
        seeds = np.eye(len(self.layers[-1]))[:, :, None]
        return np.array([first @ self._backward(signals, seed)[0] for seed in seeds])

    def weight_jacobian(self, signals: list[Floats], seeds: Floats) -> Floats:
        """(weights, r, n): the derivative of `seed . outputs`, for (r, dim, n) seeds."""
        jacobian, start = np.empty((self.size, len(seeds), signals[0].shape[1])), 0
        for delta, signal in zip(self._backward(signals, seeds), signals, strict=False):
            units, stop = delta.shape[1], start + delta.shape[1] * len(signal)
            block = jacobian[start:stop].reshape(units, len(signal), *jacobian.shape[1:])
            np.multiply(delta.transpose(1, 0, 2)[:, None], signal[:, None], out=block)
            start = stop
        return jacobian

    @property
    def size(self) -> int:
        return sum(layer.size for layer in self.layers)

    @property
    def widths(self) -> list[int]:
        """Of the hidden layers."""
        return [len(layer) for layer in self.layers[:-1]]

    @property
    def sharpness(self) -> Floats:
        """For each weight of the last layer, the greatest slope that 1 of it adds to an output.

        That is exact for one hidden layer, and a guide for more.
        """
        slopes = np.linalg.norm(self.layers[-2][:, :-1], axis=1) / self.scale
        return np.tile(np.append(slopes, 0), len(self.layers[-1]))

    def with_units(self, units: Floats) -> "Network":
        """With more (k, P + 1) units in its one hidden layer, which add nothing yet."""
        first, last = self.layers
        last = np.hstack([last[:, :-1], np.zeros((len(last), len(units))), last[:, -1:]])
        return replace(self, layers=(np.vstack([first, units]), last))

    def stepped(self, step: Floats) -> "Network":
        """With a flat `step`, ordered as `weight_jacobian` is, added to the weights."""
        pieces = np.split(step, np.cumsum([layer.size for layer in self.layers[:-1]]))
        layers = (
            layer + piece.reshape(layer.shape)
            for layer, piece in zip(self.layers, pieces, strict=True)
        )
        return replace(self, layers=tuple(layers))

    def moved(self, linear: Floats, offset: Floats | float = 0.0) -> "Network":
        """The network whose outputs are `linear @ outputs + offset`."""
        last = linear @ self.layers[-1]
        last[:, -1:] += offset
        return replace(self, layers=(*self.layers[:-1], last))
