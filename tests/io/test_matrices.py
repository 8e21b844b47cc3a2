"""Distance matrices, as people save them."""

import numpy as np
import pytest
from scipy.spatial.distance import squareform

from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.matrices.distances import MAX_MATRIX_POINTS, read_matrices
from mlpmds_cli.io.matrices.tables import read_distances

SQUARE = np.array([[0, 3, 4.5], [3, 0, 5], [4.5, 5, 0]])
NAMES = ["a", "b", "c"]


def read_matrix(path):
    (matrix,) = read_matrices(path).values()
    return matrix


def read(tmp_path, text):
    (tmp_path / "matrix.csv").write_text(text, encoding="utf-8")
    return read_matrix(tmp_path / "matrix.csv")


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("0,3,4.5\n3,0,5\n4.5,5,0\n", None),
        ("\ufeff0,3,4.5,\r\n3,0,5,\r\n4.5,5,0,\r\n", None),
        (",3,4.5\n3,,5\n4.5,5,\n", None),
        ("0\n3,0\n4.5,5,0\n", None),
        ("0,3,4.5\n,0,5\n,,0\n", None),
        ("3,4.5,5\n", None),
        ("3\n4.5\n5\n", None),
        ("0 3 4.5\n3 0 5\n4.5 5 0\n", None),
        ("city,a,b,c\na,0,3,4.5\nb,3,0,5\nc,4.5,5,0\n", NAMES),
        ("Roads,,,\n,,,\n,a,b,c\na,0,3,4.5\nb,3,0,5\nc,4.5,5,0\n,,,\n", NAMES),
        (",c,a,b\na,4.5,0,3\nb,5,3,0\nc,0,4.5,5\n", NAMES),
        ("a,b,c\n0,3,4.5\n3,0,5\n4.5,5,0\n", NAMES),
        ("a\tb\tc\na\t0\t3\t4.5\nb\t3\t0\t5\nc\t4.5\t5\t0\n", NAMES),
        ("a;0;3;4,5;\nb;3;0;5;\nc;4,5;5;0;\n", NAMES),
        ("a,0\nb,3,0\nc,4.5,5,0\n", NAMES),
        (",0,1,2\n0,0,3,4.5\n1,3,0,5\n2,4.5,5,0\n", ["0", "1", "2"]),
        ("0,1,2\n0,3,4.5\n3,0,5\n4.5,5,0\n", ["0", "1", "2"]),
        ("007,0,3,4.5\n008,3,0,5\n009,4.5,5,0\n", ["007", "008", "009"]),
    ],
)
def test_text_layouts(tmp_path, text, labels):
    matrix = read(tmp_path, text)
    assert matrix.labels == labels
    table = read_distances(tmp_path / "matrix.csv")
    assert (table.ids, table.pairs.values.tolist()) == (labels or ["0", "1", "2"], [3, 4.5, 5])
    np.testing.assert_array_equal(matrix.distances, SQUARE)


@pytest.mark.parametrize("array", [SQUARE, SQUARE.astype("f4"), squareform(SQUARE)])
def test_numpy_files(tmp_path, array):
    np.save(tmp_path / "m.npy", array)
    np.savez(tmp_path / "m.npz", array, labels=NAMES)
    np.testing.assert_array_equal(read_matrix(tmp_path / "m.npy").distances, SQUARE)
    np.testing.assert_array_equal(read_matrix(tmp_path / "m.npz").distances, SQUARE)
    assert read_matrix(tmp_path / "m.npz").labels == NAMES


def test_a_stack_with_a_mask_of_points(tmp_path):
    mask = [[1, 1, 1], [1, 0, 1]]
    np.savez(tmp_path / "m.npz", distances=[SQUARE, SQUARE], mask=mask, views=["top", "side"])
    matrices = read_matrices(tmp_path / "m.npz")
    np.testing.assert_array_equal(matrices["top"].distances, SQUARE)
    np.testing.assert_array_equal(squareform(matrices["side"].distances, checks=False)[1], 4.5)
    assert np.isnan(matrices["side"].distances).sum() == 4


def test_rounding_is_averaged(tmp_path):
    distances = read(tmp_path, "0,2.2,3\n2.2000000001,0,4\n3,4,0\n").distances
    assert distances[0, 1] == distances[1, 0] == pytest.approx(2.20000000005, abs=1e-14)


def test_a_blank_row_is_a_hidden_point(tmp_path):
    distances = read(tmp_path, ",,,\n,0,3,4.5\n,3,0,5\n,4.5,5,0\n").distances
    assert np.isnan(distances[0, 1:]).all()
    np.testing.assert_array_equal(distances[1:, 1:], SQUARE)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0,2.2,3\n5,0,4\n3,4,0\n", "row 1, column 2 is 2.2 but row 2, column 1 is 5"),
        ("0,-3,4\n-3,0,5\n4,5,0\n", "not negative"),
        ("1,3,4\n3,1,5\n4,5,1\n", "itself"),
        ("0,3,4\n3,0,x\n4,5,0\n", "line 2, cell 3: 'x'"),
        ("0,3,4\n3,0\n4,5,0\n", "line 2 has 2 values"),
        ("1,2,3,4\n", "condensed"),
        ("a,0,3\na,3,0\n", "'a' twice"),
        (("1," * (MAX_MATRIX_POINTS + 9) + "1\n") * 2, "limit"),
    ],
    ids=range(8),
)
def test_errors_name_the_cause(tmp_path, text, message):
    with pytest.raises(MlpmdsError, match=message):
        read(tmp_path, text)


@pytest.mark.parametrize("mark", [2147483647, 214748364.7, 9999, 1e9, 123456, 3.4e38, 0])
def test_a_mark_for_no_route_is_no_distance(tmp_path, mark):
    text = f",a,b,c,far\na,0,3,4.5,{mark}\nb,3,0,5,{mark}\nc,4.5,5,0,{mark}\n"
    with pytest.raises(MlpmdsError, match=r"'far' to 'a' is .*no route"):
        read(tmp_path, text + f"far,{mark},{mark},{mark},0\n")


@pytest.mark.parametrize(
    "text",
    [
        "0,0,4,3\n0,0,4,3\n4,4,0,5\n3,3,5,0\n",
        "0,0,4\n0,0,5\n4,5,0\n",
        "0,999,800\n999,0,700\n800,700,0\n",
        "0,1,90000\n1,0,90001\n90000,90001,0\n",
        "0,1,1\n1,0,1\n1,1,0\n",
        "0,0\n0,0\n",
    ],
    ids=["twins", "rounded", "nines", "far point", "equal", "one place"],
)
def test_true_zeros_and_large_distances_are_kept(tmp_path, text):
    expected = np.loadtxt(text.splitlines(), delimiter=",")
    np.testing.assert_array_equal(read(tmp_path, text).distances, expected)
    pairs = read_distances(tmp_path / "matrix.csv").pairs
    np.testing.assert_array_equal(pairs.values, squareform(expected))
