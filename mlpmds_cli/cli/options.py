"""Options that several commands share, each declared once."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterable
from itertools import zip_longest
from typing import Any

import click

from mlpmds_cli.io.formats.registry import output_names
from mlpmds_cli.settings import DEFAULT_SEED, Destination, DistanceOptions, ReadOptions, Workers
from mlpmds_cli.threads import MOST_DEFAULT_THREADS

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


class ListOf(click.ParamType):
    """Values joined by commas."""

    name = "list"

    def __init__(self, item: click.ParamType) -> None:
        self.item = item

    def convert(self, value: Any, param: Any, ctx: Any) -> tuple[Any, ...]:
        items = value if isinstance(value, tuple) else value.split(",")
        return tuple(self.item.convert(str(item).strip(), param, ctx) for item in items)


class Finite(click.FloatRange):
    """A number in a range. click's own lets NaN and infinity through."""

    def convert(self, value: Any, param: Any, ctx: Any) -> Any:
        number = super().convert(value, param, ctx)
        if not math.isfinite(number):
            self.fail(f"{value} is not a finite number.", param, ctx)
        return number


class Single(click.Option):
    """An option that may be given once. click's own keeps the last value and drops the others."""

    def __init__(self, flags: Any, **settings: Any) -> None:
        super().__init__(flags, **settings, multiple=True, callback=self._only)

    def _only(self, ctx: click.Context, _: click.Parameter, values: tuple[Any, ...]) -> Any:
        if len(set(values)) > 1:
            fix = "join the names with commas" if isinstance(self.type, ListOf) else "give one"
            raise click.BadParameter(f"it is given {len(values)} times; {fix}.")
        return values[0] if values else None


single = functools.partial(click.option, cls=Single)


def bundle(name: str, settings: Any, *options: Decorator) -> Decorator:
    """Add options to a command, which gets them as one `settings` dataclass called `name`."""

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(command)
        def wrapper(**arguments: Any) -> Any:
            fields = [field.name for field in dataclasses.fields(settings)]
            given = {field: arguments.pop(field, None) for field in fields}
            chosen = {field: value for field, value in given.items() if value is not None}
            return command(**arguments, **{name: settings(**chosen)})

        decorated: Callable[..., Any] = wrapper
        for option in reversed(options):
            decorated = option(decorated)
        return decorated

    return decorate


def option(flag: str, kind: Any, default: Any, text: str, **more: Any) -> Decorator:
    """An option whose help shows its default."""
    return click.option(flag, type=kind, default=default, show_default=True, help=text, **more)


def choice(flag: str, choices: Iterable[str], default: str | None, text: str) -> Decorator:
    return option(flag, click.Choice(choices, case_sensitive=False), default, text)


def output(what: str, required: bool = True) -> Decorator:
    """`-o`, described as `what`."""
    return click.option("-o", "--output", required=required, type=click.Path(), help=what)


def destination(what: str, *more: Decorator, **settings: Any) -> Decorator:
    """`-o`, `--format` and perhaps `prefix`, as a `Destination`. `settings` are those of `-o`."""
    settings = settings or {"required": True}
    path = click.option("-o", "--output", "path", type=click.Path(), help=what, **settings)
    return bundle("destination", Destination, path, table_format, *more)


def place_columns(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add `--lat-column` and `--lon-column`. Repeated, they become the `ends` of `ReadOptions`."""
    text = "{} column, or its number; repeat for each place in a row.  [default: by its name]"

    @click.option("--lat-column", multiple=True, metavar="NAME", help=text.format("Latitude"))
    @click.option("--lon-column", multiple=True, metavar="NAME", help=text.format("Longitude"))
    @functools.wraps(command)
    def wrapper(lat_column: Iterable[str], lon_column: Iterable[str], **others: object) -> object:
        norths, easts = (list(filter(None, names)) for names in (lat_column, lon_column))
        if norths and easts and len(norths) != len(easts):
            raise click.UsageError("give --lat-column and --lon-column once for each place")
        ends = tuple(dict.fromkeys(zip_longest(norths, easts)))
        if len(ends) > 1:
            return command(**others, ends=ends)
        north, east = ends[0] if ends else (None, None)
        return command(**others, lat_column=north, lon_column=east)

    return wrapper


points = click.argument("points", nargs=-1, required=True, type=click.Path(readable=False))
seed = option("--seed", click.IntRange(0, 2**32 - 1), DEFAULT_SEED, "Seed of every random choice.")
inherited_seed = click.option(
    "--seed",
    type=click.IntRange(0, 2**32 - 1),
    help=f"Seed of every random choice.  [default: the input's, or {DEFAULT_SEED}]",
)
jobs = click.option(
    "--jobs",
    type=click.IntRange(1),
    help=f"Threads.  [default: one a core, at most {MOST_DEFAULT_THREADS}]",
)
workers = bundle(
    "workers",
    Workers,
    jobs,
    click.option("--scheduler", metavar="ADDRESS", help="Spread the work over this Dask cluster."),
)
table_format = click.option(
    "--format",
    "table_format",
    type=click.Choice(output_names(), case_sensitive=False),
    help="Format of the output.  [default: by its extension]",
)
prefix = click.option(
    "--prefix", default="", help="Put this before the name of each added column, to avoid a clash."
)
save_model = click.option(
    "--save-model", type=click.Path(), help="Also write the model, for `project`, to this NPZ file."
)
new_map = destination(
    "The map: the input with map_x, map_y and in_domain.  [required, unless --save-model is given]",
    prefix,
    default="",
)


def wanted_map(destination: Destination, save_model: str | None) -> Destination | None:
    """The destination of `new_map`, or None if only the model is wanted."""
    if not (destination.path or save_model):
        raise click.UsageError("Missing option '-o' / '--output', or '--save-model'.")
    return destination if destination.path else None


rival = single(
    "--rival", metavar="CRS", help="Also score this CRS: a code, a PROJ string or a file."
)
encoding = click.option("--encoding", help="Encoding of a text file that is not UTF-8 or UTF-16.")
read = bundle(
    "read",
    ReadOptions,
    place_columns,
    single("--alt-column", metavar="NAME", help="Metres of altitude, for --metric euclidean."),
    single("--weight-column", metavar="NAME", help="How much each row's distances matter."),
    single(
        "--features",
        type=ListOf(click.STRING),
        metavar="A,B,C",
        help="Map these numeric columns by Euclidean distance, in place of places.",
    ),
    click.option(
        "--where",
        multiple=True,
        metavar="COLUMN=VALUE",
        help="Keep the rows that match; also != < <= > >= and A,B,C. Repeat to require all.",
    ),
    option(
        "--on-invalid",
        click.Choice(["fail", "null"]),
        ReadOptions.on_invalid,
        "Stop at an invalid coordinate, or give its row null map columns.",
    ),
    click.option("--include-zero", is_flag=True, help="Learn from and score rows at exactly 0/0."),
    click.option(
        "--include-outliers", is_flag=True, help="Learn from and score rows marked as outliers."
    ),
    encoding,
    single(
        "--delimiter",
        metavar="CHAR",
        help="What parts the cells of a text file: a character, tab or space.  [default: detected]",
    ),
    single(
        "--skip-rows", type=click.IntRange(0), metavar="N", help="Skip a text file's first N lines."
    ),
    single("--layer", metavar="NAME", help="Layer or sheet, of a file that has several."),
    single("--crs", help="CRS of projected x and y columns, such as EPSG:32634."),
)


id_column = single("--id-column", metavar="NAME", help="Column of the rows' ids.  [default: id]")


def distances(what: str) -> Decorator:
    """`--distances`, described as `what`, and the options that go with it, as `measured`."""
    return bundle(
        "measured",
        DistanceOptions,
        single("--distances", type=click.Path(readable=False), help=what),
        single(
            "--pair-columns",
            type=ListOf(click.STRING),
            metavar="FROM,TO,VALUE[,WEIGHT]",
            help="Columns of a long table of distances.  [default: by their names]",
        ),
        id_column,
    )


def position_columns(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add `--x-column`, `--y-column` and `--z-column`, which the command gets as `columns`."""

    @single("--x-column", metavar="NAME", help="First axis of the map.  [default: map_x]")
    @single("--y-column", metavar="NAME", help="Its second axis, if it has one.")
    @single("--z-column", metavar="NAME", help="Its third axis, if it has one.")
    @functools.wraps(command)
    def wrapper(x_column: str, y_column: str, z_column: str, **others: object) -> object:
        named = x_column, y_column, z_column
        columns = tuple(filter(None, named))
        if not all(named[: len(columns)]):
            raise click.UsageError("--y-column needs --x-column, and --z-column needs both")
        if len(set(columns)) < len(columns):
            raise click.UsageError("--x-column, --y-column and --z-column must differ")
        return command(**others, columns=columns)

    return wrapper
