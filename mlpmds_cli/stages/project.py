"""Apply a model to a table: its rows in order, with their place on the map."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.artifacts import Record, read_record, with_record
from mlpmds_cli.io.files import PathLike, check_outputs, input_name, is_pipe
from mlpmds_cli.io.geoparquet import LOCAL_METRES, projjson
from mlpmds_cli.io.listing import InputFile, list_inputs
from mlpmds_cli.io.points import PointSource, open_files
from mlpmds_cli.io.writers import output_format
from mlpmds_cli.model.projection import Model
from mlpmds_cli.settings import ReadOptions, Workers
from mlpmds_cli.stages.additions import Addition, Backward, Forward, map_columns, map_record
from mlpmds_cli.stages.rewrite import Totals, rewrite


def project(
    points: Iterable[PathLike],
    model_path: PathLike,
    output: PathLike,
    read: ReadOptions,
    workers: Workers,
    *,
    table_format: str | None = None,
    prefix: str = "",
    inverse: bool = False,
    distortion: bool = False,
    geometry: bool = False,
    map_crs: PathLike | None = None,
) -> dict[str, Any]:
    """Project files with a saved model, into one file or a folder. Gives the summary."""
    from mlpmds_cli.io.models import load_model

    points = list(points)
    model = load_model(model_path)
    addition: Addition
    if inverse:
        model.require_earth_map("--inverse")
        addition = Backward(model, prefix)
    else:
        addition = _forward(model, prefix, distortion, geometry, map_crs)
    job = Job(model, addition, read, table_format)
    if _wants_folder(points, output, table_format):
        from mlpmds_cli.stages.folders import project_folder

        totals, files = project_folder(job, points, output, workers)
        return _summary(totals, model, output) | files
    check_outputs([output], [*points, model_path, map_crs])
    return _summary(job.run(list_inputs(points), output, workers), model, output)


def project_source(
    source: PointSource,
    model: Model,
    output: PathLike,
    workers: Workers,
    *,
    table_format: str | None = None,
    prefix: str = "",
    details: dict[str, Any] | None = None,
    distortion: bool = False,
    geometry: bool = False,
) -> dict[str, Any]:
    """Write the map of an open source. `details` go into its record. Gives the summary."""
    addition = _forward(model, prefix, distortion, geometry, None)
    record = map_record(model, prefix, details)
    return _summary(_write(source, addition, record, output, table_format, workers), model, output)


def check_map(
    source: PointSource, output: PathLike, table_format: str | None, prefix: str, dim: int
) -> None:
    """Refuse, before a model is learned, a map that `project_source` would refuse to write."""
    output_format(output, table_format)
    _check_names(source, [*map_columns(dim, prefix), f"{prefix}in_domain"])


@dataclass(frozen=True)
class Job:
    """All that decides what `project` makes of a file."""

    model: Model
    addition: Addition
    read: ReadOptions
    table_format: str | None

    def run(
        self, files: list[InputFile], output: PathLike, workers: Workers, partitions: bool = True
    ) -> Totals:
        """Write the map of these files. Without `partitions`, folder names add no columns."""
        once = workers.scheduler is None
        if isinstance(self.addition, Forward):
            source = open_files(files, self._forward_options(), once=once)
            record = map_record(self.model, self.addition.prefix)
        else:
            source = open_files(files, self._backward_options(files[0]), once=once)
            self._check_same_model(source)
            record = source.record or map_record(self.model, "")
        if not partitions:
            source = source.without_partitions()
        return _write(source, self.addition, record, output, self.table_format, workers)

    def _forward_options(self) -> ReadOptions:
        model, read = self.model, self.read
        if read.features and len(read.features) != len(model.features):
            wanted = ", ".join(model.features) or "latitude and longitude"
            raise MlpmdsError(f"--features names {len(read.features)}; the model maps {wanted}")
        if read.alt_column and not model.altitude:
            raise MlpmdsError("the model was learned without altitude; leave --alt-column out")
        altitude = read.alt_column or model.altitude
        return replace(read, features=read.features or model.features, alt_column=altitude)

    def _backward_options(self, file: InputFile) -> ReadOptions:
        if self.read.features and len(self.read.features) != 2:
            raise MlpmdsError("with --inverse, --features names the map's x and y columns")
        record = None if is_pipe(file.path) else read_record(file.path)
        prefix = str(record.details.get("prefix", "")) if record else ""
        return replace(self.read, features=self.read.features or tuple(map_columns(2, prefix)))

    def _check_same_model(self, source: PointSource) -> None:
        for file in () if self.read.features else source.files:
            made_by = file.record and file.record.details.get("model")
            if made_by and made_by != self.model.digest:
                raise MlpmdsError(
                    f"{input_name(file.path)} is the map of another model; give that one, or name "
                    "the columns with --features map_x,map_y to use this one all the same"
                )


def _forward(
    model: Model, prefix: str, distortion: bool, geometry: bool, map_crs: PathLike | None
) -> Forward:
    if distortion:
        model.require_earth_map("--distortion")
    if not geometry and map_crs is None:
        return Forward(model, prefix, distortion)
    model.require_earth_map("--geometry")
    if map_crs is None:
        return Forward(model, prefix, distortion, LOCAL_METRES)
    text = Path(map_crs).read_text(encoding="utf-8-sig", errors="replace")
    return Forward(model, prefix, distortion, projjson(text, f"the text of {map_crs}"))


def _wants_folder(points: list[PathLike], output: PathLike, table_format: str | None) -> bool:
    from mlpmds_cli.io.listing import is_folder
    from mlpmds_cli.io.writers import format_of

    if is_pipe(output):
        return False
    if str(output).endswith("/") or is_folder(output):
        return True
    return not Path(output).suffix and format_of(output) is None and any(map(is_folder, points))


def _write(
    source: PointSource,
    addition: Addition,
    record: Record,
    output: PathLike,
    table_format: str | None,
    workers: Workers,
) -> Totals:
    if table_format is None and str(output) == "-" and source.is_text:
        table_format = "csv"
    table_format = output_format(output, table_format)
    as_text = table_format not in ("parquet", "npz")
    if table_format != "parquet" and isinstance(addition, Forward) and addition.crs:
        raise MlpmdsError(f"--geometry writes GeoParquet, and the output is {table_format}")
    if as_text:
        source = source.keeping_text()
    if as_text and is_pipe(output) and source.is_live:
        # Threads would hold back the answer to one line until more lines came.
        source, workers = source.without_delay(), Workers(jobs=1)
    schema = addition.extend(source.schema)
    _check_names(source, schema.names[len(source.schema) :])
    return rewrite(source, addition, with_record(schema, record), output, table_format, workers)


def _check_names(source: PointSource, added: list[str]) -> None:
    if clashes := [name for name in added if name in source.schema.names]:
        raise MlpmdsError(
            f"{source.name} already has {', '.join(clashes)}; give the new columns a --prefix"
        )


def _summary(totals: Totals, model: Model, output: PathLike) -> dict[str, Any]:
    return {
        "output": str(output),
        "model": model.digest,
        **totals.counts.as_dict(),
        "rows_outside": totals.outside,
        "share_outside": totals.outside / max(totals.placed, 1),
        "description": totals.counts.describe(),
    }
