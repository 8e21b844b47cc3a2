"""`eval` for a cloud: its distance from the true one."""

from dataclasses import replace

import numpy as np

from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.artifacts.records import read_record
from mlpmds_cli.io.files.streams import PathLike, input_name
from mlpmds_cli.io.multiview.clouds import Cloud, read_cloud
from mlpmds_cli.quality.cloud import (
    CloudComparison,
    align,
    chamfer_distance,
    diameter,
    in_same_order,
    transformed,
)
from mlpmds_cli.quality.truth import euclidean
from mlpmds_cli.units import format_count


def compare_clouds(
    cloud_path: PathLike,
    reference_path: PathLike,
    alignment: str | None = None,
    encoding: str | None = None,
) -> CloudComparison:
    """Align the cloud on the points whose ids match, and measure it in the reference's unit.

    By default the alignment is rigid, unless the cloud records views that leave its size open.
    """
    if alignment is None:
        record = read_record(cloud_path)
        model = record.details.get("camera_model") if record else None
        alignment = "similarity" if model in ("zoom", "pinhole") else "rigid"
    name, other = input_name(cloud_path), input_name(reference_path)
    whole = read_cloud(cloud_path, encoding), read_cloud(reference_path, encoding)
    cloud, reference = map(_placed, whole)
    own, theirs = _matching(cloud, reference, name, other)
    truth = reference.positions[:, theirs]
    if not (cloud.named and reference.named) and not (
        _counts_rows(*whole) and in_same_order(cloud.positions[:, own], truth, alignment)
    ):
        raise MlpmdsError(
            f"{name if reference.named else other} has no ids, and its rows are not the points of "
            f"{other if reference.named else name} in their order; give it a column `point`"
        )
    transform = align(cloud.positions[:, own], truth, alignment)
    moved = transformed(transform, cloud.positions)
    distances = euclidean(moved[:, own], truth)
    width = diameter(reference.positions)
    summary = CloudComparison(
        alignment=alignment,
        points=len(own),
        unmatched_in_cloud=len(cloud.ids) - len(own),
        unmatched_in_reference=len(reference.ids) - len(own),
        mean_distance=float(distances.mean()),
        median_distance=float(np.median(distances)),
        max_distance=float(distances.max()),
        chamfer_distance=chamfer_distance(moved, reference.positions),
        diameter=width,
        mean_distance_over_diameter=float(distances.mean() / width) if width else None,
        mirrored=bool(np.linalg.det(transform) < 0),
        transform=transform,
    )
    if cloud.determined is not None and 0 < (sure := cloud.determined[own]).sum() < len(own):
        mean = float(distances[sure].mean())
        return replace(summary, determined=int(sure.sum()), mean_distance_of_determined=mean)
    return summary


def _placed(cloud: Cloud) -> Cloud:
    rows = np.flatnonzero(~np.isnan(cloud.positions[0]))
    determined = None if cloud.determined is None else cloud.determined[rows]
    ids = [cloud.ids[row] for row in rows.tolist()]
    return Cloud(ids, cloud.positions[:, rows], determined, cloud.named)


def _counts_rows(cloud: Cloud, reference: Cloud) -> bool:
    """Whether ids can be row numbers from 0. Ids from 1 would pair each point with the next."""
    ours, theirs = set(cloud.ids), set(reference.ids)
    return ours <= theirs or (cloud.named != reference.named and theirs <= ours)


def _matching(cloud: Cloud, reference: Cloud, name: str, other: str) -> tuple[list[int], list[int]]:
    """The rows, in each, of the points that both have."""
    dim = len(cloud.positions)
    if dim != len(reference.positions):
        raise MlpmdsError(f"{name} has {dim} dimensions and {other} {len(reference.positions)}")
    rows = {point: row for row, point in enumerate(reference.ids)}
    own = [row for row, point in enumerate(cloud.ids) if point in rows]
    if len(own) <= dim:
        raise MlpmdsError(
            f"{name} and {other} have {format_count(len(own), 'point id')} in common (they start "
            f"{cloud.ids[0]!r} and {reference.ids[0]!r}); aligning them needs {dim + 1}"
        )
    return own, [rows[cloud.ids[row]] for row in own]
