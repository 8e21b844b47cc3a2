"""What to make of a table: which columns to read, which to add, and how to write them."""

import hashlib
import logging
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from functools import cached_property, partial

from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.artifacts.records import with_record
from mlpmds_cli.io.files.listing import InputFile
from mlpmds_cli.io.files.paths import PathLike, input_name, is_pipe, without_query
from mlpmds_cli.io.files.pipes import stop_with_reader
from mlpmds_cli.io.files.streams import open_pipe
from mlpmds_cli.io.formats.registry import Format
from mlpmds_cli.io.formats.writers import output_format
from mlpmds_cli.io.points.parts import batch_of_each
from mlpmds_cli.io.points.source import PointSource
from mlpmds_cli.results import optional
from mlpmds_cli.settings import ReadOptions, Workers
from mlpmds_cli.stages.project.additions import Addition
from mlpmds_cli.stages.project.ends import for_each_end
from mlpmds_cli.stages.project.rewrite import Rewrite, Totals, rewrite
from mlpmds_cli.units import format_names

logger = logging.getLogger(__name__)

MapWriter = Callable[[PathLike], Totals]


@dataclass(frozen=True)
class FileSummary:
    """What became of the input files. The optional counts are for a run into a folder."""

    files_skipped: int
    failures: list[str]
    files_projected: int | None = optional()
    files_unchanged: int | None = optional()
    maps_without_input: int | None = optional()
    maps_pruned: int | None = optional()


@dataclass(frozen=True)
class Job:
    """All that decides what `project` makes of a file, and the gate that it must pass."""

    addition: Addition
    read: ReadOptions
    table_format: str | None
    max_outside: float | None = None

    @cached_property
    def fingerprint(self) -> str:
        """Equal for jobs that give the same output."""
        facts = repr((self.addition.model.digest, self.addition, self.read, self.table_format))
        return hashlib.sha256(facts.encode()).hexdigest()

    def run(
        self, files: list[InputFile], output: PathLike, workers: Workers, partitions: bool = True
    ) -> Totals:
        """Write the map of these files. Without `partitions`, folder names add no columns."""
        source = self.addition.open(files, self.read, once=workers.scheduler is None)
        if not partitions:
            source = source.without_partitions()
        # A feed may never end, so it stops with its reader, unless a gate needs every row.
        endless = source.is_live and not open_pipe(files[0].path).seekable()
        with stop_with_reader() if endless and self.max_outside is None else nullcontext():
            return write_map(source, self.addition, output, self.table_format, workers)

    def writers(self, files: list[InputFile], workers: Workers) -> list[MapWriter]:
        """For each file, a function that writes its own map to a path. It names any fault."""
        with suppress(MlpmdsError, OSError):
            if len(files) > 1 and (together := self._read_together(files)):
                return together
        return [partial(self.run, [file], workers=workers, partitions=False) for file in files]

    def _read_together(self, files: list[InputFile]) -> list[MapWriter]:
        """Small files that are alike share one parse and one plan, which is most of their cost."""
        source = self.addition.open(files, self.read)
        if not all(
            file.schema().equals(source.schema, check_metadata=True) for file in source.files
        ):
            return []
        chosen = output_format("", self.table_format)
        plan = plan_map(source.without_partitions(), self.addition, chosen)
        batches = batch_of_each(source.files, plan.carried)
        return [partial(plan.write_batch, batch) for batch in batches]

    def judge(self, name: str, outside: int, placed: int) -> list[str]:
        """The gate's complaint about a map with these counts of points, if it has one."""
        share = outside / max(placed, 1)
        if self.max_outside is None or share <= self.max_outside:
            return []
        return [
            f"{outside:,} ({share:.2%}) of the points in {name} are outside the model's domain, "
            f"over `max_outside={self.max_outside:g}`; the map is written, but consider learning "
            "a new model"
        ]


def write_map(
    source: PointSource,
    addition: Addition,
    output: PathLike,
    table_format: str | None,
    workers: Workers,
) -> Totals:
    """Write the source with the addition's columns. Text that comes in goes out as CSV on `-`."""
    if table_format is None and str(output) == "-" and source.is_text:
        table_format = "csv"
    chosen = output_format(without_query(output), table_format)
    if chosen.text and is_pipe(output) and source.is_live:
        # Threads would hold back the answer to one line until more lines came.
        source, workers = source.without_delay(), Workers(jobs=1)
    return rewrite(source, plan_map(source, addition, chosen), output, workers)


def plan_map(source: PointSource, addition: Addition, chosen: Format) -> Rewrite:
    """The columns of the source's map in this format, and how to make them."""
    if not chosen.geometry and addition.adds_geometry:
        raise MlpmdsError(f"`geometry` writes GeoParquet, and the output is {chosen.name}")
    if chosen.text:
        source = source.keeping_text()
    if source.has_shapes:
        from mlpmds_cli.stages.project.shapes import for_shapes

        addition = for_shapes(addition, as_text=not chosen.geometry)
    addition = for_each_end(addition, source)
    schema = addition.extend(source.schema)
    check_columns(source, schema.names[len(source.schema) :])
    schema = with_record(schema, addition.record(source))
    return Rewrite(addition, source.schema, schema, chosen)


def check_columns(source: PointSource, added: list[str]) -> None:
    """Refuse to add a column that the source already has, and warn of those that change type."""
    if len(source.files) > 1 and (texts := source.written_out):
        logger.warning("Text in some of the files, and so in all: %s.", format_names(texts))
    if clashes := [name for name in added if name in source.schema.names]:
        file = next(each for each in source.files if clashes[0] in each.schema().names)
        name, listed = input_name(file.path), ", ".join(clashes)
        raise MlpmdsError(f"{name} already has {listed}; give the new columns a `prefix`")
