"""Artifacts of every format version open, whole. Never change the files; add a new folder.

They were made from `data_samples` (GeoNames, CC BY 4.0) and the five places of `points.csv`.
"""

import pytest
from oracles import ROOT, columns, positions

VERSIONS = sorted((ROOT / "tests" / "artifacts").iterdir())
pytestmark = pytest.mark.parametrize("folder", VERSIONS, ids=lambda folder: folder.name)


@pytest.mark.parametrize(
    "name", ["model", "landmarks", "polar", "features", "travel", "polynomial", "standard"]
)
def test_a_model_still_gives_its_map(summary, tmp_path, folder, name):
    old, new = folder / f"{name}-map.parquet", tmp_path / "map.parquet"
    figures = summary(
        "project", folder / "points.csv", "--model", folder / f"{name}.npz", "-o", new
    )
    assert figures["model"] == summary("info", old)["model"]
    assert positions(new) == pytest.approx(positions(old), rel=1e-6, nan_ok=True)
    assert (columns(new, "in_domain") == columns(old, "in_domain")).all()


def test_the_next_stage_takes_each_table(summary, tmp_path, folder):
    laid_out = summary("mds", folder / "sample.parquet", "-o", tmp_path / "e.parquet")
    recorded = summary("info", folder / "embedding.parquet")["figures"]
    assert laid_out["stress"] == pytest.approx(recorded["stress"], rel=1e-3)
    assert summary("train", folder / "embedding.parquet", "-o", tmp_path / "m.npz")["points"] == 30
    assert summary("eval", folder / "model-map.parquet")["outside_rows"] == 1


@pytest.mark.parametrize("kind", ["report", "cloud"])
def test_reports_and_clouds_are_drawn(summary, tmp_path, folder, kind):
    assert summary("info", folder / f"{kind}.parquet")["format_version"] == int(folder.name)
    assert summary("plot", folder / f"{kind}.parquet", "-o", tmp_path / "f.png")["kind"] == kind
