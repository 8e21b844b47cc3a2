"""`design`: a study area in, the best CRS for it out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import shapely
from pyproj import CRS

from mlpmds_cli.arrays import Floats
from mlpmds_cli.design.designer import DesignSummary, design
from mlpmds_cli.design.region import Region, whole_in_degrees
from mlpmds_cli.design.thinning import MOST_DRAWN, thinned
from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.artifacts.models import save_model
from mlpmds_cli.io.files.paths import PathLike, extension, is_pipe
from mlpmds_cli.io.files.streams import all_or_none, atomic_output, check_outputs
from mlpmds_cli.io.points.rivals import read_rival, rival_file
from mlpmds_cli.io.points.source import PointSource, open_points
from mlpmds_cli.settings import DesignSettings, ReadOptions, Workers
from mlpmds_cli.stages.sample import SourceScan

_TEXTS = {
    ".wkt": lambda crs: crs.to_wkt(pretty=True) + "\n",
    ".json": lambda crs: crs.to_json(pretty=True) + "\n",
    ".prj": lambda crs: crs.to_wkt("WKT1_ESRI"),
}


@dataclass(frozen=True)
class DesignJob:
    """The region, as files or a box, and where its CRS and its model go."""

    paths: Sequence[PathLike]
    bbox: tuple[float, ...] | None
    read: ReadOptions
    workers: Workers
    output: PathLike | None
    save_model: PathLike | None

    def run(self, settings: DesignSettings) -> DesignSummary:
        check_outputs([self.output, self.save_model], [*self.paths, rival_file(settings.rival)])
        form = self._form(settings)
        rival = read_rival(settings.rival) if settings.rival else None
        crs, model, summary = design(self._region(), settings.keep, settings.standard, rival)
        with all_or_none():
            if self.save_model is not None:
                save_model(self.save_model, model.weighted_by(self.read.weight_column))
            self._write(crs, form)
        return summary

    def _form(self, settings: DesignSettings) -> str:
        form = ".wkt" if not self.output or is_pipe(self.output) else extension(self.output)
        if form not in _TEXTS:
            raise MlpmdsError(f"{self.output} must end in .wkt, .json or, with `standard`, .prj")
        if form == ".prj" and not settings.standard:
            raise MlpmdsError("a .prj file holds only a standard projection; add `standard`")
        return form

    def _write(self, crs: CRS, form: str) -> None:
        if self.output:
            with atomic_output(self.output) as file:
                file.write(_TEXTS[form](crs).encode())

    def _region(self) -> Region:
        read = self.read
        if read.features or read.alt_column:
            raise MlpmdsError(
                "a CRS is for places on the surface; drop `features` and `alt_column`"
            )
        if self.bbox:
            if read != ReadOptions():
                raise MlpmdsError(
                    "`bbox` is degrees on WGS84, and takes no option for reading rows"
                )
            return Region.from_bbox(*self.bbox)
        source = open_points(self.paths, read)
        if not source.has_shapes:
            return Region.from_points(*self._places(source))
        batches = open_points(self.paths, replace(read, weight_column=None)).batches(None)
        found = (whole_in_degrees(batch.geometry()) for batch in batches)
        shapes = np.concatenate([np.empty(0, object), *found])
        if read.where and not len(shapes):
            raise MlpmdsError(f"no row has {' and '.join(read.where)}; check `where`")
        if (shapely.get_type_id(shapes) <= shapely.GeometryType.POINT).all():
            return Region.from_points(*self._places(source))
        if read.weight_column:
            raise MlpmdsError("`weight_column` is for points; polygons weigh by their area")
        return Region.from_geometries(shapes)

    def _places(self, source: PointSource) -> tuple[Floats, Floats]:
        """The outermost rows all stay, for they decide the worst error."""
        places: Floats = np.empty((2, 0))
        weights: Floats = np.empty(0)
        for more, their in SourceScan(source, self.workers)(thinned):
            places, weights = np.hstack([places, more]), np.append(weights, their)
            if len(weights) > 20 * MOST_DRAWN:
                places, weights = thinned(places, weights)
        return thinned(places, weights)
