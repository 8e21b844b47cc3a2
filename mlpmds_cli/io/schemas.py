"""One schema for several files, and tables brought into line with it."""

from collections.abc import Sequence

import pyarrow as pa

from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.columns import is_text
from mlpmds_cli.io.geoparquet import geo_metadata, with_geo_metadata

# Readers trust these lists of columns over the file's own, and would not see any that we add.
_COLUMN_LISTS = (
    b"org.apache.spark.sql.parquet.row.metadata",
    b"parquet.avro.schema",
    b"avro.schema",
    b"iceberg.schema",
)


def unify(schemas: Sequence[tuple[str, pa.Schema]]) -> pa.Schema:
    """Every column of these named files, in a type that holds each file's values."""
    (first_name, first), *others = schemas
    common = first
    for name, schema in others:
        if _reference_systems(schema) != _reference_systems(first):
            raise MlpmdsError(f"{name} and {first_name} differ in geometry or CRS; map them apart")
        if not schema.equals(common):
            common = _widen(common, schema, name)
    metadata = first.metadata or {}
    common = common.with_metadata({k: v for k, v in metadata.items() if k not in _COLUMN_LISTS})
    if not others:
        return common
    geo = geo_metadata(common)
    for column, about in geo.get("columns", {}).items():
        about.pop("bbox", None)
        described = [geo_metadata(schema)["columns"][column] for _, schema in schemas]
        if any(each.get("geometry_types") != about.get("geometry_types") for each in described):
            about["geometry_types"] = []
    return with_geo_metadata(common, geo)


def _reference_systems(schema: pa.Schema) -> dict[str, object]:
    columns = geo_metadata(schema).get("columns", {})
    return {name: about.get("crs", "default") for name, about in columns.items()}


def _widen(common: pa.Schema, schema: pa.Schema, name: str) -> pa.Schema:
    try:
        wider = pa.unify_schemas([common, schema], promote_options="permissive")
    except pa.ArrowException as error:
        raise MlpmdsError(
            f"{name} does not fit the files before it ({error}); map it apart, or give a folder "
            "as the output"
        ) from error
    shared = set(common.names) & set(schema.names)
    return pa.schema(each if each.name in shared else each.with_nullable(True) for each in wider)


def conform(table: pa.Table, schema: pa.Schema, exactly: bool = False) -> pa.Table:
    """The schema's columns of a table, null where it lacks one.

    Unless `exactly`, texts may stay in a dictionary.
    """
    columns, fields = [], []
    for field in schema:
        known = table.schema.get_field_index(field.name)
        column = table.column(known) if known >= 0 else pa.nulls(len(table), field.type)
        coded = pa.types.is_dictionary(column.type) and is_text(field.type)
        if column.type != field.type and (exactly or not coded):
            try:
                column = column.cast(field.type)
            except pa.ArrowException as error:
                raise MlpmdsError(
                    f"the files differ in the column {field.name}: {error}"
                ) from error
        columns.append(column)
        fields.append(field.with_type(column.type))
    return pa.Table.from_arrays(columns, schema=pa.schema(fields, schema.metadata))
