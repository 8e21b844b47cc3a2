"""Whole outputs, table formats and the records of artifacts."""

import dataclasses
import os
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.artifacts.records import Record, read_arrays, read_record, write_arrays
from mlpmds_cli.io.files.streams import atomic_output, check_outputs
from mlpmds_cli.io.formats.columns import to_floats, to_numpy
from mlpmds_cli.io.formats.parquet import thrift
from mlpmds_cli.io.formats.readers import read_table
from mlpmds_cli.io.formats.writers import write_table

RECORD = Record("model", {"layers": [16, 16]}, 7, {"note": "ü"})


@pytest.mark.parametrize("unnamed_files", [True, False])
def test_an_output_is_old_or_new(tmp_path, monkeypatch, unnamed_files):
    if not unnamed_files:
        monkeypatch.delattr(os, "O_TMPFILE", raising=False)
    path = tmp_path / "map"
    path.write_bytes(b"old")
    path.chmod(0o640)
    with pytest.raises(KeyboardInterrupt), atomic_output(path) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert path.read_bytes() == b"old"
    with atomic_output(path) as first, atomic_output(path) as second:
        first.write(b"first")
        second.write(b"the second")
    assert path.read_bytes() == b"first"
    assert path.stat().st_mode & 0o777 == 0o640
    assert list(tmp_path.iterdir()) == [path]


def test_an_input_is_never_an_output(tmp_path):
    source = tmp_path / "points.csv"
    source.touch()
    (tmp_path / "soft").symlink_to(source)
    (tmp_path / "hard").hardlink_to(source)
    for output in source, tmp_path / "soft", tmp_path / "hard", source.as_uri():
        for given_as in source, tmp_path, tmp_path / "*.csv":
            with pytest.raises(MlpmdsError, match="also an input"):
                check_outputs([output], [given_as])
    with pytest.raises(MlpmdsError, match="does not exist"):
        check_outputs([tmp_path / "absent" / "map.csv"], [source])
    with pytest.raises(MlpmdsError, match="two outputs"):
        check_outputs([tmp_path / "map", None, tmp_path / "map"], [source])


@pytest.mark.parametrize("suffix", ["parquet", "npz", "csv", "tsv", "csv.gz"])
def test_tables_come_back(tmp_path, suffix):
    table = pa.table({"file": ["007", 'a "b"\nc', "tab\t,"], "ü": ["NA", "", " "]})
    write_table(tmp_path / f"table.{suffix}", table, RECORD)
    assert read_table(tmp_path / f"table.{suffix}").equals(table)
    assert read_record(tmp_path / f"table.{suffix}") == (None if "sv" in suffix else RECORD)


def test_arrays_come_back_and_numpy_reads_them(tmp_path):
    write_arrays(tmp_path / "model.npz", {"weights": np.eye(2)}, RECORD)
    arrays, record = read_arrays(tmp_path / "model.npz", "model")
    assert (list(arrays), record) == (["weights"], RECORD)
    assert arrays["weights"].tolist() == np.load(tmp_path / "model.npz")["weights"].tolist()


def cut_short(path):
    path.write_bytes(path.read_bytes()[:-40])


def add_objects(path):
    with zipfile.ZipFile(path, "a") as archive, archive.open("code.npy", "w") as member:
        np.save(member, np.array([print], dtype=object))


def add_bulk(path):
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("bulk.npy", bytes(257 << 20))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (cut_short, "damaged or cut short"),
        (add_objects, "not a plain array"),
        (add_bulk, "the limit is 256 MB"),
        (lambda path: np.savez(path, weights=[1]), "not an mlpmds artifact; give a model"),
        (lambda path: path.write_text("lat,lon\n"), "not an mlpmds artifact"),
        (lambda path: write_arrays(path, {}, Record("embedding")), "is an embedding; give a model"),
        (
            lambda path: write_arrays(path, {}, dataclasses.replace(RECORD, format_version=2)),
            "format version 2.*upgrade",
        ),
    ],
)
def test_bad_models_get_one_line(tmp_path, spoil, message):
    write_arrays(tmp_path / "model.npz", {"weights": np.eye(2)}, RECORD)
    spoil(tmp_path / "model.npz")
    with pytest.raises(MlpmdsError, match=message) as caught:
        read_arrays(tmp_path / "model.npz", "model")
    assert "\n" not in str(caught.value)


def test_a_footer_is_encoded_as_pyarrow_wrote_it(tmp_path):
    table = pa.table({f"c{index}": [[index, None], [-(2**62)]] for index in range(20)})
    pq.write_table(table, tmp_path / "t.parquet", row_group_size=1, write_page_index=True)
    data = (tmp_path / "t.parquet").read_bytes()
    footer = data[-8 - int.from_bytes(data[-8:-4], "little") : -8]
    assert thrift.encode(thrift.decode(footer)) == footer


@given(st.lists(st.none() | st.integers(0, 100)), st.integers(0, 9))
def test_slices_of_columns_convert_as_pyarrow_converts_them(values, start):
    for kind in pa.uint8(), pa.int64(), pa.float32():
        column = pa.array(values, kind).slice(min(start, len(values)))
        np.testing.assert_array_equal(to_floats(column), column.to_numpy(zero_copy_only=False))
    flags = column.cast(pa.bool_())
    assert to_numpy(flags).tolist() == [bool(flag) for flag in flags.to_pylist()]
