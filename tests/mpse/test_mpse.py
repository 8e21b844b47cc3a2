"""Multi-perspective embedding on arrays: known shapes, independent stress, and its doubts."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import orthogonal_procrustes
from scipy.optimize import minimize
from scipy.spatial.distance import cdist, pdist, squareform
from scipy.spatial.transform import Rotation

from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.mpse.cameras import random_projections, standard_projections
from mlpmds_cli.mpse.diagnostics.determinacy import Doubt
from mlpmds_cli.mpse.distances import embed_distances
from mlpmds_cli.mpse.keypoints import embed_keypoints
from mlpmds_cli.mpse.settings import MpseSettings, SimulationSettings
from mlpmds_cli.mpse.simulation import simulate_views
from mlpmds_cli.mpse.stress import KeypointStress, MatrixStress
from mlpmds_cli.quality.cloud import align, chamfer_distance, diameter, transformed

BALL = np.random.default_rng(1).standard_normal((3, 200))


def look(cloud=BALL, projections=None, seed=0, **settings):
    return simulate_views(cloud, SimulationSettings(**settings), projections, seed)


def embed(views, keep=slice(None), fixed=False, **settings):
    projections = views.projections if fixed else None
    arrays = views.view[keep], views.point[keep], views.image[:, keep]
    return embed_keypoints(*arrays, projections, MpseSettings(**settings))


def error(cloud, truth):
    """Mean distance over the diameter after SciPy's rigid fit."""
    ours, true = ((each - each.mean(axis=1, keepdims=True)).T for each in (cloud, truth))
    moved = ours @ orthogonal_procrustes(ours, true)[0]
    return np.linalg.norm(moved - true, axis=1).mean() / pdist(true).max()


def stress_of(views, cloud, projections):
    errors = total = 0
    for view, projection in enumerate(projections):
        own = views.view == view
        wanted = pdist(views.image[:, own].T)
        errors += np.sum((wanted - pdist((projection @ cloud[:, views.point[own]]).T)) ** 2)
        total += np.sum(wanted**2)
    return np.sqrt(errors / total)


def matrices_of(views):
    owns = [views.view == view for view in range(len(views.projections))]
    matrices = [squareform(pdist(views.image[:, own].T)) for own in owns]
    return matrices, [views.point[own] for own in owns]


def shape(seed):
    random = np.random.default_rng(seed)
    ball, turn = random.standard_normal((3, 80)), random.uniform(0, 12, 80)
    return [
        ball,
        ball / np.linalg.norm(ball, axis=0),
        np.array([np.cos(turn), np.sin(turn), turn / 3]),
        ball * [[1], [0.7], [0]],
        ball * [[1], [0.05], [0.02]],
        random.integers(0, 4, (3, 80)).astype(float),
    ][seed % 6] * 10 ** random.uniform(-6, 6)


@pytest.mark.parametrize("fixed", [False, True])
def test_noise_free_views_give_the_shape_every_time(fixed):
    for seed in range(100):
        cloud = shape(seed)
        result = embed(look(cloud, seed=seed, views=4 + seed % 5, seen_by=3), fixed=fixed)
        assert error(result.cloud, cloud) < 1e-8, seed
        assert result.determined.all() and not result.wrong.size, seed


@pytest.mark.parametrize(("dim", "view_dim", "count"), [(2, 1, 4), (3, 1, 8), (4, 3, 4), (5, 2, 8)])
@pytest.mark.parametrize("fixed", [False, True])
def test_other_dimensions(dim, view_dim, count, fixed):
    cloud = np.random.default_rng(dim).standard_normal((dim, 60))
    views = look(cloud, views=count, view_dim=view_dim)
    assert error(embed(views, fixed=fixed, dim=dim, view_dim=view_dim).cloud, cloud) < 1e-8


def test_a_long_chain_of_views():
    random = np.random.default_rng(0)
    cloud = random.standard_normal((3, 800))
    views = look(cloud, standard_projections("turntable", 40, 2, 3), noise=0.001)
    result = embed(views, (views.view - random.integers(40, size=800)[views.point]) % 40 < 5)
    assert error(result.cloud, cloud) < 0.005
    assert result.determined.all()


def test_the_stress_is_that_of_the_cloud_and_is_a_minimum():
    views = look(BALL[:, :25], views=4, seen_by=3, noise=0.01)
    result = embed(views, plain=True)
    assert result.stress == pytest.approx(stress_of(views, result.cloud, result.projections))

    def moved(x):
        turns = Rotation.from_rotvec(x[75:].reshape(4, 3)).as_matrix()
        return stress_of(views, result.cloud + x[:75].reshape(3, -1), result.projections @ turns)

    assert minimize(moved, np.zeros(87), options={"maxiter": 15}).fun > 0.9995 * result.stress


@given(st.floats(-100, 100))
def test_units_do_not_matter(exponent):
    views, unit = look(BALL[:, :30], noise=0.005), 10**exponent
    plain, scaled = embed(views), embed(views._replace(image=views.image * unit))
    np.testing.assert_allclose(scaled.cloud / unit, plain.cloud, atol=1e-6)
    assert scaled.stress == pytest.approx(plain.stress)


def test_fixed_projections_give_the_place_and_the_handedness():
    result = embed(look(BALL + 5, views=2), fixed=True)
    np.testing.assert_allclose(result.cloud, BALL + 5, atol=1e-9)
    assert result.determined.all() and not result.mirror_open


def test_fixed_projections_allow_turned_images_and_oblique_views():
    views = look(projections=np.random.default_rng(0).standard_normal((4, 2, 3)) * 30)
    result = embed(views._replace(image=views.image[::-1]), fixed=True)
    assert error(result.cloud, BALL) < 1e-8
    assert result.mirror_open


def test_the_mirror_image_has_the_same_stress():
    views = look(noise=0.005)
    plain, mirrored = embed(views), embed(views, mirror=True)
    np.testing.assert_allclose(mirrored.cloud, plain.cloud * [[1], [1], [-1]], atol=1e-12)
    assert stress_of(views, mirrored.cloud, mirrored.projections) == pytest.approx(plain.stress)


@pytest.mark.parametrize("noise", [0, 0.003])
def test_two_directions_leave_the_shape_open(noise):
    projections = random_projections(3, 2, 3, np.random.default_rng(0))
    projections[2] = projections[1, ::-1]
    for views in (look(views=2, noise=noise), look(projections=projections, noise=noise)):
        assert (embed(views).doubts == Doubt.FEW_DIRECTIONS).all()


def test_two_matrices_at_a_fixed_angle_could_be_at_its_supplement():
    slanted, square = look(views=2), look(projections=standard_projections("axes", 2, 2, 3))
    assert not embed_distances(*matrices_of(slanted), slanted.projections).determined.any()
    assert embed_distances(*matrices_of(square), square.projections).determined.all()


@pytest.mark.parametrize(("flatten", "views"), [([[1], [1], [0]], 3), ([[1], [0], [0]], 6)])
def test_flat_shapes_with_a_twin(flatten, views):
    assert not embed(look(BALL * flatten, views=views)).determined.any()


def test_points_seen_once():
    views = look(noise=0.003)
    result = embed(views, (views.point >= 40) | (views.view == views.point % 5))
    np.testing.assert_array_equal(result.doubts, [Doubt.SEEN_ONCE] * 40 + [Doubt.NONE] * 160)
    assert error(result.cloud[:, 40:], BALL[:, 40:]) < 0.004


@pytest.mark.parametrize("noise", [0, 0.003])
@pytest.mark.parametrize(
    ("shared", "flat", "doubt"),
    [
        (0, False, Doubt.DISCONNECTED),
        (2, False, Doubt.WEAK_LINK),
        (3, False, Doubt.WEAK_LINK),
        (20, True, Doubt.WEAK_LINK),
        (100, True, Doubt.WEAK_LINK),
        (4, False, Doubt.NONE),
    ],
)
def test_groups_of_views(shared, flat, doubt, noise):
    cloud = BALL.copy()
    cloud[:, :4] = [[1, 1, -1, -1], [1, -1, 1, -1], [1, -1, -1, 1]]
    cloud[2, :shared] *= not flat
    views = look(cloud, views=6, noise=noise)
    result = embed(views, ((views.view < 3) == (views.point < 170)) | (views.point < shared))
    np.testing.assert_array_equal(result.doubts, [Doubt.NONE] * 170 + [doubt] * 30)
    assert not result.doubtful_views[:3].any()
    assert result.doubtful_views[3:].all() == bool(doubt and shared < 30)


def test_wrong_matches_are_found():
    views = look(views=6, wrong=0.1, noise=0.003)
    result = embed(views)
    found = set(zip(*result.wrong, strict=True))
    true = set(zip(views.view[views.wrong], views.point[views.wrong], strict=True))
    assert len(found - true) <= 2 and len(true - found) <= 0.05 * len(true)
    assert error(result.cloud, BALL) < 0.004 < 0.02 < error(embed(views, plain=True).cloud, BALL)
    assert result.stress == pytest.approx(stress_of(views, result.cloud, result.projections))


def test_a_marker_for_no_value_is_a_wrong_match():
    views = look()
    views.image[:, ::97] = -9999
    assert error(embed(views).cloud, BALL) < 1e-8


def test_clean_views_lose_nothing_to_the_search_for_wrong_matches():
    views = look(seen_by=3, noise=0.005)
    result = embed(views)
    np.testing.assert_allclose(result.cloud, embed(views, plain=True).cloud, atol=1e-12)
    assert not (result.wrong.size or result.suggests_zoom or result.suggests_perspective)


@pytest.mark.parametrize("fixed", [False, True])
def test_zoom_is_fitted_unless_plain(fixed):
    projections = random_projections(5, 2, 3, np.random.default_rng(0))
    zooms = np.array([0.8, 0.9, 1, 1.1, 1.3])
    views = look(projections=projections * zooms[:, None, None])._replace(projections=projections)
    plain = embed(views, fixed=fixed, plain=True)
    assert plain.suggests_zoom and plain.model == "orthographic"
    for fit_scales in (False, True):
        scaled = embed(views, fixed=fixed, fit_scales=fit_scales)
        assert scaled.model == "zoom" and scaled.determined.all() and not scaled.wrong.size
        np.testing.assert_allclose(scaled.scales, zooms)
        assert error(scaled.cloud, BALL) < 1e-8


def test_perspective_is_suggested_where_it_may_not_be_fitted():
    views = look(noise=0.002)
    rays = np.cross(views.projections[:, 0], views.projections[:, 1])
    depths = (rays @ BALL)[views.view, views.point]
    near = views._replace(image=views.image / (1 + depths / 20))
    assert embed(near, plain=True).suggests_perspective
    assert embed(near, fixed=True).suggests_perspective
    assert (embed(near, fixed=True).doubts == Doubt.MISFIT).all()


@pytest.mark.parametrize("seed", [0, 6])
def test_a_missed_fit_is_not_called_determined(seed):
    cloud = np.random.default_rng(seed).standard_normal((3, 200)) * [[1], [0.2], [0.1]]
    result = embed(look(cloud, seed=seed, views=12, seen_by=2))
    assert error(result.cloud, cloud) < 1e-6 or not result.determined.any()


@pytest.mark.parametrize("count", [1, 2, 7, 300, 601])
def test_both_kernels_match_the_formula(count):
    random = np.random.default_rng(count)
    wanted, image = random.standard_normal((2, 2, count))
    distances, lengths = cdist(wanted.T, wanted.T), cdist(image.T, image.T)
    strengths = (lengths - distances) / (lengths + np.eye(count))
    for pairs in (MatrixStress(distances[None]), KeypointStress(wanted, count, random)):
        sums, gradient = pairs(image)
        assert sums[0] == pytest.approx(np.sum((lengths - distances) ** 2) / 2)
        assert pairs.totals[0] == pytest.approx(np.sum(distances**2) / 2)
        expected = np.einsum("ij,aij->ai", strengths, image[:, :, None] - image[:, None])
        np.testing.assert_allclose(gradient, expected, atol=1e-4)


def test_sampled_pairs_come_close_to_all():
    views = look(np.random.default_rng(0).standard_normal((3, 600)), views=4, noise=0.005)
    full, sampled = embed(views), embed(views, max_pairs=1000)
    assert full.fitted_share == 1 > 0.25 > sampled.fitted_share
    assert stress_of(views, sampled.cloud, sampled.projections) < 1.01 * full.stress
    assert sampled.stress == pytest.approx(full.stress, rel=0.02)


@pytest.mark.parametrize("fixed", [False, True])
def test_matrices_with_hidden_points_and_pairs(fixed):
    views, random = look(seen_by=3), np.random.default_rng(0)
    matrices, points = matrices_of(views)
    for matrix in matrices:
        hidden = np.triu(random.random(matrix.shape) < 0.3, 1)
        matrix[hidden | hidden.T] = np.nan
    result = embed_distances(matrices, points, views.projections if fixed else None)
    assert error(result.cloud, BALL) < 1e-8
    assert result.determined.all()


def test_a_point_with_one_pair_in_each_view_is_not_determined():
    matrices, _ = matrices_of(look(BALL[:, :40], views=3))
    for matrix in matrices:
        matrix[0, 2:] = matrix[2:, 0] = np.nan
    np.testing.assert_array_equal(embed_distances(matrices).determined, np.arange(40) > 0)


def test_matrices_that_are_no_views_of_one_shape():
    random = np.random.default_rng(0)
    wanted = [pdist(random.standard_normal((30, 4))) for _ in range(3)]
    result = embed_distances([squareform(each) for each in wanted])
    gaps = [
        each - pdist((projection @ result.cloud).T)
        for each, projection in zip(wanted, result.projections, strict=True)
    ]
    assert result.stress == pytest.approx(np.linalg.norm(gaps) / np.linalg.norm(wanted))
    squares = sum(squareform(gap**2).sum(axis=1) for gap in gaps)
    np.testing.assert_allclose(result.residuals, np.sqrt(squares / (3 * 29)))
    scaled = embed_distances([squareform(each) * 1e6 for each in wanted])
    assert scaled.stress == pytest.approx(result.stress, rel=1e-3)


@given(st.lists(st.tuples(*[st.integers(0, 4)] * 4), min_size=1, max_size=14), st.booleans())
def test_any_small_table_gives_a_finite_cloud_or_a_clear_error(rows, fit_scales):
    view, point, *image = np.array(list({row[:2]: row for row in rows}.values())).T
    try:
        result = embed_keypoints(view, point, image, settings=MpseSettings(fit_scales=fit_scales))
    except MlpmdsError as refusal:
        assert any(word in str(refusal) for word in ("two views", "differ", "views, and"))
    else:
        assert np.isfinite(result.cloud).all() and np.isfinite(result.stress)
        assert not result.determined[result.views < 2].any()


@pytest.mark.parametrize(
    ("alignment", "linear"),
    [
        ("rigid", -Rotation.from_rotvec([1, 2, 3]).as_matrix()),
        ("similarity", 3 * Rotation.from_rotvec([1, 2, 3]).as_matrix()),
        ("affine", np.array([[1, 2, 0], [0, 1, 0], [3, 0, 2]])),
    ],
)
def test_alignment_lowers_the_mean_distance_and_not_its_square(alignment, linear):
    reference = linear @ BALL + 7
    reference[0, :20] += 5
    moved = transformed(align(BALL, reference, alignment), BALL)
    np.testing.assert_allclose(moved[:, 20:], reference[:, 20:], atol=1e-6)


def test_chamfer_distance_and_diameter():
    other = BALL[:, :50] * 1.1
    table = cdist(BALL.T, other.T)
    expected = (table.min(axis=0).mean() + table.min(axis=1).mean()) / 2
    assert chamfer_distance(BALL, other) == pytest.approx(expected)
    for cloud in itertools.chain(map(shape, range(6)), [BALL + 1e6]):
        assert diameter(cloud) == pytest.approx(pdist(cloud.T).max())
