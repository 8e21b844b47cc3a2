"""`mlpmds export`."""

import click

from mlpmds_cli.cli import options
from mlpmds_cli.cli.reporting import Outcome, reported
from mlpmds_cli.units import format_length


@click.command("export")
@click.argument("model_path", metavar="MODEL", type=click.Path(readable=False))
@options.output("The folder for crs.wkt, crs.json, pipeline.txt and any mesh.")
@click.option(
    "--tolerance",
    type=options.Finite(0, min_open=True),
    metavar="METRES",
    help="Largest error in the domain.  [default: at most 1e-5 of the width; world maps 1e-4]",
)
@click.option(
    "--mesh-folder",
    metavar="PATH",
    help="Where the folder will be when it is used; '' for PROJ's own.  [default: where it is]",
)
@reported
def command(
    model_path: str, output: str, tolerance: float | None, mesh_folder: str | None
) -> Outcome:
    """Write a model as a CRS for PROJ, GDAL and GeoPandas.

    \b
    Example:
      mlpmds export model.npz -o my-crs
      ogr2ogr -t_srs my-crs/crs.wkt roads-on-map.fgb roads.gpkg
    """
    from mlpmds_cli.stages.export import export

    summary = export(model_path, output, tolerance, mesh_folder)
    triangles = f" ({summary.triangles:,} triangles)" if summary.triangles else ""
    text = (
        f"Wrote {', '.join(summary.files)}{triangles}.\n"
        f"Through PROJ, {summary.checked_points:,} points of the domain are within "
        f"{format_length(summary.largest_error_m)} of the model "
        f"({summary.largest_error_share:.1e} of the map's width); "
        f"RMS {format_length(summary.rms_error_m)}."
    )
    return Outcome(summary, text)
