"""A mesh as the files that PROJ reads: a tinshift triangulation, a pipeline and a CRS."""

import json
from typing import Any

import numpy as np
from pyproj import CRS

from mlpmds_cli.model.mesh import Mesh


def triangulation(mesh: Mesh, tolerance: float) -> str:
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


def _steps(mesh: Mesh, mesh_path: str) -> str:
    quoted = mesh_path.replace('"', '""')
    return f'+step {mesh.base} +step +proj=tinshift +file="{quoted}"'


def pipeline(mesh: Mesh, mesh_path: str) -> str:
    """A PROJ pipeline from longitude and latitude, in degrees, to the map."""
    to_radians = "+step +proj=unitconvert +xy_in=deg +xy_out=rad"
    return f"+proj=pipeline {to_radians} {_steps(mesh, mesh_path)}"


def projected_crs(mesh: Mesh, mesh_path: str, name: str) -> CRS:
    """The map as a projected CRS on WGS84. PROJ runs a method that is named as this one is."""
    method = f"PROJ-based operation method: +proj=pipeline {_steps(mesh, mesh_path)}"
    axes: list[dict[str, Any]] = [
        {"name": axis, "abbreviation": axis[0], "direction": direction, "unit": "metre"}
        for axis, direction in (("Easting", "east"), ("Northing", "north"))
    ]
    return CRS.from_json_dict(
        {
            "type": "ProjectedCRS",
            "name": name,
            "base_crs": CRS.from_epsg(4326).to_json_dict(),
            "conversion": {"name": name, "method": {"name": method}},
            "coordinate_system": {"subtype": "Cartesian", "axis": axes},
        }
    )
