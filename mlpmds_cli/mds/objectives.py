"""What MDS minimises: the weighted mean over pairs of r², for a residual r(m, d).

m is the distance on the map and d the true one. Distances under epsilon are lost in rounding, so
the relative objectives let such pairs go.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mlpmds_cli.lookup import lookup
from mlpmds_cli.mds.kernels import ONE, TWO, Formula, formula
from mlpmds_cli.settings import OBJECTIVES

# artanh(t) / t - 1, in powers of t squared, and the bits of the float32 root of a half.
_L1, _L2, _L3, _L4 = map(np.float32, (1 / 3, 1 / 5, 1 / 7, 1 / 9))
_LOG_TWO, _ROOT_HALF_BITS = np.float32(np.log(2)), np.float32(np.sqrt(0.5)).view(np.int32)
# Relative errors under this count by their square, so that the loss is smooth.
_SMOOTH = np.float32(0.03)
DEFAULT_OBJECTIVE = "stress"


class Measure(NamedTuple):
    """The figure by which an objective is known, with its JSON key and its name in a sentence.

    `value` is given the mean loss of a pair of different rows, and a function for that of a map
    on which all points coincide.
    """

    key: str
    label: str
    value: Callable[[float, Callable[[], float]], float]


@dataclass(frozen=True)
class Objective:
    """`residual(m, d, epsilon)` gives r and dr/dm. Near pairs rule a `relative` objective."""

    residual: Formula
    relative: bool
    measure: Measure | None


def objective_named(name: str | None) -> Objective:
    return lookup(OBJECTIVES, name or DEFAULT_OBJECTIVE, "`objective`")


@formula
def _difference(on_map: Any, true: Any, epsilon: Any) -> tuple[Any, Any]:
    """r = m - d."""
    return on_map - true, ONE


@formula
def _sammon(on_map: Any, true: Any, epsilon: Any) -> tuple[Any, Any]:
    """r = (m - d) / sqrt(d)."""
    slope = np.sqrt(true) / (true + epsilon)
    return (on_map - true) * slope, slope


@formula
def _log_ratio(on_map: Any, true: Any, epsilon: Any) -> tuple[Any, Any]:
    """r = ln(m / d)."""
    counts = true / (true + epsilon)
    return counts * _log((on_map + epsilon) / (true + epsilon)), counts / (on_map + epsilon)


@formula
def _relative(on_map: Any, true: Any, epsilon: Any) -> tuple[Any, Any]:
    """r² = sqrt(e² + c²) - c for e = (m - d) / d: the relative error, under a pseudo-Huber loss."""
    scale = true / (true + epsilon) / (true + epsilon)
    error = (on_map - true) * scale
    size = np.sqrt(error * error + _SMOOTH * _SMOOTH)
    root = np.sqrt(size + _SMOOTH)
    return error / root, scale * root / (TWO * size)


@formula
def _log(ratio: Any) -> Any:
    """The logarithm. For the compiled loop it is spelled out, as a call to libm stops SIMD."""
    if not isinstance(ratio, np.float32):
        return np.log(ratio)
    # Take a power of two out of the exponent's bits, which leaves 0.71 to 1.41.
    bits = np.float32(ratio).view(np.int32)
    power = np.int32(np.int32(bits - _ROOT_HALF_BITS) >> np.int32(23))
    rest = np.int32(bits - (power << np.int32(23))).view(np.float32)
    t = (rest - ONE) / (rest + ONE)
    u = t * t
    series = u * (_L1 + u * (_L2 + u * (_L3 + u * _L4)))
    return np.float32(np.int32(power)) * _LOG_TWO + TWO * (t + t * series)


RELATIVE = Objective(_relative, relative=True, measure=None)
STRESS = Objective(_difference, relative=False, measure=None)
SAMMON = Objective(
    _sammon, True, Measure("sammon_error", "Sammon's error", lambda loss, of: loss / (of() or 1))
)
LOG = Objective(
    _log_ratio, True, Measure("rms_log_error", "RMS log error", lambda loss, _: loss**0.5)
)
