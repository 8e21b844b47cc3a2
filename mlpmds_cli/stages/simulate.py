"""A cloud in, generated views of it out."""

from typing import Any

import numpy as np

from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.files.streams import PathLike, all_or_none, check_outputs
from mlpmds_cli.io.formats.tables import write_table
from mlpmds_cli.io.formats.writers import output_format
from mlpmds_cli.io.multiview.clouds import projection_table, read_cloud, read_projections
from mlpmds_cli.io.multiview.id_tables import numbered
from mlpmds_cli.io.multiview.views import Keypoints, keypoint_table
from mlpmds_cli.mpse.cameras import standard_projections
from mlpmds_cli.mpse.settings import SimulationSettings
from mlpmds_cli.mpse.simulation import simulate_views
from mlpmds_cli.settings import DEFAULT_SEED
from mlpmds_cli.stages.mpse import projection_file


def simulate(
    cloud: PathLike,
    output: PathLike,
    projections: str | None = None,
    save_projections: PathLike | None = None,
    settings: SimulationSettings | None = None,
    seed: int = DEFAULT_SEED,
    table_format: str | None = None,
    encoding: str | None = None,
) -> dict[str, Any]:
    """Write the keypoints of views of a cloud. `projections` is a file or a standard set's name."""
    settings = settings or SimulationSettings()
    output_format(output, table_format)
    if save_projections is not None:
        output_format(save_projections)
    check_outputs([output, save_projections], [cloud, projection_file(projections)])
    ids, positions, *_ = read_cloud(cloud, encoding)
    placed = np.flatnonzero(~np.isnan(positions[0]))
    view_ids, given, dim = numbered(settings.views), None, len(positions)
    if file := projection_file(projections):
        view_ids, given = read_projections(file, settings.view_dim, dim, encoding)
    elif projections:
        given = standard_projections(projections, settings.views, settings.view_dim, dim)
    views = simulate_views(positions[:, placed], settings, given, seed)
    if not len(views.point):
        raise MlpmdsError("no view sees any point; raise `visible`")
    keypoints = Keypoints(view_ids, ids, views.view, placed[views.point], views.image)
    with all_or_none():
        if save_projections is not None:
            write_table(save_projections, projection_table(view_ids, views.projections), None)
        write_table(output, keypoint_table(keypoints), None, table_format)
    return {
        "points": len(placed),
        "views": len(view_ids),
        "keypoints": len(views.point),
        "wrong_matches": int(views.wrong.sum()),
    }
