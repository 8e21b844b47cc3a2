"""The estimators on GeoDataFrames, GeoSeries and Arrow tables."""

import geopandas as gpd
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import shapely
from commands import call
from oracles import ROOT, places
from pyproj import Geod

from mlpmds_cli import MLPMDS, MlpmdsError, design_crs
from mlpmds_cli.io.artifacts.models import load_model

COUNTRIES = ROOT / "data_samples" / "countries.parquet"


@pytest.fixture(scope="module")
def countries():
    return gpd.read_parquet(COUNTRIES).set_index("name", drop=False)


@pytest.fixture(scope="module")
def greece(model):
    return MLPMDS.load(model, order="latlon")


def forms(frame, folder):
    frame.to_parquet(folder / "frame.parquet")
    tables = pq.read_table(folder / "frame.parquet"), pa.table(frame.to_arrow())
    return frame, frame.geometry, *tables, frame.to_arrow(geometry_encoding="geoarrow")


@pytest.mark.parametrize("crs", [4326, 2100])
def test_points_in_any_form_and_crs(greece, tmp_path, crs):
    towns = places("GR", most=50)
    frame = gpd.GeoDataFrame(
        {"lat": towns[0] * 0, "lon": 0}, geometry=shapely.points(towns[::-1].T)
    )
    for form in forms(frame.set_crs(4326).to_crs(crs), tmp_path):
        np.testing.assert_allclose(greece.transform(form), greece.transform(towns.T), atol=0.01)


def test_shapes_give_the_model_and_the_map_of_the_command(countries, tmp_path):
    outputs = "-o", tmp_path / "map.parquet", "--save-model", tmp_path / "model.npz"
    call("run", COUNTRIES, "--where", "name=Greece,Albania", *outputs)
    both = countries[countries["name"].isin(["Greece", "Albania"])]
    fitted, wanted = MLPMDS().fit(both), gpd.read_parquet(tmp_path / "map.parquet").geometry.values
    assert fitted.model_.digest == load_model(tmp_path / "model.npz").digest
    assert list(fitted.in_domain(countries.loc[["Greece", "Peru"]])) == [True, False]
    for form in forms(both, tmp_path):
        mapped = fitted.transform_geometry(form)
        back = fitted.inverse_transform_geometry(mapped)
        if isinstance(mapped, pa.Table):
            mapped, back = map(gpd.GeoDataFrame.from_arrow, (mapped, back))
        assert mapped.crs == wanted.crs and back.crs == "EPSG:4326"
        assert shapely.equals(mapped.geometry.values, wanted).all()
        assert shapely.hausdorff_distance(back.geometry.values, both.geometry.values).max() < 1e-5
    assert (
        fitted.transform_geometry(both)
        .drop(columns="geometry")
        .equals(both.drop(columns="geometry"))
    )


def test_the_crs_of_a_learned_map(greece, tmp_path):
    athens = gpd.GeoSeries([shapely.Point(23.73, 37.98)], crs=4326)
    ours = greece.transform_geometry(athens)[0]
    assert athens.to_crs(greece.crs(tmp_path))[0].distance(ours) < 10
    with pytest.raises(MlpmdsError, match="folder"):
        greece.crs()


def test_a_designed_map_keeps_areas_and_has_its_own_crs(countries, tmp_path):
    some = countries.loc[["France", "Germany", "Poland", "Italy"]].explode().cx[-10:30, 35:60]
    designed = design_crs(some, keep="areas")
    designed.save(tmp_path / "model.npz")
    estimator = MLPMDS.load(tmp_path / "model.npz")
    mapped = estimator.transform_geometry(some)
    assert mapped.crs == estimator.crs() == designed.crs
    straight = shapely.orient_polygons(some.segmentize(0.01).values)
    true = [Geod(ellps="WGS84").geometry_area_perimeter(each)[0] for each in straight]
    np.testing.assert_allclose(mapped.area, true, rtol=2e-4)


def test_the_inverse_refuses_the_map_of_another_learned_model(greece, countries):
    mapped = greece.transform_geometry(gpd.GeoSeries([shapely.Point(23, 38)], crs=4326))
    with pytest.raises(MlpmdsError, match="give the model of that map"):
        MLPMDS().fit(countries.loc[["Nepal"]]).inverse_transform_geometry(mapped)


def test_a_point_at_zero_among_shapes_is_not_learned_from(countries):
    shapes = gpd.GeoSeries([countries.geometry["Ghana"], shapely.Point(0, 0)], crs=4326)
    assert MLPMDS().fit(shapes).model_.digest == MLPMDS().fit(shapes[:1]).model_.digest


def test_refusals(greece, countries):
    with pytest.raises(MlpmdsError, match="transform_geometry"):
        greece.transform(countries)
    with pytest.raises(MlpmdsError, match="set_crs"):
        MLPMDS().fit(gpd.GeoSeries([shapely.Point(1, 2)]))
    with pytest.raises(MlpmdsError, match="GeoDataFrame"):
        greece.transform_geometry([[38, 23]])
