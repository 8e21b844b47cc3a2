"""`mlpmds info`."""

from typing import Any

import click

from mlpmds_cli.cli.reporting import Outcome, reported
from mlpmds_cli.results import as_json
from mlpmds_cli.terminal import escape_line
from mlpmds_cli.units import format_length


@click.command("info")
@click.argument("artifact", type=click.Path(readable=False))
@reported
def command(artifact: str) -> Outcome:
    """Say what an artifact is and how it was made.

    \b
    Example:
      mlpmds info model.npz
    """
    from mlpmds_cli.stages.info import info

    summary = info(artifact)
    shown = {key: value for key, value in as_json(summary).items() if key != "settings"}
    if summary.kind == "model" and not shown["features"]:
        metres = ["domain_margin"] + ["width"] * (shown["metric"] != "measured")
        shown |= {key: format_length(shown[key]) for key in metres if key in shown}
        shown["tear"] = _tear(shown.get("tear"))
    settings = summary.settings
    staged = all(isinstance(value, dict) for value in settings.values())
    shown |= settings if staged else {"settings": settings}
    rows = {key.replace("_", " "): _text(value) for key, value in shown.items()}
    width = max(map(len, rows))
    return Outcome(
        summary, "\n".join(f"{key:{width}}  {text}" for key, text in rows.items() if text)
    )


def _tear(tear: dict[str, Any] | None) -> str:
    if tear is None:
        return ""
    side = "inside" if tear["in_domain"] else "outside"
    place = f"latitude {tear['latitude']:.2f}, longitude {tear['longitude']:.2f}"
    return f"the globe is opened at {place}, {side} the domain; that point is the map's rim"


def _text(value: Any) -> str:
    if isinstance(value, dict):
        texts = {key.replace("_", " "): _text(item) for key, item in value.items()}
        return "; ".join(f"{key} {text}" for key, text in texts.items() if text)
    if isinstance(value, list | tuple):
        return ", ".join(map(_text, value[:40])) + ", ..." * (len(value) > 40)
    if isinstance(value, float):
        return f"{value:.7g}"
    return "" if value is None else escape_line(str(value))
