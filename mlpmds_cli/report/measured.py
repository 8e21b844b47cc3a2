"""What the commands say of a table of measured distances, and of a map against it."""

from mlpmds_cli.io.matrices.directed import TableFacts
from mlpmds_cli.quality.measured import MeasuredScore
from mlpmds_cli.report.wording import Section, format_share
from mlpmds_cli.travel.pipeline import Checks, HeldOut
from mlpmds_cli.units import format_count


def table_lines(table: TableFacts) -> list[str]:
    """What was read, what was left out, and how far the two directions differed."""
    line = f"Read {format_count(table.pairs, 'pair')} of {format_count(table.items, 'item')}"
    if table.missing_pairs:
        line += f" ({table.missing_pairs:,} missing)"
    if table.no_route:
        line += f", and left out {format_count(table.no_route, 'mark')} for no route"
    if table.no_route_values:
        line += f" ({', '.join(f'{value:.10g}' for value in table.no_route_values)})"
    if not (found := table.asymmetry):
        return [f"{line}."]
    (one, other), largest = found.largest_between, _in_unit(found.largest, table.unit)
    return [
        f"{line}.",
        f"Averaged the two directions, which differ by {format_share(found.mean_relative)} on "
        f"average, and by up to {largest} between {one!r} and {other!r}.",
    ]


def doubt_lines(undetermined: dict[str, int] | None) -> list[str]:
    if not undetermined:
        return []
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in undetermined.items())
    items = format_count(sum(undetermined.values()), "item")
    return [f"The pairs do not fix {items} ({reasons}): see the columns determined and doubt."]


def check_lines(checks: Checks) -> list[str]:
    """The error of a map of travel times, and what in it is guessed."""
    lines = [_held_out_line(checks.held_out)]
    if ties := checks.ties:
        lines.append(
            f"Scaled straight lines stand in for missing pairs, at weight {ties.weight:g}."
        )
    if ties and ties.pairs:
        lines.append(
            f"That did best on the {ties.pairs:,} pairs with a held-out place at either end: "
            f"{format_share(ties.relative_error)}; straight lines alone: "
            f"{format_share(ties.straight_relative_error)}."
        )
    if apart := sum(checks.undetermined.values()):
        lines.append(
            f"The pairs form {checks.groups:,} groups, with {format_count(apart, 'place')} "
            "disconnected from the largest. Distances between groups are guesses, from scaled "
            "straight lines; add pairs that join them."
        )
    return lines


def _held_out_line(found: HeldOut | None) -> str:
    if found is None:
        return "The table is too small to hold places out, so the error on new ones is not known."
    return (
        f"Mean relative error between {found.places:,} held-out places: "
        f"{format_share(found.relative_error)}; straight lines times their best factor: "
        f"{format_share(found.straight_relative_error)}."
    )


def score_sections(
    score: MeasuredScore, table: TableFacts, unplaced: int, outside: int
) -> list[Section]:
    """All that `eval` has to say."""
    straight, unit = score.straight_relative_error, table.unit
    sentences = [
        *table_lines(table),
        f"RMS error {_in_unit(score.rmse, unit)}; normalised stress {score.stress:.4g}.",
    ]
    if straight is not None:
        sentences.append(f"Straight lines times their best factor: {format_share(straight)}.")
    if unplaced:
        sentences.append(f"Not scored: {format_count(unplaced, 'item')} without a position.")
    if outside:
        sentences.append(f"Scored too: {format_count(outside, 'item')} outside the model's domain.")
    bands = [[unit or "distance", "pairs", "this map", "straight lines"]] + [
        [
            f"{_number(band.shortest)} to {_number(band.longest)}",
            f"{band.pairs:,}",
            format_share(band.relative_error),
            format_share(band.straight_relative_error or 0),
        ]
        for band in score.by_length
    ]
    items = [["item", "pairs", "RMS error", "relative error"]] + [
        [each.id[:40], f"{each.pairs:,}", _number(each.rmse), format_share(each.relative_error)]
        for each in score.worst_items
    ]
    return [
        Section(f"Mean relative error {format_share(score.relative_error)}", sentences),
        Section("By length", table=[row[: 3 if straight is None else 4] for row in bands]),
        Section("Worst items", table=items),
    ]


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 1000 else f"{value:.4g}"


def _in_unit(value: float, unit: str) -> str:
    return _number(value) + (f" ({unit})" if unit else "")
