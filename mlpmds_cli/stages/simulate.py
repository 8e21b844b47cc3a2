"""A cloud in, generated views of it out."""

import numpy as np

from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.files.streams import PathLike, all_or_none
from mlpmds_cli.io.formats.writers import output_format, write_table
from mlpmds_cli.io.multiview.clouds import projection_table, read_cloud, read_projections
from mlpmds_cli.io.multiview.id_tables import numbered
from mlpmds_cli.io.multiview.views import Keypoints, keypoint_table
from mlpmds_cli.mpse.cameras import standard_projections
from mlpmds_cli.mpse.settings import STANDARD_PROJECTIONS, SimulationSettings
from mlpmds_cli.mpse.simulation import simulate_views
from mlpmds_cli.report.cloud_advice import SimulationSummary
from mlpmds_cli.settings import DEFAULT_SEED, Destination
from mlpmds_cli.stages.mpse import check_files


def simulate(
    cloud: PathLike,
    destination: Destination,
    projections: str | None = None,
    save_projections: PathLike | None = None,
    settings: SimulationSettings | None = None,
    seed: int = DEFAULT_SEED,
    encoding: str | None = None,
) -> SimulationSummary:
    """Write the keypoints of views of a cloud. `projections` is a file or a standard set's name."""
    settings = settings or SimulationSettings()
    output_format(destination.path, destination.table_format)
    check_files([cloud], destination.path, projections, save_projections)
    ids, positions, *_ = read_cloud(cloud, encoding)
    placed = np.flatnonzero(~np.isnan(positions[0]))
    view_ids, given, dim = numbered(settings.views), None, len(positions)
    if projections in STANDARD_PROJECTIONS:
        given = standard_projections(projections, settings.views, settings.view_dim, dim)
    elif projections:
        view_ids, given = read_projections(projections, settings.view_dim, dim, encoding)
    views = simulate_views(positions[:, placed], settings, given, seed)
    if not len(views.point):
        raise MlpmdsError("no view sees any point; raise `visible`")
    keypoints = Keypoints(view_ids, ids, views.view, placed[views.point], views.image)
    with all_or_none():
        if save_projections is not None:
            write_table(save_projections, projection_table(view_ids, views.projections), None)
        write_table(destination.path, keypoint_table(keypoints), None, destination.table_format)
    return SimulationSummary(len(placed), len(view_ids), len(views.point), int(views.wrong.sum()))
