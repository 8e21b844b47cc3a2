"""Read each file of a folder with pyarrow and write it as Parquet: into a folder, or one file."""

import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

source, output = map(Path, sys.argv[1:])
tables = {
    path.stem: pq.read_table(path) if path.suffix == ".parquet" else pyarrow.csv.read_csv(path)
    for path in sorted(source.iterdir())
}
if output.suffix:
    pq.write_table(pa.concat_tables(tables.values(), promote_options="permissive"), output)
else:
    output.mkdir(exist_ok=True)
    for name, table in tables.items():
        pq.write_table(table, output / f"{name}.parquet")
