"""A report as a table: a row for each method and each group of pairs."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from mlpmds_cli.arrays import Floats
from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.artifacts.records import Record, record_of, require_kind
from mlpmds_cli.io.files.streams import PathLike, input_name
from mlpmds_cli.io.formats.columns import to_arrow, to_table
from mlpmds_cli.io.formats.readers import read_table
from mlpmds_cli.io.formats.writers import output_format, write_table

_FIGURES = ("from_m", "to_m", "rmse_m", "normalized_stress", "rms_log_error", "mean_relative_error")
_SAMPLES = ("sample_true_m", "sample_map_m")


class Report(NamedTuple):
    """A score's summary; the true distances of a few pairs, and each method's for the same."""

    summary: dict[str, Any]
    true: Floats
    mapped: dict[str, Floats]


def write_report(path: PathLike, report: Report, methods: list[dict[str, Any]]) -> None:
    """Write the methods' figures. Parquet also keeps the summary and the pairs, for `plot`."""
    rows = [
        {"method": method["name"], "scope": scope, **figures}
        for method in methods
        for scope, figures in _groups(method)
    ]
    columns: dict[str, Any] = {
        key: [row[key] for row in rows] for key in ("method", "scope", "pairs")
    }
    columns |= {key: _numbers([row.get(key) for row in rows]) for key in _FIGURES}
    for level in rows[0]["relative_error"]:
        shares = [row.get("relative_error", {}).get(level) for row in rows]
        columns[f"relative_error_{level}"] = _numbers(shares)
    if output_format(path).nested:
        owners = np.array([row["scope"] == "all" for row in rows])
        samples = [report.true] * len(methods), [report.mapped[each["name"]] for each in methods]
        columns |= {
            name: _lists(each, owners) for name, each in zip(_SAMPLES, samples, strict=True)
        }
    record = Record("report", {}, report.summary["seed"], report.summary)
    write_table(path, to_table(columns), record)


def read_report(path: PathLike) -> Report:
    """A report that was written as Parquet."""
    table = read_table(path)
    record = require_kind(path, record_of(table.schema, path), "report")
    if not {"method", *_SAMPLES} <= set(table.column_names):
        raise MlpmdsError(f"{input_name(path)} holds no pairs to draw; write it as Parquet")
    names, trues, maps = (table[name].to_pylist() for name in ("method", *_SAMPLES))
    mapped = {name: np.array(each) for name, each in zip(names, maps, strict=True) if each}
    return Report(record.details, np.array(trues[0]), mapped)


def _groups(method: dict[str, Any]) -> list[tuple[str, dict[str, Any]]]:
    groups = [("all", method), ("neighbours", method["neighbours"])]
    groups += [("band", band) for band in method["bands"]]
    return groups + ([("outside", method["outside"])] if method.get("outside") else [])


def _numbers(values: list[float | None]) -> pa.Array:
    numbers = np.array(values, dtype=float)
    return to_arrow(numbers, ~np.isnan(numbers))


def _lists(samples: list[Floats], owners: Any) -> pa.Array:
    """A column of lists that are empty but in the rows that own a sample."""
    offsets = np.append(0, np.cumsum(owners * len(samples[0]))).astype(np.int32)
    return pa.ListArray.from_arrays(to_arrow(offsets), to_arrow(np.concatenate(samples)))
