"""The registered CRSs, of EPSG and ESRI, whose area of use covers a region."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from pyproj import CRS, Proj
from pyproj.database import CRSInfo, query_crs_info
from pyproj.enums import PJType
from pyproj.exceptions import CRSError, ProjError

from mlpmds_cli.design.criteria import Criterion
from mlpmds_cli.design.footprint import Bounds
from mlpmds_cli.design.goals import Goal
from mlpmds_cli.design.region import Region
from mlpmds_cli.earth.crs import through
from mlpmds_cli.earth.tissot import scales_of

# Coasts differ from file to file, so a region may overshoot by this share of its size.
_SLACK = 0.03
_MOST_TRIED = 80
_COMMON_DATUMS = re.compile(r"WGS.?(19)?84[ _]|ETRS.?(19)?89|NAD83 |GDA2020|SIRGAS 2000")
_FEET = re.compile(r"\(ft|Feet")


def ranked(region: Region, goal: Goal, criterion: Criterion) -> Iterator[tuple[str, CRS]]:
    """The code and CRS of each that the goal admits, the best first, and each projection once.

    This is quick because it leaves out the shift of datum, which changes a scale very little.
    """
    scored: dict[object, tuple[float, str, CRS]] = {}
    for entry in sorted(_covering(region.bounds)[:_MOST_TRIED], key=_preference):
        code = f"{entry.auth_name}:{entry.code}"
        try:
            crs = CRS(code)
            forward = through(Proj(crs), crs.axis_info[0].unit_conversion_factor)
        except (CRSError, ProjError):  # a method that PROJ does not run
            continue
        if (shape := _shape(crs)) not in scored:
            error = criterion.error(forward(criterion.coordinates))
            if np.isfinite(error) and goal.admits(scales_of(forward, region.hull[:, ::20])):
                scored[shape] = error, code, crs
    return (row[1:] for row in sorted(scored.values(), key=lambda row: row[0]))


def _shape(crs: CRS) -> object:
    """What the CRSs share that differ only in datum, unit or false origin."""
    conversion: Any = crs.coordinate_operation
    values = (
        round(each.value * each.unit_conversion_factor, 7)
        for each in conversion.params
        if each.unit_category != "linear"
    )
    return conversion.method_name, *values


def _covering(bounds: Bounds) -> list[CRSInfo]:
    """The smallest areas first. ESRI's many maps of the whole world are for atlases."""
    slack, found = _SLACK * max(bounds.width, bounds.north - bounds.south), []
    for entry in (each for name in ("EPSG", "ESRI") for each in _entries(name)):
        area = Bounds(*entry.area_of_use.bounds) if entry.area_of_use else None
        if area and area.covers(bounds, slack):
            size = area.width * (area.north - area.south)
            if entry.auth_name == "EPSG" or size < 360 * 100:
                found.append((size, entry))
    return [entry for _, entry in sorted(found, key=lambda pair: pair[0])]


def _entries(authority: str) -> list[CRSInfo]:
    return query_crs_info(authority, PJType.PROJECTED_CRS)


def _preference(entry: CRSInfo) -> tuple[bool, bool, bool, int]:
    """Of one projection on several datums: EPSG's, in metres, on a common datum, the newest."""
    in_feet, common = bool(_FEET.search(entry.name)), _COMMON_DATUMS.match(entry.name)
    return entry.auth_name != "EPSG", in_feet, not common, -int(re.sub(r"\D", "", entry.code) or 0)
