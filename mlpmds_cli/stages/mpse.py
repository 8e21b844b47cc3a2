"""Views in, a cloud out."""

import logging
import time
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import pyarrow as pa

from mlpmds_cli.arrays import Floats
from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.artifacts.records import Record
from mlpmds_cli.io.files.paths import extension
from mlpmds_cli.io.files.streams import PathLike, all_or_none, check_outputs, input_name
from mlpmds_cli.io.formats.columns import text_column, to_arrow, to_numpy, to_table
from mlpmds_cli.io.formats.ply import write_ply
from mlpmds_cli.io.formats.writers import output_format, write_table
from mlpmds_cli.io.multiview.clouds import (
    CLOUD_AXES,
    camera_table,
    match_projections,
    projection_table,
    read_projections,
)
from mlpmds_cli.io.multiview.id_tables import id_column
from mlpmds_cli.io.multiview.views import Keypoints, ViewMatrices, read_views
from mlpmds_cli.mpse.cameras import standard_projections
from mlpmds_cli.mpse.diagnostics.determinacy import Doubt
from mlpmds_cli.mpse.distances import embed_distances
from mlpmds_cli.mpse.keypoints import embed_keypoints
from mlpmds_cli.mpse.result import Reconstruction, check_dimensions
from mlpmds_cli.mpse.settings import MIN_LIKELIHOOD, STANDARD_PROJECTIONS, MpseSettings
from mlpmds_cli.report.cloud_advice import CloudSummary, ViewFit, WrongMatch, cautions
from mlpmds_cli.results import as_json
from mlpmds_cli.settings import DEFAULT_SEED, Destination

log = logging.getLogger(__name__)

_GREY, _RED = (190, 196, 204), (201, 56, 74)


def mpse(
    views: Sequence[PathLike],
    destination: Destination,
    projections: str | None = None,
    save_projections: PathLike | None = None,
    settings: MpseSettings | None = None,
    seed: int = DEFAULT_SEED,
    jobs: int | None = None,
    encoding: str | None = None,
    min_likelihood: float = MIN_LIKELIHOOD,
) -> CloudSummary:
    """Embed the views and write the cloud. `projections` is a file or a standard set's name."""
    settings = settings or MpseSettings()
    output, table_format = destination.path, destination.table_format
    check_dimensions(settings)
    as_ply = table_format is None and extension(output) == ".ply"
    if not as_ply:
        output_format(output, table_format)
    elif settings.dim != 3:
        raise MlpmdsError(f"PLY holds three dimensions, not {settings.dim}; write Parquet or CSV")
    check_files(views, output, projections, save_projections)
    data = read_views(views, settings.view_dim, encoding, min_likelihood)
    if len(data.view_ids) < 2:
        raise MlpmdsError(
            f"{input_name(views[0])} holds one view; give a column `view`, or one file a view"
        )
    given = _fixed_projections(projections, data.view_ids, settings, encoding)
    started = time.process_time()
    if isinstance(data, Keypoints):
        result = embed_keypoints(data.view, data.point, data.image, given, settings, seed, jobs)
    else:
        result = embed_distances(data.matrices, data.points, given, settings, seed)
    seconds = time.process_time() - started
    summary = _summary(data, result, given is not None, settings.focal_length, seconds)
    for caution in summary.warnings:
        log.warning("%s", caution)

    table = _cloud_table(data, result)
    with all_or_none():
        if save_projections is not None and result.cameras:
            write_table(save_projections, camera_table(data.view_ids, result.cameras), None)
        elif save_projections is not None:
            write_table(save_projections, projection_table(data.view_ids, result.projections), None)
        if as_ply:
            write_ply(output, _ply_columns(table))
        else:
            chosen = asdict(settings) | {"projections": projections}
            record = Record("cloud", chosen, seed, _details(data, result))
            write_table(output, table, record, table_format)
    return summary


def check_files(
    inputs: Sequence[PathLike], output: PathLike, projections: str | None, saved: PathLike | None
) -> None:
    """Refuse outputs that cannot be written. `projections` is an input, unless it names a set."""
    if saved is not None:
        output_format(saved)
    file = None if projections in STANDARD_PROJECTIONS else projections
    check_outputs([output, saved], [*inputs, file])


def _fixed_projections(
    projections: str | None, view_ids: list[str], settings: MpseSettings, encoding: str | None
) -> Floats | None:
    if projections is None:
        return None
    if projections in STANDARD_PROJECTIONS:
        return standard_projections(projections, len(view_ids), settings.view_dim, settings.dim)
    ids, matrices = read_projections(projections, settings.view_dim, settings.dim, encoding)
    return matrices[match_projections(ids, view_ids, input_name(projections))]


def _cloud_table(data: Keypoints | ViewMatrices, result: Reconstruction) -> pa.Table:
    placed = result.views > 0
    wrong_in: list[str | None] = [None] * len(placed)
    for view, point in result.wrong.T.tolist():
        wrong_in[point] = ", ".join(filter(None, [wrong_in[point], data.view_ids[view]]))
    axes = zip(CLOUD_AXES, result.cloud, strict=False)
    return to_table(
        {
            "point": id_column(data.point_ids),
            **{name: to_arrow(values, placed) for name, values in axes},
            "views": result.views,
            "residual": to_arrow(result.residuals, placed),
            "determined": result.determined,
            "doubt": text_column(Doubt.labels()).take(to_arrow(result.doubts)),
            "wrong_in": text_column(wrong_in),
        }
    )


def _ply_columns(table: pa.Table) -> dict[str, np.ndarray]:
    """The placed points, red where they are not determined. PLY has no text and no long ids."""
    values = {name: to_numpy(table[name]) for name in table.column_names[:7]}
    colours = np.where(values["determined"][:, None], _GREY, _RED).astype(np.uint8)
    columns = {axis: values[axis] for axis in "xyz"}
    columns |= zip(("red", "green", "blue"), colours.T, strict=True)
    columns |= {"residual": values["residual"], "views": values["views"].astype(np.int32)}
    columns["determined"] = values["determined"].astype(np.uint8)
    if values["point"].dtype.kind == "i" and np.abs(values["point"]).max() < 2**31:
        columns["point"] = values["point"].astype(np.int32)
    return {name: column[values["views"] > 0] for name, column in columns.items()}


def _details(data: Keypoints | ViewMatrices, result: Reconstruction) -> dict[str, Any]:
    details = {
        "camera_model": result.model,
        "stress": result.stress,
        "mirror_open": result.mirror_open,
        "views": data.view_ids,
        "view_stress": [
            None if np.isnan(value) else value for value in result.view_stress.tolist()
        ],
        "projections": result.projections,
    }
    if result.cameras and isinstance(data, Keypoints):
        bounds = [data.image.min(axis=1).tolist(), data.image.max(axis=1).tolist()]
        details |= {"cameras": as_json(result.cameras), "image_bounds": bounds}
    return details


def _summary(
    data: Keypoints | ViewMatrices,
    result: Reconstruction,
    fixed: bool,
    focal_length: float | None,
    seconds: float,
) -> CloudSummary:
    blank = [None] * len(data.view_ids)
    scales = result.scales.tolist() if result.model == "zoom" else blank
    focal_lengths = result.cameras.focal_lengths.tolist() if result.cameras else blank
    return CloudSummary(
        input="keypoints" if isinstance(data, Keypoints) else "matrices",
        projections="fixed" if fixed else "variable",
        camera_model=result.model,
        points=len(data.point_ids),
        determined=int(result.determined.sum()),
        undetermined=Doubt.tally(result.doubts),
        stress=result.stress,
        stress_without_wrong_matches=result.kept_stress,
        views=list(map(ViewFit, data.view_ids, result.view_stress.tolist(), scales, focal_lengths)),
        wrong_matches=[
            WrongMatch(data.view_ids[view], data.point_ids[point])
            for view, point in result.wrong.T.tolist()
        ],
        mirror_open=result.mirror_open,
        suggests_scales=result.suggests_zoom,
        suggests_perspective=result.suggests_perspective,
        converged=result.converged,
        share_of_pairs_fitted=result.fitted_share,
        share_of_pairs_scored=result.scored_share,
        warnings=cautions(result, data.view_ids, fixed, isinstance(data, Keypoints), focal_length),
        solver_cpu_seconds=seconds,
    )
