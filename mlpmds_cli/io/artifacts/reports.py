"""A report as a table: a row for each method and each group of pairs.

In Parquet the record holds the summary under its `json` keys, and each method's row of scope `all`
holds some pairs' distances. A reader relies on no keys but those that this file names.
"""

from typing import Any

import numpy as np
import pyarrow as pa

from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.artifacts.records import Record, record_of, require_kind
from mlpmds_cli.io.files.streams import PathLike, input_name
from mlpmds_cli.io.formats.columns import to_arrow, to_table
from mlpmds_cli.io.formats.readers import read_table
from mlpmds_cli.io.formats.writers import output_format, write_table
from mlpmds_cli.quality.figures import PERCENTILES, Band, Errors
from mlpmds_cli.quality.rivals import THIS_MAP, MethodScore, NeighbourErrors
from mlpmds_cli.quality.score import Evaluation, Report
from mlpmds_cli.results import as_json

_FIGURES = ("from_m", "to_m", "rmse_m", "normalized_stress", "rms_log_error", "mean_relative_error")
_SAMPLES = ("sample_true_m", "sample_map_m")
_ERROR_KEYS = "rmse_m normalized_stress rms_log_error relative_error mean_relative_error pairs"
_BAND_KEYS = "from_m to_m pairs rms_distance_m rmse_m normalized_stress mean_relative_error"


def write_report(path: PathLike, summary: Evaluation, report: Report) -> None:
    """Write the methods' figures. Parquet also keeps the summary and the pairs, for `plot`."""
    groups: list[tuple[str, str, Errors | Band]] = []
    for name, method in report.methods.items():
        groups += [(name, "all", method.errors), (name, "neighbours", method.neighbours.errors)]
        groups += [(name, "band", band) for band in method.bands]
        if name == THIS_MAP and summary.score and summary.score.outside:
            groups.append((name, "outside", summary.score.outside.errors))
    rows = [{"method": name, "scope": scope, **each._asdict()} for name, scope, each in groups]
    columns: dict[str, Any] = {
        key: [row[key] for row in rows] for key in ("method", "scope", "pairs")
    }
    columns |= {key: _numbers([row.get(key) for row in rows]) for key in _FIGURES}
    for level in PERCENTILES:
        shares = [row.get("relative_error", {}).get(level) for row in rows]
        columns[f"relative_error_{level}"] = _numbers(shares)
    if output_format(path).nested:
        lengths = [len(report.true) * (scope == "all") for _, scope, _ in groups]
        offsets = to_arrow(np.cumsum([0, *lengths], dtype=np.int32))
        samples = [report.true] * len(report.mapped), list(report.mapped.values())
        for name, each in zip(_SAMPLES, samples, strict=True):
            columns[name] = pa.ListArray.from_arrays(offsets, to_arrow(np.concatenate(each)))
    write_table(path, to_table(columns), Record("report", {}, summary.seed, as_json(summary)))


def read_report(path: PathLike) -> Report:
    """A report that was written as Parquet."""
    table = read_table(path)
    record = require_kind(path, record_of(table.schema, path), "report")
    if not {"method", *_SAMPLES} <= set(table.column_names):
        raise MlpmdsError(f"{input_name(path)} holds no pairs to draw; write it as Parquet")
    names, trues, maps = (table[name].to_pylist() for name in ("method", *_SAMPLES))
    mapped = {name: np.array(each) for name, each in zip(names, maps, strict=True) if each}
    stored = {THIS_MAP: record.details} | {each["name"]: each for each in record.details["rivals"]}
    methods = {name: _method(each) for name, each in stored.items()}
    return Report(record.details["unit"], methods, np.array(trues[0]), mapped)


def _method(stored: dict[str, Any]) -> MethodScore:
    spacing, *near = _values(stored["neighbours"], f"median_distance_m {_ERROR_KEYS}")
    return MethodScore(
        errors=Errors(*_values(stored, _ERROR_KEYS)),
        scale=stored["scale"],
        bands=[Band(*_values(band, _BAND_KEYS)) for band in stored["bands"]],
        neighbours=NeighbourErrors(spacing, Errors(*near)),
    )


def _values(stored: dict[str, Any], keys: str) -> list[Any]:
    return [np.nan if stored[key] is None else stored[key] for key in keys.split()]


def _numbers(values: list[float | None]) -> pa.Array:
    numbers = np.array(values, dtype=float)
    return to_arrow(numbers, ~np.isnan(numbers))
