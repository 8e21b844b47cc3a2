"""`python -m benchmarks.paper [GAZETTEER] -o out/paper`."""

import argparse
import sys
from pathlib import Path

from benchmarks.inputs import GAZETTEER_ROWS, gazetteer
from benchmarks.paper import greece, world
from benchmarks.paper.places import copy_gazetteer
from benchmarks.paper.study import Study
from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.settings import ReadOptions


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.paper", description="See docs/paper.md.")
    parser.add_argument("gazetteer", nargs="?", help="any point table; default: a generated one")
    parser.add_argument("-o", "--output", type=Path, default=Path("out/paper"), help="a folder")
    parser.add_argument("--where", action="append", default=[], help="as for mlpmds")
    parser.add_argument("--alt-column", help="metres of altitude, for the Euclidean runs")
    parser.add_argument(
        "--scale", type=float, default=1.0, help="this share of every size, for a quick trial"
    )
    arguments = parser.parse_args()
    if not 0.001 <= arguments.scale <= 1:
        parser.error("--scale must be from 0.001 to 1")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    study = Study(arguments.output, arguments.scale)
    source, name, altitude = arguments.gazetteer, arguments.gazetteer, arguments.alt_column
    if source is None:
        source = gazetteer(study.scaled(GAZETTEER_ROWS))
        name, altitude = "the generated stand-in", "altitude"
    read = ReadOptions(alt_column=altitude, where=tuple(arguments.where))
    rows = copy_gazetteer(source, read, study.table("gazetteer"))
    sections = [f"{rows:,} places from {name}.", *world.tables(study), greece.table(study)]
    text = "\n\n".join(sections) + "\n"
    (study.folder / "tables.md").write_text(text, encoding="utf-8")
    print(text, end="")


if __name__ == "__main__":
    try:
        main()
    except (MlpmdsError, OSError, RuntimeError) as error:
        sys.exit(f"Error: {error}")
