"""The folder that the experiments fill, and the commands that fill it."""

import json
import shlex
import sys
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness import ROOT, mlpmds, once

# The options of the paper's method for each of its two metrics.
METHODS = {
    "haversine": ("--config", ROOT / "configs" / "paper.toml"),
    "euclidean": ("--config", ROOT / "configs" / "paper-euclidean.toml"),
}


class Step(NamedTuple):
    """A command's `--json` summary, and the time of its whole process."""

    summary: dict
    seconds: float


class Study:
    """Tables go in `data`, models in `models` and figures in `figures`. Sizes shrink by `scale`."""

    def __init__(self, folder: Path, scale: float) -> None:
        self.folder, self._scale = folder, scale
        for name in "data", "models", "figures":
            (folder / name).mkdir(parents=True, exist_ok=True)

    def table(self, name: str) -> Path:
        return self.folder / "data" / f"{name}.parquet"

    def model(self, name: str) -> Path:
        return self.folder / "models" / f"{name}.npz"

    def scaled(self, size: int) -> int:
        return max(round(size * self._scale), 10)

    def run(self, *arguments) -> Step:
        """Show a command, and run it."""
        print("mlpmds", shlex.join(map(str, arguments)), file=sys.stderr, flush=True)
        timing = once(mlpmds(*arguments, "--json"))
        return Step(json.loads(timing.stdout), timing.seconds)

    def make(self, name: str, command: str, points: str, *options) -> Step:
        """Make the table `name` from the table `points`."""
        return self.run(command, self.table(points), "-o", self.table(name), *options)

    def plot(self, name: str, title: str) -> None:
        figure = self.folder / "figures" / f"{name}.png"
        self.run("plot", self.table(name), "-o", figure, "--title", title)

    def score(self, name: str, reference: str | None = None) -> dict:
        """What `eval` says of a map."""
        against = () if reference is None else ("--reference", self.table(reference))
        return self.run("eval", self.table(name), *against).summary


def markdown(title: str, header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---", *["---:"] * (len(header) - 1)], *rows]
    return "\n".join([f"### {title}", "", *(f"| {' | '.join(cells)} |" for cells in lines)])


def metres(length: float) -> str:
    return f"{length:,.0f}" if length >= 100 else f"{length:.3g}"


def seconds(*steps: Step) -> str:
    return f"{sum(step.seconds for step in steps):.1f}"
