"""The paper's Table 2 and Figure 9: each method on Greece, with Euclidean distances."""

from collections.abc import Iterator

import pyarrow.parquet as pq

from benchmarks.paper.places import greek_rows, in_space
from benchmarks.paper.study import METHODS, Step, Study, markdown, metres, seconds
from benchmarks.paper.world import ALTITUDE

ROWS = 14_963
METHOD = (*METHODS["euclidean"], *ALTITUDE)
# The RMSE and the minutes as the paper prints them, by the name of our map.
PRINTED = {
    "mds": ("0.00045", "14.73"),
    "lmds-3000": ("0.02955", "0.1120"),
    "lmds-10693": ("0.02887", "2.50"),
    "incremental-B": ("0.000057", "0.0014"),
    "incremental-A": ("0.000101", "0.00095"),
    "full-10693": ("0.000116", "5.18"),
    "full-3000": ("0.000211", "0.811"),
}


def table(study: Study) -> str:
    """Run the experiments, and give their table. It needs the world's sample and models."""
    places = greek_rows(study.table("gazetteer"), study.table("sample"), study.scaled(ROWS))
    if len(places) < 10:
        return "Table 2 is left out: fewer than ten places outside the sample are in Greece."
    pq.write_table(places, study.table("greece"))
    pq.write_table(in_space(places), study.table("greece-truth"))
    study.plot("greece-truth", "Greece: the true places, seen from above")
    rows = []
    for name, label, step in _maps(study):
        study.plot(f"greece-{name}", f"Greece: {label}")
        score = study.score(f"greece-{name}", "greece-truth")
        errors = map(metres, (score["reference"]["rmse_dm_m"], score["rmse_all_rows_m"]))
        rows.append([label, *errors, seconds(step), *PRINTED.get(name, ("", ""))])
    header = ["against straight lines, m", "against geodesics, m", "s", "paper's RMSE"]
    title = f"Table 2: RMS distance error on {len(places):,} places in Greece"
    return markdown(title, ["method", *header, "paper's minutes"], rows)


def _maps(study: Study) -> Iterator[tuple[str, str, Step]]:
    def make(name: str, command: str, *options) -> Step:
        return study.make(f"greece-{name}", command, "greece", *options)

    yield "mds", "Metric MDS", make("mds", "mds", *METHOD)
    for count in 3000, 10_693:
        name = f"lmds-{count}"
        step = make(name, "lmds", *METHOD, "--landmarks", study.scaled(count))
        yield name, f"Landmark MDS, {step.summary['landmarks']:,} landmarks", step
    for part in "BA":
        name = f"incremental-{part}"
        points = pq.read_metadata(study.table(f"euclidean-mds-{part}")).num_rows
        step = make(name, "project", "--model", study.model(f"euclidean-{part}"))
        yield name, f"MLP-MDS incremental, {points:,} world points", step
    for count in 10_693, 3000:
        # An eps of 7 km would leave a few hundred clusters, not the paper's thousands.
        sampling = "--size", study.scaled(count), "--eps-km", 0.1, "--holdout", 0
        step = make(f"full-{count}", "run", *METHOD, *sampling)
        yield f"full-{count}", f"MLP-MDS full, {step.summary['points']:,} points", step
    step = make("default-incremental", "project", "--model", study.model("default"))
    yield "default-incremental", "mlpmds default, the world's model", step
    yield "default", "mlpmds default", make("default", "run")
