"""What `mpse` and `simulate` say about their results."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mlpmds_cli.io.points.names import list_names
from mlpmds_cli.mpse.diagnostics.determinacy import Doubt
from mlpmds_cli.mpse.result import Reconstruction
from mlpmds_cli.results import optional
from mlpmds_cli.units import format_count

_MOST_LISTED = 10
_POOR_STRESS = 0.1
_REASONS = {
    Doubt.MISFIT: "no cameras were found that explain their keypoints; check that nothing moved "
    "between the views, and that an id is the same point in all of them",
    Doubt.UNSEEN: "no view shows them, so they have no position",
    Doubt.SEEN_ONCE: "they are seen once, so their depth is unknown and set to the middle",
    Doubt.DISPUTED: "their views disagree, and too few agree to tell which are right",
    Doubt.NO_DEPTH: "their views look in too nearly the same direction to give their depth",
    Doubt.DISCONNECTED: "they are disconnected from the largest group of views, so their place "
    "against it is arbitrary; match points between the groups",
    Doubt.WEAK_LINK: "they are only weakly linked to the largest group of views, and can hinge "
    "or flip; match at least four points off a plane between the groups",
    Doubt.FEW_DIRECTIONS: "the views have too few distinct directions, and other shapes fit as "
    "well; add a view from another direction",
}
_TWO_VIEWS = (
    "two views do not fix the angle between them, so the depth may be sheared and stretched; "
    "add a third view, or give `projections`"
)
_FEW_PHOTOGRAPHS = (
    "these photographs fit other focal lengths and shapes as well; add one from another place and "
    "direction, or give `focal_length`"
)


@dataclass(frozen=True)
class ViewFit:
    view: str
    stress: float
    scale: float | None = optional()
    focal_length: float | None = optional()


class WrongMatch(NamedTuple):
    view: str
    point: str


class CloudSummary(NamedTuple):
    """The summary of `mpse`. `undetermined` counts the points by the label of their doubt."""

    input: str
    projections: str
    camera_model: str
    points: int
    determined: int
    undetermined: dict[str, int]
    stress: float
    stress_without_wrong_matches: float
    views: list[ViewFit]
    wrong_matches: list[WrongMatch]
    mirror_open: bool
    suggests_scales: bool
    suggests_perspective: bool
    converged: bool
    share_of_pairs_fitted: float
    share_of_pairs_scored: float
    warnings: list[str]
    solver_cpu_seconds: float


class SimulationSummary(NamedTuple):
    points: int
    views: int
    keypoints: int
    wrong_matches: int

    def describe(self) -> str:
        points, views, keypoints, wrong = self
        of_them = f", {wrong:,} of them wrong" if wrong else ""
        return f"Generated {keypoints:,} keypoints of {points:,} points in {views} views{of_them}."


def cautions(
    result: Reconstruction,
    view_ids: list[str],
    fixed: bool,
    keypoints: bool,
    focal_length: float | None,
) -> list[str]:
    """One line for each way in which the shape may be wrong whatever its stress."""
    lines, reasons = [], dict(_REASONS)
    if result.cameras:
        reasons[Doubt.FEW_DIRECTIONS] = _FEW_PHOTOGRAPHS
        if focal_length:
            reasons[Doubt.MISFIT] = (
                f"no cameras with a focal length of {focal_length:g} explain their keypoints; give "
                "`focal_length` in pixels (mm x image width / sensor width) or leave it out, and "
                "check that nothing moved and that an id is the same point in all views"
            )
        reasons[Doubt.NO_DEPTH] = "their views are too close together to give their depth"
    elif fixed:
        reasons[Doubt.MISFIT] += "; for photographs, leave out `projections`"
    elif len(view_ids) == 2:
        reasons[Doubt.FEW_DIRECTIONS] = _TWO_VIEWS
    if not (fixed or result.cameras) and 2 * np.count_nonzero(
        result.doubts == Doubt.NO_DEPTH
    ) > len(result.doubts):
        reasons[Doubt.NO_DEPTH] += "; `projections` holds the views apart"
    apart = [view_ids[view] for view in np.flatnonzero(result.doubtful_views)]
    for doubt, reason in reasons.items():
        if count := np.count_nonzero(result.doubts == doubt):
            line = f"{count:,} of {len(result.doubts):,} points are not determined: {reason}"
            if apart and doubt in (Doubt.DISCONNECTED, Doubt.WEAK_LINK):
                line += f" (views apart: {list_names(apart)})"
            lines.append(line)
    if Doubt.MISFIT in result.doubts and not result.determined.any():
        return lines
    if result.cameras and apart:
        lines.append(f"the cameras of these views are not determined: {list_names(apart)}")
    if keypoints and result.kept_stress > _POOR_STRESS:
        check = "the projections and " * fixed
        lines.append(f"no one shape fits these keypoints well; check {check}the points' matches")
    if result.suggests_zoom:
        lines.append("the views seem to differ in zoom or in unit; try `fit_scales`")
    if result.suggests_perspective:
        lines.append(
            "the residuals suggest perspective cameras; this model is orthographic, so the shape "
            "is somewhat bent"
        )
    if not result.converged:
        lines.append("the fit stopped at its limit of passes while the stress was still falling")
    return lines


def describe(summary: CloudSummary) -> str:
    """The summary of the `mpse` stage as a few lines."""
    views, wrong = summary.views, summary.wrong_matches
    without = f", or {summary.stress_without_wrong_matches:.6g} without the wrong matches"
    through = (
        "pinhole cameras"
        if summary.camera_model == "pinhole"
        else f"{summary.projections} projections"
    )
    lines = [
        f"Embedded {format_count(summary.points, 'point')} from {len(views)} views with "
        f"{through}; {summary.determined:,} determined.",
        *_model_lines(summary),
        f"Stress {summary.stress:.6g}{without if wrong else ''}.",
        *_view_lines(views),
    ]
    if wrong:
        named = [f"point {each.point} in view {each.view}" for each in wrong[:_MOST_LISTED]]
        lines.append(
            f"Wrong matches left out of the fit: {len(wrong):,} (`plain` keeps them; the column "
            f"wrong_in lists all): {list_names(named)}{', ...' * (len(wrong) > len(named))}"
        )
    if (fitted := summary.share_of_pairs_fitted) < 1:
        scored = summary.share_of_pairs_scored
        how = "is that of all" if scored == 1 else f"is estimated from another {100 * scored:.3g}%"
        lines.append(
            f"Fitted every point on a random {100 * fitted:.3g}% of the pairs; the stress {how}."
        )
    if summary.mirror_open:
        lines.append("The mirror image fits these views as well; `mirror` gives it.")
    elif summary.camera_model == "pinhole":
        lines.append("The handedness is true if v runs down the images; `mirror` gives the other.")
    return "\n".join(lines)


def _model_lines(summary: CloudSummary) -> list[str]:
    if summary.camera_model == "orthographic":
        return []
    found = "each view has a scale of its own"
    if lengths := [view.focal_length for view in summary.views if view.focal_length]:
        span = " to ".join(dict.fromkeys(f"{each:.5g}" for each in (min(lengths), max(lengths))))
        found = f"the views are in perspective, with a focal length of {span}"
    return [f"In this fit {found}, so the cloud's size is open."]


def _view_lines(views: list[ViewFit]) -> list[str]:
    shown = views
    if len(views) > _MOST_LISTED:
        shown = sorted(views, key=lambda view: -np.nan_to_num(view.stress))[: _MOST_LISTED // 2]
    lines = [
        f"  view {list_names([view.view])}: stress {view.stress:.4g}"
        + (f", scale {view.scale:.4g}" if view.scale is not None else "")
        for view in shown
    ]
    if len(shown) < len(views):
        lines.append(f"  and {len(views) - len(shown)} views of less stress; `json` lists all")
    return lines
