"""How a command that learns a map begins and ends: checks first, then the map and its error."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from mlpmds_cli.io.artifacts.models import save_model
from mlpmds_cli.io.files.streams import PathLike, all_or_none, check_outputs
from mlpmds_cli.io.points.source import PointSource, open_points
from mlpmds_cli.model.projection import Model
from mlpmds_cli.quality.estimate import estimate_error
from mlpmds_cli.results import as_json
from mlpmds_cli.sampling.samplers import Drawn
from mlpmds_cli.settings import Destination, ReadOptions, Workers
from mlpmds_cli.stages.project.stage import check_map, project_source


@dataclass(frozen=True)
class MapJob:
    """Where the map goes, and the model if it is to be saved."""

    read: ReadOptions
    workers: Workers
    destination: Destination
    save_model: PathLike | None = None

    def open(
        self, points: Sequence[PathLike], dim: int, also: PathLike | None = None
    ) -> PointSource:
        """The points, unless their map could not be written. `also` is another input."""
        check_outputs([self.destination.path, self.save_model], [*points, also])
        source = open_points(points, self.read)
        check_map(source, self.destination, dim)
        return source

    def finish(self, source: PointSource, model: Model, drawn: Drawn) -> dict[str, Any]:
        """Write the outputs. Gives the summary, with the error on the draw's evidence."""
        with all_or_none(), ThreadPoolExecutor(1) as aside:
            estimating = aside.submit(estimate_error, model, drawn.evidence)
            if self.save_model is not None:
                save_model(self.save_model, model)
            summary = as_json(project_source(source, model, self.destination, self.workers))
            estimate = estimating.result()
        suffix = "" if model.features else "_m"
        if estimate.scales:
            least, greatest = (scale._asdict() for scale in estimate.scales)
            summary |= {"least_scale": least, "greatest_scale": greatest}
        # Pairs of a row with itself are in the estimate's mean, as zeros.
        return summary | {
            f"rmse{suffix}": estimate.rmse / drawn.paired**0.5,
            "neighbour_relative_error": estimate.neighbour_error,
            f"neighbour_distance{suffix}": estimate.neighbour_distance,
        }
