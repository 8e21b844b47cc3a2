"""The default map on generated hard cases, against geodesics from `pyproj.Geod`."""

import numpy as np
import pytest
from oracles import GEOD, geodesics, places, positions, rmse, voyage, write_points
from pyproj import Proj
from scipy.spatial.distance import pdist

from mlpmds_cli import MLPMDS


def anywhere(random):
    return np.degrees(np.arcsin(random.uniform(-1, 1))), random.uniform(-180, 180)


def away(centre, azimuths, metres):
    ends = GEOD.fwd(*np.broadcast_arrays(centre[1], centre[0], azimuths, metres))
    return np.array(ends[1::-1])


def disc(random, centre, radius, count):
    return away(centre, random.uniform(0, 360, count), radius * np.sqrt(random.random(count)))


def clusters(random):
    sizes = 10 ** random.uniform(1.5, 6, random.integers(2, 7))
    return np.hstack([disc(random, anywhere(random), size, 40) for size in sizes])


def antipodes(random):
    centre, size = anywhere(random), 10 ** random.uniform(2, 5.5)
    other = away(centre, random.uniform(0, 360), 20.003e6 - 10 ** random.uniform(3, 6.5))
    return np.hstack([disc(random, centre, size, 150), disc(random, other, size, 50)])


def site_and_strays(random, rows=300):
    strays = np.transpose([anywhere(random) for _ in range(random.integers(1, 6))])
    return np.hstack([disc(random, anywhere(random), 50, rows), strays])


def round_the_globe(random):
    longitudes = np.linspace(0, random.uniform(200, 360), 7)
    return voyage(*zip(random.uniform(-50, 50, 7), longitudes, strict=True), fixes=40)


def measured_scales(estimator, coordinates, step):
    """The least scale, negative in a fold, and the greatest, from steps east and north."""
    here = estimator.transform(coordinates.T)
    sides = [estimator.transform(away(coordinates, to, step).T) - here for to in (90, 0)]
    jacobians = np.stack(sides, axis=2) / step
    greatest, least = np.linalg.svd(jacobians, compute_uv=False).T
    return least * np.sign(np.linalg.det(jacobians)), greatest


def azimuthal_distances(coordinates, weights):
    latitude, longitude = np.radians(coordinates)
    x, y = np.cos(latitude) * [np.cos(longitude), np.sin(longitude)] @ weights
    centre = np.degrees([np.arctan2(np.sin(latitude) @ weights, np.hypot(x, y)), np.arctan2(y, x)])
    for name in "aeqd", "laea":
        projection = Proj(proj=name, ellps="WGS84", lat_0=centre[0], lon_0=centre[1])
        yield pdist(np.transpose(projection(*coordinates[::-1])))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("generate", [clusters, antipodes, site_and_strays, round_the_globe])
def test_no_row_is_squeezed_and_no_standard_projection_is_better(generate, seed):
    random = np.random.default_rng(seed)
    coordinates = generate(random)
    weights = random.lognormal(0, 3 * (seed % 2), coordinates.shape[1])
    estimator = MLPMDS("latlon").fit(coordinates.T, sample_weight=weights)
    assert measured_scales(estimator, coordinates, 1.0)[0].min() >= 0.6

    true, shares = geodesics(coordinates), np.outer(weights, weights)
    shares = shares[np.triu_indices(len(weights), 1)]

    def error(lengths):
        return np.sqrt(np.average((lengths - true) ** 2, weights=shares))

    best = min(
        error(lengths * ((shares * lengths) @ true / (shares @ lengths**2)))
        for lengths in azimuthal_distances(coordinates, weights)
    )
    assert error(pdist(estimator.transform(coordinates.T))) <= max(1.01 * best, 2e-6 * true.max())


@pytest.mark.parametrize("seed", range(3))
def test_a_site_with_strays_is_true_down_to_centimetres(seed):
    coordinates = site_and_strays(np.random.default_rng(seed), 1200)
    estimator = MLPMDS("latlon").fit(coordinates.T)
    assert np.array(measured_scales(estimator, coordinates[:, :1200], 0.05)) == pytest.approx(
        1, abs=1e-3
    )


@pytest.mark.parametrize("radius", [40, 400])
def test_sites_on_three_continents_keep_their_shapes(radius):
    """The floor shears each one, to gain a few metres over distances of thousands of kilometres."""
    random = np.random.default_rng(0)
    sites = np.hstack([disc(random, at, radius, 80) for at in [(48, 2), (35, 139), (-23, -46)]])
    estimator = MLPMDS("latlon").fit(sites.T)
    assert rmse(estimator.transform(sites.T).T, geodesics(sites)) < radius
    scales = measured_scales(estimator, sites, 0.05)
    assert np.array(scales) == pytest.approx(1, abs=1e-3)


def test_the_log_objective_beats_the_standard_projections_on_a_site_with_strays():
    coordinates = site_and_strays(np.random.default_rng(5), 700)
    true, weights = geodesics(coordinates), np.ones(coordinates.shape[1])
    layout = MLPMDS("latlon", objective="log").fit_transform(coordinates.T)
    best = min(np.std(np.log(each / true)) for each in azimuthal_distances(coordinates, weights))
    assert np.sqrt(np.mean(np.log(pdist(layout) / true) ** 2)) <= 1.01 * best


def test_every_place_of_the_world_keeps_its_scale_and_run_says_where_it_is_least(summary, tmp_path):
    world, model = places(), tmp_path / "model.npz"
    points = write_points(tmp_path / "world.parquet", world)
    said = summary("run", points, "-o", tmp_path / "map.parquet", "--save-model", model)
    estimator = MLPMDS.load(model, "latlon")
    least, greatest = measured_scales(estimator, world, 1.0)
    assert least.min() >= 0.6
    assert said["least_scale"]["scale"] == pytest.approx(least.min(), rel=0.01)
    assert said["greatest_scale"]["scale"] == pytest.approx(greatest.max(), rel=0.05)
    scale, *place = said["least_scale"].values()
    assert measured_scales(estimator, np.transpose([place]), 1.0)[0] == pytest.approx(scale, 1e-3)


@pytest.mark.parametrize("case", ["a sign flipped", "antipodes", "strays"])
def test_run_and_eval_print_the_true_error(case, summary, tmp_path):
    random = np.random.default_rng(1)
    coordinates = {
        "a sign flipped": np.hstack([disc(random, (0.3, -90.2), 9e3, 1100), [[0.3], [90.2]]]),
        "antipodes": np.hstack([disc(random, at, 3e4, 400) for at in [(40, -4), (-40, 176)]]),
        "strays": np.hstack([disc(random, (49, 2), 50, 1500), [[35, -33, 40], [139, 151, -74]]]),
    }[case]
    points, output = write_points(tmp_path / "in.parquet", coordinates), tmp_path / "map.parquet"
    printed, scored = summary("run", points, "-o", output), summary("eval", output)
    true = np.sqrt(np.mean((pdist(positions(output).T) - geodesics(coordinates)) ** 2))
    assert [printed["rmse_m"], scored["rmse_m"]] == pytest.approx([true, true], rel=0.05)
    assert true <= 1.001 * min(rival["rmse_m"] for rival in scored["rivals"])


def test_exact_mds_of_many_rows_is_right_beside_an_antipode(summary, tmp_path):
    site = disc(np.random.default_rng(2), (0.3, -90.2), 5e3, 4200)
    points = write_points(tmp_path / "in.parquet", np.hstack([site, [[0.3], [90.2]]]))
    printed = summary("mds", points, "-o", tmp_path / "map.parquet")
    scored = summary("eval", tmp_path / "map.parquet")
    assert printed["rmse_m"] == pytest.approx(scored["rmse_m"], rel=0.05)
    assert scored["rmse_m"] <= 1.01 * min(rival["rmse_m"] for rival in scored["rivals"])


def test_the_printed_error_of_many_features_is_that_of_eval(summary, tmp_path):
    """These rows are the first numbers of the default seed, which the draw must not repeat."""
    rows = np.random.default_rng(0).uniform(size=(30, 40_000))
    names = {f"c{index}": column for index, column in enumerate(rows)}
    points, output = write_points(tmp_path / "in.parquet", rows, **names), tmp_path / "map.parquet"
    printed = summary("run", points, "--features", ",".join(names), "--epochs", 20, "-o", output)
    assert printed["rmse"] == pytest.approx(summary("eval", output)["rmse_m"], rel=0.03)


def test_a_uniform_draw_does_not_follow_generated_rows(summary, tmp_path):
    random = np.random.default_rng(0)
    rows = np.array([random.uniform(35, 41, 100_000), random.uniform(20, 26, 100_000)])
    points = write_points(tmp_path / "in.parquet", rows)
    assert summary("lmds", points, "-o", tmp_path / "map.parquet")["rmse_m"] < 40
