"""The paper's Table 1, and its maps of the whole gazetteer (Figures 2 to 8)."""

import pyarrow.parquet as pq

from benchmarks.paper.places import AXES, labelled, split
from benchmarks.paper.study import METHODS, Step, Study, markdown, metres, seconds

SAMPLE = 66_863
PARTS = {"test": 13_372 / SAMPLE, "A": 10_693 / SAMPLE, "B": 42_793 / SAMPLE}
ALTITUDE = ("--alt-column", "altitude")
# RMSE-D and RMSE-DM as the paper prints them, and its minutes for Landmark MDS.
PRINTED = {
    ("haversine", "A"): ("0.03587", "0.00153"),
    ("haversine", "B"): ("0.03668", "0.00139"),
    ("euclidean", "A"): ("0.03527", "0.00134"),
    ("euclidean", "B"): ("0.03304", "0.00108"),
}
PRINTED_MINUTES = {30: "12", 3000: "71", 10_693: "1,320"}


def tables(study: Study) -> list[str]:
    """Run the experiments, and give their tables."""
    size = ("--size", study.scaled(SAMPLE))
    sampled = study.make("sample", "sample", "gazetteer", *METHODS["haversine"], *size, *ALTITUDE)
    held_out, whole = [], []
    times = [[f"DBSCAN sample of {sampled.summary['points']:,}", seconds(sampled), "67"]]
    for metric, printed in ("haversine", "3,111"), ("euclidean", "3,341"):
        embedded = _embed(study, metric)
        times.append([f"MDS of the sample, {metric}", seconds(embedded), printed])
        for part in "AB":
            name, trained = f"{metric}-{part}", _train(study, metric, part)
            label = f"MLP-MDS, {metric}, {trained.summary['points']:,} points"
            held_out.append([label, *_test(study, metric, name, label), *PRINTED[metric, part]])
            projected = study.make(name, "project", "gazetteer", "--model", study.model(name))
            whole.append(_map_row(study, name, label, sampled, embedded, trained, projected))
    for count, printed in PRINTED_MINUTES.items():
        name, landmarks = f"lmds-{count}", ("--landmarks", study.scaled(count))
        placed = study.make(name, "lmds", "gazetteer", *METHODS["haversine"], *landmarks)
        label = f"Landmark MDS, {placed.summary['landmarks']:,} landmarks"
        whole.append(_map_row(study, name, label, placed))
        times.append([label, seconds(placed), printed])
    held_out.append(_default_held_out(study))
    default = study.make("default", "run", "gazetteer", "--save-model", study.model("default"))
    whole.append(_map_row(study, "default", "mlpmds default", default))
    errors = ["RMSE-D, m", "RMSE-DM, m", "projecting, s", "paper's RMSE-D", "paper's RMSE-DM"]
    return [
        markdown("Table 1: the network against MDS", ["method", "test points", *errors], held_out),
        markdown("All rows", ["method", "RMS error against geodesics, m", "all steps, s"], whole),
        markdown("Steps that the paper timed", ["step", "ours, s", "paper's, minutes"], times),
    ]


def _embed(study: Study, metric: str) -> Step:
    """MDS of the whole sample, written whole and in the paper's three parts."""
    name = f"{metric}-mds"
    embedded = study.make(name, "mds", "sample", *METHODS[metric])
    table = labelled(pq.read_table(study.table(name)))
    pq.write_table(table, study.table(name))
    study.plot(name, f"Metric MDS of the sample, {metric}")
    parts = split(table, PARTS)
    for part, rows in parts.items():
        pq.write_table(rows, study.table(f"{name}-{part}"))
    points = parts["test"].select([*AXES, "continent"]).replace_schema_metadata()
    pq.write_table(points, study.table("test"))
    return embedded


def _train(study: Study, metric: str, part: str) -> Step:
    """The test points are set aside already, so nothing more is held out."""
    embedding, model = study.table(f"{metric}-mds-{part}"), study.model(f"{metric}-{part}")
    return study.run("train", embedding, "-o", model, *METHODS[metric], "--holdout", 0)


def _test(study: Study, metric: str, name: str, label: str) -> list[str]:
    projected = study.make(f"{name}-test", "project", "test", "--model", study.model(name))
    study.plot(f"{name}-test", f"{label}: test set")
    misses = study.score(f"{name}-test", f"{metric}-mds-test")["reference"]
    return [*_miss_cells(misses["rows"], misses), seconds(projected)]


def _default_held_out(study: Study) -> list[str]:
    """The default method has a sample of its own, so a fifth of that is its test set."""
    study.make("default-sample", "sample", "gazetteer")
    study.make("default-mds", "mds", "default-sample")
    embedding, model = study.table("default-mds"), study.model("default-held-out")
    misses = study.run("train", embedding, "-o", model, "--holdout", 0.2).summary["holdout"]
    return ["mlpmds default", *_miss_cells(misses["points"], misses), "", "", ""]


def _miss_cells(points: int, misses: dict) -> list[str]:
    return [f"{points:,}", metres(misses["rmse_d_m"]), metres(misses["rmse_dm_m"])]


def _map_row(study: Study, name: str, label: str, *steps: Step) -> list[str]:
    study.plot(name, label)
    return [label, metres(study.score(name)["rmse_all_rows_m"]), seconds(*steps)]
