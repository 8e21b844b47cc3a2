"""Convert a CSV file, or a GeoNames dump as text or zip, to Parquet with pyarrow."""

import sys
import zipfile

import pyarrow.csv as csv
import pyarrow.parquet as pq

source, output = sys.argv[1:]
if source.endswith(".csv"):
    table = csv.read_csv(source)
else:
    if source.endswith(".zip"):
        archive = zipfile.ZipFile(source)
        source = archive.open(archive.namelist()[-1])
    table = csv.read_csv(
        source,
        csv.ReadOptions(autogenerate_column_names=True),
        csv.ParseOptions(delimiter="\t", quote_char=False),
    )
pq.write_table(table, output)
