"""Long tables and matrices of measured distances, as routers and people save them."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist, squareform

from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.matrices.tables import read_distances

TRUE = {("a", "b"): 3, ("a", "c"): 4.5, ("b", "c"): 5}
SECONDS = squareform(pdist(np.random.default_rng(0).uniform(0, 6000, (14, 2)))).round()


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "d.csv").write_text(text, encoding="utf-8")
        return read_distances(tmp_path / "d.csv", **options)

    return read


def as_dict(table):
    pairs = table.pairs
    rows = zip(pairs.first, pairs.second, pairs.values, strict=True)
    return {tuple(sorted((table.ids[i], table.ids[j]))): value for i, j, value in rows}


def long_form(matrix):
    return pd.DataFrame(matrix).rename_axis(index="from", columns="to").stack().rename("seconds")


@pytest.mark.parametrize(
    "text",
    [
        "from,to,value\na,b,3\na,c,4.5\nb,c,5\n",
        "\ufeffminutes;Destination;Origin\r\n3;a;b\r\n4,5;c;a\r\n5;b;c\r\n",
        ",from_id,to_id,travel_time,mode\n0,a,b,2,car\n1,b,a,4,car\n2,a,c,4.5,car\n3,c,b,5,car\n",
        "Routes\n\nInputID,TargetID,Distance\na,a,1\n a,b ,3\na,c,4\na,c,5\nc,a,NA\nb,c,5\n",
        "source,target,weight\na,b,3\na,c,4.5\nb,c,5\nc,b,unreachable\nb,a,-\n",
        "one,other,km\na,b,3\na,c,4.5\nb,c,5\nb,a,3\n",
        "a,b,3\na,c,4.5\nb,c,5\nb,a,3\nc,a,4.5\n",
        ",a,b,c\na,0,2,\nb,4,1,5\nc,4.5,Inf,-\n",
        ",a,b,c\na,0,3,4.5\nb,0,0,5\nc,0,0,0\n",
    ],
)
def test_spellings(read, text):
    assert as_dict(read(text)) == TRUE


def test_a_pivoted_data_frame(tmp_path):
    pd.DataFrame(SECONDS, [*"abcdefghijklmn"], [*"abcdefghijklmn"]).to_parquet(tmp_path / "d.pq")
    assert read_distances(tmp_path / "d.pq").pairs.values.tolist() == squareform(SECONDS).tolist()


def test_items_may_be_called_start_and_end(read):
    assert read(",start,x,end\nstart,0,3,4\nx,3,0,5\nend,4,5,0\n").ids == ["start", "x", "end"]


def test_the_two_directions_are_averaged_and_compared(read):
    table = read("from,to,min\na,b,9\nb,a,11\na,c,5\nc,a,5\nb,c,7\nc,d,1\n")
    assert as_dict(table) == {("a", "b"): 10, ("a", "c"): 5, ("b", "c"): 7, ("c", "d"): 1}
    assert table.facts == (4, 4, 2, 0, (2, pytest.approx(0.1), 2, ("a", "b")), "min", [])


def test_weights(read):
    table = read("from,to,d,weight\na,b,1,3\nb,a,5,1\na,c,5,0\nb,c,7,4\n")
    assert as_dict(table) == {("a", "b"): 2, ("b", "c"): 7}
    assert table.pairs.weights.tolist() == [2, 4]


def test_columns_can_be_named(read):
    text = "from,to,metres,seconds\na,b,30,3\na,c,45,4.5\nb,c,50,5\n"
    assert as_dict(read(text, columns=["from", "to", "seconds"])) == TRUE
    with pytest.raises(MlpmdsError, match="pair_columns"):
        read(text)


@pytest.mark.parametrize("mark", [2147483647, 214748364.7, 9999, 86400, 50000, -1, np.inf, 3e38, 0])
@pytest.mark.parametrize("form", ["long", "matrix"])
def test_marks_for_no_route_are_missing_and_counted(tmp_path, mark, form):
    marked = SECONDS.copy()
    marked[0, 1:] = marked[1:, 0] = marked[2, 3] = mark
    if form == "long":
        long_form(marked).reset_index().to_parquet(path := tmp_path / "d.parquet")
    else:
        np.savetxt(path := tmp_path / "d.csv", marked, delimiter=",")
    table = read_distances(path)
    assert table.pairs.values.tolist() == squareform(SECONDS[1:, 1:]).tolist()
    assert (table.facts.no_route, table.facts.asymmetry) == (27, None)
    assert table.facts.no_route_values == [mark] * bool(mark < np.inf)


def test_marks_of_two_kinds_and_one_among_true_distances(read):
    marked = 3 * SECONDS
    marked[0, 1:], marked[1:, 0], marked[5, 6] = 9999, 9999, 2**31 - 1
    table = read(long_form(marked).to_csv())
    assert table.pairs.values.tolist() == squareform(3 * SECONDS[1:, 1:]).tolist()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("from,to,d\na,b,3 min\n", "row 1: d is '3 min'"),
        ("from,to,d\na,b,-3\n", "'a' to 'b' is -3"),
        ("from,to,d\na,,3\n", "row 1: to is empty"),
        ("from,to,d\n", "no distance"),
        ("from,to,d\na,a,0\n", "no distance"),
        ("from,to,d,weight\na,b,3,-1\n", "weight must be 0 or more"),
        ("1,.2,.4\n.2,1,.5\n.4,.5,1\n", "similarities"),
        ("id,lat,lon\n" + "1,2,3\n" * 5, "pair_columns"),
    ],
)
def test_errors_name_the_cause(read, text, message):
    with pytest.raises(MlpmdsError, match=message):
        read(text)


@pytest.mark.parametrize("shape", [(6, 6), (7, 6), (5, 6), (8, 2), (8, 3), (2, 9)])
@pytest.mark.parametrize(("spell", "shift"), [("{:05}", 1), ("{}", 20), ("p{}", 20)])
@pytest.mark.parametrize("corner", [None, "id"])
def test_origins_by_destinations_are_pairs(read, tmp_path, shape, spell, shift, corner):
    places = np.random.default_rng(0).uniform(0, 60, (30, 2))
    rows, columns = np.arange(shape[0]), shift + np.arange(shape[1])
    matrix, name = squareform(pdist(places)), spell.format
    frame = pd.DataFrame(matrix[np.ix_(rows, columns)], map(name, rows), map(name, columns))
    true = {
        tuple(sorted((name(i), name(j)))): matrix[i, j] for i in rows for j in columns if i != j
    }
    assert as_dict(read(frame.to_csv(index_label=corner))) == pytest.approx(true)
    if shape[1] > 3:
        frame.to_parquet(tmp_path / "d.parquet")
        assert as_dict(read_distances(tmp_path / "d.parquet")) == pytest.approx(true)


@pytest.mark.parametrize("top", ["New.York,X7,Rome", "NY,7,Rom", "V1,V2,V3", "0,1,2"])
def test_columns_may_spell_the_rows_otherwise(read, top):
    table = read(f",{top}\nNew York,0,3,4.5\n7.0,3,0,5\nRome,4.5,5,0\n")
    assert (table.ids, table.pairs.values.tolist()) == (["New York", "7", "Rome"], [3, 4.5, 5])


def test_one_odd_label_over_a_zero_is_refused(read):
    with pytest.raises(MlpmdsError, match="row '92' and the column '500'"):
        read(",64,7,500\n64,0,3,4\n7,3,0,5\n92,4,5,0\n")
