"""The table of formats: one entry is all that a format needs outside its own module."""

import gzip
import json
import subprocess
import sys
import types
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.formats import registry
from mlpmds_cli.io.formats.readers import HeldReader, read_table, sniff_format
from mlpmds_cli.io.formats.writers import Writer, write_table
from mlpmds_cli.io.matrices.distances import read_matrices
from mlpmds_cli.io.points.source import open_points
from mlpmds_cli.settings import ReadOptions

TABLE = pa.table({"lat": [38.0, 39.5], "lon": [23.0, 21.5]})


def open_rows(source):
    lines = Path(source.path).read_text().splitlines()[1:]
    return HeldReader.of(source, pa.Table.from_pylist(list(map(json.loads, lines))))


class RowsWriter(Writer):
    def start(self):
        Path(self.file).write_text("ROWS\n")

    def append(self, piece):
        with Path(self.file).open("a") as file:
            file.writelines(f"{json.dumps(row)}\n" for row in piece.to_pylist())


@pytest.fixture
def rows_format(monkeypatch):
    module = types.SimpleNamespace(open=open_rows, Writer=RowsWriter)
    monkeypatch.setitem(sys.modules, "mlpmds_cli.io.formats.rows", module)
    code = {"reader": "rows:open", "writer": "rows:Writer", "by_path": True}
    registry.FORMATS.append(registry.Format("rows", "Rows", (".rows",), b"ROWS", **code))
    yield
    registry.FORMATS.pop()


def test_a_new_format_is_written_listed_read_and_named(rows_format, tmp_path):
    with pytest.raises(MlpmdsError, match=r"holds no Parquet, CSV, TSV, .* or Rows file"):
        open_points(tmp_path, ReadOptions())
    write_table(tmp_path / "a.rows", TABLE, None)
    write_table(tmp_path / "b.parquet", TABLE, None)
    source = open_points(tmp_path, ReadOptions())
    assert source.row_count == 4
    assert source.read().table.equals(pa.concat_tables([TABLE, TABLE]))
    assert "rows" in registry.output_names()
    with pytest.raises(MlpmdsError, match="is Rows; give a distance matrix"):
        read_matrices(tmp_path / "a.rows")


def test_a_writer_of_paths_that_fails_leaves_the_old_output(rows_format, tmp_path):
    (tmp_path / "a.rows").write_text("old")
    with pytest.raises(TypeError):
        write_table(tmp_path / "a.rows", pa.table({"bytes": [b"no JSON"]}), None)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    "content",
    [
        b"DUCK" + bytes(500),
        bytes(100) + np.linspace(20, 40, 200).tobytes(),
        np.random.default_rng(0).bytes(2000),
    ],
    ids=["database", "numbers", "noise"],
)
def test_an_unknown_binary_file_is_not_text(tmp_path, content):
    (tmp_path / "points.csv").write_bytes(content)
    with pytest.raises(MlpmdsError, match="binary file of an unknown format"):
        read_table(tmp_path / "points.csv")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-be", "utf-32", "cp1253"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_text_is_text(tmp_path, encoding, pack):
    text = "PARENT,lat,lon\n" + "Λήδ\0,38.125,23.725\n" * 200
    (tmp_path / "points").write_bytes(pack(text.encode(encoding)))
    assert sniff_format(tmp_path / "points").text


def test_the_table_imports_nothing_heavy():
    code = f"import sys, {registry.__name__}; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
