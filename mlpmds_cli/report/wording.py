"""What `eval` found in sentences and tables, for the terminal and the HTML page alike."""

import math
import textwrap
from collections.abc import Callable, Sequence
from typing import NamedTuple

from mlpmds_cli.io.points.names import list_names
from mlpmds_cli.quality.cloud import CloudComparison
from mlpmds_cli.quality.figures import Band, Errors
from mlpmds_cli.quality.groups import GroupErrors
from mlpmds_cli.quality.reference import MapComparison
from mlpmds_cli.quality.rivals import THIS_MAP, YOUR_CRS
from mlpmds_cli.quality.score import DistortionSummary, Evaluation, OutsideErrors, PairError, Score
from mlpmds_cli.quality.truth import GroundTruth
from mlpmds_cli.units import format_count, format_length

LengthFormat = Callable[[float], str]

# A map whose best scale is further from 1 than this is probably in another unit.
_ODD_SCALE = 0.25
_TEXT_WIDTH = 100
# An alternative whose error is within this factor is as good.
_NEARLY = 1.1
_SHOWN_GROUPS = 30
_SHORT_NAMES = {"Web Mercator": "Mercator", YOUR_CRS: YOUR_CRS}


class Section(NamedTuple):
    """A heading, some sentences, and a table whose first row is its header."""

    title: str
    sentences: Sequence[str] = ()
    table: Sequence[Sequence[str]] = ()


def format_share(share: float) -> str:
    """A share as a percentage to three figures, never in powers of ten."""
    if not math.isfinite(share):
        return "-"
    if abs(share) < 1e-9:
        return "0%"
    decimals = max(2 - math.floor(math.log10(abs(share) * 100)), 1)
    return f"{share * 100:,.{decimals}f}".rstrip("0").removesuffix(".") + "%"


def length_format(unit: str) -> LengthFormat:
    """How to write lengths in this unit: metres and their multiples, or bare numbers."""
    write = format_length if unit == "m" else "{:,.4g}".format
    return lambda value: write(value) if math.isfinite(value) else "-"


def score_sections(summary: Evaluation, truth: GroundTruth | None) -> list[Section]:
    """All that a summary has to say. A map without a ground truth has only its reference."""
    length, sections = length_format(summary.unit), []
    if truth and (score := summary.score):
        error = _estimate(score.ours.errors.rmse_m, score.rmse_interval_m, length)
        sentences = _overview(summary, score, truth, length) + _cautions(
            summary, score, truth, length
        )
        sections = [
            Section(f"RMS distance error {error}", sentences),
            _comparison(score, length),
            _bands(score, length),
            Section("Worst pairs", table=_pair_table(score.worst_pairs, truth, length)),
        ]
        if summary.groups:
            sections.append(_groups(summary.groups, str(summary.by), length))
        if score.outside:
            sections.append(_outside(score.outside, score.outside_rows, truth, length))
        if score.distortion:
            sections.append(_distortion(score.distortion))
    if summary.reference:
        sections.append(_reference(summary.reference, length))
    if summary.score and summary.score.rivals:
        sections.append(Section("Advice", [_advice(summary.score)]))
    return sections


def as_text(sections: list[Section]) -> str:
    """Sections for a terminal."""
    return "\n\n".join(
        "\n".join([title, *map(_paragraph, sentences), *_aligned(table)])
        for title, sentences, table in sections
    )


def _paragraph(sentence: str) -> str:
    return textwrap.fill(sentence, _TEXT_WIDTH, initial_indent="  ", subsequent_indent="  ")


def _aligned(table: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return [
        "  ".join(["", row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])])
        for row in table
    ]


def _estimate(value: float, interval: list[float], length: LengthFormat) -> str:
    low, high = interval
    return length(value) + (f" (95% interval {length(low)} to {length(high)})" * (low < high))


def _overview(
    summary: Evaluation, score: Score, truth: GroundTruth, length: LengthFormat
) -> list[str]:
    pairs = f"all {format_count(math.comb(score.scored_rows, 2), 'pair')}"
    if not score.all_pairs:
        pairs = f"{score.ours.errors.pairs:,} pairs that are weighed to stand for {pairs}"
    source = f"{truth.name} from {list_names(summary.coordinate_columns)}"
    weights = f", weighted by {summary.weight_column}" if summary.weight_column else ", unweighted"
    domain = " in the domain" if score.outside else ""
    rows = "points spread over the shapes" if summary.of_shapes else "rows"
    if summary.of_shapes and not summary.weight_column:
        weights = ", weighted by area and length"
    sentences = [f"On {pairs} of {score.scored_rows:,} {rows}{domain}, against {source}{weights}."]
    if truth.metres_per_unit and not truth.unit:
        sentences.append(
            "The map was not made from these places. Lengths are in its own unit, which fits them "
            f"best as {format_length(truth.metres_per_unit)}."
        )
    if (near := score.ours.neighbours).errors.pairs:
        sentences.append(
            f"Nearest neighbours, typically {length(near.median_distance_m)} apart, are off by "
            f"a median {format_share(near.errors.relative_error['p50'])}."
        )
    if math.isfinite(worst := score.ours.worst_relative_error):
        sentences.append(f"The worst relative error of any pair scored is {format_share(worst)}.")
    return sentences


def _cautions(
    summary: Evaluation, score: Score, truth: GroundTruth, length: LengthFormat
) -> list[str]:
    cautions = []
    if score.scored == "all":
        cautions.append(
            f"{score.outside_rows:,} of the rows are outside the model's domain, which leaves "
            "no pair inside it, so all rows are scored together."
        )
    if score.outside:
        rows, overall = format_count(score.outside_rows, "row"), length(score.rmse_all_rows_m)
        cautions.append(f"With the {rows} outside the domain, the error is {overall}.")
    if truth.made_for and score.own_metric:
        distances, error = truth.made_for.description, length(score.own_metric.rmse_m)
        cautions.append(f"It was made for {distances}, and is off those by {error}.")
    # Features, and places on a line, cannot help overlapping.
    if (pair := score.overlap.worst_pair) and truth.unit == "m" and summary.dim > 1:
        cautions.append(
            f"The map overlaps itself: {format_share(score.overlap.share)} of rows lie "
            f"beside a row that is truly far away. Rows {_rows(pair)} are "
            f"{length(pair.map_m)} apart on the map and {length(pair.true_m)} in truth."
        )
    if score.best_scale and abs(score.best_scale - 1) > _ODD_SCALE:
        cautions.append(
            f"The map's scale is off: multiplied by {score.best_scale:,.6g}, its error is "
            f"{length(score.rmse_at_best_scale_m)}. If it was made from other columns, name "
            "them with `features`, or with `lat_column` and `lon_column`."
        )
    if left_out := [f"{count:,} {why}" for why, count in summary.not_scored.items() if count]:
        reasons = ", ".join(left_out).replace("at_zero", "at 0/0").replace("_", " ")
        cautions.append(f"Rows not scored: {reasons}.")
    return cautions


def _comparison(score: Score, length: LengthFormat) -> Section:
    header = ["", "RMS error", "ratio", "stress", "RMS log", "median", "99%", "worst"]
    rows = [
        [
            name,
            length(method.errors.rmse_m),
            _ratio(method.errors.rmse_m, score.ours.errors.rmse_m),
            _number(method.errors.normalized_stress),
            _number(method.errors.rms_log_error),
            *(format_share(method.errors.relative_error[level]) for level in ("p50", "p99")),
            format_share(method.worst_relative_error),
        ]
        for name, method in score.methods.items()
    ]
    own = score.methods.get(YOUR_CRS)
    notes = [
        f"Alternatives{', but for your CRS,' if own and own.scale == 1 else ''} have their best "
        "scale. The last three columns are relative errors.",
        *(
            f"The {each.name} is {each.score.proj}, times {each.score.scale:.6g}."
            for each in score.rivals
            if each.score.proj
        ),
    ]
    return Section("Beside the alternatives, on the same pairs", notes, [header, *rows])


def _advice(score: Score) -> str:
    """Which map to use. Of the alternatives that are nearly as good, the user's own comes first."""
    ours = score.ours
    rivals = sorted(score.rivals, key=lambda each: each.score.errors.rmse_m)
    near = [each for each in rivals if each.score.errors.rmse_m <= _NEARLY * ours.errors.rmse_m]
    other = next((each for each in near if each.name == YOUR_CRS), rivals[0])
    ratio = _ratio(other.score.errors.rmse_m, ours.errors.rmse_m)
    times = "is no greater" if ratio == "-" else f"is {ratio} times this map's"
    if not near:
        times = "is far greater" if ratio == "-" else times
        return f"Keep this map: the RMS error of the best alternative, {other.name}, {times}."
    least_worst = min(each.score.worst_relative_error for each in rivals)
    if _NEARLY * ours.worst_relative_error < least_worst:
        return (
            f"Keep this map for its worst error, {format_share(ours.worst_relative_error)} against "
            f"{format_share(least_worst)} or more, though the RMS error of {other.name} {times}."
        )
    short, theirs = (each.neighbours.errors.mean_relative_error for each in (ours, other.score))
    if _NEARLY * short < theirs:
        return (
            f"Keep this map for short lengths, paths and buffers: nearest neighbours are off by "
            f"{format_share(short)}, against {format_share(theirs)} on {other.name}. For straight "
            f"lines between far places, the RMS error of that {times}."
        )
    return (
        f"Use {other.name} instead for distances: it is simpler, and its RMS error {times}. "
        "Areas and angles are not compared."
    )


def _groups(groups: list[GroupErrors], by: str, length: LengthFormat) -> Section:
    table = [[by, "rows", "RMS error", "median", "worst", "RMS to all rows"]]
    for each in groups[:_SHOWN_GROUPS]:
        shares = map(format_share, (each.median_relative_error, each.worst_relative_error))
        name = " ".join(each.group.split())[:40]
        table.append(
            [name, f"{each.rows:,}", length(each.rmse_m), *shares, length(each.rmse_to_all_m)]
        )
    note = "Errors are of the pairs within a group, but for the last column."
    if len(groups) > _SHOWN_GROUPS:
        note += f" These are the worst {_SHOWN_GROUPS} of {len(groups):,} groups."
    return Section(f"By {by}", [note], table)


def _bands(score: Score, length: LengthFormat) -> Section:
    def row(name: str, pairs: float, groups: Sequence[Errors | Band]) -> list[str]:
        shares = [format_share(each.mean_relative_error) for each in groups]
        return [name, f"{pairs:,.0f}", length(groups[0].rmse_m), *shares]

    names = [_SHORT_NAMES.get(rival.name, rival.name.split()[0]) for rival in score.rivals]
    near = [method.neighbours.errors for method in score.methods.values()]
    table = [["true distance", "pairs", "RMS error", THIS_MAP, *names]]
    table.append(row("nearest neighbours", near[0].pairs, near))
    for bands in zip(*(method.bands for method in score.methods.values()), strict=True):
        start = f"{length(bands[0].from_m)} to" if bands[0].from_m else "under"
        pairs = bands[0].pairs if score.all_pairs else float(f"{bands[0].pairs:.2g}")
        table.append(row(f"{start} {length(bands[0].to_m)}", pairs, bands))
    note = "Percentages are mean relative errors."
    note += " A band's pairs are an estimate of all that it holds." * (not score.all_pairs)
    return Section("By distance", [note], table)


def _pair_table(
    pairs: list[PairError], truth: GroundTruth, length: LengthFormat
) -> list[list[str]]:
    places = truth.places is not None
    table = [["rows", *["from", "to"] * places, "true", "on the map", "error"]]
    for pair in pairs:
        ends = [f"{end[0]:.4f}, {end[1]:.4f}" for end in pair.coordinates] if places else []
        table.append([_rows(pair), *ends, *map(length, (pair.true_m, pair.map_m, pair.error_m))])
    return table


def _outside(
    outside: OutsideErrors, rows: int, truth: GroundTruth, length: LengthFormat
) -> Section:
    error = _estimate(outside.errors.rmse_m, outside.rmse_interval_m, length)
    sentence = (
        f"RMS error {error} and median relative error "
        f"{format_share(outside.errors.relative_error['p50'])}, on "
        f"{format_count(outside.errors.pairs, 'pair')} of such a row with any row. The worst:"
    )
    title = f"{format_count(rows, 'row')} outside the domain"
    return Section(title, [sentence], _pair_table(outside.worst_pairs[:3], truth, length))


def _distortion(distortion: DistortionSummary) -> Section:
    measures = {
        "scale_max": ("largest scale", "{:.6f}"),
        "scale_min": ("smallest scale", "{:.6f}"),
        "scale_area": ("area scale", "{:.6f}"),
        "angle_distortion": ("angle", "{:.4f}°"),
    }
    table = [["", "least", "5%", "median", "95%", "greatest"]]
    table += [
        [name, *map(form.format, distortion.measures[key].values())]
        for key, (name, form) in measures.items()
    ]
    folded = distortion.folded_rows
    sentence = f"Tissot's measures at {format_count(distortion.rows, 'row')}"
    sentence += f"; the map is folded over at {folded:,}." if folded else "; none is on a fold."
    return Section("Distortion", [sentence], table)


def _reference(reference: MapComparison, length: LengthFormat) -> Section:
    move = "mirror and rigid move" if reference.mirrored else "rigid move"
    between = _estimate(reference.rmse_dm_m, reference.rmse_dm_interval_m, length)
    sentences = [
        f"RMSE-D {length(reference.rmse_d_m)}: positions, after the best {move}.",
        f"RMSE-DM {between}: distances, on {'all' if reference.all_pairs else 'sampled'} pairs.",
    ]
    return Section(f"Against the reference, on {reference.rows:,} rows", sentences)


def _rows(pair: PairError) -> str:
    return "{} and {}".format(*pair.rows)


def _ratio(theirs: float, ours: float) -> str:
    ratio = theirs / ours if ours > 0 else math.inf
    return f"{ratio:,.{3 if ratio < 10 else 1}f}" if ratio < 1e6 else "-"


def _number(value: float) -> str:
    return f"{value:.4g}" if math.isfinite(value) else "-"


def describe_cloud(summary: CloudComparison) -> str:
    """A cloud's distance from the true one, in a few lines."""
    share = summary.mean_distance_over_diameter
    lines = [
        f"{format_count(summary.points, 'point')} after the best {summary.alignment} "
        f"alignment{', which mirrors the cloud' * summary.mirrored}:",
        f"  mean distance     {summary.mean_distance:.4g}"
        + ("" if share is None else f" ({share:.3g} of the reference's diameter)"),
        f"  median distance   {summary.median_distance:.4g}",
        f"  largest distance  {summary.max_distance:.4g}",
        f"  Chamfer distance  {summary.chamfer_distance:.4g}",
    ]
    if summary.determined:
        mean = summary.mean_distance_of_determined
        lines.append(f"The mean over the {summary.determined:,} determined points is {mean:.4g}.")
    if summary.unmatched_in_cloud or summary.unmatched_in_reference:
        lines.append(
            f"{summary.unmatched_in_cloud:,} of the cloud's points and "
            f"{summary.unmatched_in_reference:,} of the reference's have no match, "
            "and count in the Chamfer distance alone."
        )
    return "\n".join(lines)
