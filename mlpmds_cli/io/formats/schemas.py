"""One schema for several files, and tables brought into line with it."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.formats.columns import is_number, is_text, without_views
from mlpmds_cli.io.formats.parquet.geoparquet import geo_metadata, same_crs, with_geo_metadata

# Readers trust these lists of columns over the file's own, and would not see any that we add.
_COLUMN_LISTS = (
    b"org.apache.spark.sql.parquet.row.metadata",
    b"parquet.avro.schema",
    b"avro.schema",
    b"iceberg.schema",
)


def unify(schemas: Sequence[tuple[str, pa.Schema]]) -> pa.Schema:
    """Every column of these named files, in a type that holds each file's values."""
    (_, common), *others = schemas
    metadata = common.metadata or {}
    for name, schema in others:
        metadata |= (schema.metadata or {}) | metadata
        if not schema.equals(common):
            common = _widen(common, schema, name)
    common = common.with_metadata({k: v for k, v in metadata.items() if k not in _COLUMN_LISTS})
    return with_geo_metadata(common, _common_geo(schemas)) if others else common


def _common_geo(schemas: Sequence[tuple[str, pa.Schema]]) -> dict[str, Any]:
    """What is true of the geometry of all the files."""
    (first_name, first), *others = schemas
    geo = geo_metadata(first)
    columns = geo.get("columns", {})
    for name, schema in others:
        theirs = geo_metadata(schema).get("columns", {})
        if theirs.keys() != columns.keys():
            listed = " and ".join(", ".join(each) or "none" for each in (theirs, columns))
            raise MlpmdsError(
                f"{name} and {first_name} differ in geometry columns ({listed}); map them apart"
            )
        for column, about in columns.items():
            if not same_crs(about, theirs[column]):
                raise MlpmdsError(
                    f"{name} and {first_name} differ in the CRS of {column}; map them apart"
                )
            about.pop("bbox", None)
            for key in "covering", "orientation":
                if about.get(key) != theirs[column].get(key):
                    about.pop(key, None)
            if about.get("geometry_types") != theirs[column].get("geometry_types"):
                about["geometry_types"] = []
    return geo


def _widen(common: pa.Schema, schema: pa.Schema, name: str) -> pa.Schema:
    shared = set(common.names) & set(schema.names)
    unlike = {each for each in shared if common.field(each).type != schema.field(each).type}
    both = [
        pa.schema(
            field.with_type(_beside(field, other.field(field.name)))
            if field.name in unlike
            else field
            for field in each
        )
        for each, other in ((common, schema), (schema, common))
    ]
    try:
        for column in sorted(unlike):
            kinds = [each.field(column).type for each in both]
            if any(map(pa.types.is_decimal, kinds)) and any(map(pa.types.is_floating, kinds)):
                raise pa.ArrowInvalid(f"floats would round the decimals of {column}")
        wider = pa.unify_schemas(both, promote_options="permissive")
    except pa.ArrowException as error:
        raise MlpmdsError(
            f"{name} does not fit the files before it ({error}); map it apart, as `mlpmds project` "
            "does when its output is a folder"
        ) from error
    return pa.schema(each if each.name in shared else each.with_nullable(True) for each in wider)


def can_be_written_out(kind: pa.DataType) -> bool:
    """Whether text holds these values without loss: numbers, booleans, dates and times."""
    dated = pa.types.is_date(kind) or pa.types.is_timestamp(kind)
    return is_number(kind) or dated or kind == pa.bool_()


def _beside(field: pa.Field, other: pa.Field) -> pa.DataType:
    """Its type, or else text if the other is: a CSV file has no other."""
    kind, theirs = _plain(field.type), _plain(other.type)
    return theirs if is_text(theirs) and can_be_written_out(kind) else kind


def _plain(kind: pa.DataType) -> pa.DataType:
    """The type of the values, however a writer chose to hold them."""
    return without_views(kind.value_type if pa.types.is_dictionary(kind) else kind)
