"""A mesh as the files that PROJ reads: a tinshift triangulation, a pipeline and a CRS."""

import json
import logging

import numpy as np
from pyproj import CRS, Transformer

from mlpmds_cli.earth.crs import build_crs, pipeline
from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.model.mesh import Mesh, Mesher
from mlpmds_cli.model.projection import CrsRequest, Exported

log = logging.getLogger(__name__)

# Shares of the map's width. A map with a tear or with no base bends far more, and errs far more.
_TOLERANCE, _ROUGH_TOLERANCE = 1e-5, 1e-4
_FEW_TRIANGLES = 10_000
_CHECKS = 100_000


def mesh_crs(mesher: Mesher, request: CrsRequest, smooth: bool) -> Exported:
    """The CRS of a mesh that PROJ finds within the tolerance at random places of the domain."""
    base, tolerance = mesher.base, request.tolerance
    if tolerance is None:
        tolerance = (request.width or base.domain.margin) * (
            _TOLERANCE if smooth else _ROUGH_TOLERANCE
        )
        # A small region is so nearly flat that this much would undo what its model learned.
        if mesher.build(tolerance).triangles.shape[1] < _FEW_TRIANGLES:
            tolerance /= 10
    random = np.random.default_rng(request.seed)
    plane = random.choice(base.domain.lattice(1, base.rim), _CHECKS, axis=1)
    plane += random.uniform(-base.domain.cell, base.domain.cell, plane.shape)
    coordinates = base.chart.inverse(plane[:, np.hypot(*plane) < 0.99999 * base.rim])
    positions, inside = mesher.forward(coordinates)
    (latitudes, longitudes), positions = coordinates[:, inside], positions[:, inside]
    # The probes can miss the worst spot of a triangle, so aim lower, and lower again.
    for aim in tolerance * 0.7 ** np.arange(1, 8):
        mesh, trial = mesher.build(aim), request.scratch / f"{aim}.json"
        trial.write_text(text := _tinshift(mesh, tolerance))
        system = build_crs(_steps(mesh, str(trial)), "trial")
        transformer = Transformer.from_crs(CRS.from_epsg(4326), system, always_xy=True)
        errors = np.hypot(*(transformer.transform(longitudes, latitudes) - positions))
        if errors.max() <= 0.9 * tolerance:
            break
    else:
        raise MlpmdsError(
            f"no mesh came within {tolerance:g} m of the model; give a larger `tolerance`"
        )
    if mesh.folded:
        log.warning("This model folds, so the CRS's inverse is ambiguous in places.")
    steps = _steps(mesh, str(request.side_path))
    system = build_crs(steps, request.name)
    return Exported(system, pipeline(steps), errors, tolerance, text, mesh.triangles.shape[1])


def _tinshift(mesh: Mesh, tolerance: float) -> str:
    """The mesh in the JSON of PROJ's `tinshift`, with digits enough for `tolerance` metres."""
    digits = max(0, int(np.ceil(3 - np.log10(tolerance))))
    document = {
        "file_type": "triangulation_file",
        "format_version": "1.0",
        "transformed_components": ["horizontal"],
        "vertices_columns": ["source_x", "source_y", "target_x", "target_y"],
        "triangles_columns": ["idx_vertex1", "idx_vertex2", "idx_vertex3"],
        "vertices": np.vstack([mesh.source, mesh.target]).T.round(digits).tolist(),
        "triangles": mesh.triangles.T.tolist(),
    }
    return json.dumps(document, separators=(",", ":"))


def _steps(mesh: Mesh, mesh_path: str) -> list[str]:
    """A CRS starts with a projection of WGS84, and the mesh lies on one of a sphere.

    So the first two steps undo each other. PROJ sees that, and runs neither.
    """
    quoted = mesh_path.replace('"', '""')
    undone = "+proj=sinu +lon_0=0 +x_0=0 +y_0=0"
    return [undone, f"+inv {undone} +ellps=WGS84", mesh.base, f'+proj=tinshift +file="{quoted}"']
