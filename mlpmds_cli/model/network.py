"""A multilayer perceptron: its forward pass and its derivatives."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mlpmds_cli.arrays import Floats

# BLAS sums a ragged last few columns in another order, which would move a row with its neighbours.
_COLUMN_MULTIPLE = 64
_SIGNALS_AT_ONCE = 2**18


@dataclass(frozen=True)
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

    @cached_property
    def _quick(self) -> tuple[Floats, ...]:
        """The layers in float32, if there is one hidden layer.

        Between two, BLAS orders its sums by a column's place, and float32 would show that.
        """
        dtype = np.float32 if len(self.layers) == 2 else np.float64
        return tuple(layer.astype(dtype) for layer in self.layers)

    def __call__(self, inputs: Floats) -> Floats:
        """Outputs, (dim, n), of (P, n) inputs."""
        count = inputs.shape[1]
        padded = np.zeros(
            (len(inputs) + 1, count + -count % _COLUMN_MULTIPLE), self._quick[0].dtype
        )
        padded[:-1, :count] = (inputs - self.shift) * (1 / self.scale)
        padded[-1] = 1
        units = max(map(len, self.layers))
        step = _COLUMN_MULTIPLE * max(1, _SIGNALS_AT_ONCE // units // _COLUMN_MULTIPLE)
        pieces = [padded[:, start : start + step] for start in range(0, count or 1, step)]
        return np.hstack([self._run(self._quick, piece)[-1] for piece in pieces])[:, :count]

    def signals(self, inputs: Floats) -> list[Floats]:
        """In float64: what enters each layer, with a last row of ones, and then the outputs."""
        normalised = (inputs - self.shift) / self.scale
        return self._run(self.layers, np.vstack([normalised, np.ones(inputs.shape[1])]))

    def _run(self, layers: tuple[Floats, ...], inputs: Floats) -> list[Floats]:
        signals = [inputs]
        for layer in layers[:-1]:
            signal = np.empty((len(layer) + 1, inputs.shape[1]), inputs.dtype)
            signal[-1] = 1
            self._activate(layer @ signals[-1], signal[:-1])
            signals.append(signal)
        return [*signals, layers[-1] @ signals[-1]]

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

    def weight_jacobian(self, signals: list[Floats], seeds: Floats, out: Floats) -> None:
        """Fill `out`, (weights, n), with the derivative of each point's `seeds . outputs`."""
        start = 0
        for delta, signal in zip(self._backward(signals, seeds), signals, strict=False):
            signal = signal.astype(out.dtype)
            for unit in delta.astype(out.dtype):
                np.multiply(unit, signal, out=out[start : start + len(signal)])
                start += len(signal)

    @property
    def size(self) -> int:
        return sum(layer.size for layer in self.layers)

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
