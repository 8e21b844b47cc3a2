"""The coastline, overlays, and shapes in figures."""

import io

import geopandas as gpd
import numpy as np
import pytest
import shapely
from commands import call
from matplotlib.image import imread
from oracles import ROOT, places

from mlpmds_cli.earth.azimuthal import Azimuthal
from mlpmds_cli.plots.inferred import Inferred
from mlpmds_cli.plots.maps import MapRows, draw_map
from mlpmds_cli.plots.shapes import ShapeRows, as_overlay, some_vertices
from mlpmds_cli.plots.style import render
from mlpmds_cli.plots.viewport import Viewport

COUNTRIES = ROOT / "data_samples" / "countries.parquet"


def lines_drawn(coordinates, chart, layer, overlays=()):
    def project(at):
        return chart.forward(at), np.ones(at.shape[1], bool)

    figure = draw_map(MapRows(chart.forward(coordinates), coordinates), "", project, overlays)
    return [line.get_xydata() for line in figure.axes[0].lines if line.zorder == layer]


def test_only_a_wide_map_has_a_coastline():
    chart = Azimuthal(40, 5)
    (coast,) = lines_drawn(np.array([[35.0, 50], [-10, 20]]), chart, 2.5)
    tarifa, madrid = chart.forward(np.array([[36.01, 40.4], [-5.6, -3.7]])).T
    assert (
        np.nanmin(np.hypot(*(coast - tarifa).T)) < 40e3 < np.nanmin(np.hypot(*(coast - madrid).T))
    )
    assert lines_drawn(np.array([[36.0, 38], [-6, -3]]), chart, 2.5) == []


def test_an_overlay_has_no_line_where_it_was_cut_or_torn():
    halves = np.array([shapely.box(170, 0, 180, 10), shapely.box(-180, 0, -170, 10)])
    world = np.array([[-80.0, 0, 0, 80], [0, 170, -170, 0]])
    line, _ = lines_drawn(world, Azimuthal(5, 180), 4, [as_overlay(halves)])
    assert np.nansum(np.hypot(*np.diff(line.T))) == pytest.approx(60 * 111e3, 0.02)
    through = as_overlay(np.array([shapely.LineString([(-10, -5), (10, -5)])]))
    line, _ = lines_drawn(world, Azimuthal(5, 180), 4, [through])
    assert np.nanmax(np.hypot(*np.diff(line.T))) < 4e6


def test_the_inferred_projection_is_the_true_one():
    towns, chart = places("FR", "DE", most=3000), Azimuthal(45, 0)
    positions = chart.forward(towns)
    viewport = Viewport.around(positions)
    found, settled = Inferred.of(towns, positions, viewport).project(towns)
    assert (
        settled.mean() > 0.95 and np.nanmax(np.hypot(*(found - positions))) < viewport.width / 500
    )
    assert (
        not Inferred.of(towns, positions, viewport)
        .project(towns * [[-1], [1]] + [[0], [180]])[1]
        .any()
    )


def test_a_hole_is_not_filled():
    square = shapely.box(0, 0, 9, 9).exterior
    holed = np.array([shapely.Polygon(square, [shapely.box(3, 3, 6, 6).exterior])])
    rows = ShapeRows(some_vertices(holed), geometries=holed)
    image = imread(io.BytesIO(render(lambda: draw_map(rows, ""), "png")))
    row, column = np.array(image.shape[:2]) // 2
    assert image[row, column, 0] == 1 and image[row, column // 2, 0] < 0.5


def test_the_command_draws_shapes_and_overlays(model, tmp_path):
    mapped, picture = tmp_path / "map.gpkg", tmp_path / "map.svg"
    call("project", COUNTRIES, "--where", "name=Greece", "--model", model, "-o", mapped)
    layers = tmp_path / "layers.gpkg"
    for name in "roads", "rails":
        gpd.GeoSeries.from_wkt(["LINESTRING (21 38, 24 40)"], crs=4326).to_file(layers, layer=name)
    refused = call("plot", mapped, "--overlay", layers, "-o", picture, code=1)
    assert "--overlay-layer" in refused.output
    for artifact in [mapped], [model], [mapped, "--distortion", "--model", model]:
        overlays = "--overlay", layers, "--overlay-layer", "rails", "--overlay", layers
        call("plot", *artifact, *overlays, "-o", picture)
        assert "stroke: #c9384a" in picture.read_text("utf-8")
