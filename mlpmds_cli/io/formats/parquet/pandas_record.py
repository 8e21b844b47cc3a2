"""The `pandas` key of a Parquet footer, kept true. Readers trust it over the columns themselves."""

import json
from contextlib import suppress
from typing import NamedTuple

import pyarrow as pa

_DAMAGED = (ValueError, TypeError, KeyError, AttributeError)


class RangeIndex(NamedTuple):
    """A named index of evenly spaced integers, which pandas stores in the footer alone."""

    name: str
    values: range


def with_index_column(schema: pa.Schema, rows: int) -> tuple[pa.Schema, RangeIndex | None]:
    """The schema with its named range index, if it has one, as a last column."""
    with suppress(*_DAMAGED):
        record = json.loads(schema.metadata[b"pandas"])
        (index,) = record["index_columns"]
        name, values = index["name"], range(index["start"], index["stop"], index["step"])
        if isinstance(name, str) and name not in schema.names and len(values) == rows:
            record["index_columns"] = [name]
            record["columns"].append({"name": name, "field_name": name} | _dtype("int64"))
            keys = schema.metadata | {b"pandas": json.dumps(record)}
            return pa.schema([*schema, (name, pa.int64())], keys), RangeIndex(name, values)
    return schema, None


def with_true_dtypes(schema: pa.Schema) -> pa.Schema:
    """The schema for rows that are encoded anew, or come from several files.

    fastparquet reads all of a categorical column by its last dictionary, and narrows integers to
    the record's type.
    """
    with suppress(*_DAMAGED):
        record = json.loads(schema.metadata[b"pandas"])
        kinds = {field.name: str(field.type) for field in schema}
        for column in record["columns"]:
            dtypes = column["pandas_type"], column["numpy_type"]
            masked = {each.lower() for each in dtypes if each.startswith(("Int", "UInt"))}
            kind = kinds.get(column.get("field_name"), "")
            written_out = kind.endswith("string") and dtypes[0] not in ("unicode", "object")
            if "categorical" in dtypes or masked - {kind} or written_out:
                column |= _dtype("object")
        if record != json.loads(schema.metadata[b"pandas"]):
            return schema.with_metadata(schema.metadata | {b"pandas": json.dumps(record)})
    return schema


def _dtype(name: str) -> dict[str, str | None]:
    return {"pandas_type": name, "numpy_type": name, "metadata": None}
