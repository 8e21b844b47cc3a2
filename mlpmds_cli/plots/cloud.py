"""A cloud, and what each of its views shows of it."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from mlpmds_cli.arrays import Bools, Floats
from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.artifacts.records import Record
from mlpmds_cli.io.multiview.clouds import CLOUD_AXES, Cloud
from mlpmds_cli.mpse.result import Cameras
from mlpmds_cli.plots import style
from mlpmds_cli.units import format_count

_MOST_VIEWS = 6
_MOST_POINTS = 20_000
_MOST_NAMED = 30


def draw_cloud(points: Cloud, record: Record, title: str | None) -> Figure:
    """The cloud beside its projections. A point has one colour throughout, by its height."""
    projections, view_ids = np.array(record.details["projections"]), record.details["views"]
    cloud, sure = points.positions, points.determined
    if sure is None or not points.named or len(cloud) != projections.shape[2]:
        raise MlpmdsError("the cloud has lost some of its columns; make it again")
    far = _far_points(cloud, sure) & ("cameras" in record.details)
    rows = np.flatnonzero(~np.isnan(cloud[0]) & ~far)
    rows = np.sort(np.random.default_rng(0).permutation(rows)[:_MOST_POINTS])
    shown = np.unique(np.linspace(0, len(view_ids) - 1, _MOST_VIEWS).round().astype(int))
    columns = -(-len(shown) // 2)
    if title is None:
        title = f"{format_count(len(sure), 'point')} from {len(view_ids)} views"
    figure = style.new_figure(
        5.6 + 2.7 * columns, 6.4, title, _subtitle(record, sure, len(rows), far)
    )
    lines = -(-len(shown) // columns)
    grid = figure.add_gridspec(lines, 1 + columns, width_ratios=[2, *[1] * columns])
    names = [points.ids[row] for row in rows] if len(rows) <= _MOST_NAMED else []
    cloud, sure = cloud[:, rows], sure[rows]
    heights = cloud[:3][-1]

    main = figure.add_subplot(grid[:, 0], projection="3d" if len(cloud) > 2 else None)
    _scatter(main, cloud[:3], heights, sure, names, size=2)
    main.set(**{f"{axis}label": axis for axis in CLOUD_AXES[: len(cloud[:3])]})
    main.locator_params(nbins=4)
    for place, view in enumerate(shown):
        panel = figure.add_subplot(
            grid[place // columns, 1 + place % columns], xticks=[], yticks=[]
        )
        image = (projections[view] @ cloud)[:2]
        # A view of one dimension is spread out by height, or its points would hide each other.
        image = image if len(image) > 1 else np.vstack([image, heights])
        if "cameras" in record.details:
            image = _photograph(record, view, cloud)
            panel.invert_yaxis()
        _scatter(panel, image, heights, sure, names if len(shown) == 2 else [])
        stress = record.details["view_stress"][view]
        caption = "" if stress is None else f", stress {stress:.2g}"
        panel.set_title(f"View {style.label(view_ids[view])}{caption}")
        panel.spines[:].set_visible(True)
    return figure


def _far_points(cloud: Floats, sure: Bools) -> Bools:
    """(N,) the undetermined points that would squeeze the rest into a corner, as a skyline does."""
    if not sure.any():
        return sure
    radii = np.linalg.norm(cloud - cloud[:, sure].mean(axis=1, keepdims=True), axis=0)
    return radii > 2 * radii[sure].max()


def _photograph(record: Record, view: int, cloud: Floats) -> Floats:
    """The cloud as a pinhole camera shows it, with NaN behind the camera and outside the image."""
    cameras = Cameras(**{name: np.array(each) for name, each in record.details["cameras"].items()})
    image, (low, high) = cameras.project(view, cloud), np.array(record.details["image_bounds"])
    inside = (np.abs(image.T - (low + high) / 2) < 0.55 * (high - low)).all(axis=1)
    depths = cameras.poses[view, 2, :3] @ cloud + cameras.poses[view, 2, 3]
    return np.where(inside & (depths > 0), image, np.nan)


def _subtitle(record: Record, sure: Bools, drawn: int, far: Bools) -> str:
    parts = [f"Stress {record.details['stress']:.3g}"]
    if not sure.any():
        parts.append("the views do not determine this shape")
    elif not sure.all():
        parts.append(f"red crosses: {np.count_nonzero(~sure):,} not determined")
    if far.any():
        parts.append(f"{np.count_nonzero(far):,} of them too far away to draw")
    if record.details["mirror_open"]:
        parts.append("the mirror image fits as well")
    if drawn == _MOST_POINTS < len(sure):
        parts.append(f"{drawn:,} points drawn")
    return "; ".join(parts)


def _scatter(
    axes: Any, points: Floats, heights: Floats, sure: Bools, names: list[str], size: float = 1
) -> None:
    area = size * np.clip(2500 / max(len(sure), 1), 0.4, 14)
    plain = sure | ~sure.any()
    look = {"cmap": style.SEQUENTIAL, "linewidths": 0, "rasterized": len(sure) > 2000}
    look |= {"vmin": heights[plain].min(), "vmax": heights[plain].max()}
    axes.scatter(*points[:, plain], c=heights[plain], s=area, **look)
    if not plain.all():
        axes.scatter(*points[:, ~plain], c=style.PALETTE[3], s=area, marker="x", linewidths=0.7)
    for name, place in zip(names, points.T, strict=False):
        if np.isfinite(place).all():
            axes.text(*place, " " + style.label(name), size=7)
    axes.set_aspect("equal", adjustable="box" if len(points) == 3 else "datalim")
