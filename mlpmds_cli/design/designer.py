"""A region and a goal in; the best map for them out, with its figures and its rivals'."""

from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

from pyproj import CRS

from mlpmds_cli.design.footprint import Bounds, Footprint
from mlpmds_cli.design.goals import Goal
from mlpmds_cli.design.projections import Designed, StandardProjection
from mlpmds_cli.design.region import Region
from mlpmds_cli.design.registry import ranked
from mlpmds_cli.design.survey import Figures, Survey, UnfitError
from mlpmds_cli.design.tuning import Frame, rounded, tune
from mlpmds_cli.earth.crs import forward_of
from mlpmds_cli.earth.tissot import scales_of
from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.lookup import lookup
from mlpmds_cli.model.model import Model
from mlpmds_cli.model.spaces import space_of
from mlpmds_cli.progress import progress
from mlpmds_cli.results import as_json, inline, optional
from mlpmds_cli.settings import GOALS

_REGISTERED = 3
# A polynomial travels less well than a standard projection. So it must gain this factor, and the
# standard one's scale error must be over a millimetre in a kilometre.
_LEAST_GAIN, _LEAST_ERROR = 1.02, 1e-6
# A CRS is nearly as good within this factor, or with a scale that is true to 2 cm in a kilometre:
# ground that is 130 m above the ellipsoid is off by more.
_NEARLY, _GOOD_ENOUGH = 1.25, 2e-5


@dataclass(frozen=True, kw_only=True)
class Candidate:
    """A CRS's figures over the region. It has a `code` if registered, and `proj` if tuned."""

    name: str
    code: str | None = optional()
    proj: str | None = optional()
    figures: Figures = inline()


@dataclass(frozen=True, kw_only=True)
class DesignSummary:
    """`designed` is the CRS that was made. `use` is another, if one is nearly as good."""

    keep: str
    model: str
    designed: Candidate = inline()
    area_of_use: Bounds
    checked_points: int
    standard: Candidate | None
    registered: list[Candidate]
    rival: Candidate | None
    use: Candidate | None


class Design(NamedTuple):
    crs: CRS
    model: Model
    summary: DesignSummary


class _Entry(NamedTuple):
    candidate: Candidate
    crs: CRS


@progress("Designing")
def design(region: Region, keep: str, standard: bool = False, rival: CRS | None = None) -> Design:
    """The best map for a goal of `GOALS`, or with `standard` the best ordinary projection."""
    goal: Goal = lookup(GOALS, keep, "`keep`")
    contest = _Contest(region, goal)
    theirs = None if rival is None else contest.rival(rival)
    tuned = contest.standard()
    fitted = None if standard or _suffices(tuned) else contest.polynomial()
    if fitted and tuned and _LEAST_GAIN * contest.error(fitted[0]) > contest.error(tuned[0]):
        fitted = None
    if (chosen := fitted or tuned) is None:
        raise MlpmdsError(f"no {goal.kind or 'flat'} map shows the region whole; choose a part")
    ours, projection = chosen
    registered = contest.registered()
    others = [theirs] if theirs and contest.admits(theirs.crs) else []
    others += registered + ([tuned[0]] if fitted and tuned else [])
    model = _model(projection, ours.candidate, min(others, key=contest.error, default=None))
    model = replace(model, settings={"design": {"keep": keep, "standard": standard}})
    summary = DesignSummary(
        keep=keep,
        model=model.digest,
        designed=ours.candidate,
        area_of_use=region.bounds,
        checked_points=region.check_points.shape[1],
        standard=tuned[0].candidate if tuned else None,
        registered=[entry.candidate for entry in registered],
        rival=theirs.candidate if theirs else None,
        use=next((each.candidate for each in others if contest.is_near(each, ours)), None),
    )
    return Design(projection.named_crs(model.crs_name), model, summary)


def _suffices(tuned: tuple[_Entry, Designed] | None) -> bool:
    return tuned is not None and tuned[0].candidate.figures.scale_error < _LEAST_ERROR


def _model(projection: Designed, ours: Candidate, best_rival: _Entry | None) -> Model:
    footprint = projection.footprint
    facts = {"width": footprint.size * max(footprint.cells.shape), "figures": as_json(ours.figures)}
    if best_rival:
        name, code, proj = (getattr(best_rival.candidate, key) for key in ("name", "code", "proj"))
        error = best_rival.candidate.figures.scale_error
        facts["rival"] = {
            "name": name,
            "scale_error": error,
            "crs": code or proj or best_rival.crs.to_wkt(),
        }
    return Model(projection, space_of((), None, None), facts=facts)


class _Contest:
    """Maps of one region for one goal, each measured through PROJ from its CRS."""

    def __init__(self, region: Region, goal: Goal) -> None:
        self._region, self._goal = region, goal
        self._survey, self._criterion = Survey(region), goal.criterion(region)

    def error(self, entry: _Entry) -> float:
        return self._goal.error(entry.candidate.figures)

    def is_near(self, entry: _Entry, ours: _Entry) -> bool:
        good_enough = entry.candidate.figures.scale_error <= _GOOD_ENOUGH
        return good_enough or self.error(entry) <= _NEARLY * self.error(ours)

    def admits(self, crs: CRS) -> bool:
        region = self._region
        return self._goal.admits(scales_of(forward_of(crs, region.middle), region.fit_points))

    def _entry(
        self, crs: CRS, name: str, code: str | None = None, proj: str | None = None
    ) -> _Entry:
        figures = self._survey.measure(forward_of(crs, self._region.middle))
        return _Entry(Candidate(name=name, code=code, proj=proj, figures=figures), crs)

    def rival(self, crs: CRS) -> _Entry:
        found = crs.to_json_dict().get("id")
        code = f"{found['authority']}:{found['code']}" if found else None
        try:
            return self._entry(crs, "your CRS" if crs.name == "unknown" else crs.name, code)
        except UnfitError as error:
            raise MlpmdsError(f"`rival` {error}; leave it out, or give another") from error

    def polynomial(self) -> tuple[_Entry, Designed] | None:
        projection = self._goal.fit(self._region)
        with suppress(UnfitError):
            return self._entry(projection.named_crs("trial"), "fitted polynomial"), projection
        return None

    def standard(self) -> tuple[_Entry, Designed] | None:
        """The best that neither cuts the region nor lacks a part of it."""
        region = self._region
        frame = Frame.around(region.middle, region.hull)
        for tuned in tune(self._goal.families, frame, self._criterion):
            tuned = rounded(tuned, self._criterion)
            with suppress(UnfitError):
                self._survey.measure(tuned.forward)
                projection = StandardProjection(
                    definition=tuned.definition,
                    bounds=region.bounds,
                    footprint=Footprint.around(tuned.forward(region.check_points)),
                    outline=region.outline,
                )
                proj = f"{tuned.definition} +datum=WGS84"
                return self._entry(projection.named_crs("trial"), tuned.name, proj=proj), projection
        return None

    def registered(self) -> list[_Entry]:
        entries = []
        for code, crs in islice(ranked(self._region, self._goal, self._criterion), 2 * _REGISTERED):
            with suppress(UnfitError):
                entries.append(self._entry(crs, crs.name, code))
            if len(entries) == _REGISTERED:
                break
        return sorted(entries, key=self.error)
