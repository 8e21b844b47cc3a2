"""The options of the three learning stages, which `run` has too."""

import click

from mlpmds_cli import settings
from mlpmds_cli.cli.options import Finite, ListOf, bundle, choice, option
from mlpmds_cli.settings import MdsSettings, SampleSettings, TrainSettings

_COUNT, _POSITIVE = click.IntRange(1), Finite(0, min_open=True)

sampling = bundle(
    "sampling",
    SampleSettings,
    option(
        "--size",
        click.IntRange(1, settings.MOST_POINTS),
        SampleSettings.size,
        "Points in the sample.",
    ),
    choice("--method", settings.SAMPLERS, SampleSettings.method, "How to choose them."),
    option(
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
metric = choice(
    "--metric",
    settings.METRICS,
    None,
    "The true distance.  [default: geodesic; features: euclidean]",
)
dim = option(
    "--dim", click.IntRange(1, settings.MOST_DIMENSIONS), MdsSettings.dim, "Dimensions of the map."
)
scaling = bundle(
    "scaling",
    MdsSettings,
    metric,
    choice(
        "--objective",
        settings.OBJECTIVES,
        MdsSettings.objective,
        "stress favours long distances, log and relative short ones; sammon is between.  "
        "[default: stress; with --distances, relative]",
    ),
    choice("--solver", settings.SOLVERS, MdsSettings.solver, "How to find the layout."),
    dim,
    option("--max-passes", _COUNT, MdsSettings.max_passes, "Most passes over all pairs."),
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
    choice(
        "--activation",
        settings.ACTIVATIONS,
        None,
        "Function of a hidden unit.  [default: isru; with Adam, relu]",
    ),
    choice(
        "--optimizer",
        settings.OPTIMIZERS,
        TrainSettings.optimizer,
        "auto is Levenberg-Marquardt (lm) for places and a small network, else Adam.",
    ),
    choice(
        "--inputs",
        settings.NETWORK_INPUTS,
        TrainSettings.inputs,
        "Correct an azimuthal map (base), or learn the whole map from these coordinates.",
    ),
    option("--epochs", _COUNT, TrainSettings.epochs, "Adam's passes over the sample."),
    option("--learning-rate", _POSITIVE, TrainSettings.learning_rate, "Adam's step."),
    option(
        "--holdout",
        Finite(0, 1, max_open=True),
        TrainSettings.holdout,
        "Keep this share of the sample from the network, and report its error. "
        "With --distances, 0 stands for a fifth.",
    ),
)
align_to = click.option(
    "--align-to", type=click.Path(), help="Keep the frame of this earlier model as well as can be."
)
