"""What `design` found, as a decision."""

import math

from mlpmds_cli.design.designer import Candidate, DesignSummary
from mlpmds_cli.report.wording import Section, as_text
from mlpmds_cli.units import format_length

_KEPT = {"angles": " Angles are true.", "areas": " Areas are true."}
# Errors below this share are the rounding of the measurement.
_NOISE = 1e-8


def describe_design(summary: DesignSummary) -> str:
    """The bound, the table of rivals, and which CRS to use."""
    ours = summary.designed
    figures = ours.figures
    bound = f"Every length measured in this region is true to {_bound(figures.scale_error)}."
    sentences = [
        f"That is checked through PROJ at {summary.checked_points:,} points of the region."
    ]
    if figures.line_error > max(figures.scale_error, _NOISE):
        sentences.append(
            "A straight line that leaves the region on its way, as over a sea, is off by up to "
            f"about {_bound(figures.line_error)}."
        )
    if not ours.proj:
        sentences.append(
            "Outside the region the error grows fast, and past a margin the CRS fails."
        )
    if summary.keep == "distances":
        bound = f"Distances are off by {format_length(figures.rmse_m)} RMS. {bound}"
    rivals = [summary.rival, None if ours.proj else summary.standard, *summary.registered]
    table = [["worst error of", "scale", "area", "angle", "straight line", "RMS distance"]]
    table += [_row(f"this CRS: {ours.name}", ours), *(_row(_name(x), x) for x in rivals if x)]
    sections = [Section(bound + _KEPT.get(summary.keep, ""), sentences, table)]
    if ours.proj:
        sections.append(Section(ours.proj))
    return as_text([*sections, Section(_advice(summary))])


def _advice(summary: DesignSummary) -> str:
    use, ours = summary.use, summary.designed
    if use is None and ours.proj:
        return "Use this CRS. It is a standard projection, which any GIS reads."
    if use is None:
        return "Use this CRS. For a Shapefile or a web map, `standard` gives an ordinary one."
    if use is summary.rival:
        return f"Keep {_name(use)}: a new CRS would gain little."
    if use.code:
        return f"Use {_name(use)}: it is nearly as good, and others know it."
    return f"Use `standard`: the {use.name} is nearly as good, and any GIS reads it."


def _name(candidate: Candidate) -> str:
    return f"{candidate.code or ''} {candidate.name}".strip()


def _row(name: str, candidate: Candidate) -> list[str]:
    figures = candidate.figures
    angle = figures.angle_error_degrees
    return [
        name if len(name) <= 44 else name[:43] + "…",
        _bound(figures.scale_error),
        _bound(figures.area_error) if figures.area_error > 10 * _NOISE else "0",
        f"{_rounded_up(angle)}°" if math.radians(angle) > 10 * _NOISE else "0",
        _bound(figures.line_error),
        format_length(figures.rmse_m),
    ]


def _bound(share: float) -> str:
    return f"{_rounded_up(100 * max(share, _NOISE))}%"


def _rounded_up(value: float) -> str:
    """To two figures. A bound that was rounded down would be false."""
    decimals = max(1 - math.floor(math.log10(value)), 0)
    return f"{math.ceil(value * 10**decimals - 1e-9) / 10**decimals:,.{decimals}f}"
