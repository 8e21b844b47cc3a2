"""Write a model as a CRS that PROJ, and so GDAL and GeoPandas, can use without mlpmds."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.artifacts.models import load_model
from mlpmds_cli.io.files.paths import PathLike, local_path
from mlpmds_cli.io.files.streams import all_or_none, atomic_output, check_outputs, scratch_folder
from mlpmds_cli.model.model import Model
from mlpmds_cli.model.projection import CrsRequest
from mlpmds_cli.progress import progress

_NAMES = ("crs.wkt", "crs.json", "pipeline.txt")


class ExportSummary(NamedTuple):
    """The files, and the CRS's error through PROJ; its share is of the map's width."""

    output: str
    files: list[str]
    triangles: int
    tolerance_m: float
    checked_points: int
    largest_error_m: float
    rms_error_m: float
    largest_error_share: float


def export(
    model_path: PathLike, output: PathLike, tolerance: float | None, mesh_folder: str | None
) -> ExportSummary:
    """Write the CRS and any mesh into a folder. `mesh_folder` is where PROJ will find the mesh."""
    return export_model(load_model(model_path), output, tolerance, mesh_folder, model_path)


@progress("Exporting")
def export_model(
    model: Model,
    output: PathLike,
    tolerance: float | None = None,
    mesh_folder: str | None = None,
    model_path: PathLike | None = None,
) -> ExportSummary:
    """`export` of a loaded model, which will not overwrite the file at `model_path`."""
    projection, width = model.earth_map("export"), model.facts["width"]
    if (folder := local_path(output)) is None:
        raise MlpmdsError(f"PROJ reads its mesh from a local folder, and {output} is not one")
    folder.mkdir(parents=True, exist_ok=True)
    # A CRS that was handed out keeps meaning the same map when a new model is exported here.
    name, mesh = model.crs_name, f"mesh-{model.digest[:12]}.json"
    check_outputs([folder / each for each in (mesh, *_NAMES)], [model_path])
    mesh_path = Path(folder if mesh_folder is None else mesh_folder, mesh)
    with scratch_folder(folder / mesh) as scratch:
        made = projection.crs(
            CrsRequest(name, width, tolerance, mesh_path, Path(scratch), model.seed)
        )
    texts = made.crs.to_wkt(pretty=True), made.crs.to_json(True), made.pipeline, made.side_file
    files = {each: text for each, text in zip((*_NAMES, mesh), texts, strict=True) if text}
    with all_or_none():
        for each, text in reversed(files.items()):
            with atomic_output(folder / each) as file:
                file.write(f"{text}\n".encode())
    largest, rms = float(made.errors.max()), float(np.sqrt(np.mean(made.errors**2)))
    sizes = made.triangles, made.tolerance, len(made.errors)
    return ExportSummary(
        str(output), list(files), *sizes, largest, rms, largest / (width or np.inf)
    )
