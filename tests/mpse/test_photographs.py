"""Generated photographs: the shape and the lens are found, or the points are marked."""

import numpy as np
import pytest
from scipy.spatial import procrustes
from scipy.spatial.transform import Rotation

from mlpmds_cli.mpse.diagnostics.determinacy import Doubt
from mlpmds_cli.mpse.keypoints import embed_keypoints
from mlpmds_cli.mpse.settings import MpseSettings

CUBE = np.random.default_rng(0).uniform(-1, 1, (3, 100))


def orbit(views=8, arc=90, distance=3.0):
    """Rotations and translations of cameras that look at about the origin."""
    along = np.linspace(-0.5, 0.5, views)
    angles = np.column_stack([0.2 * np.sin(9 * along), along, 0.1 * np.cos(5 * along)]) * arc
    shifts = 0.15 * np.sin(np.outer(along, [4, 7, 5])) * min(1, arc / 30)
    return Rotation.from_euler("xyz", angles, degrees=True).as_matrix(), shifts + np.array(
        [0, 0, distance]
    )


def photograph(cloud, poses, focal=900.0, k1=0.0, noise=0.5, sway=0.0):
    """View and point numbers, and pixels, of what falls in a 1920 x 1080 image."""
    random, (turns, shifts) = np.random.default_rng(1), poses
    clouds = cloud + sway * random.standard_normal((len(turns), 3, 1)) * np.sin(
        2 * cloud[[1, 2, 0]]
    )
    rays = turns @ clouds + shifts[:, :, None]
    ideal = rays[:, :2] / rays[:, 2:]
    squares = np.square(ideal).sum(axis=1, keepdims=True)
    pixels = np.reshape(focal, (-1, 1, 1)) * ideal * (1 + k1 * squares)
    inside = (
        (np.abs(pixels) < [[960], [540]]).all(axis=1) & (rays[:, 2] > 0.3) & (squares[:, 0] < 2)
    )
    view, point = np.nonzero(inside)
    return (
        view,
        point,
        pixels[view, :, point].T + random.normal([[950], [555]], noise, (2, len(view))),
    )


def embed(keypoints, **settings):
    return embed_keypoints(*keypoints, settings=MpseSettings(**settings))


def error(result, truth):
    """RMS distance of the determined points after SciPy's similarity, over their RMS radius."""
    sure = np.flatnonzero(result.determined)
    return np.sqrt(procrustes(truth[:, sure].T, result.cloud[:, sure].T)[2])


@pytest.mark.parametrize(
    ("poses", "focal", "k1", "limit"),
    [
        (orbit(distance=2.3), 600, -0.1, 0.005),
        (orbit(distance=20), 6000, 0, 0.005),
        (orbit(views=3, arc=50), 900, 0, 0.02),
        (orbit(views=6, arc=10), 900, 0, 0.05),
        (orbit(views=60, arc=8), 900, 0, 0.05),
        (orbit(), np.linspace(700, 1200, 8), 0, 0.005),
    ],
    ids=["wide lens", "long lens", "three views", "short arc", "video", "zoom lens"],
)
def test_the_shape_and_the_lens_are_found(poses, focal, k1, limit):
    result = embed(photograph(CUBE, poses, focal, k1))
    assert result.model == "pinhole" and not result.wrong.size
    assert result.determined.mean() > 0.95 and error(result, CUBE) < limit
    np.testing.assert_allclose(result.cameras.focal_lengths, focal, rtol=0.05)


def test_exact_keypoints_give_the_first_cameras_frame_and_the_handedness():
    poses = orbit()
    keypoints = photograph(CUBE, poses, k1=-0.05, noise=0)
    truth = poses[0][0] @ (CUBE - CUBE.mean(axis=1, keepdims=True))
    for mirror in (False, True):
        result = embed(keypoints, mirror=mirror)
        unmirrored = result.cloud * [[1], [1], [-1 if mirror else 1]]
        np.testing.assert_allclose(unmirrored / unmirrored.std(), truth / truth.std(), atol=1e-5)
        np.testing.assert_allclose(result.cameras.principal_points, [[950, 555]] * 8, atol=0.01)
        np.testing.assert_allclose(result.cameras.radial, -0.05, atol=1e-5)
        assert result.stress < 1e-6 and not result.mirror_open


def test_a_turn_round_a_room():
    random = np.random.default_rng(0)
    walls = random.uniform(-1, 1, (3, 300))
    walls *= random.uniform(0.7, 1, 300) / np.abs(walls).max(axis=0) * [[4], [2], [4]]
    turns = Rotation.from_rotvec(np.outer(np.arange(16) * np.pi / 8, [0, 1, 0])).as_matrix()
    result = embed(photograph(walls, (turns, random.normal([0, 0, 1.5], 0.2, (16, 3)))))
    assert result.determined.mean() > 0.8 and error(result, walls) < 0.01


def test_wrong_matches_are_found_and_right_ones_are_not_blamed():
    view, point, image = photograph(CUBE, orbit())
    wrong = np.arange(len(view)) % 11 == 0
    image[:, wrong] = np.random.default_rng(0).uniform(
        [[600], [200]], [[1300], [900]], (2, wrong.sum())
    )
    image[:, 0] = -9999
    result = embed((view, point, image))
    np.testing.assert_array_equal(result.wrong, [view[wrong], point[wrong]])
    assert result.determined.all() and error(result, CUBE) < 0.005


@pytest.mark.parametrize(
    "poses",
    [orbit(views=2, arc=30), (np.array([np.eye(3)] * 5), np.linspace([-1, 0, 3], [1, 0, 3], 5))],
    ids=["two views", "a slide"],
)
def test_some_motions_need_the_focal_length(poses):
    keypoints = photograph(CUBE, poses)
    assert not embed(keypoints).determined.any()
    result = embed(keypoints, focal_length=900)
    assert result.determined.mean() > 0.95 and error(result, CUBE) < 0.05


@pytest.mark.parametrize("focal_length", [None, 900])
def test_a_camera_that_only_turns_gives_no_depth(focal_length):
    keypoints = photograph(CUBE + np.array([[0], [0], [3]]), (orbit(arc=40)[0], np.zeros((8, 3))))
    assert not embed(keypoints, focal_length=focal_length).determined.any()


def test_far_points_and_points_seen_once_are_marked_and_lie_on_their_rays():
    cloud = CUBE.copy()
    cloud[:, :15] = (CUBE[:, :15] * 0.2 + [[0], [0], [1]]) * 5000
    view, point, image = photograph(cloud, orbit(arc=25))
    kept = (point < 95) | (view == 3)
    result = embed((view[kept], point[kept], image[:, kept]))
    expected = [Doubt.NO_DEPTH] * 15 + [Doubt.NONE] * 80 + [Doubt.SEEN_ONCE] * 5
    np.testing.assert_array_equal(result.doubts, expected)
    assert error(result, cloud) < 0.02 and result.residuals.max() < 5


@pytest.mark.parametrize("shared", [0, 2])
def test_groups_of_photographs_that_hardly_meet(shared):
    view, point, image = photograph(CUBE, orbit(arc=150))
    kept = ((view < 4) == (point < 75)) | (point < shared)
    result = embed((view[kept], point[kept], image[:, kept]))
    np.testing.assert_array_equal(result.determined, np.arange(100) < 75)
    assert error(result, CUBE) < 0.01


@pytest.mark.parametrize("distance", [3, 100])
def test_a_scene_that_moves_is_marked_and_its_matches_are_not_blamed(distance):
    result = embed(photograph(CUBE, orbit(distance=distance), 300 * distance, sway=0.15))
    assert (result.doubts == Doubt.MISFIT).all() and not result.wrong.size


def test_three_photographs_of_a_plane_need_the_focal_length():
    plane = CUBE * [[1], [1], [0]]
    keypoints = photograph(plane, orbit(views=3, arc=50))
    assert not embed(keypoints).determined.any()
    assert error(embed(keypoints, focal_length=900), plane) < 0.01
