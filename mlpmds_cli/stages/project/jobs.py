"""What to make of a table: which columns to read, which to add, and how to write them."""

import hashlib
from contextlib import nullcontext
from dataclasses import dataclass, replace

from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.artifacts.records import Record, read_record, with_record
from mlpmds_cli.io.files.listing import InputFile
from mlpmds_cli.io.files.paths import PathLike, input_name, is_pipe, without_query
from mlpmds_cli.io.files.pipes import stop_with_reader
from mlpmds_cli.io.formats.writers import output_format
from mlpmds_cli.io.points.source import PointSource, open_files
from mlpmds_cli.model.projection import Model
from mlpmds_cli.settings import ReadOptions, Workers
from mlpmds_cli.stages.project.additions import Addition, Forward, map_columns, map_record
from mlpmds_cli.stages.project.rewrite import Totals, rewrite


@dataclass(frozen=True)
class Job:
    """All that decides what `project` makes of a file, and the gate that it must pass."""

    model: Model
    addition: Addition
    read: ReadOptions
    table_format: str | None
    max_outside: float | None = None

    @property
    def fingerprint(self) -> str:
        """Equal for jobs that give the same output."""
        facts = repr((self.model.digest, self.addition, self.read, self.table_format))
        return hashlib.sha256(facts.encode()).hexdigest()

    def open(self, files: list[InputFile], once: bool = False) -> PointSource:
        """The files, with the columns that the addition takes."""
        if isinstance(self.addition, Forward):
            return open_files(files, self._forward_options(), once=once)
        source = open_files(files, self._backward_options(files[0]), once=once)
        self._check_same_model(source)
        return source

    def run(
        self, files: list[InputFile], output: PathLike, workers: Workers, partitions: bool = True
    ) -> Totals:
        """Write the map of these files. Without `partitions`, folder names add no columns."""
        source = self.open(files, once=workers.scheduler is None)
        if isinstance(self.addition, Forward):
            record = map_record(self.model, self.addition.prefix, source)
        else:
            record = source.record or map_record(self.model, "")
        if not partitions:
            source = source.without_partitions()
        # A feed may never end, so it stops with its reader, unless a gate needs every row.
        with stop_with_reader() if source.is_live and self.max_outside is None else nullcontext():
            return write_map(source, self.addition, record, output, self.table_format, workers)

    def judge(self, name: str, outside: int, placed: int) -> list[str]:
        """The gate's complaint about a map with these counts of points, if it has one."""
        share = outside / max(placed, 1)
        if self.max_outside is None or share <= self.max_outside:
            return []
        return [
            f"{outside:,} ({share:.2%}) of the points in {name} are outside the model's domain, "
            f"over `max_outside` {self.max_outside:g}; the map is written, but consider learning "
            "a new model"
        ]

    def _forward_options(self) -> ReadOptions:
        model, read = self.model, self.read
        if read.features and len(read.features) != len(model.features):
            wanted = ", ".join(model.features) or "latitude and longitude"
            raise MlpmdsError(f"`features` names {len(read.features)}; the model maps {wanted}")
        if read.alt_column and not model.altitude:
            raise MlpmdsError("the model was learned without altitude; leave `alt_column` out")
        altitude = read.alt_column or model.altitude
        return replace(read, features=read.features or model.features, alt_column=altitude)

    def _backward_options(self, file: InputFile) -> ReadOptions:
        if self.read.features and len(self.read.features) != 2:
            raise MlpmdsError("with `inverse`, `features` names the map's x and y columns")
        record = None if is_pipe(file.path) else read_record(file.path)
        prefix = str(record.details.get("prefix", "")) if record else ""
        return replace(self.read, features=self.read.features or tuple(map_columns(2, prefix)))

    def _check_same_model(self, source: PointSource) -> None:
        for file in () if self.read.features else source.files:
            made_by = file.record and file.record.details.get("model")
            if made_by and made_by != self.model.digest:
                raise MlpmdsError(
                    f"{input_name(file.path)} is the map of another model; give that one, or name "
                    "the columns with `features` map_x,map_y to use this one all the same"
                )


def write_map(
    source: PointSource,
    addition: Addition,
    record: Record,
    output: PathLike,
    table_format: str | None,
    workers: Workers,
) -> Totals:
    """Write the source with the addition's columns. Text that comes in goes out as CSV on `-`."""
    if table_format is None and str(output) == "-" and source.is_text:
        table_format = "csv"
    table_format = output_format(without_query(output), table_format)
    as_text = table_format not in ("parquet", "npz")
    if table_format != "parquet" and isinstance(addition, Forward) and addition.crs:
        raise MlpmdsError(f"`geometry` writes GeoParquet, and the output is {table_format}")
    if as_text:
        source = source.keeping_text()
    if as_text and is_pipe(output) and source.is_live:
        # Threads would hold back the answer to one line until more lines came.
        source, workers = source.without_delay(), Workers(jobs=1)
    schema = addition.extend(source.schema)
    check_names(source, schema.names[len(source.schema) :])
    return rewrite(source, addition, with_record(schema, record), output, table_format, workers)


def check_names(source: PointSource, added: list[str]) -> None:
    """Refuse to add a column that the source already has."""
    if clashes := [name for name in added if name in source.schema.names]:
        raise MlpmdsError(
            f"{source.name} already has {', '.join(clashes)}; give the new columns a `prefix`"
        )
