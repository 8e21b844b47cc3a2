"""The options and the wording of the three learning stages, which `run` has too."""

import math
from typing import Any

import click

from mlpmds_cli import settings
from mlpmds_cli.cli.options import Decorator, Finite, ListOf, bundle
from mlpmds_cli.settings import MdsSettings, SampleSettings, TrainSettings
from mlpmds_cli.units import format_length


def _option(flag: str, kind: Any, default: Any, text: str, **more: Any) -> Decorator:
    return click.option(flag, type=kind, default=default, show_default=True, help=text, **more)


def _choice(flag: str, choices: tuple[str, ...], default: str | None, text: str) -> Decorator:
    return _option(flag, click.Choice(choices, case_sensitive=False), default, text)


_COUNT, _POSITIVE = click.IntRange(1), Finite(0, min_open=True)

sampling = bundle(
    "sampling",
    SampleSettings,
    _option(
        "--size",
        click.IntRange(1, settings.MOST_POINTS),
        SampleSettings.size,
        "Points in the sample.",
    ),
    _choice("--method", settings.SAMPLE_METHODS, SampleSettings.method, "How to choose them."),
    _option(
        "--weights/--no-weights",
        bool,
        SampleSettings.weights,
        "Weigh each point by the rows that it stands for.",
    ),
    click.option(
        "--eps-km",
        type=ListOf(_POSITIVE),
        metavar="KM,KM",
        help="The radii that dbscan tries in turn.  [default: 7,8,9,10,11,12,13,14]",
    ),
)
metric = _choice(
    "--metric",
    settings.METRICS,
    None,
    "The true distance.  [default: geodesic; features: euclidean]",
)
dim = _option("--dim", click.IntRange(1, 3), MdsSettings.dim, "Dimensions of the map.")
scaling = bundle(
    "scaling",
    MdsSettings,
    metric,
    _choice(
        "--objective",
        settings.OBJECTIVES,
        MdsSettings.objective,
        "stress favours long distances, log short ones; sammon is between.",
    ),
    _choice("--solver", settings.SOLVERS, MdsSettings.solver, "How to find the layout."),
    dim,
    _option("--max-passes", _COUNT, MdsSettings.max_passes, "Most passes over all pairs."),
)
training = bundle(
    "training",
    TrainSettings,
    click.option(
        "--layers",
        type=ListOf(click.IntRange(1, 2048)),
        metavar="N,N",
        help="Sizes of the hidden layers.  [default: one, as wide as it needs to be]",
    ),
    _choice("--activation", settings.ACTIVATIONS, None, "[default: isru; with Adam, relu]"),
    _choice(
        "--optimizer",
        settings.OPTIMIZERS,
        TrainSettings.optimizer,
        "auto is Levenberg-Marquardt (lm) for places and a small network, else Adam.",
    ),
    _choice(
        "--inputs",
        settings.NETWORK_INPUTS,
        TrainSettings.inputs,
        "Correct the base map, or learn the whole map from these coordinates.",
    ),
    _option("--epochs", _COUNT, TrainSettings.epochs, "Adam's passes over the sample."),
    _option("--learning-rate", _POSITIVE, TrainSettings.learning_rate, "Adam's step."),
    _option(
        "--holdout",
        Finite(0, 1, max_open=True),
        TrainSettings.holdout,
        "Keep this share of the sample from the network, and report its error.",
    ),
)
align_to = click.option(
    "--align-to", type=click.Path(), help="Keep the frame of this earlier model as well as can be."
)


def length(figures: dict[str, Any], key: str) -> str:
    """A figure that is in metres, under `key_m`, or in the input's own units, under `key`."""
    return format_length(figures[f"{key}_m"]) if f"{key}_m" in figures else f"{figures[key]:,.4g}"


def training_lines(summary: dict[str, Any]) -> list[str]:
    """What `--holdout` and `--align-to` found."""
    lines = []
    if held := summary.get("holdout"):
        lines.append(
            f"On {held['points']:,} held-out points: RMSE-D {length(held, 'rmse_d')}, "
            f"RMSE-DM {length(held, 'rmse_dm')}."
        )
    if shift := summary.get("shift"):
        lines.append(
            f"Points move from the earlier map by {length(shift, 'rms')} RMS, "
            f"and at most {length(shift, 'largest')}."
        )
    return lines


def map_lines(summary: dict[str, Any]) -> str:
    """The rows of a new map, and last its error."""
    rows = f"Mapped {summary['description']}"
    if outside := summary["rows_outside"]:
        rows += f"; {outside:,} outside the model's domain"
    error = (
        f"Distance error: {length(summary, 'rmse')} RMS overall; "
        f"{100 * summary['neighbour_relative_error']:.2g}% (median) between neighbours about "
        f"{length(summary, 'neighbour_distance')} apart."
    )
    scales = [
        _scale_at(summary[key]) for key in ("least_scale", "greatest_scale") if key in summary
    ]
    scale = [f"Scale: from {' to '.join(scales)}."] if scales else []
    return "\n".join([f"{rows}.", *training_lines(summary), *scale, error])


def _scale_at(found: dict[str, float]) -> str:
    """With enough digits to show how far the scale is from 1."""
    digits = min(max(2 - math.ceil(math.log10(abs(found["scale"] - 1) + 1e-9)), 2), 6)
    north, east = found["latitude"], found["longitude"]
    place = f"{abs(north):.2f}{'NS'[north < 0]} {abs(east):.2f}{'EW'[east < 0]}"
    return f"{found['scale']:.{digits}f} at {place}"
