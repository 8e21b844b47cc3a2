"""`project` on generated tables, beside scripts that do the same work or only the copying."""

import itertools
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from benchmarks.harness import (
    ROOT,
    WORK,
    Row,
    faster,
    measure,
    memory,
    mlpmds,
    once,
    peer,
    python,
    within,
)
from benchmarks.inputs import GAZETTEER_ROWS, PLACES, cached, gazetteer, tenfold

TITLE = "Projecting"
POLARS = "Polars, spherical aeqd"
WIDE_ROWS = 1_000_000
SMALL_FILES = 3000
MODEL, OURS, THEIRS = (
    WORK / f"projecting-{name}" for name in ("model.npz", "a.parquet", "b.parquet")
)


def first_rows(count: int) -> pa.Table:
    return pq.read_table(gazetteer()).slice(0, count)


def short(count: int) -> Path:
    return cached(
        f"gazetteer-first-{count}.parquet", lambda to: pq.write_table(first_rows(count), to)
    )


def wide() -> Path:
    """The gazetteer's columns, and its other five columns ten more times in shuffled order."""

    def write(path: Path) -> None:
        table, random = first_rows(WIDE_ROWS), np.random.default_rng(0)
        for copy, name in itertools.product(range(10), table.column_names[2:]):
            shuffled = table[name].take(random.permutation(WIDE_ROWS))
            table = table.append_column(f"{name}_{copy}", shuffled)
        pq.write_table(table, path)

    return cached("gazetteer-wide.parquet", write)


def one_row_group() -> Path:
    def write(path: Path) -> None:
        pq.write_table(pq.read_table(gazetteer()), path, row_group_size=GAZETTEER_ROWS)

    return cached("gazetteer-one-group.parquet", write)


def as_csv() -> Path:
    return cached("gazetteer.csv", lambda to: pyarrow.csv.write_csv(pq.read_table(gazetteer()), to))


def as_geonames() -> Path:
    """Real GeoNames lines, given the gazetteer's names and coordinates and a number each."""

    def write(path: Path) -> None:
        text = (ROOT / "data_samples" / "geonames_GR_NA.txt").read_text(encoding="utf-8")
        lines = [line.split("\t") for line in text.rstrip("\n").split("\n")]
        models = itertools.cycle([(cells[3][:60], "\t".join(cells[6:])) for cells in lines])
        numbers = itertools.count(1)
        with path.open("w", encoding="utf-8") as file:
            for batch in pq.ParquetFile(gazetteer()).iter_batches():
                columns = batch.select(["name", "latitude", "longitude"]).to_pydict().values()
                for name, latitude, longitude in zip(*columns, strict=True):
                    others, rest = next(models)
                    cells = next(numbers), name, name, others, latitude, longitude, rest
                    print(*cells, sep="\t", file=file)

    return cached("gazetteer-geonames.txt", write)


def as_geonames_zip() -> Path:
    def write(path: Path) -> None:
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=4) as archive:
            archive.write(as_geonames(), "allCountries.txt")

    return cached("gazetteer-geonames.zip", write)


def small_files(kind: str) -> Path:
    """A folder of Parquet or CSV files, each with 100 rows of the gazetteer."""

    def write(folder: Path) -> None:
        folder.mkdir()
        table = first_rows(100 * SMALL_FILES).combine_chunks()
        save = pq.write_table if kind == "parquet" else pyarrow.csv.write_csv
        for number in range(SMALL_FILES):
            save(table.slice(100 * number, 100), folder / f"{number:04}.{kind}")

    return cached(f"gazetteer-small-{kind}", write)


def project(points: Path, *flags: str) -> list[str]:
    return mlpmds("project", points, "--model", MODEL, "-o", OURS, "-q", *flags)


def parquet_rows() -> Iterator[Row]:
    job, plain = "`project`, 4.7M rows of Parquet", "read and write, with two more columns"
    names = "polars_aeqd", "threaded_laea", "aeqd", "plain_copy"
    peers = (peer(name, gazetteer(), THEIRS) for name in names)
    ours, polars, laea, aeqd, copy = measure(project(gazetteer()), *peers)
    yield faster(job, POLARS, ours, polars, at_least=1.6)
    yield faster(job, "pyproj laea in threads", ours, laea, at_least=2)
    yield faster(job, "read, pyproj aeqd, write", ours, aeqd, at_least=4)
    yield within(job, plain, ours, copy, at_most=0.7)
    yield memory(job, ours, under_mb=600)
    ours, polars = measure(project(tenfold()), peer("polars_aeqd", tenfold(), THEIRS), repeats=3)
    yield faster("`project`, 47M rows of Parquet", POLARS, ours, polars, at_least=2)
    for job, points in (
        ("`project`, 4.7M rows in one row group", one_row_group()),
        ("`project`, 1M rows of 57 columns", wide()),
    ):
        ours, copy = measure(project(points), peer("plain_copy", points, THEIRS), repeats=3)
        yield within(job, plain, ours, copy, at_most=0.7)
        yield memory(job, ours, under_mb=600)


def small_rows() -> Iterator[Row]:
    imports = "import numpy, pyarrow.parquet, click"
    ours, limit = measure(project(short(1)), python("-c", imports), repeats=15)
    yield within("`project`, one row", f"`{imports}`", ours, limit, at_most=1.5)
    ours, aeqd = measure(project(short(20_000)), peer("aeqd", short(20_000), THEIRS))
    yield faster("`project`, 20,000 rows", "read, pyproj aeqd, write", ours, aeqd)


def text_rows() -> Iterator[Row]:
    kinds = {"CSV": as_csv(), "GeoNames text": as_geonames(), "GeoNames zip": as_geonames_zip()}
    for kind, points in kinds.items():
        job = f"`project`, 4.7M rows of {kind}"
        ours, limit = measure(project(points), peer("text_to_parquet", points, THEIRS), repeats=3)
        yield within(job, "pyarrow, converting it to Parquet", ours, limit, at_most=1.5)
        yield memory(job, ours, under_mb=600)


def many_file_rows() -> Iterator[Row]:
    plain = "pyarrow, reading and writing them"
    for kind, label in ("parquet", "Parquet"), ("csv", "CSV"):
        points, files = small_files(kind), f"{SMALL_FILES:,} small {label} files"
        run = mlpmds("run", points, "-o", OURS, "-q")
        *ours, copy = measure(project(points), run, peer("small_files", points, THEIRS), repeats=3)
        for command, timing in zip(("project", "run"), ours, strict=True):
            yield within(f"`{command}`, {files} into one", plain, timing, copy, at_most=2)
        with tempfile.TemporaryDirectory(dir=WORK) as folder:
            into = mlpmds("project", points, "--model", MODEL, "-o", f"{folder}/maps/", "-q")
            copying = peer("small_files", points, f"{folder}/copies")
            first, copy, again = measure(into, copying, into, repeats=1)
        yield within(f"`project`, {files} into a folder", plain, first, copy, at_most=2)
        yield within(f"`project`, {files}, all unchanged", plain, again, copy)


def thread_rows() -> Iterator[Row]:
    """The default threads of a process that is told it has 64 cores. Text takes the most memory."""
    command = "import os; os.sched_getaffinity = lambda _: range(64); import mlpmds_cli.__main__"
    for points, output in (gazetteer(), OURS), (as_csv(), OURS.with_suffix(".csv")):
        ours = once(python("-c", command, "run", points, "-o", output, "-q"))
        yield memory(
            f"`run`, 4.7M rows, {points.suffix} to {output.suffix}, as if on 64 cores", ours, 600
        )


def rows() -> Iterator[Row]:
    WORK.mkdir(parents=True, exist_ok=True)
    once(mlpmds("run", PLACES, "-o", OURS, "--save-model", MODEL))
    yield from parquet_rows()
    yield from small_rows()
    yield from text_rows()
    yield from many_file_rows()
    yield from thread_rows()
