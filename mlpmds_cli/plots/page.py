"""A report as one HTML page that needs no other file, no script and no network."""

from base64 import b64encode
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from html import escape

import numpy as np
from matplotlib.figure import Figure

from mlpmds_cli.model.model import Model
from mlpmds_cli.plots.colours import Categories
from mlpmds_cli.plots.maps import draw_map, survey
from mlpmds_cli.plots.points import Dots
from mlpmds_cli.plots.report import draw_report
from mlpmds_cli.plots.style import render
from mlpmds_cli.plots.tissot import draw_distortion
from mlpmds_cli.quality.rows import ScoredRows
from mlpmds_cli.quality.score import Report
from mlpmds_cli.report.wording import Section

_STYLE = """
body { margin: 0 auto; max-width: 62rem; padding: 1.5rem 1rem 4rem; background: #fff;
  color: #1d2733; font: 16px/1.5 system-ui, sans-serif }
h1 { font-size: 1rem; font-weight: 400; color: #66727f; margin: 0; overflow-wrap: anywhere }
h2 { font-size: 1.15rem; margin: 2.2rem 0 .4rem }
h1 + section h2 { font-size: 1.6rem; line-height: 1.25; margin-top: .2rem }
p { margin: .25rem 0 }
img { display: block; max-width: 100%; margin: 1.5rem auto }
.wide { overflow-x: auto }
table { border-collapse: collapse; width: 100%; margin-top: .6rem; font-size: .92rem;
  font-variant-numeric: tabular-nums; white-space: nowrap }
th, td { padding: .3rem .6rem; text-align: right; border-bottom: 1px solid #e3e7eb }
th { font-weight: 400 }
th:first-child { text-align: left; padding-left: 0 }
thead th { color: #66727f; border-color: #66727f }
"""


def report_page(
    name: str, sections: list[Section], report: Report, scored: ScoredRows, model: Model | None
) -> bytes:
    """The page of the map called `name`."""

    def dots() -> Iterator[Dots]:
        for batch in scored.batches():
            places = batch.coordinates[: 2 * (report.unit == "m")]
            yield Dots(batch.positions, places, (~batch.in_domain).view(np.uint8))

    plain, outside = survey(dots)
    counts = np.bincount(~scored.in_domain)
    sides = Categories("model's domain", outside, ["inside", "outside"][: len(counts)], counts)
    rows = plain if scored.in_domain.all() else replace(plain, colouring=sides)
    drawings: dict[str, Callable[[str], Figure]] = {
        "The map": partial(draw_map, rows, project=model.project if model else None),
        "Errors of distance": partial(draw_report, report),
    }
    if model is not None:
        drawings["Distortion"] = partial(draw_distortion, model, points=plain)
    return page(name, sections, drawings)


def page(name: str, sections: list[Section], drawings: dict[str, Callable[[str], Figure]]) -> bytes:
    """Sections, and figures by their titles."""
    images = [_image(title, draw) for title, draw in drawings.items()]
    title, (first, *others) = f"mlpmds report: {name}", map(_section, sections)
    lines = [
        '<!doctype html><html lang="en"><head><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f'<link rel="icon" href="data:,"><title>{escape(title)}</title>',
        f"<style>{_STYLE}</style></head><body><h1>{escape(title)}</h1>",
        first,
        *images[:1],
        *others[:1],
        *images[1:],
        *others[1:],
        "</body></html>\n",
    ]
    return "\n".join(lines).encode(errors="replace")


def _image(title: str, draw: Callable[[str], Figure]) -> str:
    png = b64encode(render(partial(draw, title), "png")).decode()
    return f'<img alt="{escape(title)}" src="data:image/png;base64,{png}">'


def _section(section: Section) -> str:
    sentences = "".join(f"<p>{escape(sentence)}</p>" for sentence in section.sentences)
    return f"<section><h2>{escape(section.title)}</h2>{sentences}{_table(section.table)}</section>"


def _table(table: Sequence[Sequence[str]]) -> str:
    if not table:
        return ""
    header = "".join(f"<th>{escape(cell)}</th>" for cell in table[0])
    body = "".join(
        f"<tr><th>{escape(name)}</th>{''.join(f'<td>{escape(cell)}</td>' for cell in cells)}</tr>"
        for name, *cells in table[1:]
    )
    return f'<div class="wide"><table><thead><tr>{header}</tr></thead>{body}</table></div>'
