"""Write a model as a CRS that PROJ, and so GDAL and GeoPandas, can use without mlpmds."""

import logging
from pathlib import Path
from typing import Any

import numpy as np
from pyproj import CRS, Transformer

from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io import crs
from mlpmds_cli.io.artifacts.models import load_model
from mlpmds_cli.io.files.paths import PathLike, local_path
from mlpmds_cli.io.files.streams import all_or_none, atomic_output, check_outputs, scratch_folder
from mlpmds_cli.model.mesh import Mesh, Mesher
from mlpmds_cli.model.projection import Model

log = logging.getLogger(__name__)

# Shares of the map's width. A map with a tear or with no base bends far more, and errs far more.
_TOLERANCE, _ROUGH_TOLERANCE = 1e-5, 1e-4
_FEW_TRIANGLES = 10_000
_CHECKS = 100_000
_NAMES = ("crs.wkt", "crs.json", "pipeline.txt")


def export(
    model_path: PathLike, output: PathLike, tolerance: float | None, mesh_folder: str | None
) -> dict[str, Any]:
    """Write the CRS and its mesh into a folder. `mesh_folder` is where PROJ will find the mesh."""
    model = load_model(model_path)
    mesher = Mesher(model)
    if (folder := local_path(output)) is None:
        raise MlpmdsError(f"PROJ reads its mesh from a local folder, and {output} is not one")
    folder.mkdir(parents=True, exist_ok=True)
    # A CRS that was handed out keeps meaning the same map when a new model is exported here.
    mesh_name = f"mesh-{model.digest[:12]}.json"
    check_outputs([folder / name for name in (mesh_name, *_NAMES)], [model_path])
    width = model.facts["width"] or model.domain.margin
    if tolerance is None:
        rough = model.facts["tear"] or model.landmarks is not None or model.inputs != "base"
        tolerance = width * (_ROUGH_TOLERANCE if rough else _TOLERANCE)
        # A small region is so nearly flat that this much would undo what its model learned.
        if mesher.build(tolerance).triangles.shape[1] < _FEW_TRIANGLES:
            tolerance /= 10

    mesh, text, errors = _fitting_mesh(mesher, model, tolerance, folder / mesh_name)
    if mesh.folded:
        log.warning("This model folds, so the CRS's inverse is ambiguous in places.")
    mesh_path = str(Path(folder if mesh_folder is None else mesh_folder) / mesh_name)
    system = crs.projected_crs(mesh, mesh_path, f"mlpmds map {model.digest[:12]}")
    texts = text, system.to_wkt(pretty=True), system.to_json(True), crs.pipeline(mesh, mesh_path)
    with all_or_none():
        for name, content in zip((mesh_name, *_NAMES), texts, strict=True):
            with atomic_output(folder / name) as file:
                file.write(f"{content}\n".encode())
    return {
        "output": str(output),
        "files": [*_NAMES, mesh_name],
        "triangles": mesh.triangles.shape[1],
        "tolerance_m": tolerance,
        "checked_points": len(errors),
        "largest_error_m": float(errors.max()),
        "rms_error_m": float(np.sqrt(np.mean(errors**2))),
        "largest_error_share": float(errors.max() / width),
    }


def _fitting_mesh(
    mesher: Mesher, model: Model, tolerance: float, beside: Path
) -> tuple[Mesh, str, np.ndarray]:
    """A mesh, its JSON, and the errors that PROJ has with it at random points of the domain."""
    chart, domain = model.require_earth_map("export")
    random, rim = np.random.default_rng(model.seed), np.pi * chart.radius
    plane = random.choice(domain.lattice(1, rim), _CHECKS, axis=1)
    plane += random.uniform(-domain.cell, domain.cell, plane.shape)
    coordinates = chart.inverse(plane[:, np.hypot(*plane) < 0.99999 * rim])
    positions, inside = model.project(coordinates)
    (latitudes, longitudes), positions = coordinates[:, inside], positions[:, inside]
    with scratch_folder(beside) as scratch:
        # The probes can miss the worst spot of a triangle, so aim lower, and lower again.
        for aim in tolerance * 0.7 ** np.arange(1, 8):
            mesh, path = mesher.build(aim), Path(scratch) / f"{aim}.json"
            path.write_text(text := crs.triangulation(mesh, tolerance))
            system = crs.projected_crs(mesh, str(path), "trial")
            transformer = Transformer.from_crs(CRS.from_epsg(4326), system, always_xy=True)
            errors = np.hypot(*(transformer.transform(longitudes, latitudes) - positions))
            if errors.max() <= 0.9 * tolerance:
                return mesh, text, errors
    raise MlpmdsError(
        f"no mesh came within {tolerance:g} m of the model; give a larger `tolerance`"
    )
