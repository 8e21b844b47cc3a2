"""A map's score in sentences and tables, for the terminal and the HTML page alike."""

import math
import textwrap
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from mlpmds_cli.io.points.names import list_names
from mlpmds_cli.quality.score import THIS_MAP
from mlpmds_cli.units import format_count, format_length

Summary = dict[str, Any]
Length = Callable[[float], str]

# A map whose best scale is further from 1 than this is probably in another unit.
_ODD_SCALE = 0.25
_TEXT_WIDTH = 100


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


def length_format(summary: Summary) -> Length:
    """How to write this score's lengths: metres and their multiples, or bare numbers."""
    write = format_length if summary["unit"] == "m" else "{:,.4g}".format
    return lambda value: write(value) if math.isfinite(value) else "-"


def methods_of(summary: Summary) -> list[Summary]:
    """The figures of the map and then of each rival, each with its `name`."""
    return [{**summary, "name": THIS_MAP}, *summary["rivals"]]


def score_sections(summary: Summary) -> list[Section]:
    """All that a summary of `eval` has to say."""
    length, sections = length_format(summary), []
    if "rmse_m" in summary:
        sections = [
            _headline(summary, length),
            _comparison(summary, length),
            _bands(summary, length),
            Section("Worst pairs", table=_pair_table(summary["worst_pairs"], summary, length)),
        ]
    if summary.get("outside"):
        sections.append(_outside(summary, length))
    if summary.get("distortion"):
        sections.append(_distortion(summary["distortion"]))
    if summary.get("reference"):
        sections.append(_reference(summary["reference"], length))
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


def _estimate(value: float, interval: list[float], length: Length) -> str:
    low, high = interval
    return length(value) + (f" (95% interval {length(low)} to {length(high)})" * (low < high))


def _headline(summary: Summary, length: Length) -> Section:
    pairs = f"all {format_count(math.comb(summary['scored_rows'], 2), 'pair')}"
    if not summary["all_pairs"]:
        pairs = f"{summary['pairs']:,} pairs that are weighed to stand for {pairs}"
    truth = "WGS84 geodesics" if summary["metres_per_unit"] else "Euclidean distances"
    truth += f" from {list_names(summary['coordinate_columns'])}"
    weights = f", weighted by {summary['weight_column']}" if summary["weight_column"] else ""
    domain = " in the domain" if summary["outside"] else ""
    sentences = [
        f"On {pairs} of {summary['scored_rows']:,} rows{domain}, against {truth}{weights}."
    ]
    if summary["metres_per_unit"] and not summary["unit"]:
        sentences.append(
            "The map was not made from these places. Lengths are in its own unit, which fits them "
            f"best as {format_length(summary['metres_per_unit'])}."
        )
    near = summary["neighbours"]
    if near["pairs"]:
        sentences.append(
            f"Nearest neighbours, typically {length(near['median_distance_m'])} apart, are off by "
            f"a median {format_share(near['relative_error']['p50'])}."
        )
    error = _estimate(summary["rmse_m"], summary["rmse_interval_m"], length)
    return Section(f"RMS distance error {error}", sentences + _cautions(summary, length))


def _cautions(summary: Summary, length: Length) -> list[str]:
    cautions = []
    if summary["scored"] == "all":
        cautions.append(
            f"{summary['outside_rows']:,} of the rows are outside the model's domain, which leaves "
            "no pair inside it, so all rows are scored together."
        )
    if summary["outside"]:
        overall = length(summary["rmse_all_rows_m"])
        rows = format_count(summary["outside_rows"], "row")
        cautions.append(f"With the {rows} outside the domain, the error is {overall}.")
    if own := summary["own_metric"]:
        distances = {"euclidean": "chords through the Earth"}.get(
            own["name"], "distances on a sphere"
        )
        cautions.append(
            f"It was made for {distances}, and is off those by {length(own['rmse_m'])}."
        )
    # Features, and places on a line, cannot help overlapping.
    if (pair := summary["overlap"]["worst_pair"]) and summary["unit"] and summary["dim"] > 1:
        cautions.append(
            f"The map overlaps itself: {format_share(summary['overlap']['share'])} of rows lie "
            f"beside a row that is truly far away. Rows {_rows(pair)} are "
            f"{length(pair['map_m'])} apart on the map and {length(pair['true_m'])} in truth."
        )
    if summary["best_scale"] and abs(summary["best_scale"] - 1) > _ODD_SCALE:
        cautions.append(
            f"The map's scale is off: multiplied by {summary['best_scale']:,.6g}, its error is "
            f"{length(summary['rmse_at_best_scale_m'])}. If it was made from other columns, name "
            "them with `features`, or with `lat_column` and `lon_column`."
        )
    if left_out := [
        f"{count:,} {why.replace('at_zero', 'at 0/0')}"
        for why, count in summary["not_scored"].items()
        if count
    ]:
        cautions.append(f"Rows not scored: {', '.join(left_out).replace('_', ' ')}.")
    return cautions


def _comparison(summary: Summary, length: Length) -> Section:
    header = ["", "RMS error", "ratio", "stress", "RMS log", "median", "90%", "99%"]
    rows = [
        [
            method["name"],
            length(method["rmse_m"]),
            _ratio(method["rmse_m"], summary["rmse_m"]),
            _number(method["normalized_stress"]),
            _number(method["rms_log_error"]),
            *map(format_share, method["relative_error"].values()),
        ]
        for method in methods_of(summary)
    ]
    note = "Alternatives have their best scale. The last three columns are relative errors."
    return Section("Beside the alternatives, on the same pairs", [note], [header, *rows])


def _bands(summary: Summary, length: Length) -> Section:
    methods = methods_of(summary)
    names = [
        method["name"].split()[-1 if "Mercator" in method["name"] else 0] for method in methods
    ]
    table = [["true distance", "pairs", "RMS error", THIS_MAP, *names[1:]]]
    groups = [[method["neighbours"] for method in methods]]
    groups += map(list, zip(*(method["bands"] for method in methods), strict=True))
    for ours, *others in groups:
        name = "nearest neighbours" if "to_m" not in ours else _band_name(ours, length)
        shares = [format_share(each["mean_relative_error"]) for each in (ours, *others)]
        count = (
            ours["pairs"]
            if summary["all_pairs"] or "to_m" not in ours
            else float(f"{ours['pairs']:.2g}")
        )
        table.append([name, f"{count:,.0f}", length(ours["rmse_m"]), *shares])
    note = "Percentages are mean relative errors."
    note += " A band's pairs are an estimate of all that it holds." * (not summary["all_pairs"])
    return Section("By distance", [note], table)


def _band_name(band: Summary, length: Length) -> str:
    if band["from_m"] == 0:
        return f"under {length(band['to_m'])}"
    return f"{length(band['from_m'])} to {length(band['to_m'])}"


def _pair_table(pairs: list[Summary], summary: Summary, length: Length) -> list[list[str]]:
    places = bool(summary["metres_per_unit"])
    table = [["rows", *["from", "to"] * places, "true", "on the map", "error"]]
    for pair in pairs:
        ends = [f"{end[0]:.4f}, {end[1]:.4f}" for end in pair["coordinates"]] if places else []
        lengths = [length(pair[key]) for key in ("true_m", "map_m", "error_m")]
        table.append([_rows(pair), *ends, *lengths])
    return table


def _outside(summary: Summary, length: Length) -> Section:
    outside = summary["outside"]
    error = _estimate(outside["rmse_m"], outside["rmse_interval_m"], length)
    sentence = (
        f"RMS error {error} and median relative error "
        f"{format_share(outside['relative_error']['p50'])}, on "
        f"{format_count(outside['pairs'], 'pair')} of such a row with any row. The worst:"
    )
    title = f"{format_count(summary['outside_rows'], 'row')} outside the domain"
    return Section(title, [sentence], _pair_table(outside["worst_pairs"][:3], summary, length))


def _distortion(distortion: Summary) -> Section:
    measures = {
        "scale_max": ("largest scale", "{:.6f}"),
        "scale_min": ("smallest scale", "{:.6f}"),
        "scale_area": ("area scale", "{:.6f}"),
        "angle_distortion": ("angle", "{:.4f}°"),
    }
    table = [["", "least", "5%", "median", "95%", "greatest"]]
    table += [
        [name, *map(form.format, distortion[key].values())]
        for key, (name, form) in measures.items()
    ]
    folded = distortion["folded_rows"]
    sentence = f"Tissot's measures at {format_count(distortion['rows'], 'row')}"
    sentence += f"; the map is folded over at {folded:,}." if folded else "; none is on a fold."
    return Section("Distortion", [sentence], table)


def _reference(reference: Summary, length: Length) -> Section:
    move = "mirror and rigid move" if reference["mirrored"] else "rigid move"
    between = _estimate(reference["rmse_dm_m"], reference["rmse_dm_interval_m"], length)
    sentences = [
        f"RMSE-D {length(reference['rmse_d_m'])}: positions, after the best {move}.",
        f"RMSE-DM {between}: distances, on {'all' if reference['all_pairs'] else 'sampled'} pairs.",
    ]
    return Section(f"Against the reference, on {reference['rows']:,} rows", sentences)


def _rows(pair: Summary) -> str:
    return "{} and {}".format(*pair["rows"])


def _ratio(theirs: float, ours: float) -> str:
    ratio = theirs / ours if ours > 0 else math.inf
    return f"{ratio:,.{3 if ratio < 10 else 1}f}" if ratio < 1e6 else "-"


def _number(value: float) -> str:
    return f"{value:.4g}" if math.isfinite(value) else "-"
