"""URIs with a query, against a mock of S3 on this machine."""

import json
import os

import pyarrow.fs
import pyarrow.parquet as pq
import pytest
from commands import TOWNS, call


@pytest.fixture(scope="module")
def endpoint():
    """The mock's address. Whatever a URI leaves out, the environment points at the mock too."""
    moto = pytest.importorskip("moto.server")
    server = moto.ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    address = "{}:{}".format(*server.get_host_and_port())
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith("AWS_") or name.lower().endswith("_proxy"):
                patch.delenv(name)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_ENDPOINT_URL", f"http://{address}")
        patch.setenv("AWS_DEFAULT_REGION", "us-east-1")
        patch.setenv("AWS_ACCESS_KEY_ID", "dummy")
        patch.setenv("AWS_SECRET_ACCESS_KEY", "dummy-secret")
        yield address
    server.stop()


class Bucket:
    def __init__(self, name, endpoint):
        self.name, self.query = name, f"?region=us-east-1&scheme=http&endpoint_override={endpoint}"
        self.system, _ = pyarrow.fs.FileSystem.from_uri(self.uri("") + "&allow_bucket_creation=1")
        self.system.create_dir(name)
        for key in "in/a.csv", "in/day=2/b c.csv":
            with self.system.open_output_stream(f"{name}/{key}") as file:
                file.write(TOWNS.encode())

    def uri(self, key):
        return f"s3://dummy:dummy-secret@{self.name}/{key}{self.query}"

    def listed(self):
        found = self.system.get_file_info(pyarrow.fs.FileSelector(self.name, recursive=True))
        return {info.path.partition("/")[2] for info in found if info.is_file}

    def rows(self, key):
        return len(pq.read_table(f"{self.name}/{key}", filesystem=self.system))


def test_files_folders_and_patterns(endpoint):
    bucket = Bucket("files", endpoint)
    before, model = bucket.listed(), bucket.uri("model.npz")
    for _ in range(2):
        call("lmds", bucket.uri("in"), "-o", bucket.uri("map.parquet"), "--save-model", model)
    assert bucket.rows("map.parquet") == 10
    assert bucket.listed() - before == {"map.parquet", "model.npz"}
    for pattern, rows in ("in/*.csv", 5), ("in/?.csv", 5), ("in/**/*.csv", 10):
        lines = call("project", bucket.uri(pattern), "--model", model, "-o", "-").stdout
        assert len(lines.splitlines()) == 1 + rows
    same = bucket.uri("in/a.csv")
    said = call("project", bucket.uri("in"), "--model", model, "-o", same, code=1).stderr
    assert "also an input" in said
    assert "dummy-secret" not in said


def test_a_folder_of_maps(endpoint, model):
    bucket = Bucket("folders", endpoint)

    def project(*flags):
        paths = bucket.uri("in/"), "--model", model, "-o", bucket.uri("maps/")
        return json.loads(call("project", *paths, "--json", *flags).stdout)

    assert (project()["files_projected"], project()["files_unchanged"]) == (2, 2)
    assert bucket.rows("maps/day=2/b c.parquet") == 5
    with bucket.system.open_input_file("folders/maps/.mlpmds/a.parquet.stamp") as stamp:
        assert b"dummy" not in stamp.read()
    bucket.system.move("folders/in/a.csv", "folders/in/z.csv")
    assert (project()["maps_without_input"], project("--prune")["maps_pruned"]) == (1, 1)
    maps = {key for key in bucket.listed() if key.endswith(".parquet")}
    assert maps == {"maps/day=2/b c.parquet", "maps/z.parquet"}


def test_gis_files_of_several_parts(endpoint, tmp_path, model):
    import geopandas

    bucket = Bucket("layers", endpoint)
    places = geopandas.GeoSeries.from_xy([23.7, 22.9], [38.0, 40.6], crs=4326).to_crs(2100)
    places.to_file(tmp_path / "a.shp")
    places.to_file(tmp_path / "b.gdb", driver="OpenFileGDB")
    for path in filter(os.path.isfile, tmp_path.rglob("*")):
        key = f"layers/gis/{path.relative_to(tmp_path)}"
        with bucket.system.open_output_stream(key) as file:
            file.write(path.read_bytes())
    call("project", bucket.uri("gis"), "--model", model, "-o", bucket.uri("map.gpkg"))
    lines = call(
        "project",
        bucket.uri("map.gpkg"),
        "--model",
        model,
        "--prefix",
        "a_",
        "-o",
        "-",
        "--format",
        "csv",
    )
    assert lines.stdout.count("true") == 8
