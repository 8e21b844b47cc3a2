"""`mpse`, `simulate` and `eval` on files."""

from pathlib import Path

import numpy as np
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from scipy.spatial.distance import pdist, squareform

from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.multiview.clouds import read_cloud
from mlpmds_cli.mpse.settings import MpseSettings, SimulationSettings
from mlpmds_cli.settings import Destination
from mlpmds_cli.stages.evaluate.compare_clouds import compare_clouds
from mlpmds_cli.stages.mpse import mpse
from mlpmds_cli.stages.simulate import simulate

SAMPLES = Path(__file__).parents[2] / "data_samples" / "mpse"
KNOT, VIEWS = SAMPLES / "knot.csv", SAMPLES / "knot_views.csv"
CLOUD = np.random.default_rng(0).standard_normal((12, 3))
IDS = [f"{number:03}" for number in range(12)]
PLANES = {"top": [0, 1], "front": [0, 2], "side": [1, 2]}


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, rows, separator=","):
    Path(name).write_text("".join(separator.join(map(str, row)) + "\n" for row in rows))
    return name


def keypoints(view):
    return [(point, *place) for point, place in zip(IDS, CLOUD[:, PLANES[view]], strict=True)]


def all_keypoints():
    rows = [(view, *row) for view in PLANES for row in keypoints(view)]
    return [("view", "point", "u", "v"), *rows]


def distances(view):
    return squareform(pdist(CLOUD[:, PLANES[view]]))


def assert_is_the_cloud(views, ids=IDS, **options):
    mpse(views, Destination("cloud.parquet"), **options)
    table = pq.read_table("cloud.parquet").sort_by("point").to_pydict()
    assert table["point"] == ids
    np.testing.assert_allclose(pdist(np.array([table[axis] for axis in "xyz"]).T), pdist(CLOUD))


def test_the_printed_stress_is_that_of_the_written_files(summary, mlpmds):
    said = summary("mpse", VIEWS, "-o", "cloud.parquet", "--save-projections", "p.csv")
    cloud = read_cloud("cloud.parquet").positions
    rows = np.loadtxt(VIEWS, delimiter=",", skiprows=1)
    sums = []
    for view, *entries in np.loadtxt("p.csv", delimiter=",", skiprows=1):
        own = rows[rows[:, 0] == view]
        image = np.reshape(entries, (2, 3)) @ cloud[:, own[:, 1].astype(int)]
        wanted = pdist(own[:, 2:])
        sums.append((np.sum((wanted - pdist(image.T)) ** 2), np.sum(wanted**2)))
    errors, totals = np.transpose(sums)
    assert said["stress"] == pytest.approx(np.sqrt(errors.sum() / totals.sum()))
    assert [view["stress"] for view in said["views"]] == pytest.approx(np.sqrt(errors / totals))
    assert said["determined"] == 400 and said["mirror_open"] and not said["warnings"]
    for saved in ("p.csv", "cloud.parquet"):
        again = mpse([VIEWS], Destination("again.parquet"), projections=saved)
        assert again.stress == pytest.approx(said["stress"], rel=1e-3)
    assert summary("eval", "cloud.parquet", "--reference", KNOT)["mean_distance"] < 0.03
    mlpmds("plot", "cloud.parquet", "-o", "cloud.png")
    assert Path("cloud.png").read_bytes().startswith(b"\x89PNG")


def test_the_mirror_flag_gives_the_other_knot():
    mirrored = []
    for mirror in (False, True):
        mpse([VIEWS], Destination("cloud.parquet"), settings=MpseSettings(mirror=mirror))
        mirrored.append(compare_clouds("cloud.parquet", KNOT).mirrored)
    assert sorted(mirrored) == [False, True]


def test_doubts_and_wrong_matches_are_said_and_marked(mlpmds):
    mlpmds("simulate", KNOT, "-o", "v.csv", "--visible", "0.6", "--wrong", "0.03", "--views", "6")
    done = mlpmds("mpse", "v.csv", "-o", "cloud.parquet")
    assert "seen once" in done.stderr
    assert "Wrong matches left out" in done.stdout and "--mirror" in done.stdout
    rows = pq.read_table("cloud.parquet").to_pylist()
    assert {row["doubt"] for row in rows if row["views"] == 1} == {"seen once"}
    assert all(row["determined"] == (row["doubt"] is None) for row in rows)
    assert sum(row["wrong_in"] is not None for row in rows) > 20


def test_two_views_are_called_out(mlpmds):
    matrices = SAMPLES / "italy_distance.csv", SAMPLES / "italy_profile.csv"
    assert "two views do not fix" in mlpmds("mpse", *matrices, "-o", "cloud.csv").stderr
    assert not mpse(matrices, Destination("cloud.parquet"), projections="axes").warnings
    assert "Rome" in pq.read_table("cloud.parquet")["point"].to_pylist()


def test_one_table_as_text_or_parquet():
    assert_is_the_cloud([write("views.csv", all_keypoints())], projections="axes")
    types = pyarrow.csv.ConvertOptions(column_types={"point": "string"})
    pq.write_table(pyarrow.csv.read_csv("views.csv", convert_options=types), "views.parquet")
    assert_is_the_cloud(["views.parquet"])


def test_a_table_from_a_spreadsheet():
    rows = [[str(cell).replace(".", ",") for cell in row] for row in all_keypoints()[1:]]
    header = [("Survey", "", "", ""), ("Image", "Point ID", "X (px)", "Y (px)")]
    assert_is_the_cloud([write("views.csv", [*header, *rows, ("top", "lost", "", "")], ";")])


def test_a_file_a_view_of_keypoints_or_labelled_matrices():
    files = [write(f"{view}.csv", [("point", "u", "v"), *keypoints(view)]) for view in PLANES]
    assert_is_the_cloud(files)
    part = distances("side")[:0:-1, :0:-1].astype(object)
    part[2, 3] = part[3, 2] = ""
    labels = [f"p{number}" for number in IDS]
    write("side.csv", [("", *labels[:0:-1]), *np.column_stack([labels[:0:-1], part])])
    for view in ("top", "front"):
        write(f"{view}.csv", [("point", "u", "v"), *((f"p{p}", *uv) for p, *uv in keypoints(view))])
    assert_is_the_cloud(files, labels)


def test_an_npz_with_masks():
    stack, mask = np.array([distances(view) for view in PLANES]), np.ones((3, 12), bool)
    stack[0, 5] = stack[0, :, 5] = 99
    mask[0, 5] = False
    np.savez("views.npz", distances=stack, mask=mask)
    assert_is_the_cloud(["views.npz"], list(range(12)))
    assert pq.read_table("cloud.parquet")["views"][5].as_py() == 2


def test_ply_is_written_and_read():
    mpse([VIEWS], Destination("cloud.ply"))
    mpse([VIEWS], Destination("cloud.parquet"))
    header, body = Path("cloud.ply").read_bytes().split(b"end_header\n")
    assert b"element vertex 400\nproperty double x" in header
    first = np.ndarray((400, 3), "<f8", body, strides=(len(body) // 400, 8))
    np.testing.assert_array_equal(first.T, read_cloud("cloud.parquet").positions)
    assert compare_clouds("cloud.parquet", "cloud.ply").max_distance < 1e-12
    properties = [("property", "float32", axis) for axis in "xyz"]
    lines = [("ply",), ("format ascii 1.0",), ("element vertex 12",), *properties]
    lines += [("element face 1",), ("property list uchar int vertex_index",), ("end_header",)]
    mesh = write("mesh.ply", [*lines, *CLOUD, (3, 0, 1, 2)], " ")
    np.testing.assert_allclose(read_cloud(mesh).positions, CLOUD.T, rtol=1e-6)


def test_simulated_views_have_the_asked_visibility_and_noise():
    simulate(
        KNOT,
        Destination("views.csv"),
        None,
        "p.csv",
        SimulationSettings(views=7, seen_by=4, noise=0.01),
    )
    view, point, *image = np.loadtxt("views.csv", delimiter=",", skiprows=1).T
    projections = np.loadtxt("p.csv", delimiter=",", skiprows=1)[:, 1:].reshape(7, 2, 3)
    truth = read_cloud(KNOT).positions
    assert set(np.bincount(point.astype(int))) == {4}
    exact = np.einsum("oij,jo->io", projections[view.astype(int)], truth[:, point.astype(int)])
    assert np.std(image - exact) == pytest.approx(0.01 * pdist(truth.T).max(), rel=0.05)


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        (("top", "003", 1, 2), "view 'top' has point '003' twice"),
        (("top", "new", 1, ""), "row 37: v is empty"),
        (("top", "new", "far", 2), "row 37: u is 'far'"),
        (("top", "new", "inf", 2), "row 37: u is 'inf'"),
        (("top", "", 1, 2), "row 37: point is empty"),
    ],
)
def test_bad_keypoints(extra, message):
    with pytest.raises(MlpmdsError, match=message):
        mpse([write("views.csv", [*all_keypoints(), extra])], Destination("cloud.parquet"))
    assert not Path("cloud.parquet").exists()


@pytest.mark.parametrize(
    ("views", "message"),
    [(["top", "front", "back"], "unknown view 'back'"), (["top", "front"], "for view 'side'")],
)
def test_projections_must_match_the_views(views, message):
    header = ("view", "p11", "p12", "p13", "p21", "p22", "p23")
    write("p.csv", [header, *((view, 1, 0, 0, 0, 1, 0) for view in views)])
    with pytest.raises(MlpmdsError, match=message):
        mpse(
            [write("views.csv", all_keypoints())], Destination("cloud.parquet"), projections="p.csv"
        )


def test_bad_matrices_and_requests(mlpmds):
    lopsided = distances("top")
    lopsided[1, 4] += 1
    good, bad = write("good.csv", distances("side")), write("bad.csv", lopsided)
    assert "row 2, column 5" in mlpmds("mpse", good, bad, "-o", "c.parquet", code=1).stderr
    mlpmds("mpse", good, bad, "-o", "c.parquet", "--dim", "2", code=2)
    for views, message in [
        ([good], "one file a view"),
        ([good, good], "twice"),
        ([good, write("small.csv", distances("top")[:5, :5])], "label the points"),
    ]:
        with pytest.raises(MlpmdsError, match=message):
            mpse(views, Destination("cloud.parquet"))
    with pytest.raises(MlpmdsError, match="also an input"):
        mpse([good, bad], Destination(good))


@pytest.mark.parametrize(
    ("name", "seen", "unseen"), [("confidence", 0.9, 0), ("Visible", "true", "FALSE")]
)
def test_undetected_keypoints_are_hidden(name, seen, unseen):
    header, *rows = all_keypoints()
    again = [("again", *row, seen) for row in keypoints("top")[3:]]
    missed = [("again", point, 40, 40, unseen) for point in IDS[:3]]
    rows = [(*header, name), *((*row, seen) for row in rows), *again, *missed]
    assert_is_the_cloud([write("views.csv", rows)], settings=MpseSettings(plain=True))


def test_dummy_pixels_without_a_confidence_are_refused():
    header, *rows = all_keypoints()
    rows = [(view, point, 100 + u, 100 + v) for view, point, u, v in rows]
    rows[:2] = [("top", point, 0, 0) for point in IDS[:2]]
    with pytest.raises(MlpmdsError, match="view 'top' has 2 points at 0, 0"):
        mpse([write("views.csv", [header, *rows])], Destination("cloud.parquet"))


def test_photographs_through_the_commands(mlpmds, summary):
    mlpmds("simulate", KNOT, "-o", "v.csv", "--distance", "1.5", "--noise", "0.001")
    done = mlpmds("mpse", "v.csv", "-o", "cloud.parquet", "--save-projections", "cameras.csv")
    assert "pinhole cameras; 400 determined" in done.stdout and not done.stderr
    scored = summary("eval", "cloud.parquet", "--reference", KNOT)
    assert scored["alignment"] == "similarity" and not scored["mirrored"]
    assert scored["mean_distance_over_diameter"] < 0.002
    mlpmds("plot", "cloud.parquet", "-o", "cloud.png")

    cloud, rows = (
        read_cloud("cloud.parquet").positions,
        np.loadtxt("v.csv", delimiter=",", skiprows=1),
    )
    width = pdist(read_cloud(KNOT).positions.T).max()
    for view, focal, cu, cv, k1, *pose in np.loadtxt("cameras.csv", delimiter=",", skiprows=1):
        x, y, z = np.reshape(pose[:9], (3, 3)) @ cloud + np.array(pose[9:])[:, None]
        image = focal * (1 + k1 * (x**2 + y**2) / z**2) * [x, y] / z + [[cu], [cv]]
        assert np.std(image - rows[rows[:, 0] == view, 2:].T) < 0.001 * width
        assert focal == pytest.approx(1.5 * width, rel=0.02)
    known = summary("mpse", "v.csv", "-o", "known.csv", "--focal-length", 1.5 * width)
    assert known["views"][0]["focal_length"] == pytest.approx(1.5 * width)
    wrong = summary("mpse", "v.csv", "-o", "wrong.csv", "--focal-length", 0.05 * width)
    assert "in pixels" in wrong["warnings"][0]
    with pytest.raises(MlpmdsError, match="has pinhole cameras"):
        mpse(["v.csv"], Destination("again.csv"), projections="cloud.parquet")
    with pytest.raises(MlpmdsError, match="does not go with `plain`"):
        mpse(["v.csv"], Destination("again.csv"), settings=MpseSettings(plain=True, focal_length=9))


@pytest.mark.parametrize(("separator", "header"), [(",", []), (" ", []), (";", [("x", "y")])])
def test_rows_without_ids(separator, header):
    images = {view: CLOUD[:, axes] for view, axes in PLANES.items()}
    images["again"] = np.where(np.arange(12)[:, None] % 5, images["top"], np.nan)
    files = [write(f"{view}.txt", [*header, *rows], separator) for view, rows in images.items()]
    assert_is_the_cloud(files, list(range(12)))
    write("again.txt", images["top"][1:], separator)
    with pytest.raises(MlpmdsError, match=r"12 keypoints without ids, and again\.txt 11"):
        mpse(files, Destination("cloud.parquet"))


@pytest.mark.parametrize("animals", [[], [("individuals", *["rat"] * 9)]])
def test_deeplabcut_files_and_their_likelihoods(animals):
    parts = ["ear", "nose", "tail"]
    header = [("scorer", *["DLC_resnet50"] * 9), *animals, ("bodyparts", *np.repeat(parts, 3))]
    header.append(("coords", *["x", "y", "likelihood"] * 3))
    files = []
    for view, axes in (PLANES | {"again": [1, 0]}).items():
        cells = np.column_stack([CLOUD[:, axes], np.full(12, 0.97)])
        if view == "again":
            cells[4] = 40, 40, 0.3
        frames = [(frame, *row) for frame, row in enumerate(cells.reshape(4, 9))]
        files.append(write(f"{view}.csv", [*header, *frames]))
    ids = [f"{frame}:{'rat:' * len(animals)}{part}" for frame in range(4) for part in parts]
    assert_is_the_cloud(files, ids, settings=MpseSettings(plain=True))
    assert (
        mpse(
            files, Destination("all.csv"), None, None, MpseSettings(plain=True), min_likelihood=0
        ).stress
        > 0.01
    )
