"""The CRS that a user would otherwise use."""

import os.path
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pyproj import CRS


def rival_file(given: str | None) -> str | None:
    """The file, if that is what is given. pathlib's test fails on a text too long for a name."""
    return given if given and os.path.isfile(given) else None  # noqa: PTH113


def read_rival(given: str) -> "CRS":
    """From a code, a PROJ string or WKT, or from a file that holds one."""
    from mlpmds_cli.earth.crs import projected_crs

    if rival_file(given):
        text = Path(given).read_text(encoding="utf-8-sig", errors="replace")
        return projected_crs(text.strip(), f"the text of {given}")
    return projected_crs(given, f"`rival` {given[:80]!r}")
